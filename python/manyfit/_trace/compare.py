"""Holds a graph to its framework on one batch, in value and gradient."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from .. import _core
from .._core import Reach
from .._options import to_library
from .build import ROWS, declare
from .graphs import Network, network_graph
from .listing import Listing, Template, draws_of
from .source import Sample
from .trace import Array, Reference, Trace, Variable, as_floats

_RELATIVE = 1e-3
"""Of a tensor's norm. Float32 and another order of sums explain far less, and a wrong formula far more."""
_OF_ALL_GRADIENTS = 1e-4
"""One that cancels to nothing is as noisy as its terms were."""
_ABSOLUTE = 1e-6


def empty_stack(
    variables: Sequence[Variable], options: _core.Options, groups: Sequence[tuple[str, _core.Options]] = ()
) -> _core.Stack:
    graph = _core.Graph()
    declare(graph, variables)
    return _core.make_stack(graph, options, groups)


def _in_engine(
    network: Network, variables: Sequence[Variable], sample: Sample, by_results: Sequence[Array | None], precision: str
) -> Reference:
    stack = empty_stack(variables, to_library({"members": 1, "devices": "cpu", "precision": precision}))
    rows = len(sample.arrays[0]) if network.has_rows else 1
    x = network.packed([as_floats(each) for each in sample.arrays], [False] * len(sample.arrays), rows)
    goes_back = any(each is not None for each in by_results)
    reach = Reach.none if not goes_back else Reach.inputs if network.read else Reach.weights
    weights, matrices = [as_floats(each) for each in sample.weights], np.empty((1, rows, network.width), np.float32)
    tape = stack.forward_lent(weights, network.compiled, x, 0, reach, matrices)
    results = [each[0] for each in network.results(matrices, rows)]

    gradients: list[Array | None] = []
    if goes_back:
        stacked = [None if each is None else each[None] for each in by_results]
        dy = network.by_results(stacked, rows, partial(np.zeros, dtype=np.float32))
        by_x, by_weights = np.empty_like(x), [np.empty_like(each) for each in weights]
        stack.backward_lent(weights, network.compiled, x, 0, reach, tape, dy, by_x, by_weights)
        by_inputs = network.by_inputs(by_x[None], rows)
        gradients = [*by_weights, *(by_inputs.get(place) for place in range(len(sample.arrays)))]
    count = len(network.outputs)
    return Reference(results[:count], gradients, dict(zip(network.updates, results[count:], strict=True)))


def _norm(values: Array) -> float:
    return float(np.linalg.norm(values[np.isfinite(values)]))


def _wide(values: Array | None) -> Array:
    return np.asarray(0 if values is None else values, np.float64).ravel()


def _tensors(
    found: Reference, trace: Trace, variables: Sequence[Variable], is_loss: bool
) -> Iterator[tuple[str, Array]]:
    names = ["the loss", *(f"the recorded {name!r}" for name in trace.structure or ())] if is_loss else []
    for place, result in enumerate(found.results):
        yield names[place] if is_loss else "the output", _wide(result)
    for place in trace.updates:
        yield f"the new value of {variables[place].name!r}", _wide(found.updates[place])
    subjects = [repr(variable.name) for variable in variables] + ["an input"] * len(trace.inputs)
    for subject, leaf, gradient in zip(subjects, [*trace.variables, *trace.inputs], found.gradients, strict=False):
        if leaf.differentiable:
            yield f"the gradient by {subject}", _wide(gradient)


def disagreement(
    program: Listing | Template,
    trace: Trace,
    variables: Sequence[Variable],
    names: Sequence[str],
    sample: Sample,
    is_loss: bool,
    rows: int = ROWS,
) -> str | None:
    """What differs by more than rounding, if anything does. `trace` is of this sample.

    A template may be given the sample's `rows`. It then lies flat, where a graph for any rows has room for 32 of them.
    """
    rng = np.random.default_rng(0)
    by_results: list[Array | None] = [
        as_floats(rng.uniform(0.5, 1.5, result.shape)) if result.kind == "real" and not (is_loss and place) else None
        for place, result in enumerate(trace.results)
    ]
    network = network_graph(program, variables, names, draws_of(trace), rows)
    assert trace.reference is not None
    theirs, trace.reference = trace.reference(by_results), None  # which frees its memory for the engine
    ours = _in_engine(network, variables, sample, by_results, "fp32")
    listed = partial(_tensors, trace=trace, variables=variables, is_loss=is_loss)
    expected = list(listed(theirs))
    is_finite = all(np.isfinite(_wide(result)).all() for result in theirs.results)
    floor = _OF_ALL_GRADIENTS * np.hypot.reduce([0, *(_norm(own) for name, own in expected if "gradient" in name)])

    exact: list[tuple[str, Array]] = []
    for place, ((name, found), (_, wanted)) in enumerate(zip(listed(ours), expected, strict=False)):
        is_gradient = name.startswith("the gradient")
        if is_gradient and not is_finite:
            continue
        found, wanted = np.broadcast_arrays(found, wanted)
        counts = np.isfinite(wanted)
        if not is_gradient and np.isfinite(found[~counts]).any():
            return f"{name} is a number where it should not be"
        error = float(np.linalg.norm(found[counts] - wanted[counts]))
        allowed = _RELATIVE * _norm(wanted) + (floor if is_gradient else 0) + _ABSOLUTE * wanted.size**0.5
        if error <= allowed:
            continue
        # Double precision shows how much of that is rounding.
        exact = exact or list(listed(_in_engine(network, variables, sample, by_results, "fp64")))
        with np.errstate(invalid="ignore"):
            if not error <= allowed + 20 * _norm(found - exact[place][1]):
                return f"{name} differs by {error:.3g}, where its size is {_norm(wanted):.3g}"
    return None
