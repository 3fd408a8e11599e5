"""Numbers that stand for categories. The library holds numbers as float64, which would merge or respell some."""

import numbers
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ._columns import Categories, Column, Numbers, library_of, spell_label, to_array, to_column

_LARGEST_EXACT = 2**53


def _is_long(values: NDArray[Any]) -> bool:
    return bool(((values >= _LARGEST_EXACT) | (values <= -_LARGEST_EXACT)).any())


def _long_integers(series: Any) -> NDArray[Any] | None:
    """As Python's own, if the values are integers: with a missing one among them, every library gives NumPy floats."""
    if library_of(series) == "pyarrow":
        series = series.to_pylist()
    elif library_of(series) == "polars":
        series = series.to_list()
    values = np.array(series.tolist() if hasattr(series, "tolist") else series, object)
    return values if all(isinstance(value, numbers.Integral) for value in values[~pd.isna(values)]) else None


def to_exact_array(series: Any) -> NDArray[Any]:
    values = to_array(series)
    if values.dtype == np.float64 and _is_long(values) and (exact := _long_integers(series)) is not None:
        return exact
    return values


def to_label_column(series: Any, name: str) -> Column:
    """For a column whose values are only ever compared."""
    column = to_column(series, name)
    if not isinstance(column, Numbers):
        return column
    if column.values.dtype.kind == "f" and column.values.itemsize < 8:
        codes, distinct = pd.factorize(column.values.astype(np.float32))
        return Numbers(np.array([*(float(spell_label(value)) for value in distinct), np.nan])[codes])
    if _is_long(column.values) and (exact := _long_integers(series)) is not None:
        codes, distinct = pd.factorize(exact)
        return Categories(codes, [spell_label(value) for value in distinct])
    return column
