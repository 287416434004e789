"""Sorting and searching."""

from __future__ import annotations

from typing import Any

from keras_brisk.engine import primitives as ir
from keras_brisk.engine.tensor import Tensor
from keras_brisk.src.conversion import convert_to_tensor
from keras_brisk.src.ops.numpy.indexing import gather_along, with_axis


def argsort(x: Any, axis: int | None = -1) -> Tensor:
    x = convert_to_tensor(x)
    x, axis = with_axis("argsort", x, axis if x.ndim else None)
    return ir.apply("argsort", x, axis=axis)


def sort(x: Any, axis: int | None = -1) -> Tensor:
    x, axis = with_axis("sort", x, axis)
    return gather_along(x, argsort(x, axis), axis)
