"""The baseline that GLO must beat: what its leading principal components cannot restore, in the same space.

Run as a program, it takes the arguments of `anomalib-tiae protocol`.
"""

import sys

import torch

from anomalib_tiae import Glo
from anomalib_tiae.cli import main
from anomalib_tiae.components.linear import principal_axes
from anomalib_tiae.glo.torch_model import GloModel


class PcaModel(GloModel):
    def prepare(self, pictures):
        sample = self.sample_rows(pictures)
        self.centre, self.axes = sample.mean(0), principal_axes(sample, self.settings.latent_size)

    def missed(self, target):
        rows = target.flatten(1) if self.on_pixels else target.permute(0, 2, 3, 1)
        missed = (rows - self.centre) @ self.axes @ self.axes.T + self.centre - rows
        return missed.view_as(target) if self.on_pixels else missed.permute(0, 3, 1, 2)

    def loss(self, lesson):
        return torch.zeros((), requires_grad=True)

    def end_step(self):
        """There are no latents to move."""


class Pca(Glo):
    model_class = PcaModel


if __name__ == "__main__":
    Glo.model_class = PcaModel
    sys.exit(main(["protocol", *sys.argv[1:], "--model", "glo", "epochs=1", "least_steps=0"]))
