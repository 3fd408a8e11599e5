"""Activations, and the operators with which autograd differentiates them inside a loss."""

import math

from ..._trace import ops, special
from ..._trace.ops import activation, where
from ..._trace.trace import Value
from .elementwise import scaled
from .table import Call, rule, rules

_SELU = 1.6732632423543772, 1.0507009873554805
_GELU_SCALE, _GELU_CUBE = math.sqrt(2 / math.pi), 0.044715


def _clipped(x: Value, low: float, high: float) -> Value:
    """Unlike `clamp`, it has no slope at the bounds."""
    return ops.minimum(ops.maximum(x, low), high)


def _beyond(x: Value, width: float) -> Value:
    return ~(ops.absolute(x) <= width)  # which a NaN is too


def log_sigmoid(x: Value) -> Value:
    negative = ops.minimum(x, 0)  # -|x| is made of it, so that the two kinks cancel
    return negative - special.log1p(ops.exp(negative + negative - x))


rules(
    relu=lambda x: activation(x, "relu"),
    tanh=lambda x: activation(x, "tanh"),
    sigmoid=lambda x: activation(x, "sigmoid"),
    silu=lambda x: activation(x, "silu"),
    mish=lambda x: activation(x, "mish"),
    hardtanh=lambda x, low=-1, high=1: _clipped(x, low, high),
    hardsigmoid=lambda x: (_clipped(x, -3, 3) + 3) / 6,
    hardswish=lambda x: x * (_clipped(x, -3, 3) + 3) / 6,
    hardshrink=lambda x, width=0.5: where(_beyond(x, width), x, 0),
    softshrink=lambda x, width=0.5: where(_beyond(x, width), x - special.sign(x) * width, 0),
    threshold=lambda x, threshold, value: where(x <= threshold, value, x),
    log_sigmoid_forward=lambda x: (log_sigmoid(x), 0),
    _prelu_kernel=lambda x, slope: where(x > 0, x, x * slope),
    _softmax=lambda x, axis, _: ops.softmax(x, axis),
    _log_softmax=lambda x, axis, _: ops.log_softmax(x, axis),
)


@rule("leaky_relu")
def leaky_relu(x: Value, slope: float = 0.01) -> Value:
    return activation(x, "leaky-relu") if slope == 0.01 else where(x > 0, x, x * slope)


@rule("elu")
def elu(x: Value, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Value:
    if (alpha, scale, input_scale) == (*_SELU, 1):
        return activation(x, "selu")
    return scaled(where(x > 0, x, scaled(special.expm1(scaled(ops.minimum(0, x), input_scale)), alpha)), scale)


rules(celu=lambda x, alpha=1: elu(x, alpha, 1, 1 / alpha))


@rule("gelu")
def gelu(x: Value, approximate: str = "none") -> Value:
    return activation(x, "gelu") if approximate == "none" else x * ops.sigmoid(_gelu_logit(x))


def _gelu_logit(x: Value) -> Value:
    return x * (2 * _GELU_SCALE + (2 * _GELU_SCALE * _GELU_CUBE) * (x * x))


@rule("softplus")
def softplus(x: Value, beta: float = 1, threshold: float = 20) -> Value:
    z = scaled(x, beta)
    return where(z > threshold, x, scaled(special.log1p(ops.exp(ops.minimum(threshold, z))), 1 / beta))


@rule("glu")
def glu(x: Value, axis: int = -1) -> Value:
    half = x.shape[axis] // 2
    return ops.slice_axis(x, axis, 0, half) * ops.sigmoid(ops.slice_axis(x, axis, half, 2 * half))


@rule("_safe_softmax")
def safe_softmax(x: Value, axis: int, _: object = None) -> Value:
    """Zeros where all is masked."""
    is_masked = ops.equal(ops.max(ops.stop_gradient(x), axis, keepdims=True), -math.inf)
    return where(is_masked, 0, ops.softmax(where(is_masked, 0, x), axis))


@rule("rrelu_with_noise")
def rrelu(call: Call, x: Value, _: Value, low: float = 1 / 8, high: float = 1 / 3, training: bool = False) -> Value:
    if not training:
        return leaky_relu(x, (low + high) / 2)
    slopes = call.drawn(where(x > 0, 1, low + (high - low) * ops.uniform(x.trace, x.shape)), call.arguments[1])
    call.overwrite(call.arguments[1], slopes)
    return x * slopes


rules(
    tanh_backward=lambda dy, y: dy * (1 - y * y),
    sigmoid_backward=lambda dy, y: dy * (y * (1 - y)),
    threshold_backward=lambda dy, x, threshold: where(x <= threshold, 0, dy),
    leaky_relu_backward=lambda dy, x, slope, _: where(x > 0, dy, dy * slope),
    hardtanh_backward=lambda dy, x, low, high: where((x <= low) | (x >= high), 0, dy),
    _prelu_kernel_backward=lambda dy, x, slope: (where(x > 0, dy, dy * slope), where(x > 0, 0, dy * x)),
    log_sigmoid_backward=lambda dy, x, _: dy * ops.sigmoid(-x),
    _softmax_backward_data=lambda dy, y, axis, _: y * (dy - ops.sum(dy * y, axis, keepdims=True)),
    _log_softmax_backward_data=lambda dy, y, axis, _: dy - ops.exp(y) * ops.sum(dy, axis, keepdims=True),
)


@rule("softplus_backward")
def softplus_backward(dy: Value, x: Value, beta: float, threshold: float) -> Value:
    z = scaled(x, beta)
    return where(z > threshold, dy, dy * ops.sigmoid(z))


@rule("silu_backward")
def silu_backward(dy: Value, x: Value) -> Value:
    gate = ops.sigmoid(x)
    return dy * gate * (1 + x * (1 - gate))


@rule("gelu_backward")
def gelu_backward(dy: Value, x: Value, approximate: str = "none") -> Value:
    if approximate == "none":
        return dy * (0.5 + 0.5 * ops.erf(x * math.sqrt(0.5)) + x * ops.exp(x * x * -0.5) * (1 / math.sqrt(math.tau)))
    gate = ops.sigmoid(_gelu_logit(x))
    return dy * gate * (1 + x * (1 - gate) * (2 * _GELU_SCALE + (6 * _GELU_SCALE * _GELU_CUBE) * (x * x)))
