"""From a listing to the tensors of one of the library's graphs.

A graph keeps the rows an axis of their own, where a framework may have merged them with others, as `view(-1, d)` does.
So each axis of a step stands for one or more of the graph's: its factors.
"""

import re
from collections.abc import Callable, Sequence
from itertools import chain
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._core import Tensor, Type
from .._messages import InputError
from .listing import Listing, NeedsFixedRowsError, Step, Template, at_rows
from .trace import Array, Shape, Variable, as_floats, refusal

ROWS = -1
Axes = tuple[Shape, ...]
_graph = _core.operations


class Built(NamedTuple):
    tensor: Tensor
    axes: Axes


def _flat(axes: Axes) -> Shape:
    return tuple(chain(*axes))


def _usual(size: int) -> Shape:
    return (size,) if size >= ROWS else (ROWS, -size)


def _places(axes: Axes, axis: int) -> range:
    start = len(_flat(axes[:axis]))
    return range(start, start + len(axes[axis]))


def _only_place(axes: Axes, axis: int) -> int:
    if len(axes[axis]) > 1:
        raise NeedsFixedRowsError
    return _places(axes, axis)[0]


def _joint(all_axes: Sequence[Axes]) -> Axes:
    joint: list[Shape] = [(1,)] * max(map(len, all_axes))
    for axes in all_axes:
        for axis, factors in enumerate(axes, len(joint) - len(axes)):
            if factors != (1,) and joint[axis] not in ((1,), factors):
                raise NeedsFixedRowsError
            joint[axis] = joint[axis] if factors == (1,) else factors
    return tuple(joint)


def _reshaped(axes: Axes, shape: Shape) -> Axes:
    stretches = [1]  # how many values lie before, between and after the rows
    for size in _flat(axes):
        stretches[-1:] = [stretches[-1], 1] if size == ROWS else [stretches[-1] * size]
    made: list[Shape] = []
    taken = 1
    for size in shape:
        if size > 0:
            made.append((size,))
            taken *= size
            continue
        before, rest = divmod(stretches.pop(0), taken)
        if rest or -size % before or not stretches:
            raise NeedsFixedRowsError
        taken = -size // before
        made.append((*[before] * (before > 1), ROWS, *[taken] * (taken > 1)))
    return tuple(made)


def names_in_graph(names: Sequence[str], taken: Sequence[str] = ("y",)) -> list[str]:
    """A graph's names are ASCII, and unlike each other. A built-in loss calls its targets y."""
    known = dict.fromkeys(taken)
    for name in names:
        own = re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)[-180:] or "_"
        while own in known:
            own += "_"
        known[own] = None
    return list(known)[len(taken) :]


def declare(graph: _core.Graph, variables: Sequence[Variable]) -> list[Tensor]:
    names = names_in_graph([variable.name for variable in variables])
    return [
        (graph.parameter if variable.trained else graph.state)(name, variable.shape)
        for name, variable in zip(names, variables, strict=True)
    ]


