"""Which column is which: masks, pandas' numbers for names, and the order of the targets."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import manyfit
from common import SMALL
from manyfit import EnsembleClassifier, EnsembleRegressor, InputError


def roles(model):
    return {column["name"]: column["role"] for column in model.inspect()["columns"]}


def ignored(model):
    return [name for name, role in roles(model).items() if role == "ignored"]


@pytest.fixture
def abc(line):
    return pd.DataFrame(line[0], columns=list("abc"))


def test_a_mask_chooses_columns(abc, line, tmp_path):
    X = abc.assign(c=np.arange(300) % 3)
    model = EnsembleRegressor(**SMALL, ignore=[False, True, False], categorical=X.columns == "c").fit(X, line[1])
    assert ignored(model) == ["b"]
    assert [column["type"] for column in model.inspect()["columns"][:3]] == ["number", "number", "category"]
    X.to_csv(tmp_path / "t.csv", index=False)
    assert ignored(manyfit.train(tmp_path / "t.csv", line[1], **SMALL, ignore=[False, False, True])) == ["c"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ignore": [True, False]}, "mask of 2 values, and X has 3"),
        ({"ignore": [True, 2]}, "truth value for every column"),
        ({"group": np.arange(300) % 9}, "group takes a column's name"),
        ({"bootstrap": "no"}, "bootstrap takes True or False, not 'no'"),
    ],
)
def test_an_option_of_the_wrong_kind_is_named(options, message, line):
    with pytest.raises(InputError, match=message):
        EnsembleRegressor(**SMALL, **options).fit(*line)


@pytest.mark.parametrize("ignore", ["a,b", ["a,b"]])
def test_a_name_with_a_comma_is_one_column(ignore, abc, line):
    X = abc.assign(**{"a,b": [["any", "thing"]] * 300})
    assert ignored(EnsembleRegressor(**SMALL, ignore=ignore).fit(X, line[1])) == ["a,b"]


@pytest.mark.parametrize("labels", [["u", "v"], [0, 1], [1, 0], [5, 3], ["a", "v"]])
def test_targets_go_by_name(labels, abc):
    Y = pd.DataFrame(np.c_[abc["a"] + abc["c"], 5 * (abc["b"] - abc["c"])], columns=labels)
    swapped = Y[labels[::-1]]
    model = EnsembleRegressor(**SMALL, valid=(abc, swapped)).fit(abc, Y)
    assert model.metrics_["valid"]["r2"] > 0.9
    assert model.evaluate(abc, swapped) == model.evaluate(abc, Y)
    assert model.score(abc, swapped) == model.score(abc, Y.to_numpy()) > 0.9


def test_labels_go_by_name_and_others_are_refused(abc):
    Y = abc[["a", "b"]].set_axis(["u", "v"], axis=1) > 0
    model = EnsembleClassifier(**SMALL).fit(abc, Y)
    assert model.score(abc, Y[["v", "u"]]) == model.score(abc, Y) > 0.9
    with pytest.raises(InputError, match=r"targets are \['u', 'v'\]"):
        model.evaluate(abc, Y.set_axis(["v", "w"], axis=1))


@pytest.mark.parametrize("labels", [[0, 1, 2], [1, 2, 3], [2, 0, 1]])
def test_numbered_columns_go_by_their_numbers(labels, line, tmp_path):
    X, y = pd.DataFrame(line[0], columns=labels), line[1]
    EnsembleRegressor(**SMALL, valid=(X[labels[::-1]], y)).fit(X, y).save(tmp_path / "m.safetensors")
    model = manyfit.load(tmp_path / "m.safetensors")
    assert model.metrics_["valid"]["r2"] > 0.9
    for same in (X[labels[::-1]], X[sorted(labels)], line[0]):
        np.testing.assert_array_equal(model.predict(same), model.predict(X))
    with pytest.warns(manyfit.Notice, match="taken by position"):
        model.predict(X.set_axis([7, 8, 9], axis=1))


def test_an_option_takes_a_columns_own_number(line):
    X = pd.DataFrame(line[0], columns=[1, 2, 3])
    assert ignored(EnsembleRegressor(**SMALL, ignore=[1]).fit(X, line[1])) == ["1"]
    with pytest.raises(InputError, match=r"labelled \[1, 2, 3\]"):
        EnsembleRegressor(**SMALL, ignore=[0]).fit(X, line[1])


def test_a_model_of_a_file_without_a_header_takes_frames(abc, line, tmp_path, command):
    X, y = line
    np.savetxt(tmp_path / "t.csv", np.c_[y, X], delimiter=",")
    command("train", "t.csv", "--target=c1", "--epochs=2", "--hidden=4", "--out=m.safetensors")
    model, read = manyfit.load(tmp_path / "m.safetensors"), pd.read_csv(tmp_path / "t.csv", header=None)
    for same in (abc, pd.DataFrame(X), read, read[[3, 1, 2]]):
        np.testing.assert_allclose(model.predict(same), model.predict(X), atol=1e-6)


def test_a_feature_may_be_called_sample_weight(abc, line, tmp_path):
    X = abc.rename(columns={"a": "sample_weight"})
    EnsembleRegressor(**SMALL).fit(X, line[1], sample_weight=np.arange(300) % 2 + 1).save(tmp_path / "m.safetensors")
    model = manyfit.load(tmp_path / "m.safetensors")
    assert list(model.feature_names_in_) == list(X.columns)
    assert model.evaluate(X, line[1])["metrics"]["r2"] == pytest.approx(model.score(X, line[1]))


@pytest.mark.parametrize("wrap", [lambda table: table, pl.from_arrow], ids=["arrow", "polars"])
def test_pandas_unnamed_index_is_no_column(wrap, abc):
    shuffled = abc.sample(frac=1, random_state=0)
    model = manyfit.train(wrap(pa.Table.from_pandas(shuffled)), target="c", **SMALL)
    assert list(roles(model)) == ["a", "b", "c"]


def test_records_are_a_table(houses):
    model = manyfit.train(houses, target="price", **SMALL)
    np.testing.assert_array_equal(model.predict(houses.to_dict("records")), model.predict(houses))


def test_advice_is_in_pythons_terms(abc, line, tmp_path):
    with pytest.raises(InputError, match=r"train\(X, target='c'\)"):
        EnsembleRegressor(**SMALL).fit(abc, "c")
    parts = [EnsembleRegressor(**SMALL, first_id=first).fit(*line) for first in (0, 4)]
    with pytest.raises(InputError, match=r"Save the model first, with model.save"):
        parts[0].export(tmp_path / "m.ipynb")
    with pytest.raises(InputError, match=r"^interval adds outputs"):
        parts[0].export(tmp_path / "m.npz", interval=0.9)
    with pytest.raises(InputError, match="'⟦lr⟧'"):
        manyfit.train({"⟦lr⟧": [1.0, 2.0]}, target="y")
    (tmp_path / "t.csv").write_text("it's,y\n" + "".join(f"{row}.5,2\n" for row in range(60)) + "oops,3\n")
    with pytest.raises(InputError, match='ignore="it\'s"'):
        manyfit.train(tmp_path / "t.csv", target="y")
    with pytest.warns(manyfit.Notice, match=r"merge\(models, X, y\)"):
        manyfit.merge(parts)
    with pytest.raises(InputError, match=r"^X is not the table"):
        manyfit.merge(parts, 2 * line[0], line[1])
