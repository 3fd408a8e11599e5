"""An ensemble's networks and loss that are the user's own code. Options hold only text, so each gets a name."""

import os
import pickle
import re
from collections.abc import Mapping
from functools import partial
from typing import Any

from .. import _core
from .._messages import InputError

Shape = tuple[int, ...]


def _is_code(value: Any) -> bool:
    return callable(value) or any(base.__module__ == "manyfit" for base in type(value).__mro__)


def _label(code: Any) -> str:
    if isinstance(code, partial):
        arguments = [*map(repr, code.args), *(f"{name} {value!r}" for name, value in code.keywords.items())]
        return f"{_label(code.func)}({', '.join(arguments)})"
    return str(getattr(code, "__name__", type(code).__name__))


def name_of(code: Any, number: int = 1) -> str:
    """Such as "<Net>". It has none of the characters that part the values of an option."""
    label = re.sub(r"[^\w(),. -]| at 0x\w+|\.safetensors", "", _label(code), flags=re.ASCII)[:60]
    return f"<{label}>" if number == 1 else f"<{label} {number}>"


def picklable(value: Any) -> Any:
    """An option, with its name in place of each function that pickle cannot find, such as a lambda."""
    if isinstance(value, Mapping):
        return {key: picklable(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(picklable, value))
    if not callable(value):
        return value
    try:
        pickle.dumps(value)
    except (pickle.PicklingError, AttributeError, TypeError):
        return name_of(value)
    return value


class OwnCode:
    """Those of one call."""

    def __init__(self) -> None:
        self._networks: dict[str, Any] = {}
        self._loss: Any = None

    def named(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Options or a trial's settings, with a name in place of each function and stack."""
        values = dict(values)
        if "network" in values:
            values["network"] = self._named_networks(values["network"])
        if isinstance(values.get("vary"), Mapping) and "network" in values["vary"]:
            values["vary"] = {**values["vary"], "network": self._named_networks(values["vary"]["network"])}
        if isinstance(loss := values.get("loss"), str) and loss.startswith("<"):
            raise InputError(f"The loss {loss} was a function, which a model does not keep. Give it as loss again.")
        if callable(loss):
            self._loss = values.pop("loss")
        return values

    def _named_networks(self, given: Any) -> Any:
        if isinstance(given, list | tuple):
            return [self._named_networks(each) for each in given]
        if isinstance(given, os.PathLike) and not os.fsdecode(given).endswith(".safetensors"):
            from .._loading import load

            given = load(given)
        if not _is_code(given):
            return given
        number = 1
        while self._networks.setdefault(name_of(given, number), given) is not given:
            number += 1
        return name_of(given, number)

    def supply(self, options: _core.Options, row_shape: Shape) -> None:
        """Traces the networks on such rows, and gives the library them and the loss."""
        if self._networks:
            from .networks import supply_network

            for name, given in self._networks.items():
                supply_network(options, name, given, row_shape)
        if self._loss is not None:
            from .losses import trace_loss

            options.supply_loss(name_of(self._loss), partial(trace_loss, self._loss))
