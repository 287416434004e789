"""`keras.ops.math`."""

from __future__ import annotations

import math
from typing import Any

from keras_brisk.engine import primitives as ir
from keras_brisk.engine.tensor import Tensor
from keras_brisk.src.conversion import convert_to_tensor, to_float
from keras_brisk.src.missing import report_missing
from keras_brisk.src.ops import numpy
from keras_brisk.src.ops.arguments import require_rank

__getattr__ = report_missing("keras.ops")


def rsqrt(x: Any) -> Tensor:
    return ir.apply("rsqrt", to_float(x))


def erf(x: Any) -> Tensor:
    return ir.apply("erf", to_float(x))


def logsumexp(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    x = to_float(x)
    wide = ir.convert(x, "float32")
    peak = ir.apply("stop_gradient", numpy.max(wide, axis, keepdims=True, initial=-math.inf))
    peak = numpy.where(numpy.isfinite(peak), peak, 0.0)
    total = numpy.sum(numpy.exp(wide - peak), axis, keepdims)
    return ir.convert(numpy.log(total) + ir.reshape(peak, total.shape), x.dtype)


def top_k(x: Any, k: int, sorted: bool = True, is_stable: bool = True) -> tuple[Tensor, Tensor]:
    """The result is always sorted, with the first of equal elements first."""
    x = convert_to_tensor(x)
    require_rank("top_k", x, 1)
    length = x.shape[-1]
    if not 0 <= k <= length:
        raise ValueError(f"top_k: k must be between 0 and {length} for {x.type}, got {k}")
    rising = numpy.argsort(numpy.flip(x, -1))
    indices = length - 1 - numpy.flip(rising[..., length - k :], -1)
    return numpy.gather_along(x, indices, x.ndim - 1), indices
