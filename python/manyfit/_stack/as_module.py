"""A stack as one `torch.nn.Module`.

Its parameters are tensors of PyTorch's own, which each pass lends to an engine, on the CPU or on their GPU. The stack
takes them over before each of its other calls, and renews them after each that changes them. Views into the stack's
memory would not be contiguous, which fused optimizers take for granted.
"""

from collections.abc import Sequence
from functools import cache
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import nn

from .. import _core
from .._core import Reach
from .._gpu import GpuArray, Origin, from_dlpack
from .._gpu.array import fill
from .._messages import InputError
from .._torch.source import TorchSource
from .._trace.graphs import Network, side_by_side
from .._trace.nesting import unflatten
from .._trace.trace import Array
from .data import PerMember, to_array
from .held import Held

if TYPE_CHECKING:
    from .stack import Stack

_DTYPES = {"boolean": torch.bool, "integer": torch.int64, "real": torch.float32}
_NOTHING = np.empty(0, np.float32)


@cache
def _traced_type(dtype: Any) -> np.dtype[Any]:
    return np.dtype(np.float32 if dtype.is_floating_point else str(dtype).removeprefix("torch."))


def _floats(tensor: Any) -> Array:
    array: Array = (tensor if tensor.dtype is torch.float32 else tensor.float()).numpy(force=True)
    return array


def _on_gpu(tensor: Any, origin: Origin) -> GpuArray:
    return GpuArray.of(origin.gpu, to_array(tensor, "A tensor"))


class Weights:
    """The module's tensors, and their places in the stack."""

    def __init__(self, held: Held, module: nn.Module) -> None:
        self.held, self._module = held, module
        self.stretches = [(offset, tuple(shape)) for _, shape, _, offset in held.core.variables()]
        self._views = self.cut(held.core.share_weights())
        self._places = [self._add(variable, view) for variable, view in zip(held.variables, self._views, strict=True)]
        self.parts = list(module.named_modules())[1:]
        """They only hold tensors under their names, and never run."""

    def _add(self, variable: Any, values: Array) -> tuple[dict[str, Any], str]:
        tensor = torch.tensor(values, dtype=_DTYPES[variable.kind])
        tensor = nn.Parameter(tensor) if variable.trained else tensor
        for name in reversed((variable.name, *variable.aliases)):
            *path, last = name.split(".")
            owner = self._module
            # Straight into the tables, since a name of the user's may be an attribute of every module.
            for part in path:
                owner = owner._modules.setdefault(part, nn.Module())
            table = owner._parameters if variable.trained else owner._buffers
            table[last] = tensor
        return table, last

    def cut(self, vectors: Any) -> list[Any]:
        """[N, ...] for each variable, from a vector for each member."""
        return [vectors[:, at : at + prod(shape)].reshape(len(vectors), *shape) for at, shape in self.stretches]

    def tensors(self) -> list[Any]:
        return [table[name] for table, name in self._places]

    def packed(self, tensors: Sequence[Any], origin: Origin) -> GpuArray:
        """A vector for each member, on the tensors' GPU."""
        members, stretches = self.held.members, [(at, prod(shape)) for at, shape in self.stretches]
        vectors = GpuArray.empty(origin.gpu, (members, sum(size for _, size in stretches)))
        fill(
            (vectors[:, at : at + size], _on_gpu(tensor, origin).reshape(members, size))
            for (at, size), tensor in zip(stretches, tensors, strict=True)
        )
        return vectors

    def to_stack(self) -> None:
        for view, tensor in zip(self._views, self.tensors(), strict=True):
            view[...] = _floats(tensor)

    def from_stack(self) -> None:
        for tensor, view in zip(self.tensors(), self._views, strict=True):
            if not np.array_equal(_floats(tensor), view):  # a copy would void autograd's saved tensors
                with torch.no_grad():
                    tensor.copy_(torch.from_numpy(view))


