"""anomalib models that learn from unsorted pictures.

Python imports this file at every start (see `_hook`), so it imports nothing heavy: the public names load on first use.
"""

TYPE_CHECKING = False  # importing `typing` would cost more than the rest of this file
if TYPE_CHECKING:
    from anomalib_tiae.data.protocols import OneClassProtocol, OutlierProtocol
    from anomalib_tiae.data.sound import SoundFolder
    from anomalib_tiae.data.unsorted import UnsortedFolder
    from anomalib_tiae.deploy.inspector import Inspector
    from anomalib_tiae.errors import InputError
    from anomalib_tiae.glo.lightning_model import Glo
    from anomalib_tiae.tiae.lightning_model import Tiae

__all__ = [
    "Glo",
    "InputError",
    "Inspector",
    "OneClassProtocol",
    "OutlierProtocol",
    "SoundFolder",
    "Tiae",
    "UnsortedFolder",
]

_HOMES = {
    "Glo": "glo.lightning_model",
    "InputError": "errors",
    "Inspector": "deploy.inspector",
    "OneClassProtocol": "data.protocols",
    "OutlierProtocol": "data.protocols",
    "SoundFolder": "data.sound",
    "Tiae": "tiae.lightning_model",
    "UnsortedFolder": "data.unsorted",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
