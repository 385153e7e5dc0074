"""A restorer with a fixed-size memory of training patches."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from anomalib.models.components import DynamicBufferMixin
from torch import Tensor, nn
from torch.nn import functional

from anomalib_tiae.components import ranks
from anomalib_tiae.components.backbones import neighbourhood_mean
from anomalib_tiae.components.detector import Lesson
from anomalib_tiae.components.linear import patches_at
from anomalib_tiae.errors import InputError
from anomalib_tiae.settings import Settings
from anomalib_tiae.tiae.blend import NEIGHBOURS, blend_weights, nearest_keys, nearest_of_other_groups
from anomalib_tiae.tiae.loss import masked_mean
from anomalib_tiae.tiae.restorer import Restorer

_FIRST_SHARE = 1 / 8  # drawn evenly; too few to hold a rare defect, so the first review sees every defect
# Errors are divided by this power of the nearby exemplars' own errors.
_ALLOWANCE, _WIDE_ALLOWANCE = 0.2, 1.3
_CONFIRMED_BOOST = 5.0
_MOVED = -1  # the position of a patch from an augmented picture


class Candidates(NamedTuple):
    priorities: Tensor
    patches: Tensor
    owners: Tensor
    positions: Tensor

    def best(self, count: int) -> "Candidates":
        priorities, order = self.priorities.sort(descending=True, stable=True)
        # A distributed sampler repeats pictures to fill its last batch.
        is_new = priorities.diff(prepend=priorities[:1] + 1) != 0
        return Candidates(*(column[order[is_new][:count]] for column in self))


class MemoryRestorer(DynamicBufferMixin, Restorer):
    """Restores a patch as the blend of exemplars whose transformed version matches the transformed patch.

    The blend is chosen from what the transformation left, so all that it erased is a prediction. Each exemplar
    remembers its picture, which lets a picture be restored as if it had never been learned.
    """

    exemplars: Tensor  # [M, C]
    keys: Tensor  # [M, sum of d]: the exemplars under each transformation
    difficulty: Tensor  # [M, T], logarithmic
    owners: Tensor
    positions: Tensor

    def __init__(self, channels: int, names: list[str], settings: Settings, seed: int, is_wide: bool) -> None:
        Restorer.__init__(self, channels, names)
        if not all(transformation.is_patchwise for transformation in self.transformations):
            raise InputError(f"The memory restorer cannot undo {names}, which move patches; use restorer=unet.")
        self.capacity, self.seed, self.is_wide = settings.memory_size, seed, is_wide
        # Wide patches vary little, so a more even draw covers them, and it seldom takes in a defect.
        self.hardness = settings.hardness / 4 if is_wide else settings.hardness
        self.key_sizes = [transformation.channels for transformation in self.transformations]
        self.register_buffer("exemplars", torch.empty(0, channels))
        self.register_buffer("keys", torch.empty(0, sum(self.key_sizes)))
        self.register_buffer("difficulty", torch.empty(0, len(names)))
        self.register_buffer("owners", torch.empty(0, dtype=torch.long))
        self.register_buffer("positions", torch.empty(0, dtype=torch.long))
        # The memory is not learned by gradients, but Lightning's checkpoints and DDP need one parameter.
        self.anchor = nn.Parameter(torch.zeros(()))
        self._wanted_size = 0
        self._progress = 0.0  # of training, once the current epoch has ended
        self._is_needed = torch.empty(0)  # [M]: another picture's exemplar has this among its two nearest
        self._candidates: list[Candidates] = []

    def errors(self, view: Tensor, left_out: Tensor | None) -> Iterator[Tensor]:
        assert left_out is not None
        barred = left_out.index_select(1, self.owners)
        for index, keys in enumerate(self.keys.split(self.key_sizes, 1)):
            queries = self.transformations[index](view).flatten(2).mT
            nearest = nearest_keys(queries, keys, barred)
            missed = self._missed(view.flatten(2).mT, queries, keys, nearest)
            if self.is_wide:  # noise cancels between neighbours, and a faint defect does not
                missed = neighbourhood_mean(missed.mT.unflatten(2, view.shape[2:])).flatten(2).mT
            allowance = functional.embedding(nearest, self.difficulty[:, index, None]).mean((2, 3)).exp()
            yield (_size(missed) / allowance).unflatten(1, view.shape[2:])

    def _missed(self, patches: Tensor, queries: Tensor, keys: Tensor, nearest: Tensor) -> Tensor:
        """What is missed in restoring [..., C] patches from their [..., d] queries and [..., k] nearest exemplars."""
        weights = blend_weights(functional.embedding(nearest, keys) - queries[..., None, :])
        return (weights[..., None, :] @ functional.embedding(nearest, self.exemplars)).squeeze(-2) - patches

    def prepare(self, patches: Tensor, owners: Tensor, positions: Tensor) -> None:
        super().prepare(patches, owners, positions)
        count = max(round(self.capacity * _FIRST_SHARE), min(self.capacity, 3 * NEIGHBOURS))
        self._store(patches[:count], owners[:count], positions[:count])

    def begin_epoch(self, keep: Tensor, tolerated: Tensor, progress: float) -> None:
        """Forget what self-pacing has set aside, and plan how far to grow."""
        stays = self._at_exemplars(keep) | (self._at_exemplars(tolerated) & self._is_needed)
        self._store(self.exemplars[stays], self.owners[stays], self.positions[stays])
        self.difficulty = self.difficulty[stays]
        share = _FIRST_SHARE + (1 - _FIRST_SHARE) * progress
        self._wanted_size = self.capacity if progress == 1 else round(self.capacity * share / 16) * 16
        self._progress = progress

    def _at_exemplars(self, mask: Tensor) -> Tensor:
        flat = mask.flatten(1)
        return torch.cat([flat, flat.all(1, keepdim=True)], 1)[self.owners, self.positions]  # _MOVED is the last column

    def loss(self, view: Tensor, errors: Tensor | None, lesson: Lesson) -> Tensor:
        """Notes the batch's patches as candidates. Adding Gumbel noise and keeping the best is weighted sampling."""
        assert errors is not None
        allowed = lesson.keep.flatten(1).clone()
        if not lesson.augmented:
            rows, slots = (lesson.indices[:, None] == self.owners).nonzero(as_tuple=True)
            allowed[rows, self.positions[slots]] = False
        rows, positions = allowed.nonzero(as_tuple=True)
        weights = self.hardness * errors.mean(1).flatten(1).clamp(min=1e-12).log()
        weights += _CONFIRMED_BOOST * lesson.confirmed[:, None]
        noise = torch.stack([self._gumbel_noise(index, weights.shape[1]) for index in lesson.indices.tolist()])
        priorities, best = (weights.cpu() + noise)[allowed.cpu()].topk(min(self._room, len(rows)))
        rows, positions = rows[best], positions[best]
        noted = torch.full_like(positions, _MOVED) if lesson.augmented else positions
        found = Candidates(priorities, patches_at(view, rows, positions), lesson.indices[rows], noted)
        self._candidates = [_joined([*self._candidates, found]).best(self._room)]
        return masked_mean(errors.square().mean(1), lesson.keep) + 0 * self.anchor

    def consolidate(self, groups: Tensor) -> None:
        """Take in the epoch's best candidates."""
        if self._candidates:
            new = Candidates(*ranks.gather(self._candidates.pop())).best(self._room)
            old = (self.exemplars, self.owners, self.positions)
            self._store(*(torch.cat(pair) for pair in zip(old, new[1:], strict=True)))
        nearest = [nearest_of_other_groups(keys, groups[self.owners]) for keys in self.keys.split(self.key_sizes, 1)]
        self._is_needed = torch.zeros_like(self.owners, dtype=torch.bool)
        self._is_needed[torch.cat(nearest)[:, :2]] = True
        # While the memory grows, an allowance would hide the hard patches that it is looking for.
        self.difficulty = self.keys.new_zeros(len(self.keys), len(nearest))
        if self._progress == 1:
            self.difficulty = torch.stack(list(map(self._difficulty, self.keys.split(self.key_sizes, 1), nearest)), 1)

    def _difficulty(self, keys: Tensor, nearest: Tensor) -> Tensor:
        """Near an exemplar that other pictures restore badly, good patches err more too."""
        parts = zip(*(column.split(1024) for column in (self.exemplars, keys, nearest)), strict=True)
        errors = torch.cat([_size(self._missed(patches, own, keys, near)) for patches, own, near in parts])
        logs = errors.clamp(min=0.1 * errors.mean() + 1e-12).log()
        return (_WIDE_ALLOWANCE if self.is_wide else _ALLOWANCE) * (logs - logs.mean())

    @property
    def _room(self) -> int:
        return max(0, self._wanted_size - len(self.owners))

    def _gumbel_noise(self, picture: int, count: int) -> Tensor:
        """Depends on the picture and not on its batch, so any number of processes picks the same exemplars."""
        seed = hash((self.seed, picture, round(self._progress * 1e6))) % 2**32
        return -torch.empty(count, dtype=torch.double).exponential_(generator=torch.Generator().manual_seed(seed)).log()

    def _store(self, exemplars: Tensor, owners: Tensor, positions: Tensor) -> None:
        self.exemplars, self.owners, self.positions = exemplars.clone(), owners.clone(), positions.clone()
        with torch.no_grad(), torch.autocast(exemplars.device.type, enabled=False):
            self.keys = torch.cat([erase(exemplars[..., None, None]).flatten(1) for erase in self.transformations], 1)


def _size(missed: Tensor) -> Tensor:
    return missed.square().mean(-1).sqrt()


def _joined(parts: list[Candidates]) -> Candidates:
    return Candidates(*(torch.cat(columns) for columns in zip(*parts, strict=True)))
