"""Classes, which the library knows as text, as Python's values."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ._columns import Categories, spell_label, to_array
from ._messages import InputError


def _factorize(series: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    values = to_array(series)
    codes, distinct = pd.factorize(values)
    return codes, np.asarray(distinct, values.dtype)


def to_classes(series: Any, name: str) -> Categories:
    codes, distinct = _factorize(series)
    if fraction := next((c for c in distinct if isinstance(c, float | np.floating) and not c.is_integer()), None):
        raise InputError(
            f"Unknown label type: continuous. The target {name!r} has {fraction}, which is no class. "
            "For a quantity, use EnsembleRegressor."
        )
    return Categories(codes, [spell_label(label) for label in distinct])


def classes_as_given(spelled: list[str], series: Any) -> NDArray[Any]:
    """With the values and the type that they have in y."""
    _, distinct = _factorize(series)
    positions = {spell_label(label): position for position, label in enumerate(distinct)}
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
