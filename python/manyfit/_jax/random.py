"""Random draws. JAX makes its laws from uniform numbers, so only those are replaced, and the formulas stay its own."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .._messages import InputError
from .._trace import ops
from .._trace.trace import MAX_INTEGER, Array, Shape, Value
from .keys import Key, Keys, Word, fold_in, quickly_compiled
from .layout import MOVES
from .rules import RULES, Equation, Item, rule

_USE_KEY = "Give the loss a parameter named key, and draw from that with jax.random.split."


class Bits(NamedTuple):
    """Random bits on their way to becoming uniform numbers."""

    keys: Keys
    shape: Shape
    """Of each key's draw."""
    width: int
    stage: int = 0


_TO_UNIFORM = ("shift_right_logical", "or", "bitcast_convert_type", "sub")
"""JAX puts the bits in the fraction of a number from 1 to 2, and subtracts 1."""


def _numbers(equation: Equation, item: Item) -> Array:
    """Of an index into keys, or of what a key is made from."""
    numbers = equation.walk.known(item)
    if numbers is None:
        raise equation.refusal("A random key that depends on the data or the weights cannot be imported.", _USE_KEY)
    return numbers


def with_keys(equation: Equation, operands: Sequence[Item]) -> Item:
    """The rule for an ordinary primitive that has keys or bits among its operands."""
    if isinstance(bits := operands[0], Bits):
        return _advance(equation, bits, operands[1:])
    if equation.name not in MOVES | {"dynamic_slice", "gather", "select_n"} or any(
        isinstance(x, Bits) for x in operands
    ):
        raise equation.unknown("on a random key or on large unsigned integers")
    # The primitive's own rule moves the keys' places in a list.
    listed: list[Any] = []

    def places(keys: Keys) -> Value:
        listed.extend(keys.elements)
        return ops.constant(
            equation.trace, np.arange(len(listed) - len(keys.elements), len(listed)).reshape(keys.shape)
        )

    data = operands[:1] if equation.name in ("dynamic_slice", "gather") else operands[equation.name == "select_n" :]
    if not all(isinstance(each, Keys) for each in data):
        raise equation.unknown("on a random key and other numbers")
    moved = RULES[equation.name](equation, *(places(x) if isinstance(x, Keys) else x for x in operands))
    return [
        Keys([listed[int(place)] for place in _numbers(equation, each).flat], each.shape)
        for each in (moved if isinstance(moved, list) else [moved])
    ]


# Keys from keys.


@rule("random_unwrap")
def _unwrap(equation: Equation, keys: Keys) -> Keys:
    return keys.raw(equation.shape[-1])


@rule("random_wrap")
def _wrap(equation: Equation, raw: Keys | Value) -> Keys:
    elements = raw.elements if isinstance(raw, Keys) else _numbers(equation, raw).ravel().tolist()
    size = raw.shape[-1]
    groups = [elements[start : start + size] for start in range(0, len(elements), size)]
    if not any(isinstance(each, Word) for each in elements):
        return Keys.given("constant", np.reshape(groups, raw.shape), equation["impl"])
    if not all(isinstance(own[0], Word) and own == [(own[0].key, n) for n in range(size)] for own in groups):
        raise equation.refusal("A random key that is put together from pieces cannot be imported.", _USE_KEY)
    return Keys([own[0].key for own in groups], equation.shape)


@rule("random_split")
def _split(equation: Equation, keys: Keys) -> Keys:
    return Keys([child for key in keys.elements for child in key.split(equation.integers("shape"))], equation.shape)


def _counted_leaves(x: Value) -> set[str]:
    """What a counter is made of, if a new count always gives a new value. Otherwise the operation in the way."""
    leaves, waiting = set(), [x]
    while waiting:
        value = waiting.pop()
        if value.op in ("add", "subtract", "multiply", "cast", "reshape", "broadcast", "slice"):
            waiting += [each for each in value.operands if each.varies]
        else:
            leaves.add(value.op)
    return leaves


def _derive(equation: Equation, keys: Sequence[Key], data: Value, derive: Callable[[Any, Any], Any]) -> Keys:
    """A key that is made with the step is fresh, and so is a stored one that is made with a counter, as in Flax NNX."""
    walk, origins = equation.walk, {key.origin for key in keys}
    counters = {"step"} if "constant" in origins else {"step", "variable"}
    is_counted = data.varies and _counted_leaves(data) <= counters
    # A second setting of the counters tells apart formulas that agree at this one.
    settings = (walk.known_now(data), walk.known_later(data)) if is_counted else (_numbers(equation, data),) * 2
    now, later = (np.broadcast_to(np.asarray(each), equation.shape).ravel().tolist() for each in settings)
    children = [
        key.child((derive, *numbers), partial(derive, int(numbers[0])), "fresh" if is_counted else None)
        for key, *numbers in zip(keys, now, later, strict=True)
    ]
    return Keys(children, equation.shape)


def _folded(number: int, key: Any) -> Any:
    return fold_in(key, np.uint32(number % 2**32))


def _seeded(number: int, implementation: Any) -> Any:
    return jax.random.key(number, impl=implementation)


@rule("random_fold_in")
def _fold_in(equation: Equation, keys: Keys, data: Value) -> Keys:
    places = np.broadcast_to(np.arange(len(keys.elements)).reshape(keys.shape), equation.shape)
    return _derive(equation, [keys.elements[place] for place in places.flat], data, _folded)


