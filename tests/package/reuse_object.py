"""A compiler launcher: reuse_object.py BUILD COMMAND... copies the object that BUILD made with the same command.

So the wheel's test runs all of pip's build but the minutes of compiling. Any other command is run as it is.
"""

import json
import os
import shlex
import shutil
import sys
from itertools import takewhile
from pathlib import Path


def flags_and_source(command):
    """A source is known by its text, since each build folder writes its own unity files."""
    return list(takewhile(lambda word: word not in ("-MD", "-o"), command[1:])), Path(command[-1]).read_bytes()


build, *command = sys.argv[1:]
for entry in json.loads(Path(build, "compile_commands.json").read_text()):
    made = shlex.split(entry["command"])
    if Path(entry["file"]).name == Path(command[-1]).name and flags_and_source(made) == flags_and_source(command):
        shutil.copyfile(Path(entry["directory"], made[made.index("-o") + 1]), command[command.index("-o") + 1])
        sys.exit()
print(f"compiling {command[-1]}")
os.execvp(command[0], command)
