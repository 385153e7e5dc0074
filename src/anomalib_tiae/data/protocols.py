"""The papers' protocols as datamodules. Labels reach only the test split."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from anomalib_tiae.data.class_sets import ArrayPictures, ClassSet, load_class_set
from anomalib_tiae.data.pictures import Pictures
from anomalib_tiae.data.unsorted import UnsplitDataModule
from anomalib_tiae.errors import InputError

cached_class_set = lru_cache(maxsize=1)(load_class_set)  # a study runs many cases on one set


class _Protocol(UnsplitDataModule):
    def __init__(
        self, source: str, normal_class: int, root: str | Path | None, download: bool, limit: int | None, seed: int
    ) -> None:
        super().__init__(train_batch_size=32, eval_batch_size=128, num_workers=0, seed=seed)
        self.source = source, Path(root) if root else None, download
        self.normal_class, self.limit = normal_class, limit
        self.category = str(normal_class)

    def _split(self, pictures: ClassSet, normal: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of the training and test pictures, given the shuffled numbers of the class and of the rest."""
        raise NotImplementedError

    def _setup(self, _stage: str | None = None) -> None:
        pictures = cached_class_set(*self.source)
        if not 0 <= self.normal_class < pictures.class_count:
            raise InputError(f"The class is {self.normal_class}; use one from 0 to {pictures.class_count - 1}.")
        order = np.random.default_rng(self.seed).permutation(len(pictures.classes))
        is_normal = pictures.classes[order] == self.normal_class
        train, test = self._split(pictures, order[is_normal], order[~is_normal])
        labels = (pictures.classes[test] != self.normal_class).astype(int).tolist()
        self.train_data, self.test_data = _dataset(pictures, train, None), _dataset(pictures, test, labels)


def _dataset(pictures: ClassSet, numbers: np.ndarray, labels: Any) -> Any:
    if pictures.pictures.ndim == 1:
        return Pictures(pictures.pictures[numbers].tolist(), labels)
    return ArrayPictures(pictures.pictures, numbers, labels)


def _first(numbers: np.ndarray, count: int) -> np.ndarray:
    if count > len(numbers):
        raise InputError(f"The protocol needs {count} pictures of other classes, and there are {len(numbers)}.")
    return numbers[:count]


class OutlierProtocol(_Protocol):
    """TIAE's protocol: one class plus outliers from the others is learned, and that same set is scored.

    Args:
        source: mnist, fashion-mnist, svhn, cifar10, cifar100 or coil100; a folder of class folders; or an .npz file.
        normal_class: The number of the inliers' class, from 0.
        ratio: The outliers' share of the set.
        root: Where a named set is kept.
        download: Whether torchvision may fetch a named set.
        limit: The most inliers to use.
    """

    def __init__(
        self,
        source: str,
        normal_class: int = 0,
        ratio: float = 0.1,
        root: str | Path | None = None,
        download: bool = False,
        limit: int | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(source, normal_class, root, download, limit, seed)
        if not 0 < ratio <= 0.5:
            raise InputError(f"ratio is {ratio}; use a share above 0 and up to 0.5, such as 0.1.")
        self.ratio = ratio

    def _split(self, pictures: ClassSet, normal: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        inliers = normal[: self.limit]
        outliers = _first(other, max(1, round(len(inliers) * self.ratio / (1 - self.ratio))))
        pooled = np.sort(np.concatenate([inliers, outliers]))
        return pooled, pooled


class OneClassProtocol(_Protocol):
    """GLO's protocols, which train on one class only. The other arguments are those of `OutlierProtocol`.

    Args:
        protocol: 1 trains on 80% of the class, and tests on the rest plus as many pictures of other classes.
            2 trains on the class in the training split, and tests on the whole test split.
        test_limit: The most test pictures to use in protocol 2.
    """

    def __init__(
        self,
        source: str,
        normal_class: int = 0,
        protocol: int = 2,
        root: str | Path | None = None,
        download: bool = False,
        limit: int | None = None,
        test_limit: int | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(source, normal_class, root, download, limit, seed)
        if protocol not in (1, 2):
            raise InputError(f"protocol is {protocol}; use 1 or 2.")
        self.protocol, self.test_limit = protocol, test_limit

    def _split(self, pictures: ClassSet, normal: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.protocol == 1:
            normal = normal[: self.limit]
            train, held_back = np.split(normal, [round(0.8 * len(normal))])
            return train, np.concatenate([held_back, _first(other, len(held_back))])
        if not pictures.is_test.any():
            raise InputError("Protocol 2 needs a set with a test split; use protocol 1.")
        test = np.random.default_rng(self.seed).permutation(np.flatnonzero(pictures.is_test))
        return normal[~pictures.is_test[normal]][: self.limit], np.sort(test[: self.test_limit])
