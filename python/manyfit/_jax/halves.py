"""JAX's special functions clear the last bits of a float, so that products of the rest are exact. Rounding to as many
bits does as well, and needs no integers."""

from typing import NamedTuple

from .._trace import ops
from .._trace.trace import Value
from .rules import Equation, Item


class FloatBits(NamedTuple):
    x: Value
    step: float | None = None
    """The value of the last bit that is kept."""


def split(equation: Equation, operand: Item, *others: Item) -> Item:
    """Follows a cast to the bits, a mask and a cast back."""
    is_cast = equation.name == "bitcast_convert_type"
    if isinstance(operand, Value):
        if equation.walk.library_call and operand.kind == "real":
            return FloatBits(operand)
    elif operand.step is None:
        mask = equation.walk.known.number(others[0]) if equation.name == "and" and isinstance(others[0], Value) else 0
        if mask and (step := -int(mask) % 2**32).bit_count() == 1 and step < 2**23:
            return FloatBits(operand.x, step)
    elif is_cast and equation.kind == "real":
        scaled = operand.x * (operand.step + 1)
        return ops.stop_gradient(scaled - (scaled - operand.x))
    raise equation.unknown("(on the bits of a real number)")
