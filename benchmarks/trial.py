"""Fit one contender on one set of parts, score the test folder, and keep the result.

Each trial runs in a process of its own, so that its time and peak memory are its own.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from parts import BAD_PREFIX, copy_training_folder, is_defective, test_files

# name: (anomalib model, its arguments). Peers run without their post-processor, which clamps scores into ties.
CONTENDERS = {
    "tiae": ("tiae", {}),
    "tiae-unpaced": ("tiae", {"contamination": 0}),
    "tiae-unerased": ("tiae", {"transformations": ["identity"]}),
    "tiae-fast": ("tiae", {"preset": "fast"}),
    "tiae-accurate": ("tiae", {"preset": "accurate"}),
    "glo": ("glo", {}),
    "pca": ("pca", {"epochs": 1, "least_steps": 0}),
    "patchcore": ("patchcore", {"post_processor": False}),
    "patchcore-1%": ("patchcore", {"post_processor": False, "coreset_sampling_ratio": 0.01}),
    "anomalydino": ("anomalydino", {"post_processor": False}),
    "padim": ("padim", {"post_processor": False}),
}
OURS = ("tiae", "glo", "pca")
MAP_SIZE = (256, 256)


def trial(cache: Path, contender: str, parts: Path, bad_share: float, seed: int, threads: int, timed: bool) -> dict:
    """The result of a trial, which is run only if `cache` does not hold it yet. Untimed trials take shortcuts."""
    out = cache / f"{contender}_{parts.name}_bad{bad_share:g}_seed{seed}_threads{threads}"
    stored = out / "result.json"
    if not stored.exists() or (timed and "fit_seconds" not in json.loads(stored.read_text())):
        out.mkdir(parents=True, exist_ok=True)
        arguments = [contender, parts, out, bad_share, seed, threads, int(timed)]
        with (out / "log.txt").open("w") as log:
            subprocess.run([sys.executable, __file__, *map(str, arguments)], stdout=log, stderr=log, check=True)
    return json.loads(stored.read_text()) | {"folder": out}


def peak_memory_gib() -> float:
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def run(contender: str, parts: Path, out: Path, bad_share: float, seed: int, threads: int, timed: bool) -> None:
    import shortcuts
    import torch
    from anomalib.data import Folder
    from anomalib.engine import Engine
    from anomalib.models import get_model
    from lightning import seed_everything
    from pca_residual import Pca
    from torch.nn.functional import interpolate

    torch.set_num_threads(threads)
    seed_everything(seed)
    if not timed:
        shortcuts.remember_backbone_outputs(out.parent / "features")
        shortcuts.quicken_coreset()
    name, arguments = CONTENDERS[contender]
    is_ours = name in OURS
    with tempfile.TemporaryDirectory() as scratch:
        copied = copy_training_folder(parts, Path(scratch, "train"), bad_share, seed)
        data = Folder("parts", "train", scratch, test_split_mode="none", val_split_mode="none", num_workers=0)
        create = Pca if name == "pca" else partial(get_model, name)
        model = create(visualizer=False, **arguments, **({"seed": seed} if is_ours else {}))
        engine = Engine(default_root_dir=scratch, limit_val_batches=0, enable_progress_bar=False)
        start = time.perf_counter()
        engine.fit(model, datamodule=data)
        result = {"fit_seconds": time.perf_counter() - start, "peak_gib": peak_memory_gib()} if timed else {}
        batches = engine.predict(model, data_path=parts / "test")
        if not bad_share and (timed or not seed):
            engine.trainer.save_checkpoint(out / "model.ckpt")

    by_file = {Path(batch.image_path[0]).resolve(): batch for batch in batches}
    files = test_files(parts)
    batches = [by_file[file.resolve()] for file in files]
    result |= {
        "scores": [batch.pred_score.item() for batch in batches],
        "defective": [is_defective(file) for file in files],
        "copied": [file in copied for file in files],
    }
    if is_ours:
        result |= {
            "verdicts": [model.calibration.verdict(score) for score in result["scores"]],
            "training_scores": list(model.training_scores.values()),
            "training_defective": [Path(path).name.startswith(BAD_PREFIX) for path in model.training_scores],
        }
    if not bad_share:
        maps = [interpolate(batch.anomaly_map[None], MAP_SIZE, mode="bilinear", antialias=True) for batch in batches]
        np.save(out / "maps.npy", torch.cat(maps)[:, 0].numpy())
    (out / "result.json").write_text(json.dumps(result))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    kinds = dict(contender=str, parts=Path, out=Path, bad_share=float, seed=int, threads=int, timed=int)
    for argument, kind in kinds.items():
        parser.add_argument(argument, type=kind)
    run(**vars(parser.parse_args()))
