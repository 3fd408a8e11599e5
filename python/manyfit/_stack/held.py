"""The library's stack, with what Python knows of its variables."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol

import numpy as np

from .. import _core
from .._trace.source import Source
from .._trace.trace import Array, Variable
from .._turn import Turn
from .data import DTYPES


class Mirror(Protocol):
    """Another library's tensors that stand for the stack's weights."""

    def to_stack(self) -> None: ...
    def from_stack(self) -> None: ...


class Held:
    """`with held as core` lets one thread in at a time."""

    def __init__(
        self, core: _core.Stack, variables: Sequence[Variable], source: Source | None, framework: str | None
    ) -> None:
        self.core, self.variables, self.source = core, list(variables), source
        self.framework = framework
        """That the members were traced from, if they were. A loaded stack remembers it, but has no source."""
        self.members = core.members()
        self.keys = [name for name, *_ in core.variables()]
        """The library's name for each variable."""
        self.turn = Turn()
        self.mirror: Mirror | None = None

    def __enter__(self) -> _core.Stack:
        self.turn.__enter__()
        try:
            if self.mirror:
                self.mirror.to_stack()
        except BaseException:
            self.turn.__exit__()
            raise
        return self.core

    def __exit__(self, *exception: object) -> None:
        self.turn.__exit__()

    @property
    def changing(self) -> AbstractContextManager[_core.Stack]:
        """The same for a call that changes the weights."""
        return self._mirrored() if self.mirror else self

    @contextmanager
    def _mirrored(self) -> Iterator[_core.Stack]:
        with self as core:
            try:
                yield core
            finally:
                assert self.mirror
                self.mirror.from_stack()

    @property
    def model_classes(self) -> list[type]:
        """Those of PyTorch's modules, whose code a loss runs without naming it."""
        return getattr(self.source, "classes", [])

    # These are for a caller that has its turn.

    def values(self, read: Callable[[str], Array]) -> list[Array]:
        """[N, ...] for each variable, in its own kind."""
        pairs = zip(self.keys, self.variables, strict=True)
        return [read(key).astype(DTYPES[variable.kind], copy=False) for key, variable in pairs]

    def sound_member(self, attempt: int = 0) -> tuple[int, list[Array]]:
        """One to trace with, and its weights: if there is a choice, not one that has diverged."""
        for turn in range(min(self.members, 32)):
            member = (attempt + turn) % self.members
            alone = self.core.select([member])
            weights = [alone.latest(key)[0, ...] for key in self.keys]
            if not any(np.isnan(each).any() for each in weights):
                break
        return member, weights
