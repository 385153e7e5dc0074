"""The papers' figures."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from pandas import DataFrame
from torchvision.utils import save_image

from anomalib_tiae.components.linear import principal_axes
from anomalib_tiae.glo.torch_model import GloModel

_SHOWN_PER_LABEL, _SCATTERED = 8, 500


def _lines(path: Path, x_label: str, y_label: str, lines: dict[str, tuple[Any, Any]]) -> None:
    figure = Figure(layout="constrained")
    axes = figure.subplots()
    for name, (x, y) in lines.items():
        axes.plot(x, y, marker="o", label=name)
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.legend()
    figure.savefig(path)


def draw_curves(cases: DataFrame, out: Path, has_ratios: bool) -> None:
    """Means over classes and seeds."""
    by_pacing = {"self-paced" if paced else "no self-pacing": rows for paced, rows in cases.groupby("paced")}

    def over_epochs(column: str) -> dict[str, tuple[Any, Any]]:
        means = {name: np.mean(rows[column].tolist(), 0) for name, rows in by_pacing.items()}
        return {name: (np.arange(len(mean)) + 1, mean) for name, mean in means.items()}

    _lines(out / "loss.png", "epoch", "training loss", over_epochs("losses"))
    if has_ratios:
        _lines(out / "auroc_over_epochs.png", "epoch", "AUROC (%)", over_epochs("curve"))
        means = {name: rows.groupby("ratio").auroc.mean() for name, rows in by_pacing.items()}
        lines = {name: (mean.index, mean) for name, mean in means.items()}
        _lines(out / "auroc_against_ratio.png", "share of outliers", "AUROC (%)", lines)


@torch.no_grad()
def draw_case(model: Any, dataset: Any, prefix: Path) -> None:
    """A pixel model's restorations of inliers (left) and outliers (right), and GLO's test latents."""
    model = model.cpu().eval()
    labels = np.array(dataset.labels)

    def views(count: int) -> tuple[list[torch.Tensor], np.ndarray]:
        chosen = np.concatenate([np.flatnonzero(labels == label)[:count] for label in (0, 1)])
        frames = torch.cat([model.frame(dataset[index].image[None]) for index in chosen])
        return [torch.cat(view) for view in zip(*map(model.space, frames.split(16)), strict=True)], labels[chosen]

    if not model.settings.backbone:
        (original,), _ = views(_SHOWN_PER_LABEL)
        if isinstance(model, GloModel):
            missed = model.missed(original)
            rows = [original + missed, missed.abs() - 1]
        else:
            restorer = model.restorers[0]
            erased = [restorer.erase(original, index) for index in range(len(restorer.chains))]
            pairs = (
                (given[:, :3].expand_as(original), original + restorer.missed(given, original)) for given in erased
            )
            rows = [row for pair in pairs for row in pair]
        save_image(torch.cat([original, *rows]) / 2 + 0.5, f"{prefix}_restorations.png", nrow=len(original))
    if isinstance(model, GloModel):
        features, shown = views(_SCATTERED if not model.settings.backbone else 30)
        latents = model.encoder(model.target(features)).mean((2, 3))
        points = ((latents - latents.mean(0)) @ principal_axes(latents, 3)).numpy()
        figure = Figure(layout="constrained")
        axes = figure.add_subplot(projection="3d")
        for label, name in enumerate(("normal", "novel")):
            axes.scatter(*points[shown == label].T, s=6, label=name)
        axes.legend()
        figure.savefig(f"{prefix}_latents.png")
