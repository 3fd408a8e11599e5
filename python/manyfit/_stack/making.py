"""The library's stack for members that a framework has made."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import _core
from .._messages import InputError
from .._options import check_names, to_library
from .._trace.compare import empty_stack
from .._trace.source import Members
from .._trace.trace import MAX_INTEGER, as_floats
from .held import Held


class _NotGiven:
    def __repr__(self) -> str:
        return "..."


NOT_GIVEN: Any = _NotGiven()

WHERE = ("devices", "split", "engine", "precision", "threads")
_OF_MEMBERS = ("optimizer", "lr", "weight_decay", "momentum", "beta1", "beta2", "epsilon", "clip", "average", "seed")
_OF_THE_NETWORK = ("activation", "output_activation", "dropout", "hidden", "inputs", "outputs", "members")
_OF_FIT = (
    "epochs",
    "steps",
    "batch_size",
    "schedule",
    "warmup",
    "patience",
    "valid",
    "checkpoint",
    "time_limit",
    "quiet",
)


def groups_of(parameter_groups: Any) -> list[tuple[str, _core.Options]]:
    if parameter_groups is None:
        return []
    is_fit = isinstance(parameter_groups, Mapping) and all(
        isinstance(pattern, str) and isinstance(settings, Mapping) for pattern, settings in parameter_groups.items()
    )
    if not is_fit:
        raise InputError(
            "parameter_groups takes a dict from patterns to settings, such as {'bias': {'weight_decay': 0}}."
        )
    for pattern, settings in parameter_groups.items():
        if unknown := set(settings) - {"lr", "weight_decay"}:
            raise InputError(
                f"In parameter_groups, {pattern!r} can have an lr and a weight_decay, and no {unknown.pop()}."
            )
    return [(pattern, to_library(settings)) for pattern, settings in parameter_groups.items()]


def held_of(members: Members, given: Mapping[str, Any], taker: str) -> Held:
    options = dict(given)
    for name in options:
        if name in _OF_THE_NETWORK:
            raise InputError(f"A traced stack takes no {name}: the network's own code and weights set that.")
        if name in _OF_FIT:
            raise TypeError(f"{taker} got an unexpected keyword argument {name!r}. Give it to fit().")
    check_names(options, [*_OF_MEMBERS, *WHERE, "parameter_groups"], taker)
    source, groups = members.source, groups_of(options.pop("parameter_groups", None))
    if not any(variable.trained for variable in source.variables):
        raise InputError("The network has nothing to train: it has no parameter of floats, or all of them are frozen.")

    core = empty_stack(source.variables, to_library(options | {"members": members.size}), groups)
    held = Held(core, source.variables, source, source.framework)
    for key, variable, values in zip(held.keys, source.variables, members.values, strict=True):
        floats = as_floats(values)
        if variable.kind == "integer" and np.abs(np.asarray(values, np.float64)).max() > MAX_INTEGER:
            raise InputError(f"{variable.name!r} has integers beyond {MAX_INTEGER}, which a stack cannot hold exactly.")
        core.start_with(key, floats)
    return held
