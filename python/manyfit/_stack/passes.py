"""Single passes through the network: predictions, and the open step."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._messages import InputError, notify
from .._trace.graphs import Network
from .._trace.listing import at_rows
from .._trace.nesting import unflatten
from .._trace.trace import Array, Shape, as_floats, as_input
from .data import DTYPES, Argument, to_numpy
from .held import Held
from .networks import Networks, names_of_inputs, rows_of

_MOST_KEPT = 64


class _Call(NamedTuple):
    network: Network
    x: Array
    rows: int
    own: list[bool]
    states: dict[str, Array]
    """Those that the pass changes, as it found them."""
    output_shape: Shape | None = None
    """If the input and the output are each one matrix of floats, reshaped."""


def _is_one_array(inputs: Sequence[Any]) -> bool:
    return len(inputs) == 1 and type(inputs[0]) is np.ndarray and inputs[0].dtype.kind == "f"


def _is_ragged(arguments: Sequence[Argument]) -> bool:
    return any(isinstance(each.parts, list) and len({part.shape for part in each.parts}) > 1 for each in arguments)


def _nested(network: Network, results: Sequence[Array]) -> Any:
    pairs = zip(results, network.outputs, strict=False)
    return unflatten(network.structure, (np.asarray(each, DTYPES[part.kind]) for each, part in pairs))


class Passes:
    """Its callers have their turn."""

    def __init__(self, held: Held, networks: Networks) -> None:
        self._held, self._networks = held, networks
        self._last: _Call | None = None
        self._waiting = 0
        """Calls of forward since the last of backward."""
        self._is_ambiguous = False
        self._plain: dict[tuple[bool, Shape], _Call] = {}
        """Calls of one matrix each way, by mode and shape. A small network runs in less time than `_call` takes."""

    def forget_graphs(self) -> None:
        self._networks.forget()
        self._plain.clear()

    def forget(self) -> None:
        """For when the weights have changed."""
        self._last, self._waiting, self._is_ambiguous = None, 0, False

    def arguments(self, inputs: Sequence[Any]) -> list[Argument]:
        named = zip(self._networks.marked(inputs), names_of_inputs(len(inputs)), strict=True)
        return [Argument(given, name, self._held.members) for given, name in named]

    def predict(self, inputs: Sequence[Any]) -> Any:
        call = None if self._networks.can_trace else self._as_before(inputs, False)
        if call is None:
            arguments = self.arguments(inputs)
            if _is_ragged(arguments):
                return self._predict_each(arguments)
            call = self._call_of(self._networks.find(arguments, False), inputs, arguments, False)
        found = self._held.core.predict(call.network.compiled, call.x, None)
        if call.output_shape:
            return found.reshape(call.output_shape)
        return _nested(call.network, call.network.results(found, call.rows))

    def _predict_each(self, arguments: Sequence[Argument]) -> list[Any]:
        """A graph for any rows is tried at the most and the fewest, and then serves all."""
        members, rows_in = range(self._held.members), partial(rows_of, arguments)
        most, fewest = (self._networks.find(arguments, False, end(members, key=rows_in)) for end in (max, min))
        networks: dict[tuple[Shape, ...], Network] = {}
        outputs = []
        for member in members:
            arrays, rows = [as_input(each.of(member)) for each in arguments], rows_in(member)
            shapes = tuple(array.shape for array in arrays)
            if shapes not in networks:
                fits = most is fewest and shapes == tuple(at_rows(part.shape, rows) for part in most.inputs)
                networks[shapes] = most if fits else self._networks.find(arguments, False, member)
            network = networks[shapes]
            x = network.packed(arrays, [False] * len(arrays), rows)
            found = network.results(self._held.core.predict(network.compiled, x, member), rows)
            outputs.append(_nested(network, [each[0] for each in found]))
        return outputs

    def _as_before(self, inputs: Sequence[Any], training: bool) -> _Call | None:
        if not _is_one_array(inputs) or not (known := self._plain.get((training, inputs[0].shape))):
            return None
        return _Call(known.network, as_floats(inputs[0]).reshape(known.x.shape), *known[2:])

    def _call_of(self, network: Network, inputs: Sequence[Any], arguments: Sequence[Argument], training: bool) -> _Call:
        rows, own = rows_of(arguments), [each.is_own for each in arguments]
        keys = [self._held.keys[variable] for variable in network.updates]
        x = network.packed([each.stacked() for each in arguments], own, rows)
        call = _Call(
            network, as_floats(x) if training else x, rows, own, {key: self._held.core.latest(key) for key in keys}
        )
        output = network.outputs[0]
        is_plain = network.structure == "leaf" and output.has_rows and output.kind == "real" and not keys
        if is_plain and network.read and _is_one_array(inputs):
            call = call._replace(output_shape=(self._held.members, *at_rows(output.shape, rows)))
            if len(self._plain) >= _MOST_KEPT:
                self._plain.clear()
            self._plain[training, inputs[0].shape] = call._replace(x=np.broadcast_to(np.float32(0), x.shape))
        return call

    def _call(self, inputs: Sequence[Any]) -> _Call:
        if call := self._as_before(inputs, True):
            return call
        arguments = self.arguments(inputs)
        if _is_ragged(arguments):
            raise InputError("In a loop of your own, all members have equally many rows. Pad them, or use fit.")
        network = self._networks.kept([(each.of(0).shape, each.dtype) for each in arguments], True)
        return self._call_of(network or self._networks.find(arguments, True), inputs, arguments, True)

    def forward(self, inputs: Sequence[Any]) -> Any:
        core, call = self._held.core, self._call(inputs)
        found = core.forward(call.network.compiled, call.x, None)
        self._last = _Call(call.network, call.x.copy(), *call[2:])  # the caller may fill that array anew
        self._waiting, self._is_ambiguous = self._waiting + 1, False
        if call.output_shape:
            return found.reshape(call.output_shape)
        results = call.network.results(found, call.rows)
        for key, values in zip(call.states, results[len(call.network.outputs) :], strict=True):
            core.set_latest(key, as_floats(values))
        return _nested(call.network, results)

    def backward(self, gradient: Any, x: Any, adds: bool) -> Any:
        user = "backward()" if adds else "input_gradient()"
        call = self._last if x is None else self._call(x if isinstance(x, tuple) else (x,))
        if call is None:
            raise InputError(f"{user} needs a forward() since the weights last changed.")
        dy, core = self._by_results(call, gradient), self._held.core
        if adds and x is None and self._is_ambiguous:
            notify(
                "Several calls of forward() came before these of backward(), and each of these takes the last one's "
                "input. For an earlier one, give its input: backward(gradient, x=x1)."
            )
        with self._states_of(call) if call.states else nullcontext():
            if adds:
                by_x = core.backward(call.network.compiled, call.x, None, dy)
            else:
                by_x, _ = core.backward_apart(call.network.compiled, call.x, None, dy, True)
        if adds:
            self._waiting, self._is_ambiguous = 0, x is None and self._waiting > 1
        return self._by_inputs(call, by_x)

    @contextmanager
    def _states_of(self, call: _Call) -> Iterator[None]:
        """The way back runs the forward pass again."""
        core = self._held.core
        now = {key: core.latest(key) for key in call.states}
        try:
            for key, values in call.states.items():
                core.set_latest(key, values)
            yield
        finally:
            for key, values in now.items():
                core.set_latest(key, values)

    def _by_results(self, call: _Call, gradient: Any) -> Array:
        network = call.network
        if type(gradient) is np.ndarray and gradient.shape == call.output_shape:
            return as_floats(gradient).reshape(self._held.members, call.rows, network.outputs[0].width)
        given = [gradient] if network.structure == "leaf" else _leaves_like(network.structure, gradient)
        arrays = [None if each is None else to_numpy(each, "The output's gradient") for each in given]
        for array, part in zip(arrays, network.outputs, strict=True):
            wanted = (self._held.members, *at_rows(part.shape, call.rows))
            if array is not None and array.shape != wanted:
                raise InputError(f"The output's gradient must have the shape {list(wanted)}, not {list(array.shape)}.")
        if all(each is None for each in arrays):
            raise InputError("The output's gradient is None. Give an array of the output's shape.")
        return network.by_results(arrays, call.rows, partial(np.zeros, dtype=np.float32))

    def _by_inputs(self, call: _Call, by_x: Array) -> Any:
        if call.output_shape:
            shape = (call.rows, *call.network.inputs[0].shape[1:])
            return by_x.reshape(len(by_x), *shape) if call.own[0] else np.add.reduce(by_x).reshape(shape)
        found, gradients = call.network.by_inputs(by_x, call.rows), []
        for place, (part, is_own) in enumerate(zip(call.network.inputs, call.own, strict=True)):
            each = (
                found[place] if place in found else np.zeros((len(by_x), *at_rows(part.shape, call.rows)), np.float32)
            )
            gradients.append(None if part.kind != "real" else each if is_own else each.sum(0))
        return gradients[0] if len(gradients) == 1 else tuple(gradients)


def _leaves_like(structure: Any, nested: Any) -> list[Any]:
    """One for each output. None, or a key that is left out, stands for zeros."""
    if structure is None or structure == "leaf":
        return [nested] if structure else []
    ((kind, entries),) = structure.items()
    if nested is not None and not (isinstance(nested, dict) or len(nested) == len(entries)):
        raise InputError(f"The network's output is a {kind} of {len(entries)}, and so must its gradient be.")
    items = nested if isinstance(nested, dict) else dict(zip([key for key, _ in entries], nested or (), strict=False))
    if unknown := set(items) - {key for key, _ in entries}:
        raise InputError(f"The output's gradient has the key {unknown.pop()!r}, which the output lacks.")
    return [leaf for key, each in entries for leaf in _leaves_like(each, items.get(key))]
