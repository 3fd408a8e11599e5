import datetime
import tracemalloc
import weakref
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest

import manyfit
from common import SMALL
from manyfit import EnsembleClassifier, EnsembleRegressor, InputError


@pytest.fixture
def frame():
    """Every kind of column, each with missing values."""
    rng = np.random.default_rng(1)
    rows = 200
    frame = pd.DataFrame(
        {
            "size": rng.standard_normal(rows).round(3),
            "count": pd.array(rng.integers(0, 50, rows), "Int64"),
            "colour": rng.choice(["red", "grün", "blue"], rows),
            "grade": pd.Categorical(rng.choice(["a", "b"], rows), ["b", "never", "a"]),
            "member": pd.array(rng.random(rows) < 0.5, "boolean"),
            "when": pd.Timestamp("2024-01-01", tz="Europe/Berlin") + pd.to_timedelta(rng.integers(0, 9000, rows), "h"),
            "waited": pd.to_timedelta(rng.integers(0, 10**6, rows), "s"),
        }
    )
    y = (frame["size"] + (frame["colour"] == "red") + frame["when"].dt.month / 6).round(3)
    return frame.mask(rng.random(frame.shape) < 0.05).assign(y=y)


def parquet(frame, folder):
    frame.to_parquet(folder / "t.parquet")
    return pyarrow.parquet.read_table(folder / "t.parquet")


def in_chunks(frame, _):
    table = pa.Table.from_pandas(frame)
    return pa.concat_tables([table[:77], table[77:]])


