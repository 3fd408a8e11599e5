"""The linear model that `train` compares with, against scikit-learn's."""

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model as linear
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import manyfit
from common import SMALL

ROWS = 800
QUICK = SMALL | {"epochs": 1}


def table(seed, rows=ROWS):
    """Correlated numbers of unlike sizes, a category, and a signal that is linear in them."""
    rng = np.random.default_rng(seed)
    a, b, noise = rng.standard_normal((3, rows))
    kind = rng.integers(0, 12, rows)
    X = pd.DataFrame({"a": 1000 + 50 * a, "b": a + 0.1 * b, "kind": [f"k{own}" for own in kind]})
    return X, 0.5 * a + 0.3 * b + 0.1 * kind + 0.5 * noise


def peer(estimator):
    encode = make_column_transformer((StandardScaler(), ["a", "b"]), (OneHotEncoder(sparse_output=False), ["kind"]))
    return make_pipeline(encode, estimator)


def baselines_on_test(estimator, target_of, **options):
    (X, y), (X_test, y_test) = ((X, target_of(X, y)) for X, y in (table(0), table(1)))
    return estimator(**QUICK | options, test=(X_test, y_test)).fit(X, y).baselines_, X, y, X_test, y_test


@pytest.mark.parametrize(
    ("options", "theirs", "metric", "tolerance"),
    [
        ({}, linear.Ridge(), "rmse", 1e-4),
        ({"category_embedding": 4}, linear.Ridge(), "rmse", 1e-4),
        ({"loss": "gaussian"}, linear.Ridge(), "rmse", 1e-4),
        ({"loss": "mae"}, linear.QuantileRegressor(alpha=0), "mae", 0.02),
    ],
)
def test_it_is_ridge_or_median_regression(options, theirs, metric, tolerance):
    found, X, y, X_test, y_test = baselines_on_test(manyfit.EnsembleRegressor, lambda X, y: y, **options)
    error = metrics.root_mean_squared_error if metric == "rmse" else metrics.mean_absolute_error
    assert found["linear"][metric] == pytest.approx(
        error(y_test, peer(theirs).fit(X, y).predict(X_test)), rel=tolerance
    )


@pytest.mark.parametrize("edges", [[2.0], [0, 0.5, 1, 2]])
def test_it_is_logistic_or_softmax_regression(edges):
    found, X, y, X_test, y_test = baselines_on_test(manyfit.EnsembleClassifier, lambda X, y: np.digitize(y, edges))
    theirs = peer(linear.LogisticRegression(tol=1e-8, max_iter=1000)).fit(X, y).predict_proba(X_test)
    assert found["linear"]["log_loss"] == pytest.approx(metrics.log_loss(y_test, theirs), rel=1e-3)
    if len(edges) == 1:
        assert found["linear"]["auc"] == pytest.approx(metrics.roc_auc_score(y_test, theirs[:, 1]), abs=1e-3)


@pytest.mark.parametrize(("loss", "power"), [("poisson", 1), ("tweedie", 1.5), ("gamma", 2)])
def test_it_is_a_glm_with_weights_and_exposure(loss, power):
    def data(seed):
        X, signal = table(seed)
        rng = np.random.default_rng(seed)
        X = X.assign(years=rng.uniform(0.2, 3, ROWS), w=rng.choice([1, 10], ROWS))
        return X, rng.poisson(X.years * np.exp(signal)) + (loss == "gamma")

    (X, y), (X_test, y_test) = data(0), data(1)
    model = manyfit.EnsembleRegressor(**QUICK, loss=loss, exposure="years", weight="w", test=(X_test, y_test)).fit(X, y)
    weights = X.w * X.years ** (2 - power)
    alpha = X.w.mean() * y.mean() ** (2 - power) / weights.sum()  # a penalty of 1, where targets and weights average 1
    theirs = peer(linear.TweedieRegressor(power=power, link="log", alpha=alpha, tol=1e-8, max_iter=1000))
    theirs.fit(X, y / X.years, tweedieregressor__sample_weight=weights)
    expected = metrics.mean_tweedie_deviance(
        y_test, theirs.predict(X_test) * X_test.years, power=power, sample_weight=X_test.w
    )
    assert model.baselines_["linear"]["deviance"] == pytest.approx(expected, rel=2e-3)


def test_each_fold_is_scored_by_models_of_the_other_rows():
    X, y = table(0)
    folds = KFold(4)
    found = manyfit.EnsembleRegressor(**QUICK, row_sets=folds).fit(X, y).baselines_
    theirs = cross_val_predict(peer(linear.Ridge()), X, y, cv=folds)
    assert found["linear"]["rmse"] == pytest.approx(metrics.root_mean_squared_error(y, theirs), rel=1e-4)
    means = np.repeat([y[train].mean() for train, _ in folds.split(X)], ROWS // 4)
    assert found["constant"]["rmse"] == pytest.approx(metrics.root_mean_squared_error(y, means), rel=1e-5)


@pytest.mark.parametrize("held_out", [{"folds": 4}, {"bootstrap": True}])
def test_a_wide_table_of_noise_is_neither_learned_by_heart_nor_overfitted(held_out):
    X, y = np.split(np.random.default_rng(0).standard_normal((150, 101)), [100], axis=1)
    found = manyfit.EnsembleRegressor(**SMALL | {"epochs": 100, "hidden": [32]}, **held_out).fit(X, y[:, 0]).baselines_
    assert found["linear"]["r2"] == pytest.approx(0, abs=0.08)
    assert found["linear_penalty"] >= 1000
    assert not found["beaten"]
    assert "no better than a constant" in found["verdict"]


def test_a_long_table_is_sampled_to_nearly_the_same_score():
    X, y = table(0, 40_000)
    found = manyfit.EnsembleRegressor(**QUICK | {"hidden": [2], "batch_size": 512}, folds=4).fit(X, y).baselines_
    assert "To save time" in found["linear_note"]
    assert found["linear"]["rmse"] == pytest.approx(0.5, rel=0.02)  # the noise


def test_the_verdict_tells_a_line_from_a_curve(line):
    X, y = line
    model = manyfit.EnsembleRegressor(**SMALL, valid=0.3)
    assert "no better than a linear model" in model.fit(X, y).baselines_["verdict"]
    assert model.fit(X, np.abs(y)).baselines_["beaten"]


def test_class_weights_do_not_make_a_good_model_look_useless():
    found, *_ = baselines_on_test(manyfit.EnsembleClassifier, lambda X, y: y > 2.2, class_weight="balanced", epochs=5)
    assert found["linear"]["log_loss"] > found["constant"]["log_loss"]
    assert found["metric"] == "auc"
    assert f"a linear model {found['linear']['auc']:.3f}" in found["verdict"]


def test_it_is_left_out_rather_than_wrong(line):
    found = manyfit.EnsembleRegressor(**QUICK).fit(*line).baselines_
    assert (found["linear"], found["scored_on"]) == (None, "train")
    assert "no rows were held out" in found["linear_note"]
    assert not found["beaten"]
    assert "were trained on" in found["verdict"]

    X = np.random.default_rng(0).standard_normal((2000, 200))
    found = manyfit.EnsembleClassifier(**QUICK, valid=0.2).fit(X, np.arange(2000) % 100).baselines_
    assert found["linear"] is None
    assert "does not converge" in found["linear_note"]
