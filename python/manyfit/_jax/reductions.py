"""Primitives that combine the elements of an axis: sums, products of matrices, running totals and sorting."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp

from .._trace import ops, special
from .._trace.trace import Value
from .elementwise import is_weight
from .layout import flip, permute, spread
from .rules import Equation, Item, rule

_REDUCTIONS: dict[str, tuple[Callable[..., Value], float]] = {
    "reduce_sum": (ops.sum, 0),
    "reduce_prod": (special.prod, 1),
    "reduce_max": (ops.max, -math.inf),
    "reduce_min": (ops.min, math.inf),
    "reduce_or": (ops.max, 0),
    "reduce_and": (ops.min, 1),
}
"""Each with what it makes of no elements."""


@rule(*_REDUCTIONS)
def _reduce(equation: Equation, x: Value | None) -> Value:
    (reduce, of_nothing), axes = _REDUCTIONS[equation.name], equation.integers("axes")
    if equation.name in ("reduce_or", "reduce_and") and equation.kind != "boolean":
        raise equation.unknown("on the bits of integers")
    if x is None:
        return ops.full(equation.trace, equation.shape, of_nothing, equation.kind)
    if x.op != "transpose":
        return ops.cast(reduce(x, axes), equation.kind)
    order = x.attribute
    reduced = reduce(x.operands[0], [order[axis] for axis in axes], keepdims=True)
    return ops.cast(ops.squeeze(permute(reduced, order), axes), equation.kind)


@rule("psum", "pmax", "pmin")
def _reduce_named(equation: Equation, *operands: Value) -> list[Value]:
    """Over an axis that `vmap` has named, as in Equinox's batch normalisation. JAX has put its place for the name."""
    if any(isinstance(axis, str) for axis in equation["axes"]):
        raise equation.unknown("over devices")
    reduce, _ = _REDUCTIONS[f"reduce_{equation.name[1:]}"]
    return [reduce(x, equation.integers("axes")) for x in operands]


@rule("argmax", "argmin")
def _place_of_extreme(equation: Equation, x: Value) -> Value:
    return (special.argmax if equation.name == "argmax" else special.argmin)(x, *equation.integers("axes"))


class _Factor:
    """One side of a product, whose axes are in the batch, free or contracted."""

    def __init__(self, x: Value, batch: Sequence[int], contracted: Sequence[int]) -> None:
        self.x, self.batch, self.contracted = x, list(map(int, batch)), list(map(int, contracted))
        self.free = [axis for axis in range(x.ndim) if axis not in (*batch, *contracted)]

    def sizes(self, axes: Sequence[int]) -> list[int]:
        return [self.x.shape[axis] for axis in axes]


def _product(a: _Factor, b: _Factor) -> Value:
    """Its axes are the batch's, a's free ones and then b's. Those of `a` are not merged, since the rows are there."""
    batch, rows, columns = a.sizes(a.batch), a.sizes(a.free), b.sizes(b.free)
    left, right = permute(a.x, a.batch + a.free + a.contracted), permute(b.x, b.batch + b.contracted + b.free)
    if not a.contracted:
        places = [*range(len(batch)), *range(left.ndim, left.ndim + len(columns))]
        return spread(left, range(left.ndim), left.ndim + len(columns)) * spread(
            right, places, left.ndim + len(columns)
        )
    if not rows and not columns:
        return ops.sum(left * right, range(len(batch), left.ndim))
    between = [1] * (len(rows) - 1) if batch else []
    left = ops.reshape(left, [*batch, *(rows or [1]), -1])
    right = ops.reshape(right, [*batch, *between, -1, math.prod(columns)])
    return ops.reshape(ops.matmul(left, right), batch + rows + columns)


@rule("dot_general")
def _dot(equation: Equation, left: Value | None, right: Value | None) -> Value:
    if left is None or right is None:
        return ops.full(equation.trace, equation.shape, 0, equation.kind)
    contracted, batch = equation["dimension_numbers"]
    a, b = _Factor(left, batch[0], contracted[0]), _Factor(right, batch[1], contracted[1])
    if not is_weight(left) or is_weight(right):
        return ops.cast(_product(a, b), equation.kind)
    swapped, first, middle = _product(b, a), len(a.batch), len(a.batch) + len(b.free)
    order = [*range(first), *range(middle, swapped.ndim), *range(first, middle)]
    return ops.cast(permute(swapped, order), equation.kind)


@rule("cumsum", "cumprod")
def _accumulate(equation: Equation, x: Value) -> Value:
    accumulate, axis = ops.cumsum if equation.name == "cumsum" else ops.cumprod, int(equation["axis"])
    return flip(accumulate(flip(x, axis), axis), axis) if equation["reverse"] else accumulate(x, axis)


@rule("cummax", "cummin", "cumlogsumexp")
def _accumulate_in_pairs(equation: Equation, x: Value) -> list[Item]:
    """JAX differentiates these as a tree of pairs, which decides how ties share the gradient."""
    combine = {"cummax": jax.lax.max, "cummin": jax.lax.min, "cumlogsumexp": jnp.logaddexp}[equation.name]
    scan = partial(jax.lax.associative_scan, combine, reverse=equation["reverse"], axis=equation["axis"])
    return equation.walk.run(jax.make_jaxpr(scan)(*equation.operand_types), [x])


@rule("sort")
def _sort(equation: Equation, *operands: Value) -> list[Value]:
    axis = int(equation["dimension"])
    *earlier, last = operands[: equation["num_keys"]]
    order = ops.argsort(last, axis)
    for key in reversed(earlier):
        order = ops.take_along_axis(order, ops.argsort(ops.take_along_axis(key, order, axis), axis), axis)
    return [ops.take_along_axis(x, order, axis) for x in operands]


@rule("top_k")
def _top(equation: Equation, x: Value) -> list[Value]:
    axis = int(equation.parameters.get("axis", -1))
    falling = ops.where(special.isnan(x), -math.inf, -x)
    order = ops.slice_axis(ops.argsort(falling, axis), axis, 0, int(equation["k"]))
    return [ops.take_along_axis(x, order, axis), order]
