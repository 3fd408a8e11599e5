"""The derivative of a `torch.autograd.Function`.

Its forward reaches the recorder as ordinary operators without gradients. That it was one shows only when an output is
used, by its `grad_fn`. Its backward is then run on a stand-in for the gradient, and so becomes a formula.
"""

from typing import TYPE_CHECKING, Any

import torch

from .._trace import ops
from .._trace.trace import Value
from .rules import Unsupported
from .tensors import has_value

if TYPE_CHECKING:
    from .recorder import Recorder

Edge = tuple[Any, int]
"""A node of autograd, and which of its outputs."""


class CustomFunctions:
    def __init__(self, recorder: "Recorder", twice_differentiable: bool) -> None:
        self._recorder, self._twice_differentiable = recorder, twice_differentiable
        self._inputs: dict[Edge, Value] = {}
        self._outputs: dict[Edge, Value] = {}

    def remember(self, tensor: Any, value: Value) -> None:
        """A forward may be reading its input, and may go on to change it in place."""
        edge = tensor.grad_fn, tensor.output_nr
        if edge[0] is not None and not isinstance(edge[0], torch.autograd.function.BackwardCFunction):
            self._inputs.setdefault(edge, value)

    def output(self, tensor: Any) -> Value:
        node, place = edge = tensor.grad_fn, tensor.output_nr
        if edge not in self._outputs:
            y = ops.stop_gradient(self._recorder.tensors.read(tensor))
            inputs = [self._input(each) for each in node.next_functions]
            # The backward may use this very output. So the first pass gives it the derivative that the second needs.
            for create_graph in (False, True) if self._twice_differentiable else (False,):
                dy = ops.cotangent(y)
                gradients = self._backward(node, place, dy, create_graph)
                pairs = [(x, dx) for x, dx in zip(inputs, gradients, strict=True) if x and dx]
                self._outputs[edge] = ops.with_gradient(dy, [(x, _summed_to(dx, x)) for x, dx in pairs])
            self._recorder.tensors.set_derivative(tensor, self._outputs[edge])
        return self._outputs[edge]

    def _input(self, edge: Edge) -> Value | None:
        if edge[0] is None:
            return None
        if hasattr(edge[0], "variable"):  # a leaf
            return self._recorder.operand(edge[0].variable)
        if known := self._inputs.get(edge):
            return known
        for tensor in self._recorder.tensors:
            if tensor.requires_grad and (tensor.grad_fn, tensor.output_nr) == edge:
                return self._recorder.operand(tensor)
        raise Unsupported(
            "uses the result of an autograd.Function whose input has since changed in place", "Give it a clone."
        )

    def _backward(self, node: Any, place: int, dy: Value, create_graph: bool) -> list[Value | None]:
        """The gradient by each of the node's `next_functions`, if that by its other outputs is zero."""
        recorder, line = self._recorder, self._recorder.trace.line
        given = [torch.zeros(tuple(each.shape), dtype=each.dtype) for each in node._input_metadata]
        for each in given:
            recorder.tensors.bind_constant(each)
        recorder.tensors.bind(given[place], dy)
        with torch.overrides.enable_reentrant_dispatch(), torch.set_grad_enabled(create_graph), recorder:
            returned = node.apply(*given)
        recorder.trace.line = line

        # The backward answers for every argument, and `next_functions` lists the tensors alone.
        answers = returned if isinstance(returned, tuple) else (returned,)
        wanted = iter([answer for answer, is_needed in zip(answers, node.needs_input_grad, strict=False) if is_needed])
        gradients = [None if target is None else next(wanted, None) for target, _ in node.next_functions]
        return [recorder.operand(each) if each is not None and has_value(each) else None for each in gradients]


def _summed_to(dx: Value, x: Value) -> Value:
    """Autograd sums a gradient over the axes along which its input was broadcast."""
    extra = dx.ndim - x.ndim
    axes = [axis for axis in range(dx.ndim) if axis < extra or dx.shape[axis] != x.shape[axis - extra]]
    return ops.reshape(ops.sum(dx, axes), x.shape)
