"""Whether two members agree in all but their parameters and buffers. One trace serves both only if they do."""

import weakref
from collections.abc import Mapping
from functools import partial
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

_BOOKKEEPING = frozenset(vars(torch.nn.Module()))
HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
_ATOMS = (str, bytes, int, float, complex, np.generic, range, slice, set, frozenset, torch.dtype, torch.device)


def plain_attributes(module: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(module).items() if name not in _BOOKKEEPING}


def attributes_of(module: Any) -> dict[str, Any]:
    """With its hooks."""
    held, own = vars(module), plain_attributes(module)
    for name in HOOKS:
        if held[name]:
            own[name] = list(held[name].values())
    return own


def settings_of(module: Any) -> dict[str, Any]:
    """Without the weights that hooks such as `spectral_norm` and `prune` set before each call."""
    own = attributes_of(module)
    for hook in own.get("_forward_pre_hooks", ()):
        if type(hook).__module__.startswith("torch."):
            own.pop(getattr(hook, "name", None) or getattr(hook, "_tensor_name", ""), None)
    return own


class Likeness:
    def __init__(self, counterparts: Mapping[int, Any]) -> None:
        """From the ids of one member's modules and tensors to the other's."""
        self._counterparts = counterparts
        self._met: dict[tuple[int, int], Any] = {}

    def same(self, a: Any, b: Any) -> bool:
        if a is b:
            return True
        if id(a) in self._counterparts:
            return bool(self._counterparts[id(a)] is b)
        if isinstance(a, _ATOMS):
            return isinstance(b, _ATOMS) and bool(a == b or (a != a and b != b))
        if type(a) is not type(b) or isinstance(a, type | ModuleType):
            return False
        if isinstance(a, torch.Tensor):
            is_derived = a.grad_fn is not None and b.grad_fn is not None  # and so may not be read
            return is_derived or (a.dtype == b.dtype and a.shape == b.shape and _equal(a, b))
        if isinstance(a, np.ndarray) and a.dtype != object:
            return bool((a.dtype, a.shape, a.tobytes()) == (b.dtype, b.shape, b.tobytes()))
        if isinstance(a, list | tuple):
            return len(a) == len(b) and all(map(self.same, a, b))
        if (id(a), id(b)) in self._met:  # in a cycle
            return True
        self._met[id(a), id(b)] = a, b
        try:
            return self.same(_contents(a), _contents(b))
        except TypeError:  # it does not say what it holds
            return bool(a == b)


def _equal(a: Any, b: Any) -> bool:
    a, b = a.detach().to_dense().cpu(), b.detach().to_dense().cpu()
    return bool(torch.equal(a, b) or ((a == b) | ((a != a) & (b != b))).all())


def _contents(x: Any) -> Any:
    if isinstance(x, Mapping):
        return list(x.items())
    if isinstance(x, FunctionType):
        code = x.__code__  # Two lambdas on two lines may say the same.
        return (
            code.co_code,
            code.co_consts,
            code.co_names,
            x.__globals__,
            x.__defaults__,
            x.__kwdefaults__,
            x.__closure__,
        )
    if isinstance(x, CellType):
        return [] if x == CellType() else [x.cell_contents]
    if isinstance(x, MethodType):
        return x.__func__, x.__self__
    if isinstance(x, partial):
        return x.func, x.args, x.keywords
    if isinstance(x, weakref.ref):
        return x()
    if isinstance(x, torch.nn.Module):
        return x._parameters, x._buffers, x._modules, settings_of(x)
    return [list(each) if hasattr(each, "__next__") else each for each in x.__reduce_ex__(4)]
