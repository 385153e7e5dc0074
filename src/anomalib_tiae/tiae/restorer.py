"""What TIAE needs of a restorer."""

from collections.abc import Iterator

from torch import Tensor, nn

from anomalib_tiae.components.detector import Lesson
from anomalib_tiae.tiae.transformations import Chain


class Restorer(nn.Module):
    """Restores one view of the space from each of its transformations."""

    def __init__(self, channels: int, names: list[str]) -> None:
        super().__init__()
        self.chains = nn.ModuleList(Chain(name, channels) for name in names)

    @property
    def transformations(self) -> list[Chain]:
        return list(self.chains)  # type: ignore[arg-type]

    def errors(self, view: Tensor, left_out: Tensor | None) -> Iterator[Tensor]:
        """A [B, h, w] map for each transformation."""
        raise NotImplementedError

    def loss(self, view: Tensor, errors: Tensor | None, lesson: Lesson) -> Tensor:
        """`view` and `errors` are this restorer's part of the lesson."""
        raise NotImplementedError

    def prepare(self, patches: Tensor, owners: Tensor, positions: Tensor) -> None:
        """`patches` is [n, C], drawn evenly from the training pictures `owners` at the flat `positions`."""
        for transformation in self.transformations:
            transformation.fit(patches)

    def begin_epoch(self, keep: Tensor, tolerated: Tensor, progress: float) -> None:
        """See `Detector`."""

    def consolidate(self, groups: Tensor) -> None:
        """See `Detector`."""
