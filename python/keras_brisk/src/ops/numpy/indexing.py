"""Picking elements by index."""

from __future__ import annotations

from typing import Any

from keras_brisk.engine import primitives as ir
from keras_brisk.engine.tensor import Tensor
from keras_brisk.src.conversion import convert_to_tensor, is_float
from keras_brisk.src.ops.arguments import axis_of


def checked_indices(op: str, indices: Any, size: int) -> Tensor:
    """As int32 in [0, size). Negative ones count from the end, and any others are an error."""
    indices = convert_to_tensor(indices)
    if is_float(indices.dtype):
        raise TypeError(f"{op}: indices must be integers, got {indices.type}")
    indices = ir.check_range(indices, -size, size, f"{op}: indices")
    return ir.select(indices < 0, indices + size, indices)


def take(x: Any, indices: Any, axis: int | None = None) -> Tensor:
    x = convert_to_tensor(x)
    if axis is None:
        x, axis = ir.reshape(x, (x.size,)), 0
    axis = axis_of("take", axis, x.ndim)
    rows = checked_indices("take", indices, x.shape[axis])
    leading = ir.transpose(x, [axis, *range(axis), *range(axis + 1, x.ndim)])
    taken = ir.apply("gather", leading, ir.reshape(rows, (*rows.shape, 1)))
    after = rows.ndim + axis
    return ir.transpose(
        taken, [*range(rows.ndim, after), *range(rows.ndim), *range(after, taken.ndim)]
    )
