"""`scan`, which is also `fori_loop` and `lax.map`. A graph has no loops, so it is unrolled."""

from collections.abc import Sequence
from typing import Any

from .._messages import InputError
from .._trace import ops
from .._trace.trace import Value
from .keys import Keys
from .layout import is_stacked
from .rules import Equation, Item, rule

_MAX_OPERATIONS = 200_000
"""Of a graph."""


@rule("scan")
def _scan(equation: Equation, *operands: Item) -> list[Item]:
    """What is scanned over, or stacked, has one more axis outside the body than inside it."""
    body, length, walk = equation["jaxpr"], int(equation["length"]), equation.walk
    scanned = sum(outer.ndim > inner.ndim for outer, inner in zip(equation.operand_types, body.in_avals, strict=True))
    outputs = [each.aval for each in equation.original.outvars]
    carried = sum(outer.ndim == inner.ndim for outer, inner in zip(outputs, body.out_avals, strict=True))
    fixed = len(operands) - scanned - carried

    carry, sequences = list(operands[fixed : fixed + carried]), operands[fixed + carried :]
    turns: list[list[Item]] = []
    items: dict[Any, Item] = {}
    for turn in reversed(range(length)) if equation["reverse"] else range(length):
        results = walk.rerun(body, [*operands[:fixed], *carry, *(_element(x, turn) for x in sequences)], items)
        carry = results[:carried]
        turns.append(results[carried:])
        # The first turn also makes what all share, so it is the second that tells what each adds.
        if len(turns) <= 2:
            added = _count_new(results, walk.counted) + len(turns[0])
        if len(turns) == 2:
            _check_length(equation, max(added, 1))
    in_order = turns[::-1] if equation["reverse"] else turns
    stacked = [_stack(equation, [turn[n] for turn in in_order], aval) for n, aval in enumerate(outputs[carried:])]
    return [*carry, *stacked]


def _count_new(results: Sequence[Item], counted: set[Value]) -> int:
    """How many operations these need beyond those that are counted, which they then join."""
    before, waiting = len(counted), [x for x in results if isinstance(x, Value)]
    while waiting:
        if (value := waiting.pop()) not in counted:
            counted.add(value)
            waiting += value.operands
    return len(counted) - before


def _check_length(equation: Equation, each_turn: int) -> None:
    length, walk = int(equation["length"]), equation.walk
    most = max((_MAX_OPERATIONS - max(len(walk.counted), walk.turns)) // each_turn + 2, 0)
    if length > most:
        raise equation.refusal(
            f"A scan or loop of {length:,} turns is too long to import. Unrolled, it has {each_turn:,} operations a "
            f"turn, and a graph of at most {_MAX_OPERATIONS:,} has room for about {most:,} turns here.",
            "Cut the sequences into shorter windows, or let a strided convolution shorten them first. If the turns do "
            "not depend on each other, use jax.vmap, and for a linear recurrence jax.lax.associative_scan.",
        )
    walk.turns += length


def _element(x: Item, place: int) -> Item:
    if isinstance(x, Keys):
        size = len(x.elements) // x.shape[0]
        return Keys(x.elements[place * size : (place + 1) * size], x.shape[1:])
    if not isinstance(x, Value):
        return x
    # A sequence is usually transposed for the scan, and is cut where it lay before, with the rows first.
    whole, (axis, *rest) = (x.operands[0], x.attribute) if x.op == "transpose" else (x, range(x.ndim))
    part = whole.operands[place] if is_stacked(whole, axis) else ops.slice_axis(whole, axis, place, place + 1)
    return ops.transpose(ops.squeeze(part, axis), [own - (own > axis) for own in rest])


def _stack(equation: Equation, parts: Sequence[Item], aval: Any) -> Item:
    if refused := next((part for part in parts if isinstance(part, InputError)), None):
        return refused
    if not parts or parts[0] is None:
        return None
    if all(isinstance(part, Keys) for part in parts):
        return Keys([element for part in parts for element in part.elements], aval.shape)
    if not all(isinstance(part, Value) for part in parts):
        return equation.unknown("that stacks random bits")
    axis = min(parts[0].ndim, 1)
    return ops.moveaxis(ops.concatenate([ops.expand_dims(part, axis) for part in parts], axis), axis, 0)
