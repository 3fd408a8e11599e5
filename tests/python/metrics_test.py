"""The metrics of classes are scikit-learn's."""

import numpy as np
import pytest
from sklearn import metrics

import manyfit

QUICK = {"members": 3, "epochs": 15, "hidden": [8], "lr": 0.03, "recipe": "plain", "quiet": True}


def rows_of(count, rates, seed):
    """Few distinct inputs, so that many probabilities are tied."""
    rng = np.random.default_rng(seed)
    y = rng.choice(len(rates), count, p=rates)
    return {"a": y + rng.integers(0, 3, count), "b": rng.integers(0, 2, count), "w": rng.integers(0, 4, count) ** 3}, y


def expected(y, probabilities, weights):
    labels = probabilities.argmax(1)
    two = probabilities.shape[1] == 2
    precisions = [
        metrics.average_precision_score(y == k, probabilities[:, k], sample_weight=weights)
        for k in ([1] if two else np.unique(y))
    ]
    return {
        "average_precision": np.mean(precisions),
        "f1": metrics.f1_score(y, labels, average="binary" if two else "macro", sample_weight=weights),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, labels, sample_weight=weights),
    }


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
@pytest.mark.parametrize("rates", [[0.6, 0.4], [0.97, 0.03], [0.4, 0.3, 0.2, 0.08, 0.02]])
def test_ties_weights_and_rare_or_absent_classes(rates):
    model = manyfit.EnsembleClassifier(weight="w", **QUICK).fit(*rows_of(600, rates, 0))
    X, y = rows_of(500, rates, 1)
    few = np.r_[np.flatnonzero((y == 1) & (X["w"] > 0))[:2], np.flatnonzero(y == 0)[:5]]
    for rows in (np.arange(500), few, np.flatnonzero(y > 0)):
        part = {name: column[rows] for name, column in X.items()}
        scores = model.evaluate(part, y[rows])
        details = model.predict_details(part, per_member=True)
        counts = part["w"] > 0
        truth, weights = y[rows][counts], part["w"][counts]
        for name, value in expected(truth, details.mean[counts], weights).items():
            assert scores["metrics"][name] == pytest.approx(value), name
        of_member = expected(truth, details.per_member[0][counts], weights)
        for name in ("f1", "balanced_accuracy"):
            assert scores["members"][0]["metrics"][name] == pytest.approx(of_member[name]), name


def test_several_targets_are_averaged():
    X, y = rows_of(400, [0.5, 0.3, 0.2], 0)
    Y = np.column_stack([y == 0, y == 2]).astype(int)
    model = manyfit.EnsembleClassifier(ignore="w", **QUICK).fit(X, Y)
    each = [expected(Y[:, k], own, None) for k, own in enumerate(model.predict_proba(X))]
    scores = model.evaluate(X, Y)["metrics"]
    for name in each[0]:
        assert scores[name] == pytest.approx(np.mean([own[name] for own in each])), name


@pytest.mark.parametrize("metric", ["average_precision", "f1", "balanced_accuracy"])
def test_a_sweep_ranks_by_them(metric):
    options = QUICK | {"members": 1, "lr": None, "ignore": "w", "keep": "best"}
    model = manyfit.sweep(*rows_of(400, [0.7, 0.3], 0), vary={"lr": [1e-6, 0.03]}, metric=metric, **options)
    best, worst = model.leaderboard_["score"]
    assert best > worst
    assert best == pytest.approx(model.metrics_["valid"][metric])
