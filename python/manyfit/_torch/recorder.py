"""Sees each operator below autograd, lets it run, and adds its rule's formula to the trace.

Derivatives that the user's code takes arrive here as ordinary operators. Whether a gradient passes an operand is read
off what autograd knows of it, which gets `detach`, `no_grad` and `.data` right without a rule for any.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch.autograd.function import BackwardCFunction
from torch.utils._python_dispatch import TorchDispatchMode

from .._messages import InputError
from .._trace import ops
from .._trace.integers import Range, wrapped
from .._trace.trace import Line, Trace, Value, refusal
from .blanks import Blanks
from .custom_functions import CustomFunctions
from .narrow import WRAPPING
from .rules import LEAVES_PYTORCH, RULES, Call, Rule, Unsupported, why_not
from .tensors import Tensors, has_value, is_plain, kind_of, to_array

SEED = 0x6D616E79
"""Of PyTorch's generator during a trace."""

_NOT_THE_USERS = frozenset({"torch", "manyfit", "numpy", *sys.stdlib_module_names})
_NO_PART_OF_A_FORMULA = {"dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking", "generator"}
_READ_ONLY_SHAPES = {"is_same_size", "_has_same_storage_numel", "_has_compatible_shallow_copy_type"}
_COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge"}
_OWN_SEED = (
    "draws from a generator or a seed of its own, but a stack draws anew for each member and step",
    "Leave it out, and give the stack a `seed`. Draw numbers that are to stay fixed outside the loss.",
)
_BRANCHES = (
    "decides a branch by a tensor's value, which differs between members, batches or steps",
    "Compute both sides and choose with torch.where. Leave out assertions on values.",
)
_RANDOM_BRANCH = "Compute both sides and choose, as in torch.where(torch.rand(()) < 0.5, x.flip(-1), x)."
_RANDOM_OFFSET = (
    "Keep the draw in a tensor. With i = torch.randint(9, ()), both x[..., i : i + 32] and x.roll([i], -1) work, as "
    "does arithmetic with it."
)


def users_line() -> Line | None:
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _NOT_THE_USERS:
        frame = frame.f_back
    return Line(frame.f_code.co_filename, frame.f_lineno) if frame else None


@contextmanager
def without_onednn() -> Iterator[None]:
    """Its LSTM is one operator with no formula, and its long sums lose more digits than the comparison allows."""
    was_enabled, torch.backends.mkldnn.enabled = torch.backends.mkldnn.enabled, False
    try:
        yield
    finally:
        torch.backends.mkldnn.enabled = was_enabled


def map_tensors(function: Callable[[Any], Any], nested: Any) -> Any:
    if isinstance(nested, torch.Tensor):
        return function(nested)
    if isinstance(nested, (list, tuple)):
        return [map_tensors(function, each) for each in nested]
    return {key: map_tensors(function, each) for key, each in nested.items()} if isinstance(nested, dict) else nested


def tensors_in(nested: Any) -> list[Any]:
    found, waiting = [], [nested]
    while waiting:
        thing = waiting.pop()
        if isinstance(thing, torch.Tensor):
            found.append(thing)
        elif isinstance(thing, (list, tuple, dict)):
            waiting += reversed(thing.values() if isinstance(thing, dict) else thing)
    return found


class _Operator(NamedTuple):
    name: str
    """Without the underscore of one that works in place."""
    rule: Rule | None
    is_composite: bool
    is_view: bool
    is_random: bool
    is_in_place: bool
    may_be_blank: bool
    """Whether it makes new tensors, whose shapes follow from those of its arguments."""
    outs: tuple[str, ...]
    """The keywords that take tensors to write to."""


@cache
def _describe(func: Any) -> _Operator:
    name = func.overloadpacket.__name__
    is_in_place = name.endswith("_") and not name.endswith("__")
    name = name[:-1] if is_in_place else name
    is_composite = func.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd)
    is_composite &= not func.has_kernel_for_dispatch_key(torch._C.DispatchKey.CPU)
    is_view = func.is_view or torch.Tag.inplace_view in func.tags
    is_random = torch.Tag.nondeterministic_seeded in func.tags
    outs = tuple(argument.name for argument in func._schema.arguments if argument.is_out)
    rule = RULES.get(name) if func.namespace == "aten" else RULES.get(f"{func.namespace}.{name}")
    may_be_blank = bool(rule) and not (
        is_view or func._schema.is_mutable or torch.Tag.dynamic_output_shape in func.tags
    )
    return _Operator(name, rule, is_composite, is_view, is_random, is_in_place and not is_view, may_be_blank, outs)


