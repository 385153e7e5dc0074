"""Find a patch's nearest exemplars, and the blend of them that comes closest."""

import torch
from torch import Tensor
from torch.nn import functional

NEIGHBOURS = 8
_PATCHES_PER_SEARCH = 512
_BARRED = 1e12
_BLOCK = 16
_RIDGE = 0.05


def nearest_keys(queries: Tensor, keys: Tensor, barred: Tensor) -> Tensor:
    """[B, P, k]: for [B, P, d] queries, the nearest of the [M, d] keys that are not [B, M] `barred`."""
    # The offsets ride along as one more row, which saves a pass over the large matrix of closenesses.
    offsets = -keys.square().sum(1) / 2 - barred * _BARRED
    columns = torch.cat([keys.T.expand(barred.shape[0], -1, -1), offsets[:, None]], 1)
    parts = functional.pad(queries, (0, 1), value=1.0).split(_PATCHES_PER_SEARCH, 1)
    return torch.cat([best_columns(part @ columns, min(NEIGHBOURS, len(keys))) for part in parts], 1)


def nearest_of_other_groups(keys: Tensor, groups: Tensor) -> Tensor:
    """[M, k]: for each of the [M, d] keys, the nearest that have another number in `groups`."""
    offsets = -keys.square().sum(1) / 2
    parts = zip(keys.split(_PATCHES_PER_SEARCH), groups.split(_PATCHES_PER_SEARCH), strict=True)
    closenesses = (offsets.addmm(part, keys.T).masked_fill_(own[:, None] == groups, -_BARRED) for part, own in parts)
    return torch.cat([best_columns(closeness, min(NEIGHBOURS, len(keys))) for closeness in closenesses])


def best_columns(scores: Tensor, count: int) -> Tensor:
    """`scores.topk(count).indices` for [..., M] scores, several times faster.

    The best columns lie in the blocks that have the best maxima, and a maximum is far cheaper than a partial sort.
    """
    blocks = scores.shape[-1] // _BLOCK
    if scores.shape[-1] % _BLOCK or blocks < 2 * count:
        return scores.topk(count).indices
    best_blocks = scores.unflatten(-1, (_BLOCK, blocks)).amax(-2).topk(count).indices
    columns = (best_blocks[..., None] + torch.arange(_BLOCK, device=scores.device) * blocks).flatten(-2)
    return columns.gather(-1, scores.gather(-1, columns).topk(count).indices)


def blend_weights(offsets: Tensor) -> Tensor:
    """[..., k] weights that sum to one and make the blend of [..., k, d] `offsets` shortest, with a small ridge."""
    count = offsets.shape[-2]
    identity = torch.eye(count, device=offsets.device, dtype=offsets.dtype)
    # Solving for the departure from equal weights keeps the system well conditioned even in bfloat16.
    scaled = offsets / (offsets.square().sum(-1).mean(-1)[..., None, None] + 1e-12).sqrt()
    middle = scaled.mean(-2, keepdim=True)
    spread = scaled - middle
    system = torch.cat([spread @ spread.mT + _RIDGE * identity, spread @ middle.mT], -1)
    # Gauss-Jordan by hand, because no export format has a solver. The ridge makes pivoting needless.
    for row in range(count):
        pivot_row = system[..., row : row + 1, :] / system[..., row : row + 1, row : row + 1]
        system = system - (system[..., row : row + 1] - identity[:, row : row + 1]) * pivot_row
    departure = system[..., count]
    return 1 / count - (departure - departure.mean(-1, keepdim=True))
