"""From a function of outputs and targets, in PyTorch or JAX, to a graph."""

import inspect
import sys
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._messages import InputError, notify
from .._trace.build import ROWS, Builder
from .._trace.importer import ANY_ROWS, Importer, Subject
from .._trace.listing import Listing, Template
from .._trace.source import Sample, Source
from .._trace.trace import Array, Shape, Variable

Loss = Callable[[Any, Any], Any]

_RESULT = "The loss must return one number, or one array with the rows first, and must not slice or join the rows."


class _Traced(NamedTuple):
    graph: _core.Compiled
    crosses_rows: bool


def trace_loss(loss: Loss, outputs: int, targets: int, has_labels: bool) -> _core.Compiled:
    """A function may be written in either framework, or in operators that both have."""
    errors = []
    for source_of in _frameworks(loss):
        try:
            traced = _with_fitting_targets(source_of(loss), loss, outputs, targets, has_labels)
        except InputError as error:
            errors.append(error)
            continue
        if traced.crosses_rows and _core.rank() == 0:
            notify(
                "loss combines each row's outputs with the targets of all rows, in an array of [rows, rows]. Unless "
                "that is meant, [rows, 1] was broadcast against [rows], as in outputs - targets[:, 0]. Give both the "
                "same shape."
            )
        return traced.graph
    wanted = "the classes' numbers [rows]" if has_labels else f"targets [rows, {targets}]"
    raise InputError(f"{errors[0]}\nloss is given outputs [rows, {outputs}] and {wanted}.") from errors[0]


def _frameworks(loss: Loss) -> list[Callable[[Loss], Source]]:
    """The likelier first."""
    known = {"torch": _in_torch, "jax": _in_jax}
    names = [name for name in known if name in sys.modules] or [name for name in known if find_spec(name)][:1]
    if not names:
        raise InputError("A function as the loss is traced by PyTorch or JAX, and neither is installed.")
    named = [loss]
    if inspect.isfunction(loss):
        outside = inspect.getclosurevars(loss)
        named += [*outside.globals.values(), *outside.nonlocals.values()]
    homes = [each.__name__ if inspect.ismodule(each) else str(getattr(each, "__module__", "")) for each in named]
    is_jax = any(home.startswith(("jax", "optax")) for home in homes)
    return [known[name] for name in sorted(names, reverse=not is_jax)]


# A source has members, and those have weights. Here it is one that nothing reads.


def _in_torch(loss: Loss) -> Source:
    import torch

    from .._torch import members_of

    class Holder(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.unused = torch.nn.Parameter(torch.zeros(1))

        def forward(self, outputs: Any, targets: Any) -> Any:
            return loss(outputs, targets.detach())

    return members_of([Holder()]).source


def _in_jax(loss: Loss) -> Source:
    from .._jax import members_of

    unused = {"unused": np.zeros((1, 1), np.float32)}
    return members_of(unused, lambda _, outputs, targets: loss(outputs, targets), None).source


def _with_fitting_targets(source: Source, loss: Loss, outputs: int, targets: int, has_labels: bool) -> _Traced:
    """Code that drops the outputs' last axis expects targets without one, or it would pair each row with all."""
    if has_labels or targets > 1:
        return _trace(source, loss, outputs, () if has_labels else (targets,), has_labels)
    traced, errors = [], []
    for shape in ((1,), ()):
        try:
            traced.append(_trace(source, loss, outputs, shape, False))
        except InputError as error:
            errors.append(error)
        if traced and not traced[-1].crosses_rows:
            return traced[-1]
    if not traced:
        raise errors[0]
    return traced[0]


def _trace(source: Source, loss: Loss, outputs: int, of_targets: Shape, has_labels: bool) -> _Traced:
    def sample(rows: int, attempt: int) -> Sample:
        rng = np.random.default_rng(attempt)
        y: Array = np.arange(rows) % outputs if has_labels else rng.random((rows, *of_targets), np.float32)
        return Sample([np.zeros(1, np.float32)], [rng.random((rows, outputs), np.float32), y], training=True)

    subject = Subject("The loss", source.framework, loss, ["outputs", "targets"], source.trace_network, sample)
    graphs = Importer(source.variables, _graph, is_loss=False).graphs(subject, [16])
    if ANY_ROWS not in graphs:
        raise InputError(_RESULT)
    return graphs[ANY_ROWS]


def _graph(program: Listing | Template, variables: Sequence[Variable], names: Sequence[str]) -> _Traced:
    builder, reshape = Builder(program, variables, names), _core.operations.reshape
    results = [builder.built[place].tensor for place in builder.listing.results]
    shape = results[0].shape
    if len(results) > 1 or (ROWS in shape[1:] if ROWS in shape else prod(shape) > 1):
        raise InputError(_RESULT)
    if ROWS in shape:
        builder.graph.output(reshape(results[0], (ROWS, -prod(shape))))
    else:
        builder.graph.loss(reshape(results[0], ()))
    return _Traced(_core.Compiled(builder.graph), _crosses_rows(builder))


def _crosses_rows(builder: Builder) -> bool:
    """Whether each row's outputs meet all rows' targets, as by a slip in broadcasting.

    A ranking loss pairs rows too, but it first pairs outputs with outputs, or targets with targets.
    """
    outputs, targets = range(2)
    reads: list[set[int]] = []
    pairing: set[int] = set()  # the steps with a value of its own for each two rows, which a mere broadcast lacks
    for place, (step, built) in enumerate(zip(builder.listing.steps, builder.built, strict=True)):
        sides = [reads[operand] for operand in step.operands if reads[operand]]
        reads.append({step.attribute} if step.op == "input" else set().union(*sides))
        if list(built.tensor.shape).count(ROWS) < 2:
            continue
        if pairing.isdisjoint(step.operands):
            if {targets} in sides and outputs in reads[place]:
                return True
            if len(sides) < 2:
                continue
        pairing.add(place)
    return False
