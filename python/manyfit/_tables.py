"""Arrays and data frames as the library's tables. Floating-point numbers are read where they lie."""

import os
from collections.abc import Callable, Container, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.utils import check_array

from . import _core
from ._columns import Column, Numbers, library_of, to_array, to_column
from ._messages import InputError


def is_path(data: object) -> bool:
    return isinstance(data, str | os.PathLike)


def existing(path: str | os.PathLike[str]) -> Path:
    """Python's own errors for a file that is not there."""
    Path(path).stat()
    return Path(path)


def positional_names(count: int) -> list[str]:
    return [f"c{position}" for position in range(1, count + 1)]


def _columns_of_frame(data: Any) -> list[tuple[Any, Any]] | None:
    """Names and columns, if `data` is a frame."""
    library = library_of(data)
    if (isinstance(data, Mapping) and not issparse(data)) or (library == "pandas" and data.ndim == 2):
        return list(data.items())
    if library == "polars" and hasattr(data, "collect_schema"):
        return [(series.name, series) for series in data.lazy().collect().get_columns()]
    if library == "pyarrow" and hasattr(data, "column_names"):
        return list(zip(data.column_names, data.columns, strict=True))
    if isinstance(data, np.ndarray) and data.dtype.names:
        return [(name, data[name]) for name in data.dtype.names]
    return None


def _names_among(keys: Sequence[object]) -> list[str] | None:
    """pandas numbers the columns that have no names."""
    return [str(key) for key in keys] if any(not isinstance(key, int | np.integer) for key in keys) else None


def _to_matrix(data: Any, min_rows: int) -> NDArray[Any]:
    if type(data) is np.ndarray and data.ndim == 2 and data.size > 0 and data.dtype.kind == "f":
        return data  # scikit-learn's checks take longer than predicting a row
    if isinstance(data, list | tuple | np.ma.MaskedArray):
        data = to_array(data)
    return np.asarray(check_array(data, dtype=None, ensure_all_finite=False, ensure_min_samples=min_rows))


class Inputs:
    """X: a frame or a matrix."""

    def __init__(self, data: Any, *, min_rows: int = 1) -> None:
        self.names: list[str] | None = None
        self._matrix = None
        if (frame := _columns_of_frame(data)) is not None:
            if not frame:
                raise InputError("X has no columns.")
            self.names = _names_among([name for name, _ in frame])
            self._columns = [column for _, column in frame]
            self.width = len(frame)
            return
        matrix = _to_matrix(data, min_rows)
        self.width = matrix.shape[1]
        if matrix.dtype.kind in "biuf":
            self._matrix = matrix
        else:
            self._columns = list(matrix.T)

    def to_table(self, names: list[str], needed: Callable[[str], bool], without: Container[str] = ()) -> _core.Table:
        """A column that is not needed may hold anything."""
        table = _core.Table()
        if self._matrix is not None:
            Numbers(self._matrix).add_to(table, *names)
            return table
        for name, series in zip(names, self._columns, strict=True):
            if name in without:
                continue
            try:
                column = to_column(series, name)
            except TypeError:
                if needed(name):
                    raise
                column = Numbers(np.full(len(series), np.nan))
            column.add_to(table, name)
        return table


class Targets:
    """y: one column or several."""

    def __init__(self, y: Any) -> None:
        frame = _columns_of_frame(y)
        if frame is None and library_of(y):
            frame = [(getattr(y, "name", None) or 0, y)]
        if frame is None:
            values = to_array(y)
            if values.ndim not in (1, 2):
                raise InputError(f"y must be one column or several, and has the shape {values.shape}.")
            frame = list(enumerate(values.T if values.ndim == 2 else [values]))
        if not frame:
            raise InputError("y has no columns.")
        self.names = _names_among([name for name, _ in frame])
        self.columns = [column for _, column in frame]

    def names_beside(self, taken: Container[str]) -> list[str]:
        """Their own, or y, or y1, y2, ...; a column of X may be called the same."""
        count = len(self.columns)
        names = self.names or (["y"] if count == 1 else [f"y{position}" for position in range(1, count + 1)])
        return [f"{name}_target" if name in taken else name for name in names]

    def add_to(self, table: _core.Table, names: list[str], convert: Callable[[Any, str], Column]) -> None:
        if len(names) != len(self.columns):
            raise InputError(f"y has {len(self.columns)} columns, and the model has {len(names)} targets.")
        if len(self.columns[0]) != table.rows():
            raise InputError(f"X has {table.rows()} rows, and y has {len(self.columns[0])}.")
        for name, series in zip(names, self.columns, strict=True):
            convert(series, name).add_to(table, name)
