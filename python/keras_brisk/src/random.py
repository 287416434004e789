"""`keras.random`. The bits are counter-based, so they do not depend on the thread count."""

from __future__ import annotations

from typing import Any

from keras.src.random.seed_generator import SeedGenerator as SeedGenerator
from keras.src.random.seed_generator import draw_seed
from keras.src.random.seed_generator import make_default_seed as make_default_seed

from keras_brisk.engine import primitives as ir
from keras_brisk.engine.tensor import Tensor
from keras_brisk.src.conversion import canonical, cast, convert_to_tensor
from keras_brisk.src.missing import report_missing
from keras_brisk.src.ops import numpy as knp
from keras_brisk.src.ops.arguments import as_ints

__getattr__ = report_missing("keras.random")

_FRACTION_BITS = 23
_BITS_OF_ONE = 0x3F800000


def seed_dtype() -> str:
    return "uint32"


def _unit_interval(shape: Any, seed: Any) -> Tensor:
    """float32 in [0, 1), as a random fraction under the exponent of 1."""
    bits = ir.apply("random_bits", cast(draw_seed(seed), seed_dtype()), shape=as_ints(shape))
    return ir.apply("bitcast", bits >> (32 - _FRACTION_BITS) | _BITS_OF_ONE, dtype="float32") - 1


def uniform(
    shape: Any, minval: Any = 0.0, maxval: Any = 1.0, dtype: Any = None, seed: Any = None
) -> Tensor:
    low, high = cast(minval, "float32"), cast(maxval, "float32")
    return cast(_unit_interval(shape, seed) * (high - low) + low, canonical(dtype))


def dropout(inputs: Any, rate: Any, noise_shape: Any = None, seed: Any = None) -> Tensor:
    x = convert_to_tensor(inputs)
    shape = x.shape
    if noise_shape is not None:
        own = x.shape[-len(noise_shape) :]
        shape = tuple(
            n if given is None else given for n, given in zip(own, noise_shape, strict=True)
        )
    keep = 1 - rate
    is_kept = _unit_interval(shape, seed) < keep
    return knp.where(is_kept, cast(knp.divide_no_nan(x, keep), x.dtype), 0)
