import csv
import struct
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import torch
from anomalib.engine import Engine

from anomalib_tiae import Glo, Tiae, UnsortedFolder
from anomalib_tiae.data.reader import WhiteLevels, read_pixels

ROOT = Path(__file__).parents[1]
SMALL = {"backbone": "resnet18.tv_in1k", "image_size": 160}
SMALL_TIAE = SMALL | {"memory_size": 1024}
SMALL_WORDS = [f"{key}={value}" for key, value in SMALL_TIAE.items()]
VARIANTS = {
    "tiae-features": (Tiae, SMALL_TIAE),
    "tiae-pixels": (Tiae, {"backbone": None, "image_size": (40, 48), "width": 8, "epochs": 3, "least_steps": 40}),
    "glo-features": (Glo, SMALL | {"width": 32, "epochs": 3, "least_steps": 60}),
    "glo-pixels": (Glo, {"backbone": None, "image_size": (40, 48), "width": 8, "epochs": 3, "least_steps": 60}),
}


def make_engine(root, **flags):
    return Engine(default_root_dir=root, enable_progress_bar=False, enable_model_summary=False, **flags)


def make_model(variant="tiae-features", **arguments):
    model_class, usual = VARIANTS[variant]
    return model_class(**usual | {"visualizer": False} | arguments)


def train(data, root, variant="tiae-features", flags=None, **arguments):
    model, engine = make_model(variant, **arguments), make_engine(root, **flags or {})
    engine.fit(model, datamodule=UnsortedFolder(data) if isinstance(data, Path) else data)
    return model.eval(), engine


def as_batch(picture):
    pixels = read_pixels(picture) if isinstance(picture, Path) else picture
    return torch.from_numpy(WhiteLevels().to_unit_rgb(pixels))[None]


@torch.no_grad()
def score(model, picture):
    return model(as_batch(picture)).pred_score.item()


def noisy(pixels, seed):
    return (pixels + np.random.default_rng(seed).normal(0, 1.5, pixels.shape)).clip(0, 255).round().astype(np.uint8)


def resized(pixels, height, width):
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_CUBIC)


def names(paths):
    return {Path(path).name for path in paths}


def read_table(out):
    with (out / "scores.csv").open(encoding="utf-8-sig", newline="") as stream:
        return {row["path"].removeprefix("./"): row for row in csv.DictReader(stream)}


def type_into(out, typed):
    rows = read_table(out)
    for name, value in typed.items():
        rows[name]["confirmed"] = value
    with (out / "scores.csv").open("w", encoding="utf-8-sig", newline="") as stream:
        table = csv.DictWriter(stream, next(iter(rows.values())))
        table.writeheader()
        table.writerows(rows.values())


def write_idx_set(folder, pictures, labels):
    """MNIST's files, with these 28x28 pictures in both splits."""
    (raw := folder / "raw").mkdir(parents=True)
    count = len(pictures)
    for part in ("train", "t10k"):
        (raw / f"{part}-images-idx3-ubyte").write_bytes(struct.pack(">4I", 2051, count, 28, 28) + pictures.tobytes())
        (raw / f"{part}-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 2049, count) + bytes(map(int, labels)))


def run(*words, **options):
    """Run one of this environment's programs in a new process, and return what it printed."""
    program = Path(sys.executable).with_name(words[0])
    done = subprocess.run([program, *map(str, words[1:])], capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done.stdout
