"""How far the OpenVINO export's scores lie from `engine.predict`'s, at full size and at 2048 px with a scratch."""

import tempfile
from contextlib import chdir
from pathlib import Path

import cv2
import numpy as np
import torch
from anomalib.deploy import OpenVINOInferencer
from anomalib.engine import Engine
from common import parser_for, show
from pandas import DataFrame
from parts import test_files
from trial import trial

from anomalib_tiae import Inspector, Tiae

MARGIN = 0.005


def write_enlarged(file, copy, random):
    picture = cv2.imread(file)
    scale = 2048 / max(picture.shape[:2])
    picture = cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
    start, end = (random.uniform(0.1, 0.9, (2, 2)) * picture.shape[1::-1]).astype(int).tolist()
    for offset in (0, 1):  # OpenCV's own thickness of 2 draws three pixels
        cv2.line(picture, (start[0] + offset, start[1]), (end[0] + offset, end[1]), (255, 255, 255))
    cv2.imwrite(copy, picture)


def compare(files, expected, exported):
    inspector, stock = Inspector(exported, threads=torch.get_num_threads()), OpenVINOInferencer(exported)
    exact = np.array([inspector(file).score for file in files])
    automatic = np.array([stock.predict(file).pred_score.item() for file in files])
    clear = np.abs(expected - 0.5) > MARGIN
    return {
        "files": len(files),
        "float32 gap": np.abs(exact - expected).max(),
        "verdicts changed": ((exact > 0.5) != (expected > 0.5))[clear].sum(),
        "stock inferencer gap": np.abs(automatic - expected).max(),
    }


def main():
    options = parser_for(__doc__).parse_args()
    torch.set_num_threads(options.threads)
    random, rows = np.random.default_rng(0), {}
    for parts in map(Path.resolve, options.sets):
        result = trial(options.cache.resolve(), "tiae", parts, 0, 0, options.threads, timed=False)
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            model = Tiae.load_from_checkpoint(result["folder"] / "model.ckpt", visualizer=False)
            engine = Engine(enable_progress_bar=False)
            exported, files = engine.export(model, "openvino"), test_files(parts)
            rows[parts.name, "full size"] = compare(files, np.array(result["scores"]), exported)

            Path("large").mkdir()
            copies = [Path(scratch, f"large/{number}.bmp") for number in range(len(files))]
            expected = []
            for file, copy in zip(files, copies, strict=True):  # one at a time, because each map is large
                write_enlarged(file, copy, random)
                expected.append(engine.predict(model, data_path=copy)[0].pred_score.item())
            rows[parts.name, "2048 px"] = compare(copies, np.array(expected), exported)
        show("Largest gaps", DataFrame(rows).T, 4)


if __name__ == "__main__":
    main()
