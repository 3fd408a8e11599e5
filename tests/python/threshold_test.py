"""`threshold` decides the labels, is the best on held-out rows, and flatters no score."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import manyfit

QUICK = {"members": 4, "epochs": 6, "hidden": [], "lr": 0.05, "recipe": "plain", "quiet": True}
SCORERS = {"f1": metrics.f1_score, "balanced_accuracy": metrics.balanced_accuracy_score}


def events(rows, seed, strength=1.5, bias=-3.5):
    """X, y and the true probabilities."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, 2))
    chance = 1 / (1 + np.exp(-bias - strength * X[:, 0]))
    return X, (rng.random(rows) < chance).astype(int), chance


def test_a_probability_decides_labels_and_scores_and_nothing_else(tmp_path):
    X, y, _ = events(1000, 0)
    usual = manyfit.EnsembleClassifier(folds=4, **QUICK).fit(X, y)
    manyfit.EnsembleClassifier(folds=4, threshold=0.1, **QUICK).fit(X, y).save(tmp_path / "m.safetensors")
    model = manyfit.load(tmp_path / "m.safetensors")
    chances = model.predict_proba(X)[:, 1]
    assert model.threshold_ == model.threshold == 0.1 and not hasattr(usual, "threshold_")
    assert np.array_equal(chances, usual.predict_proba(X)[:, 1])
    assert np.array_equal(model.predict(X), chances >= 0.1)
    assert np.array_equal(usual.predict_details(X, threshold=0.1).label, chances >= 0.1)

    scores = model.evaluate(X, y)
    assert scores == usual.evaluate(X, y, threshold=0.1)
    assert scores["metrics"]["f1"] == pytest.approx(metrics.f1_score(y, chances >= 0.1))
    of_member = model.predict_details(X, per_member=True).per_member[0, :, 1]
    assert scores["members"][0]["metrics"]["accuracy"] == pytest.approx(np.mean((of_member >= 0.1) == y))
    held_out = usual.out_of_fold().mean[:, 1]
    assert model.metrics_["valid"]["f1"] == pytest.approx(metrics.f1_score(y, held_out >= 0.1))


@pytest.mark.parametrize("metric", SCORERS)
def test_it_is_the_best_on_held_out_rows_with_ties_and_weights(metric):
    X, y, _ = events(1500, 0, bias=-2.5)
    weights = np.random.default_rng(1).integers(0, 4, len(y)) ** 2
    model = manyfit.EnsembleClassifier(folds=4, threshold=metric, **QUICK).fit(X.round(), y, weights)
    held_out = model.out_of_fold()
    chances = held_out.mean[:, 1]
    assert np.array_equal(held_out.label, chances >= model.threshold_)
    best = max(SCORERS[metric](y, chances >= cut, sample_weight=weights) for cut in np.unique(chances))
    assert SCORERS[metric](y, held_out.label, sample_weight=weights) == pytest.approx(best)


@pytest.mark.parametrize("held_out", [{"folds": 4}, {"bootstrap": True}, {"calibration": 0.5}])
def test_it_comes_near_the_best_decision_on_new_rows(held_out):
    X, y, _ = events(6000, 0)
    new, truth, chance = events(40_000, 1)
    model = manyfit.EnsembleClassifier(threshold="balanced_accuracy", **held_out, **QUICK).fit(X, y)
    best = metrics.balanced_accuracy_score(truth, chance >= chance.mean())
    assert model.evaluate(new, truth)["metrics"]["balanced_accuracy"] > best - 0.015


@pytest.mark.filterwarnings("ignore:.*rests on only")
def test_noise_scores_as_chance_though_the_choice_would_flatter_it():
    reported, flattered = [], []
    for seed in range(30):
        X, y, _ = events(200, seed, strength=0, bias=-2)
        model = manyfit.EnsembleClassifier(valid=0.5, threshold="balanced_accuracy", **QUICK).fit(X, y)
        labels = model.out_of_fold().label
        rows = pd.notna(labels)
        reported.append(model.metrics_["valid"]["balanced_accuracy"])
        flattered.append(metrics.balanced_accuracy_score(y[rows], labels[rows].astype(int)))
    assert np.mean(flattered) > 0.56
    assert np.mean(reported) == pytest.approx(0.5, abs=0.04)


def test_test_rows_have_no_say():
    X, y, _ = events(1500, 0)

    def fit(test):
        return manyfit.EnsembleClassifier(folds=4, threshold="f1", test=test, **QUICK).fit(X, y)

    new, truth, _ = events(500, 1)
    model = fit((new, truth))
    assert model.threshold_ == fit((new, 1 - truth)).threshold_
    assert model.metrics_["test"]["f1"] == pytest.approx(metrics.f1_score(truth, model.predict(new)))


def test_each_target_has_its_own():
    X, rare, _ = events(3000, 0)
    Y = np.column_stack([rare, X[:, 1] + np.random.default_rng(1).standard_normal(3000) > -1]).astype(int)
    model = manyfit.EnsembleClassifier(folds=4, threshold="balanced_accuracy", **QUICK).fit(X, Y)
    assert model.threshold_ == pytest.approx(Y.mean(0), abs=0.1)
    assert np.array_equal(model.predict(X), model.predict_details(X).mean[..., 1] >= model.threshold_)


