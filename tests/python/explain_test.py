"""`explain`, against tables whose answers are known and against scikit-learn."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.metrics import log_loss, mean_pinball_loss, mean_poisson_deviance, r2_score, root_mean_squared_error

import manyfit
from common import SMALL

SHIFTS = {"blue": -1.0, "green": 0.0, "red": 2.0}


def table(seed, rows=2000):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(-1, 1, (rows, 4)), columns=["a", "b", "step", "unused"])
    X["colour"] = rng.choice(list(SHIFTS), rows)
    return X, 3 * X.a + X.b + 1.5 * (X.step > 0) + X.colour.map(SHIFTS) + 0.3 * rng.standard_normal(rows)


def regressor(X, y, **options):
    return manyfit.EnsembleRegressor(**SMALL | options).fit(X, y)


def by_name(records):
    return {record["name"]: record for record in records}


@pytest.fixture(scope="module")
def model():
    return regressor(*table(0), hidden=[32, 32], lr=0.01, schedule="cosine")


@pytest.fixture(scope="module")
def explained(model):
    return model.explain(*table(1))


def test_a_shuffle_adds_twice_the_variance_of_a_term(explained):
    variances = {"a": 3, "colour": np.var(list(SHIFTS.values())), "step": 0.75**2, "b": 1 / 3, "unused": 0}
    assert [own["name"] for own in explained["importance"]] == list(variances)
    assert explained["score"] == pytest.approx(0.33, abs=0.05)  # the noise, and a step that is not quite sharp
    for own in explained["importance"]:
        expected = np.sqrt(explained["score"] ** 2 + 2 * variances[own["name"]]) - explained["score"]
        assert own["mean"] == pytest.approx(expected, rel=0.08, abs=0.005)
        assert 0 < own["std"] < 0.05
    assert (explained["trained_on"], explained["notes"]) == (False, [])


def test_the_curves_are_the_terms(explained):
    curves = by_name(explained["partial_dependence"])
    for name, slope in {"a": 3, "b": 1, "unused": 0}.items():
        assert np.polyfit(curves[name]["values"], curves[name]["mean"][0], 1)[0] == pytest.approx(slope, abs=0.06)
    step = np.array(curves["step"]["mean"][0])
    np.testing.assert_allclose(step[-6:] - step[:6], 1.5, atol=0.15)
    assert curves["colour"]["values"] == list(SHIFTS)
    np.testing.assert_allclose(np.diff(curves["colour"]["mean"][0]), [1, 2], atol=0.08)


def test_importance_is_scikit_learns(model, explained):
    theirs = permutation_importance(model, *table(1), scoring="neg_root_mean_squared_error", random_state=0)
    own = by_name(explained["importance"])
    np.testing.assert_allclose(
        [own[name]["mean"] for name in table(1)[0]], theirs.importances_mean, rtol=0.03, atol=2e-3
    )


def assert_curves_are_scikit_learns(model, X, explained, weights=None):
    for curve in explained["partial_dependence"]:
        name = curve["name"]
        theirs = partial_dependence(model, X, [name], custom_values={name: curve["values"]}, sample_weight=weights)
        np.testing.assert_allclose(curve["mean"], theirs["average"], rtol=1e-4, atol=1e-5)


def test_dependence_is_scikit_learns(model, explained):
    assert_curves_are_scikit_learns(model, table(1)[0], explained)


def counts(X, y):
    return np.random.default_rng(2).poisson(X.years * np.exp(y / 4))


def deviance(y, predicted, X):
    return mean_poisson_deviance(y, predicted.mean, sample_weight=X.w)


def pinball(y, predicted, X):
    levels = enumerate(predicted.quantile_levels)
    return np.mean([mean_pinball_loss(y, predicted.quantiles[:, i], alpha=level) for i, level in levels])


def rmse(y, predicted, X):
    return root_mean_squared_error(y, predicted.mean)


def cross_entropy(y, predicted, X):
    return log_loss(y, predicted.mean)


def lost_r2(y, predicted, X):
    return -r2_score(y, predicted.mean)


def mae(y, predicted, X):
    return np.abs(y - predicted.mean).mean()


KINDS = {
    "exposure": ({"loss": "poisson", "exposure": "years", "weight": "w"}, counts, deviance),
    "quantile": ({"loss": "quantile"}, lambda X, y: y, pinball),
    "gaussian": ({"loss": "gaussian"}, lambda X, y: y, rmse),
    "log_target": ({"log_target": True}, lambda X, y: np.exp(y / 3), mae),
    "targets": ({}, lambda X, y: np.c_[y, 1e6 * (X.b + y / 9)], lost_r2),
    "embedded": ({"recipe": "tuned", "members": 2, "epochs": 3}, lambda X, y: y, rmse),
    "threshold": ({"threshold": 0.3}, lambda X, y: np.where(y > 3, "yes", "no"), cross_entropy),
    "classes": ({}, lambda X, y: np.digitize(y, [-2, 0, 1, 3]), cross_entropy),
}


@pytest.mark.parametrize("kind", KINDS)
def test_both_follow_the_models_own_predictions(kind):
    options, target_of, error = KINDS[kind]

    def data(seed):
        X, y = table(seed, 600)
        X = X.assign(years=1.1 + X.unused, w=np.where(X.b > 0, 9.0, 1.0)) if kind == "exposure" else X
        return X, target_of(X, y)

    estimator = manyfit.EnsembleClassifier if error is cross_entropy else manyfit.EnsembleRegressor
    model = estimator(**SMALL | options).fit(*data(0))
    X, y = data(1)
    explained = model.explain(X, y, features=["a", "colour"])
    assert_curves_are_scikit_learns(model, X, explained, X.get("w"))

    before = error(y, model.predict_details(X), X)
    assert explained["score"] == pytest.approx(abs(before), rel=1e-4)
    rng = np.random.default_rng(0)
    for own in explained["importance"]:
        shuffled = (X.assign(**{own["name"]: rng.permutation(X[own["name"]])}) for _ in range(10))
        after = np.mean([error(y, model.predict_details(rows), X) for rows in shuffled])
        assert own["mean"] == pytest.approx(after - before, rel=0.12)


def test_members_of_several_shapes_spread_by_their_shares():
    vary = {"hidden": [[2], [8], [8, 8]], "lr": [0.01, 0.03]}
    model = manyfit.EnsembleRegressor(recipe="plain", epochs=4, valid=0.3, vary=vary, keep="greedy").fit(*table(0, 500))
    shares = model.members_.share[model.members_.share > 0].to_numpy()
    assert len(set(shares)) > 1
    X = table(1, 200)[0]
    (curve,) = model.explain(X, features="a")["partial_dependence"]
    each = model.predict_details(X.assign(a=curve["values"][0]), per_member=True).per_member.mean(axis=1)
    assert curve["mean"][0][0] == pytest.approx(shares @ each, rel=1e-5)
    assert curve["std"][0][0] == pytest.approx(np.sqrt(np.cov(each, aweights=shares)), rel=1e-3)


def test_few_rows_of_each_group_do_not_shrink_an_importance():
    def data(seed, rows):
        a, noise = np.random.default_rng(seed).standard_normal((2, 60 * rows))
        return pd.DataFrame({"store": np.repeat(np.arange(60), rows), "a": a}), a + noise / 2

    model = regressor(*data(0, 40), per="store", members=1, hidden=[], lr=0.1, epochs=40)
    X, y = data(1, 2)
    explained = model.explain(X, y)
    swapped = root_mean_squared_error(y, model.predict(X.assign(a=X.a.to_numpy()[X.index ^ 1])))
    assert explained["score"] + explained["importance"][0]["mean"] == pytest.approx(swapped, rel=1e-4)
    assert "1 of the 119 rows cannot be" in " ".join(model.explain(X[1:], y[1:])["notes"])
    alone = model.explain(X[::2], y[::2])
    assert not alone["importance"]
    assert "two rows of one group" in " ".join(alone["notes"])


@pytest.mark.parametrize("epochs", [2, 150])
def test_it_says_when_members_are_overconfident_alone(epochs):
    (X, _), (new, _) = table(0, 40), table(1, 200)
    coin = np.random.default_rng(0).integers(0, 2, 240)
    model = manyfit.EnsembleClassifier(members=4, hidden=[32], epochs=epochs, valid=0, dropout=0, quiet=True)
    notes = model.fit(X, coin[:40]).explain(new, coin[40:], features="a")["notes"]
    assert any("overconfident" in note for note in notes) == (epochs > 2)


def test_a_column_moves_with_all_its_inputs():
    def data(seed):
        rng = np.random.default_rng(seed)
        day = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1500, 1500), "D")
        X = pd.DataFrame({"day": day, "gaps": np.where(rng.random(1500) < 0.3, np.nan, rng.random(1500))})
        return X, 2.0 * (X.day.dt.day_of_week >= 5) + 4 * X.gaps.isna()

    explained = regressor(*data(0)).explain(*data(1))
    own, curves = by_name(explained["importance"]), by_name(explained["partial_dependence"])
    assert own["gaps"]["mean"] + explained["score"] == pytest.approx(4 * np.sqrt(2 * 0.3 * 0.7), rel=0.06)
    assert own["day"]["mean"] + explained["score"] == pytest.approx(2 * np.sqrt(2 * 10 / 49), rel=0.06)
    assert curves["gaps"]["values"][-1] is None
    assert curves["gaps"]["mean"][0][-1] - curves["gaps"]["mean"][0][0] == pytest.approx(4, abs=0.2)
    weekend = pd.to_datetime(curves["day"]["values"]).day_of_week >= 5
    np.testing.assert_allclose(curves["day"]["mean"][0], 1.2 + 2 * weekend, atol=0.25)


def test_a_sample_is_seeded_and_keeps_a_rare_class():
    X, y = table(0, 4000)
    model = manyfit.EnsembleClassifier(**SMALL | {"epochs": 5}).fit(X, y > 6)
    X, y = table(1, 20_000)
    assert (y > 6).mean() < 0.02
    whole, *samples = (model.explain(X, y > 6, features="a", rows=rows, shuffles=2, seed=seed)
        for rows, seed in [(20_000, 0), (2000, 1), (2000, 1), (2000, 2)])  # fmt: skip
    assert samples[0] == samples[1] != samples[2]
    assert samples[0]["importance_rows"] == 2000
    assert "a sample was drawn" in samples[0]["notes"][-1]
    assert samples[0]["importance"][0]["mean"] == pytest.approx(whole["importance"][0]["mean"], rel=0.2)


def test_groups_are_shuffled_within_and_pooled(tmp_path):
    def data(seed):
        X, _ = table(seed, 900)
        slope, centre = X.colour.map(SHIFTS), X.colour.map({"blue": 0, "green": 0, "red": 1})
        return X[["b", "colour"]].assign(a=X.a + centre, y=slope * X.a + 10 * centre + 0.1 * X.step)

    manyfit.train(data(0), target="y", per="colour", **SMALL, valid=0.2).save(tmp_path / "model.safetensors")
    model, X = manyfit.load(tmp_path / "model.safetensors"), data(1)
    explained = model.explain(X)
    assert explained["score"] == pytest.approx(model.evaluate(X)["metrics"]["rmse"], rel=1e-5)
    assert [own["name"] for own in explained["importance"]] == ["a", "b"]
    shuffled = explained["score"] + explained["importance"][0]["mean"]
    assert shuffled == pytest.approx(np.sqrt(2 / 3 * (X.colour.map(SHIFTS) ** 2).mean()), rel=0.05)
    assert_curves_are_scikit_learns(model, X.drop(columns="y"), explained)
    assert model.baselines_["linear"]["rmse"] == pytest.approx(0.1 / np.sqrt(3), rel=0.15)
    with pytest.warns(manyfit.Notice, match="about 80% of these rows"):
        model.explain(data(0))
    with pytest.warns(manyfit.Notice, match="no members for the group 'pink'"):
        model.explain(X.replace("red", "pink"))


def test_a_series_is_shuffled_by_channel_and_by_stretch():
    X = np.random.default_rng(0).standard_normal((900, 32, 3))
    y = X[:, 30:, 1].sum(axis=1)
    model = manyfit.EnsembleRegressor(network="flatten dense(8)", members=2, recipe="plain", lr=0.01, epochs=15)
    explained = model.fit(X[:600], y[:600]).explain(X[600:], y[600:])
    assert {own["name"] for own in explained["importance"][:2]} == {"channel 2", "steps 31-32"}
    assert len(explained["importance"]) == 3 + 16
    assert explained["importance"][2]["mean"] < 0.1 * explained["importance"][1]["mean"]
    with pytest.raises(manyfit.InputError, match="needs the targets"):
        model.explain(X)


@pytest.mark.parametrize("rows", [300, 20_000])
def test_it_knows_the_rows_that_were_trained_on(rows, tmp_path):
    X, y = table(0, rows)
    regressor(X, y, epochs=1, members=1).save(tmp_path / "model.safetensors")
    model = manyfit.load(tmp_path / "model.safetensors")
    known = X.assign(**{model.targets_[0]: y})
    new = table(1, rows)[0].assign(**{model.targets_[0]: y})
    known.to_csv(tmp_path / "known.csv", index=False, float_format="%.6f")

    def fraction_in(data):
        with pytest.warns(manyfit.Notice, match="was trained on"):
            explained = model.explain(data, rows=10, shuffles=1)
        assert explained["trained_on"]
        return explained["trained_fraction"]

    assert fraction_in(known.sample(200, random_state=0)) == 1
    assert fraction_in(X) == 1
    assert fraction_in(tmp_path / "known.csv") > 0.98
    assert fraction_in(pd.concat([new, known])) == pytest.approx(0.5, abs=0.03)
    assert model.explain(new, rows=10, shuffles=1)["trained_on"] is False


def test_held_out_rows_and_twins_by_chance_are_not_taken_for_trained_ones():
    def coarse(seed):
        X, y = table(seed)
        return X.round({"a": 1, "b": 1, "step": 0, "unused": 0}), y.round()

    X, y = coarse(0)
    assert len(X.merge(coarse(1)[0])) > 100
    model = regressor(X, y, epochs=1, test=0.3)
    assert model.explain(*coarse(1), rows=10)["trained_on"] is False
    with pytest.warns(manyfit.Notice, match="about 7.% of these rows|about 69%"):
        model.explain(X, y, rows=10)


def test_the_command_gives_the_same_and_needs_no_targets(model, explained, command, tmp_path):
    X, y = table(1)
    model.save(tmp_path / "model.safetensors")
    X.assign(**{model.targets_[0]: y}).to_csv(tmp_path / "all.csv", index=False)
    X.to_csv(tmp_path / "new.csv", index=False)
    assert json.loads(command("explain", "model.safetensors", "all.csv", "--json", "--threads=1")) == explained
    blind = json.loads(command("explain", "model.safetensors", "new.csv", "--json", "--features=b,a"))
    assert blind["importance"] == []
    assert by_name(blind["partial_dependence"])["a"] == explained["partial_dependence"][0]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"features": "color"}, "colour"),
        ({"rows": 0}, "above 0"),
        ({"shuffles": 5000}, "from 1 to 1000"),
        ({"out": "plots.png"}, "End it with .html"),
    ],
)
def test_bad_options_are_refused(model, options, words):
    with pytest.raises(manyfit.InputError, match=words):
        model.explain(*table(1, 20), **options)
