"""Subscripts and shifts by a tensor without axes, as in `schedule[step]` or a random crop.

PyTorch would make a Python number of it, so the guard has them done by lookups.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch

from .._trace import ops
from .._trace.trace import Value
from .narrow import without_bytes
from .recorder import Recorder
from .rules import Unsupported
from .tensors import has_value, is_plain

_COPY = Unsupported(
    "changes a part that was cut out at a place that varies, of which a stack has only a copy",
    "Change a clone of it. To blank a patch, assign a number, as in x[..., top : top + 8, left : left + 8] = 0.",
)
_LENGTH = (
    "takes a slice whose length depends on the values of a tensor",
    "Give it a fixed length, as in x[..., start : start + 32], or keep the whole axis and multiply by a mask.",
)


def _axes_taken(part: Any) -> int:
    """By one part of a subscript."""
    if isinstance(part, torch.Tensor) and part.dtype is torch.bool:
        return int(part.ndim)
    return 0 if part is None or part is Ellipsis or isinstance(part, bool) else 1


def _with_axes(tensor: Any, key: Any) -> Iterator[tuple[int, Any]]:
    """The parts of a subscript, each with the axis that it begins at."""
    parts, axis = key if isinstance(key, tuple) else (key,), 0
    for part in parts:
        yield axis, part
        axis += tensor.ndim - sum(map(_axes_taken, parts)) if part is Ellipsis else _axes_taken(part)


def _without_number(x: Value) -> tuple[Value, float]:
    """x as something plus a number."""
    while x.op == "reshape":
        x = x.operands[0]
    for place in {"add": (1, 0), "subtract": (1,)}.get(x.op, ()):
        if (number := ops.number_in(x.operands[place])) is not None:
            rest, offset = _without_number(x.operands[1 - place])
            return rest, offset + (number if x.op == "add" else -number)
    return x, 0


def _are_same(a: Value, b: Value) -> bool:
    """As `corner[0]` is each time that it is written."""
    if a is b or a.op in ("uniform", "drawn") or (a.op, a.shape, a.kind) != (b.op, b.shape, b.kind):
        return a is b
    if a.op == "constant":
        return bool((a.attribute == b.attribute).all())
    return (
        a.attribute == b.attribute
        and len(a.operands) == len(b.operands)
        and all(map(_are_same, a.operands, b.operands))
    )


class Offsets:
    def __init__(self, recorder: Recorder, varies: Callable[[Any], bool]) -> None:
        self._tensors, self._varies = recorder.tensors, varies

    def _is_offset(self, number: Any) -> bool:
        is_one = isinstance(number, torch.Tensor) and number.numel() == 1
        return is_one and not number.is_floating_point() and number.dtype is not torch.bool and self._varies(number)

    def _moves(self, part: Any) -> bool:
        return isinstance(part, slice) and (self._is_offset(part.start) or self._is_offset(part.stop))

    def _places(self, part: slice) -> Any:
        """Of a slice whose two ends move together."""
        if not all(self._is_offset(each) and is_plain(each) for each in (part.start, part.stop)):
            raise Unsupported(*_LENGTH)
        (start, low), (stop, high) = (_without_number(self._tensors.read(each)) for each in (part.start, part.stop))
        if not _are_same(start, stop) or high <= low:
            raise Unsupported(*_LENGTH)
        return part.start.reshape(()) + torch.arange(0, int(high - low), part.step or 1)

    def _as_view(self, picked: Any) -> Any:
        if has_value(picked) and is_plain(picked):
            self._tensors.protect(picked, _COPY)
        return picked

    def get_item(self, func: Any, tensor: Any, key: Any) -> Any:
        key = without_bytes(tensor, key)
        picked, rest, is_view = tensor, [], True
        for axis, part in _with_axes(tensor, key):
            if self._moves(part):
                index, left = self._places(part), [slice(None)]
            elif self._is_offset(part) and not part.ndim:
                index, left = part, []
            else:
                rest.append(part)
                is_view &= isinstance(part, int | slice | None) or part is Ellipsis
                continue
            picked = torch.ops.aten.index(picked, [*[None] * (axis - tensor.ndim + picked.ndim), index])
            rest += left
        if picked is tensor:
            return func(tensor, key)
        return func(self._as_view(picked) if is_view else picked, tuple(rest))

    def set_item(self, func: Any, tensor: Any, key: Any, value: Any) -> Any:
        """A number goes under a mask, which also cuts a patch off at the edges as a slice does."""
        key = without_bytes(tensor, key)
        parts = list(_with_axes(tensor, key))
        if not any(self._moves(part) for _, part in parts):
            return func(tensor, key, value)
        is_basic = all(isinstance(part, int | slice) or part is Ellipsis for _, part in parts)
        is_number = not (isinstance(value, torch.Tensor) and value.ndim)
        if not (is_basic and is_number) or any(part.step for _, part in parts if self._moves(part)):
            raise Unsupported(
                "writes to a slice whose place depends on the values of a tensor",
                "Assign a single number to a plain slice, or choose with a mask: torch.where((places >= start) & "
                "(places < stop), new, x), where places is a torch.arange.",
            )
        mask = torch.ones((), dtype=torch.bool)
        for axis, part in parts:
            if self._moves(part):
                size = tensor.shape[axis]
                later = sum(isinstance(each, int) for other, each in parts if other > axis)
                places = torch.arange(size).view(-1, *[1] * (tensor.ndim - 1 - axis - later))
                low = _from_start(0 if part.start is None else part.start, size)
                high = _from_start(size if part.stop is None else part.stop, size)
                mask = mask & (places >= low) & (places < high)
        tensor[tuple(slice(None) if self._moves(part) else part for _, part in parts)].masked_fill_(mask, value)
        return None

    def narrow(self, func: Any, input: Any, dim: int, start: Any, length: int) -> Any:
        if not self._is_offset(start):
            return func(input, dim, start, length)
        places = _from_start(start, input.shape[dim]) + torch.arange(length)
        return self._as_view(input.index_select(dim, places))

    def roll(self, func: Any, input: Any, shifts: Any, dims: Any = ()) -> Any:
        each_shift, each_axis = (each if isinstance(each, list | tuple) else [each] for each in (shifts, dims))
        if not any(map(self._is_offset, each_shift)):
            return func(input, shifts, dims)
        x = input if each_axis else input.flatten()
        for shift, axis in zip(each_shift, each_axis or [0], strict=True):
            x = x.index_select(axis, (torch.arange(x.shape[axis]) - shift).flatten() % x.shape[axis])
        return x.view(input.shape)


def _from_start(place: Any, size: int) -> Any:
    """An end of a slice, which may count from the axis's end."""
    place = place.reshape(()) if isinstance(place, torch.Tensor) else place
    return place + size * (place < 0)
