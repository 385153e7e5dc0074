"""What the processes of a distributed run need in order to agree. With one process, each is a no-op."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, distributed, nn


def rank_and_count() -> tuple[int, int]:
    active = distributed.is_available() and distributed.is_initialized()
    return (distributed.get_rank(), distributed.get_world_size()) if active else (0, 1)


def own_share(total: int) -> range:
    """This process's part of `range(total)`. `gather` joins the parts in order."""
    rank, count = rank_and_count()
    return range(total * rank // count, total * (rank + 1) // count)


def gather_objects(value: Any) -> list[Any]:
    everyone = [value] * rank_and_count()[1]
    if len(everyone) > 1:
        distributed.all_gather_object(everyone, value)
    return everyone


def gather(tensors: Sequence[Tensor]) -> list[Tensor]:
    """Each tensor, joined along its first axis with its counterparts in the other processes."""
    if rank_and_count()[1] == 1:
        return list(tensors)
    return [torch.cat(gather_objects(tensor.cpu())).to(tensor.device) for tensor in tensors]


def agree_on_buffers(module: nn.Module) -> None:
    """Batch-norm statistics drift apart between processes; take those of the first."""
    if rank_and_count()[1] > 1:
        for buffer in module.buffers():
            distributed.broadcast(buffer, 0)