def test_each_group_has_its_own(tmp_path, command):
    parts = [events(1500, seed, bias=bias) for seed, bias in enumerate([-3.5, 0])]
    X, y = (np.concatenate([part[i] for part in parts]) for i in (0, 1))
    table = pd.DataFrame({"x": X[:, 0], "site": np.repeat(["a", "b"], 1500)})
    model = manyfit.EnsembleClassifier(per="site", folds=4, threshold="balanced_accuracy", **QUICK).fit(table, y)
    thresholds = [group["threshold"]["y"] for group in model.inspect()["groups"]]
    assert thresholds == pytest.approx(y.reshape(2, -1).mean(1), abs=0.1)
    assert np.array_equal(model.predict(table), model.predict_proba(table)[:, 1] >= np.repeat(thresholds, 1500))
    model.save(tmp_path / "m.safetensors")
    assert "each group's own" in command("inspect", "m.safetensors")


def test_a_sweep_ranks_its_trials_under_their_own_thresholds():
    X, y, _ = events(2000, 0, strength=1)
    options = QUICK | {"members": 1, "lr": None, "valid": 0.5, "keep": "best"}
    model = manyfit.sweep(X, y, vary={"lr": [0.03, 0.05]}, metric="f1", threshold="f1", **options)
    assert model.leaderboard_["score"].min() > 0.1  # no probability comes near 0.5


def test_it_survives_merge_resume_and_init(tmp_path):
    X, y, _ = events(1500, 0)
    options = QUICK | {"folds": 4, "threshold": "f1"}

    def fit(**more):
        return manyfit.EnsembleClassifier(**options | more).fit(X, y)

    whole, parts = fit(), [fit(members=2, first_id=first) for first in (2, 4)]
    assert manyfit.merge(parts, X, y).threshold_ == pytest.approx(fit(first_id=2).threshold_)
    with pytest.warns(manyfit.Notice, match="threshold are the parts' means"):
        assert manyfit.merge(parts).threshold_ == pytest.approx(np.mean([part.threshold_ for part in parts]))
    fit(epochs=3, checkpoint=tmp_path / "c")
    assert fit(checkpoint=tmp_path / "c", resume=True).threshold_ == whole.threshold_
    whole.save(tmp_path / "m.safetensors")
    assert fit(init=tmp_path / "m.safetensors", threshold=None).inspect()["threshold_metric"] == "f1"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": "f1"}, "there are none"),
        ({"threshold": "f1", "test": 0.3}, "there are none"),
        ({"threshold": "f1", "row_sets": [(range(100), [100, 101])]}, "no held-out row has the class '1'"),
        ({"threshold": 1}, "above 0 and below 1"),
        ({"threshold": "auc"}, "f1 or balanced_accuracy"),
        ({"threshold": 0.3, "task": "regression"}, "is a quantity"),
    ],
)
def test_refusals(options, message):
    y = (np.arange(200) < 40).astype(int)
    with pytest.raises(manyfit.InputError, match=message):
        manyfit.train(events(200, 0)[0], y, **options, **QUICK)


def test_one_event_gives_a_warning_and_a_threshold():
    X = np.linspace(-1, 1, 100)[:, None]
    with pytest.warns(manyfit.Notice, match="rests on only 1 held-out row"):
        model = manyfit.train(
            X, X[:, 0] > 0.9, row_sets=[(np.r_[:20, 40:99], np.r_[20:40, 99])], threshold="f1", **QUICK
        )
    assert model.predict(X[[20, 39, 99]]).tolist() == [False, False, True]


def test_the_command_shows_and_overrides_it(tmp_path, command):
    X, y, _ = events(1500, 0)
    pd.DataFrame({"x": X[:, 0], "fraud": np.where(y, "yes", "no")}).to_csv(tmp_path / "t.csv", index=False)
    flags = ["--target", "fraud", "--recipe", "plain", "--hidden", "4", "--epochs", "5", "--folds", "2"]
    printed = command("train", "t.csv", *flags, "--threshold", "f1")
    assert "for the class yes, chosen for f1" in printed and "Each tenth" in printed
    assert "f1" in printed.split("Against baselines")[1]
    stored = json.loads(command("inspect", "t.safetensors", "--json"))["threshold"]["fraud"]
    for more, threshold in (([], stored), (["--threshold", "0.25"], 0.25)):
        rows = pd.DataFrame(json.loads(command("predict", "t.safetensors", "t.csv", "--json", *more))["predictions"])
        assert np.array_equal(rows["fraud"] == "yes", rows["fraud_p_yes"] >= threshold)
        scores = json.loads(command("evaluate", "t.safetensors", "t.csv", "--json", *more))["metrics"]
        assert scores["f1"] == pytest.approx(metrics.f1_score(y, rows["fraud"] == "yes"))


def test_an_event_that_sorts_first_is_warned_of():
    X, y, _ = events(1000, 0)
    with pytest.warns(UserWarning, match="the common 'ok'. To find 'fraud'"):
        model = manyfit.train(X, np.where(y, "fraud", "ok"), threshold="f1", folds=4, **QUICK)
    with pytest.raises(manyfit.InputError, match="Only training chooses"):
        model.predict_details(X, threshold="f1")