LIBRARIES = {
    "pandas": lambda frame, _: frame,
    "objects": lambda frame, _: frame.astype(object),
    "pandas on arrow": lambda frame, _: pa.Table.from_pandas(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda frame, _: pl.from_pandas(frame),
    "lazy polars": lambda frame, _: pl.from_pandas(frame).lazy(),
    "arrow": in_chunks,
    "record batch": lambda frame, _: pa.RecordBatch.from_pandas(frame),
    "parquet": parquet,
    "dict": lambda frame, _: frame.to_dict("list"),
}


@pytest.mark.parametrize("library", LIBRARIES)
def test_every_library_gives_the_model_that_the_csv_file_gives(library, frame, tmp_path):
    frame.to_csv(tmp_path / "t.csv", index=False)
    with pytest.warns(manyfit.Notice, match="'waited'"):
        expected = manyfit.train(tmp_path / "t.csv", target="y", **SMALL)
    table = LIBRARIES[library](frame, tmp_path)
    model = manyfit.train(table, target="y", **SMALL)

    columns = model.inspect()["columns"]
    assert [column["type"] for column in columns] == [*["number"] * 2, *["category"] * 3, "date", *["number"] * 2]
    assert [column["missing"] for column in columns] == list(frame.isna().sum())
    np.testing.assert_array_equal(model.predict(table), expected.predict(frame))
    assert model.score(table, frame["y"]) > 0.9


@pytest.mark.parametrize("series", [pd.Series, pl.Series, pa.array, list])
def test_y_comes_from_any_library(series, line):
    X, y = line
    labels = np.where(y > 0, "up", "down")
    assert EnsembleClassifier(**SMALL).fit(X, series(labels.tolist())).score(X, labels) > 0.95
    assert EnsembleRegressor(**SMALL).fit(X, series(y.tolist())).score(X, y) > 0.95


def test_plain_python_values_keep_their_kinds():
    days = range(60)
    table = {
        "day": [datetime.date(2024, 1, 1) + datetime.timedelta(day) for day in days],
        "clock": [datetime.time(day % 24) for day in days],
        "money": [Decimal(day) / 4 for day in days],
        "month": pd.Series(pd.period_range("2020-01", periods=60, freq="M")),
        "code": pd.Categorical([day % 3 for day in days]),
    }
    model = EnsembleRegressor(**SMALL).fit(table, np.sin(days))
    columns = model.inspect()["columns"]
    assert [column["type"] for column in columns[:5]] == ["date", "date", "number", "date", "category"]
    assert columns[2]["mean"] == 7.375


def test_rows_of_mixed_values_keep_their_numbers():
    rows = [[row / 10, "ab"[row % 2]] for row in range(50)]
    model = EnsembleRegressor(**SMALL).fit(rows, np.sin(range(50)))
    assert [column["type"] for column in model.inspect()["columns"]] == ["number", "category", "number"]


def test_columns_are_matched_by_name(houses):
    X = houses.drop(columns="price")
    model = EnsembleRegressor(**SMALL).fit(X, houses["price"])
    assert list(model.feature_names_in_) == list(X.columns)
    assert model.targets_ == ["price"]
    others = houses.iloc[:, ::-1].assign(tags=[["a", "list"]] * len(houses))
    np.testing.assert_array_equal(model.predict(others), model.predict(X))
    np.testing.assert_array_equal(model.predict(X.to_numpy()), model.predict(X))
    with pytest.raises(InputError, match="lacks the column 'rooms'"):
        model.predict(X.drop(columns="rooms"))
    with pytest.warns(manyfit.Notice, match="district"):
        model.predict(X.assign(district="Atlantis"))


def test_a_model_of_an_array_takes_a_frame_by_position(line):
    model = EnsembleRegressor(**SMALL).fit(*line)
    assert not hasattr(model, "feature_names_in_")
    np.testing.assert_array_equal(model.predict(pd.DataFrame(line[0], columns=list("abc"))), model.predict(line[0]))


def test_a_feature_may_be_called_y(line):
    X = pd.DataFrame(line[0], columns=list("xyz"))
    assert EnsembleRegressor(**SMALL).fit(X, line[1]).score(X, line[1]) > 0.97


LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "backwards": lambda X: X[::-1].copy()[::-1],
    "float64": lambda X: X.astype(np.float64),
    "big-endian": lambda X: X.astype(">f4"),
    "packed records": lambda X: np.rec.fromarrays([np.zeros(len(X), "i1"), *X.T], names="pad,c1,c2,c3")[
        ["c1", "c2", "c3"]
    ],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_layout_in_memory_makes_no_difference(layout, line):
    X, y = line
    other = LAYOUTS[layout](X)
    expected = EnsembleRegressor(**SMALL).fit(X, y).predict(X)
    np.testing.assert_array_equal(EnsembleRegressor(**SMALL).fit(other, y).predict(other), expected)


def test_masked_values_are_missing(line):
    X, y = line
    model = EnsembleRegressor(**SMALL).fit(np.ma.masked_greater(X, 2), y)
    assert [column["missing"] for column in model.inspect()["columns"][:3]] == list((X > 2).sum(axis=0))


@pytest.mark.parametrize("wrap", [lambda X: X, lambda X: pd.DataFrame(X, copy=False)], ids=["array", "frame"])
def test_float32_is_not_copied(wrap):
    X = np.random.default_rng(0).standard_normal((20_000, 50), np.float32)
    y, table = X[:, 0] + X[:, 1], wrap(X)
    X.flags.writeable = False
    tracemalloc.start()
    EnsembleRegressor(**SMALL | {"epochs": 0}).fit(table, y).predict(table)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < X.nbytes / 8


def test_a_model_does_not_keep_the_array(line):
    X = line[0].copy()
    model, still_there = EnsembleRegressor(**SMALL).fit(X, line[1]), weakref.ref(X)
    model.predict(X)
    del X
    assert still_there() is None


def test_the_library_reads_the_array_itself(line):
    """tracemalloc does not see C++, but a change after the table is made shows that it holds no copy."""
    from manyfit import _core
    from manyfit._tables import Inputs

    X, y = line
    model = EnsembleRegressor(**SMALL).fit(X, y)
    table = Inputs(X).to_table(["c1", "c2", "c3"], bool)
    X *= -1
    np.testing.assert_array_equal(
        model._model.predict(table, _core.Options(), None, False, False, False, None, print)["mean"], model.predict(X)
    )


@pytest.mark.parametrize("kind", [EnsembleRegressor, EnsembleClassifier])
def test_rows_without_a_target_are_left_out(kind, line):
    y = np.where(np.arange(300) < 10, np.nan, line[1] > 0)
    with pytest.warns(manyfit.Notice, match="Left out 10 rows"):
        assert kind(**SMALL).fit(line[0], y).inspect()["rows"] == 290


@pytest.mark.parametrize(
    ("X", "y", "error", "message"),
    [
        (np.ones((5, 2)), np.arange(4), InputError, "X has 5 rows, and y has 4"),
        (np.ones(5), np.arange(5), ValueError, "Reshape your data"),
        (np.array([[1.0], [np.inf], [2.0]]), np.arange(3), InputError, "inf in column 'c1'.*make it NaN"),
        (pd.DataFrame(np.eye(2), columns=["a", "a"]), np.arange(2), InputError, "Two columns are called 'a'"),
        ({"a": [1, 2], "b": [1]}, np.arange(2), InputError, "'b' has 1 row"),
        (pd.DataFrame({"a": [[1], [2, 3]]}), np.arange(2), TypeError, "'a' holds a list.*name it in ignore"),
        (np.eye(2), ["high", "low"], InputError, "regression needs numbers"),
        (pd.DataFrame(), [], InputError, "no columns"),
        ("absent.csv", [1], FileNotFoundError, "absent.csv"),
    ],
)
def test_bad_input_is_named(X, y, error, message):
    with pytest.raises(error, match=message):
        EnsembleRegressor(**SMALL).fit(X, y)


ODD_COLUMNS = {
    "bytes": lambda: pd.Series([bytes([255, row % 256, row // 256]) for row in range(300)]),
    "surrogates": lambda: pd.Series(["\udc80"] * 300, dtype=object),
    "complex": lambda: pd.Series([1j] * 300),
    "infinite": lambda: pd.Series([np.inf] * 300),
    "too large": lambda: pd.Series([10**400] * 300, dtype=object),
    "binary": lambda: pl.Series([b"\xff"] * 300),
    "Int128": lambda: pl.Series(range(300), dtype=pl.Int128),
    "list of Int128": lambda: pl.Series([[1]] * 300, dtype=pl.List(pl.Int128)),
    "interval": lambda: pa.array([(1, 2, 3)] * 300, pa.month_day_nano_interval()),
}


@pytest.mark.parametrize("odd", ODD_COLUMNS.values(), ids=ODD_COLUMNS)
def test_a_column_that_is_not_used_may_hold_anything(odd, line, capfd):
    X, y = {"a": line[0][:, 0]}, line[1]
    wider = X | {"odd one": odd()}
    model = EnsembleRegressor(**SMALL, valid=(wider, y)).fit(X, y)
    ignoring = EnsembleRegressor(**SMALL, valid=(wider, y), ignore=["Odd_One"]).fit(wider, y)
    for own in (model, ignoring):
        np.testing.assert_array_equal(own.predict(wider), model.predict(X))
        assert own.evaluate(wider, y) == model.evaluate(X, y)
    assert capfd.readouterr().err == ""


@pytest.mark.filterwarnings("ignore:.*leaks the answer")
def test_bytes_and_integers_of_128_bits_can_be_learned_from():
    y = np.arange(300) % 2
    for column in (pl.Series([b"\xfe", b"\xff"] * 150), pl.Series([1, 2**100] * 150, dtype=pl.Int128)):
        X = pl.DataFrame({"a": column})
        assert EnsembleRegressor(**SMALL).fit(X, y).score(X, y) > 0.99
