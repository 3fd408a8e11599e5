"""The commands of the same names."""

import json
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from . import _core
from ._columns import to_column
from ._ensemble import DEFAULTS, Ensemble
from ._estimators import EnsembleClassifier, EnsembleRegressor, estimator_for
from ._labels import to_label_column
from ._messages import InputError, notify
from ._options import check_names, from_library
from ._progress import ProgressBar
from ._request import TrainingRequest, is_sample_weight
from ._row_sets import lasting
from ._tables import existing

Fitted = EnsembleRegressor | EnsembleClassifier


def request_of(X: Any, y: Any, options: dict[str, Any], taker: str) -> TrainingRequest:
    check_names(options, [*DEFAULTS, "target", "task"], taker)
    if "row_sets" in options:
        options["row_sets"] = lasting(options["row_sets"])  # the options become an estimator's, which may fit again
    return TrainingRequest(X, y, options, to_label_column if options.get("task") == "classification" else to_column)


def _run(trainer: Callable[..., _core.Ensemble], request: TrainingRequest, options: dict[str, Any]) -> Fitted:
    with ProgressBar(options.get("quiet", False)) as bar:
        return estimator_for(request.typed(trainer(request.table, request.options, notify, bar.callback)), options)


def train(X: Any, y: Any = None, **options: Any) -> Fitted:
    """Trains N networks at once. As in the command, `task`, the loss or the target decides which estimator results.

        model = manyfit.train("houses.csv", target="price", members=32)

    Give y, or name columns of X with `target`. The other options are the parameters of `EnsembleRegressor`.
    """
    return _run(_core.train, request_of(X, y, options, "train()"), options)


def sweep(X: Any, y: Any = None, *, vary: Mapping[str, Any], **options: Any) -> Fitted:
    """Tries many settings on every fold and seed, ranks them in `leaderboard_`, and keeps the best mix.

        model = manyfit.sweep(X, y, vary={"lr": "log:1e-4:1e-1", "hidden": [[32], [64, 64]]}, folds=5)

    `vary` gives each setting a list, or a range such as "0:0.3". The other options are those of `train`.
    """
    options["vary"] = vary
    return _run(_core.sweep, request_of(X, y, options, "sweep()"), options)


def _with_own_options(model: _core.Ensemble, file: Path | None = None) -> Fitted:
    """The parameters are those that the model was trained with, the recipe's included."""
    options = from_library(model.options())
    if is_sample_weight(options["weight"] or ""):
        options["weight"] = None
    report = json.loads(model.to_json())
    if report["loss"].startswith("<"):  # a function's name, with which fit asks for that function
        options["loss"] = report["loss"]
    if "trials" not in report:
        options |= {"members": len(report["members"]), "first_id": report["members"][0]["id"]}
    elif report["search"] == "recipe":  # with any of these given, fit would make all members alike
        options |= dict.fromkeys(["members", "first_id", *report["members"][0]["settings"]])
    return estimator_for(model, options, file)


def load_model(path: str | os.PathLike[str]) -> Fitted:
    return _with_own_options(_core.load(existing(path)), Path(path).absolute())


def merge(models: Iterable[Ensemble], X: Any = None, y: Any = None) -> Fitted:
    """Joins models whose training differed only in `first_id` and `members`.

    With the training table, calibration and scores are those of one run. Without it they are dropped.
    """
    models = list(models)
    if not models or not all(isinstance(model, Ensemble) for model in models):
        raise InputError("merge takes a list of fitted models. manyfit.load reads one from a file.")
    table = None if X is None else models[0]._labelled_table_of(X, y)
    merged = _core.merge([model._model for model in models], table, notify)
    return _with_own_options(merged.with_class_types(models[0]._model.class_types()))