class _Call:
    """One pass of a graph whose results have so many columns. `step` decides its random numbers."""

    def __init__(self, weights: Weights, compiled: _core.Compiled, width: int, step: int) -> None:
        self.weights, self.compiled, self.width, self.step = weights, compiled, width, step
        self.is_recorded = torch.is_grad_enabled()
        self._on_gpu: tuple[Origin, GpuArray] | None = None
        """The weights, from the way forward on."""
        self._on_host: tuple[list[Array], Array] | None = None
        """The weights and x, until the first way back."""

    def forward(self, x: Any, tensors: Sequence[Any], reach: Reach) -> Any:
        held, first = self.weights.held, tensors[0]
        if first.is_cuda and (array := from_dlpack(first)) is not None:
            origin = Origin.of(first, array.gpu)
            self._on_gpu = origin, self.weights.packed(tensors, origin)
            matrix = _on_gpu(x, origin).astype(np.float32)
            return origin.result(
                GpuArray(held.core.forward_with(self._on_gpu[1].core, self.compiled, matrix.core, self.step))
            )
        self._reach, self._on_host = reach, (arrays := list(map(_floats, tensors)), inputs := _floats(x))
        outputs = np.empty((held.members, inputs.shape[-2], self.width), np.float32)
        self._tape = held.core.forward_lent(arrays, self.compiled, inputs, self.step, reach, outputs)
        return torch.from_numpy(outputs) if first.is_cpu else torch.from_numpy(outputs).to(first.device)

    def backward(self, x: Any, dy: Any, tensors: Sequence[Any], wanted: Sequence[bool]) -> list[Any]:
        """The gradients by x and by each tensor, as far as they are `wanted`."""
        core = self.weights.held.core
        if self._on_gpu:
            origin, vectors = self._on_gpu
            matrix, dy = (_on_gpu(each, origin).astype(np.float32).core for each in (x, dy))
            on_gpu = core.backward_with(vectors.core, self.compiled, matrix, self.step, dy, wanted[0])
            by_x, by_weights = (origin.result(GpuArray(each)) for each in on_gpu)
            return self.apart(x, by_x, by_weights, wanted)
        (arrays, inputs), self._on_host = self._on_host or (list(map(_floats, tensors)), _floats(x)), None
        pairs = zip((inputs, *arrays), wanted, strict=True)
        found = [np.empty(each.shape, np.float32) if is_wanted else _NOTHING for each, is_wanted in pairs]
        by_weights = found[1:] if any(wanted[1:]) else []
        core.backward_lent(
            arrays, self.compiled, inputs, self.step, self._reach, self._tape, _floats(dy), found[0], by_weights
        )
        gradients = [None if each is _NOTHING else torch.from_numpy(each) for each in found]
        return gradients if dy.is_cpu else [None if each is None else each.to(dy.device) for each in gradients]

    def apart(self, x: Any, by_x: Any, by_weights: Any, wanted: Sequence[bool]) -> list[Any]:
        """The same from each member's gradient by x, and its vector, which may end after the trained variables."""
        by_tensors = [
            by_weights[:, at : at + prod(shape)].reshape(-1, *shape) if is_wanted else None
            for (at, shape), is_wanted in zip(self.weights.stretches, wanted[1:], strict=True)
        ]
        return [(by_x.sum(0) if x.ndim == 2 else by_x) if wanted[0] else None, *by_tensors]


class _Pass(torch.autograd.Function):
    """From a graph's matrix of inputs and all variables to its matrices of outputs."""

    @staticmethod
    def forward(ctx: Any, call: _Call, x: Any, *tensors: Any) -> Any:
        ctx.call, wanted = call, ctx.needs_input_grad
        ctx.save_for_backward(x, *tensors)
        reach = Reach.none if not (call.is_recorded and any(wanted)) else Reach.inputs if wanted[1] else Reach.weights
        with call.weights.held.turn:
            return call.forward(x, tensors, reach)

    @staticmethod
    def backward(ctx: Any, dy: Any) -> tuple[Any, ...]:
        call, (x, *tensors), wanted = ctx.call, ctx.saved_tensors, ctx.needs_input_grad[1:]
        if torch.is_grad_enabled():
            return None, *call.apart(x, *_differentiable_backward(call, x, dy, tensors), wanted)
        if wanted[0] and not any(_is_asked_for(node) for node, _ in ctx.next_functions[1:] if node):
            wanted = (True, *[False] * len(tensors))
        with call.weights.held.turn:
            return None, *call.backward(x, dy, tensors, wanted)


def _is_asked_for(node: Any) -> bool:
    """A critic's weights are not, in `autograd.grad(q, actions)` or `backward(inputs=...)`."""
    try:
        return bool(torch._C._will_engine_execute_node(node))
    except RuntimeError:  # for a leaf whose gradient `autograd.grad` is to return
        return True


def _differentiable_backward(call: _Call, x: Any, dy: Any, tensors: Sequence[Any]) -> tuple[Any, Any]:
    """The backward pass is a graph too, with everything in one row."""
    members, rows, _ = dy.shape
    given = torch.cat([x.expand(members, -1, -1).reshape(members, 1, -1), dy.reshape(members, 1, -1)], -1)
    width, compiled = x.shape[-1], call.compiled.backward_pass(rows)
    back = _Call(call.weights, compiled, compiled.output_shape()[1], call.step)
    found = _Pass.apply(back, given, *tensors)[:, 0]
    return found[:, : rows * width].reshape(members, rows, width), found[:, rows * width :]


def _beside(weight: Any, given: Any) -> Any:
    if given.is_cuda and not weight.is_cuda:
        raise InputError(
            f"An input is on a GPU, and the module on {weight.device}. Move it there with module.to(x.device), before "
            "you make its optimizer."
        )
    return given.to(weight.device) if weight.is_cuda else given


