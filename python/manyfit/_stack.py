"""N networks as one object."""

import operator
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from . import _core, _weights
from ._messages import InputError
from ._options import spell, to_library
from ._turn import Turn
from ._weights import Floats, Layer


def _floats(values: ArrayLike) -> Floats:
    return np.asarray(values, np.float32, order="C")


class Stack:
    """N networks of one shape, for a training loop and a loss of your own.

        stack = manyfit.Stack(members=100, inputs=32, hidden=[16], outputs=1, lr=rates)
        out = stack.forward(x)                    # [N, B, outputs]
        stack.backward(gradient_of_my_loss(out))  # returns the gradient of x
        stack.step()

    An input is [B, inputs], shared by all members, or [N, B, inputs]. The options mean what they do in
    `EnsembleRegressor`, and None is the `plain` recipe's value. Those from `dropout` to `clip` take one value, or one
    for each member.
    """

    __module__ = "manyfit"

    def __init__(
        self,
        *,
        members: int = 1,
        inputs: int,
        hidden: Sequence[int] = (),
        outputs: int = 1,
        activation: str = "relu",
        output_activation: str = "identity",
        dropout: ArrayLike | None = None,
        optimizer: str | Sequence[str] | None = None,
        lr: ArrayLike | None = None,
        weight_decay: ArrayLike | None = None,
        momentum: ArrayLike | None = None,
        beta1: ArrayLike | None = None,
        beta2: ArrayLike | None = None,
        epsilon: ArrayLike | None = None,
        clip: ArrayLike | None = None,
        seed: int = 0,
        devices: str = "auto",
        engine: str = "auto",
        precision: str = "fp32",
        threads: int = 0,
    ) -> None:
        options = dict(locals())
        for own in ("self", "inputs", "outputs", "output_activation"):
            del options[own]
        if "/" in spell("hidden", hidden) + spell("activation", activation):
            raise InputError("The members of a stack have the same hidden and activation. Make a stack for each.")
        for name, width in (("inputs", inputs), ("outputs", outputs)):
            if not 0 < operator.index(width) < 2**31:
                raise InputError(f"{name} must be the width of a layer, not {width}.")
        self._stack = _core.make_stack(to_library(options), int(inputs), int(outputs), output_activation)
        self._turn = Turn()

    @property
    def members(self) -> int:
        return self._stack.members()

    @property
    def layers(self) -> int:
        """Dense layers, the output layer included."""
        return self._stack.layers()

    def forward(self, x: ArrayLike) -> Floats:
        """[N, B, outputs], with dropout. The input is remembered for `backward`."""
        with self._turn:
            return self._stack.forward(_floats(x))

    def predict(self, x: ArrayLike) -> Floats:
        """The same without dropout, and nothing is remembered."""
        with self._turn:
            return self._stack.predict(_floats(x))

    def backward(self, output_gradient: ArrayLike) -> Floats:
        """Takes the loss's gradient by the last `forward`'s result, and adds to the weights' gradients.

        Returns the gradient by that call's input, in the input's shape.
        """
        with self._turn:
            return self._stack.backward(_floats(output_gradient))

    def step(self) -> None:
        """Takes one step of each member's optimizer, and clears the gradients."""
        with self._turn:
            self._stack.step()

    def set_lr(self, lr: ArrayLike) -> None:
        """One rate, or one for each member: for a schedule of your own."""
        with self._turn:
            self._stack.set_lr(to_library({"lr": lr}))

    def weight(self, layer: int) -> Floats:
        """A copy, [N, out, in]."""
        with self._turn:
            return self._stack.weight(self._position(layer))

    def bias(self, layer: int) -> Floats:
        """A copy, [N, out]."""
        with self._turn:
            return self._stack.bias(self._position(layer))

    def set_weight(self, layer: int, values: ArrayLike) -> None:
        with self._turn:
            self._stack.set_weight(self._position(layer), _floats(values))

    def set_bias(self, layer: int, values: ArrayLike) -> None:
        with self._turn:
            self._stack.set_bias(self._position(layer), _floats(values))

    @classmethod
    def from_torch(cls, state: Any, **options: Any) -> Self:
        """From `torch.func.stack_module_state(modules)`, whose `Linear` layers must be in the order of their use.

        The weights give the shape, and `options` the rest, the activation included.
        """
        return cls._from_layers(_weights.from_torch(state), options)

    def to_torch(self, like: Any = None) -> dict[str, Any]:
        """Parameters for `torch.func.functional_call` under `vmap`.

        They have the names of `like`, a result of `stack_module_state`, or else those of
        `Sequential(Linear, activation, Linear, ...)`.
        """
        return _weights.to_torch(self._layers(), like)

    @classmethod
    def from_jax(cls, tree: Any, **options: Any) -> Self:
        """From a pytree of kernels [N, in, out] and biases [N, out], such as `vmap(init)` makes.

        A list, numbers in the names, or the shapes must show the order of the layers. The weights give the shape, and
        `options` the rest.
        """
        return cls._from_layers(_weights.from_jax(tree), options)

    def to_jax(self, like: Any = None) -> Any:
        """A pytree with the structure of `like`, or else a list of (kernel, bias)."""
        return _weights.to_jax(self._layers(), like)

    def __repr__(self) -> str:
        widths = [self.weight(0).shape[2], *(self.bias(layer).shape[1] for layer in range(self.layers))]
        return f"<Stack of {self.members} members, {'-'.join(map(str, widths))}>"

    def __reduce__(self) -> str:
        raise TypeError("A Stack cannot be pickled or copied. weight() and bias() give its weights as arrays.")

    def _position(self, layer: int) -> int:
        if not -self.layers <= layer < self.layers:
            raise IndexError(f"There is no layer {layer}: they count from 0 to {self.layers - 1}.")
        return layer % self.layers

    def _layers(self) -> list[Layer]:
        return [(self.weight(layer), self.bias(layer)) for layer in range(self.layers)]

    @classmethod
    def _from_layers(cls, layers: list[Layer], options: dict[str, Any]) -> Self:
        members, _, inputs = layers[0][0].shape
        *hidden, outputs = (bias.shape[1] for _, bias in layers)
        stack = cls(members=members, inputs=inputs, hidden=hidden, outputs=outputs, **options)
        for position, (weight, bias) in enumerate(layers):
            stack.set_weight(position, weight)
            stack.set_bias(position, bias)
        return stack
