"""What Python adds to a stack's file, so that it runs without its framework."""

import json
import os
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from .. import _core
from .._messages import Error, InputError
from .._trace import nesting
from .._trace.build import ROWS
from .._trace.graphs import Network
from .._trace.source import Source
from .._trace.trace import KINDS, Variable
from .fitting import Fitter
from .held import Held
from .networks import Networks, to_notes


def _network_for_file(held: Held, networks: Networks) -> tuple[Network | None, str | None]:
    """It gives the library the network as it is now. The text says why there is none, if there should be one."""
    try:
        network = networks.for_file()
    except Error as error:
        return networks.stored, f"Its network could not be traced: {error}"
    if network:
        held.core.set_network(network.compiled)
    elif networks.can_trace:
        return None, "It has not seen the network's inputs yet. Call predict on a few rows first."
    return network, None


def export(held: Held, networks: Networks, path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() != ".onnx":
        raise InputError(f"A stack exports to ONNX, so the name must end in .onnx, and not be {os.fspath(path)!r}.")
    network, problem = _network_for_file(held, networks)
    if problem or not network:
        raise InputError(f"The stack cannot be exported. {problem or 'It has a loss, but no network.'}")
    outputs = []
    for name, part in zip(nesting.names(network.structure), network.outputs, strict=True):
        # Rows that were merged with another axis are apart again, and an output without rows stands in each.
        first, *rest = part.shape if part.has_rows else (ROWS, *part.shape)
        outputs.append((name, (ROWS, *[-first] * (first < ROWS), *rest), _core.Type[part.kind]))
    held.core.export_onnx(path, outputs)


def complete(held: Held, networks: Networks, fitter: Fitter) -> str | None:
    """Brings the library's graphs and notes up to date. It returns why there is no network, if there should be one."""
    fitter.add_validation()
    fitter.note_one_row()
    network, problem = _network_for_file(held, networks)
    notes: dict[str, Any] = {"loss": fitter.notes}
    if held.framework:
        notes |= {"framework": held.framework, "variables": [(v.name, v.kind, v.aliases) for v in held.variables]}
        if network:
            notes["network"] = to_notes(network)
    held.core.notes = json.dumps(notes)
    return problem


def add_training_network(held: Held, networks: Networks) -> None:
    """For an ensemble that is given the file. All else works without it."""
    with suppress(Error), warnings.catch_warnings(action="ignore"):
        if network := networks.in_training():
            held.core.set_training_network(network)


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
