"""Products that contract axes."""

from __future__ import annotations

from typing import Any

import numpy as np

from keras_brisk.engine import primitives as ir
from keras_brisk.engine.tensor import Tensor
from keras_brisk.src.conversion import promote


def _common_batch(a: Tensor, b: Tensor) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    except ValueError:
        raise ValueError(f"matmul: the batch axes of {a.type} and {b.type} differ") from None


def matmul(x1: Any, x2: Any) -> Tensor:
    a, b = promote(x1, x2)
    if a.ndim == 0 or b.ndim == 0 or a.shape[-1] != b.shape[-min(2, b.ndim)]:
        raise ValueError(f"matmul: cannot multiply {a.type} by {b.type}")
    if a.dtype == "int8":
        a, b = ir.convert(a, "int32"), ir.convert(b, "int32")
    batch: tuple[int, ...] = ()
    if a.ndim > 1 and b.ndim > 2:
        batch = _common_batch(a, b)
        a, b = ir.broadcast(a, batch + a.shape[-2:]), ir.broadcast(b, batch + b.shape[-2:])
    axes = range(len(batch))
    return ir.apply(
        "dot",
        a,
        b,
        a_batch=axes,
        b_batch=axes,
        a_contract=a.ndim - 1,
        b_contract=max(0, b.ndim - 2),
    )
