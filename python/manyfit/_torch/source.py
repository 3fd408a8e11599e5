"""One module, which stands for all members: it is traced with a member's weights, and copied to give them back."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Integral
from typing import Any

import torch

from .._messages import InputError
from .._trace import nesting
from .._trace.source import Sample
from .._trace.trace import Array, Trace, Variable
from .copies import copy_module, like, plain_tensors
from .run import Run, named_tensors
from .tensors import from_array, kind_of


class TorchSource:
    framework = "PyTorch"

    def __init__(self, module: Any) -> None:
        tensors, plain = named_tensors(module), plain_tensors(module)
        self.gpu: int | None = next((each.get_device() for each in tensors.values() if each.is_cuda), None)
        """That the module was on."""
        moved = [*tensors.values(), *(each for each in plain.values() if each.grad_fn or not each.is_cpu)]
        own = {id(each): like(each, each.detach().to("cpu", copy=True)) for each in moved}
        try:
            self._module = copy_module(module, own)
        except (TypeError, RuntimeError) as error:
            raise InputError(
                f"A stack keeps a copy of one module, but `copy.deepcopy` fails on {type(module).__name__}: {error}. "
                "Keep that attribute outside the module."
            ) from error
        self._derived = {name: own[id(each)] for name, each in plain.items() if each.grad_fn}
        """Attributes that were computed from parameters, as a forward pass may leave behind."""

        names: dict[int, list[str]] = {}
        for name, tensor in tensors.items():
            names.setdefault(id(tensor), []).append(name)
        self.variables = [
            Variable(name, tuple(tensor.shape), kind_of(tensor), _is_trained(tensor), tuple(aliases))
            for name, *aliases in names.values()
            if (tensor := tensors[name]).numel()
        ]

    def trace_loss(self, loss: Callable[..., Any], sample: Sample) -> Trace:
        call = _caller(loss, len(sample.arrays))

        def evaluate(model: Any, arrays: list[Any], step: Any) -> tuple[list[Any], Any]:
            return _scalars(call([model, *arrays], step))

        return self._run(sample).trace(evaluate, is_loss=True)

    def trace_network(self, sample: Sample) -> Trace:
        name = type(self._module).__name__
        if type(self._module).forward is torch.nn.Module.forward and "forward" not in vars(self._module):
            raise InputError(f"{name} has no `forward`, so it can only be trained. Call its parts on `to_modules()`.")
        if problem := _mismatch(self._module.forward, len(sample.arrays)):
            raise InputError(f"{name}.forward is given {_arrays(len(sample.arrays))}: {problem}.")

        def evaluate(model: Any, arrays: list[Any], _: Any) -> tuple[list[Any], Any]:
            outputs: list[Any] = []
            structure = nesting.flatten(model(*arrays), outputs)
            strays = [each for each in outputs if not isinstance(each, torch.Tensor) or not each.numel()]
            if strays or not outputs:
                raise InputError(
                    f"{name}.forward must return tensors, alone or in tuples, lists and dicts, but it returns "
                    f"{_described(strays[0] if strays else None)}."
                )
            return outputs, structure

        return self._run(sample).trace(evaluate, is_loss=False)

    @property
    def classes(self) -> list[type]:
        return list(dict.fromkeys(type(each) for each in self._module.modules()))

    def by_position(self, inputs: Sequence[Any], keywords: Mapping[str, Any]) -> tuple[Any, ...]:
        """The arguments of a call of `forward`, in the order in which a graph takes them."""
        name, signature = f"{type(self._module).__name__}.forward", _signature(self._module)
        if problem := _mismatch(self._module, len(inputs), **keywords):
            raise InputError(f"{name} cannot take these arguments: {problem}.")
        parameters = dict(signature.parameters if signature else {})
        waiting = {k: v for k, v in keywords.items() if k not in parameters or not _is_default(v, parameters[k])}
        ordered = list(inputs)
        for parameter in list(parameters.values())[len(inputs) :]:
            if parameter.name not in waiting or parameter.kind is not parameter.POSITIONAL_OR_KEYWORD:
                break
            ordered.append(waiting.pop(parameter.name))
        if waiting:
            raise InputError(
                f"A stack gives {name} its inputs by position, with none left out, and so cannot give it "
                f"`{next(iter(waiting))}` here. Give the parameters before it too, or wrap the module in one whose "
                "`forward` takes just the inputs that you give."
            )
        return tuple(ordered)

    def give(self, values: Sequence[Array]) -> dict[str, Any]:
        tensors, count = named_tensors(self._module), len(values[0]) if values else 0
        given = {name: each.new_empty((count, *each.shape)) for name, each in tensors.items() if not each.numel()}
        for variable, value in zip(self.variables, values, strict=True):
            stacked = torch.from_numpy(value).to(tensors[variable.name].dtype)
            given |= dict.fromkeys((variable.name, *variable.aliases), stacked)
        return {name: given[name] for name in tensors}

    def modules(self, values: Sequence[Array]) -> list[Any]:
        tensors = named_tensors(self._module)
        pairs = [(tensors[variable.name], value) for variable, value in zip(self.variables, values, strict=True)]

        def member(number: int) -> Any:
            own = {id(old): like(old, from_array(value[number], old.dtype)) for old, value in pairs}
            return copy_module(self._module, own)

        return [member(number) for number in range(len(values[0]) if values else 0)]

    def _run(self, sample: Sample) -> Run:
        return Run(self._module, self.variables, self._derived, sample)


def _is_trained(tensor: Any) -> bool:
    return isinstance(tensor, torch.nn.Parameter) and bool(tensor.requires_grad)


def _arrays(count: int) -> str:
    return f"{count} array{'s' * (count != 1)}"


def _described(thing: Any) -> str:
    if isinstance(thing, torch.Tensor):
        return f"a tensor of shape {list(thing.shape)}"
    return "None" if thing is None else f"a {type(thing).__name__}"


def _signature(function: Callable[..., Any]) -> inspect.Signature | None:
    try:
        return inspect.signature(function.forward if isinstance(function, torch.nn.Module) else function)
    except ValueError:  # a built-in function may have none
        return None


def _is_default(value: Any, parameter: inspect.Parameter) -> bool:
    is_plain = isinstance(value, int | float | str | None) and type(value) is type(parameter.default)
    return is_plain and bool(value == parameter.default)


def _mismatch(function: Callable[..., Any], count: int, /, **keywords: Any) -> str | None:
    """Why it cannot be called with so many arguments."""
    signature = _signature(function)
    try:
        _ = signature and signature.bind(*[None] * count, **keywords)
    except TypeError as error:
        return f"{error}. Its parameters are ({', '.join(signature.parameters if signature else ())})"
    return None


def _caller(loss: Callable[..., Any], arrays: int) -> Callable[[list[Any], Any], Any]:
    """Calls the loss with the model and the batch, and with the step if it asks for that."""
    if getattr(loss, "__module__", None) in ("torch.nn.functional", "torch.nn.modules.loss"):
        raise InputError(
            "`loss` compares outputs with targets, but a stack's loss is given the model and a batch. Wrap it, as in "
            "lambda model, x, y: criterion(model(x), y)."
        )
    signature = _signature(loss)
    names = list(signature.parameters) if signature else []
    takes_step = "step" in names and not (isinstance(loss, partial) and "step" in loss.keywords)
    default = signature.parameters["step"].default if takes_step and signature else None
    if default is not inspect.Parameter.empty and not isinstance(default, Integral | torch.Tensor | None):
        raise InputError(
            f"`loss` has a parameter `step` with the default {default!r}, but a parameter of that name is given the "
            "number of the step. If it means something else, rename it. Otherwise leave out the default."
        )
    is_keyword = takes_step and signature and signature.parameters["step"].kind is inspect.Parameter.KEYWORD_ONLY
    place = names.index("step") if takes_step and not is_keyword and names.index("step") <= arrays + 1 else None
    keywords = ["step"] * (takes_step and place is None)
    if problem := _mismatch(loss, 1 + arrays + (place is not None), **dict.fromkeys(keywords)):
        raise InputError(f"`loss` is given the model and {_arrays(arrays)} of data: {problem}.")

    def call(arguments: list[Any], step: Any) -> Any:
        if place is not None:
            arguments.insert(place, step)
        return loss(*arguments, **dict.fromkeys(keywords, step))

    return call


def _scalars(returned: Any) -> tuple[list[Any], list[str]]:
    """The loss and its recorded values, and their names."""
    is_pair = isinstance(returned, tuple | list) and len(returned) == 2 and isinstance(returned[1], dict)
    loss, recorded = returned if is_pair else (returned, {})
    if not isinstance(loss, torch.Tensor):
        raise InputError(
            "`loss` must return a tensor with one element, or that and a dict of values to record, but it returns "
            f"{_described(loss)}."
        )
    if loss.numel() != 1:
        raise InputError(f"`loss` must return one number, but it returns {_described(loss)}. Take its mean or sum.")
    if not loss.dtype.is_floating_point:
        raise InputError(f"`loss` must return a real number, which has a gradient, but it returns {loss.dtype}.")
    values = [torch.tensor(each) if isinstance(each, int | float) else each for each in recorded.values()]
    for name, value in zip(recorded, values, strict=True):
        if not isinstance(name, str):
            raise InputError(f"The names of the values that `loss` records must be strings, and not {name!r}.")
        if not isinstance(value, torch.Tensor) or value.numel() != 1:
            raise InputError(f"`loss` can record single numbers only, but {name!r} is {_described(value)}.")
    return [each.reshape(()) for each in (loss, *(value.float() for value in values))], list(recorded)
