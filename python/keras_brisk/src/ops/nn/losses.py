"""Losses and the encodings of their labels."""

from __future__ import annotations

import math
from typing import Any

from keras.src.backend import config

from keras_brisk.engine import primitives as ir
from keras_brisk.engine.tensor import Tensor
from keras_brisk.src.conversion import canonical, cast, convert_to_tensor, promote, to_float
from keras_brisk.src.exemption import check_labels
from keras_brisk.src.ops import numpy as knp
from keras_brisk.src.ops.arguments import axis_of
from keras_brisk.src.ops.nn.activations import log_sigmoid, log_softmax


def one_hot(
    x: Any, num_classes: int, axis: int = -1, dtype: Any = None, sparse: bool = False
) -> Tensor:
    """A class outside the range gives all zeros, as Keras documents."""
    if sparse:
        raise ValueError("one_hot: Brisk has no sparse tensors.")
    classes = knp.expand_dims(cast(x, "int32"), axis)
    axis = axis_of("one_hot", axis, classes.ndim)
    shape = (num_classes,) + (1,) * (classes.ndim - 1 - axis)
    return cast(classes == ir.iota(shape, 0), canonical(dtype))


def multi_hot(
    x: Any, num_classes: int, axis: int = -1, dtype: Any = None, sparse: bool = False
) -> Tensor:
    if sparse:
        raise ValueError("multi_hot: Brisk has no sparse tensors.")
    is_class = one_hot(x, num_classes, axis, "bool")
    return cast(knp.any(is_class, 1 if is_class.ndim > 2 else 0), canonical(dtype))


def _clip_probabilities(probabilities: Tensor) -> Tensor:
    return knp.clip(probabilities, config.epsilon(), 1 - config.epsilon())


def _log_probabilities(output: Tensor, from_logits: bool, axis: int) -> Tensor:
    if from_logits:
        return log_softmax(output, axis)
    return knp.log(_clip_probabilities(output / knp.sum(output, axis, keepdims=True)))


def _require_same_shape(op: str, target: Tensor, output: Tensor, hint: str = "") -> None:
    if target.shape != output.shape:
        raise ValueError(
            f"{op}: Arguments `target` and `output` must have the same shape. "
            f"Received: target.shape={target.shape}, output.shape={output.shape}{hint}"
        )


def categorical_crossentropy(
    target: Any, output: Any, from_logits: bool = False, axis: int = -1
) -> Tensor:
    target, output = convert_to_tensor(target), to_float(output)
    hint = ""
    if output.ndim > 1 and target.shape in (output.shape[:-1], (*output.shape[:-1], 1)):
        hint = (
            ". These look like integer labels, and this loss takes one-hot ones. Use "
            "sparse_categorical_crossentropy, or encode them with keras.utils.to_categorical."
        )
    _require_same_shape("categorical_crossentropy", target, output, hint)
    return -knp.sum(target * _log_probabilities(output, from_logits, axis), axis)


def sparse_categorical_crossentropy(
    target: Any, output: Any, from_logits: bool = False, axis: int = -1
) -> Tensor:
    op = "sparse_categorical_crossentropy"
    target, output = convert_to_tensor(target), to_float(output)
    axis = axis_of(op, axis, output.ndim)
    if target.ndim == output.ndim and target.shape[axis] == 1:
        target = knp.squeeze(target, axis)
    if target.shape != output.shape[:axis] + output.shape[axis + 1 :]:
        hint = " One-hot labels need categorical_crossentropy, as this loss takes integers."
        raise ValueError(
            f"{op}: Arguments `target` and `output` must have the same shape up until the last "
            f"dimension. Received: target.shape={target.shape}, output.shape={output.shape}."
            + (hint if target.shape == output.shape else "")
        )
    classes = output.shape[axis]
    labels = check_labels(target, classes, f"{op}: labels for {classes} classes")
    is_label = one_hot(labels, classes, axis, "bool")
    return -knp.sum(knp.where(is_label, _log_probabilities(output, from_logits, axis), 0), axis)


def binary_crossentropy(target: Any, output: Any, from_logits: bool = False) -> Tensor:
    output = to_float(output)
    target = cast(target, output.dtype)
    _require_same_shape("binary_crossentropy", target, output)
    if from_logits:
        log_true, log_false = log_sigmoid(output), log_sigmoid(-output)
    else:
        output = _clip_probabilities(output)
        log_true, log_false = knp.log(output), knp.log(1 - output)
    return -knp.add(target * log_true, (1 - target) * log_false)


def psnr(x1: Any, x2: Any, max_val: Any) -> Tensor:
    a, b = promote(x1, x2, at_least=float)
    if a.shape != b.shape:
        raise ValueError(f"psnr: Input shapes {a.shape} and {b.shape} must match")
    error = knp.mean(knp.square(cast(a, "float32") - cast(b, "float32")))
    log_ratio = 2 * knp.log(cast(max_val, "float32")) - knp.log(error)
    return cast(log_ratio * (10 / math.log(10)), a.dtype)