class Builder:
    """With a template the graph serves any rows. Otherwise it serves those of the listing, which are the graph's rows
    too, unless all of them go `in_one_row`. A template can do that too, for so many `rows`. `draws` take the
    place of the random numbers."""

    def __init__(
        self,
        program: Listing | Template,
        variables: Sequence[Variable],
        input_names: Sequence[str],
        in_one_row: bool = False,
        draws: Sequence[Array] | None = None,
        rows: int = ROWS,
    ) -> None:
        self.graph, self._rows = _core.Graph(), rows
        self._template = program if isinstance(program, Template) else None
        self.listing = listing = program.listing if isinstance(program, Template) else program
        self.shapes = self._template.shapes if self._template else [step.shape for step in listing.steps]
        self._draws = None if draws is None else iter(draws)
        self.variables = declare(self.graph, variables)
        self._inputs = [
            self._input(name, shape, Type[kind], in_one_row)
            for name, (shape, kind) in zip(input_names, listing.inputs, strict=True)
        ]
        self.built: list[Built] = []
        for place, step in enumerate(listing.steps):
            try:
                self.built.append(self._build(place, step, [self.built[operand] for operand in step.operands]))
            except InputError as error:
                if self._template:
                    raise NeedsFixedRowsError from error
                raise refusal(str(error), step.line, "Write that step in another way.") from None

    def _input(self, name: str, shape: Shape, kind: Type, in_one_row: bool) -> Built:
        own = (ROWS, *shape[1:]) if self._template else shape
        tensor = self.graph.input(name, (ROWS, *(self._sized(own) if in_one_row else shape[1:])), kind)
        if self._template and not in_one_row:
            return Built(tensor, tuple(map(_usual, own)))
        rows = _graph.take(tensor, self.graph.arange(1 if in_one_row else shape[0]), 0)
        return Built(self._reshape(rows, own), tuple(map(_usual, own)))

    def _build(self, place: int, step: Step, x: list[Built]) -> Built:
        axes = tuple(map(_usual, self.shapes[place]))
        if self._template and place in self._template.formulas:
            count = self.graph.rows() if self._rows == ROWS else self.graph.constant(as_floats(self._rows), Type.real)
            rows = _Formulas(self.graph, _graph.cast(count, Type.real))
            number = self._template.formulas[place](rows, _Formulas)
            return Built(_graph.cast((number if step.kind == "real" else number.rounded()).tensor, Type[step.kind]), ())
        if step.op in ("softmax", "log_softmax", "cumsum", "cumprod", "argsort"):
            return x[0]._replace(tensor=getattr(_graph, step.op)(x[0].tensor, _only_place(x[0].axes, step.attribute)))
        if step.op in ("sum", "mean", "max", "min"):
            return self._reduced(step, x[0])
        special: Callable[..., Built] | None = getattr(self, f"_{step.op}_step", None)
        if special:
            return special(step, axes, *x)
        joint = _joint([each.axes for each in x])
        return Built(getattr(_graph, step.op)(*(self._aligned(each, joint) for each in x)), joint)

    def _sized(self, shape: Shape) -> Shape:
        return at_rows(shape, self._rows)

    def _reshape(self, tensor: Tensor, shape: Shape) -> Tensor:
        return _graph.reshape(tensor, self._sized(shape))

    def _aligned(self, x: Built, joint: Axes) -> Tensor:
        """Ready to broadcast. One without rows stays as bare as it can: a layer's kernel looks for its bias so."""
        own = ((1,),) * (len(joint) - len(x.axes)) + x.axes
        shape = _flat(
            tuple((1,) * len(theirs) if mine == (1,) else mine for mine, theirs in zip(own, joint, strict=True))
        )
        if ROWS not in shape and prod(shape) == prod(shape[len(shape) - len(_flat(x.axes)) :]):
            shape = shape[len(shape) - len(_flat(x.axes)) :]
        return self._reshape(x.tensor, shape)

    def _reduced(self, step: Step, x: Built) -> Built:
        places = [place for axis in step.attribute for place in _places(x.axes, axis)]
        axes = tuple((1,) if axis in step.attribute else factors for axis, factors in enumerate(x.axes))
        return Built(self._reshape(getattr(_graph, step.op)(x.tensor, places), _flat(axes)), axes)

    # Leaves.

    def _variable_step(self, step: Step, axes: Axes) -> Built:
        return Built(_graph.cast(self.variables[step.attribute], Type[step.kind]), axes)

    def _input_step(self, step: Step, _: Axes) -> Built:
        return self._inputs[int(step.attribute)]

    def _constant_step(self, step: Step, axes: Axes) -> Built:
        with np.errstate(over="ignore"):
            return Built(self.graph.constant(as_floats(step.attribute), Type[step.kind]), axes)

    def _step_step(self, _: Step, axes: Axes) -> Built:
        return Built(self.graph.step(), axes)

    def _arange_step(self, _: Step, axes: Axes) -> Built:
        return Built(self.graph.arange(self._sized(axes[0])[_only_place(axes, 0)]), axes)

    def _uniform_step(self, _: Step, axes: Axes) -> Built:
        shape = self._sized(_flat(axes))
        if ROWS not in shape[1:]:
            return Built(self.graph.uniform(shape), axes)
        rows = shape.index(ROWS)  # which come first in a graph's draws
        drawn = self.graph.uniform((ROWS, *shape[:rows], *shape[rows + 1 :]))
        return Built(_graph.transpose(drawn, [*range(1, rows + 1), 0, *range(rows + 1, len(shape))]), axes)

    def _drawn_step(self, step: Step, _: Axes, x: Built) -> Built:
        if self._draws is None:
            return x._replace(tensor=_graph.stop_gradient(x.tensor))
        shape, drawn = self._sized(_flat(x.axes)), as_floats(next(self._draws))
        rows = round((drawn.size / abs(prod(shape))) ** (1 / max(shape.count(ROWS), 1)))
        tensor = self.graph.constant(drawn.reshape(at_rows(shape, rows)), Type[step.kind])
        for axis in (axis for axis, size in enumerate(shape) if size == ROWS):
            tensor = _graph.take(tensor, self.graph.arange(ROWS), axis)
        return x._replace(tensor=tensor)

    # Element by element.

    def _cast_step(self, step: Step, _: Axes, x: Built) -> Built:
        return x._replace(tensor=_graph.cast(x.tensor, Type[step.kind]))

    def _wrap_step(self, step: Step, _: Axes, x: Built) -> Built:
        least, most = step.attribute
        number, count = _Formulas(self.graph, _graph.cast(x.tensor, Type.real)), most - least + 1
        turns = ((number - least) / count).floor()
        return x._replace(tensor=_graph.cast((number - turns * count).tensor, Type.integer))

    def _activation_step(self, step: Step, _: Axes, x: Built) -> Built:
        return x._replace(tensor=_graph.activation(x.tensor, step.attribute))

    def _with_gradient_step(self, _step: Step, _: Axes, dy: Built, *pairs: Built) -> Built:
        return dy._replace(tensor=_graph.with_gradient(dy.tensor, [each.tensor for each in pairs]))

    # Axes.

    def _reshape_step(self, _: Step, axes: Axes, x: Built) -> Built:
        own = _reshaped(x.axes, tuple(prod(factors) for factors in axes))
        return Built(self._reshape(x.tensor, _flat(own)), own)

    def _broadcast_step(self, _: Step, axes: Axes, x: Built) -> Built:
        own = ((1,),) * (len(axes) - len(x.axes)) + x.axes
        joint = tuple(usual if factors == (1,) else factors for factors, usual in zip(own, axes, strict=True))
        return Built(_graph.broadcast(self._aligned(x, joint), self._sized(_flat(joint))), joint)

    def _transpose_step(self, step: Step, _: Axes, x: Built) -> Built:
        order = [place for axis in step.attribute for place in _places(x.axes, axis)]
        return Built(_graph.transpose(x.tensor, order), tuple(x.axes[axis] for axis in step.attribute))

    def _slice_step(self, step: Step, axes: Axes, x: Built) -> Built:
        axis, start = step.attribute
        tensor = _graph.slice(x.tensor, _only_place(x.axes, axis), start, start + prod(axes[axis]))
        return Built(tensor, _with(x.axes, axis, axes[axis]))

    def _concatenate_step(self, step: Step, axes: Axes, *parts: Built) -> Built:
        joint = _joint([_with(part.axes, step.attribute, (1,)) for part in parts])
        tensor = _graph.concatenate([part.tensor for part in parts], _only_place(parts[0].axes, step.attribute))
        return Built(tensor, _with(joint, step.attribute, axes[step.attribute]))

    def _pad_step(self, step: Step, axes: Axes, x: Built) -> Built:
        axis, *rest = step.attribute
        return Built(_graph.pad(x.tensor, _only_place(x.axes, axis), *rest), _with(x.axes, axis, axes[axis]))

    def _windows_step(self, step: Step, axes: Axes, x: Built) -> Built:
        axis, *rest = step.attribute
        tensor = _graph.windows(x.tensor, _only_place(x.axes, axis), *rest)
        return Built(tensor, (*x.axes[:axis], *axes[axis : axis + 2], *x.axes[axis + 1 :]))

    def _overlap_add_step(self, step: Step, axes: Axes, x: Built) -> Built:
        axis, *rest = step.attribute
        _only_place(x.axes, axis + 1)
        tensor = _graph.overlap_add(x.tensor, _only_place(x.axes, axis), *rest)
        return Built(tensor, (*x.axes[:axis], axes[axis], *x.axes[axis + 2 :]))

    def _gather_step(self, step: Step, _: Axes, table: Built, indices: Built) -> Built:
        joint = _joint([_with(table.axes, step.attribute, (1,)), indices.axes])
        shape, axis = _table_among(joint, table.axes, step.attribute)
        return Built(_graph.gather(self._reshape(table.tensor, shape), self._aligned(indices, joint), axis), joint)

    def _scatter_step(self, step: Step, axes: Axes, values: Built, indices: Built) -> Built:
        joint = _joint([values.axes, indices.axes])
        own = tuple(usual if usual == (1,) else factors for usual, factors in zip(axes, joint, strict=True))
        own = _with(own, step.attribute, axes[step.attribute])
        shape, axis = _table_among(joint, own, step.attribute)
        tensor = _graph.scatter(values.tensor, self._aligned(indices, joint), axis, self._sized(shape))
        return Built(self._reshape(tensor, _flat(own)), own)

    # Parts of networks.

    def _matmul_step(self, _step: Step, _: Axes, a: Built, b: Built) -> Built:
        _only_place(a.axes, len(a.axes) - 1)
        _only_place(b.axes, len(b.axes) - 1)
        batch = _joint([a.axes[:-2], b.axes[:-2]])
        left = self._aligned(a, (*batch, *a.axes[-2:]))
        right = b.tensor
        if len(b.axes) > 2:
            spread = Built(b.tensor, (*b.axes[:-2], *[(1,)] * (len(a.axes[-2]) - 1), *b.axes[-2:]))
            right = self._aligned(spread, (*batch, *spread.axes[len(b.axes) - 2 :]))
        return Built(_graph.matmul(left, right), (*batch, a.axes[-2], b.axes[-1]))

    def _conv_step(self, step: Step, axes: Axes, x: Built, weight: Built) -> Built:
        tensor = getattr(_graph, step.op)(x.tensor, weight.tensor, _core.Window(*step.attribute))
        return Built(tensor, _with_last(x.axes, axes, len(weight.axes) - 1))

    def _max_pool_step(self, step: Step, axes: Axes, x: Built) -> Built:
        size, window = step.attribute
        return Built(
            getattr(_graph, step.op)(x.tensor, size, _core.Window(*window)), _with_last(x.axes, axes, len(size))
        )

    def _lstm_step(self, step: Step, axes: Axes, x: Built, *others: Built) -> Built:
        leading = x.axes[:-2]
        states = 2 if step.op == "lstm" else 1
        first = [
            _graph.broadcast(self._aligned(each, (*leading, axes[-1])), self._sized(_flat((*leading, axes[-1]))))
            for each in others[-states:]
        ]
        operands = [x.tensor, *(each.tensor for each in others[:-states]), *first]
        return Built(getattr(_graph, step.op)(operands, step.attribute), _with_last(x.axes, axes, 2))

    _conv_transpose_step, _avg_pool_step, _gru_step = _conv_step, _max_pool_step, _lstm_step

    def _layer_norm_step(self, step: Step, _: Axes, x: Built) -> Built:
        _only_place(x.axes, step.attribute)
        return x._replace(tensor=_graph.layer_norm(x.tensor))

    def _cross_entropy_step(self, _step: Step, _: Axes, logits: Built, labels: Built) -> Built:
        _only_place(logits.axes, len(logits.axes) - 1)
        return labels._replace(tensor=_graph.cross_entropy(logits.tensor, labels.tensor))


