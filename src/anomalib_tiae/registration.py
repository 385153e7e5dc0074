"""Make the models known to anomalib under the names that users type."""

from types import ModuleType

from anomalib_tiae.glo.lightning_model import Glo
from anomalib_tiae.tiae.lightning_model import Tiae


# anomalib's command line matches class names exactly, so `--model tiae` needs a class of that name.
class tiae(Tiae):
    """TIAE, a self-paced restoring autoencoder."""


class glo(Glo):
    """GLO, a decoder-encoder trained without an adversary."""


def register(anomalib_models: ModuleType) -> None:
    """Let `get_model` and `anomalib benchmark` resolve the models from a class path."""
    vars(anomalib_models).update(Tiae=Tiae, Glo=Glo, tiae=tiae, glo=glo)
    anomalib_models.ALLOWED_MODULES.update({"anomalib_tiae", Tiae.__module__, Glo.__module__, __name__})
