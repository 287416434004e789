"""What Brisk adds to every layer."""

from __future__ import annotations

import functools
from typing import Any, Self

from keras_brisk.engine.trace import activate


class BackendLayer:
    """Keras builds a layer at its first call, which is often in the middle of a trace.

    `build` runs outside that trace, so that the tensors that it keeps are still good afterwards.
    """

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        layer = super().__new__(cls, *args, **kwargs)
        build = layer.build  # type: ignore[attr-defined]

        @functools.wraps(build)
        def build_eagerly(*args: Any, **kwargs: Any) -> Any:
            with activate(None):
                return build(*args, **kwargs)

        vars(layer)["build"] = build_eagerly
        return layer
