"""Integers narrower than int64. Code is traced in the data's own types, but labels and indices may come in any."""

from collections.abc import Callable
from typing import Any

import torch

from .._messages import Error
from .._trace.integers import Range
from .tensors import is_plain

_NAMES = ("uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64")
NARROW = {getattr(torch, name): Range.of_type(name) for name in _NAMES}
WRAPPING = {dtype: limits for dtype, limits in NARROW.items() if dtype.itemsize <= 2}
"""The others reach beyond the integers that a stack keeps exact."""
_IN_PLACE = {"__setitem__", "__iadd__", "__isub__", "__imul__", "__itruediv__", "__ifloordiv__", "__imod__", "__ipow__"}


def _widened(nested: Any) -> Any:
    """The same object, if there is nothing to widen."""
    if isinstance(nested, torch.Tensor):
        return nested.long() if nested.dtype in NARROW else nested
    if type(nested) not in (list, tuple):
        return nested
    parts = [_widened(each) for each in nested]
    return nested if all(a is b for a, b in zip(parts, nested, strict=True)) else type(nested)(parts)


def call_again_widened(
    error: Exception, call: Callable[..., Any], name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """For a call that has failed, perhaps only for want of int64. Its first argument, which gives the result its type,
    is widened last, and never if it is written to."""
    if isinstance(error, Error) or "out" in kwargs:
        raise error
    first, rest, values = args[:1], args[1:], tuple(kwargs.values())
    wide_rest, wide_values = _widened(rest), _widened(values)
    firsts = [first] if wide_rest is not rest or wide_values is not values else []
    is_in_place = name in _IN_PLACE or (name.endswith("_") and not name.endswith("__")) or kwargs.get("inplace")
    if not is_in_place and (wide_first := _widened(first)) is not first:
        firsts.append(wide_first)
    for each in firsts:
        try:
            return call(*each, *wide_rest, **dict(zip(kwargs, wide_values, strict=True)))
        except Error:
            raise
        except (RuntimeError, IndexError) as later:
            error = later
    raise error


def without_bytes(tensor: Any, key: Any) -> Any:
    """In a subscript PyTorch takes uint8 for a mask. It is one here if it looks like one, and otherwise indices."""

    def converted(part: Any) -> Any:
        if not isinstance(part, torch.Tensor) or part.dtype is not torch.uint8:
            return part
        fits = part.ndim and any(tensor.shape[at : at + part.ndim] == part.shape for at in range(tensor.ndim))
        with torch._C._DisableTorchDispatch():
            is_mask = fits and is_plain(part) and not (part > 1).any()
        return part.bool() if is_mask else part.long()

    return tuple(map(converted, key)) if isinstance(key, tuple) else converted(key)
