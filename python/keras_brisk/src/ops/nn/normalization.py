"""Batch statistics. Fusion makes three passes of them forward, and two backward."""

from __future__ import annotations

from typing import Any

import numpy as np

from keras_brisk.engine import primitives as ir
from keras_brisk.engine.tensor import Tensor
from keras_brisk.src.conversion import convert_to_tensor, to_float
from keras_brisk.src.ops import numpy as knp
from keras_brisk.src.ops.arguments import axis_of


def moments(
    x: Any, axes: Any, keepdims: bool = False, synchronized: bool = False
) -> tuple[Tensor, Tensor]:
    """A step sees its whole batch, so the statistics are always synchronized."""
    x = to_float(x)
    wide = ir.convert(x, "float32")
    mean, variance = knp.mean(wide, axes, keepdims), knp.var(wide, axes, keepdims)
    if x.dtype == "float16":
        variance = knp.minimum(variance, float(np.finfo(np.float16).max))
    return ir.convert(mean, x.dtype), ir.convert(variance, x.dtype)


def batch_normalization(
    x: Any,
    mean: Any,
    variance: Any,
    axis: int,
    offset: Any = None,
    scale: Any = None,
    epsilon: float = 1e-3,
) -> Tensor:
    x = to_float(x)
    channels = (-1,) + (1,) * (x.ndim - 1 - axis_of("batch_normalization", axis, x.ndim))
    gain = ir.apply("rsqrt", to_float(variance) + epsilon)
    if scale is not None:
        gain = gain * convert_to_tensor(scale)
    normalized = knp.subtract(x, knp.reshape(mean, channels)) * knp.reshape(gain, channels)
    return normalized if offset is None else normalized + knp.reshape(offset, channels)
