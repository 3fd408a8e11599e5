"""The members of a stack, as JAX has them."""

import io
import pickle
import pkgutil
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._messages import InputError, notify
from .._trace import nesting, ops
from .._trace.source import Members, Sample
from .._trace.trace import Array, Reference, Trace, Value
from . import signatures
from .fingerprint import fingerprint
from .indexing import guards_an_index
from .keys import Keys, key_from, quickly_compiled
from .lines import refusing_concrete_values
from .rules import Item
from .trees import Leaf, Tree, in_evaluation
from .walk import Walk

_KEY = np.array([0, 2027], np.uint32)
"""Of the one run that is compared with JAX."""

_Function = Callable[[Any, Sequence[Any], Mapping[str, Any]], tuple[list[Any], Any, Any]]
"""From the params, the arrays and what may be asked for by name, to the results, their structure and new buffers."""


def members_of(params: Any, apply: Callable[..., Any] | None, buffers: Any) -> Members:
    if apply is not None and not callable(apply):
        raise InputError(f"apply must be a function of the params and the inputs, and not a {type(apply).__name__}.")
    source = JaxSource(Tree(params, is_buffers=False), Tree(buffers, is_buffers=True), apply)
    if not any(leaf.is_trained for leaf in source.params.leaves):
        raise InputError("params has no array of real numbers to train. Give a pytree with the members first.")
    arrays = source.params.arrays_of(params) + source.buffers.arrays_of(buffers)
    ((count, _),) = Counter(map(len, arrays)).most_common(1)
    usual = next(leaf for leaf, array in zip(source.leaves, arrays, strict=True) if len(array) == count)
    for leaf, array in zip(source.leaves, arrays, strict=True):
        if len(array) != count:
            raise InputError(
                f"Each array must have the members on its first axis, but {leaf.name} has {len(array)} there and "
                f"{usual.name} has {count}. To make the members, use jax.vmap over their keys."
            )
    if not count:
        raise InputError("The arrays of params have no members on their first axis.")
    for name, times in Counter(leaf.name for leaf in source.leaves).items():
        if times > 1:
            raise InputError(f"{times} arrays have the name {name}, which must be one array's. Rename their keys.")
    if wide := [leaf.name for leaf in source.leaves if leaf.dtype is not None and leaf.dtype == np.float64]:
        others = f" and {len(wide) - 1} more are" if wide[1:] else " is"
        notify(f"{wide[0]}{others} in float64, but a stack keeps its weights in float32.")
    return Members(source, count, map(Leaf.stored, source.leaves, arrays))


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Modules hold globals that pickle cannot find or would copy, such as jax.nn.relu and Equinox's sentinels."""
        home = str(getattr(value, "__module__", ""))
        if not isinstance(value, type) and home.startswith(("jax.", "equinox.")):
            module = sys.modules[home] if home.startswith("equinox.") else jax.nn
            for name, candidate in vars(module).items():
                if candidate is value:
                    return pkgutil.resolve_name, (f"{module.__name__}:{name}",)
        return NotImplemented


def _pickled(value: Any) -> bytes:
    _Pickler(file := io.BytesIO()).dump(value)
    return file.getvalue()


