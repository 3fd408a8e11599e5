"""Checks that the user's modules are one network with different weights, and reads those weights."""

import reprlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch.nn.utils import parametrize

from .._messages import InputError, notify
from .._trace.source import Members
from .._trace.trace import MAX_INTEGER, Array
from .attributes import HOOKS, Likeness, settings_of
from .source import TorchSource
from .tensors import kind_of

_EXAMPLE = "as in Stack.from_torch([Net() for _ in range(100)])"
_ONE_NETWORK = "The members of a stack share one architecture: make a stack for each."
_ABSENT = type("Absent", (), {"__repr__": lambda _: "absent"})()


def members_of(modules: Any) -> Members:
    listed = _listed(modules)
    first = _Member(listed[0], 0)
    first.check_importable()
    # Only the tensors are kept, since the collector would go through all else again and again.
    tensors = {name: [tensor] for name, tensor in first.tensors.items()}
    for number, module in enumerate(listed[1:], 1):
        member = _Member(module, number)
        member.check_like(first)
        for name, tensor in member.tensors.items():
            tensors[name].append(tensor)
    source = TorchSource(listed[0])
    if any(tensor.dtype is torch.float64 for tensor in first.tensors.values()):
        notify("The modules hold float64, but a stack keeps and trains its weights in float32.")
    return Members(source, len(listed), _values({each.name: tensors[each.name] for each in source.variables}))


def _listed(modules: Any) -> list[Any]:
    is_one = isinstance(modules, torch.nn.Module) and not isinstance(modules, torch.nn.ModuleList)
    if is_one or isinstance(modules, str | Mapping) or not isinstance(modules, Iterable):
        raise InputError(f"`modules` must be a list of modules, {_EXAMPLE}, and not one {type(modules).__name__}.")
    listed = list(modules)
    if not listed:
        raise InputError(f"`modules` is empty. Give a module for each member, {_EXAMPLE}.")
    for number, module in enumerate(listed):
        if not isinstance(module, torch.nn.Module):
            what = f"the class {module.__name__}" if isinstance(module, type) else f"a {type(module).__name__}"
            raise InputError(f"`modules[{number}]` is {what}, and not a torch.nn.Module. Give modules, {_EXAMPLE}.")
    return listed


def _values(tensors: dict[str, list[Any]]) -> Iterator[Array]:
    for name, members in tensors.items():
        with torch.no_grad():
            stacked = torch.stack([each.cpu() for each in members])
        if kind_of(stacked) == "integer" and np.abs(stacked.numpy()).max() > MAX_INTEGER:
            raise InputError(
                f"`{name}` holds an integer beyond {MAX_INTEGER:,}, which a stack cannot keep exactly. If it is the "
                "same for all members and never changes, make it a plain attribute."
            )
        yield stacked.to(torch.float32).numpy()


