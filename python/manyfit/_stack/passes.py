"""Single passes through the network: predictions, and the open step."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._gpu import GpuArray, Origin
from .._gpu import array as gpu_arrays
from .._messages import InputError, notify
from .._trace.graphs import Network, side_by_side
from .._trace.listing import at_rows
from .._trace.nesting import unflatten
from .._trace.trace import Array, Kind, Shape, as_floats
from .data import DTYPES, Argument, to_array, to_numpy
from .held import Held
from .networks import Networks, names_of_inputs, rows_of

_MOST_KEPT = 64


class _Call(NamedTuple):
    network: Network
    x: Any
    rows: int
    own: list[bool]
    states: dict[str, Array]
    """Those that the pass changes, as it found them."""
    output_shape: Shape | None = None
    """If the input and the output are each one matrix of floats, reshaped."""
    origin: Origin | None = None
    """If the inputs came from a GPU. Then `x` is a GpuArray there."""


def _is_one_array(inputs: Sequence[Any]) -> bool:
    return len(inputs) == 1 and type(inputs[0]) is np.ndarray and inputs[0].dtype.kind == "f"


def _is_ragged(arguments: Sequence[Argument]) -> bool:
    return any(isinstance(each.parts, list) and len({part.shape for part in each.parts}) > 1 for each in arguments)


def _given_back(array: Any, kind: Kind, origin: Origin | None) -> Any:
    return origin.result(array, DTYPES[kind]) if origin else np.asarray(array, DTYPES[kind])


def _nested(network: Network, results: Sequence[Any], origin: Origin | None) -> Any:
    pairs = zip(results, network.outputs, strict=False)
    return unflatten(network.structure, (_given_back(each, part.kind, origin) for each, part in pairs))


def _packed(network: Network, arrays: Sequence[Any], own: Sequence[bool], rows: int, origin: Origin | None) -> Any:
    if not origin:
        return network.packed(arrays, own, rows)
    columns = [GpuArray.of(origin.gpu, each) for each in network.columns(arrays, own, rows)]
    height = rows if network.has_rows else 1
    x = side_by_side(columns, height, gpu_arrays) if columns else GpuArray.empty(origin.gpu, (height, 0))
    return x.astype(np.uint8 if x.dtype == np.uint8 else np.float32)


def _zeros(origin: Origin | None) -> Callable[..., Any]:
    return partial(GpuArray.zeros, origin.gpu) if origin else partial(np.zeros, dtype=np.float32)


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
        # Perceptrons read integers as floats, and a graph from C++ checks its own.
        return [Argument(given, name, self._held.members, not self._held.framework) for given, name in named]

    def _origin_of(self, arguments: Sequence[Argument]) -> Origin | None:
        origin = next((each.origin for each in arguments if each.origin), None)
        # Perceptrons have always answered JAX's arrays, wherever those lay, with NumPy's.
        return origin._replace(take=None) if origin and origin.is_jax and not self._held.framework else origin

    def _predicted(self, network: Network, x: Any, member: int | None) -> Any:
        if isinstance(x, GpuArray):
            return GpuArray(self._held.core.predict_on_gpu(network.compiled, x.core, member))
        return self._held.core.predict(network.compiled, x, member)

    def predict(self, inputs: Sequence[Any]) -> Any:
        call = None if self._networks.can_trace else self._as_before(inputs, False)
        if call is None:
            arguments = self.arguments(inputs)
            if _is_ragged(arguments):
                return self._predict_each(arguments)
            call = self._call_of(self._networks.find(arguments, False), inputs, arguments, False)
        found = self._predicted(call.network, call.x, None)
        if call.output_shape:
            return found.reshape(call.output_shape)
        return _nested(call.network, call.network.results(found, call.rows), call.origin)

    def _predict_each(self, arguments: Sequence[Argument]) -> list[Any]:
        """A graph for any rows is tried at the most and the fewest, and then serves all."""
        members, rows_in = range(self._held.members), partial(rows_of, arguments)
        most, fewest = (self._networks.find(arguments, False, end(members, key=rows_in)) for end in (max, min))
        networks: dict[tuple[Shape, ...], Network] = {}
        outputs, origin = [], self._origin_of(arguments)
        for member in members:
            arrays, rows = [each.of(member) for each in arguments], rows_in(member)
            shapes = tuple(array.shape for array in arrays)
            if shapes not in networks:
                fits = most is fewest and shapes == tuple(at_rows(part.shape, rows) for part in most.inputs)
                networks[shapes] = most if fits else self._networks.find(arguments, False, member)
            network = networks[shapes]
            x = _packed(network, arrays, [False] * len(arrays), rows, origin)
            found = network.results(self._predicted(network, x, member), rows)
            outputs.append(_nested(network, [each[0] for each in found], origin))
        return outputs

    def _as_before(self, inputs: Sequence[Any], training: bool) -> _Call | None:
        if not _is_one_array(inputs) or not (known := self._plain.get((training, inputs[0].shape))):
            return None
        return _Call(known.network, as_floats(inputs[0]).reshape(known.x.shape), *known[2:])

    def _call_of(self, network: Network, inputs: Sequence[Any], arguments: Sequence[Argument], training: bool) -> _Call:
        rows, own = rows_of(arguments), [each.is_own for each in arguments]
        keys = [self._held.keys[variable] for variable in network.updates]
        origin = self._origin_of(arguments)
        x = _packed(network, [each.stacked() for each in arguments], own, rows, origin)
        states = {key: self._held.core.latest(key) for key in keys}
        call = _Call(network, as_floats(x) if training and not origin else x, rows, own, states, origin=origin)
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
        network, x = call.network, call.x
        if call.origin:
            found: Any = GpuArray(core.forward_on_gpu(network.compiled, x.core))
        else:
            found = np.empty((self._held.members, x.shape[-2], network.width), np.float32)
            core.forward(network.compiled, x, found)
        kept = _Call(network, x.copy(), *call[2:])  # the caller may fill that array anew
        outputs = found.reshape(call.output_shape) if call.output_shape else self._take_results(call, found)
        self._last, self._waiting, self._is_ambiguous = kept, self._waiting + 1, False
        return outputs

    def _take_results(self, call: _Call, found: Any) -> Any:
        """The states change last, so that a call that runs out of memory can be repeated."""
        results = call.network.results(found, call.rows)
        outputs = _nested(call.network, results, call.origin)
        states = [as_floats(each.numpy() if call.origin else each) for each in results[len(call.network.outputs) :]]
        for key, values in zip(call.states, states, strict=True):
            self._held.core.set_latest(key, values)
        return outputs

    def backward(self, gradient: Any, x: Any, adds: bool) -> Any:
        user = "backward()" if adds else "input_gradient()"
        call = self._last if x is None else self._call(x if isinstance(x, tuple) else (x,))
        if call is None:
            raise InputError(f"{user} needs a forward() since the weights last changed.")
        dy = self._by_results(call, gradient)
        if adds and x is None and self._is_ambiguous:
            notify(
                "Several calls of forward() came before these of backward(), and each of these takes the last one's "
                "input. For an earlier one, give its input: backward(gradient, x=x1)."
            )
        if call.states:
            with self._states_of(call):
                by_x = self._pass_back(call, dy, adds)
        else:
            by_x = self._pass_back(call, dy, adds)
        if adds:
            self._waiting, self._is_ambiguous = 0, x is None and self._waiting > 1
        try:
            return self._by_inputs(call, by_x)
        except MemoryError as error:
            if adds:
                raise MemoryError(
                    f"{error} Only the gradient by the input is lacking. backward() has added to the weights' "
                    "gradients, so do not repeat it: input_gradient() gives the rest."
                ) from None
            raise

    def _pass_back(self, call: _Call, dy: Any, adds: bool) -> Any:
        """The gradient by x. On a GPU it is each member's, and on the host it has the shape of x."""
        core, compiled = self._held.core, call.network.compiled
        if call.origin:
            return GpuArray(core.backward_on_gpu(compiled, call.x.core, dy.core, adds))
        by_x = np.empty(call.x.shape, np.float32)
        core.backward(compiled, call.x, dy, by_x, adds)
        return by_x

    @contextmanager
    def _states_of(self, call: _Call) -> Iterator[None]:
        """The way back needs them as the way forward found them."""
        core = self._held.core
        now = {key: core.latest(key) for key in call.states}
        try:
            for key, values in call.states.items():
                core.set_latest(key, values)
            yield
        finally:
            for key, values in now.items():
                core.set_latest(key, values)

    def _by_results(self, call: _Call, gradient: Any) -> Any:
        network = call.network
        if type(gradient) is np.ndarray and gradient.shape == call.output_shape:
            return as_floats(gradient).reshape(self._held.members, call.rows, network.outputs[0].width)
        given = [gradient] if network.structure == "leaf" else _leaves_like(network.structure, gradient)
        take = to_array if call.origin else to_numpy
        arrays: list[Any] = [None if each is None else take(each, "The output's gradient") for each in given]
        for array, part in zip(arrays, network.outputs, strict=True):
            wanted = (self._held.members, *at_rows(part.shape, call.rows))
            if array is not None and array.shape != wanted:
                raise InputError(f"The output's gradient must have the shape {list(wanted)}, not {list(array.shape)}.")
        if all(each is None for each in arrays):
            raise InputError("The output's gradient is None. Give an array of the output's shape.")
        if call.origin:
            arrays = [None if each is None else GpuArray.of(call.origin.gpu, each) for each in arrays]
        return network.by_results(arrays, call.rows, _zeros(call.origin))

    def _by_inputs(self, call: _Call, by_x: Any) -> Any:
        if call.output_shape:
            return by_x.reshape(*by_x.shape[:-1], *call.network.inputs[0].shape[1:])
        found = call.network.by_inputs(by_x if by_x.ndim == 3 else by_x[None], call.rows)
        gradients: list[Any] = []
        for place, (part, is_own) in enumerate(zip(call.network.inputs, call.own, strict=True)):
            if part.kind != "real":
                gradients.append(None)
                continue
            shape = (self._held.members if is_own else 1, *at_rows(part.shape, call.rows))
            each = found[place] if place in found else _zeros(call.origin)(shape)
            gradients.append(_given_back(each if is_own else each.sum(0), "real", call.origin))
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
