"""Activation functions."""

from __future__ import annotations

from typing import Any

from keras_brisk.engine import primitives as ir
from keras_brisk.engine.tensor import Tensor
from keras_brisk.src.conversion import convert_to_tensor, to_float
from keras_brisk.src.ops import numpy as knp


def relu(x: Any) -> Tensor:
    return ir.apply("relu", convert_to_tensor(x))


def sigmoid(x: Any) -> Tensor:
    return ir.apply("logistic", to_float(x))


tanh = knp.tanh


def softplus(x: Any) -> Tensor:
    x = to_float(x)
    # Selects, since max and abs would both give the wrong slope at 0.
    is_positive = x > 0
    return knp.where(is_positive, x, 0) + knp.log1p(knp.exp(knp.where(is_positive, -x, x)))


def log_sigmoid(x: Any) -> Tensor:
    return -softplus(-to_float(x))


def _below_maximum(x: Any, axis: Any) -> Tensor:
    """A shift changes no softmax, so no gradient has to flow through the maximum."""
    x = to_float(x)
    return x - ir.apply("stop_gradient", knp.max(x, axis, keepdims=True))


def softmax(x: Any, axis: Any = -1) -> Tensor:
    weights = knp.exp(_below_maximum(x, axis))
    return weights / knp.sum(weights, axis, keepdims=True)


def log_softmax(x: Any, axis: Any = -1) -> Tensor:
    shifted = _below_maximum(x, axis)
    return shifted - knp.log(knp.sum(knp.exp(shifted), axis, keepdims=True))
