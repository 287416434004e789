"""Scaled dot-product attention."""

from __future__ import annotations

import math
from typing import Any

from keras_brisk.engine import primitives as ir
from keras_brisk.engine.device import Shape
from keras_brisk.engine.tensor import Tensor
from keras_brisk.src.conversion import cast, promote
from keras_brisk.src.ops import numpy as knp
from keras_brisk.src.ops.nn.activations import softmax

_OP = "dot_product_attention"

# Finite, so that a query with nothing to attend to gives an average and not NaN.
_MASKED_LOGIT = -1e38


def _require_matching(query: Tensor, key: Tensor, value: Tensor) -> None:
    received = f"query {query.type}, key {key.type} and value {value.type}"
    if not query.ndim == key.ndim == value.ndim == 4:
        raise ValueError(f"{_OP}: only supports 4D inputs, got {received}")
    batch, _, heads, depth = query.shape
    if (
        key.shape[:3] != value.shape[:3]
        or (key.shape[0], key.shape[3]) != (batch, depth)
        or heads % max(1, key.shape[2])
    ):
        raise ValueError(
            f"{_OP}: needs query [B, T, N, H], key [B, S, K, H] and value [B, S, K, V] with N a "
            f"multiple of K, got {received}"
        )


def _per_logit(name: str, x: Any, dtype: str, logits: Shape) -> Tensor:
    tensor = cast(x, dtype)
    pairs = zip(reversed(tensor.shape), reversed(logits), strict=False)
    if tensor.ndim > len(logits) or any(size not in (1, full) for size, full in pairs):
        raise ValueError(f"{_OP}: a {name} of {tensor.shape} does not broadcast to {logits}")
    return tensor


def _share_heads(x: Tensor, heads: int) -> Tensor:
    """In grouped-query attention, each run of neighbouring query heads uses one head of x."""
    batch, length, own, depth = x.shape
    if own == heads:
        return x
    shape = (batch, length, own, heads // own, depth)
    shared = ir.apply("broadcast", x, shape=shape, axes=(0, 1, 2, 4))
    return ir.reshape(shared, (batch, length, heads, depth))


def dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    bias: Any = None,
    mask: Any = None,
    scale: Any = None,
    is_causal: bool = False,
    flash_attention: bool | None = None,
    attn_logits_soft_cap: float | None = None,
) -> Tensor:
    """`flash_attention` names a way to the same result, and the device makes that choice."""
    query, key, value = promote(query, key, value, at_least=float)
    _require_matching(query, key, value)
    heads, depth = query.shape[2:]
    logits = ir.apply(
        "dot",
        ir.convert(query, "float32"),
        ir.convert(_share_heads(key, heads), "float32"),
        a_batch=(0, 2),
        b_batch=(0, 2),
        a_contract=3,
        b_contract=3,
    )
    logits = logits * (1 / math.sqrt(depth) if scale is None else cast(scale, "float32"))
    if bias is not None:
        logits = logits + _per_logit("bias", bias, "float32", logits.shape)
    if attn_logits_soft_cap is not None:
        logits = knp.tanh(logits / attn_logits_soft_cap) * attn_logits_soft_cap
    if mask is not None:
        logits = knp.where(_per_logit("mask", mask, "bool", logits.shape), logits, _MASKED_LOGIT)
    if is_causal:
        pairs = logits.shape[2:]
        logits = knp.where(ir.iota(pairs, 1) <= ir.iota(pairs, 0), logits, _MASKED_LOGIT)
    attended = ir.apply(
        "dot",
        ir.convert(softmax(logits), value.dtype),
        _share_heads(value, heads),
        a_batch=(0, 1),
        b_batch=(0, 2),
        a_contract=3,
        b_contract=1,
    )
    return ir.transpose(attended, (0, 2, 1, 3))
