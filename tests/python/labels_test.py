"""A category or a class stays itself, whatever type or spelling it comes in."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import manyfit
from common import SMALL
from manyfit import EnsembleClassifier, EnsembleRegressor

KIND = np.arange(300) % 3
IDS = 2**60 + KIND
WITH_GAP = [None, *IDS[1:].tolist()]


@pytest.mark.parametrize(
    "X",
    [
        IDS[:, None],
        pd.DataFrame({"c1": IDS}),
        pd.DataFrame({"c1": pd.array(WITH_GAP, "Int64")}),
        pl.DataFrame({"c1": WITH_GAP}),
        pa.table({"c1": WITH_GAP}),
        {"c1": WITH_GAP},
    ],
    ids=["array", "pandas", "nullable", "polars", "arrow", "dict"],
)
def test_long_integers_are_distinct_categories(X):
    model = EnsembleRegressor(**SMALL, categorical=[0]).fit(X, KIND)
    assert model.score(X, KIND) > 0.95
    np.testing.assert_array_equal(model.predict({"c1": IDS.astype(str)}), model.predict(IDS[:, None]))


@pytest.mark.parametrize(
    "labels",
    [
        IDS,
        np.array(["1", "2", "10"])[KIND],
        np.array(["2020-01-01", "2020-01-01 05:00", "2021-06-01"], "M8[ns]")[KIND],
        np.array([1, 2, 30], "m8[h]")[KIND],
    ],
    ids=["long", "digits", "dates", "durations"],
)
def test_classes_are_known_again_after_load(labels, line, tmp_path):
    X = pd.DataFrame({"a": KIND + 0.1 * line[0][:, 0]})
    model = EnsembleClassifier(**SMALL).fit(X, labels)
    model.save(tmp_path / "m.safetensors")
    for own in (model, manyfit.load(tmp_path / "m.safetensors")):
        assert own.score(X, labels) == own.evaluate(X, labels)["metrics"]["accuracy"] > 0.95
        assert own.evaluate(X.assign(y=labels)) == own.evaluate(X, labels)


def test_a_class_that_training_never_saw_scores_as_wrong(line):
    X, labels = line[0], np.where(line[1] > 0, "a,b", "c")
    model = EnsembleClassifier(**SMALL, class_weight={"a,b": 2}).fit(X, labels)
    assert model.score(X, ["d"] * 300) == 0
    assert model.score(X, labels, sample_weight=model.predict(X) == labels) == 1


def test_padded_cells_are_those_of_the_file(tmp_path):
    rows = [
        f"{row % 7}, {['red', 'blue', '?'][row % 3]}, {'yes' if row % 7 > 2 and row % 3 else 'no'}\n"
        for row in range(300)
    ]
    path = tmp_path / "t.csv"
    path.write_text("size,colour,label\n" + "".join(rows))
    model, frame = manyfit.train(path, target="label", **SMALL), pd.read_csv(path)
    np.testing.assert_array_equal(model.predict_proba(frame), model.predict_proba(path))
    assert model.score(frame, frame["label"]) == model.evaluate(path)["metrics"]["accuracy"] > 0.9


@pytest.mark.parametrize("kind", [np.float32, "category"])
def test_float32_categories_keep_their_spelling(kind, tmp_path):
    X = pd.DataFrame({"d": np.float32([0.1, 0.2, 0.3])[KIND]}).astype(kind)
    model = EnsembleRegressor(**SMALL, categorical=["d"]).fit(X, KIND)
    X.to_csv(tmp_path / "t.csv", index=False)
    for same in (tmp_path / "t.csv", X.astype(np.float64), {"d": np.array(["0.1", "0.2", "0.3"])[KIND]}):
        np.testing.assert_array_equal(model.predict(same), model.predict(X))
    model.export(tmp_path / "m.h")
    assert all(f'"{spelling}"' in (tmp_path / "m.h").read_text() for spelling in ("0.1", "0.10000000149011612"))