class Recorder(TorchDispatchMode):
    def __init__(self, trace: Trace, blanks: Blanks, twice_differentiable: bool = False) -> None:
        super().__init__()
        self.trace, self.tensors, self.blanks = trace, Tensors(trace), blanks
        self.trained: set[int] = set()
        """The ids of the parameters whose gradient is wanted."""
        self.is_checking = False
        """Whether PyTorch is only checking its arguments, for which it may look at their numbers."""
        self.refused: InputError | None = None
        """It stands even if the user's code catches it, since that would take a path that PyTorch does not."""
        self._custom = CustomFunctions(self, twice_differentiable)
        self._whole: set[Any] = set()
        self._is_decomposing = False
        self._name = ""
        self._strangers: dict[int, tuple[str, Line | None]] = {}
        """By id, parameters that are not the model's, and the first operator that used each."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first operator would import the compiler, which takes seconds

    def release(self) -> None:
        """Frees the tensors of the run at once, which cycles would keep until the collector comes."""
        self.tensors.clear()
        self._custom = CustomFunctions(self, twice_differentiable=False)
        self._whole.clear()

    @contextmanager
    def refusing(self, name: str) -> Iterator[None]:
        try:
            yield
        except Unsupported as why:
            self.refused = refusal(f"`{name}` {why.args[0]}.", users_line(), why.args[1])
            raise self.refused from None

    def operand(self, tensor: Any) -> Value:
        """Its value, through which a gradient passes only if one does in PyTorch."""
        value = self.tensors.read(tensor)
        if self._is_decomposing:
            return value
        if not tensor.requires_grad:
            return ops.stop_gradient(value)
        node = tensor.grad_fn
        if not torch.is_grad_enabled():
            self._custom.remember(tensor, value)
            return ops.stop_gradient(value)
        if isinstance(node, BackwardCFunction) and node not in self._whole:
            return self._custom.output(tensor)
        if node is not None or id(tensor) in self.trained:
            return value
        if isinstance(tensor, torch.nn.Parameter) and self.tensors.is_from_outside(tensor):
            self._strangers.setdefault(id(tensor), (self._name, self.trace.line))
        return ops.stop_gradient(value)

    def bind_whole(self, results: Sequence[Any], formulas: Sequence[Value]) -> None:
        """For the results of an autograd.Function that ran unseen, whose formulas have their own derivatives."""
        for result, formula in zip(results, formulas, strict=True):
            self.tensors.bind(result, formula)
            self._whole.add(result.grad_fn)

    def why_not_in_python(self, tensor: Any, is_branch: bool = False) -> Unsupported:
        """For a tensor that varies. One that is only drawn is most likely there to augment the data."""
        problem, way_out = _BRANCHES if is_branch else LEAVES_PYTORCH
        parts = {each.op for each in Trace([self.tensors.read(tensor)]).needed()} if is_plain(tensor) else set()
        if "uniform" in parts and not parts & {"input", "variable"}:
            way_out = _RANDOM_BRANCH if is_branch else _RANDOM_OFFSET
        return Unsupported(problem, way_out)

    def check_trains_all(self, loss: Any) -> None:
        """A parameter from outside may serve as a constant, but no gradient may reach it."""
        waiting, met = [loss.grad_fn] if self._strangers else [], set()
        while waiting:
            node = waiting.pop()
            if node is None or node in met:
                continue
            met.add(node)
            waiting += [each for each, _ in node.next_functions]
            if use := self._strangers.get(id(getattr(node, "variable", None))):
                raise refusal(
                    f"`{use[0]}` uses a parameter of shape {list(node.variable.shape)} that is not the model's, and "
                    "would not be trained.",
                    use[1],
                    "Put it in the module, and reach it through the model that the loss is given. If it is meant to "
                    "stay as it is, freeze it with requires_grad_(False).",
                )

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        operator, name, kwargs = _describe(func), func.overloadpacket.__name__, kwargs or {}
        if operator.is_composite:
            with self:
                return func.decompose(*args, **kwargs)
        if kwargs.get("device") is not None:
            kwargs["device"] = torch.device("cpu")
        if operator.name == "_efficientzerotensor":  # whose shortcuts would run several operators below autograd
            func = torch.zeros
        if self._is_decomposing:
            return self._record(operator, func, args, kwargs)
        self._name, self.trace.line = name, users_line()
        with self.refusing(name), torch._C.DisableTorchFunction():
            return self._record(operator, func, args, kwargs)

    def _record(self, operator: _Operator, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if operator.name in ("detach", "lift_fresh") or operator.name in _READ_ONLY_SHAPES:
            return self._pass(operator, func(*args, **kwargs), args[0])
        targets = [args[0]] if operator.is_in_place else [kwargs[name] for name in operator.outs]
        written = [each for each in tensors_in(targets) if has_value(each)]
        for target in written:
            self.tensors.check_writable(target)
        if operator.is_random and (kwargs.get("generator") is not None or torch.initial_seed() != SEED):
            raise Unsupported(*_OWN_SEED)

        seen: list[Value | None] = []
        narrow: list[tuple[Value | None, Range]] = []

        def read(tensor: Any) -> Value | None:
            seen.append(self.operand(tensor) if has_value(tensor) else None)
            if tensor.dtype in WRAPPING:
                narrow.append((seen[-1], WRAPPING[tensor.dtype]))
            return seen[-1]

        keywords = {k: v for k, v in kwargs.items() if k not in _NO_PART_OF_A_FORMULA and k not in operator.outs}
        operands, options = map_tensors(read, args), map_tensors(read, keywords)
        varies = operator.is_random or any(each.varies for each in seen if each)
        if narrow and operator.name in _COMPARISONS and isinstance(operands[1], int):
            operands[1] = narrow[0][1].wrap(operands[1])  # PyTorch gives the number the tensor's type

        formulas = self._decompose(operator, func, args, kwargs) if varies and not operator.rule else None
        compute = partial(func, *args, **kwargs)
        # Anything else may be a table that the user's code makes once and keeps.
        is_blank = operator.may_be_blank and any(each.reads for each in seen if each)
        result = self.blanks.call(func, compute, (*args, *kwargs.items())) if is_blank else compute()
        outputs = tensors_in(result)
        if varies and any(each.dtype.is_complex for each in (*outputs, *tensors_in(args))):
            raise Unsupported("works on complex numbers", "Keep the real and imaginary parts as two tensors.")
        if not any(map(has_value, outputs)):
            return result

        call = Call(self.trace, args, result, to_array, self._overwrite)
        if operator.rule:
            try:
                if None in seen and not operator.rule.takes_empty:
                    raise Unsupported("is given an empty tensor", "Leave that case out with an `if` on its shape.")
                formulas = operator.rule.apply(call, operands, options)
            except Unsupported:
                if varies:
                    raise
        if formulas is None:  # all its operands are constants, so any operator will do
            constants = map_tensors(lambda each: has_value(each) and ops.constant(self.trace, to_array(each)), result)
            self._bind(result, constants, written, narrow)
        elif operator.is_view and operator.rule:
            self._bind_views(operator.rule, call, operands, options, formulas)
        else:
            self._bind(result, formulas, written, narrow)
        return result

    def _bind(self, result: Any, formulas: Any, written: list[Any], narrow: list[tuple[Value | None, Range]]) -> None:
        """`narrow` has the operands whose types wrap, each with its limits."""
        for output, formula in zip(_listed(result), _listed(formulas), strict=True):
            if output is not None and has_value(output):
                value = self._conformed(formula, output)
                if limits := WRAPPING.get(output.dtype):
                    value = wrapped(value, limits, [each for each, own in narrow if each and limits.holds(own)])
                is_old = any(output is each for each in written)
                (self._overwrite if is_old else self.tensors.bind)(output, value)

    def _pass(self, operator: _Operator, result: Any, source: Any) -> Any:
        if operator.name == "lift_fresh":  # which follows `torch.tensor` and `torch.from_numpy`
            self.tensors.bind_constant(result)
        elif operator.name == "detach" and has_value(result):
            self.tensors.bind_detached(result, source)
        return result

    def _overwrite(self, tensor: Any, value: Value) -> None:
        self.tensors.check_writable(tensor)
        self.tensors.write(tensor, value, self._is_decomposing or torch.is_grad_enabled())

    def _conformed(self, formula: Value | float, tensor: Any) -> Value:
        """Rules leave the result's type, its axes of size one and its broadcasting to this."""
        value = formula if isinstance(formula, Value) else ops.constant(self.trace, formula)
        value, shape = ops.cast(value, kind_of(tensor)), tuple(tensor.shape)
        if value.shape == shape:
            return value
        return ops.reshape(value, shape) if value.size == tensor.numel() else ops.broadcast_to(value, shape)

    def _bind_views(self, rule: Rule, call: Call, operands: list[Any], options: dict[str, Any], formulas: Any) -> None:
        for place, (output, value) in enumerate(zip(_listed(call.result), _listed(formulas), strict=True)):

            def view(base: Value, place: int = place) -> Value:
                again: Value = _listed(rule.apply(call, [base, *operands[1:]], options))[place]
                return again

            if has_value(output):
                self.tensors.bind_view(output, call.arguments[0], view, value)

    def _decompose(self, operator: _Operator, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """The formulas of an operator without a rule, from PyTorch's own definition of it in simpler ones."""
        from torch._decomp import decomposition_table

        if not func._schema.returns and not func._schema.is_mutable:  # an assertion
            return None
        if operator.name == "_local_scalar_dense":
            if self.is_checking:
                return None
            raise self.why_not_in_python(args[0])
        if operator.is_in_place:
            func = getattr(getattr(torch.ops.aten, operator.name, None), func._overloadname, None)
        if operator.is_random or operator.outs or func not in decomposition_table or func._schema.is_mutable:
            raise why_not(operator.name)

        def copy(tensor: Any) -> Any:
            own = tensor.detach().clone()
            if has_value(own):
                self.tensors.bind(own, self.operand(tensor))
            return own

        args, kwargs = map_tensors(copy, (args, kwargs))
        was_decomposing, self._is_decomposing = self._is_decomposing, True
        try:
            with self:
                result = decomposition_table[func](*args, **kwargs)
        except Unsupported:
            result = NotImplemented
        finally:
            self._is_decomposing = was_decomposing
        if not tensors_in(result):
            raise why_not(operator.name)
        return map_tensors(lambda each: self.tensors.read(each) if has_value(each) else None, result)


def _listed(results: Any) -> Any:
    return results if isinstance(results, list | tuple) else [results]
