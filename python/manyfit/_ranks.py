"""Training across the processes that mpirun or srun has started."""

import contextlib
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from types import TracebackType
from typing import NoReturn, Self

from . import _core
from ._messages import Error

# The thread of the outermost block, while there is one.
_owner: threading.Thread | None = None


@contextlib.contextmanager
def _signals_for_joining() -> Iterator[None]:
    """Python would not hear Ctrl-C until all have joined, which may be never. And UCX takes SIGHUP when it loads."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGHUP) if on_main_thread}
    if handlers.get(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        for number, handler in handlers.items():
            if handler is not None:
                signal.signal(number, handler)


class Ranks:
    """Within it, training is shared among the processes that mpirun or srun has started.

        with manyfit.Ranks() as ranks:
            model = manyfit.train("houses.csv", target="price", members=64)
            if ranks.rank == 0:
                model.save("houses.safetensors")

    All ranks must make the same calls to train, on the same table, and all get the model. An exception that leaves the
    block on one rank, `SystemExit` included, ends them all. Without a launcher it does nothing.
    """

    __module__ = "manyfit"

    def __init__(self) -> None:
        self._is_outermost = False
        self._rank, self._size, self._process = 0, 1, os.getpid()

    @property
    def rank(self) -> int:
        """From 0. Only rank 0 shows progress and writes checkpoints. It keeps its value after the block."""
        return self._rank if self._process == os.getpid() else 0

    @property
    def size(self) -> int:
        return self._size if self._process == os.getpid() else 1

    def __enter__(self) -> Self:
        global _owner
        if _owner is None:
            with _signals_for_joining():
                _core.join_ranks()
            _owner, self._is_outermost = threading.current_thread(), True
        self._rank, self._size, self._process = _core.rank(), _core.rank_count(), os.getpid()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        global _owner
        if not self._is_outermost:
            return
        if error is not None and _core.rank_count() > 1:
            _end_job(error)
        _owner, self._is_outermost = None, False
        _core.leave_ranks()


def _end_job(error: BaseException) -> NoReturn:
    """The other ranks would wait for this one for ever."""
    status = 130 if isinstance(error, KeyboardInterrupt) else 1
    if isinstance(error, SystemExit) and isinstance(error.code, int) and error.code % 256 != 0:
        status = error.code % 256
    try:
        report = "".join(traceback.format_exception(error))
        print(f"On rank {_core.rank()}, which ends the job:\n{report}", end="", file=sys.stderr, flush=True)
        sys.stdout.flush()
    finally:
        _core.abort_ranks(status)


def meet() -> None:
    """It comes before any training. If one rank has caught a failure and gone on without the others, the job ends."""
    if _core.rank_count() == 1:
        return
    if threading.current_thread() is not _owner:
        raise Error("Within Ranks(), only the thread that entered the block can train. Use n_jobs=1.")
    _core.check_ranks_in_step()
