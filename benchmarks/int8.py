"""INT8 beside float32: image AUROC, verdicts and latency of both exports of one checkpoint."""

import numpy as np
from common import parser_for, show
from compare import exported, latencies
from pandas import DataFrame
from parts import test_files
from sklearn.metrics import roc_auc_score
from trial import trial

from anomalib_tiae import InputError, Inspector, Tiae, UnsortedFolder


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--models", nargs="+", default=["tiae", "tiae-fast"])
    parser.add_argument("--beside", nargs="*", default=[], help="peers to time in the same run, such as padim")
    options = parser.parse_args()
    for parts in options.sets:
        rows, paths, sizes = {}, {}, {}
        for name in [*options.models, *options.beside]:
            result = trial(options.cache, name, parts, 0, 0, options.threads, timed=False)
            folder, defective = result["folder"], result["defective"]
            rows[name] = {"AUROC": 100 * roc_auc_score(defective, result["scores"])}
            paths[name] = exported(name, folder)
            if name in options.beside:
                continue
            model, label = Tiae.load_from_checkpoint(folder / "model.ckpt"), f"{name}, INT8"
            try:
                path = model.to_openvino(folder / "int8", "model", None, "int8", UnsortedFolder(parts / "train/good"))
            except InputError as refusal:
                print(f"{parts.name}, {name}: {refusal}")
                continue
            found = list(map(Inspector(path, threads=options.threads), test_files(parts)))
            changed = np.array([one.verdict for one in found]) != result["verdicts"]
            auroc = roc_auc_score(defective, [one.score for one in found])
            rows[label] = {"AUROC": 100 * auroc, "verdicts changed %": 100 * changed.mean()}
            paths[label], sizes[label] = path, model.input_size
        timed = latencies(paths, options.threads, sizes)
        show(parts.name, DataFrame({name: row | timed[name] for name, row in rows.items()}).T)


if __name__ == "__main__":
    main()
