"""Convolution and pooling. The IR has them with channels last."""

from __future__ import annotations

import math
from typing import Any

from keras.src.backend.common import standardize_data_format

from keras_brisk.engine import primitives as ir
from keras_brisk.engine.tensor import Tensor
from keras_brisk.src.conversion import cast, to_float
from keras_brisk.src.ops import numpy as knp
from keras_brisk.src.ops.arguments import as_ints

Sizes = tuple[int, ...]


def _to_channels_last(x: Any, data_format: str | None) -> Tensor:
    x = to_float(x)
    return x if standardize_data_format(data_format) == "channels_last" else knp.moveaxis(x, 1, -1)


def _from_channels_last(x: Tensor, data_format: str | None) -> Tensor:
    return x if standardize_data_format(data_format) == "channels_last" else knp.moveaxis(x, -1, 1)


def _per_axis(op: str, name: str, value: Any, x: Tensor) -> Sizes:
    sizes = as_ints(value)
    spatial = x.ndim - 2
    if spatial < 1 or len(sizes) not in (1, spatial) or min(sizes) < 1:
        raise ValueError(f"{op}: {name}={value} does not fit an input of {x.type}")
    return sizes * spatial if len(sizes) == 1 else sizes


def _sliding(
    op: str, x: Tensor, window: Sizes, strides: Any, padding: str, dilation_rate: Any = 1
) -> dict[str, Any]:
    """The attributes that all window ops share."""
    stride = _per_axis(op, "strides", strides, x)
    dilation = _per_axis(op, "dilation_rate", dilation_rate, x)
    if len(window) != len(stride):
        raise ValueError(f"{op}: a window of {window} does not fit an input of {x.type}")
    if padding.lower() not in ("valid", "same"):
        raise ValueError(f"{op}: padding must be 'valid' or 'same', got {padding!r}")
    totals = [
        max(0, (taps - 1) * gap - (size - 1) % step) if padding.lower() == "same" else 0
        for size, taps, step, gap in zip(x.shape[1:-1], window, stride, dilation, strict=True)
    ]
    low, high = [total // 2 for total in totals], [total - total // 2 for total in totals]
    return {"stride": stride, "low": low, "high": high, "dilation": dilation}


def conv(
    inputs: Any,
    kernel: Any,
    strides: Any = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Any = 1,
) -> Tensor:
    x = _to_channels_last(inputs, data_format)
    kernel = cast(kernel, x.dtype)
    sliding = _sliding("conv", x, kernel.shape[:-2], strides, padding, dilation_rate)
    groups = max(1, x.shape[-1] // max(1, kernel.shape[-2]))
    return _from_channels_last(ir.apply("conv", x, kernel, groups=groups, **sliding), data_format)


def _pool_attributes(op: str, x: Tensor, pool_size: Any, strides: Any, padding: str) -> Any:
    size = _per_axis(op, "pool_size", pool_size, x)
    return {"size": size, **_sliding(op, x, size, size if strides is None else strides, padding)}


def max_pool(
    inputs: Any,
    pool_size: Any,
    strides: Any = None,
    padding: str = "valid",
    data_format: str | None = None,
) -> Tensor:
    x = _to_channels_last(inputs, data_format)
    attributes = _pool_attributes("max_pool", x, pool_size, strides, padding)
    return _from_channels_last(ir.apply("window_max", x, **attributes), data_format)


def average_pool(
    inputs: Any,
    pool_size: Any,
    strides: Any = None,
    padding: str = "valid",
    data_format: str | None = None,
) -> Tensor:
    x = _to_channels_last(inputs, data_format)
    attributes = _pool_attributes("average_pool", x, pool_size, strides, padding)
    counts: Tensor | int = math.prod(attributes["size"])
    if any(attributes["high"]):
        # Padding does not count towards an average.
        counts = ir.apply("window_sum", ir.full((1, *x.shape[1:-1], 1), 1, x.dtype), **attributes)
    return _from_channels_last(ir.apply("window_sum", x, **attributes) / counts, data_format)
