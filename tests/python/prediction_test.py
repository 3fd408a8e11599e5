import io

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, root_mean_squared_error

import manyfit
from common import HOUSES, SMALL
from manyfit import EnsembleClassifier, EnsembleRegressor, InputError


@pytest.fixture
def csv_of(command, tmp_path):
    """What the command predicts with this model."""

    def predict(model):
        model.save(tmp_path / "model.safetensors")
        flags = ["--interval=0.8", "--uncertainty", "--per-member"]
        return pd.read_csv(io.StringIO(command("predict", "model.safetensors", HOUSES, *flags)))

    return predict


def test_a_regressions_details_are_the_commands(houses, csv_of):
    model = manyfit.train(houses, target="price", loss="quantile", quantiles=[0.2, 0.9], calibration=0.2, **SMALL)
    details, csv = model.predict_details(houses, interval=0.8, per_member=True), csv_of(model)
    columns = {"price": details.mean, "price_std": details.std}
    columns |= {"price_std_model": details.std_model, "price_std_noise": details.std_noise}
    columns |= {"price_lower": details.lower, "price_upper": details.upper}
    columns |= {f"price_q{level}": details.quantiles[:, i] for i, level in enumerate(details.quantile_levels)}
    columns |= {f"price_m{member}": details.per_member[i] for i, member in enumerate(details.member_ids)}
    pd.testing.assert_frame_equal(pd.DataFrame(columns), csv, check_like=True, check_dtype=False, rtol=1e-6)
    np.testing.assert_array_equal(model.predict(houses, return_std=True), (details.mean, details.std))
    assert details.label is None


def test_a_classifications_details_are_the_commands(houses, csv_of):
    model = manyfit.train(houses, target="kind", calibration=0.2, **SMALL)
    details, csv = model.predict_details(houses, interval=0.8, per_member=True), csv_of(model)
    assert list(details.label) == list(csv["kind"])
    assert ["|".join(model.classes_[row]) for row in details.in_set] == list(csv["kind_set"])
    for name, values in [("p", details.mean), ("m3_p", details.per_member[3])]:
        np.testing.assert_allclose(values, csv[[f"kind_{name}_{kind}" for kind in model.classes_]], atol=1e-6)
    np.testing.assert_allclose(details.entropy, csv["kind_entropy"], atol=1e-6)
    np.testing.assert_allclose(details.mutual_information, csv["kind_mutual_information"], atol=1e-6)
    assert details.std is None


def test_several_targets_get_an_axis(line):
    X, y = line
    Y = np.column_stack([y, 100 - 3 * X[:, 0] ** 2])
    details = EnsembleRegressor(**SMALL, calibration=0.2).fit(X, Y).predict_details(X, interval=0.9, per_member=True)
    assert details.mean.shape == details.upper.shape == (300, 2)
    np.testing.assert_allclose(details.per_member.mean(axis=0), details.mean, atol=1e-4)
    assert (((details.lower < Y) & (details.upper > Y)).mean(axis=0) > 0.8).all()


def test_several_labels_keep_their_own_classes(line):
    X = line[0]
    Y = pd.DataFrame({"side": np.where(X[:, 0] > 0, "right", "left"), "level": np.where(X[:, 1] > 0, 10, 9)})
    model = EnsembleClassifier(**SMALL).fit(X, Y)
    assert [list(classes) for classes in model.classes_] == [["left", "right"], [9, 10]]
    assert (model.predict(X) == Y).mean().min() > 0.95
    assert [each.shape for each in model.predict_proba(X)] == [(300, 2)] * 2


@pytest.mark.parametrize("kind", [EnsembleRegressor, EnsembleClassifier])
def test_no_rows_give_no_predictions(kind, line):
    model = kind(**SMALL, calibration=0.2).fit(line[0], line[1] > 0)
    assert model.predict(line[0][:0]).shape == (0,)
    assert model.predict_details(line[0][:0], interval=0.9, per_member=True).per_member.shape[:2] == (4, 0)


def test_out_of_fold_predictions_give_the_validation_scores(line):
    X, y = line
    model = EnsembleRegressor(**SMALL, folds=4).fit(X, y)
    assert root_mean_squared_error(y, model.out_of_fold().mean) == pytest.approx(model.metrics_["valid"]["rmse"])
    model = EnsembleClassifier(**SMALL, folds=4).fit(X, y > 0)
    assert log_loss(y > 0, model.out_of_fold().mean) == pytest.approx(model.metrics_["valid"]["log_loss"], rel=1e-5)


def test_rows_that_no_member_validated_on_are_empty(line):
    held_out = EnsembleClassifier(**SMALL, valid=0.2).fit(line[0], line[1] > 0).out_of_fold()
    assert [label is None for label in held_out.label] == list(np.isnan(held_out.entropy))
    assert np.isnan(held_out.entropy).sum() == 240


def test_what_needs_held_out_rows_says_so(line):
    model = EnsembleRegressor(**SMALL).fit(*line)
    with pytest.raises(InputError, match="validation rows"):
        model.out_of_fold()
    with pytest.raises(InputError, match="calibration"):
        model.predict_details(line[0], interval=0.9)


def test_evaluate_takes_the_targets_in_any_way(houses):
    model = manyfit.train(houses, target="price", **SMALL)
    rmse = root_mean_squared_error(houses["price"], model.predict(houses))
    for arguments in [(houses,), (HOUSES,), (houses, houses["price"]), (houses.iloc[:, :-1], list(houses["price"]))]:
        scores = model.evaluate(*arguments)
        assert scores["metrics"]["rmse"] == pytest.approx(rmse, rel=1e-5)
        assert len(scores["members"]) == 4


def test_curves_end_at_the_members_losses(line):
    model = EnsembleRegressor(**SMALL, valid=0.2, patience=20).fit(*line)
    curves = model.curves_
    assert list(curves["epoch"]) == [*range(1, 21)] * 4
    np.testing.assert_allclose(curves.groupby("id")["valid_loss"].min(), model.members_["valid_loss"], rtol=1e-6)


def test_logits_and_the_place_of_a_member_that_diverged(houses):
    with pytest.warns(match="diverged"):
        model = manyfit.train(
            houses, target="kind", **SMALL | {"members": 3, "optimizer": "sgd", "lr": [0.01, 1e30, 0.01]}
        )
    usual = model.predict_details(houses, per_member=True)
    found = model.predict_details(houses, per_member=True, logits=True, all_members=True)
    assert (list(usual.member_ids), list(found.member_ids)) == ([0, 2], [0, 1, 2])
    assert np.isnan(found.per_member[1]).all()
    odds = np.exp(found.per_member[[0, 2]])
    np.testing.assert_allclose(odds / odds.sum(-1, keepdims=True), usual.per_member, atol=1e-6)
    with pytest.raises(InputError, match="per_member=True"):
        model.predict_details(houses, logits=True)
