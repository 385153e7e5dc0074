"""GLO's torch module. Training runs decoder, then encoder; scoring runs encoder, then decoder."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from anomalib_tiae.components.detector import Detector, Lesson
from anomalib_tiae.components.linear import principal_axes
from anomalib_tiae.components.resize import resize
from anomalib_tiae.components.training_set import TrainingSet
from anomalib_tiae.glo.latents import Latents
from anomalib_tiae.glo.loss import blur, distance_loss, laplacian_loss
from anomalib_tiae.glo.networks import DcganDecoder, DcganEncoder, PatchDecoder, PatchEncoder
from anomalib_tiae.settings import Settings

_LATENT_WEIGHT = 0.1
_ALLOWANCE = 0.8
_HARDNESS = 3  # rare good patches decide the result, so a patch weighs this power of its error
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
        on_patches = not self.on_pixels and settings.level == "patch"
        self.usual_miss = PatchDecoder(latent_size, 1, 64) if on_patches else None  # logarithmic
        if self.usual_miss is not None:
            torch.nn.init.zeros_(self.usual_miss.linear.weight)
        self.latents = Latents()
        self._angle, self._is_sorted = _FIRST_ANGLE, False
        self.register_buffer("mean", torch.zeros(channels, 1, 1))
        self.register_buffer("scale", torch.ones(channels, 1, 1))
        self.register_buffer("mean_errors", torch.ones(len(self.space.channels)))

    def target(self, views: list[Tensor]) -> Tensor:
        """The views as one map, in which each has the same variance."""
        return (torch.cat([resize(view, self.space.grid) for view in views], 1) - self.mean) / self.scale

    def missed(self, target: Tensor) -> Tensor:
        """D(E(x)) - x. For a patch, relative to what is usually missed in patches with such a latent."""
        latents = self.encoder(target)
        missed = self.decoder(latents) - target
        return missed if self.usual_miss is None else missed / (_ALLOWANCE * self.usual_miss(latents)).exp()

    def errors(self, views: list[Tensor], left_out: Tensor | None) -> Tensor:
        target = self.target(views)
        missed = self.missed(target)
        if not self.on_pixels:
            return torch.stack([part.mean(1) for part in missed.square().split(self.space.channels, 1)], 1).sqrt()
        if not self.settings.as_published:
            missed = blur(missed)  # the decoder misses the finest detail of normal pictures too
            if self.settings.level == "image":  # otherwise any plain picture looks normal
                missed = missed / (target.var((1, 2, 3), keepdim=True) + 1e-6).sqrt()
        return missed.square().mean(1, keepdim=True)

    def loss(self, lesson: Lesson) -> Tensor:
        rows = lesson.rows_to_learn()
        target, keep = self.target(lesson.views)[rows], lesson.keep[rows]
        latents = self.latents.lend(lesson.indices)[rows]
        decoded = self.decoder(latents)
        if self.on_pixels:
            loss, weights = laplacian_loss(decoded, target, keep), keep.flatten(1).any(1)[:, None, None]
        else:
            loss, weights = self._feature_loss(decoded, target, latents.detach(), keep)
        if not self.settings.as_published:
            # Real inputs are never as smooth as decoded ones, so add what the decoder missed in another picture.
            missed = ((target - decoded) * keep[:, None]).detach().roll(1, 0)
            decoded = decoded + missed
        return loss + _LATENT_WEIGHT * distance_loss(self.encoder(decoded), latents, weights)

    def _feature_loss(self, decoded: Tensor, target: Tensor, latents: Tensor, keep: Tensor) -> tuple[Tensor, Tensor]:
        """The loss, and each patch's weight in it. The channels of a feature map have no pyramid."""
        per_channel = target.shape[1] ** -0.5
        if self.usual_miss is None:
            return per_channel * distance_loss(decoded, target, keep), keep
        sizes = per_channel * (decoded - target).detach().norm(dim=1).clamp(min=1e-3)
        weights = keep * sizes ** (_HARDNESS * self._is_sorted)
        foresight = ((self.usual_miss(latents)[:, 0] - sizes.log()).square() * keep).mean()
        return per_channel * distance_loss(decoded, target, weights) + self._is_sorted * foresight, weights

    def begin_epoch(self, keep: Tensor, tolerated: Tensor, progress: float) -> None:
        self._angle = _FIRST_ANGLE + (_LAST_ANGLE - _FIRST_ANGLE) * progress
        # Until self-pacing has set the defects aside, hard patches are neither favoured nor excused.
        self._is_sorted = progress > 0.4

    def end_step(self) -> None:
        self.latents.descend(self._angle)

    @torch.no_grad()
    def prepare(self, pictures: TrainingSet) -> None:
        sample = self.sample_rows(pictures)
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

    def sample_rows(self, pictures: TrainingSet) -> Tensor:
        """Whole pictures' pixels, or patches' features, on which the standardisation is also settled."""
        learnable = pictures.learnable.nonzero()[:, 0]
        count = _PICTURES_FOR_PCA if self.on_pixels else math.ceil(_PATCHES_FOR_PCA / math.prod(self.space.grid))
        views = pictures.views_of(learnable[torch.randperm(len(learnable))[:count]])
        if self.on_pixels:
            return views[0].flatten(1)
        self.mean.copy_(torch.cat([view.mean((0, 2, 3)) for view in views])[:, None, None])
        scales = [view.var((0, 2, 3)).mean().sqrt().clamp(min=1e-6).expand(view.shape[1]) for view in views]
        self.scale.copy_(torch.cat(scales)[:, None, None])
        return self.target(views).permute(0, 2, 3, 1).flatten(0, 2)
