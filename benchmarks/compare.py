"""This plugin beside anomalib's own models on clean training folders: accuracy, time to fit, memory and latency."""

import time
from pathlib import Path

import cv2
import numpy as np
import openvino as ov
import torch
from anomalib.data import ImageBatch
from anomalib.metrics import AUPRO, AUROC
from anomalib.models import get_model
from common import parser_for, show
from pandas import DataFrame
from parts import is_defective, mask_file, test_files
from sklearn.metrics import roc_auc_score
from trial import CONTENDERS, MAP_SIZE, OURS, trial

from anomalib_tiae.deploy.openvino_runtime import compile_model

ROUNDS = 100


def pixel_metrics(parts: Path, maps: np.ndarray) -> dict:
    masks = [
        cv2.resize(cv2.imread(mask_file(file), 0), MAP_SIZE, interpolation=cv2.INTER_NEAREST_EXACT) > 0
        if is_defective(file)
        else np.zeros(MAP_SIZE, bool)
        for file in test_files(parts)
    ]
    maps = torch.from_numpy((maps - maps.min()) / np.ptp(maps))
    batch = ImageBatch(torch.zeros(len(maps), 3, 1, 1), gt_mask=torch.from_numpy(np.array(masks)), anomaly_map=maps)
    measured = {}
    for name, metric_class in (("pixel AUROC", AUROC), ("AUPRO", AUPRO)):
        metric = metric_class(fields=["anomaly_map", "gt_mask"])
        metric.update(batch)
        measured[name] = 100 * metric.compute().item()
    return measured


def exported(contender: str, folder: Path) -> Path:
    """The first seed's model, exported for frames of its own working size."""
    path = folder / "weights/openvino/model.xml"
    if not path.exists() or path.stat().st_mtime < (folder / "model.ckpt").stat().st_mtime:
        model = type(get_model(CONTENDERS[contender][0])).load_from_checkpoint(folder / "model.ckpt")
        model.to_openvino(folder, input_size=tuple(model.input_size))
    return path


def latencies(paths: dict, threads: int, sizes: dict) -> dict:
    """Batch 1, float32, and the models take turns, so that a busy moment falls on all alike.

    `sizes` gives the frame's height and width for those exports that take any.
    """
    requests, times = {}, {name: [] for name in paths}
    for name, path in paths.items():
        model = ov.Core().read_model(path)
        lengths = list(model.input(0).get_partial_shape())[2:]
        shape = [1, 3, *(sizes.get(name) or (length.get_length() for length in lengths))]
        model.reshape(shape)
        frame = np.random.default_rng(0).random(shape, np.float32)
        requests[name] = compile_model(model, threads=threads).create_infer_request(), frame
    for _ in range(3 + ROUNDS):
        for name, (request, frame) in requests.items():
            start = time.perf_counter()
            request.infer(frame)
            times[name].append(1000 * (time.perf_counter() - start))
    return {name: {"median ms": np.median(ms[3:]), "p99 ms": np.quantile(ms[3:], 0.99)} for name, ms in times.items()}


def main():
    parser = parser_for(__doc__)
    usual = ["tiae", "tiae-fast", "patchcore", "patchcore-1%", "anomalydino", "padim"]
    parser.add_argument("--models", nargs="+", choices=CONTENDERS, default=usual)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="peers use only the first")
    parser.add_argument("--untimed", nargs="+", default=[], help="models that may take shortcuts in fitting")
    options = parser.parse_args()
    for parts in options.sets:
        rows, paths = {}, {}
        for name in options.models:
            seeds = options.seeds if CONTENDERS[name][0] in OURS else options.seeds[:1]
            timed_seed = None if name in options.untimed else seeds[0]
            results = [trial(options.cache, name, parts, 0, s, options.threads, s == timed_seed) for s in seeds]
            first = results[0]
            rows[name] = {"image AUROC": 100 * np.mean([roc_auc_score(r["defective"], r["scores"]) for r in results])}
            if (parts / "ground_truth").is_dir():
                rows[name] |= pixel_metrics(parts, np.load(first["folder"] / "maps.npy"))
            paths[name] = exported(name, first["folder"])
            size = paths[name].with_suffix(".bin").stat().st_size / 1e6
            rows[name] |= {"fit s": first.get("fit_seconds"), "peak GiB": first.get("peak_gib"), "export MB": size}
        timed = latencies(paths, options.threads, {})
        show(parts.name, DataFrame({name: row | timed[name] for name, row in rows.items()}, dtype=float).T)


if __name__ == "__main__":
    main()
