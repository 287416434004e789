"""Waits for Keras to choose its backend, and patches it if the choice is Brisk.

keras_brisk.pth imports this module whenever Python starts, so it imports nothing that is not
loaded already, and costs each later import one string comparison.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

# This module reads KERAS_BACKEND and keras.json.
_KERAS_CONFIG = "keras.src.backend.config"


class _Finder:
    def find_spec(
        self, name: str, path: "Sequence[str] | None", target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name != _KERAS_CONFIG:
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is None or spec.loader is None:
            return None
        load = spec.loader.exec_module

        def load_and_patch(module: "ModuleType") -> None:
            load(module)
            if module.__name__ == _KERAS_CONFIG and module.backend() == "brisk":
                from keras_brisk.patches import admit_backend

                admit_backend(module)

        spec.loader.exec_module = load_and_patch  # type: ignore[method-assign]
        return spec


sys.meta_path.insert(0, _Finder())
