import copy
import inspect
import re

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold

import manyfit
from common import SMALL
from manyfit import EnsembleClassifier, EnsembleRegressor, InputError


def test_every_flag_of_the_table_is_a_documented_parameter(command):
    flags = {flag.replace("-", "_") for flag in re.findall(r"--([a-z0-9-]+)", command("sweep", "--help"))}
    parameters = set(inspect.signature(EnsembleRegressor).parameters)
    assert {"members", "batch_size", "vary", "checkpoint_every", "quiet"} < parameters
    assert parameters - flags == {"row_sets"}
    assert parameters == set(EnsembleClassifier().get_params())
    assert all(f"\n    {name} : " in EnsembleRegressor.__doc__ for name in parameters)
    assert "--" not in EnsembleRegressor.__doc__.replace("-" * 10, "")


@pytest.mark.parametrize(("wrong", "right"), [("epoch", "epochs"), ("random_state", "seed")])
def test_an_unknown_name_gets_the_right_one(wrong, right, line):
    with pytest.raises(TypeError, match=f"'{wrong}'. Did you mean '{right}'"):
        EnsembleRegressor(**{wrong: 1})
    with pytest.raises(TypeError, match=f"Did you mean '{right}'"):
        manyfit.train(*line, **{wrong: 1})


def test_members_take_lists_in_turn(line):
    options = {"lr": np.array([0.01, 0.02]), "hidden": [[4], (8, 8), []], "activation": ("relu", "tanh"), "members": 6}
    members = EnsembleRegressor(**SMALL | options).fit(*line).members_
    assert list(members["lr"]) == [0.01, 0.02] * 3
    assert list(members["hidden"]) == [(4,), (8, 8), ()] * 2
    assert list(members["activation"]) == ["relu", "tanh"] * 3


def test_a_model_from_several_devices_predicts(line):
    several = EnsembleRegressor(**SMALL, devices=["cpu:0", "cpu:1"]).fit(*line)
    assert several.inspect()["devices"] == ["cpu:0", "cpu:1"]
    np.testing.assert_array_equal(several.predict(line[0]), EnsembleRegressor(**SMALL).fit(*line).predict(line[0]))


def test_the_commands_spelling_works_too(line):
    members = EnsembleRegressor(**SMALL | {"hidden": "4/8,8"}).fit(*line).members_
    assert list(members["hidden"]) == [(4,), (8, 8)] * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 0}, "^batch_size must be 1 or more, not 0"),
        ({"epochs": 2.5}, "^epochs takes a whole number, not '2.5'"),
        ({"activation": "rellu"}, "^activation .*relu"),
        ({"members": [1, 2]}, r"^members cannot be \[1, 2\]. It takes: int"),
        ({"valid": True}, "^valid cannot be True. It takes: float, path"),
        ({"bootstrap": 2}, "^bootstrap cannot be 2. It takes: bool"),
        ({"valid": np.ones((5, 3))}, "lacks the column 'y'.*'c3'.$"),
        ({"row_sets": 5}, "splitter such as KFold"),
        ({"row_sets": GroupKFold()}, r"GroupKFold\(...\).split\(X, y, groups\)"),
        ({"row_sets": iter([])}, "used up"),
        ({"oof": "unused.csv"}, "Add folds=5"),
        ({"loss": "cross-entropy"}, "^loss='cross-entropy' is for classification"),
        ({"ignore": [3]}, "count from 0 to 2"),
        ({"vary": ["lr"]}, "^vary takes a dict"),
        ({"row_sets": [([-1], [0])]}, "row numbers from 0"),
        ({"valid": (np.ones((5, 2)), np.ones(5))}, "2 columns without names, and X has 3"),
    ],
)
def test_a_bad_value_is_named_in_pythons_terms(options, message, line):
    with pytest.raises(InputError, match=message) as caught:
        EnsembleRegressor(**SMALL | options).fit(*line)
    assert isinstance(caught.value, ValueError)


def test_a_diverged_member_is_a_warning_at_the_callers_line(line):
    with pytest.warns(manyfit.Notice, match="diverged") as heard:
        model = EnsembleRegressor(**SMALL | {"optimizer": "sgd", "lr": [0.01, 0.01, 1e6, 0.01]}).fit(*line)
    assert heard[0].filename == __file__
    assert list(model.members_["status"]) == ["finished", "finished", "diverged", "finished"]
    assert list(model.predict_details(line[0], per_member=True).member_ids) == [0, 1, 3]


def test_a_warning_can_be_made_an_error(line):
    with pytest.raises(manyfit.Notice, match="diverged"):
        EnsembleRegressor(**SMALL | {"optimizer": "sgd", "lr": [0.01, 1e6]}).fit(*line)


