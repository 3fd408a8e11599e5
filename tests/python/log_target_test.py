"""`log_target` on a lognormal target, whose median, quantiles and spread are known."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

import manyfit

QUICK = {"members": 4, "folds": 4, "epochs": 15, "hidden": [], "periodic": 0, "log_target": True, "quiet": True}
SIGMA = 0.8


def amounts(rows, seed):
    """X, y and the true medians."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (rows, 2))
    median = np.exp(9 + 1.5 * X[:, 0] - X[:, 1])
    return X, median * np.exp(SIGMA * rng.standard_normal(rows)), median


@pytest.mark.parametrize("loss", ["mse", "mae", "huber", "gaussian", "quantile"])
def test_it_predicts_the_median_and_its_intervals_cover(loss):
    model = manyfit.EnsembleRegressor(loss=loss, lr=0.05, **QUICK).fit(*amounts(4000, 0)[:2])
    X, y, median = amounts(5000, 1)
    prediction = details(model, X)
    assert np.mean(prediction.mean / median) == pytest.approx(1, abs=0.05)  # the mean is 1.38 times as much
    assert np.mean(prediction.std / stats.lognorm(SIGMA, scale=median).std()) == pytest.approx(1, abs=0.1)
    assert prediction.std**2 == pytest.approx(prediction.std_model**2 + prediction.std_noise**2)
    assert prediction.lower.min() > 0
    assert np.mean(y < prediction.lower) == pytest.approx(0.05, abs=0.02)
    assert np.mean(y > prediction.upper) == pytest.approx(0.05, abs=0.02)
    assert np.exp(np.log(prediction.per_member).mean(0)) == pytest.approx(prediction.mean)
    if loss == "quantile":
        assert np.mean(y[:, None] < prediction.quantiles, 0) == pytest.approx([0.1, 0.5, 0.9], abs=0.035)
        each = zip(prediction.quantile_levels, prediction.quantiles.T, strict=True)
        pinball = np.mean([metrics.mean_pinball_loss(y, own, alpha=level) for level, own in each])
        assert model.evaluate(X, y)["metrics"]["pinball"] == pytest.approx(pinball, rel=1e-5)


def details(model, X):
    with pytest.warns(manyfit.Notice, match="approximate"):
        return model.predict_details(X, interval=0.9, per_member=True)


@pytest.mark.parametrize("unit", [1, 1e-50])
def test_scores_are_in_the_targets_units(unit, tmp_path):
    X, y, _ = amounts(1000, 0)
    y *= unit
    trained = manyfit.EnsembleRegressor(oof=tmp_path / "oof.csv", **QUICK).fit(X, y)
    held_out = pd.read_csv(tmp_path / "oof.csv")["y"]
    assert trained.metrics_["valid"]["mae"] == pytest.approx(metrics.mean_absolute_error(y, held_out), rel=1e-5, abs=0)
    trained.save(tmp_path / "m.safetensors")
    model = manyfit.load(tmp_path / "m.safetensors")
    assert model.log_target and model.inspect()["prediction"] == "median"

    own = details(model, X)
    sigma = np.sqrt(np.log((1 + np.sqrt(1 + 4 * (own.std / own.mean) ** 2)) / 2))
    levels = (np.arange(1000)[:, None] + 0.5) / 1000
    errors = y - stats.lognorm(sigma, scale=own.mean).ppf(levels)
    expected = {
        "rmse": metrics.root_mean_squared_error(y, own.mean),
        "r2": metrics.r2_score(y, own.mean),
        "balance": own.mean.sum() / y.sum(),
        "nll": -stats.lognorm(sigma, scale=own.mean).logpdf(y).mean(),
        "crps": 2 * np.mean(errors * (levels - (errors < 0))),
        "interval_width": np.mean(own.upper - own.lower),
    }
    scores = model.evaluate(X, y)
    assert {name: scores["metrics"][name] for name in expected} == pytest.approx(expected, rel=1e-3, abs=0)
    of_member = metrics.root_mean_squared_error(y, own.per_member[0])
    assert scores["members"][0]["metrics"]["rmse"] == pytest.approx(of_member, rel=1e-5, abs=0)


def test_it_is_the_model_of_the_logarithms_also_with_gaps_and_weights():
    X, y, _ = amounts(300, 0)
    Y, weights = np.column_stack([y, 1 / y]), np.arange(300) % 3
    Y[1, 0] = np.nan
    of_logs = manyfit.EnsembleRegressor(**QUICK | {"log_target": False}).fit(X, np.log(Y), weights)
    Y[0] = 0  # a row without weight may hold anything
    model = manyfit.EnsembleRegressor(**QUICK).fit(X, Y, weights)
    assert np.log(model.predict(X)) == pytest.approx(of_logs.predict(X), abs=0.05)


@pytest.mark.filterwarnings("ignore:Left out 1 row")
def test_a_target_without_a_logarithm_is_refused_with_its_line(tmp_path):
    good, bad = tmp_path / "good.csv", tmp_path / "bad.csv"
    good.write_text("x,y\n" + "".join(f"{i},{i % 7 + 1.5}\n" for i in range(60)))
    bad.write_text(good.read_text() + "1,\n2,0\n")
    options = QUICK | {"target": "y", "folds": None, "epochs": 1}
    message = r"Line 63 of .*bad.csv has 0 in column 'y'.*tweedie.*poisson"
    for data, more in ((bad, {}), (good, {"valid": bad}), (good, {"test": bad}), (good, {"calibration": bad})):
        with pytest.raises(manyfit.InputError, match=message):
            manyfit.train(data, **options, **more)
    model = manyfit.train(good, **options)
    with pytest.raises(manyfit.InputError, match=message):
        model.evaluate(bad)
    assert len(model.predict(bad)) == 62


@pytest.mark.parametrize(
    ("options", "message"), [({"loss": "gamma"}, "already"), ({"task": "classification"}, "is for numbers")]
)
def test_other_meanings_are_refused(options, message):
    with pytest.raises(manyfit.InputError, match=message):
        manyfit.train(amounts(100, 0)[0], 1 + np.arange(100) % 2, **options, **QUICK)


def test_it_survives_init_and_merge(tmp_path):
    X, y, _ = amounts(300, 0)
    parts = [manyfit.train(X, y, first_id=first, **QUICK) for first in (0, 4)]
    merged = manyfit.merge(parts, X, y)
    assert merged.predict(X) == pytest.approx(np.sqrt(parts[0].predict(X) * parts[1].predict(X)))
    merged.save(tmp_path / "m.safetensors")
    again = manyfit.train(X, y, init=tmp_path / "m.safetensors", epochs=0, quiet=True)
    assert again.predict(X) == pytest.approx(merged.predict(X), rel=1e-4)
    manyfit.train(X, y, **QUICK | {"log_target": False}).save(tmp_path / "m.safetensors")
    with pytest.raises(manyfit.InputError, match="trained otherwise"):
        manyfit.train(X, y, init=tmp_path / "m.safetensors", **QUICK)
