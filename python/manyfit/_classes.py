"""Classes, which the library knows as text, as Python's values."""

import datetime
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ._columns import Categories, Column, spell_label
from ._labels import to_exact_array
from ._messages import InputError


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


def classes_as_given(spelled: list[str], series: Any) -> NDArray[Any]:
    """With the values and the type that they have in y."""
    _, distinct = _factorize(series)
    positions = {_spell(label): position for position, label in enumerate(distinct)}
    classes = distinct[[positions[label] for label in spelled]]
    is_mixed = len({isinstance(label, str) for label in classes}) > 1
    return np.array(spelled) if is_mixed else classes  # those could not be sorted


def classes_as_read(spelled: list[str]) -> NDArray[Any]:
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
            return np.array(values)
    return np.array(spelled)
