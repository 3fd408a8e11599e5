"""Options between Python's values and the command line's spelling. The library lists them and checks them."""

import os
import re
import reprlib
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from numbers import Real
from typing import Any

from . import _core
from ._core import OptionType
from ._messages import InputError, in_python_terms

OPTIONS = {option.name: option for option in _core.describe_options()}

# Flags of the command that are no options.
_INSTEAD = {"out": "Call save on the model.", "leaderboard": "The model has it as leaderboard_, a data frame."}


def check_names(given: Iterable[str], known: Iterable[str], taker: str) -> None:
    known = list(known)
    for name in given:
        if name not in known:
            near = _core.option_known_elsewhere_as(name) or next(iter(get_close_matches(name, known, 1)), None)
            hint = f" Did you mean {near!r}?" if near in known else ""
            hint = f" {_INSTEAD[name]}" if name in _INSTEAD else hint
            raise TypeError(f"{taker} got an unexpected keyword argument {name!r}.{hint}")


def to_library(values: Mapping[str, Any]) -> _core.Options:
    """None leaves an option to its default."""
    options = _core.Options()
    for name, value in values.items():
        if value is not None:
            for text in _spell_vary(value) if name == "vary" else [spell(name, value)]:
                options.set(name, text)
    return options


def _spell_vary(vary: Any) -> Iterator[str]:
    if not isinstance(vary, Mapping):
        raise InputError(f"vary takes a dict such as {{'lr': [0.001, 0.01], 'dropout': '0:0.3'}}, not {vary!r}.")
    for name, given in vary.items():
        choices = unwrapped(given)
        yield f"{name}=" + "/".join(spell(name, each) for each in (choices if isinstance(choices, list) else [choices]))


def spell(name: str, value: Any) -> str:
    """Text passes as it is, so `lr="0.001/0.01"` works too."""
    is_switch = name in OPTIONS and OPTIONS[name].type is OptionType.flag
    if is_switch and isinstance(value, str) and value.strip().lower() not in ("true", "false"):
        raise InputError(f"{name} takes True or False, not {value!r}.")
    if isinstance(value, str | os.PathLike):
        return os.fsdecode(value)
    if name not in OPTIONS:  # a sweep's width and depth, or a mistake that the library will name
        return str(value)
    option = OPTIONS[name]
    if isinstance(value, Mapping) and name == "class_weight":
        return _join(f"{label}={weight}" for label, weight in value.items())
    value = unwrapped(value)
    if is_switch:
        if value in (True, False):
            return "true" if value else "false"
    elif isinstance(value, Real) and not isinstance(value, bool):
        return str(value)
    elif isinstance(value, list):
        if option.type is OptionType.widths and not any(isinstance(each, list | str) for each in value):
            return ",".join(map(str, value)) or "none"
        if option.per_member:
            return "/".join(spell(name, each) for each in value)
        if option.has_commas:
            return _join(spell(name, each) for each in value)
    raise InputError(f"{name} cannot be {reprlib.repr(value)}. It takes: {_type_in_words(option)}.")


def _join(items: Iterable[str]) -> str:
    return ",".join(item.replace(",", r"\,") for item in items)


def split_names(text: str) -> list[str]:
    return [item.replace(r"\,", ",") for item in re.split(r"(?<!\\),", text)]


def unwrapped(value: Any) -> Any:
    """Arrays and sequences of any library as nested lists."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Iterable) and not isinstance(value, str | Mapping):
        return [unwrapped(each) for each in value]
    return value


def parse(name: str, text: str) -> Any:
    """The reverse of `spell`."""
    option = OPTIONS.get(name)
    if option is None:
        return int(text)
    if option.type is OptionType.flag:
        return None if name == "refit" and not text else text == "true"  # the recipe decides that one
    if not text:
        return None
    if name == "class_weight" and text == "balanced":
        return text
    if name == "threshold":
        return _parse_one(OptionType.number, text)
    if name == "network":
        networks = _core.split_networks(text)
        return networks if len(networks) > 1 else text
    if option.list or (option.per_member and "/" in text):
        return [_parse_one(option.type, piece) for piece in (split_names(text) if option.list else text.split("/"))]
    return _parse_one(option.type, text)


def _parse_one(kind: OptionType, text: str) -> Any:
    if kind is OptionType.widths:
        return () if text == "none" else tuple(map(int, text.split(",")))
    if kind is OptionType.whole:
        return int(text)
    if kind in (OptionType.number, OptionType.held_out):
        try:
            return float(text)
        except ValueError:
            pass  # a held-out file, or the metric of a threshold
    return text


def from_library(options: _core.Options) -> dict[str, Any]:
    return {name: parse(name, options.get(name)) for name in OPTIONS}


def _type_in_words(option: _core.OptionDescription) -> str:
    one = {
        OptionType.flag: "bool",
        OptionType.whole: "int",
        OptionType.number: "float",
        OptionType.text: "str",
        OptionType.path: "path",
        OptionType.widths: "list of int",
        OptionType.held_out: "float, path, table or (X, y)",
        OptionType.vary: "dict",
    }[option.type]
    if option.name == "class_weight":
        return "'balanced' or dict"
    if option.name == "threshold":
        return "float, 'f1' or 'balanced_accuracy'"
    if option.name == "network":
        return "str, path of a Stack, Stack, or function that makes a torch module; or one for each member"
    if option.name == "loss":
        return "str, or function of outputs and targets"
    if option.per_member:
        return f"{one}, or one for each member"
    return f"{one}, or a list" if option.has_commas else one


def document(names: Iterable[str]) -> str:
    """The body of a docstring's Parameters section."""
    entries = []
    for option in (OPTIONS[name] for name in names if name in OPTIONS):
        entries.append(f"{option.name} : {_type_in_words(option)}")
        entries.append(textwrap.indent(textwrap.fill(in_python_terms(option.help) + ".", 100), "    "))
    return "\n".join(entries)
