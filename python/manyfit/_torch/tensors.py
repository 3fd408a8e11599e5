"""Which Value each tensor holds. Tensors share memory and change in place, while a Value never changes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from .._trace import indexing, ops
from .._trace.trace import Array, Kind, Trace, Value
from .rules import Unsupported

View = Callable[[Value], Value]

_OUTSIDE = Unsupported(
    "changes a tensor from outside in place, which a stack would do once and not at each step",
    "Change a clone of it. If it is to last from step to step, make it a buffer of the module, with register_buffer.",
)


def kind_of(tensor: Any) -> Kind:
    return "real" if tensor.dtype.is_floating_point else "boolean" if tensor.dtype is torch.bool else "integer"


def to_array(tensor: Any) -> Array:
    """A copy in float32, int64 or bool."""
    dtype = {"real": torch.float32, "integer": torch.int64, "boolean": torch.bool}[kind_of(tensor)]
    return np.array(tensor.detach().to_dense().to("cpu", dtype).numpy(force=True))


def from_array(array: Any, dtype: Any) -> Any:
    """A copy."""
    return torch.from_numpy(np.array(array, order="C")).to(dtype)


def has_value(tensor: Any) -> bool:
    """Empty and complex tensors stay out of the trace."""
    return bool(tensor.numel()) and not tensor.dtype.is_complex


def is_plain(tensor: Any) -> bool:
    """`torch.func` wraps tensors, and the recorder sees only what is inside."""
    return not torch._C._functorch.is_functorch_wrapped_tensor(tensor)


@dataclass(slots=True)
class _Memory:
    value: Value
    protection: Unsupported | None
    """Why it must not change."""
    owner: int
    """The family whose derivative `value` has."""


@dataclass(slots=True)
class _Alias:
    tensor: Any
    """Held so that no other tensor gets its id or its address."""
    memory: _Memory
    family: int
    """Views share a history in autograd. `detach` starts a new one in the same memory."""
    views: tuple[View, ...]
    """They lead from the memory's value to the tensor's."""
    value: Value
    made_of: Value
    """What the memory held when `value` was right."""


class Tensors:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._aliases: dict[int, _Alias] = {}
        self._by_address: dict[int, list[_Alias]] = {}
        self.unreadable: dict[int, Unsupported] = {}
        """By id, with the reason."""

    def bind(self, tensor: Any, value: Value, protection: Unsupported | None = None) -> None:
        """For a tensor with memory of its own."""
        self._add(_Alias(tensor, _Memory(value, protection, id(tensor)), id(tensor), (), value, value))

    def bind_constant(self, tensor: Any, protection: Unsupported | None = None) -> None:
        if not has_value(tensor):
            return
        array = to_array(tensor)
        counts = array.dtype.kind == "i" and array.size > 1 and np.array_equal(array, np.arange(array.size))
        # As in `x[range(len(x)), y]`, where an array would tie the trace to this count of rows.
        self.bind(
            tensor, ops.arange(self._trace, array.size) if counts else ops.constant(self._trace, array), protection
        )

    def bind_view(self, tensor: Any, base: Any, view: View, value: Value) -> None:
        of = self._find(base)
        self._add(_Alias(tensor, of.memory, of.family, (*of.views, view), value, of.memory.value))

    def bind_detached(self, tensor: Any, base: Any) -> None:
        """The value keeps its derivative, since autograd hands its saved tensors back this way. Whether a gradient
        passes is decided where the tensor is used."""
        self._add(replace(self._find(base), tensor=tensor, family=id(tensor)))

    def clear(self) -> None:
        self._aliases.clear()
        self._by_address.clear()

    def __iter__(self) -> Iterator[Any]:
        """The latest first."""
        return (alias.tensor for alias in reversed(list(self._aliases.values())))

    def is_from_outside(self, tensor: Any) -> bool:
        return self._find(tensor).memory.protection is _OUTSIDE

    def varies(self, tensor: Any) -> bool:
        return has_value(tensor) and self.read(tensor).varies

    def read(self, tensor: Any) -> Value:
        alias = self._find(tensor)
        if alias.made_of is not alias.memory.value:
            alias.value, alias.made_of = _through(alias.views, alias.memory.value), alias.memory.value
        return alias.value

    def set_derivative(self, tensor: Any, value: Value) -> None:
        """`value` has the numbers that the tensor has."""
        alias = self._find(tensor)
        if not alias.views and alias.memory.owner == alias.family:
            alias.memory.value = value
        alias.value, alias.made_of = value, alias.memory.value

    def protect(self, tensor: Any, reason: Unsupported) -> None:
        self._find(tensor).memory.protection = reason

    def check_writable(self, tensor: Any) -> None:
        if protection := self._find(tensor).memory.protection:
            raise Unsupported(*protection.args)

    def write(self, tensor: Any, value: Value, is_seen: bool) -> None:
        """`is_seen` says whether autograd is recording. It goes on differentiating the old value after a change that
        it did not see, as under `no_grad` or through `.data`."""
        alias = self._find(tensor)
        memory, old = alias.memory, alias.memory.value
        if is_seen and memory.owner == alias.family:
            memory.value = _written(old, alias.views, value)
        elif is_seen and value.differentiable:
            memory.value, memory.owner = _written(ops.stop_gradient(old), alias.views, value), alias.family
        else:
            memory.value = with_derivative_of(old, _written(old, alias.views, value))

    def _add(self, alias: _Alias) -> None:
        self._aliases[id(alias.tensor)] = alias
        if alias.tensor.layout is torch.strided:
            self._by_address.setdefault(alias.tensor.data_ptr(), []).append(alias)

    def _find(self, tensor: Any) -> _Alias:
        if id(tensor) not in self._aliases:
            if reason := self.unreadable.get(id(tensor)):
                raise Unsupported(*reason.args)
            if twin := self._twin(tensor):
                self._add(replace(twin, tensor=tensor, family=id(tensor)))
            else:
                self.bind_constant(tensor, _OUTSIDE)
        return self._aliases[id(tensor)]

    def _twin(self, tensor: Any) -> _Alias | None:
        """PyTorch makes some aliases without an operator, as in `nn.Parameter(x)`."""
        if tensor.layout is not torch.strided or not tensor.data_ptr():
            return None
        layout = tensor.dtype, tensor.shape, tensor.stride()
        near = reversed(self._by_address.get(tensor.data_ptr(), []))
        return next((a for a in near if (a.tensor.dtype, a.tensor.shape, a.tensor.stride()) == layout), None)


def with_derivative_of(old: Value, new: Value) -> Value:
    if not old.differentiable:
        return ops.stop_gradient(new)
    dy = ops.cotangent(ops.stop_gradient(new))
    return ops.with_gradient(dy, [(old, dy)])


def _through(views: tuple[View, ...], value: Value) -> Value:
    for view in views:
        value = view(value)
    return value


def _written(whole: Value, views: tuple[View, ...], part: Value) -> Value:
    """`whole` after `part` is written through the views. These are read off what they make of a blank, which no
    shortcut in `ops` can see through."""
    blank = Value(whole.trace, "blank", (), whole.shape, whole.kind)

    def before(step: Value) -> Value:
        if step is blank:
            return whole
        operands = (before(step.operands[0]), *step.operands[1:])
        return Value(step.trace, step.op, operands, step.shape, step.kind, step.attribute)

    step = _through(views, blank)
    while step is not blank:
        source = step.operands[0]
        if step.op == "transpose":
            part = indexing.unpermute(part, step.attribute)
        elif step.op == "slice":
            axis, start = step.attribute
            part = indexing.with_slice(before(source), axis, start, part)
        elif step.op == "windows":
            (axis, taps, stride, _), windows, part = step.attribute, part, before(source)
            for tap in range(taps):
                part = indexing.with_slice(part, axis, tap, indexing.select(windows, axis + 1, tap), stride)
        elif step.op == "gather":
            part = indexing.put_along_axis(before(source), step.operands[1], step.attribute, part)
        elif step.size == source.size:
            part = ops.reshape(part, source.shape)
        else:
            raise Unsupported("writes to an expanded tensor, whose elements share memory", "Write to a clone of it.")
        step = source
    return part
