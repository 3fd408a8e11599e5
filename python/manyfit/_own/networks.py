"""From a `Stack`, or a function that makes a module, to the network of an ensemble's members."""

import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .. import _core
from .._messages import Error, InputError, notify
from .._stack import Stack
from .._stack.data import Argument
from .._trace.trace import Array, Shape

_EXAMPLE = "as in network=Net or network=lambda: Net(width=32)"


def supply_network(options: _core.Options, name: str, given: Any, row_shape: Shape) -> None:
    if isinstance(given, Stack):
        stack, make = given, None
    else:
        make = _Maker(name, given, row_shape)
        stack = Stack.from_torch([make.first], devices="cpu")
    with stack._held as core:
        if stack._networks.can_trace:
            _trace_both_modes(stack, name, row_shape)
        options.supply_network(name, core, make)


def _examples(row_shape: Shape) -> list[Array]:
    """Numbers, and then token ids."""
    rng, shape = np.random.default_rng(0), (16, *row_shape)
    return [rng.uniform(0.1, 0.9, shape).astype(np.float32), rng.integers(2, size=shape)]


def _first_to_work(attempt: Callable[[Array], object], row_shape: Shape, errors: type[Exception]) -> None:
    numbers, ids = _examples(row_shape)
    try:
        attempt(numbers)
    except errors as error:
        try:
            attempt(ids)
        except errors:
            raise error from None


def _trace_both_modes(stack: Stack, name: str, row_shape: Shape) -> None:
    """A stack that has seen inputs keeps their shape."""
    networks, core = stack._networks, stack._held.core
    if networks.example is None:
        try:
            _first_to_work(lambda x: networks.find([Argument(x, "x", 1)], False), row_shape, Error)
        except InputError as error:
            raise InputError(
                f"{error}\nThe rows are {list(row_shape)}. input_shape arranges them otherwise."
            ) from error
    evaluation, training = networks.for_file(), networks.in_training()
    if evaluation is None or training is None:
        raise InputError(
            f"The network {name} must go from one array to one array, with the rows first in both, and must not "
            "slice or join the rows."
        )
    core.set_network(evaluation.compiled)
    core.set_training_network(training)


@contextmanager
def _seeded(seed: int, member: int) -> Iterator[None]:
    """The global generators that a module may draw from. They are left as they were."""
    import torch

    # A seed has 32 bits. Counting keeps those of one run apart, which hashing would not.
    own = (int(np.random.SeedSequence(seed).generate_state(1)[0]) + member) % 2**32
    of_python, of_numpy, of_torch = random.getstate(), np.random.get_state(), torch.get_rng_state()
    try:
        random.seed(own)
        np.random.seed(own)
        torch.default_generator.manual_seed(own)
        yield
    finally:
        random.setstate(of_python)
        np.random.set_state(of_numpy)
        torch.set_rng_state(of_torch)


class _Maker:
    """Gives the library each member's initial values, from a call of the user's function under that member's seed."""

    def __init__(self, name: str, function: Any, row_shape: Shape) -> None:
        torch = sys.modules.get("torch")
        if not callable(function) or (torch and isinstance(function, torch.nn.Module)):
            raise InputError(
                f"network takes a function that makes a module, {_EXAMPLE}, and not a {type(function).__name__}, since "
                "each member needs one of its own."
            )
        self._name, self._function, self._row_shape = name, function, row_shape
        self._last: tuple[tuple[int, int], Array] | None = None
        self._has_told = False
        self.first = self._module(0, 0)

    def __call__(self, seed: int, member: int) -> Array:
        from .._torch import members_of

        module = self._module(seed, member)
        try:
            members = members_of([self.first, module])
        except InputError as error:
            raise InputError(f"Two calls of {self._name} made unlike modules. {error}") from None
        by_variable = list(zip(members.source.variables, members.values, strict=True))
        vector = np.concatenate(
            [both[1].ravel() for _, both in sorted(by_variable, key=lambda own: not own[0].trained)]
        )
        self._notice_twins((seed, member), vector)
        return vector

    def _module(self, seed: int, member: int) -> Any:
        try:
            import torch
        except ImportError:
            raise InputError("A function as the network makes a module of PyTorch, which is not installed.") from None

        with _seeded(seed, member):
            module = self._function()
            if not isinstance(module, torch.nn.Module):
                raise InputError(
                    f"{self._name} gives a {type(module).__name__}, and network takes a function that makes a "
                    f"torch.nn.Module, {_EXAMPLE}. From JAX, give Stack.from_jax(params, apply=f)."
                )
            if any(map(torch.nn.parameter.is_lazy, [*module.parameters(), *module.buffers()])):
                self._give_shapes(module)
        return module

    def _give_shapes(self, module: Any) -> None:
        import torch

        modes = [(part, part.training) for part in module.modules()]
        with torch.no_grad():
            _first_to_work(lambda x: module.eval()(torch.from_numpy(x)), self._row_shape, RuntimeError)
        for part, training in modes:
            part.training = training

    def _notice_twins(self, member: tuple[int, int], vector: Array) -> None:
        if self._last and not self._has_told and self._last[0] != member and np.array_equal(self._last[1], vector):
            self._has_told = True
            notify(
                f"{self._name} gives every member the same weights, so they differ only in their rows and their order. "
                "If they are not meant to, make a new module in each call, and set no seed there."
            )
        self._last = member, vector
