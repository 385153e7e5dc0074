"""Recordings as windows of log-mel spectrogram. Needs the `sound` extra."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from anomalib.data import ImageBatch, ImageItem
from torch import Tensor
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset

from anomalib_tiae.data.files import find_files
from anomalib_tiae.data.pictures import make_item
from anomalib_tiae.data.unsorted import UnsplitDataModule
from anomalib_tiae.errors import InputError

SAMPLE_RATE, HOP, BANDS, FRAMES = 22_050, 256, 64, 64  # a window is 64 x 64 and lasts 0.74 s
_SUFFIXES = (".wav", ".flac", ".ogg")
_QUIETEST_DB, _LOUDEST_DB = -70.0, 40.0  # fixed, so that a louder machine looks louder
_RISE_GAIN, _NEAR_BANDS = 4, 4


def spectrogram(file: Path) -> Tensor:
    """[BANDS, time] in [0, 1], with the high pitches at the top. At least one window long."""
    try:
        import librosa
        import soundfile
    except ImportError:
        raise InputError('Sound needs an extra: pip install "anomalib-tiae[sound]".') from None
    try:
        with file.open("rb") as stream:
            channels, rate = soundfile.read(stream, dtype="float32", always_2d=True)
    except soundfile.SoundFileError:
        raise InputError(f"{file} is damaged, or is not a recording.") from None
    if not len(channels) or not np.isfinite(channels).all():
        raise InputError(f"{file} holds no usable samples.")
    samples = librosa.resample(channels.T, orig_sr=rate, target_sr=SAMPLE_RATE)
    samples = np.pad(samples, ((0, 0), (0, max(0, FRAMES * HOP - samples.shape[1]))), mode="symmetric")
    # Powers are averaged rather than samples, which would cancel between microphones in opposite phase.
    power = librosa.feature.melspectrogram(
        y=samples, sr=SAMPLE_RATE, n_fft=4 * HOP, hop_length=HOP, n_mels=BANDS, pad_mode="reflect"
    ).mean(0)
    levels = (librosa.power_to_db(power, top_db=None) - _QUIETEST_DB) / (_LOUDEST_DB - _QUIETEST_DB)
    return torch.from_numpy(levels).clamp(0, 1).flip(0)


def windows(levels: Tensor) -> Tensor:
    """[n, 3, BANDS, FRAMES]. The last window ends with the recording, so it may overlap the one before."""
    starts = [*range(0, levels.shape[1] - FRAMES, FRAMES), levels.shape[1] - FRAMES]
    cut = torch.stack([levels[:, start : start + FRAMES] for start in starts])
    # Recordings differ in timbre by more than a fault adds. So two channels show only what stands out: a brief sound
    # above its band's median, and a steady one above the bands around it.
    steady = cut.median(2, keepdim=True).values
    around = functional.pad(steady.mT, (_NEAR_BANDS, _NEAR_BANDS), mode="reflect").unfold(2, 2 * _NEAR_BANDS + 1, 1)
    rises = (cut - steady, (steady - around.median(3).values.mT).expand_as(cut))
    return torch.stack([cut, *((_RISE_GAIN * rise).clamp(0, 1) for rise in rises)], 1)


class Windows(Dataset):
    augmentations = None
    collate_fn = ImageBatch.collate

    def __init__(self, files: list[Path]) -> None:
        self.windows = [(str(file), window) for file in files for window in windows(spectrogram(file))]

    def __len__(self) -> int:
        return len(self.windows)

    def __getitem__(self, index: int) -> ImageItem:
        path, window = self.windows[index]
        return make_item(window, path)


@dataclass
class RecordingBatch(ImageBatch):
    """The windows of one recording. Once they are scored, the model calls `finish`."""

    frames: int = 0

    def finish(self) -> Self:
        """Become one item: the worst window's score, with the windows' maps joined along time."""
        worst = int(self.pred_score.argmax())
        for key in ("pred_score", "pred_label"):
            setattr(self, key, self[key][worst, None])
        for key in ("image", "anomaly_map", "pred_mask"):
            *whole, last = self[key].as_subclass(Tensor)
            setattr(self, key, torch.cat([*whole, last[..., len(whole) * FRAMES - self.frames :]], -1)[None])
        return self


@dataclass
class Recordings(Dataset):
    files: list[Path]
    labels: list[int] | None

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> RecordingBatch:
        levels, path = spectrogram(self.files[index]), str(self.files[index])
        label = self.labels and torch.tensor([self.labels[index]])
        return RecordingBatch(image=windows(levels), gt_label=label, image_path=[path], frames=levels.shape[1])


class SoundFolder(UnsplitDataModule):
    """Folders of wav, flac or ogg recordings, of any rate, length and channel count.

    Args:
        root: The recordings to learn from. They are also the ones scored, unless a test folder is given.
        good_test: Recordings known to be normal.
        bad_test: Recordings known to be odd.
    """

    def __init__(
        self, root: str | Path, good_test: str | Path | None = None, bad_test: str | Path | None = None
    ) -> None:
        super().__init__(train_batch_size=32, eval_batch_size=1, num_workers=0)
        self.files = find_files([Path(root)], _SUFFIXES)
        folders = enumerate((good_test, bad_test))
        labels = {file: label for label, folder in folders if folder for file in find_files([Path(folder)], _SUFFIXES)}
        self.test_data = Recordings(list(labels) or self.files, list(labels.values()) or None)

    def _setup(self, _stage: str | None = None) -> None:
        """Spectrograms are computed when a loader needs them."""

    def train_dataloader(self) -> DataLoader:
        return DataLoader(Windows(self.files), self.train_batch_size, collate_fn=Windows.collate_fn)

    def test_dataloader(self) -> DataLoader:
        return DataLoader(self.test_data, batch_size=None, collate_fn=lambda batch: batch)
