"""Brisk, a Keras 3 backend with an engine in C.

Select it with `KERAS_BACKEND=brisk`, or by importing this package before Keras.
"""

import os
import sys
from typing import TYPE_CHECKING, Any

# Loaded at start-up already, unless Brisk was installed after Python started, as in a notebook.
import _keras_brisk_hook  # noqa: F401

if TYPE_CHECKING:
    from keras_brisk.src.transforms import jit, value_and_grad

__all__ = ["jit", "value_and_grad"]

if "keras" not in sys.modules and not os.environ.get("KERAS_BACKEND"):
    os.environ["KERAS_BACKEND"] = "brisk"


def __getattr__(name: str) -> Any:
    """Loads Keras only when a name needs it."""
    if name not in __all__:
        raise AttributeError(f"module 'keras_brisk' has no attribute {name!r}")
    import keras

    if (backend := keras.config.backend()) != "brisk":
        raise RuntimeError(
            f"keras_brisk.{name} needs the brisk backend, but Keras runs on {backend}. "
            "Set KERAS_BACKEND=brisk before importing keras."
        )
    from keras_brisk.src import transforms

    return getattr(transforms, name)
