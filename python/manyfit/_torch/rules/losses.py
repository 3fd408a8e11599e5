"""The losses that PyTorch has kernels for. It makes the others of simpler operators."""

from ..._trace import ops, special
from ..._trace.ops import Operand, where
from ..._trace.trace import Value
from .activations import log_sigmoid
from .table import rule, rules

NONE, MEAN, SUM = range(3)


def _reduced(losses: Value, reduction: int, weight: Value | None = None) -> Value:
    losses = losses * weight if weight else losses
    return losses if reduction == NONE else (ops.mean if reduction == MEAN else ops.sum)(losses)


def _huber(error: Value, width: float) -> Value:
    size = ops.absolute(error)
    return where(size < width, 0.5 * error * error, width * (size - 0.5 * width))


rules(
    mse_loss=lambda y, target, reduction=MEAN: _reduced(ops.power(y - target, 2), reduction),
    huber_loss=lambda y, target, reduction=MEAN, delta=1.0: _reduced(_huber(y - target, delta), reduction),
    soft_margin_loss=lambda y, target, reduction=MEAN: _reduced(-log_sigmoid(y * target), reduction),
)


@rule("mse_loss_backward")
def mse_backward(dy: Value, y: Value, target: Value, reduction: int) -> Value:
    error = y - target
    return error * (2 * dy / ops.count(error) if reduction == MEAN else 2 * dy)


@rule("smooth_l1_loss")
def smooth_l1(y: Value, target: Value, reduction: int = MEAN, beta: float = 1.0) -> Value:
    return _reduced(_huber(y - target, beta) / beta if beta else ops.absolute(y - target), reduction)


@rule("binary_cross_entropy")
def binary_cross_entropy(p: Value, target: Value, weight: Value | None = None, reduction: int = MEAN) -> Value:
    """PyTorch bounds the logarithms at -100, and apart from that the denominator of the slope at 1e-12."""
    fixed = ops.stop_gradient(p)
    yes, no = ops.maximum(ops.log(fixed), -100), ops.maximum(special.log1p(-fixed), -100)
    dy = ops.cotangent((ops.stop_gradient(target) - 1) * no - ops.stop_gradient(target) * yes)
    by_p = dy * (p - target) / ops.maximum(p * (1 - p), 1e-12)
    return _reduced(ops.with_gradient(dy, [(p, by_p), (target, dy * ops.log((1 - p) / p))]), reduction, weight)


@rule("binary_cross_entropy_with_logits")
def binary_cross_entropy_with_logits(
    logits: Value, target: Value, weight: Value | None = None, pos_weight: Value | None = None, reduction: int = MEAN
) -> Value:
    log_yes = log_sigmoid(logits)
    losses = (1 - target) * logits - (log_yes * (1 + (pos_weight - 1) * target) if pos_weight else log_yes)
    return _reduced(losses, reduction, weight)


def _negative_log_likelihoods(scores: Value, labels: Value) -> Value:
    if scores.op == "log_softmax" and scores.attribute == min(1, scores.ndim - 1):
        return ops.cross_entropy(ops.moveaxis(scores.operands[0], scores.attribute, -1), labels)
    classes_last = ops.moveaxis(scores, min(1, scores.ndim - 1), -1)
    return -ops.squeeze(ops.take_along_axis(classes_last, ops.expand_dims(labels, -1), -1), -1)


@rule("nll_loss_forward", "nll_loss2d_forward")
def nll(scores: Value, labels: Value, weight: Value | None, reduction: int, ignored: int) -> tuple[Value, Operand]:
    """With the sum of the weights."""
    labels = labels if scores.ndim > 1 else ops.reshape(labels, ())
    counts = None if ignored < 0 and ops.is_natural_data(labels) else ~ops.equal(labels, ignored)
    labels = where(counts, labels, 0) if counts else labels
    losses = _negative_log_likelihoods(scores, labels)
    if not counts and not weight:
        return _reduced(losses, reduction), 0 if reduction == NONE else ops.count(losses)
    weights = ops.take(weight, labels, 0) if weight else ops.constant(scores.trace, 1.0)
    losses = losses * weights if weight else losses
    if counts:
        losses, weights = where(counts, losses, 0), where(counts, weights, 0)
    if reduction == NONE:
        return losses, 0
    total = ops.sum(weights)
    return ops.sum(losses) / total if reduction == MEAN else ops.sum(losses), total
