"""Run a checkpoint."""

from pathlib import Path

import numpy as np
import torch

from anomalib_tiae import Glo, Tiae
from anomalib_tiae.deploy.card import CARD_KEY, ModelCard
from anomalib_tiae.errors import InputError


def load_checkpoint(path: Path) -> Tiae | Glo:
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        stored = checkpoint.get(CARD_KEY)
    except Exception as error:  # torch raises many kinds for a file that is not its own
        raise InputError(f"{path} is damaged, or is not an anomalib-tiae checkpoint.") from error
    model = Glo() if ModelCard.from_builtins(stored).model == "Glo" else Tiae()
    model.on_load_checkpoint(checkpoint)
    model.load_state_dict(checkpoint["state_dict"])
    return model.eval()


class TorchRuntime:
    def __init__(self, path: Path, device: str, threads: int | None) -> None:
        if threads:
            torch.set_num_threads(threads)
        model = load_checkpoint(path)
        try:
            self._model = model.to(device.lower())
        except (RuntimeError, AssertionError) as error:
            raise InputError(f"torch cannot run the model on {device}. Use cpu, or cuda with a GPU.") from error
        self.card = model.card

    @torch.inference_mode()
    def __call__(self, picture: np.ndarray) -> tuple[float, np.ndarray]:
        """The score and the [H, W] map of a [3, H, W] picture."""
        outputs = self._model(torch.from_numpy(picture)[None].to(self._model.device))
        return outputs.pred_score.item(), outputs.anomaly_map[0, 0].cpu().numpy()
