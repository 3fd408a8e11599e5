"""Normalisations."""

from collections.abc import Sequence
from typing import Any

from ..._trace import indexing, ops
from ..._trace.trace import Value
from .table import Call, rule


def _moments(x: Value, axes: Sequence[int]) -> tuple[Value, Value]:
    mean = ops.mean(x, axes, keepdims=True)
    deviation = x - mean
    return mean, ops.mean(deviation * deviation, axes, keepdims=True)


def _standardized(x: Value, axes: Sequence[int], eps: float) -> tuple[Value, Value, Value]:
    """With the mean, and one over the deviation."""
    mean, variance = _moments(x, axes)
    scale = 1 / ops.sqrt(variance + eps)
    return (x - mean) * scale, mean, scale


def _affine(x: Value, weight: Value | None, bias: Value | None) -> Value:
    x = x * weight if weight else x
    return x + bias if bias else x


def _by_channel(x: Value, numbers: Value | None) -> Any:
    return numbers and ops.reshape(numbers, indexing.places(x, 1).shape)


def _through_standardizing(dz: Value, x: Value, axes: Sequence[int], scale: Value) -> tuple[Value, Value]:
    """The gradient by x and the standardized x. Autograd has saved `scale` as a constant, but it depends on x."""
    mean, variance = _moments(x, axes)
    scale = scale / ops.sqrt(1 + (variance - ops.stop_gradient(variance)) * scale * scale)
    z = (x - mean) * scale
    return scale * (dz - ops.mean(dz, axes, keepdims=True) - z * ops.mean(dz * z, axes, keepdims=True)), z


@rule("native_layer_norm")
def layer_norm(x: Value, shape: Sequence[int], weight: Value | None, bias: Value | None, eps: float) -> Any:
    z, mean, scale = _standardized(x, range(-len(shape), 0), eps)
    return _affine(ops.layer_norm(x) if len(shape) == 1 and eps == 1e-5 else z, weight, bias), mean, scale


@rule("native_layer_norm_backward")
def layer_norm_backward(
    dy: Value, x: Value, shape: Sequence[int], _: Value, scale: Value, weight: Value | None, *__: Any
) -> Any:
    dx, z = _through_standardizing(_affine(dy, weight, None), x, range(-len(shape), 0), scale)
    outer = range(x.ndim - len(shape))
    return dx, ops.sum(dy * z, outer), ops.sum(dy, outer)


@rule("native_group_norm")
def group_norm(x: Value, weight: Value | None, bias: Value | None, *sizes_and_eps: Any) -> Any:
    *_, groups, eps = sizes_and_eps
    z, mean, scale = _standardized(ops.reshape(x, (x.shape[0], groups, -1)), [-1], eps)
    return _affine(ops.reshape(z, x.shape), _by_channel(x, weight), _by_channel(x, bias)), mean, scale


def _all_but_channels(x: Value) -> list[int]:
    return [0, *range(2, x.ndim)]


@rule("native_group_norm_backward")
def group_norm_backward(dy: Value, x: Value, _: Value, scale: Value, weight: Value | None, *__: Any) -> Any:
    dz, grouped = (ops.reshape(each, (*scale.shape, -1)) for each in (_affine(dy, _by_channel(x, weight), None), x))
    dx, z = _through_standardizing(dz, grouped, [-1], ops.expand_dims(scale, -1))
    return dx, ops.sum(dy * ops.reshape(z, x.shape), _all_but_channels(x)), ops.sum(dy, _all_but_channels(x))


@rule("native_batch_norm")
def batch_norm(
    call: Call,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    running_mean: Value | None,
    running_variance: Value | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Any:
    axes = _all_but_channels(x)
    mean, variance = _moments(x, axes) if training else (_by_channel(x, running_mean), _by_channel(x, running_variance))
    if training and running_mean and running_variance:
        count = ops.count(x, axes)
        news = (3, running_mean, mean), (4, running_variance, variance * (count / (count - 1)))
        for place, old, new in news:
            blend = (1 - momentum) * old + momentum * ops.reshape(new, old.shape)
            call.overwrite(call.arguments[place], ops.stop_gradient(blend))
    scale = 1 / ops.sqrt(variance + eps)
    return _affine((x - mean) * scale, _by_channel(x, weight), _by_channel(x, bias)), mean, scale


@rule("native_batch_norm_backward", takes_empty=True)
def batch_norm_backward(dy: Value, x: Value, weight: Value | None, *others: Any) -> Any:
    running_mean, running_variance, _, saved_scale, training, eps, _ = others
    axes, dz = _all_but_channels(x), _affine(dy, _by_channel(x, weight), None)
    if training:
        dx, z = _through_standardizing(dz, x, axes, _by_channel(x, saved_scale))
    else:
        scale = 1 / ops.sqrt(_by_channel(x, running_variance) + eps)
        dx, z = dz * scale, (x - _by_channel(x, running_mean)) * scale
    return dx, ops.sum(dy * z, axes), ops.sum(dy, axes)


@rule("_weight_norm_interface")
def weight_norm(direction: Value, length: Value, axis: int = 0) -> tuple[Value, Value]:
    others = [each for each in range(direction.ndim) if each != axis % direction.ndim]
    norm = ops.sqrt(ops.sum(direction * direction, others, keepdims=True))
    return direction * (length / norm), norm
