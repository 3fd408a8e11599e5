"""Random draws. JAX makes its laws from uniform numbers, so only those are replaced, and the formulas stay its own."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from .._messages import InputError
from .._trace import ops, special
from .._trace.trace import MAX_INTEGER, Array, Shape, Trace, Value
from .keys import Key, Keys, Word, fold_in, quickly_compiled
from .layout import MOVES, unbroadcast
from .rules import RULES, Equation, Item, rule

_USE_KEY = "Give the loss a parameter named key, and draw from that with jax.random.split."


class Bits(NamedTuple):
    """Random bits on their way to becoming uniform numbers."""

    keys: Keys
    shape: Shape
    """Of each key's draw."""
    dtype: Any
    last_step: str = "random_bits"
    shift: int = 0

    @property
    def kept(self) -> int:
        return 8 * int(self.dtype.itemsize) - self.shift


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


def _is_of_step_alone(x: Value) -> bool:
    return {value.op for value in Trace(results=[x]).needed() if value.varies and not value.operands} == {"step"}


def _derive(equation: Equation, keys: Sequence[Key], data: Value, derive: Callable[[Any, Any], Any]) -> Keys:
    """A key that is made with the step is fresh, and so is a stored one that is made with a counter, as in Flax NNX."""
    walk, origins = equation.walk, {key.origin for key in keys}
    counters = {"step"} if "constant" in origins else {"step", "variable"}
    is_counted = data.varies and _counted_leaves(data) <= counters
    if not is_counted and _is_of_step_alone(data):
        raise equation.refusal(
            "A random key that may stay the same for several steps, as one made from step // 100 does, cannot be "
            "imported, since all draws are new at each step.",
            "Draw from a parameter named key, keep the draw in a buffer, and renew that with "
            "jnp.where(step % 100 == 0, new, old).",
        )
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


class _Law(NamedTuple):
    name: Hashable
    formula: Callable[[Shape], Value]
    in_jax: Callable[[Keys], Array]


def _draw(equation: Equation, keys: Keys, shape: Shape, law: _Law) -> Value:
    """[*keys.shape, *shape]. A key that has drawn this before gets the same again."""
    if keys.is_constant:
        return ops.constant(equation.trace, law.in_jax(keys))
    if any(key.origin != "fresh" for key in keys.elements):
        raise equation.refusal(
            "A draw from a key that is kept among the parameters or buffers would be the same at each step.", _USE_KEY
        )
    draws, names = equation.walk.draws, [(key, shape, law.name) for key in keys.elements]
    if new := [key for key, *_ in dict.fromkeys(name for name in names if name not in draws)]:
        own = keys if len(new) == len(names) else Keys(new, (len(new),))
        drawn = ops.drawn(law.formula(own.shape + shape), partial(law.in_jax, own))
        draws.update({(key, shape, law.name): (drawn, place) for place, key in enumerate(new)})
    found = [draws[name] for name in names]
    first = found[0][0]
    if first.shape == keys.shape + shape and found == [(first, place) for place in range(len(found))]:
        return first
    rows = [ops.slice_axis(ops.reshape(x, (-1, math.prod(shape))), 0, place, place + 1) for x, place in found]
    return ops.reshape(ops.concatenate(rows, 0), keys.shape + shape)


@partial(quickly_compiled, static_argnums=(0, 1, 2))
def _with_each_key(law: Callable[..., Any], shape: Shape, dtype: Any, keys: Any, settings: dict[str, Array]) -> Any:
    return jax.vmap(partial(law, shape=shape, dtype=dtype, **settings))(keys.ravel()).reshape(keys.shape + shape)


def _in_jax(law: Callable[..., Any], shape: Shape, dtype: Any, keys: Keys, /, **settings: Array) -> Array:
    return np.asarray(_with_each_key(law, shape, dtype, keys.in_jax(), settings))


@rule("random_bits")
def _bits(equation: Equation, keys: Keys) -> Bits:
    return Bits(keys, equation.integers("shape"), equation.dtype)


def _advance(equation: Equation, bits: Bits, others: Sequence[Item]) -> Item:
    """JAX shifts the bits down. It then either converts them, or makes them the fraction of a number from 1 to 2 and
    subtracts the 1."""
    match bits.last_step, equation.name:
        case "random_bits", "sort" if equation["num_keys"] == 1:
            order = _shuffle(equation, bits, axis := int(equation["dimension"]) - len(equation.shape))
            return [_raw_bits(equation), *(ops.take_along_axis(x, order, axis) for x in others)]
        case "random_bits", "shift_right_logical" if isinstance(others[0], Value):
            return bits._replace(last_step=equation.name, shift=int(_numbers(equation, others[0]).flat[0]))
        case ("shift_right_logical", "or") | ("or", "bitcast_convert_type"):
            return bits._replace(last_step=equation.name)
        case "bitcast_convert_type", "sub" if bits.kept >= 23:
            return _uniform(equation, bits)
        case "shift_right_logical", "convert_element_type" if bits.kept >= 24 and equation.kind == "real":
            return _uniform(equation, bits) * 2.0**bits.kept
    raise _raw_bits(equation)


