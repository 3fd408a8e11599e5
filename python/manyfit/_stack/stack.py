"""The class itself."""

import operator
import os
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._messages import InputError, notify
from .._options import spell, to_library
from .._trace.source import Members, Source
from .._trace.trace import Array, as_floats
from . import perceptron_weights, saving
from .data import to_numpy
from .fitting import Fitter, Loss
from .held import Held
from .making import NOT_GIVEN, WHERE, groups_of, held_of
from .networks import Networks
from .passes import Passes
from .perceptron_weights import Floats, Layer

T = TypeVar("T")


class Stack:
    """N networks of one shape, which train at once.

        stack = manyfit.Stack.from_torch([Net() for _ in range(100)], lr=rates)
        history = stack.fit(loss, x, y, epochs=20, batch_size=64)
        models = stack.to_modules()

    `from_torch` and `from_jax` take any network. The constructor makes perceptrons, from the arguments `members` to
    `dropout`. For a loop of your own there are `as_module`, and `forward`, `backward` and `step`.

    All three take these options. Those from `optimizer` to `average` take one value, or one for each member.

    Parameters
    ----------
    optimizer, lr, weight_decay, momentum, beta1, beta2, epsilon
        "adam", or "adamw", "sgd", "rmsprop" or "nadam", with PyTorch's formulas. By default `lr` is PyTorch's,
        `weight_decay` is 0, and SGD's `momentum` is 0.9.
    clip
        The largest norm of a member's gradient.
    average
        The decay of a moving average of the weights, such as 0.99, with which the stack then validates and predicts.
    parameter_groups
        An `lr` or a `weight_decay` by parameter name, as in {"bias": {"weight_decay": 0}, "encoder.*": {"lr": 0}}.
    seed
        With a member's position, it fixes the member's order of rows and its random draws.
    devices, split, engine, precision, threads
        Where to run, as in `EnsembleRegressor`. By default on all cores, or on a GPU if the job repays that.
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
        average: ArrayLike | None = None,
        parameter_groups: Mapping[str, Mapping[str, ArrayLike]] | None = None,
        seed: int = 0,
        devices: str = "auto",
        split: str = "members",
        engine: str = "auto",
        precision: str = "fp32",
        threads: int = 0,
    ) -> None:
        options = dict(locals())
        for own in ("self", "inputs", "outputs", "output_activation", "parameter_groups"):
            del options[own]
        if "/" in spell("hidden", hidden) + spell("activation", activation):
            raise InputError("The members of a stack have the same hidden and activation. Make a stack for each.")
        for name, width in (("inputs", inputs), ("outputs", outputs)):
            if not 0 < operator.index(width) < 2**31:
                raise InputError(f"{name} must be the width of a layer, not {width}.")
        core = _core.make_perceptrons(
            to_library(options), groups_of(parameter_groups), int(inputs), int(outputs), output_activation
        )
        self._hold(saving.held_from(core), options)

    def _hold(self, held: Held, options: Mapping[str, Any]) -> Self:
        self._held, self._where = held, {name: options.get(name) for name in WHERE}
        self._networks = Networks(held)
        self._passes, self._fitter = Passes(held, self._networks), Fitter(held, self._networks)
        self._module: Any = None
        return self

    # From and to the frameworks.

    @classmethod
    def from_torch(cls, modules: Any = None, *, state: Any = None, **options: Any) -> Self:
        """From a list of modules of one architecture. Their weights and buffers are copied, and their code is traced.

        It also takes a perceptron's bare weights, as `torch.func.stack_module_state(modules)` gives them. Their
        `Linear` layers must be in the order of their use, and `options` must name the activation.
        """
        modules = state if modules is None else modules
        if isinstance(modules[0] if isinstance(modules, tuple) and modules else modules, Mapping):
            return cls._from_layers(perceptron_weights.from_torch(modules), options, "from_torch(modules)")
        from .. import _torch

        return cls._from_members(_torch.members_of(modules), options, "from_torch()")

    @classmethod
    def from_jax(
        cls, params: Any = None, *, apply: Any = NOT_GIVEN, buffers: Any = None, tree: Any = None, **options: Any
    ) -> Self:
        """From any pytree with the members first, such as `vmap(init)` makes. `apply(params, *inputs)` is the network
        for one member. With `apply=None`, only `fit` works. `buffers` is a second such pytree, which is not trained.

        Without `apply` it takes a perceptron's bare kernels [N, in, out] and biases [N, out]. A list, numbers in the
        names, or the shapes must show the order of the layers, and `options` must name the activation.
        """
        params = tree if params is None else params
        if apply is NOT_GIVEN and buffers is None:
            return cls._from_layers(perceptron_weights.from_jax(params), options, "from_jax(params, apply=f)")
        from .. import _jax

        return cls._from_members(
            _jax.members_of(params, None if apply is NOT_GIVEN else apply, buffers), options, "from_jax()"
        )

    @classmethod
    def _from_members(cls, members: Members, options: dict[str, Any], taker: str) -> Self:
        return cls.__new__(cls)._hold(held_of(members, options, taker), options)

    @classmethod
    def _from_layers(cls, layers: list[Layer], options: dict[str, Any], tracing_call: str) -> Self:
        members, _, inputs = layers[0][0].shape
        *hidden, outputs = (bias.shape[1] for _, bias in layers)
        stack = cls(members=members, inputs=inputs, hidden=hidden, outputs=outputs, **options)
        if hidden and "activation" not in options:
            notify(
                "Bare weights do not say what lies between their layers, so they are taken for a chain with ReLU. "
                f"Give activation='relu' or another, or let {tracing_call} trace the network itself."
            )
        for position, (weight, bias) in enumerate(layers):
            stack.set_weight(position, weight)
            stack.set_bias(position, bias)
        return stack

    def to_torch(self, like: Any = None) -> dict[str, Any]:
        """The parameters and buffers as [N, ...], under the modules' own names, for `torch.func.functional_call`.

        Perceptrons have the names of `like`, a result of `stack_module_state`, or else those of
        `Sequential(Linear, activation, Linear, ...)`.
        """
        if self._is_of_perceptrons():
            return perceptron_weights.to_torch(self._layers(), like)
        import torch

        if source := self._source("PyTorch"):
            tensors: dict[str, Any] = source.give(self._values())
            return tensors
        return {name: torch.from_numpy(values) for name, values in self._by_name(self._values()).items()}

    def to_jax(self, like: Any = None, *, buffers: bool = False) -> Any:
        """The pytree as it was given. With `buffers`, a pair of it and the buffers.

        Perceptrons have the structure of `like`, or else are a list of (kernel, bias).
        """
        if self._is_of_perceptrons():
            return perceptron_weights.to_jax(self._layers(), like)
        import jax

        values = self._values()
        if source := self._source("JAX"):
            return (source.give(values), source.give_buffers(values)) if buffers else source.give(values)
        if buffers:
            raise InputError("Only a stack with its pytrees can tell the buffers apart. to_jax() has them by name.")
        return {name: jax.numpy.asarray(each) for name, each in self._by_name(values).items()}

    def to_modules(self) -> list[Any]:
        """N trained copies of the module."""
        if not (source := self._source("PyTorch")):
            raise InputError(
                "to_modules() needs a stack from from_torch(modules), or from manyfit.load(path, like=module)."
            )
        modules: list[Any] = source.modules(self._values())
        return modules

    def as_module(self) -> Any:
        """One `torch.nn.Module` that gives [N, rows, ...], for a loop of your own. It shares the stack's weights.

        Its parameters are [N, ...], for an optimizer of `torch.optim`: the stack's own takes no part. Add up the
        members' losses, since their mean divides each gradient by N. Every call returns the same module.
        """
        from .as_module import StackModule

        with self._held:
            if self._module is None:
                self._module = StackModule(self)
                self._held.mirror = self._module._weights
        return self._module

    # Training and predicting.

    def fit(
        self,
        loss: Loss | None,
        *data: Any,
        epochs: int | None = None,
        steps: int | None = None,
        batch_size: int | None = None,
        drop_last: bool = False,
        no_shuffle: bool = False,
        row_sets: Any = None,
        schedule: str | None = None,
        warmup: float | None = None,
        valid: Any = None,
        every: int | None = None,
        patience: int | None = None,
        time_limit: float | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        checkpoint_every: float | None = None,
        resume: bool = False,
        quiet: bool = False,
    ) -> dict[str, Array]:
        """Trains inside the engine, and goes on from where the last call ended.

        `loss(model, *batch)`, or `loss(params, *batch)` in JAX, is written for one member. It returns a scalar, or a
        scalar and a dict of scalars to record. It may ask by name for `step`, and in JAX for `key`, `train` and
        `buffers`. A name such as "mse" is a built-in loss, and None is the last one again.

        Each array of `data` has the rows first, unless `manyfit.per_member` marks it. A loss may also draw its own.
        Arrays on a GPU are read there.

        With the environment variable MANYFIT_PROFILE=1, the default CPU engine prints the time of each operation.

        Parameters
        ----------
        epochs, steps
            Give one. They count this call.
        schedule, warmup
            The course of the rate over this call: "constant", or "cosine", "one-cycle", "step" or "cyclic"; and the
            epochs or steps, whichever you gave, over which it first rises.
        batch_size, drop_last, no_shuffle
            By default 64 rows, in an order of each member's own, and an epoch ends with a short batch.
        row_sets
            Members take these in turn: lists of rows, pairs (train, valid) of them, or a scikit-learn splitter.
        valid, every, patience
            A tuple like `data`; the steps between the history's points, each of which validates; and the validations
            without a better loss after which a member stops, and goes back to its best weights.
        time_limit, checkpoint, checkpoint_every, resume
            The seconds after which the call stops; a file to keep the run in; and the seconds between its writes. After
            a stop or Ctrl-C, the same call with `resume=True` finishes what it began.
        quiet
            Hides the progress bar.

        Returns
        -------
        The history: "loss", "valid_loss" and each recorded name as [N, points], at the steps "step".
        """
        given = dict(locals())
        for own in ("self", "loss", "data"):
            del given[own]
        with self._held.changing:
            self._passes.forget()
            self._passes.forget_graphs()
            return self._fitter.fit(loss, data, given, self._complete)

    def evaluate(self, loss: Loss | None, *data: Any) -> Array:
        """Each member's loss on all those rows as one batch, in evaluation mode. The arguments are those of `fit`."""
        with self._held:
            return self._fitter.evaluate(loss, data)

    def predict(self, x: Any = NOT_GIVEN, *more: Any) -> Any:
        """All members' outputs as [N, rows, ...], in evaluation mode. A tuple or a dict of outputs stays one.

        For `per_member` inputs of unlike lengths it gives a list, with each member's outputs. For inputs on a GPU the
        outputs are there too, as the same library's arrays.
        """
        with self._held:
            return self._passes.predict(() if x is NOT_GIVEN else (x, *more))

    # The open step.

    def forward(self, x: Any = NOT_GIVEN, *more: Any) -> Any:
        """As `predict`, but in training mode, with any dropout. The inputs are remembered for `backward`."""
        with self._held.changing:
            return self._passes.forward(() if x is NOT_GIVEN else (x, *more))

    def backward(self, gradient: Any = None, *, x: Any = None, output_gradient: Any = None) -> Any:
        """Takes the loss's gradient by the last `forward`'s result, and adds to the weights' gradients.

        For an earlier `forward`, give its input as `x`, or a tuple of several. Returns the gradient by that input, in
        the input's shape.
        """
        with self._held:
            return self._passes.backward(output_gradient if gradient is None else gradient, x, adds=True)

    def input_gradient(self, gradient: Any, *, x: Any = None) -> Any:
        """What `backward` returns, without adding to the weights' gradients."""
        with self._held:
            return self._passes.backward(gradient, x, adds=False)

    def gradients(self) -> Any:
        """What `backward` has added up, as [N, ...]: by the parameters' names, or from JAX as their pytree."""
        with self._held as core:
            values = self._held.values(core.gradient)
        if source := self._source("JAX"):
            return source.give(values)
        pairs = zip(self._held.variables, values, strict=True)
        return {variable.name: each for variable, each in pairs if variable.trained}

    def zero_grad(self) -> None:
        """Clears what `backward` has added up."""
        with self._held as core:
            core.zero_grad()

    def step(self) -> None:
        """Takes one step of each member's optimizer, and clears the gradients."""
        with self._held.changing as core:
            core.step()
            self._passes.forget()

    def set_lr(self, lr: ArrayLike) -> None:
        """One rate, or one for each member: for a schedule of your own. A parameter group keeps its own."""
        with self._held as core:
            core.set_lr(to_library({"lr": lr}))

    # Members and their values.

    @property
    def members(self) -> int:
        """N, which is also `len(stack)`."""
        return self._held.members

    @property
    def fitted_on(self) -> str:
        """The device and the engine of the last `fit`, and why they were chosen where that is not plain."""
        with self._held as core:
            return ", since ".join(filter(None, core.fitted_on()))

    def __len__(self) -> int:
        return self.members

    def __getitem__(self, ids: Any) -> Self:
        """A stack of copies of those members, with their settings and optimizers: by numbers, a slice or a mask."""
        index = ids if isinstance(ids, slice) else to_numpy(ids, "The index of a stack")
        if not isinstance(index, slice) and index.size == 0:
            index = index.astype(int)
        try:
            positions = np.arange(self.members)[index].ravel().tolist()
        except IndexError as error:
            raise IndexError(f"The stack has {self.members} members: {error}.") from None
        held = self._held
        with held as core:
            chosen = Held(core.select(positions), held.variables, held.source, held.framework)
        stack = type(self).__new__(type(self))._hold(chosen, self._where)
        stack._networks.example = self._networks.example
        stack._fitter.take_loss_of(self._fitter)
        return stack

    def get(self, name: str) -> Array:
        """A copy of a parameter or a buffer, [N, ...]."""
        with self._held as core:
            return core.get(self._key(name))

    def set(self, name: str, values: ArrayLike) -> None:
        """Replaces a parameter or a buffer of all members, given as [N, ...].

        A member that had diverged begins its optimizer anew, once all its weights are numbers again.
        """
        with self._held.changing as core:
            core.set(self._key(name), as_floats(to_numpy(values, "values")))
            self._passes.forget()

    @property
    def layers(self) -> int:
        """A perceptron's dense layers, the output layer included."""
        return 0 if self._held.framework else self._held.core.layers()

    def weight(self, layer: int) -> Floats:
        """A copy of that layer's weights in a stack of perceptrons, [N, out, in]."""
        return self.get(self._name_in_layer(layer, "weight"))

    def bias(self, layer: int) -> Floats:
        """A copy of that layer's biases in a stack of perceptrons, [N, out]."""
        return self.get(self._name_in_layer(layer, "bias"))

    def set_weight(self, layer: int, values: ArrayLike) -> None:
        """Replaces that layer's weights in a stack of perceptrons, given as [N, out, in]."""
        self.set(self._name_in_layer(layer, "weight"), values)

    def set_bias(self, layer: int, values: ArrayLike) -> None:
        """Replaces that layer's biases in a stack of perceptrons, given as [N, out]."""
        self.set(self._name_in_layer(layer, "bias"), values)

    # Files.

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one file with the members, their optimizers, the network and the last loss, for `manyfit.load`."""
        with self._held as core:
            problem = self._complete()
            if not problem:
                saving.add_training_network(self._held, self._networks)
            core.save(path)
        if problem:
            notify(f"The stack is saved, but the file can predict only through load(path, like=...). {problem}")

    def export(self, path: str | os.PathLike[str]) -> None:
        """Writes `predict` as an ONNX file."""
        with self._held:
            saving.export(self._held, self._networks, path)

    def _complete(self) -> str | None:
        return saving.complete(self._held, self._networks, self._fitter)

    def __getstate__(self) -> tuple[Any, ...]:
        with self._held as core:
            self._complete()
            return saving.to_bytes(core), self._held.source, self._where, self._networks.example

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        content, source, where, example = state
        self._hold(saving.held_from(saving.from_bytes(content, to_library(where)), source), where)
        self._networks.example = example

    def __copy__(self) -> Self:
        return self[:]

    def __deepcopy__(self, _memo: Any) -> Self:
        return self[:]

    def __repr__(self) -> str:
        if self._is_of_perceptrons():
            shapes = [variable.shape for variable in self._held.variables]
            return (
                f"<Stack of {self.members} members, {'-'.join(map(str, [shapes[0][1], *(s[0] for s in shapes[::2])]))}>"
            )
        count = sum(int(np.prod(variable.shape)) for variable in self._held.variables if variable.trained)
        return f"<Stack of {self.members} member{'s' * (self.members > 1)}, {count:,} parameters each>"

    def _is_of_perceptrons(self) -> bool:
        return 0 < 2 * self.layers == len(self._held.variables)

    def _source(self, framework: str) -> Any:
        source: Source | None = self._held.source
        return source if source is not None and source.framework == framework else None

    def _values(self) -> list[Array]:
        with self._held as core:
            return self._held.values(core.get)

    def _by_name(self, values: Sequence[T]) -> dict[str, T]:
        pairs = zip(self._held.variables, values, strict=True)
        return {name: each for variable, each in pairs for name in (variable.name, *variable.aliases)}

    def _key(self, name: str) -> str:
        keys = self._by_name(self._held.keys)
        if name not in keys:
            near = "".join(f" Did you mean {each!r}?" for each in get_close_matches(str(name), keys, 1))
            raise InputError(f"The network has no parameter or buffer {name!r}.{near}")
        return keys[name]

    def _name_in_layer(self, layer: int, tensor: str) -> str:
        if not self.layers:
            raise InputError("Only a stack of perceptrons has numbered layers. get and set take a parameter's name.")
        if not -self.layers <= layer < self.layers:
            raise IndexError(f"There is no layer {layer}: they count from 0 to {self.layers - 1}.")
        return f"layers.{layer % self.layers}.{tensor}"

    def _layers(self) -> list[Layer]:
        return [(self.weight(layer), self.bias(layer)) for layer in range(self.layers)]
