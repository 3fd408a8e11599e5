"""The scikit-learn estimators."""

from pathlib import Path
from typing import Any, Literal, Self, cast, overload

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score

from . import _core, _prediction
from ._classes import classes_as_given, classes_of_type, positions_of_classes, to_classes
from ._columns import Column, Numbers, to_array, to_column
from ._ensemble import PARAMETERS_DOC, Ensemble
from ._gpu import on_host
from ._messages import InputError
from ._prediction import Floats, Prediction
from ._tables import Targets


class EnsembleRegressor(RegressorMixin, Ensemble):
    __module__ = "manyfit"
    __doc__ = f"""N networks that predict one number or several, with their uncertainty.

        model = EnsembleRegressor(members=32).fit(X, y)
        mean, std = model.predict(X, return_std=True)

    The parameters are the flags of `manyfit train` and `manyfit sweep`. None leaves one to the recipe.
    {PARAMETERS_DOC}"""
    _task = "regression"

    @overload
    def predict(self, X: Any, return_std: Literal[False] = False) -> Floats: ...
    @overload
    def predict(self, X: Any, return_std: Literal[True]) -> tuple[Floats, Floats]: ...
    def predict(self, X: Any, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """The members' mean, [rows] or [rows, targets], and if asked for, the predictive standard deviation.

        With `log_target` the prediction is a median.
        """
        prediction = self.predict_details(X)
        return (prediction.mean, cast(Floats, prediction.std)) if return_std else prediction.mean

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², averaged over the targets. Rows of a group without members are left out."""
        predicted = self.predict(X)
        actual = np.column_stack([to_array(column) for column in Targets(y).in_order_of(self.targets_)])
        weights = on_host(sample_weight)
        if len(actual) == len(predicted) and self._model.options().get("per"):
            known = ~np.isnan(predicted.reshape(len(actual), -1)[:, 0])
            actual, predicted = actual[known], predicted[known]
            weights = None if weights is None else to_array(weights)[known]
        return float(r2_score(actual, predicted, sample_weight=weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    @staticmethod
    def _convert_target(series: Any, name: str) -> Column:
        values = to_array(series)
        return Numbers(values) if values.dtype.kind == "b" else to_column(values, name)

    def _shaped(self, flat: dict[str, Any], with_interval: bool) -> Prediction:
        return _prediction.of_values(flat, len(self.targets_), with_interval)


class EnsembleClassifier(ClassifierMixin, Ensemble):
    __module__ = "manyfit"
    __doc__ = f"""N networks that predict a class, or several labels of two classes each.

        model = EnsembleClassifier(members=32).fit(X, y)
        probabilities = model.predict_proba(X)  # in the order of model.classes_

    The parameters are the flags of `manyfit train` and `manyfit sweep`. None leaves one to the recipe.
    {PARAMETERS_DOC}"""
    _task = "classification"

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest class, or the one that `threshold` decides: [rows] or [rows, targets]."""
        return cast(NDArray[Any], self.predict_details(X).label)

    @property
    def threshold_(self) -> Any:
        """The probability from which the second class is predicted; with several targets, an array of them."""
        thresholds = self._model.thresholds()
        if not thresholds and self._model.options().get("per") and self._model.options().get("threshold"):
            raise AttributeError("Each group has a threshold of its own. See groups_, or inspect()['groups'].")
        if not thresholds:
            raise AttributeError("This model predicts the likeliest class. Give threshold, such as threshold='f1'.")
        return thresholds[0] if len(thresholds) == 1 else np.array(thresholds)

    def predict_proba(self, X: Any) -> Any:
        """[rows, classes]; with several targets, a list of those."""
        probabilities = self.predict_details(X).mean
        return probabilities if probabilities.ndim == 2 else list(probabilities.swapaxes(0, 1))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The fraction of rows with every label right. As in `evaluate`, 7 is the class "7", and " a" is "a"."""
        labels = self.predict(X).reshape(-1, len(self.targets_))
        right, known = np.ones((2, len(labels)), bool)
        for target, column in enumerate(Targets(y).in_order_of(self.targets_)):
            if len(column) != len(labels):
                raise InputError(f"X has {len(labels)} rows, and y has {len(column)}.")
            actual = positions_of_classes(column, self._model.classes(target))
            predicted = pd.Index(self._classes[target]).get_indexer(pd.Index(labels[:, target]))
            right &= actual == predicted
            known &= ~np.isnan(actual) & (predicted >= 0)  # a group without members has no prediction
        if not known.any():
            raise InputError("No row of y has all its labels, so there is nothing to score.")
        weights = None if sample_weight is None else to_array(sample_weight)[known]
        return float(np.average(right[known], weights=weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        tags.target_tags.multi_output = True
        return tags

    @staticmethod
    def _convert_target(series: Any, name: str) -> Column:
        return to_classes(series, name)

    def _shaped(self, flat: dict[str, Any], with_interval: bool) -> Prediction:
        return _prediction.of_classes(flat, self._classes, with_interval)

    def _adopt(self, model: _core.Ensemble, y: Any = None, file: Path | None = None) -> Self:
        spelled = [model.classes(target) for target in range(len(model.targets()))]
        self._classes = [classes_of_type(*own) for own in zip(spelled, model.class_types(), strict=True)]
        for target, column in enumerate([] if y is None else Targets(y).columns):
            if (given := classes_as_given(spelled[target], column)) is not None:
                self._classes[target] = given
        self.classes_: Any = [np.sort(own) for own in self._classes] if len(spelled) > 1 else np.sort(self._classes[0])
        return super()._adopt(model, y, file)


def estimator_for(
    model: _core.Ensemble, options: dict[str, Any], file: Path | None = None
) -> EnsembleRegressor | EnsembleClassifier:
    """Fitted, and with those of `options` that are its parameters."""
    kind = EnsembleClassifier if model.classifies() else EnsembleRegressor
    parameters = {name: value for name, value in options.items() if name not in ("target", "task")}
    return kind(**parameters)._adopt(model, file=file)
