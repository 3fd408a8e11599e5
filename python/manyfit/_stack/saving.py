"""What Python adds to a stack's file, so that it runs without its framework."""

import json
import tempfile
from pathlib import Path
from typing import Any

from .. import _core
from .._messages import Error, InputError
from .._trace.source import Source
from .._trace.trace import KINDS, Variable
from .fitting import Fitter
from .held import Held
from .networks import Networks, to_notes


def complete(held: Held, networks: Networks, fitter: Fitter) -> str | None:
    """Brings the library's graphs and notes up to date. It returns why there is no network, if there should be one."""
    problem, network = None, networks.stored
    fitter.add_validation()
    try:
        network = networks.for_file()
    except Error as error:
        problem = f"Its network could not be traced: {error}"
    if network is None and networks.can_trace:
        problem = problem or "It has not seen the network's inputs yet. Call predict on a few rows first."
    notes: dict[str, Any] = {"loss": fitter.notes}
    if held.framework:
        notes |= {"framework": held.framework, "variables": [(v.name, v.kind, v.aliases) for v in held.variables]}
        if network:
            held.core.set_network(network.compiled)
            notes["network"] = to_notes(network)
    held.core.notes = json.dumps(notes)
    return problem


def held_from(core: _core.Stack, source: Source | None = None) -> Held:
    """For a stack that the library has made or read."""
    notes = json.loads(core.notes or "{}")
    variables = [Variable(name, tuple(shape), "real", is_trained) for name, shape, is_trained, _ in core.variables()]
    if "variables" in notes:
        variables = [
            own._replace(name=name, kind=KINDS[KINDS.index(kind)], aliases=tuple(aliases))
            for own, (name, kind, aliases) in zip(variables, notes["variables"], strict=True)
        ]
    if source is not None and source.variables != variables:
        ours, theirs = ({_described(each) for each in own} for own in (variables, source.variables))
        saved, given = (min(own, default="nothing") for own in (ours - theirs, theirs - ours))
        raise InputError(f"like is another network than the saved one: it has {given}, where the file has {saved}.")
    return Held(core, variables, source, source.framework if source else notes.get("framework"))


def _described(variable: Variable) -> str:
    return f"{'a trained' if variable.trained else 'an untrained'} {variable.name!r} of {list(variable.shape)}"


def to_bytes(core: _core.Stack) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "pickled.safetensors")
        core.save(path)
        return path.read_bytes()


def from_bytes(content: bytes, where: _core.Options) -> _core.Stack:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "pickled.safetensors")
        path.write_bytes(content)
        return _core.load_stack(path, where)
