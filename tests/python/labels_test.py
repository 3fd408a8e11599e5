"""A category or a class stays itself, whatever type or spelling it comes in."""

import datetime
import re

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


DIGITS = np.array([str(number) for number in range(12)])
TYPED_CLASSES = {
    "digits": DIGITS,
    "truth as text": np.array(["False", "True"]),
    "truth": np.array([False, True]),
    "float64": np.array([-1.0, 2.0, 10.0]),
    "float32": np.float32([0, 1]),
    "int64": np.array([-1, 2, 10]),
    "uint8": np.uint8([2, 10, 200]),
    "uint64": np.uint64([1, 2**63 + 1, 2**63 + 2]),
    "bytes": np.array([b"10", b"2", b"\xff"]),
    "dates": np.array(["2020-01-01", "2020-01-01 05:00"], "M8[ns]"),
    "intervals": np.asarray(pd.cut([-5, 1, 7, 20], [-np.inf, 0, 2.5, 10, 100])),
    "days": np.array([datetime.date(2020, 1, 1), datetime.date(2021, 6, 1)]),
    "durations": np.array([2, 10], "m8[h]"),
}


def rows_of(classes):
    """X tells y, with enough noise that it is not taken for a leak."""
    codes = np.arange(300) % len(classes)
    return np.eye(len(classes))[codes] + np.random.default_rng(0).uniform(0, 0.3, (300, len(classes))), classes[codes]


@pytest.mark.parametrize("classes", TYPED_CLASSES.values(), ids=TYPED_CLASSES)
def test_classes_keep_their_type_and_order(classes, tmp_path):
    X, y = rows_of(classes)
    model = EnsembleClassifier(**SMALL).fit(X, y)
    model.save(tmp_path / "m.safetensors")
    loaded = manyfit.load(tmp_path / "m.safetensors")
    assert loaded.classes_.dtype == y.dtype
    assert loaded.classes_.tolist() == model.classes_.tolist() == np.sort(classes).tolist()
    assert (loaded.predict(X) == y).all()
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize(
    ("name", "in_c"), [("digits", r"const char\*"), ("truth", "int"), ("float64", "double"), ("uint8", "long long")]
)
def test_exports_give_labels_of_the_same_type(name, in_c, tmp_path):
    X, y = rows_of(TYPED_CLASSES[name])
    model = EnsembleClassifier(**SMALL).fit(X, y)
    model.export(tmp_path / "m.h")
    assert re.search(rf"\n  {in_c} y;", (tmp_path / "m.h").read_text())
    model.export(tmp_path / "m.onnx")
    session = pytest.importorskip("onnxruntime").InferenceSession(tmp_path / "m.onnx")
    labels = session.run(["y"], {"x": X.astype(np.float32)})[0]
    assert repr(labels.tolist()) == repr(y.tolist())


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_every_way_to_a_model_keeps_the_type(frame, tmp_path):
    labels = np.array(["1", "2", "10"])[KIND].tolist()
    options = SMALL | {"task": "classification", "epochs": 1}
    X = {"a": np.random.default_rng(0).normal(size=300)}
    table = frame(X | {"y": labels})
    study = manyfit.Study(X, labels, **options)
    study.run([{"lr": 0.01}])
    parts = [manyfit.train(table, target="y", first_id=first, **options) for first in (0, 4)]
    swept = manyfit.sweep(X, table["y"], vary={"dropout": [0, 0.1]}, **options)
    for model in (parts[0], manyfit.merge(parts, table), study.finish(), swept):
        model.save(tmp_path / "m.safetensors")
        assert model.classes_.tolist() == manyfit.load(tmp_path / "m.safetensors").classes_.tolist() == ["1", "10", "2"]


@pytest.mark.parametrize("name", ["digits", "int64", "float64"])
def test_a_warm_start_has_all_the_classes_of_its_model(name, tmp_path):
    classes = TYPED_CLASSES[name]
    X, y = rows_of(classes)
    first = EnsembleClassifier(**SMALL).fit(X, y)
    first.save(tmp_path / "m.safetensors")
    model = EnsembleClassifier(init=tmp_path / "m.safetensors", recipe="plain", epochs=1, lr=1e-5)
    model.fit(X[y != classes[0]], y[y != classes[0]])
    np.testing.assert_array_equal(model.classes_, first.classes_, strict=True)
    assert (model.predict(X) == y).all()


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
