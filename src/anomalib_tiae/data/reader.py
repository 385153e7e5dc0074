"""The one picture reader, for training and inference. OpenCV decodes; Pillow only looks at headers."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import cv2
import numpy as np
from PIL import Image

from anomalib_tiae.errors import InputError

MAX_PIXELS = 170_000_000
_TOO_LARGE = f"the picture has more than {MAX_PIXELS:,} pixels"
_SENSOR_LEVELS = (255.0, 1023.0, 4095.0, 16383.0, 65535.0)
_EXIF_ORIENTATION = 0x0112

# MAX_PIXELS is the limit; Pillow's warning begins at half of it.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def header_size(path: Path) -> tuple[int, int] | None:
    """Upright height and width without decoding, or None if the header does not tell."""
    try:
        with Image.open(path) as picture:
            width, height = picture.size
            if height * width > MAX_PIXELS:
                raise InputError(_TOO_LARGE)
            # The base class reads what the header held; the PNG class would decode to look further.
            turned = Image.Image.getexif(picture).get(_EXIF_ORIENTATION) in (5, 6, 7, 8)
            turned &= picture.format != "TIFF"  # Pillow has turned a TIFF's size already
            _refuse_stack(picture)
            return (width, height) if turned else (height, width)
    except Image.DecompressionBombError:
        raise InputError(_TOO_LARGE) from None
    except InputError:
        raise
    except Exception:  # Pillow's plugins raise many kinds; whether the file is readable is for the decoder to say
        return None


def _refuse_stack(picture: Image.Image) -> None:
    """A defect in a later frame would pass unseen. Smaller pages are previews, as are the extras in a camera's JPEG."""
    first_size = picture.size
    for frame in range(1, 1 if picture.format == "MPO" else getattr(picture, "n_frames", 1)):
        picture.seek(frame)
        if picture.size[0] >= first_size[0]:
            raise InputError("the file holds several pictures; save each in a file of its own")


def read_pixels(path: Path) -> np.ndarray:
    """The file's upright pixels at their own depth: [H, W] if grey, else [H, W, 3] as RGB."""
    header_size(path)
    try:
        content = np.frombuffer(path.read_bytes(), np.uint8)
        pixels = cv2.imdecode(content, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    except OSError as error:
        raise InputError(f"the file cannot be read: {error.strerror}") from None
    except cv2.error:
        pixels = None
    if pixels is None:
        raise InputError("the file is empty, cut short, or not a picture")
    return pixels if pixels.ndim == 2 else pixels[..., ::-1]


@dataclass(frozen=True)
class WhiteLevels:
    """The value of white in 16-bit and in float pictures. In 8-bit pictures it is always 255."""

    integer: float = 65535.0
    floating: float = 1.0

    @classmethod
    def settle(cls, pictures: Iterable[np.ndarray]) -> Self:
        """The smallest usual range that holds nine in ten of the training pictures of each depth."""
        peaks: dict[bool, list[float]] = {True: [], False: []}
        for pixels in pictures:
            if pixels.dtype != np.uint8 and np.isfinite(peak := float(pixels.max())):
                peaks[pixels.dtype.kind == "f"].append(peak)
        integer, floating = (
            np.quantile(peaks[is_float], 0.9, method="lower") if peaks[is_float] else usual
            for is_float, usual in ((False, cls.integer), (True, cls.floating))
        )
        # Float pictures overshoot 1 a little after flat-field correction.
        return cls(_range_holding(integer), 1.0 if floating < 2 else _range_holding(floating))

    def to_unit_rgb(self, pixels: np.ndarray) -> np.ndarray:
        """Grey, RGB or RGBA pixels as a new float32 [3, H, W] array in which white is 1."""
        if pixels.ndim not in (2, 3) or not pixels.size or pixels.shape[2:] not in ((), (1,), (3,), (4,)):
            raise InputError(f"the picture has shape {pixels.shape}; use [H, W], [H, W, 3] or [H, W, 4]")
        if pixels.shape[0] * pixels.shape[1] > MAX_PIXELS:
            raise InputError(_TOO_LARGE)
        if pixels.dtype.kind != "f" and pixels.dtype.name not in ("uint8", "uint16"):
            raise InputError(f"the picture holds {pixels.dtype} values; use uint8, uint16 or float")
        white = 255.0 if pixels.dtype == np.uint8 else self.floating if pixels.dtype.kind == "f" else self.integer
        planes = np.atleast_3d(pixels)[..., :3].transpose(2, 0, 1)
        unit = np.divide(planes, np.float32(white), out=np.empty((3, *pixels.shape[:2]), np.float32))
        if pixels.dtype != np.uint8:
            if not np.isfinite(mean := unit.mean()):
                raise InputError("the picture holds values that are not numbers")
            if mean > 1.001:
                raise InputError(f"the picture is brighter than the model's white level of {white:g}")
        return unit


def _range_holding(peak: float) -> float:
    return next((level for level in _SENSOR_LEVELS if peak <= level), float(peak))
