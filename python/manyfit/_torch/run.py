"""One run of the user's code on one member and one batch, which leaves a trace and PyTorch's own answer."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial, wraps
from types import MethodType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn.modules.batchnorm import _BatchNorm

from .._messages import InputError
from .._trace import ops
from .._trace.source import Sample
from .._trace.trace import Array, Reference, Trace, Variable
from .blanks import Blanks, NeedsValues
from .copies import copy_module, like
from .guard import CumulativeAverage, Guard
from .leftovers import Held, Leftovers, carries, held_by
from .narrow import NARROW
from .recorder import SEED, Recorder, without_onednn
from .rules import Unsupported
from .tensors import from_array, has_value, to_array

Evaluate = Callable[[Any, list[Any], Any], tuple[list[Any], Any]]
"""From the model, the batch and the step to the results and their structure."""

_TRAINED = (
    "changes the parameter `{}` in place, which in a stack only the optimizer does",
    "Compute the changed weight in `forward` and use that, or register it with torch.nn.utils.parametrize.",
)
_STALE = (
    "reads `{}`, which was computed from the parameters before the stack was made, and would not follow them",
    "Compute it in `forward`. If it is meant to stay as it is, detach it and keep it with register_buffer.",
)


def named_tensors(module: Any) -> dict[str, Any]:
    """Parameters and buffers, tied ones under each of their names."""
    return dict([*module.named_parameters(remove_duplicate=False), *module.named_buffers(remove_duplicate=False)])


@contextmanager
def _own_settings() -> Iterator[None]:
    """Whatever the caller has set, and without leaving a mark."""
    distribution, generator = torch.distributions.Distribution, torch.default_generator
    state, validates, threads = generator.get_state(), distribution._validate_args, torch.get_num_threads()
    has_fast_path = torch.backends.mha.get_fastpath_enabled()
    generator.manual_seed(SEED)
    torch.backends.mha.set_fastpath_enabled(False)  # where a transformer is one operator, on nested tensors
    distribution.set_default_validate_args(False)  # its checks branch on values
    torch.set_num_threads(1)  # OpenMP's others would spin on afterwards, on the cores that training needs
    try:
        with (
            torch.inference_mode(False),
            torch.enable_grad(),
            torch.autocast("cpu", enabled=False),
            torch.compiler.set_stance("force_eager") if "torch._dynamo" in sys.modules else nullcontext(),
            torch.autograd._force_original_view_tracking(True),  # or derivatives of views would compute with strides
        ):
            yield
    finally:
        generator.set_state(state)
        torch.backends.mha.set_fastpath_enabled(has_fast_path)
        distribution.set_default_validate_args(validates)
        torch.set_num_threads(threads)


class _Recording(NamedTuple):
    recorder: Recorder
    results: list[Any]
    updated: dict[int, Array]
    weights: list[Any]
    leaves: list[Any]
    """The inputs, as autograd knows them."""
    left: Leftovers
    held: dict[str, Held]


class Run:
    def __init__(self, module: Any, variables: list[Variable], derived: Mapping[str, Any], sample: Sample) -> None:
        self._module, self._variables, self._derived, self._sample = module, variables, derived, sample

    def trace(self, evaluate: Evaluate, is_loss: bool) -> Trace:
        try:
            run = self._record(evaluate, is_loss)
            if run.left.held and run.recorder.blanks.were_given:  # only values show whether that matters
                raise NeedsValues
        except NeedsValues:
            self._sample = self._sample._replace(needs_no_values=False)
            run = self._record(evaluate, is_loss)
        if is_loss:
            run.recorder.check_trains_all(run.results[0])
        if run.left.held:
            self._check_forgets(evaluate, is_loss, run)
        wanted = [each if v.trained else None for v, each in zip(self._variables, run.weights, strict=True)]
        wanted += [each if each.requires_grad else None for each in run.leaves]
        run.recorder.trace.reference = partial(_reference, run.results, wanted, run.updated)
        run.recorder.release()
        return run.recorder.trace

    def _record(self, evaluate: Evaluate, is_loss: bool, left: Leftovers | None = None) -> _Recording:
        names = {name for variable in self._variables for name in (variable.name, *variable.aliases)}
        trace = Trace(has_negative_data=self._sample.has_negative_data)
        trace.declare(self._variables, self._sample.arrays, by_inputs=not is_loss)
        recorder = Recorder(
            trace, Blanks(self._sample.needs_no_values and left is None), twice_differentiable=not is_loss
        )
        with _own_settings():
            model, weights, stale = self._model()
            inputs, step = self._inputs(weights), from_array(self._sample.step, torch.int64)
            leaves = [each.requires_grad_(not is_loss and each.is_floating_point()) for each in inputs]
            inputs = [each.clone() for each in leaves]  # which may be changed in place
            self._bind(recorder, weights, inputs, stale)
            recorder.tensors.bind(step, ops.step(trace))
            if left:
                left.hand_to(model, recorder.tensors, trace)
            before = held_by(model, names)

            with _watching_forward(model, recorder.blanks) as calls, Guard(recorder), recorder:
                results, trace.structure = evaluate(model, inputs, step)
            if recorder.refused:
                raise recorder.refused

            with recorder.refusing("return"):
                if any(each.dtype.is_complex for each in results):
                    raise Unsupported("gives complex numbers", "Return the real and imaginary parts as two tensors.")
                trace.results = [recorder.operand(each) for each in results]
                updated = self._updates(recorder, model) if self._sample.training else {}
        if is_loss and calls and calls[0] is not None:
            trace.network_inputs = [each.numpy() if each.dtype in NARROW else to_array(each) for each in calls[0]]
        after = held_by(model, names)
        return _Recording(recorder, results, updated, weights, leaves, Leftovers(model, before, after), after)

    def _model(self) -> tuple[Any, list[Any], dict[str, Any]]:
        """A copy with the sample's weights, so that nothing that the user's code does to it lasts."""
        tensors = named_tensors(self._module)
        old = [tensors[variable.name] for variable in self._variables]
        pairs = zip(old, self._sample.weights, strict=True)
        weights = [like(each, from_array(array, _traced_type(each))) for each, array in pairs]
        stale = {name: each.clone() for name, each in self._derived.items()}
        own = zip([*old, *self._derived.values()], [*weights, *stale.values()], strict=True)
        model = copy_module(self._module, {id(each): new for each, new in own})
        if not (self._sample.training and model.training):  # which keeps the parts that the user put in `eval`
            model.train(self._sample.training)
        for part in model.modules():
            if isinstance(part, _BatchNorm) and part.momentum is None:
                part.momentum = CumulativeAverage(part)
        return model, weights, stale

    def _inputs(self, weights: list[Any]) -> list[Any]:
        is_double = any(isinstance(each, torch.nn.Parameter) and each.dtype is torch.float64 for each in weights)
        tensors = [torch.from_numpy(np.array(array, order="C")) for array in self._sample.arrays]
        return [each.double() if is_double and each.is_floating_point() else each for each in tensors]

    def _bind(self, recorder: Recorder, weights: list[Any], inputs: list[Any], stale: dict[str, Any]) -> None:
        for variable, tensor, value in zip(self._variables, weights, recorder.trace.variables, strict=True):
            recorder.tensors.bind(tensor, value, _naming(_TRAINED, variable.name) if variable.trained else None)
            if variable.trained:
                recorder.trained.add(id(tensor))
        for tensor, value in zip(inputs, recorder.trace.inputs, strict=True):
            recorder.tensors.bind(tensor, value)
        recorder.tensors.unreadable = {id(tensor): _naming(_STALE, name) for name, tensor in stale.items()}

    def _updates(self, recorder: Recorder, model: Any) -> dict[int, Array]:
        """Adds the states that have changed to the trace, and returns what PyTorch made of them."""
        trace, tensors, updated = recorder.trace, named_tensors(model), {}
        for place, variable in enumerate(self._variables):
            tensor = tensors.get(variable.name)
            if tensor is None or tuple(tensor.shape) != variable.shape or not has_value(tensor):
                raise InputError(
                    f"`{variable.name}` loses its shape {list(variable.shape)} in training, but a stack's parameters "
                    "and buffers keep theirs. Make it in its final shape, and write to it."
                )
            value = recorder.tensors.read(tensor)
            if value is trace.variables[place]:
                continue
            if variable.trained:
                raise InputError(f"The parameter `{variable.name}` is replaced in training. {_TRAINED[1]}")
            if value.kind == "real" and variable.kind != "real":
                raise InputError(f"`{variable.name}` becomes real in training. Make it a float from the start.")
            trace.updates[place] = ops.cast(ops.stop_gradient(value), variable.kind)
            updated[place] = to_array(tensor)
        return updated

    def _check_forgets(self, evaluate: Evaluate, is_loss: bool, run: _Recording) -> None:
        """Runs the code again, with what it has left in plain attributes."""
        trace, left = run.recorder.trace, run.left
        trained = [place for place, each in enumerate(self._variables) if each.trained and self._sample.training]
        changing = {trace.variables[place] for place in (*trained, *trace.updates)}
        left.find_passing(run.recorder.tensors, changing, run.weights)
        results = list(map(to_array, run.results))
        again = self._record(evaluate, is_loss, left)
        if names := left.needed_by(again.recorder.trace) or left.counters(again.held):
            raise carries(names[0])
        again.recorder.release()
        again.recorder.trace.release()
        first, second = [*results, *run.updated.values()], [*map(to_array, again.results), *again.updated.values()]
        if len(first) != len(second) or not all(map(_agree, first, second)):
            raise carries(next(iter(left.held)))


def _agree(a: Array, b: Array) -> bool:
    return a.shape == b.shape and np.allclose(a, b, 1e-4, 1e-6, equal_nan=True)


def _naming(texts: tuple[str, str], name: str) -> Unsupported:
    return Unsupported(texts[0].format(name), texts[1])


def _traced_type(tensor: Any) -> Any:
    """float64 stays, since the user's constants will be in it too."""
    return torch.float32 if tensor.is_floating_point() and tensor.dtype is not torch.float64 else tensor.dtype


