"""GLO's torch module. Training runs decoder, then encoder; scoring runs encoder, then decoder."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from anomalib_tiae.components.detector import Detector, Lesson
from anomalib_tiae.components.linear import patches_at, principal_axes
from anomalib_tiae.components.training_set import TrainingSet
from anomalib_tiae.glo.latents import Latents
from anomalib_tiae.glo.loss import distance_loss, laplacian_loss
from anomalib_tiae.glo.networks import DcganDecoder, DcganEncoder, PatchDecoder, PatchEncoder
from anomalib_tiae.settings import Settings

_LATENT_WEIGHT = 0.1
_FIRST_ANGLE, _LAST_ANGLE = 0.2, 0.03  # of a latent's step, in radians
_PATCHES_FOR_PCA, _PICTURES_FOR_PCA = 20_000, 1000


class GloModel(Detector):
    mean: Tensor
    scale: Tensor

    def __init__(self, settings: Settings, size: Sequence[int]) -> None:
        super().__init__(settings, size)
        channels, latent_size, width = sum(self.space.channels), settings.latent_size, settings.width
        self.on_pixels = not settings.backbone
        self.decoder: torch.nn.Module
        self.encoder: torch.nn.Module
        if self.on_pixels:
            self.decoder, self.encoder = DcganDecoder(latent_size, size, width), DcganEncoder(latent_size, size, width)
        else:
            self.decoder = PatchDecoder(latent_size, channels, width)
            self.encoder = PatchEncoder(channels, latent_size, width)
        self.latents = Latents()
        self._angle = _FIRST_ANGLE
        self.register_buffer("mean", torch.zeros(channels, 1, 1))
        self.register_buffer("scale", torch.ones(channels, 1, 1))
        self.register_buffer("mean_errors", torch.ones(len(self.space.channels)))

    def target(self, views: list[Tensor]) -> Tensor:
        """The views as one map, in which each has the same variance."""
        return (torch.cat(views, 1) - self.mean) / self.scale

    def errors(self, views: list[Tensor], left_out: Tensor | None) -> Tensor:
        target = self.target(views)
        squared = (self.decoder(self.encoder(target)) - target).square()
        per_view = torch.stack([part.mean(1) for part in squared.split(self.space.channels, 1)], 1)
        return per_view if self.on_pixels else per_view.sqrt()

    def loss(self, lesson: Lesson) -> Tensor:
        rows = lesson.rows_to_learn()
        target, keep = self.target(lesson.views)[rows], lesson.keep[rows]
        latents = self.latents.lend(lesson.indices)[rows]
        decoded = self.decoder(latents)
        if self.on_pixels:
            picture_loss = laplacian_loss(decoded, target, keep)
            latents_kept = keep.flatten(1).any(1)[:, None, None]
        else:  # the channels of a feature map have no pyramid
            picture_loss, latents_kept = distance_loss(decoded, target, keep) / target.shape[1] ** 0.5, keep
        if self.settings.encoder_noise:
            # Real inputs are never as smooth as decoded ones, so add what the decoder missed in another picture.
            missed = ((target - decoded) * keep[:, None]).detach().roll(1, 0)
            decoded = decoded + self.settings.encoder_noise * missed
        return picture_loss + _LATENT_WEIGHT * distance_loss(self.encoder(decoded), latents, latents_kept)

    def begin_epoch(self, keep: Tensor, tolerated: Tensor, progress: float) -> None:
        self._angle = _FIRST_ANGLE + (_LAST_ANGLE - _FIRST_ANGLE) * progress

    def end_step(self) -> None:
        self.latents.descend(self._angle)

    @torch.no_grad()
    def prepare(self, pictures: TrainingSet) -> None:
        sample = self._pixel_sample(pictures) if self.on_pixels else self._standardised_sample(pictures)
        centre, axes = sample.mean(0), principal_axes(sample, self.settings.latent_size)

        def project(indices: Tensor) -> Tensor:
            target = self.target(pictures.views_of(indices))
            rows = target.flatten(1)[:, None, None] if self.on_pixels else target.permute(0, 2, 3, 1)
            return ((rows - centre) @ axes).permute(0, 3, 1, 2)

        latents = torch.cat([project(part) for part in torch.arange(len(pictures.paths)).split(32)])
        # Where there are fewer pictures than dimensions, the noise fills those that the PCA cannot.
        noise = torch.randn(latents.shape).to(latents.device)
        from_pca = self.settings.initialisation == "pca"
        self.latents.table = functional.normalize(functional.normalize(latents) + 1e-3 * noise if from_pca else noise)
        if from_pca and isinstance(self.decoder, PatchDecoder) and isinstance(self.encoder, PatchEncoder):
            size = (sample @ axes).square().mean().sqrt()
            self.decoder.linear.weight.copy_(axes * size)
            self.encoder.linear.weight.copy_(axes.T / size)

    def _pixel_sample(self, pictures: TrainingSet) -> Tensor:
        learnable = pictures.learnable.nonzero()[:, 0]
        return pictures.views_of(learnable[torch.randperm(len(learnable))[:_PICTURES_FOR_PCA]])[0].flatten(1)

    def _standardised_sample(self, pictures: TrainingSet) -> Tensor:
        where = pictures.random_patches(_PATCHES_FOR_PCA)
        views = [patches_at(view, *where) for view in pictures.views]
        self.mean.copy_(torch.cat([view.mean(0) for view in views])[:, None, None])
        scales = [view.var(0).mean().sqrt().clamp(min=1e-6).expand(view.shape[1]) for view in views]
        self.scale.copy_(torch.cat(scales)[:, None, None])
        return self.target([view[..., None, None] for view in views]).flatten(1)