def _with(axes: Axes, axis: int, factors: Shape) -> Axes:
    return (*axes[:axis], factors, *axes[axis + 1 :])


def _with_last(axes: Axes, others: Axes, count: int) -> Axes:
    """For an operation on so many last axes, which keeps those before them as they are."""
    for axis in range(len(axes) - count, len(axes)):
        _only_place(axes, axis)
    return (*axes[:-count], *others[-count:])


def _table_among(joint: Axes, table: Axes, axis: int) -> tuple[Shape, int]:
    """A table's shape beside indices that span `joint`, and the axis that they choose along."""
    _only_place(table, axis)
    padded = tuple((1,) * (len(theirs) - len(own)) + own for own, theirs in zip(table, joint, strict=True))
    return _flat(padded), _places(padded, axis)[-1]


class _Formulas:
    """A tensor with arithmetic, as a template's formulas need."""

    def __init__(self, graph: _core.Graph, tensor: Tensor) -> None:
        self._graph, self.tensor = graph, tensor

    def _apply(self, operation: Any, *operands: "_Formulas | float") -> "_Formulas":
        tensors = [
            each.tensor if isinstance(each, _Formulas) else self._graph.constant(as_floats(each), Type.real)
            for each in operands
        ]
        return _Formulas(self._graph, operation(*tensors))

    # fmt: off
    def __add__(self, other: Any) -> "_Formulas": return self._apply(_graph.add, self, other)
    def __sub__(self, other: Any) -> "_Formulas": return self._apply(_graph.subtract, self, other)
    def __mul__(self, other: Any) -> "_Formulas": return self._apply(_graph.multiply, self, other)
    def __truediv__(self, other: Any) -> "_Formulas": return self._apply(_graph.divide, self, other)
    def __rtruediv__(self, other: Any) -> "_Formulas": return self._apply(_graph.divide, other, self)
    def sqrt(self) -> "_Formulas": return self._apply(_graph.sqrt, self)
    def log(self) -> "_Formulas": return self._apply(_graph.log, self)
    def floor(self) -> "_Formulas": return self._apply(_graph.floor, self)
    def rounded(self) -> "_Formulas": return (self + 0.5).floor()
    # fmt: on
