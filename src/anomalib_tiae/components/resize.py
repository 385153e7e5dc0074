"""Resizing that survives export."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional


def resize(pictures: Tensor, size: Sequence[int]) -> Tensor:
    """Bilinear and antialiased, so that a thin line is still there after shrinking. [B, C, H, W] to [B, C, *size]."""
    lengths = pictures.shape[2:]
    if all(isinstance(length, int) for length in lengths) and tuple(lengths) == tuple(size):
        return pictures
    if torch.compiler.is_exporting():
        return resize_by_gathering(pictures, size)
    # On the CPU, torch cannot antialias in the half precision of mixed-precision training.
    return functional.interpolate(pictures.float(), tuple(size), mode="bilinear", antialias=True)


def stretch(maps: Tensor, size: Sequence[int]) -> Tensor:
    """Plain bilinear, for enlarging. OpenVINO does it several times faster as two matrix products."""
    if not torch.compiler.is_exporting():
        return functional.interpolate(maps, tuple(size), mode="bilinear")
    rows, columns = (_shares(old, new).to(maps) for old, new in zip(maps.shape[2:], size, strict=True))
    return rows @ maps @ columns.T


def _shares(old: int, new: int) -> Tensor:
    """[new, old]. Positions are integers, as in `_resize_rows`."""
    centres = ((2 * torch.arange(new)[:, None] + 1) * old - new).clamp(min=0)
    nearness = (2 * new - (centres - 2 * new * torch.arange(old)).abs()).clamp(min=0).float()
    return nearness / nearness.sum(1, keepdim=True)


def resize_by_gathering(pictures: Tensor, size: Sequence[int]) -> Tensor:
    """The same in elementary operations, because OpenVINO silently ignores the antialiasing of an ONNX resize."""
    rows_done = _resize_rows(pictures, size[0])
    return _resize_rows(rows_done.transpose(2, 3), size[1]).transpose(2, 3)


def _resize_rows(pictures: Tensor, new: int) -> Tensor:
    old = pictures.shape[2]
    # Positions are integers, in units of 1 / (2 * new) old rows: bfloat16 could not tell neighbouring rows apart.
    reach: int = 2 * torch.sym_max(old, new)  # type: ignore[assignment]
    centres = (2 * torch.arange(new, device=pictures.device)[:, None] + 1) * old
    first = (centres - reach + new).clamp(min=0) // (2 * new)
    rows = first + torch.arange(reach // new + 1, device=pictures.device)
    weights = ((reach - ((2 * rows + 1) * new - centres).abs()).clamp(min=0) * (rows < old)).to(pictures.dtype)
    weights = weights / weights.sum(1, keepdim=True)
    taps = pictures.index_select(2, rows.clamp(max=old - 1).flatten()).unflatten(2, (new, -1))
    return (weights[:, None] @ taps).squeeze(3)
