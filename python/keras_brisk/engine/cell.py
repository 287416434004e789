"""The storage of a variable."""

from __future__ import annotations

from keras_brisk import _native
from keras_brisk.engine import eager
from keras_brisk.engine.tensor import Tensor


class Cell:
    """Holds a tensor that compiled steps update in place.

    Tensors never change as far as anyone can see, so one that has been handed out, or handed in,
    is copied before the next such update.
    """

    def __init__(self, tensor: Tensor) -> None:
        self.assignments = 0  # from outside a step
        self.set(tensor)

    def get(self) -> Tensor:
        self._is_shared = True
        return self._tensor

    def set(self, tensor: Tensor) -> None:
        tensor.buffer  # noqa: B018 - refuses a traced tensor
        self._is_shared = True
        self._tensor = tensor
        self.type = tensor.type
        self.assignments += 1

    def buffer(self, for_update: bool) -> _native.Buffer:
        if for_update and self._is_shared:
            self._tensor = eager.copy(self._tensor)
            self._is_shared = False
        return self._tensor.buffer
