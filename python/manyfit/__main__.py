"""The `manyfit` command, and `python -m manyfit`: this process becomes the program that the package carries."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from . import _core


def main() -> NoReturn:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    program = Path(_core.__file__).parent / "bin/manyfit"
    os.execv(program, [str(program), *sys.argv[1:]])


if __name__ == "__main__":
    main()
