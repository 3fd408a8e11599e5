"""One call at a time for an object of the library, which runs without the GIL."""

import os
import threading

from ._messages import Error


class Turn:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process = os.getpid()
        self._holder: int | None = None

    def __enter__(self) -> None:
        if self._process != os.getpid():
            if self._lock.locked():  # by a thread that this process does not have
                raise Error(
                    "Another thread was using this object when the process forked, so the child's copy may be half "
                    "updated. Fork between its calls, or make a new one in the child."
                )
            self._process = os.getpid()
        if self._holder == threading.get_ident():
            raise Error("This object is in the middle of a call, so a loss or a callback of that call cannot use it.")
        self._lock.acquire()
        self._holder = threading.get_ident()

    def __exit__(self, *_exception: object) -> None:
        self._holder = None
        self._lock.release()
