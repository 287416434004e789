"""Activation functions.

Piecewise ones use selects rather than max and min, which split the gradient where they tie.
"""

from __future__ import annotations

import math
from typing import Any

from keras_brisk.engine import primitives as ir
from keras_brisk.engine.tensor import Tensor
from keras_brisk.src.conversion import convert_to_tensor, to_float
from keras_brisk.src.ops import numpy as knp
from keras_brisk.src.ops.arguments import axis_of

# The values that make zero mean and unit variance a fixed point (Klambauer et al., 2017).
_SELU_ALPHA = 1.6732632423543772
_SELU_SCALE = 1.0507009873554805


def relu(x: Any) -> Tensor:
    return ir.apply("relu", convert_to_tensor(x))


def relu6(x: Any) -> Tensor:
    x = convert_to_tensor(x)
    return knp.where(x >= 6, 6, relu(x))


def leaky_relu(x: Any, negative_slope: Any = 0.2) -> Tensor:
    x = to_float(x)
    return knp.where(x >= 0, x, x * negative_slope)


def threshold(x: Any, threshold: Any, default_value: Any) -> Tensor:
    x = convert_to_tensor(x)
    return knp.where(x > threshold, x, default_value)


def _exponential_unit(x: Any, height: Any, rate: Any) -> Tensor:
    x = to_float(x)
    if isinstance(height, int | float) and height == rate == 1:
        return ir.apply("elu", x)
    is_positive = x > 0
    # An overflow in the unused branch would still turn the gradient into NaN.
    exponent = knp.where(is_positive, 0, x) * rate
    return knp.where(is_positive, x, knp.expm1(exponent) * height)


def elu(x: Any, alpha: Any = 1.0) -> Tensor:
    return _exponential_unit(x, alpha, 1)


def celu(x: Any, alpha: Any = 1.0) -> Tensor:
    return _exponential_unit(x, alpha, 1 / alpha)


def selu(x: Any) -> Tensor:
    return elu(x, _SELU_ALPHA) * _SELU_SCALE


def gelu(x: Any, approximate: bool = True) -> Tensor:
    x = to_float(x)
    if approximate:
        step = knp.tanh((x + x * x * x * 0.044715) * math.sqrt(2 / math.pi))
    else:
        step = ir.apply("erf", x * math.sqrt(0.5))
    return knp.multiply(x, (step + 1) * 0.5)


def sigmoid(x: Any) -> Tensor:
    return ir.apply("logistic", to_float(x))


def hard_sigmoid(x: Any) -> Tensor:
    return relu6(to_float(x) + 3) / 6


def sparse_sigmoid(x: Any) -> Tensor:
    return (knp.clip(to_float(x), -1, 1) + 1) * 0.5


def silu(x: Any) -> Tensor:
    x = to_float(x)
    return knp.multiply(x, sigmoid(x))


def hard_silu(x: Any) -> Tensor:
    x = to_float(x)
    return knp.multiply(x, hard_sigmoid(x))


def glu(x: Any, axis: int = -1) -> Tensor:
    x = to_float(x)
    axis = axis_of("glu", axis, x.ndim)
    half, odd = divmod(x.shape[axis], 2)
    if odd:
        raise ValueError(f"glu: the size of axis {axis} must be divisible by 2, got {x.type}")
    return ir.slice_axis(x, axis, 0, half) * sigmoid(ir.slice_axis(x, axis, half, 2 * half))


def tanh(x: Any) -> Tensor:
    return knp.tanh(x)


def hard_tanh(x: Any) -> Tensor:
    x = convert_to_tensor(x)
    return knp.where(x > 1, 1, knp.where(x < -1, -1, x))


def softsign(x: Any) -> Tensor:
    x = to_float(x)
    return knp.divide(x, abs(x) + 1)


def tanh_shrink(x: Any) -> Tensor:
    x = to_float(x)
    return knp.subtract(x, knp.tanh(x))


def hard_shrink(x: Any, threshold: Any = 0.5) -> Tensor:
    x = to_float(x)
    return knp.where(abs(x) <= threshold, 0, x)


def soft_shrink(x: Any, threshold: Any = 0.5) -> Tensor:
    x = to_float(x)
    return knp.where(abs(x) <= threshold, 0, x - knp.sign(x) * threshold)


def softplus(x: Any) -> Tensor:
    x = to_float(x)
    is_positive = x > 0
    return knp.where(is_positive, x, 0) + knp.log1p(knp.exp(knp.where(is_positive, -x, x)))


def sparse_plus(x: Any) -> Tensor:
    x = to_float(x)
    return knp.where(x >= 1, x, knp.square(relu(knp.minimum(x, 1) + 1)) * 0.25)


def squareplus(x: Any, b: Any = 4) -> Tensor:
    x = to_float(x)
    return knp.add(x, knp.sqrt(x * x + b)) * 0.5


def log_sigmoid(x: Any) -> Tensor:
    return -softplus(-to_float(x))


def _below_maximum(x: Any, axis: Any) -> Tensor:
    """A shift changes no softmax, so no gradient has to flow through the maximum."""
    x = to_float(x)
    return knp.subtract(x, ir.apply("stop_gradient", knp.max(x, axis, keepdims=True)))


def softmax(x: Any, axis: Any = -1) -> Tensor:
    weights = knp.exp(_below_maximum(x, axis))
    return weights / knp.sum(weights, axis, keepdims=True)


def log_softmax(x: Any, axis: Any = -1) -> Tensor:
    shifted = _below_maximum(x, axis)
    return shifted - knp.log(knp.sum(knp.exp(shifted), axis, keepdims=True))


def sparsemax(x: Any, axis: int = -1) -> Tensor:
    """The nearest point of the probability simplex: x less a cutoff, where that is positive."""
    x = to_float(x)
    axis = axis_of("sparsemax", axis, x.ndim)
    logits = _below_maximum(ir.convert(x, "float32"), axis)
    falling = -knp.sort(-ir.apply("stop_gradient", logits), axis)
    # Keeping the k largest needs the cutoff (their sum - 1) / k. The true one is the highest.
    ranks = ir.iota(x.shape, axis, "float32") + 1
    is_kept = logits > knp.max((ir.apply("cumsum", falling, axis=axis) - 1) / ranks, axis, True)
    excess = knp.sum(knp.where(is_kept, logits, 0), axis, keepdims=True) - 1
    return ir.convert(relu(logits - excess / knp.sum(is_kept, axis, keepdims=True)), x.dtype)
