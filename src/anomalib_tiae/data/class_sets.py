"""Collections of pictures in classes, on which the papers' protocols run."""

import pickle
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from anomalib.data import ImageBatch, ImageItem
from torch.utils.data import Dataset
from torchvision import datasets

from anomalib_tiae.data.files import absolute, find_files
from anomalib_tiae.data.pictures import make_item
from anomalib_tiae.data.reader import WhiteLevels
from anomalib_tiae.errors import InputError

NAMES = ("mnist", "fashion-mnist", "svhn", "cifar10", "cifar100", "coil100")


@dataclass(frozen=True)
class ClassSet:
    pictures: np.ndarray  # [N, H, W] or [N, H, W, 3] pixels, or [N] paths
    classes: np.ndarray  # [N], numbered from 0
    is_test: np.ndarray  # [N]

    @property
    def class_count(self) -> int:
        return int(self.classes.max()) + 1


class ArrayPictures(Dataset):
    augmentations = None
    collate_fn = ImageBatch.collate

    def __init__(self, pictures: np.ndarray, numbers: np.ndarray, labels: list[int] | None) -> None:
        self.pictures, self.numbers, self.labels = pictures, numbers, labels
        self.white_levels = WhiteLevels.settle(pictures[:100])

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: int) -> ImageItem:
        image = torch.from_numpy(self.white_levels.to_unit_rgb(self.pictures[self.numbers[index]]))
        if image.shape[1:] == (28, 28):  # as the authors' program does, so that four halvings fit
            image = torch.nn.functional.pad(image, (2, 2, 2, 2))
        return make_item(image, f"picture/{self.numbers[index]}", self.labels[index] if self.labels else None)


def load_class_set(source: str, root: Path | None = None, download: bool = False) -> ClassSet:
    """`source` is one of `NAMES`, kept under `root`; or a folder of class folders; or an .npz file."""
    if source in NAMES and root is not None:
        try:
            return _joined(*_named(source, root, download))
        except RuntimeError as error:
            raise InputError(f"{source} is not under {root}, or is damaged: {error}") from None
    if Path(source).is_dir():
        return _from_folder(absolute(source))
    if Path(source).is_file():
        return _from_arrays(Path(source))
    raise InputError(f"{source} is neither a folder nor a file. For {', '.join(NAMES)}, give root too.")


def _joined(*splits: tuple[Any, Any]) -> ClassSet:
    """From the training split and, if there is one, the test split."""
    pictures, classes = (np.concatenate([np.asarray(part) for part in parts]) for parts in zip(*splits, strict=True))
    if len(pictures) != len(classes):
        raise InputError(f"There are {len(pictures)} pictures but {len(classes)} labels.")
    numbers = np.unique(classes.ravel(), return_inverse=True)[1]
    return ClassSet(pictures, numbers, np.arange(len(numbers)) >= len(splits[0][1]))


def _named(name: str, root: Path, download: bool) -> list[tuple[Any, Any]]:
    if name == "coil100":
        files = find_files([root / "coil-100"])
        objects = {str(file): re.match(r"obj(\d+)__\d+", file.stem) for file in files}
        found = {path: int(match[1]) for path, match in objects.items() if match}
        return [(list(found), list(found.values()))]
    if name == "svhn":  # the paper uses its training split only
        svhn = datasets.SVHN(root, "train", download=download)
        return [(svhn.data.transpose(0, 2, 3, 1), svhn.labels)]
    reader = {"mnist": datasets.MNIST, "fashion-mnist": datasets.FashionMNIST}.get(name)
    reader = reader or getattr(datasets, name.upper())
    splits = [reader(root, train, download=download) for train in (True, False)]
    if name == "cifar100":  # torchvision has checked these files, but reads only their fine labels
        files = [root / splits[0].base_folder / split for split in ("train", "test")]
        labels = [pickle.loads(file.read_bytes(), encoding="latin1")["coarse_labels"] for file in files]
        return [(split.data, coarse) for split, coarse in zip(splits, labels, strict=True)]
    return [(split.data, split.targets) for split in splits]


def _from_folder(folder: Path) -> ClassSet:
    is_split = (folder / "train").is_dir() and (folder / "test").is_dir()
    splits = []
    for top in [folder / "train", folder / "test"] if is_split else [folder]:
        files = [file for file in find_files([top]) if file.parent != top]
        if not files:
            raise InputError(f"{top} has no class folders with pictures.")
        splits.append(([str(file) for file in files], [file.relative_to(top).parts[0] for file in files]))
    return _joined(*splits)


def _from_arrays(file: Path) -> ClassSet:
    try:
        with np.load(file) as arrays:
            suffixes = [""] if "x" in arrays else ["_train", "_test"]
            return _joined(*((arrays[f"x{suffix}"], arrays[f"y{suffix}"]) for suffix in suffixes))
    except InputError:
        raise
    except (KeyError, ValueError, TypeError):
        raise InputError(f"{file} must be an .npz with x and y, or x_train, y_train, x_test and y_test.") from None
