"""The working size, and the tiles into which a large one is cut."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

CELL = 16  # working pixels along one side of a patch
_MOST_SHRINKING = 4
_LARGEST_AREA = 2048**2
_LARGEST_SINGLE_TILE = 26**2  # patches; attention grows with their square
_TILE, _MARGIN = 24, 2  # patches


def working_size(picture_sizes: Sequence[Sequence[int]], side: int, keep_detail: bool) -> list[int]:
    """The pictures' usual proportions at the area of a `side` square; with `keep_detail`, larger for large pictures."""
    sizes = np.array(picture_sizes, float)
    proportion = np.median(sizes[:, 0] / sizes[:, 1])
    shape = np.array([proportion**0.5, proportion**-0.5])
    size = shape * side
    if keep_detail:
        size = np.maximum(size, np.quantile(sizes, 0.95, axis=0, method="lower") / _MOST_SHRINKING)
        size *= min(1, math.sqrt(_LARGEST_AREA / size.prod()))
    return [max(1, round(length / CELL)) * CELL for length in size]


def patch_grid(size: Sequence[float]) -> tuple[int, int]:
    return math.ceil(size[0] / CELL), math.ceil(size[1] / CELL)


class Span(NamedTuple):
    """Along one axis, in patches: where a tile lies in the grid, and the part of the tile that is used."""

    start: int
    length: int
    used: slice


def tile_spans(grid: tuple[int, int]) -> tuple[list[Span], list[Span]]:
    """Rows and columns of equal tiles. They overlap, so no used patch lies at a cut, and the map has no seams."""
    longest = max(grid) if grid[0] * grid[1] <= _LARGEST_SINGLE_TILE else _TILE
    return _spans(grid[0], longest), _spans(grid[1], longest)


def _spans(total: int, longest: int) -> list[Span]:
    if total <= longest:
        return [Span(0, total, slice(0, total))]
    inner = total - 2 * _MARGIN
    count = math.ceil(inner / (longest - 2 * _MARGIN))
    length = math.ceil(inner / count) + 2 * _MARGIN
    starts = [round(tile * (total - length) / (count - 1)) for tile in range(count)]
    cuts = [0, *(start + _MARGIN for start in starts[1:]), total]
    return [Span(start, length, slice(cuts[i] - start, cuts[i + 1] - start)) for i, start in enumerate(starts)]
