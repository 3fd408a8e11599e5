"""What the two estimators share."""

import inspect
import json
import os
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from . import _core, _pickling, _records
from ._classes import to_known_classes
from ._columns import Column, to_column
from ._labels import to_label_column
from ._matching import Layout, found_among, positional_names
from ._messages import InputError, notify
from ._options import OPTIONS, check_names, document, from_library, spell, to_library
from ._own import picklable
from ._prediction import Prediction
from ._progress import ProgressBar
from ._request import TrainingRequest, is_sample_weight
from ._row_sets import lasting
from ._tables import Converter, Inputs, Targets, existing, is_path

_pickling.register()

# y and the estimator's class say what `target` and `task` would.
DEFAULTS = {name: value for name, value in from_library(_core.Options()).items() if name not in ("target", "task")}
# Any first_id, even 0, would keep the members alike where the recipe would mix them.
DEFAULTS |= {"first_id": None, "row_sets": None, "quiet": False}

PARAMETERS_DOC = textwrap.indent(
    f"""
Parameters
----------
{document(DEFAULTS)}
row_sets : splitter, or iterable of (train, valid)
    Row numbers for the members to take in turn, such as KFold(5) or KFold(5).split(X).
quiet : bool
    Show no progress bar.
""",
    "    ",
)

_SWEEP_OPTIONS = [name for name, option in OPTIONS.items() if option.for_sweep]


def _level(fraction: float | None) -> float | None:
    return None if fraction is None else float(fraction)


def _threshold(probability: float | None) -> float | None:
    if isinstance(probability, str):
        raise InputError(
            f"threshold takes a probability here, not {probability!r}. Only training chooses one for a metric."
        )
    return _level(probability)


def _count(name: str, value: int | None) -> int | None:
    if value is not None and not (isinstance(value, int | np.integer) and value > 0):
        raise InputError(f"{name} must be a whole number above 0, not {value!r}.")
    return None if value is None else int(value)


