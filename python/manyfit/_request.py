"""From X, y and keyword arguments to what the library trains on."""

import os
import re
from collections.abc import Mapping
from itertools import chain, count
from typing import Any

import numpy as np

from . import _core
from ._classes import type_of_classes, types_to_keep
from ._column_options import are_all_names, with_column_names
from ._columns import Numbers, to_array
from ._labels import to_label_column
from ._matching import Layout, folded, found_among, positional_names
from ._messages import InputError, notify
from ._options import OPTIONS, parse, spell, split_names, to_library
from ._own import OwnCode
from ._ranks import meet
from ._row_sets import add_row_sets, is_splitter, split
from ._tables import Converter, Inputs, Targets, existing, is_path

_HELD_OUT = [name for name, option in OPTIONS.items() if option.type is _core.OptionType.held_out]
_WITH_OTHER_JOBS = [name for name, option in OPTIONS.items() if option.names_columns and name != "categorical"]


def is_sample_weight(name: str) -> bool:
    """Whether the argument of that name may have become this column."""
    return re.fullmatch(r"sample_weight(_\d+)?", name) is not None


class TrainingRequest:
    def __init__(
        self,
        X: Any,
        y: Any,
        values: Mapping[str, Any],
        convert_target: Converter,
        sample_weight: Any = None,
    ) -> None:
        meet()
        self.own_code = OwnCode()
        given = {name: value for name, value in values.items() if value is not None and name != "quiet"}
        self._values = self.own_code.named(given)
        self._convert_target = convert_target
        self._target_columns: dict[str, Any] = {}
        split_files = values.get("split") == "data" and y is None and sample_weight is None
        self.table = self._read(X, split_files) if is_path(X) else self._take(self._inputs(X))
        self._input_names = self.table.names()
        self._target_names: list[str] = []
        if y is not None:
            self._add_targets(Targets(y))
        if sample_weight is not None:
            self._add_weights(sample_weight)
        if is_splitter(splitter := self._values.get("row_sets")):
            labels = next(iter(self._target_columns.values()), None) if y is None else y
            self._values["row_sets"] = split(splitter, X, labels, self.table.rows())
        self.options = self._options()
        self.own_code.supply(self.options, self._row_shape())
        in_memory = "row_sets" in self._values or any(_is_table(self._values.get(name)) for name in _HELD_OUT)
        if is_path(X) and y is None and sample_weight is None and not in_memory:
            self.options.source = [os.fsdecode(X)]  # so that a report can give the command that does the same

    def typed(self, model: _core.Ensemble) -> _core.Ensemble:
        """The model that was trained on this request, knowing the types of its classes."""
        if not model.classifies():
            return model
        columns = map(self._target_columns.get, model.targets())
        types = ("" if column is None else type_of_classes(column) for column in columns)
        return model.with_class_types(types_to_keep(model, types))

    def _listed(self, option: str) -> list[str]:
        text = spell(option, self._values.get(option, ""))
        return split_names(text) if text else []

    def _inputs(self, X: Any) -> Inputs:
        varied = self._values.get("vary")
        has_network = bool(self._values.keys() & {"network", "input_shape", "init"})
        return Inputs(X, keeps_axes=has_network or (isinstance(varied, Mapping) and "network" in varied))

    def _row_shape(self) -> tuple[int, ...]:
        """As a network of the user's own gets it: all the columns that have no other job."""
        if shape := parse("input_shape", self.options.get("input_shape")) or self.table.row_shape:
            return tuple(shape)
        names = self.table.names()
        named = chain.from_iterable(map(self._listed, _WITH_OTHER_JOBS))
        others = found_among([*named, *([] if self._listed("target") else self.table.default_targets())], names)
        return (len(names) - len(others),)

    def _read(self, path: Any, split_files: bool) -> _core.Table:
        if not are_all_names(self._values):
            names = _core.read_table(existing(path), [], [], split_files, "").names()
            self._values = with_column_names(self._values, names, None)
        ignored, id_column = self._listed("ignore"), self._values.get("id", "")
        table = _core.read_table(existing(path), self._listed("categorical"), ignored, split_files, id_column)
        self._values = with_column_names(self._values, table.names(), None)
        for column, guess in table.notable_guesses():
            if column not in [*ignored, id_column or None] and _core.rank() == 0:
                notify(f"{path}: {guess}." if not column else f"{path}, column {column!r}: {guess}.")
        return table

    def _take(self, inputs: Inputs) -> _core.Table:
        names = inputs.names or positional_names(inputs.width)
        self._values = with_column_names(self._values, names, inputs.numbers)
        self._target_columns = inputs.columns_among(names, found_among(self._listed("target"), names))
        return self._to_table(inputs, names, set(names))

    def _to_table(self, inputs: Inputs, names: list[str], used: set[str]) -> _core.Table:
        with_labels = ["categorical", "group", "fold_column", "id", "per"]
        if self._values.get("task") == "classification":
            with_labels.append("target")
        labelled = found_among(chain.from_iterable(map(self._listed, with_labels)), names)
        needed = used - found_among(self._listed("ignore"), names) | found_among(self._listed("id"), names)
        converters = dict.fromkeys(labelled, to_label_column)
        return inputs.to_table(names, needed.__contains__, converters=converters)

    def _add_targets(self, targets: Targets) -> None:
        if "target" in self._values:
            raise InputError("Give y, or name a column of X with target, and not both.")
        self._target_names = targets.names_beside(self._input_names)
        targets.add_to(self.table, self._target_names, self._convert_target)
        self._target_columns = dict(zip(self._target_names, targets.columns, strict=True))
        if targets.names:
            self._values["target"] = self._target_names
        else:
            self.table.set_default_targets(self._target_names)

    def _add_weights(self, sample_weight: Any) -> None:
        if "weight" in self._values:
            raise InputError("Give sample_weight, or name a column of X with weight, and not both.")
        weights = to_array(sample_weight).astype(np.float64, copy=False)
        if weights.shape not in ((), (self.table.rows(),)):
            raise InputError(f"sample_weight must have the shape ({self.table.rows()},), not {weights.shape}.")
        if not weights.any():
            raise InputError("Every weight in sample_weight is zero, so there is nothing to learn from.")
        taken = set(map(folded, self.table.names()))
        names = chain(["sample_weight"], (f"sample_weight_{number}" for number in count(2)))
        self._values["weight"] = next(name for name in names if folded(name) not in taken)
        Numbers(np.broadcast_to(weights, self.table.rows())).add_to(self.table, self._values["weight"])

    def _options(self) -> _core.Options:
        values = dict(self._values)
        tables = {name: values.pop(name) for name in _HELD_OUT if _is_table(values.get(name))}
        row_sets = values.pop("row_sets", ())
        options = to_library(values)
        add_row_sets(options, row_sets)
        for name, rows in tables.items():
            getattr(options, f"set_{name}")(self._held_out(rows))
        return options

    def _held_out(self, rows: Any) -> _core.Table:
        X, y = rows if isinstance(rows, tuple | list) and len(rows) == 2 else (rows, None)
        inputs, known, targets = self._inputs(X), self._input_names, self._target_names or self._listed("target")
        features = known if y is None else [name for name in known if name not in targets]
        layout = Layout(features, features, targets, named=known != positional_names(len(known)))
        names = layout.names_for(inputs.names, inputs.numbers, inputs.width)
        if names is None:
            inputs.require_rows_of(self.table.row_shape, "The held-out X")
            raise InputError(f"Held-out rows have {inputs.width} columns without names, and X has {len(features)}.")
        table = self._to_table(inputs, names, found_among([*known, *targets], names))
        if y is not None:
            Targets(y).add_to(table, targets, self._convert_target)
        return table


def _is_table(held_out: Any) -> bool:
    return not (held_out is None or is_path(held_out) or np.isscalar(held_out))