def _raw_bits(equation: Equation) -> InputError:
    if law := equation.walk.library_call:
        return equation.refusal(f"This draw of {law} cannot be imported.", "Make it from jax.random.uniform or normal.")
    return equation.refusal("Raw random bits cannot be imported.", "Draw with jax.random.uniform or randint.")


def _uniform(equation: Equation, bits: Bits) -> Value:
    def in_jax(keys: Keys) -> Array:
        return np.asarray((_in_jax(jax.random.bits, bits.shape, bits.dtype, keys) >> bits.shift) / 2.0**bits.kept)

    return _draw(equation, bits.keys, bits.shape, _Law("uniform", partial(ops.uniform, equation.trace), in_jax))


def _shuffle(equation: Equation, bits: Bits, axis: int) -> Value:
    law = _Law(
        ("order", axis),
        lambda shape: ops.argsort(ops.uniform(equation.trace, shape), axis),
        lambda keys: np.argsort(_in_jax(jax.random.bits, bits.shape, bits.dtype, keys), axis, kind="stable"),
    )
    return _draw(equation, bits.keys, bits.shape, law)


def _normal(equation: Equation, keys: Keys) -> Value:
    shape = equation.shape[len(keys.shape) :]
    in_jax = partial(_in_jax, jax.random.normal, shape, equation.dtype)
    return _draw(equation, keys, shape, _Law("normal", partial(special.normal, equation.trace), in_jax))


def _broadcasts(own: Shape, shape: Shape) -> bool:
    return len(own) <= len(shape) and all(size in (1, goal) for size, goal in zip(own[::-1], shape[::-1], strict=False))


def _integers(equation: Equation, keys: Keys, low: Value, high: Value) -> Value:
    known = equation.walk.known if keys.is_constant else equation.walk.known_now
    least, beyond = known(low), known(high)
    shape = equation.shape[len(keys.shape) :]
    if least is None or beyond is None or not (_broadcasts(low.shape, shape) and _broadcasts(high.shape, shape)):
        raise equation.refusal(
            "jax.random.randint with bounds that depend on the data, or differ under vmap, cannot be imported.",
            "Scale a draw of jax.random.uniform, and round it down.",
        )
    if max(np.abs(least).max(), np.abs(beyond).max()) > MAX_INTEGER:
        raise equation.refusal(
            f"jax.random.randint cannot be imported with bounds beyond {MAX_INTEGER:,}.",
            "To make keys, use jax.random.split.",
        )
    count = ops.maximum(high - low, 1)
    bounds = {"minval": least.astype(np.int32), "maxval": beyond.astype(np.int32)}
    law = _Law(
        ("integers", least.tobytes(), beyond.tobytes()),
        lambda shape: low + ops.minimum(ops.cast(ops.uniform(equation.trace, shape) * count, "integer"), count - 1),
        lambda own: _in_jax(jax.random.randint, shape, equation.dtype, own, **bounds),
    )
    return _draw(equation, keys, shape, law)


@rule("random_gamma")
def _gamma(equation: Equation, keys: Keys, alpha: Value) -> Value:
    """JAX makes the beta, Dirichlet, chi-square and t laws from this one."""
    walk, count, is_log = equation.walk, len(keys.shape), equation["log_space"]
    alpha, shape = unbroadcast(alpha), equation.shape[count:]
    numbers = (walk.known if keys.is_constant else walk.known_now)(alpha)
    if numbers is None or alpha.differentiable or math.prod(alpha.shape[:count]) > 1:
        raise equation.refusal(
            f"{walk.library_call or 'jax.random.gamma'} cannot be imported with a parameter that depends on the data "
            "or the weights, or differs under vmap.",
            "Give it a constant or a buffer, and draw all rows from one key with the argument shape.",
        )
    if numbers.min() < 0:
        raise equation.refusal("A gamma or beta law has a negative parameter.", "Give it a positive one.")

    def formula(whole: Shape) -> Value:
        logarithm = special.log_gamma_draw(ops.broadcast_to(ops.reshape(alpha, alpha.shape[count:]), whole))
        return logarithm if is_log else ops.exp(logarithm)

    name = "gamma", is_log, numbers.shape[count:], numbers.tobytes(), np.asarray(walk.known_later(alpha)).tobytes()
    function, a = jax.random.loggamma if is_log else jax.random.gamma, numbers.reshape(alpha.shape[count:])
    return _draw(equation, keys, shape, _Law(name, formula, partial(_in_jax, function, shape, equation.dtype, a=a)))


WHOLE_LAWS: dict[str, Callable[..., Value]] = {"_normal_real": _normal, "_randint": _integers}
"""Functions of jax.random that do arithmetic on the bits, or have a quicker formula here."""
