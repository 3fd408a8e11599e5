"""Copies of a module that hold other weights."""

import copy
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from types import CellType, FunctionType
from typing import Any

import torch

from .attributes import attributes_of

_TABLES = (dict, OrderedDict, set)


def _held(value: Any) -> Iterator[Any]:
    """It, or what it holds if it is a container."""
    if isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _held(each)
    else:
        yield value


def plain_tensors(module: Any) -> dict[str, Any]:
    """Those among its attributes, by name."""
    return {
        f"{prefix}.{name}".lstrip(".") + f"[{place}]" * (each is not value): each
        for prefix, part in module.named_modules()
        for name, value in attributes_of(part).items()
        for place, each in enumerate(_held(value))
        if isinstance(each, torch.Tensor)
    }


def copy_module(module: Any, replacements: Mapping[int, Any]) -> Any:
    """A deep copy, in which the objects with these ids are replaced.

    `deepcopy` shares functions, so `self.f = lambda x: self.w * x` would go on reading the old module.
    """
    memo = dict(replacements)
    cells: list[tuple[CellType, CellType]] = []
    for part in module.modules():
        # Most of a module is empty tables of hooks, on which `deepcopy` is slow.
        memo.update((id(each), type(each)()) for each in vars(part).values() if type(each) in _TABLES and not each)
        for function in _held(list(attributes_of(part).values())):
            if isinstance(function, FunctionType) and function.__closure__ and id(function) not in memo:
                closure = tuple(CellType() for _ in function.__closure__)
                cells += zip(function.__closure__, closure, strict=True)
                memo[id(function)] = _with_closure(function, closure)
    copied = copy.deepcopy(module, memo)
    for old, new in cells:
        if old != CellType():  # which is empty
            new.cell_contents = memo.get(id(old.cell_contents), old.cell_contents)
    return copied


def _with_closure(function: FunctionType, closure: tuple[CellType, ...]) -> FunctionType:
    copied = FunctionType(function.__code__, function.__globals__, function.__name__, function.__defaults__, closure)
    copied.__kwdefaults__, copied.__qualname__ = function.__kwdefaults__, function.__qualname__
    vars(copied).update(vars(function))
    return copied


def like(tensor: Any, data: Any) -> Any:
    """`data` as a parameter or a buffer, whichever `tensor` is, with the attributes that the user gave it."""
    own = torch.nn.Parameter(data, tensor.requires_grad) if isinstance(tensor, torch.nn.Parameter) else data
    vars(own).update(vars(tensor))
    return own
