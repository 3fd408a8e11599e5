"""Random keys, which are followed by their descent and never enter a trace."""

import math
from collections.abc import Callable, Hashable, Sequence
from operator import itemgetter
from typing import Any, Literal, NamedTuple

import jax
import numpy as np

from .._trace.trace import Array, Shape

Origin = Literal["fresh", "constant", "stored"]
"""A fresh key differs at each step, and a stored one lies among the member's variables."""


def quickly_compiled(function: Callable[..., Any], **options: Any) -> Any:
    """For what runs once or twice on small arrays, where compiling takes all the time."""
    return jax.jit(function, compiler_options={"xla_backend_optimization_level": 0}, **options)


class Key:
    """Two keys of the same descent are the same object."""

    def __init__(self, origin: Origin, derive: Callable[[Any], Any], parent: "Key | None" = None) -> None:
        """`derive` makes JAX's key from the parent's. It is called only if JAX's draws are asked for."""
        self.origin, self._derive, self._parent = origin, derive, parent
        self._children: dict[Hashable, Key] = {}
        self._in_jax: Any = None

    def child(self, name: Hashable, derive: Callable[[Any], Any], origin: Origin | None = None) -> "Key":
        if name not in self._children:
            self._children[name] = Key(origin or self.origin, derive, self)
        return self._children[name]

    def split(self, shape: Shape) -> list["Key"]:
        together = self.child(shape, lambda key: _as_list(_split(key, shape)))
        return [together.child(place, itemgetter(place)) for place in range(math.prod(shape))]

    def in_jax(self) -> Any:
        line = [self]  # a loop that splits at each turn is too deep for recursion
        while line[-1]._parent and line[-1]._in_jax is None:
            line.append(line[-1]._parent)
        for key in reversed(line):
            if key._in_jax is None:
                key._in_jax = key._derive(key._parent and key._parent._in_jax)
        return self._in_jax


_split = quickly_compiled(jax.random.split, static_argnums=1)
fold_in = quickly_compiled(jax.random.fold_in)


def key_from(words: Any, implementation: Any = None) -> Any:
    return jax.random.wrap_key_data(np.asarray(words, np.uint32), impl=implementation)


def words_of(keys: Any) -> Array:
    return np.asarray(jax.random.key_data(keys))


def _as_list(keys: Any) -> list[Any]:
    words, implementation = words_of(keys), jax.random.key_impl(keys)
    return [key_from(own, implementation) for own in words.reshape(-1, words.shape[-1])]


def is_key(array: Any) -> bool:
    return bool(jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key))


class Word(NamedTuple):
    """One of the integers of a key in its raw form, as PRNGKey gives it."""

    key: Key
    place: int


class Keys:
    """An array of keys. In the raw form its elements are Words, or the plain integers of a constant."""

    def __init__(self, elements: Sequence[Any], shape: Shape) -> None:
        self.elements, self.shape = list(elements), shape

    @staticmethod
    def given(origin: Origin, words: Array, implementation: Any = None) -> "Keys":
        keys = [_root(origin, tuple(own), implementation) for own in words.reshape(-1, words.shape[-1]).tolist()]
        return Keys(keys, words.shape[:-1])

    def raw(self, words: int) -> "Keys":
        return Keys([Word(key, place) for key in self.elements for place in range(words)], (*self.shape, words))

    @property
    def is_constant(self) -> bool:
        keys = (each.key if isinstance(each, Word) else each for each in self.elements)
        return all(key.origin == "constant" for key in keys if isinstance(key, Key))

    def in_jax(self) -> Any:
        if not isinstance(self.elements[0], Key):
            words = [
                words_of(each.key.in_jax())[each.place] if isinstance(each, Word) else each for each in self.elements
            ]
            return np.array(words, np.uint32).reshape(self.shape)
        keys = [key.in_jax() for key in self.elements]
        return key_from(np.reshape([words_of(key) for key in keys], (*self.shape, -1)), jax.random.key_impl(keys[0]))


def _root(origin: Origin, words: tuple[int, ...], implementation: Any) -> Key:
    return Key(origin, lambda _: key_from(words, implementation))
