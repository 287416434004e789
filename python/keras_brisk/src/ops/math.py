"""`keras.ops.math`."""

from __future__ import annotations

from typing import Any

from keras_brisk.engine import primitives as ir
from keras_brisk.engine.tensor import Tensor
from keras_brisk.src.conversion import to_float
from keras_brisk.src.missing import report_missing

__getattr__ = report_missing("keras.ops")


def rsqrt(x: Any) -> Tensor:
    return ir.apply("rsqrt", to_float(x))


def erf(x: Any) -> Tensor:
    return ir.apply("erf", to_float(x))
