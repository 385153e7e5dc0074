"""Restoring with a network that is learned by gradients."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from anomalib_tiae.components.detector import Lesson
from anomalib_tiae.components.resize import resize
from anomalib_tiae.errors import InputError
from anomalib_tiae.settings import Settings
from anomalib_tiae.tiae.loss import restoration_error, restoration_loss
from anomalib_tiae.tiae.networks import Chooser, UNet
from anomalib_tiae.tiae.restorer import Restorer


class NetworkRestorer(Restorer):
    """One network restores the view from any of the transformations, without being told which."""

    network: nn.Module

    def __init__(self, channels: int, names: list[str], grid: Sequence[int], settings: Settings) -> None:
        super().__init__(channels, names)
        inputs = {transformation.channels for transformation in self.transformations}
        if len(inputs) > 1:
            raise InputError(f"The transformations {names} must leave equally many channels to share a network.")
        self.settings = settings
        if settings.restorer != "chooser":
            self.network = UNet(inputs.pop(), channels, grid, settings)
        elif len(names) > 1 and inputs == {channels}:
            self.network = Chooser(channels, len(names), settings.width)
        else:
            raise InputError(f"The chooser needs several transformations that it can undo, not {names}.")

    def missed(self, erased: Tensor, view: Tensor) -> Tensor:
        """The restoration minus the view."""
        if not isinstance(self.network, Chooser):
            return self.network(erased) - view
        weights = self.network(erased).float().softmax(1)[..., None, None, None]
        missed = torch.zeros_like(view)
        for weight, chain in zip(weights.unbind(1), self.transformations, strict=True):
            # Subtracting before blending keeps a tiny doubt from being rounded away.
            missed = missed.addcmul(weight, resize(chain.undo(erased), view.shape[2:]) - view)
        return missed

    def errors(self, view: Tensor, left_out: Tensor | None) -> Iterator[Tensor]:
        count = len(self.chains)
        missed = self.missed(self._erase_every_way(view), view.repeat(count, 1, 1, 1))
        yield from restoration_error(missed).unflatten(0, (count, -1))

    def loss(self, view: Tensor, errors: Tensor | None, lesson: Lesson) -> Tensor:
        rows = lesson.rows_to_learn()
        view, keep = view[rows], lesson.keep[rows]
        if self.settings.flip_and_shift:
            view, keep = flip_and_shift(view, keep)
        count = len(self.chains)
        if self.settings.as_published:
            erased = self._erase_every_way(view)
            view, keep = view.repeat(count, 1, 1, 1), keep.repeat(count, 1, 1)
        else:  # one transformation a picture estimates the same mean, in more and cheaper steps
            first = int(torch.randint(count, ()))
            parts = enumerate(view.tensor_split(min(count, len(view))), first)
            erased = torch.cat([self.erase(part, index % count) for index, part in parts])
        return restoration_loss(self.missed(erased, view), keep)

    def erase(self, view: Tensor, index: int) -> Tensor:
        return resize(self.chains[index](view), view.shape[2:])

    def _erase_every_way(self, view: Tensor) -> Tensor:
        return torch.cat([self.erase(view, index) for index in range(len(self.chains))])


def flip_and_shift(view: Tensor, keep: Tensor) -> tuple[Tensor, Tensor]:
    """Mirror half of the pictures, and shift the batch by up to an eighth. What is kept moves along."""
    both = torch.cat([view, keep[:, None].to(view.dtype)], 1)
    both = torch.where((torch.rand(len(both)) < 0.5).to(both.device)[:, None, None, None], both.flip(3), both)
    height, width = both.shape[2:]
    top, left = int(torch.randint(2 * (height // 8) + 1, ())), int(torch.randint(2 * (width // 8) + 1, ()))
    padded = functional.pad(both, (width // 8, width // 8, height // 8, height // 8), mode="reflect")
    both = padded[:, :, top : top + height, left : left + width]
    return both[:, :-1], both[:, -1] > 0