class StackModule(nn.Module):
    """All members at once. It takes [rows, ...] or `manyfit.per_member([N, rows, ...])`, and gives [N, rows, ...]."""

    def __init__(self, stack: "Stack") -> None:
        super().__init__()
        self._stack = stack
        self._weights = Weights(stack._held, self)
        source = stack._held.source
        if isinstance(source, TorchSource) and source.gpu is not None and source.gpu < torch.cuda.device_count():
            self.cuda(source.gpu)

    def _network(self, tensors: Sequence[Any], own: Sequence[bool]) -> Network:
        stack = self._stack
        shapes = [
            (tuple(each.shape[is_own:]), _traced_type(each.dtype)) for each, is_own in zip(tensors, own, strict=True)
        ]
        for each, is_own in zip(tensors, own, strict=True):
            if is_own and len(each) != stack.members:
                raise InputError(
                    f"An input is per_member data for {len(each)} members, and the stack has {stack.members}."
                )
        if network := stack._networks.kept(shapes, self.training):
            return network
        with stack._held, torch.inference_mode(False), torch.enable_grad():
            marked = [PerMember(each) if is_own else each for each, is_own in zip(tensors, own, strict=True)]
            return stack._networks.find(stack._passes.arguments(marked), self.training)

    def _check_parts(self) -> None:
        for name, part in self._weights.parts:
            if part.training != self.training:
                raise InputError(
                    f"`{name}` is in {'training' if part.training else 'evaluation'} mode and the whole module is not, "
                    "but a stack runs its network in one mode. Call `train` or `eval` on the whole. A part that is in "
                    "evaluation mode when Stack.from_torch gets the modules stays in it during training."
                )
            if part._forward_pre_hooks or part._forward_hooks or part._backward_pre_hooks or part._backward_hooks:
                raise InputError(
                    f"`{name}` has a hook, which would never run, since a stack runs its network as one graph. Remove "
                    "it. Return what you want to see from `forward`, or put hooks on the modules of `to_modules()`."
                )

    def _by_position(self, inputs: Sequence[Any], keywords: dict[str, Any]) -> Sequence[Any]:
        source = self._stack._held.source
        if not isinstance(source, TorchSource):
            raise InputError(
                f"This stack takes its inputs by position. Give `{next(iter(keywords))}` without its name."
            )
        return source.by_position(inputs, keywords)

    def _pass(self, network: Network, x: Any, variables: Sequence[Any]) -> Any:
        network = network if self.training else self._stack._networks.for_evaluation(network)
        step = int(torch.randint(2**48, ())) if network.draws else 0
        return _Pass.apply(_Call(self._weights, network.compiled, network.width, step), x, *variables)

    def forward(self, /, *inputs: Any, **keywords: Any) -> Any:
        self._check_parts()
        variables = self._weights.tensors()
        x: Any = inputs[0] if len(inputs) == 1 and not keywords else None
        # A small network runs in less time than the rest takes.
        if type(x) is torch.Tensor and x.dtype is torch.float32 and x.is_cpu and variables[0].is_cpu:
            network = self._stack._networks.kept([(x.shape, _traced_type(x.dtype))], self.training)
            if network and network.is_plain:
                return self._pass(network, x, variables)
        return self._forward_any(inputs, keywords, variables)

    def _forward_any(self, inputs: Sequence[Any], keywords: dict[str, Any], variables: Sequence[Any]) -> Any:
        marked = self._stack._networks.marked(self._by_position(inputs, keywords) if keywords else inputs)
        own = [isinstance(each, PerMember) for each in marked]
        values = [each.values if isinstance(each, PerMember) else each for each in marked]
        tensors = [
            torch.stack(list(each)) if is_own and isinstance(each, list | tuple) else torch.as_tensor(each)
            for each, is_own in zip(values, own, strict=True)
        ]
        tensors = [_beside(variables[0], each) for each in tensors]
        network = self._network(tensors, own)
        rows = (*tensors[0].shape[own[0] :], 1)[0] if network.has_rows else 1
        x = side_by_side(network.columns([each.float() for each in tensors], own, rows), rows, torch)

        found = [each.clone() if place in network.updates else each for place, each in enumerate(variables)]
        results = network.results(self._pass(network, x, found), rows)
        for place, value in zip(network.updates, results[len(network.outputs) :], strict=True):
            variables[place].copy_(value.detach())
        outputs = (each.to(_DTYPES[part.kind]) for each, part in zip(results, network.outputs, strict=False))
        return unflatten(network.structure, outputs)

    def extra_repr(self) -> str:
        return f"{self._stack.members} members"

    def __reduce_ex__(self, _protocol: Any) -> tuple[Any, ...]:
        """A copy has a stack of its own."""
        wanted = [each.requires_grad for each in self.parameters()]
        return _module_of, (self._stack, self.training, wanted, self._weights.tensors()[0].device)


def _module_of(stack: "Stack", training: bool, requires_grad: Sequence[bool], device: Any) -> nn.Module:
    module = stack.as_module().train(training).to(device)
    for parameter, wanted in zip(module.parameters(), requires_grad, strict=True):
        parameter.requires_grad_(wanted)
    return module