def test_held_out_rows_come_as_tables(line, houses):
    X, y = line
    model = EnsembleRegressor(**SMALL, valid=(X[200:250], y[200:250]), test=(X[250:], y[250:])).fit(X[:200], y[:200])
    assert model.metrics_["test"]["r2"] == pytest.approx(model.score(X[250:], y[250:]))
    np.testing.assert_allclose(model.out_of_fold().mean, model.predict(X[200:250]), atol=1e-5)

    model = manyfit.train(houses[:700], target="garden", test=houses[700:], **SMALL)
    assert model.metrics_["test"]["accuracy"] == model.score(houses[700:], houses["garden"][700:])


@pytest.mark.parametrize(
    "form", [lambda splits: splits, iter, lambda splits: (own for own in splits), lambda _: KFold(2)]
)
def test_row_sets_serve_every_fit(form, line):
    splits = list(KFold(2).split(line[0]))
    expected = EnsembleRegressor(**SMALL, row_sets=splits).fit(*line).metrics_["valid"]
    for reuse in (clone, copy.deepcopy, lambda model: model.fit(*line)):
        model = EnsembleRegressor(**SMALL, row_sets=form(splits))
        assert reuse(model).fit(*line).metrics_["valid"] == model.fit(*line).metrics_["valid"] == expected
    assert manyfit.train(*line, **SMALL, row_sets=form(splits)).fit(*line).metrics_["valid"] == expected


def test_one_generator_serves_several_models(line):
    options = SMALL | {"row_sets": KFold(2).split(line[0])}
    assert manyfit.train(*line, **options).metrics_["valid"] == manyfit.train(*line, **options).metrics_["valid"]


def test_a_splitter_sees_the_target(houses):
    options = SMALL | {"target": "kind", "epochs": 1}
    splits = list(StratifiedKFold(2).split(houses, houses["kind"]))
    expected = manyfit.train(houses, **options, row_sets=splits).metrics_["valid"]
    assert manyfit.train(houses, **options, row_sets=StratifiedKFold(2)).metrics_["valid"] == expected


def test_row_sets_come_from_a_splitter(line):
    splits = list(KFold(4).split(line[0]))
    model = EnsembleRegressor(**SMALL, row_sets=splits).fit(*line)
    each = model.predict_details(line[0], per_member=True).per_member
    for member, (_, valid) in enumerate(splits):
        np.testing.assert_allclose(model.out_of_fold().mean[valid], each[member, valid], atol=1e-5)


def test_columns_go_by_position_too(line):
    X, y = line
    X = np.column_stack([X, np.arange(300) % 3])
    model = EnsembleRegressor(**SMALL, ignore=0, categorical=[-1]).fit(X, y, sample_weight=2)
    columns = model.inspect()["columns"]
    assert (columns[0]["role"], columns[3]["type"]) == ("ignored", "category")
    np.testing.assert_array_equal(model.predict(X), model.predict(X[:, 1:]))


def test_class_weights_come_as_a_dict(line):
    X, y = line[0][:, :1], line[1] > 0
    usual, weighted = (EnsembleClassifier(**SMALL, class_weight=w).fit(X, y) for w in (None, {True: 20, False: 1}))
    assert weighted.predict(X).mean() > usual.predict(X).mean() + 0.2


def test_the_recipe_decides_on_a_refit_unless_told(line):
    for refit, expected in ((None, True), (False, False)):
        model = EnsembleRegressor(members=2, hidden=[4], epochs=2, time_order=True, refit=refit).fit(*line)
        assert list(model.members_["refitted"]) == [expected] * 2
    assert EnsembleRegressor().refit is None


def test_a_pickle_from_before_an_option_existed_gets_its_default():
    state = EnsembleRegressor(members=3).__getstate__()
    model = EnsembleRegressor.__new__(EnsembleRegressor)
    model.__setstate__({name: value for name, value in state.items() if name != "refit"})
    assert model.get_params() == EnsembleRegressor(members=3).get_params()


def test_the_advice_on_a_doubtful_file_is_in_pythons_terms(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("a;y\n" + "1.234;1\n2.345;2\n" * 10)
    with pytest.raises(InputError, match="parse the table with pandas"):
        manyfit.train(path, target="y", **SMALL)


def test_the_advice_on_a_word_among_numbers_is_a_whole_sentence(tmp_path):
    path = tmp_path / "word.csv"
    path.write_text("a,y\n" + "".join(f"{row}.5,{row}\n" for row in range(200)) + "oops,1\n")
    with pytest.raises(InputError, match=r"make it NaN in the array or data frame if .*; or give categorical='a'"):
        manyfit.train(path, target="y", **SMALL)


def test_the_advice_on_an_absurd_cell_is_in_pythons_terms(line):
    X = line[0].copy()
    X[3, 0] = -9999
    with pytest.warns(manyfit.Notice, match="make it NaN"):
        EnsembleRegressor(**SMALL).fit(X, line[1])