class Ensemble(BaseEstimator, ABC):
    """N networks that predict together: the base of `EnsembleRegressor` and `EnsembleClassifier`.

    X is a NumPy array, a pandas, Polars or Arrow table, a dict of columns, or the path of a CSV, Parquet or NumPy file.
    With `network`, an array may have any axes after the rows.

    Attributes
    ----------
    n_features_in_ : int
    feature_names_in_ : array of str
        Only if the columns had names.
    targets_ : list of str
    """

    __module__ = "manyfit"
    _task: ClassVar[str]
    _trained: _core.Ensemble
    _file: Path | None

    def __init__(self, **options: Any) -> None:
        check_names(options, DEFAULTS, f"{type(self).__name__}()")
        for name, value in (DEFAULTS | options).items():
            setattr(self, name, value)

    # get_params, clone, help() and completion all read this.
    __init__.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [
            inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD),
            *(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=d) for name, d in DEFAULTS.items()),
        ]
    )

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Trains all members at once; with `vary`, as a sweep. Rows whose target is missing are left out."""
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None. "
                "To learn a column of X, use manyfit.train(X, target=...)."
            )
        self._keep_row_sets()
        values = self._values(*DEFAULTS)
        request = TrainingRequest(X, y, values | {"task": self._task}, self._convert_target, sample_weight)
        trainer = _core.sweep if any(values[name] is not None for name in _SWEEP_OPTIONS) else _core.train
        with ProgressBar(values["quiet"]) as bar:
            return self._adopt(request.typed(trainer(request.table, request.options, notify, bar.callback)), y)

    def predict_details(
        self,
        X: Any,
        *,
        interval: float | None = None,
        per_member: bool = False,
        logits: bool = False,
        all_members: bool = False,
        threshold: float | None = None,
    ) -> Prediction:
        """The prediction with its uncertainty.

        `interval` is the fraction of rows that conformal intervals or sets should cover, such as 0.9.

        `per_member` adds each member's own. With `logits`, those take the place of its probabilities. With
        `all_members`, one that diverged or was not kept has its place too, with NaN, so that no position shifts.

        For two classes, `threshold` is the probability from which the second is the label, in place of the model's.
        """
        of_members = bool(per_member), bool(logits), bool(all_members)
        table = self._table_of(X)
        flat = self._model.predict(table, self._where(), _level(interval), *of_members, _threshold(threshold), notify)
        return self._shaped(flat, interval is not None)

    def out_of_fold(self) -> Prediction:
        """For each training row, the prediction of the members that validated on it; NaN or None where none did.

        With a table for `valid`, the rows are those of that table. A saved or pickled model does not keep them.
        """
        return self._shaped(self._model.out_of_fold(), False)

    def evaluate(
        self, X: Any, y: Any = None, *, interval: float | None = None, threshold: float | None = None
    ) -> dict[str, Any]:
        """Scores of the ensemble and of its members, as `manyfit evaluate --json` gives them.

        Without y, the targets are columns of X. `threshold` takes the place of the model's.
        """
        table = self._labelled_table_of(X, y)
        return dict(
            json.loads(self._model.evaluate(table, self._where(), _level(interval), _threshold(threshold), notify))
        )

    def explain(
        self,
        X: Any,
        y: Any = None,
        *,
        features: str | Iterable[str] = (),
        rows: int | None = None,
        shuffles: int | None = None,
        seed: int = 0,
        out: str | os.PathLike[str] | None = None,
    ) -> dict[str, Any]:
        """Permutation `importance` and `partial_dependence`, as `manyfit explain --json` gives them.

        Without y, any targets are columns of X. If there are none, there is only the partial dependence.

        `features` names the only columns to explain. At most `rows` rows are drawn, and each feature is shuffled
        `shuffles` times; by default, as many as some seconds allow. `out` is an .html file for the report.
        """
        from_file = y is None and is_path(X)
        table = self._model.read_with_any_targets(existing(X)) if from_file else self._labelled_table_of(X, y)
        names = [features] if isinstance(features, str) else [str(name) for name in features]
        where = self._where()
        where.set("seed", spell("seed", seed))
        counts = _count("rows", rows), _count("shuffles", shuffles)
        return dict(json.loads(self._model.explain(table, where, names, *counts, out, notify)))

    def inspect(self) -> dict[str, Any]:
        """Columns, members, scores and any trials, as `manyfit inspect --json` gives them."""
        return dict(json.loads(self._model.to_json()))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one safetensors file, for `manyfit.load` and for the command."""
        self._model.save(Path(path))
        self._file = Path(path).absolute()

    def export(self, path: str | os.PathLike[str], *, interval: float | None = None, uncertainty: bool = False) -> None:
        """Writes the format that the extension names: .onnx, .h, .npz, .html, or .ipynb for a model that has a file.

        For .onnx and .h, `interval` adds intervals or sets at that level, and `uncertainty` the parts of the spread.
        """
        self._model.export(Path(path), self._file or "", _level(interval), uncertainty)

    @property
    def metrics_(self) -> dict[str, dict[str, float | None]]:
        """Scores from training: "valid" and "test" where there were such rows, and otherwise "train"."""
        return dict(self.inspect()["metrics"])

    @property
    def baselines_(self) -> dict[str, Any]:
        """The metrics of a `constant` and of a `linear` model on the rows that were `scored_on`, and a `verdict`."""
        report = self.inspect()
        if "baselines" not in report:
            raise AttributeError("This model has no scores from training, and so no baselines_.")
        return dict(report["baselines"])

    @property
    def members_(self) -> pd.DataFrame:
        """A row for each member, by id: its status, losses, share in the prediction and settings."""
        return _records.members_frame(self.inspect()["members"])

    @property
    def curves_(self) -> pd.DataFrame:
        """Learning curves on scaled targets: `id`, `epoch`, `train_loss` and `valid_loss`. Long ones are thinned.

        With `per`, `group` comes first.
        """
        curves = pd.DataFrame(self._model.curves())
        positions = curves.pop("position")
        if self._model.options().get("per"):
            curves.insert(0, "group", self.members_["group"].to_numpy()[positions])
        return curves

    @property
    def groups_(self) -> pd.DataFrame:
        """With `per`, a row for each group: its rows, its members, and its scores on the most honest rows it has."""
        report = self.inspect()
        if "groups" not in report:
            raise AttributeError("Only a model with per has groups_. Give it a column, such as per='store'.")
        return _records.groups_frame(report["groups"])

    @property
    def leaderboard_(self) -> pd.DataFrame:
        """A row for each trial of a sweep, the best first. `attrs` says by what they are ranked."""
        report = self.inspect()
        if "trials" not in report:
            raise AttributeError(
                "No settings were compared. For a leaderboard_, give vary, such as vary={'lr': [0.001, 0.01]}."
            )
        return _records.leaderboard_frame(report)

    def __sklearn_clone__(self) -> Any:
        self._keep_row_sets()
        return super().__sklearn_clone__()

    def __getstate__(self) -> Any:
        self._keep_row_sets()
        state = super().__getstate__()
        if not self.__sklearn_is_fitted__():
            return state
        # The members have their graphs, so a lambda need not keep them out of a pickle.
        return state | {name: picklable(state[name]) for name in ("network", "loss", "vary")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(DEFAULTS | state)  # an older pickle lacks the newer options

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_trained")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @staticmethod
    @abstractmethod
    def _convert_target(series: Any, name: str) -> Column: ...

    @abstractmethod
    def _shaped(self, flat: dict[str, Any], with_interval: bool) -> Prediction: ...

    @property
    def _model(self) -> _core.Ensemble:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._trained

    def _values(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}

    def _keep_row_sets(self) -> None:
        """A generator gives its rows only once, and cannot be copied."""
        self.row_sets: Any = lasting(self.row_sets)

    def _where(self) -> _core.Options:
        """Prediction takes one device: the first of those for training."""
        values = self._values("devices", "engine", "threads")
        return to_library(values | {"devices": spell("devices", values["devices"] or "auto").partition(",")[0]})

    def _adopt(self, model: _core.Ensemble, y: Any = None, file: Path | None = None) -> Self:
        """Becomes fitted. `y` is the one that it was trained on, if that is at hand."""
        self._trained, self._file = model, file
        columns = model.columns()
        if not self._values("weight")["weight"]:
            columns = [column for column in columns if column.role != "weight" or not is_sample_weight(column.name)]
        self.targets_ = model.targets()
        places = zip(columns, positional_names(len(columns)), strict=True)
        self._layout = Layout(
            inputs=[column.name for column in columns if column.role != "target"],
            needed=[column.name for column in columns if column.role in ("feature", "offset", "exposure", "per")],
            targets=self.targets_,
            named=any(column.name != place for column, place in places if column.role != "target"),
        )
        self._categories = [column.name for column in columns if column.type in ("category", "text")]
        self.n_features_in_ = len(self._layout.inputs)
        if self._layout.named:
            self.feature_names_in_ = np.array(self._layout.inputs, object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return self

    def _table_of(self, X: Any, without: tuple[str, ...] = ()) -> _core.Table:
        model = self._model
        if is_path(X):
            return model.read(existing(X), labelled=False)
        inputs = Inputs(X, keeps_axes=model.has_axes(), min_rows=0)
        names = self._layout.names_for(inputs.names, inputs.numbers, inputs.width)
        if names is None:
            inputs.require_rows_of(self.inspect().get("input_shape"))
            raise InputError(
                f"X has {inputs.width} features, but {type(self).__name__} is expecting {self.n_features_in_} features "
                "as input."
            )
        converters: dict[str, Converter] = dict.fromkeys(found_among(self._categories, names), to_label_column)
        if model.classifies():
            converters |= dict.fromkeys(converters.keys() & set(self.targets_), to_known_classes)
        return inputs.to_table(names, self._layout.needed.__contains__, without, converters)

    def _labelled_table_of(self, X: Any, y: Any) -> _core.Table:
        if y is None:
            return self._model.read(existing(X), labelled=True) if is_path(X) else self._table_of(X)
        table = self._table_of(X, without=tuple(self._model.targets()))
        Targets(y).add_to(table, self.targets_, to_known_classes if self._model.classifies() else to_column)
        table.set_default_targets(self.targets_)
        return table
