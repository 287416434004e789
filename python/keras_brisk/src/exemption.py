"""Labels that do not count, for a weight of zero or a mask, need not be among the classes."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

from keras.src.backend.common import KerasTensor

from keras_brisk.engine import primitives as ir
from keras_brisk.engine.tensor import Tensor
from keras_brisk.src.conversion import convert_to_tensor


class _Weights(threading.local):
    each: tuple[Any, ...] = ()


_weights = _Weights()


@contextlib.contextmanager
def weighted_by(*weights: Any) -> Iterator[None]:
    """Each is None, or has an element for each label or for each row of them."""
    outer = _weights.each
    _weights.each += tuple(x for x in weights if not isinstance(x, KerasTensor | dict | None))
    try:
        yield
    finally:
        _weights.each = outer


def _counts(weight: Tensor, shape: tuple[int, ...]) -> Tensor | None:
    leading = weight.shape[:-1] if weight.shape[-1:] == (1,) else weight.shape
    if leading != shape[: len(leading)]:
        return None
    is_counted = ir.apply("ne", ir.reshape(weight, leading), ir.scalar(0, weight.dtype))
    return ir.apply("broadcast", is_counted, shape=shape, axes=range(len(leading)))


def check_labels(labels: Tensor, classes: int, subject: str) -> Tensor:
    """Like check_range. One that is exempt comes out as it went in."""
    found = [_counts(convert_to_tensor(weight), labels.shape) for weight in _weights.each]
    if not (masks := [mask for mask in found if mask is not None]):
        return ir.check_range(labels, 0, classes, subject)
    labels, counts = ir.convert(labels, "int32"), masks[0]
    for mask in masks[1:]:
        counts = ir.apply("and", counts, mask)
    checked = ir.check_range(ir.select(counts, labels, ir.scalar(0, "int32")), 0, classes, subject)
    return ir.select(counts, checked, labels)
