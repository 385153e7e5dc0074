"""A datamodule for one folder that nobody has sorted."""

from pathlib import Path

from anomalib.data import AnomalibDataModule
from torchvision.transforms.v2 import Transform

from anomalib_tiae.data.files import absolute, find_files
from anomalib_tiae.data.pictures import Pictures
from anomalib_tiae.errors import InputError
from anomalib_tiae.report.confirmations import read_confirmations

FEWEST_PICTURES = 10


def find_training_files(root: Path) -> list[Path]:
    if not root.is_dir():
        raise InputError(f"{root} is not a folder.")
    files = find_files([root])
    if len(files) < FEWEST_PICTURES:
        raise InputError(f"{root} holds {len(files)} pictures; at least {FEWEST_PICTURES} are needed.")
    return files


class UnsplitDataModule(AnomalibDataModule):
    """For datamodules whose `_setup` makes every split that they have: anomalib's would move pictures between them."""

    _is_setup: bool

    def setup(self, stage: str | None = None) -> None:
        if not self._is_setup:
            self._setup(stage)
            self._is_setup = True

    def val_dataloader(self) -> list:
        return []


class UnsortedFolder(UnsplitDataModule):
    """Every picture below `root` is trained on, and `test` and `predict` score every one. There are no labels.

    Args:
        root: The folder. Its subfolders are read too, and mean nothing.
        confirmed: A `scores.csv` whose `confirmed` column says `good` or `bad` for some pictures.
    """

    def __init__(
        self,
        root: str | Path,
        confirmed: str | Path | None = None,
        eval_batch_size: int = 8,
        num_workers: int = 0,
        train_augmentations: Transform | None = None,
    ) -> None:
        super().__init__(eval_batch_size, eval_batch_size, num_workers, train_augmentations)
        self.root = absolute(root)
        self.files = {file.relative_to(self.root).as_posix(): file for file in find_training_files(self.root)}
        self.confirmed = read_confirmations(Path(confirmed), self.files) if confirmed else {}

    def _setup(self, _stage: str | None = None) -> None:
        paths = [str(file) for file in self.files.values()]
        confirmed = {i: self.confirmed[name] == "good" for i, name in enumerate(self.files) if name in self.confirmed}
        self.train_data = Pictures(paths, augmentations=self.train_augmentations, confirmed=confirmed)
        self.test_data = Pictures(paths)
