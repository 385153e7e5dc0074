"""Accuracy, ranking and verdicts when defective test pictures are copied into the training folder."""

import itertools

import numpy as np
from common import parser_for, show
from pandas import DataFrame
from sklearn.metrics import roc_auc_score
from trial import trial

SHARES = (0, 0.1, 0.2)
PEERS = ("patchcore-1%", "anomalydino", "padim")


def cases(seeds):
    """One seed for the peers and for the unpaced model's contaminated folders, all seeds for what has a bar."""
    yield from itertools.product(["tiae"], SHARES, seeds)
    yield from itertools.product(["tiae-unpaced"], [0], seeds)
    yield from itertools.product(["tiae-unpaced"], SHARES[1:], seeds[:1])
    yield from itertools.product(PEERS, SHARES, seeds[:1])


def measure(result):
    scores, defective, unseen = np.array(result["scores"]), np.array(result["defective"]), ~np.array(result["copied"])
    row = {
        "kept": 100 * roc_auc_score(defective, scores),
        "removed": 100 * roc_auc_score(defective[unseen], scores[unseen]),
    }
    if "verdicts" in result:
        verdicts = np.array(result["verdicts"])
        row |= {
            "good": (~defective).sum(),
            "rejected": (verdicts[~defective] == "reject").sum(),
            "reviewed": (verdicts[~defective] == "review").sum(),
            "defects passed %": 100 * (verdicts[defective] == "pass").mean(),
        }
        if any(result["training_defective"]):
            row["ranking"] = 100 * roc_auc_score(result["training_defective"], result["training_scores"])
    return row


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    rows = DataFrame(
        {"model": model, "bad": share, "set": parts.name}
        | measure(trial(options.cache, model, parts, share, seed, options.threads, timed=False))
        for parts in options.sets
        for model, share, seed in cases(options.seeds)
    )
    ours = rows[rows.model == "tiae"]
    for title, table, column in (
        ("Image AUROC, copied defects kept in the test set", rows, "kept"),
        ("Image AUROC, copied defects removed from it", rows, "removed"),
        ("AUROC of the training folder's own scores", ours, "ranking"),
        ("Defects that pass, %", ours, "defects passed %"),
    ):
        means = table.pivot_table(column, ["model", "bad"], "set")
        show(title, means.assign(mean=means.mean(axis=1)))
    for column in ("rejected", "reviewed"):
        counts, good = (ours.pivot_table(name, "bad", "set", aggfunc="sum") for name in (column, "good"))
        show(f"Good parts {column}, %", 100 * (counts / good).assign(pooled=counts.sum(axis=1) / good.sum(axis=1)))


if __name__ == "__main__":
    main()
