"""What a stack asks of the framework that its members came from."""

from collections.abc import Callable, Container, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from .trace import Array, Trace, Variable


class Sample(NamedTuple):
    """One member and one batch, to run a function on. It must leave them as they are."""

    weights: Sequence[Array]
    """In float32, one for each variable."""
    arrays: Sequence[Array]
    """In float32, bool, or the data's own type of integers."""
    training: bool
    step: int = 0
    has_negative_data: bool = False
    seen: Container[Hashable] = ()
    """A trace with one of these fingerprints may be left without operations."""
    is_retry: bool = False
    """Whether the comparison has failed on another sample, so that the reference should take no short cut."""
    needs_no_values: bool = False
    """Whether only the operations are wanted, so that the framework need not compute their results."""


class Source(Protocol):
    """It can be pickled, as far as the user's own classes and functions can. It keeps one member at most."""

    framework: str
    """"PyTorch" or "JAX"."""
    variables: list[Variable]

    def trace_loss(self, loss: Callable[..., Any], sample: Sample) -> Trace:
        """Runs the user's code afresh, so that a global that has changed shows."""

    def trace_network(self, sample: Sample) -> Trace:
        """The same for the network alone, whose gradients by its inputs are wanted too."""

    def give(self, values: Sequence[Array]) -> Any:
        """[N, ...] for each variable, as `to_torch` or `to_jax` returns them. It may keep the arrays."""


class Members(NamedTuple):
    """The user's members, on their way into a stack."""

    source: Source
    size: int
    values: Iterator[Array]
    """[N, ...] for each variable in turn, so that only one is held at a time."""
