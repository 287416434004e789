"""`keras.ops.core`."""

from __future__ import annotations

from typing import Any

from keras_brisk.engine import primitives as ir
from keras_brisk.engine.tensor import Tensor
from keras_brisk.src.conversion import cast as cast
from keras_brisk.src.conversion import convert_to_numpy as convert_to_numpy
from keras_brisk.src.conversion import convert_to_tensor as convert_to_tensor
from keras_brisk.src.conversion import is_tensor as is_tensor
from keras_brisk.src.missing import report_missing

__getattr__ = report_missing("keras.ops")


def shape(x: Any) -> tuple[int, ...]:
    return tuple(x.shape) if hasattr(x, "shape") else convert_to_tensor(x).shape


def stop_gradient(variable: Any) -> Tensor:
    return ir.apply("stop_gradient", convert_to_tensor(variable))
