"""Pytrees with the members first, as variables."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .._messages import InputError
from .._trace.trace import MAX_INTEGER, Array, Value, Variable
from .keys import Keys, is_key, key_from, words_of
from .rules import Item, kind_of_dtype

_HALF = 2**16


class Leaf(NamedTuple):
    """One array of a pytree. Floats cannot hold the 32-bit words of random keys, so a variable has their halves."""

    name: str
    shape: tuple[int, ...]
    """Of one member."""
    dtype: Any
    """None for typed keys."""
    is_numpy: bool
    is_trained: bool
    key_words: int = 0
    key_implementation: str | None = None

    @property
    def is_empty(self) -> bool:
        return 0 in self.shape

    def variable(self) -> Variable:
        if self.key_words:
            words = self.shape if self.dtype else (*self.shape, self.key_words)
            return Variable(self.name, (*words, 2), "integer", trained=False)
        return Variable(self.name, self.shape, kind_of_dtype(self.dtype), self.is_trained)

    def stored(self, array: Any) -> Array:
        if self.key_words:
            return np.stack(np.divmod(np.asarray(array) if self.dtype else words_of(array), _HALF), -1).astype(
                np.float32
            )
        numbers = np.asarray(array)
        if kind_of_dtype(self.dtype) == "integer" and not -MAX_INTEGER <= numbers.min() <= numbers.max() <= MAX_INTEGER:
            raise InputError(f"{self.name} has integers beyond {MAX_INTEGER:,}, which a stack cannot keep exactly.")
        return numbers.astype(np.float32, copy=False)

    def _words(self, stored: Array) -> Array:
        return stored[..., 0].astype(np.uint32) * _HALF + stored[..., 1].astype(np.uint32)

    def restored(self, stored: Array) -> Any:
        """As it was given, for any number of members."""
        if self.dtype is None:
            return key_from(self._words(stored), self.key_implementation)
        array = self._words(stored) if self.key_words else np.asarray(stored).astype(self.dtype)
        return array if self.is_numpy else jax.device_put(array)

    def argument(self, stored: Array) -> Any:
        """As the user's functions get it: in float32, as the engines compute."""
        is_real = self.dtype is not None and kind_of_dtype(self.dtype) == "real"
        return stored if is_real else self._replace(is_numpy=True).restored(stored)

    def item(self, variable: Value, stored: Array) -> Item:
        if not self.key_words:
            return variable
        keys = Keys.given("stored", self._words(stored), self.key_implementation)
        return keys.raw(self.key_words) if self.dtype else keys


def _is_array(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array | np.ndarray | np.generic)


def _name_of(entry: Any) -> str:
    return str(next((getattr(entry, field) for field in ("key", "name", "idx") if hasattr(entry, field)), entry))


def _nnx_paths(tree: Any, kind: str) -> set[Any]:
    """Those of the variables of Flax NNX that are of that class."""
    nnx = sys.modules.get("flax.nnx")
    if nnx is None:
        return set()
    nodes = jax.tree_util.tree_leaves_with_path(tree, is_leaf=lambda node: isinstance(node, nnx.Variable))
    return {path for path, node in nodes if isinstance(node, getattr(nnx, kind))}


def _flax_variables(tree: Any) -> dict[Any, bool]:
    """By its path, whether each variable of Flax NNX is trained: as there, only the Params, if there are any."""
    params = _nnx_paths(tree, "Param")
    return {path: path in params or not params for path in _nnx_paths(tree, "Variable")}


def in_evaluation(tree: Any) -> Any:
    """As `equinox.nn.inference_mode` makes it. That itself fails on a module with a method named `inference`."""
    if "equinox" not in sys.modules:
        return tree
    flag = (jax.tree_util.GetAttrKey("inference"),)
    return jax.tree_util.tree_map_with_path(
        lambda path, leaf: True if leaf is False and path[-1:] == flag else leaf, tree
    )


def _describe(name: str, array: Any, is_trained: bool) -> Leaf:
    if array.ndim == 0:
        raise InputError(f"{name} is a single number, but each array must have the members on its first axis.")
    leaf = Leaf(name, array.shape[1:], array.dtype, not isinstance(array, jax.Array), is_trained=False)
    if is_key(array):
        implementation = str(jax.random.key_impl(array))
        return leaf._replace(dtype=None, key_words=words_of(array).shape[-1], key_implementation=implementation)
    if array.dtype == np.uint32 and leaf.shape[-1:] == (2,):
        return leaf._replace(key_words=2)
    if not any(jnp.issubdtype(array.dtype, kind) for kind in (jnp.floating, jnp.integer, jnp.bool_)):
        raise InputError(
            f"{name} is of type {array.dtype}, but a stack keeps only real numbers, integers and booleans."
        )
    return leaf._replace(is_trained=is_trained and kind_of_dtype(array.dtype) == "real")


class Tree:
    """A pytree without its arrays. Its other leaves, such as the functions in an Equinox module, stay as they are."""

    def __init__(self, tree: Any, is_buffers: bool) -> None:
        found, self.structure = jax.tree_util.tree_flatten_with_path(tree)
        flax_variables, flax_statistics = _flax_variables(tree), _nnx_paths(tree, "BatchStat")
        self.statistics: set[str] = set()
        """The names of Flax's batch statistics."""
        self._nodes: list[Any] = []
        for path, node in found:
            own = path[:-1] if path[:-1] in flax_variables else path
            names = ["buffers"] * is_buffers + [_name_of(entry) for entry in own] or ["params"]
            is_statistic = "batch_stats" in names or own in flax_statistics
            if is_statistic:
                self.statistics.add(".".join(names))
            is_trained = not is_buffers and flax_variables.get(own, True) and not is_statistic
            self._nodes.append(_describe(".".join(names), node, is_trained) if _is_array(node) else node)
        self.leaves = [node for node in self._nodes if isinstance(node, Leaf) and not node.is_empty]
        """Those that are variables."""

    def arrays_of(self, tree: Any) -> list[Any]:
        """Of a pytree with this structure, one for each of `leaves`."""
        pairs = zip(self._nodes, self.structure.flatten_up_to(tree), strict=True)
        return [array for node, array in pairs if isinstance(node, Leaf) and not node.is_empty]

    def build(self, arrays: Iterator[Any], members: Sequence[int] = ()) -> Any:
        def fill(leaf: Leaf) -> Any:
            return np.zeros((*members, *leaf.shape), leaf.dtype) if leaf.is_empty else next(arrays)

        return self.structure.unflatten([fill(node) if isinstance(node, Leaf) else node for node in self._nodes])