@rule("random_seed")
def _seed(equation: Equation, seeds: Value) -> Keys:
    ancestor = equation.walk.constant_keys.child(equation["impl"].name, lambda _: equation["impl"])
    return _derive(equation, [ancestor] * seeds.size, seeds, _seeded)


# Draws from keys.


def _uniform(equation: Equation, keys: Keys, shape: Shape, law: Hashable, make: Callable[[Keys], Value]) -> Value:
    """[*keys.shape, *shape], which `make` draws unless these keys have drawn it before."""
    if any(key.origin != "fresh" for key in keys.elements):
        raise equation.refusal(
            "A draw from a key that is kept among the parameters or buffers would be the same at each step.", _USE_KEY
        )
    draws, names = equation.walk.draws, [(key, shape, law) for key in keys.elements]
    new = [key for key, *_ in dict.fromkeys(name for name in names if name not in draws)]
    if new:
        drawn = make(keys if len(new) == len(names) else Keys(new, (len(new),)))
        draws.update({(key, shape, law): (drawn, place) for place, key in enumerate(new)})
    first = draws[names[0]][0]
    if first.shape == keys.shape + shape and [draws[name] for name in names] == [(first, n) for n in range(len(names))]:
        return first
    rows = [
        ops.slice_axis(ops.reshape(x, (-1, math.prod(shape))), 0, n, n + 1) for x, n in map(draws.__getitem__, names)
    ]
    return ops.reshape(ops.concatenate(rows, 0), keys.shape + shape)


@partial(quickly_compiled, static_argnums=(1, 2))
def _bits_in_jax(keys: Any, shape: Shape, width: int) -> Any:
    bits = jax.vmap(lambda key: jax.random.bits(key, shape, jnp.dtype(f"uint{width}")))(keys.ravel())
    return bits.reshape(keys.shape + shape)


@rule("random_bits")
def _bits(equation: Equation, keys: Keys) -> Bits:
    return Bits(keys, equation.integers("shape"), int(equation["bit_width"]))


def _advance(equation: Equation, bits: Bits, others: Sequence[Item]) -> Item:
    def fresh(keys: Keys) -> Value:
        return ops.uniform(equation.trace, keys.shape + bits.shape)

    def in_jax(keys: Keys) -> Array:
        return np.asarray(_bits_in_jax(keys.in_jax(), bits.shape, bits.width))

    if equation.name == "sort" and bits.stage == 0 and equation["num_keys"] == 1:  # which shuffles
        axis = int(equation["dimension"]) - len(equation.shape)

        def draw_order(keys: Keys) -> Value:
            return ops.drawn(ops.argsort(fresh(keys), axis), lambda: np.argsort(in_jax(keys), axis, stable=True))

        order = _uniform(equation, bits.keys, bits.shape, ("order", axis), draw_order)
        return [_raw_bits(equation), *(ops.take_along_axis(x, order, axis) for x in others)]
    if equation.name != _TO_UNIFORM[bits.stage] or bits.width < 32:
        raise _raw_bits(equation)
    if bits.stage + 1 < len(_TO_UNIFORM):
        return bits._replace(stage=bits.stage + 1)

    def draw(keys: Keys) -> Value:
        return ops.drawn(fresh(keys), lambda: ((in_jax(keys) >> (bits.width - 23)) / 2**23).astype(np.float32))

    return _uniform(equation, bits.keys, bits.shape, "uniform", draw)


def _raw_bits(equation: Equation) -> InputError:
    return equation.refusal("Raw random bits cannot be imported.", "Draw with jax.random.uniform or randint.")


def random_integers(equation: Equation, keys: Keys, low: Value, high: Value) -> Value:
    """Stands for jax.random.randint, whose arithmetic on 32 bits floats cannot do."""
    bounds = [equation.walk.known_now(bound) for bound in (low, high)]
    if bounds[0] is None or bounds[1] is None or (keys.shape and (low.shape or high.shape)):
        raise equation.refusal(
            "jax.random.randint with bounds that depend on the data cannot be imported.",
            "Scale a draw of jax.random.uniform, and round it down.",
        )
    if max(np.abs(bounds[0]).max(), np.abs(bounds[1]).max()) > MAX_INTEGER:
        raise equation.refusal(
            f"jax.random.randint cannot be imported with bounds beyond {MAX_INTEGER:,}.",
            "To make keys, use jax.random.split.",
        )
    shape, count = equation.shape[len(keys.shape) :], ops.maximum(high - low, 1)
    dtypes = [each.dtype for each in equation.operand_types[1:]]

    def draw(own: Keys) -> Value:
        def in_jax() -> Array:
            limits = [np.asarray(bound, dtype) for bound, dtype in zip(bounds, dtypes, strict=True)]
            one = partial(jax.random.randint, shape=shape, minval=limits[0], maxval=limits[1], dtype=equation.dtype)
            return np.asarray(quickly_compiled(lambda keys: jax.vmap(one)(keys.ravel()))(own.in_jax())).reshape(
                own.shape + shape
            )

        steps = ops.cast(ops.uniform(equation.trace, own.shape + shape) * count, "integer")
        return ops.drawn(low + ops.minimum(steps, count - 1), in_jax)

    return _uniform(equation, keys, shape, ("integers", *(np.asarray(bound).tobytes() for bound in bounds)), draw)