class _Member:
    def __init__(self, module: Any, number: int) -> None:
        self._root, self._name = module, f"`modules[{number}]`"
        self.parts: dict[str, Any] = {}
        """By prefix, such as "encoder.0.". Like the tensors, one with several names is listed under each."""
        self.tensors: dict[str, Any] = {}
        self._add("", module)
        for name, tensor in self.tensors.items():
            if isinstance(tensor, torch.nn.parameter.UninitializedTensorMixin):
                raise InputError(
                    f"`{name}` of {self._name} is lazy, and has no shape yet. Call each module once on a batch first."
                )

    def _add(self, prefix: str, module: Any) -> None:
        if isinstance(module, torch.jit.ScriptModule) or "_orig_mod" in module._modules:
            raise InputError(f"{self._name} is compiled. Give the module as it was before torch.compile or torch.jit.")
        self.parts[prefix] = module
        for held in (module._parameters, module._buffers):
            self.tensors.update((prefix + name, tensor) for name, tensor in held.items() if tensor is not None)
        for name, child in module._modules.items():
            if child is not None:
                self._add(f"{prefix}{name}.", child)

    def check_importable(self) -> None:
        by_address: dict[int, tuple[str, Any]] = {}
        for name, tensor in self.tensors.items():
            if problem := _problem_with(tensor):
                raise InputError(f"`{name}` of {self._name} {problem}")
            other, its_tensor = by_address.setdefault(tensor.data_ptr(), (name, tensor))
            if its_tensor is not tensor and tensor.numel() and (tensor.requires_grad or its_tensor.requires_grad):
                raise InputError(
                    f"`{name}` and `{other}` of {self._name} are two tensors in the same memory. To tie them, assign "
                    "the parameter itself, or use one in `forward` for both. To part them, clone one."
                )

    def check_like(self, first: "_Member") -> None:
        counterparts: dict[int, Any] = {}
        for mine, theirs in ((self.parts, first.parts), (self.tensors, first.tensors)):
            if mine.keys() != theirs.keys():
                name = min(mine.keys() ^ theirs.keys())
                raise self._difference(f"`{name.rstrip('.')}`", *_presence(name in mine), _ONE_NETWORK)
            counterparts.update((id(each), theirs[name]) for name, each in mine.items())
        for prefix, part in self.parts.items():
            ours, other = _class_of(part), _class_of(first.parts[prefix])
            if ours is not other:
                what = f"The class of `{prefix[:-1]}`" if prefix else "The class"
                raise self._difference(what, ours.__name__, other.__name__, _ONE_NETWORK)
        self._check_tensors_like(first)
        likeness = Likeness(counterparts)
        for prefix, part in self.parts.items():
            self._check_part_like(first, prefix, part, likeness)

    def _check_tensors_like(self, first: "_Member") -> None:
        own_names: dict[int, str] = {}
        first_names: dict[int, str] = {}
        for name, tensor in self.tensors.items():
            other = first.tensors[name]
            if tensor.shape != other.shape:
                raise self._difference(f"The shape of `{name}`", list(tensor.shape), list(other.shape), _ONE_NETWORK)
            if tensor.dtype is not other.dtype:
                raise self._difference(f"The type of `{name}`", tensor.dtype, other.dtype, "Convert one with `to`.")
            if tensor.requires_grad != other.requires_grad:
                way_out = "Freeze it in all members or in none."
                raise self._difference(f"`{name}.requires_grad`", tensor.requires_grad, other.requires_grad, way_out)
            ties = own_names.setdefault(id(tensor), name), first_names.setdefault(id(other), name)
            if ties[0] != ties[1]:
                ours, theirs = ("untied" if tie == name else f"tied to `{tie}`" for tie in ties)
                raise self._difference(f"`{name}`", ours, theirs, "Tie the same weights in all members.")

    def _check_part_like(self, first: "_Member", prefix: str, part: Any, likeness: Likeness) -> None:
        other = first.parts[prefix]
        trains = part.training or not self._root.training, other.training or not first._root.training
        if trains[0] != trains[1]:
            ours, theirs = ("in training mode" if each else "in evaluation mode" for each in trains)
            raise self._difference(f"`{prefix[:-1]}`", ours, theirs, "Call `train` or `eval` alike on all members.")
        mine, its = settings_of(part), settings_of(other)
        for name in mine | its:
            a, b = mine.get(name, _ABSENT), its.get(name, _ABSENT)
            if a is not b and not likeness.same(a, b):
                if name in HOOKS:
                    owner = f"`{prefix[:-1]}`" if prefix else "the module"
                    raise InputError(
                        f"The hooks on {owner} differ between {self._name} and `modules[0]`, or hold different values, "
                        "but all members run the same code. Give all the same hooks, and let a hook read what differs "
                        "from a buffer of the module that it is given."
                    )
                way_out = (
                    "All members run the same code, so only their parameters and buffers may differ. Keep a number or "
                    f"tensor that differs in a buffer, as in self.register_buffer({name!r}, torch.tensor(...)), and "
                    "layers in an nn.ModuleList."
                )
                ours, theirs = reprlib.repr(a), reprlib.repr(b)
                theirs = "another" if theirs == ours else theirs
                raise self._difference(f"The attribute `{prefix}{name}`", ours, theirs, way_out)

    def _difference(self, what: str, ours: Any, theirs: Any, way_out: str) -> InputError:
        return InputError(f"{what} is {ours} in {self._name}, but {theirs} in `modules[0]`. {way_out}")


def _presence(is_ours: bool) -> tuple[str, str]:
    return ("present", "absent") if is_ours else ("absent", "present")


def _class_of(module: Any) -> Any:
    """A parametrization gives each module a class of its own."""
    has_own = "parametrizations" in module._modules
    return parametrize.type_before_parametrizations(module) if has_own else type(module)


def _problem_with(tensor: Any) -> str | None:
    if tensor.dtype.is_complex:
        return "is complex. Keep its real and imaginary parts as two tensors."
    if tensor.layout is not torch.strided:
        return "is sparse. Convert it with `to_dense`."
    if tensor.is_meta:
        return "is on the meta device, and has no values. Make the modules on the CPU."
    if tensor._backward_hooks:
        return "has a hook on its gradient, which a stack would not run. Use a torch.autograd.Function in `forward`."
    return None