class JaxSource:
    framework = "JAX"

    def __init__(self, params: Tree, buffers: Tree, apply: Callable[..., Any] | None) -> None:
        self.params, self.buffers, self.apply = params, buffers, apply
        self.leaves = params.leaves + buffers.leaves
        self.variables = [leaf.variable() for leaf in self.leaves]

    def __getstate__(self) -> bytes:
        try:
            return _pickled(vars(self))
        except (pickle.PicklingError, AttributeError, TypeError):
            return _pickled({**vars(self), "apply": None})

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))

    def __deepcopy__(self, _memo: Any) -> "JaxSource":
        """It never changes."""
        return self

    def give(self, values: Sequence[Array]) -> Any:
        return self.params.build(map(Leaf.restored, self.params.leaves, values), values[0].shape[:1])

    def give_buffers(self, values: Sequence[Array]) -> Any:
        """Takes the values of all variables, as `give` does."""
        own = values[len(self.params.leaves) :]
        return self.buffers.build(map(Leaf.restored, self.buffers.leaves, own), values[0].shape[:1])

    def trace_loss(self, loss: Callable[..., Any], sample: Sample) -> Trace:
        def run(params: Any, arrays: Sequence[Any], offered: Mapping[str, Any]) -> tuple[list[Any], Any, Any]:
            return _parts_of_loss(signatures.call(loss, "The loss", params, arrays, offered))

        trace = self._trace(run, sample, by_inputs=False)
        if self.apply is not None and (count := signatures.input_count(self.apply)) <= len(sample.arrays):
            trace.network_inputs = list(sample.arrays[:count])
        return trace

    def trace_network(self, sample: Sample) -> Trace:
        if self.apply is None:
            raise InputError("This stack has no function to predict with. Give one to from_jax, as apply.")

        def run(params: Any, arrays: Sequence[Any], offered: Mapping[str, Any]) -> tuple[list[Any], Any, Any]:
            nested, buffers = signatures.call_network(self.apply, params, arrays, offered)
            outputs: list[Any] = []
            structure = nesting.flatten(nested, outputs)
            wrong = [type(each).__name__ for each in outputs if not isinstance(each, jax.Array | np.ndarray)]
            if wrong or not outputs:
                raise InputError(
                    f"apply must return arrays, alone or in tuples and dicts, and not {[*wrong, None][0]}."
                )
            return outputs, structure, buffers

        return self._trace(run, sample, by_inputs=True)

    def _trace(self, function: _Function, sample: Sample, by_inputs: bool) -> Trace:
        trace = Trace(has_negative_data=sample.has_negative_data)
        trace.declare(self.variables, sample.arrays, by_inputs)

        def flat(arrays: Sequence[Any], step: Any, key: Any) -> tuple[list[Any], dict[int, Any]]:
            """Being a new function each time, it is never in JAX's cache."""
            remaining = iter(arrays)
            params, buffers = self.params.build(remaining), self.buffers.build(remaining)
            if not sample.training:
                params, buffers = in_evaluation((params, buffers))
            offered = {"step": step, "key": key, "train": sample.training, "buffers": buffers}
            results, trace.structure, new_buffers = function(params, list(remaining), offered)
            return results, self._updates(new_buffers) if sample.training and new_buffers is not None else {}

        arrays = [*map(Leaf.argument, self.leaves, sample.weights), *sample.arrays]
        counters = np.int32(sample.step), key_from(_KEY, "threefry2x32")
        with refusing_concrete_values():
            jaxpr, (results, updates) = jax.make_jaxpr(flat, return_shape=True)(arrays, *counters)

        operands = [*map(Leaf.item, self.leaves, trace.variables, sample.weights), *trace.inputs]

        if digest := fingerprint(Walk(trace, sample), jaxpr):
            trace.fingerprint = digest, repr(trace.structure), tuple(updates), sample.has_negative_data
            if trace.fingerprint in sample.seen:
                return trace

        def walked() -> Walk:
            walk = Walk(trace, sample)
            items = walk.run(jaxpr, [*operands, ops.step(trace), Keys.given("fresh", _KEY, "threefry2x32")])
            values = [_value_of(item) for item in items]
            trace.results = values[: len(results)]
            new_values = zip(sorted(updates), values[len(results) :], strict=True)
            trace.updates = {place: value for place, value in new_values if value is not trace.variables[place]}
            return walk

        if guards_an_index(walk := walked()):
            trace.has_negative_data = True  # so no index is trusted, and each is wrapped and bounded as in JAX
            walked()
        if sample.training and self.params.statistics:
            self._check_statistics(trace)
        trace.reference = partial(_reference, trace, flat, arrays, counters, walk.lacks_gradient, sample.is_retry)
        return trace

    def _check_statistics(self, trace: Trace) -> None:
        """Among the params they cannot change, which is right only if training normalises by them too."""
        needed = set(trace.needed())
        for leaf, variable in zip(self.params.leaves, trace.variables, strict=False):
            if leaf.name in self.params.statistics and variable not in needed:
                raise InputError(
                    f"{leaf.name} is among the params, where training neither uses nor updates it, so predictions "
                    "would be normalised by stale statistics. Give the batch statistics to from_jax as buffers, and "
                    'write a loss that takes buffers and returns their new value in its dict, as "buffers".'
                )

    def _updates(self, buffers: Any) -> dict[int, Any]:
        """By the places of their variables. Keys stay as they are, since the engines make all draws."""
        try:
            arrays = self.buffers.arrays_of(buffers)
        except (ValueError, TypeError):
            raise InputError(
                f'The "buffers" that the loss returns must have the structure of those given to from_jax, '
                f"{self.buffers.structure}, and not {jax.tree.structure(buffers)}."
            ) from None
        updates = {}
        for place, (leaf, array) in enumerate(zip(self.buffers.leaves, arrays, strict=True), len(self.params.leaves)):
            if jnp.shape(array) != leaf.shape:
                raise InputError(
                    f"The new value of {leaf.name} must have the shape {leaf.shape}, and not {jnp.shape(array)}."
                )
            if not leaf.key_words:
                updates[place] = jnp.asarray(
                    array, {"real": float, "integer": int, "boolean": bool}[self.variables[place].kind]
                )
        return updates


