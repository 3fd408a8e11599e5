"""A progress bar for a terminal, and one for Jupyter. Logs and pipes get none."""

import shutil
import sys
from typing import Any

from . import _core

_SECONDS_BEFORE_SHOWING = 0.5


def _facts(progress: _core.Progress) -> str:
    facts = [f"{int(100 * progress.done):3}%"]
    if 0 < progress.done < 1:
        minutes, seconds = divmod(round(progress.seconds * (1 - progress.done) / progress.done), 60)
        facts.append(f"ETA {minutes}:{seconds:02}")
    if progress.best_loss is not None and progress.median_loss is not None:
        rows = "valid" if progress.validated else "train"
        facts.append(f"{rows} loss: best {progress.best_loss:#.3g}, median {progress.median_loss:#.3g}")
    if progress.members_ended:
        facts.append(f"{progress.members_ended}/{progress.members} ended")
    return "  ".join(facts)


class _TerminalLine:
    def show(self, done: float, facts: str) -> None:
        line = f"[{'#' * int(20 * done):.<20}]  {facts}"
        self._write(line[: shutil.get_terminal_size().columns - 1] + "\x1b[K\r")

    def clear(self) -> None:
        self._write("\x1b[K")

    def _write(self, text: str) -> None:
        print("\r" + text, end="", file=sys.stderr, flush=True)


class _NotebookOutput:
    def __init__(self) -> None:
        self._handle: Any = None

    def show(self, done: float, facts: str) -> None:
        content = {"text/plain": facts, "text/html": f'<progress value="{done:.3f}"></progress> <code>{facts}</code>'}
        if self._handle is None:
            self._handle = sys.modules["IPython.display"].display(content, raw=True, display_id=True)
        else:
            self._handle.update(content, raw=True)

    def clear(self) -> None:
        if self._handle is not None:
            self._handle.update({"text/plain": "", "text/html": ""}, raw=True)
        self._handle = None


def _place_for_bar() -> _NotebookOutput | _TerminalLine | None:
    if "IPython.display" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel"):
        return _NotebookOutput()
    return _TerminalLine() if sys.stderr is not None and sys.stderr.isatty() else None


class ProgressBar:
    """It is taken away at the end of each `with` block."""

    def __init__(self, quiet: bool) -> None:
        self._place = None if quiet else _place_for_bar()
        self._shown = False
        self.callback = self._show if self._place else None

    def _show(self, progress: _core.Progress) -> None:
        if self._place and progress.seconds >= _SECONDS_BEFORE_SHOWING:
            self._shown = True  # first, since Ctrl-C may strike while it is being drawn
            self._place.show(progress.done, _facts(progress))

    def __enter__(self) -> "ProgressBar":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._place and self._shown:
            self._place.clear()
            self._shown = False
