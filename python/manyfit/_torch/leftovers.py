"""What a run leaves in a module beside its parameters and buffers. A stack forgets it, so no later step may need it."""

from collections import deque
from collections.abc import Collection, Iterator
from types import ModuleType
from typing import Any, NamedTuple

import torch

from .._messages import InputError
from .._trace.trace import Trace, Value
from .attributes import plain_attributes
from .tensors import Tensors, has_value, is_plain, kind_of

_DEPTH = 4


class Held(NamedTuple):
    """An attribute, or something in it."""

    prefix: str
    attribute: str
    value: Any


def _within(name: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    yield name, value
    if not depth or isinstance(value, torch.Tensor | torch.nn.Module | ModuleType | type):
        return
    if isinstance(value, dict):
        inner = [(f"{name}[{key!r}]", each) for key, each in value.items()]
    elif isinstance(value, list | tuple | deque):
        inner = [(f"{name}[{place}]", each) for place, each in enumerate(value)]
    else:
        inner = [(f"{name}.{key}", each) for key, each in getattr(value, "__dict__", {}).items()]
    for each in inner:
        yield from _within(*each, depth - 1)


def held_by(model: Any, variables: Collection[str]) -> dict[str, Held]:
    """By name. A buffer that was None or empty at the start is not among the variables, and so is forgotten too."""
    return {
        name: Held(prefix, attribute, each)
        for prefix, part in model.named_modules()
        for attribute, value in (plain_attributes(part) | part._buffers).items()
        if (whole := f"{prefix}.{attribute}".lstrip(".")) not in variables
        for name, each in _within(whole, value, _DEPTH)
    }


def carries(name: str) -> InputError:
    return InputError(
        f"The attribute `{name}` carries something from one step to the next, but a stack runs the Python code only "
        "once. Keep it in a tensor of its final shape, with register_buffer, and fill that before the stack is made if "
        "it is set only once. For the number of the step, give the loss a parameter named `step`."
    )


class Leftovers:
    def __init__(self, model: Any, before: dict[str, Held], after: dict[str, Held]) -> None:
        self._model = model
        self.held = {k: each for k, each in after.items() if k not in before or before[k].value is not each.value}
        self._passing: dict[int, str] = {}
        self._marks: dict[Value, str] = {}

    def find_passing(self, tensors: Tensors, changing: Collection[Value], weights: list[Any]) -> None:
        """Notes the tensors that another step would have made otherwise, unlike a cached mask or table."""
        own = set(map(id, weights))
        for name, tensor in self._tensors():
            if id(tensor) not in own and id(tensor) not in tensors.unreadable:
                parts = Trace(results=[tensors.read(tensor)]).needed()
                if any(part.op in ("input", "step", "uniform") or part in changing for part in parts):
                    self._passing.setdefault(id(tensor), name)

    def hand_to(self, model: Any, tensors: Tensors, trace: Trace) -> None:
        """As the next step would find them. Those that pass become further inputs, so that any use of them shows."""
        for prefix, attribute in {each[:2] for each in self.held.values()}:
            old, new = self._model.get_submodule(prefix), model.get_submodule(prefix)
            if attribute in old._buffers:
                vars(new).pop(attribute, None)
                new._buffers[attribute] = old._buffers[attribute]
            else:
                vars(new)[attribute] = vars(old)[attribute]
        for _, tensor in self._tensors():
            if name := self._passing.get(id(tensor)):
                mark = Value(trace, "input", (), tuple(tensor.shape), kind_of(tensor), name)
                self._marks[mark] = name
                tensors.bind(tensor, mark)
            else:
                tensors.bind_constant(tensor)

    def needed_by(self, trace: Trace) -> list[str]:
        return [self._marks[value] for value in trace.needed() if value in self._marks]

    def counters(self, later: dict[str, Held]) -> list[str]:
        numbers = {name: each.value for name, each in self.held.items() if isinstance(each.value, int | float)}
        return [name for name, value in numbers.items() if name not in later or later[name].value != value]

    def _tensors(self) -> list[tuple[str, Any]]:
        tensors = [(name, each.value) for name, each in self.held.items() if isinstance(each.value, torch.Tensor)]
        return [(name, each) for name, each in tensors if is_plain(each) and has_value(each)]
