"""Every change that Brisk makes to Keras, each with its reason. None applies to another backend."""

from importlib import import_module
from typing import Any

SUPPORTED_KERAS = "3.16"


def admit_backend(config: Any) -> None:
    """Adds Brisk to the plug-ins that Keras knows.

    Keras loads any other plug-in only with KERAS_ALLOW_UNOFFICIAL_BACKEND set, and KERAS_BACKEND
    is to be the one change that a user makes.
    """
    version = import_module("keras.src.version").__version__
    if not version.startswith(SUPPORTED_KERAS + "."):
        raise ImportError(
            f"Brisk supports Keras {SUPPORTED_KERAS}.x, but Keras {version} is installed. "
            f"Run: pip install 'keras=={SUPPORTED_KERAS}.*'"
        )
    config.PLUGGABLE_BACKENDS |= {"brisk"}
