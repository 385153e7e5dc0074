"""Take over the loaders of anomalib's own datamodules.

They turn 16-bit pictures white, ignore EXIF orientation, and stretch a batch of mixed sizes to one of its members.
The same files are read here by this package's reader instead. The user's datamodule is not changed.
"""

from pathlib import Path
from typing import Any

from anomalib.data import PredictDataset
from anomalib.data.datasets.base import AnomalibDataset
from anomalib.data.utils import LabelName
from torch.utils.data import DataLoader, DistributedSampler, RandomSampler, SequentialSampler, Subset

from anomalib_tiae.data.files import is_system_file
from anomalib_tiae.data.pictures import Pictures, collate
from anomalib_tiae.data.reader import WhiteLevels, header_size
from anomalib_tiae.errors import InputError

_PIXELS_PER_BATCH = 2_000_000


def sampled(loader: DataLoader) -> Any:
    """The part of its dataset that a loader draws from, which a sampler of the user's own may narrow."""
    if loader.batch_size is None and loader.batch_sampler is not None:
        drawn = [index for batch in loader.batch_sampler for index in batch]
    elif isinstance(loader.sampler, SequentialSampler | RandomSampler | DistributedSampler):
        return loader.dataset
    else:
        drawn = list(loader.sampler)
    return Subset(loader.dataset, sorted({int(index) for index in drawn}))


def adopt_dataset(dataset: Any) -> Any:
    """A new `Pictures` over the same files; or the dataset itself, if it reads its items in its own way."""
    reader = type(dataset).__getitem__
    if isinstance(dataset, Subset):
        whole = adopt_dataset(dataset.dataset) if type(dataset) is Subset else None
        if not isinstance(whole, Pictures) or len(whole) != len(dataset.dataset):  # type: ignore[arg-type]
            return dataset
        return _select(whole, [int(index) for index in dataset.indices])
    if isinstance(dataset, Pictures):
        pictures = dataset
    elif reader is PredictDataset.__getitem__:
        pictures = Pictures([str(path) for path in dataset.image_filenames], augmentations=dataset.transform)
    elif reader is AnomalibDataset.__getitem__:
        pictures = _from_samples(dataset)
    else:
        return dataset
    return _select(pictures, [index for index, path in enumerate(pictures.paths) if not is_system_file(Path(path))])


def _from_samples(dataset: AnomalibDataset) -> Pictures:
    samples = dataset.samples
    labels = [None if label == LabelName.UNKNOWN else int(label) for label in samples.label_index]
    masks = None
    if dataset.task == "segmentation" and None not in labels:
        masks = [str(path) if label else None for path, label in zip(samples.mask_path, labels, strict=True)]
    return Pictures([str(path) for path in samples.image_path], labels, masks, dataset.augmentations)


def _select(pictures: Pictures, indices: list[int]) -> Pictures:
    def chosen(column: list | None) -> Any:
        return None if column is None else [column[index] for index in indices]

    confirmed = {new: pictures.confirmed[old] for new, old in enumerate(indices) if old in pictures.confirmed}
    columns = map(chosen, (pictures.paths, pictures.labels, pictures.mask_paths))
    return Pictures(*columns, augmentations=pictures.augmentations, confirmed=confirmed)  # type: ignore[misc]


def adopt_loader(loader: DataLoader, white_levels: WhiteLevels) -> DataLoader:
    """A loader for evaluation, in which every picture keeps its own size."""
    dataset = adopt_dataset(sampled(loader))
    if not isinstance(dataset, Pictures):
        return loader
    dataset.white_levels = white_levels
    batch_size = _batch_size(dataset, loader.batch_size or 1)
    return DataLoader(dataset, batch_size=batch_size, num_workers=loader.num_workers, collate_fn=collate)


def _batch_size(pictures: Pictures, wanted: int) -> int:
    if wanted == 1 or pictures.augmentations or None in (pictures.labels or []):
        return 1
    try:
        sizes = {header_size(Path(path)) for path in pictures.paths}
    except InputError:
        return 1
    if len(sizes) != 1 or (size := sizes.pop()) is None:
        return 1
    return max(1, min(wanted, _PIXELS_PER_BATCH // (size[0] * size[1])))
