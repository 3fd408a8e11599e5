"""The kernel of `F.scaled_dot_product_attention`. With dropout, PyTorch writes it out itself."""

import math

from ..._trace import indexing, ops
from ..._trace.trace import Value
from .activations import safe_softmax
from .products import transposed
from .table import rule


def _for_each_head(x: Value, query: Value) -> Value:
    """Groups of queries may share a key and a value."""
    shared = (*x.shape[:-2], query.shape[-3] // x.shape[-3], *x.shape[-2:])
    return ops.reshape(ops.broadcast_to(ops.expand_dims(x, -3), shared), (*query.shape[:-2], *x.shape[-2:]))


def _for_each_group(dx: Value, x: Value) -> Value:
    return ops.sum(ops.reshape(dx, (*x.shape[:-2], -1, *x.shape[-2:])), -3)


def _scale(query: Value, scale: float | None) -> float:
    return query.shape[-1] ** -0.5 if scale is None else scale


def _weights(query: Value, key: Value, is_causal: bool, mask: Value | None, scale: float | None) -> Value:
    scores = ops.matmul(query, transposed(_for_each_head(key, query))) * _scale(query, scale)
    if is_causal:
        scores = ops.where(indexing.places(scores, -1) <= indexing.places(scores, -2), scores, -math.inf)
    return safe_softmax(scores + mask, -1) if mask else ops.softmax(scores, -1)


@rule("_scaled_dot_product_flash_attention_for_cpu")
def attention(
    query: Value,
    key: Value,
    value: Value,
    dropout: float = 0,
    is_causal: bool = False,
    attn_mask: Value | None = None,
    scale: float | None = None,
) -> tuple[Value, float]:
    """Its second result is read only by PyTorch's own derivative."""
    return ops.matmul(_weights(query, key, is_causal, attn_mask, scale), _for_each_head(value, query)), math.nan


@rule("_scaled_dot_product_flash_attention_for_cpu_backward")
def attention_backward(
    dy: Value,
    query: Value,
    key: Value,
    value: Value,
    y: Value,
    _: Value,
    dropout: float,
    is_causal: bool,
    attn_mask: Value | None = None,
    scale: float | None = None,
) -> tuple[Value, Value, Value]:
    weights = _weights(query, key, is_causal, attn_mask, scale)
    by_weights = ops.matmul(dy, transposed(_for_each_head(value, query)))
    by_scores = weights * (by_weights - ops.sum(dy * y, -1, keepdims=True)) * _scale(query, scale)
    return (
        ops.matmul(by_scores, _for_each_head(key, query)),
        _for_each_group(ops.matmul(transposed(by_scores), query), key),
        _for_each_group(ops.matmul(transposed(weights), dy), value),
    )
