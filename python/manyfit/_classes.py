"""Classes, which the library knows as text, as Python's values."""

import datetime
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from . import _core
from ._columns import Categories, Column, spell_label
from ._labels import to_exact_array
from ._messages import InputError

_ESCAPED = re.compile(rb"\\x([89a-f][0-9a-f])")  # a byte that is not UTF-8, as it is spelled
_OBJECTS: dict[str, tuple[type, ...]] = {
    "bool": (bool, np.bool_),
    "int64": (int, np.integer),
    "float64": (int, np.integer, float, np.floating),
    "bytes": (bytes,),
    "datetime64[us]": (datetime.datetime,),
    "date": (datetime.date,),
    "timedelta64[us]": (datetime.timedelta,),
    "interval": (pd.Interval,),
}


def _factorize(series: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    values = to_exact_array(series)
    codes, distinct = pd.factorize(values)
    return codes, np.asarray(distinct, values.dtype)


def _spell(label: Any) -> str:
    """Dates and durations as the library spells them, whatever their unit."""
    if isinstance(label, np.timedelta64 | datetime.timedelta):
        return spell_label(pd.Timedelta(label).total_seconds())
    if isinstance(label, np.datetime64 | datetime.datetime):
        moment = pd.Timestamp(label)
        return str(moment.tz_convert(None) if moment.tz else moment).removesuffix(" 00:00:00")
    return spell_label(label)


def to_known_classes(series: Any, name: str) -> Column:
    """For a trained model, which knows what its classes are."""
    codes, distinct = _factorize(series)
    return Categories(codes, [_spell(label) for label in distinct])


def _loosely(label: str) -> object:
    """What the library takes for one class: " Yes" and "yes", or "007", "7.0" and 7, or "True" and 1."""
    text = label.strip().casefold()
    for kind in (int, float):
        with suppress(ValueError):
            return kind({"true": "1", "false": "0"}.get(text, text))
    return text


def positions_of_classes(series: Any, spelled: list[str]) -> NDArray[np.float64]:
    """Of each row's class in `spelled`: -1 for one that is not there, and NaN where it is missing."""
    codes, distinct = _factorize(series)
    exactly: dict[str, float] = {"": np.nan} | {label: position for position, label in enumerate(spelled)}
    loosely = {_loosely(label): position for position, label in enumerate(spelled)}
    positions = [exactly.get(text, loosely.get(_loosely(text), -1)) for text in map(_spell, distinct)]
    return np.array([*positions, np.nan], np.float64).take(codes)


def to_classes(series: Any, name: str) -> Categories:
    codes, distinct = _factorize(series)
    if fraction := next((c for c in distinct if isinstance(c, float | np.floating) and not c.is_integer()), None):
        raise InputError(
            f"Unknown label type: continuous. The target {name!r} has {fraction}, which is no class. "
            "For a quantity, use EnsembleRegressor."
        )
    return Categories(codes, [_spell(label) for label in distinct])


def type_of_classes(series: Any) -> str:
    """NumPy's name for it, "date" or "interval"; "" for a type that has no name."""
    _, distinct = _factorize(series)
    kind = distinct.dtype.kind
    if kind != "O":
        return {"U": "str", "T": "str", "S": "bytes"}.get(kind, distinct.dtype.name)
    if any(isinstance(label, str) for label in distinct):
        return "str"  # beside text, other labels could not be sorted
    return next((name for name, kinds in _OBJECTS.items() if all(isinstance(c, kinds) for c in distinct)), "")


def types_to_keep(model: _core.Ensemble, types: Iterable[str]) -> list[str]:
    """Without those that the spelling tells, so that the model is the one that the command makes of the same rows."""
    return [
        "" if own in ("int64", "str") and own == type_of_classes(_as_read(model.classes(target))) else own
        for target, own in enumerate(types)
    ]


def classes_as_given(spelled: list[str], series: Any) -> NDArray[Any] | None:
    """With the very values that they have in y. None if it lacks some, as it may after `init`, or mixes types."""
    _, distinct = _factorize(series)
    positions = {_spell(label): position for position, label in enumerate(distinct)}
    if not positions.keys() >= set(spelled) or len({isinstance(label, str) for label in distinct}) > 1:
        return None
    return distinct[[positions[label] for label in spelled]]


def classes_of_type(spelled: list[str], name: str) -> NDArray[Any]:
    """By their spelling alone where the type is unknown, or cannot hold them all."""
    with suppress(ValueError, TypeError, OverflowError, KeyError):
        classes = _parsed(spelled, name)
        if len(set(classes)) == len(spelled):
            return classes
    return _as_read(spelled)


def _interval(label: str) -> Any:
    """From "(0, 2.5]", as `pandas.cut` spells it."""
    left, right = (int(end) if end.lstrip("-").isdigit() else float(end) for end in label[1:-1].split(", "))
    closed = {"(]": "right", "[)": "left", "[]": "both", "()": "neither"}[label[0] + label[-1]]
    return pd.Interval(left, right, closed)


def _parsed(spelled: list[str], name: str) -> NDArray[Any]:
    if name == "bool":
        return np.array([{0: False, 1: True}[cast(int, _loosely(label))] for label in spelled])
    if name == "bytes":
        return np.array([_ESCAPED.sub(lambda byte: bytes([int(byte[1], 16)]), label.encode()) for label in spelled])
    if name == "date":
        return np.array([datetime.date.fromisoformat(label) for label in spelled])
    if name == "interval":
        return np.array([_interval(label) for label in spelled], object)
    if name.startswith("timedelta64"):
        return np.array([round(float(label) * 1e6) for label in spelled], "m8[us]").astype(name)
    if name.startswith(("int", "uint")):
        return np.array([int(label) for label in spelled], name)
    if name == "str" or name.startswith(("float", "datetime64")):
        return np.array(spelled, name)
    raise KeyError(name)


def _as_read(spelled: list[str]) -> NDArray[Any]:
    """As a CSV reader would take them: as truth values or numbers if all are, and otherwise as text."""
    if sorted(label.lower() for label in spelled) == ["false", "true"]:
        return np.array([label.lower() == "true" for label in spelled])
    for kind in (int, float):
        try:
            values = [kind(label) for label in spelled]
        except ValueError:
            continue
        exact = all(label in (str(value), spell_label(value)) for label, value in zip(spelled, values, strict=True))
        if exact and len(set(values)) == len(values) and np.isfinite(np.array(values, float)).all():
            widened = kind is int and np.array(values).dtype.kind == "f"  # some lie beyond int64
            return np.array(values, object if widened else None)
    return np.array(spelled)
