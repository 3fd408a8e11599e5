"""A compiler launcher: reuse_object.py BUILD COMMAND... copies the object of the same name that BUILD has made.

So the wheel's test runs all of pip's build but the minutes of compiling. What BUILD does not make is compiled.
"""

import json
import os
import shlex
import shutil
import sys
from pathlib import Path


def output_of(command):
    return command[command.index("-o") + 1]


build, *command = sys.argv[1:]
top = next(folder for folder in (Path.cwd(), *Path.cwd().parents) if (folder / "CMakeCache.txt").exists())
wanted = Path(output_of(command)).absolute()
made = Path(build, wanted.relative_to(top))
for entry in json.loads(Path(build, "compile_commands.json").read_text()):  # so that it is no leftover
    if made.name in entry["command"] and Path(entry["directory"], output_of(shlex.split(entry["command"]))) == made:
        shutil.copyfile(made, wanted)
        sys.exit()
os.execvp(command[0], command)