@contextmanager
def _watching_forward(model: Any, blanks: Blanks) -> Iterator[list[list[Any] | None]]:
    """The list gets the arguments of the model's first call, or None unless they are real, positional tensors."""
    calls: list[list[Any] | None] = []

    @wraps(type(model).forward)
    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        if not calls and not torch._C._are_functorch_transforms_active():
            is_plain = not kwargs and all(isinstance(each, torch.Tensor) and has_value(each) for each in args)
            with torch._C._DisableTorchDispatch():
                calls.append([each.detach().clone() for each in args] if is_plain and not blanks.were_given else None)
        return type(self).forward(self, *args, **kwargs)

    watched = MethodType(forward, model)  # as a method, it follows a copy that the loss makes
    vars(model).setdefault("forward", watched)
    yield calls
    if model.forward is watched:
        del model.forward


def _reference(
    results: list[Any], wanted: list[Any], updated: dict[int, Array], gradients: Sequence[Array | None]
) -> Reference:
    with _own_settings(), without_onednn():
        pairs = [(y, dy) for y, dy in zip(results, gradients, strict=True) if dy is not None and y.requires_grad]
        leaves = [each.requires_grad_() for each in wanted if each is not None]
        found = [None] * len(leaves)
        if pairs and leaves:
            # Given the gradients themselves, `grad` would import SymPy to compare their shapes.
            totals = [(y * from_array(dy, y.dtype).reshape(y.shape)).sum() for y, dy in pairs]
            found = torch.autograd.grad(totals, leaves, allow_unused=True)
    arrays = iter([None if each is None else to_array(each) for each in found])
    by_each = [None if each is None else next(arrays) for each in wanted]
    return Reference([to_array(each) for each in results], by_each, updated)
