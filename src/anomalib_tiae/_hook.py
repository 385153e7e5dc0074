"""Register the models as soon as `anomalib.models` has loaded.

anomalib has no entry points: it knows the models that happen to be imported. `anomalib_tiae.pth` imports this file
when Python starts, and it does nothing more until someone imports `anomalib.models`.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType


class _RegisteringFinder:
    def find_spec(self, name: str, path: "Sequence[str] | None", target: object = None) -> "ModuleSpec | None":
        if name != "anomalib.models":
            return None
        from importlib.machinery import PathFinder

        spec = PathFinder.find_spec(name, path)
        if spec is None or spec.loader is None:
            return None
        load = spec.loader.exec_module

        def load_and_register(module: "ModuleType") -> None:
            load(module)
            from anomalib_tiae.registration import register

            register(module)

        spec.loader.exec_module = load_and_register  # type: ignore[method-assign]
        return spec


sys.meta_path.insert(0, _RegisteringFinder())
