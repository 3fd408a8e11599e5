"""The table of rules, and what a rule is given.

A rule takes its operator's arguments, with a Value for each tensor. It serves all overloads, and the form that works
in place. It may leave the result's type, axes of size one and broadcasting to the recorder.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from ..._trace import ops
from ..._trace.trace import Array, Shape, Trace, Value

Function = TypeVar("Function", bound=Callable[..., Any])


class Unsupported(Exception):
    """Its arguments are what the operation does, as the rest of a sentence that names it, and a way out."""


class Call(NamedTuple):
    """A rule whose first parameter is named `call` gets this too."""

    trace: Trace
    arguments: Any
    result: Any
    """Both as PyTorch has them."""
    to_array: Callable[[Any], Array]
    overwrite: Callable[[Any, Value], None]
    """For an argument that the operator changes beside returning its result."""

    @property
    def shape(self) -> Shape:
        return tuple(self.result.shape)

    def drawn(self, formula: Value, tensor: Any = None) -> Value:
        """Marks the formula as having the law of the tensor, or else of the result."""
        sample = self.to_array(self.result if tensor is None else tensor)
        return ops.drawn(formula, lambda: sample)


class Rule(NamedTuple):
    function: Callable[..., Any]
    takes_call: bool
    takes_empty: bool
    """Whether it can do with None for an empty tensor."""

    def apply(self, call: Call, operands: list[Any], options: dict[str, Any]) -> Any:
        return self.function(call, *operands, **options) if self.takes_call else self.function(*operands, **options)


RULES: dict[str, Rule] = {}


def rule(*names: str, takes_empty: bool = False) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        takes_call = next(iter(inspect.signature(function).parameters), None) == "call"
        for name in names:
            assert name not in RULES, name
            RULES[name] = Rule(function, takes_call, takes_empty)
        return function

    return register


def with_an_axis(x: Value) -> Value:
    """PyTorch lets a single number have an axis 0."""
    return ops.reshape(x, x.shape or [1])


def for_each(numbers: int | Sequence[int], axes: int) -> Shape:
    """PyTorch lets one size, stride or padding stand for all axes."""
    listed = (numbers,) if isinstance(numbers, int) else tuple(numbers)
    return listed * axes if len(listed) == 1 else listed


def rules(**functions: Callable[..., Any]) -> None:
    for name, function in functions.items():
        rule(name)(function)


BY_DECOMPOSITION = (
    *("elu_backward", "glu_backward", "hardsigmoid_backward", "hardswish_backward", "huber_loss_backward"),
    *("multi_margin_loss", "renorm", "rot90", "smooth_l1_loss_backward"),
    *("binary_cross_entropy_backward", "nll_loss_backward", "upsample_bicubic2d"),
)
"""Tested operators that PyTorch itself writes in terms of those with rules. Any other is tried in the same way."""

LEAVES_PYTORCH = (
    "takes numbers out of a tensor, but they differ between members, batches or steps",
    "Keep them in tensors, and compute with PyTorch's functions. To record one, return it in the loss's dict.",
)
SIZED_BY_VALUES = (
    "has a result whose size depends on the values of a tensor",
    "Keep the shape, and leave elements out with torch.where or a product, as in (errors * mask).sum() / mask.sum().",
)
PACKED = (
    "works on packed sequences, whose shapes depend on the lengths in a batch",
    "Give the layer the padded batch. Take each row's last output with out[torch.arange(len(out)), lengths - 1], and "
    "leave the padding out of the loss with a mask. For the other direction, run a second layer on rows that are "
    "reversed within their lengths.",
)
_SIZED_BY_VALUES = {"nonzero", "masked_select", "bincount", "_unique2", "unique_dim", "unique_consecutive"}


def why_not(name: str) -> Unsupported:
    if name in ("equal", "allclose"):
        return Unsupported(*LEAVES_PYTORCH)
    if name in _SIZED_BY_VALUES or name == "repeat_interleave":
        return Unsupported(*SIZED_BY_VALUES)
    if name == "_pack_padded_sequence":
        return Unsupported(*PACKED)
    return Unsupported(
        "is not among the operations that manyfit can import",
        "Write it with those that the manual lists. If it needs only the data, apply it to them before training.",
    )