def _is_scalar(x: Any) -> bool:
    return isinstance(x, int | float) or (isinstance(x, jax.Array | np.ndarray | np.generic) and x.shape == ())


def _described(x: Any) -> str:
    return f"an array of shape {x.shape}" if hasattr(x, "shape") else "None" if x is None else f"a {type(x).__name__}"


def _parts_of_loss(returned: Any) -> tuple[list[Any], list[str], Any]:
    loss, extras = returned if isinstance(returned, tuple | list) and len(returned) == 2 else (returned, {})
    if not _is_scalar(loss):
        advice = " Take its mean." if hasattr(loss, "shape") else ""
        raise InputError(f"The loss must return a scalar, or a scalar and a dict, and not {_described(loss)}.{advice}")
    if not isinstance(extras, Mapping) or not all(isinstance(name, str) for name in extras):
        raise InputError(f"Beside the loss there may be a dict of scalars by name, but not {_described(extras)}.")
    recorded = {name: value for name, value in extras.items() if name != "buffers"}
    for name, value in recorded.items():
        if not _is_scalar(value):
            raise InputError(f"The recorded value {name!r} must be a scalar, and not {_described(value)}.")
    return [jnp.asarray(each, float) for each in (loss, *recorded.values())], list(recorded), extras.get("buffers")


def _value_of(item: Item) -> Value:
    if isinstance(item, Value):
        return item
    if isinstance(item, InputError):
        raise item
    found = "an array without elements" if item is None else "a random key or its bits"
    raise InputError(f"A result that is {found} cannot be imported.")


def _reference(
    trace: Trace,
    function: Callable[..., Any],
    arrays: Sequence[Any],
    counters: Sequence[Any],
    lacks_gradient: bool,
    eagerly: bool,
    cotangents: Sequence[Array | None],
) -> Reference:
    """JAX's own values and gradients, from the user's function and not from the jaxpr.

    Compiled, they come sooner. But XLA may compute a value twice and round it differently, and then the gradient of a
    maximum, which looks for an equal value, goes astray.
    """
    wanted = [value.differentiable for value in trace.variables + trace.inputs]
    seeds = {place: np.asarray(seed, np.float32) for place, seed in enumerate(cotangents) if seed is not None}
    seeds = {place: seed for place, seed in seeds.items() if trace.results[place].kind == "real"}

    def run(arrays: Sequence[Any], counters: Sequence[Any], seeds: dict[int, Any]) -> Any:
        def seeded_results(varied: dict[int, Any]) -> Any:
            results, updates = function([varied.get(place, array) for place, array in enumerate(arrays)], *counters)
            return {place: jnp.asarray(results[place], jnp.float32) for place in seeds}, (results, updates)

        varied = {place: array for place, array in enumerate(arrays) if wanted[place]}
        try:
            _, pull_back, (results, updates) = jax.vjp(seeded_results, varied, has_aux=True)
            (gradients,) = pull_back({place: seed.reshape(results[place].shape) for place, seed in seeds.items()})
        except (NotImplementedError, ValueError):
            if not lacks_gradient:
                raise
            results, updates = function(arrays, *counters)
            return results, [], updates
        return results, [gradients.get(place) for place in range(len(arrays))], updates

    with jax.default_matmul_precision("highest"):
        results, gradients, updates = jax.device_get(
            (run if eagerly else quickly_compiled(run))(arrays, counters, seeds)
        )
    return Reference(results, gradients, {place: updates[place] for place in trace.updates})
