"""`id` is no feature, and comes out as it went in."""

import csv
import io
import json
import subprocess

import numpy as np
import pandas as pd
import pytest

import manyfit

QUICK = ["--target", "y", "--recipe", "plain", "--hidden", "4", "--epochs", "2", "-n", "2", "--quiet"]
KINDS = {
    "numbers": ["007", "1.50", "-3", "+4", "1e3", "", "9223372036854775807", "9223372036854775806", "-999"],
    "texts": ["NA", 'say "no"', "a,b", "A,B", "two\nlines", "größe", "", "nan"],
    "dates": ["03/01/2024", "13/01/2024", "4/2/2024"],
}


def write(path, ids, header=("x", "key", "y")):
    """The second row has no target."""
    rows = [{"x": i % 7, "key": key, "y": "" if i == 1 else i / 8} for i, key in enumerate(ids)]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, header, extrasaction="ignore", quoting=csv.QUOTE_NONNUMERIC)
        writer.writeheader()
        writer.writerows(rows)


def first_column(text):
    return [row[0] for row in csv.reader(io.StringIO(text))]


@pytest.mark.parametrize("kind", KINDS)
def test_it_keeps_its_spelling(kind, tmp_path, command):
    ids = KINDS[kind] * 5
    write(tmp_path / "t.csv", ids)
    flags = [*QUICK, "--id", "key", "--missing=-999", "--oof", "oof.csv"]
    model = json.loads(command("train", "t.csv", *flags, "--folds", "2", "--json"))
    assert [column["role"] for column in model["columns"]] == ["feature", "id", "target"]
    assert first_column((tmp_path / "oof.csv").read_text(encoding="utf-8")) == ["key", *ids]
    assert first_column(command("predict", "t.safetensors", "t.csv")) == ["key", *ids]
    rows = json.loads(command("predict", "t.safetensors", "t.csv", "--json"))["predictions"]
    assert [row["key"] for row in rows] == ids

    write(tmp_path / "valid.csv", ids[::-1][:20])
    command("sweep", "t.csv", *flags, "--valid", "valid.csv", "--vary", "lr=0.01/0.02")
    assert first_column((tmp_path / "oof.csv").read_text(encoding="utf-8")) == ["key", *ids[::-1][:20]]


@pytest.fixture
def trained(tmp_path, command):
    write(tmp_path / "t.csv", [f"{i:03}" for i in range(40)])
    command("train", "t.csv", *QUICK, "--id", "key", "--time-column", "key", "--valid", "0.25")
    return lambda *words: command("predict", "t.safetensors", *words)


def test_other_tables_and_other_ids(trained, tmp_path, capfd):
    write(tmp_path / "without.csv", range(3), ["x"])
    assert trained("without.csv").startswith("y,y_std\n")
    assert "lacks 'key'" in capfd.readouterr().err
    with pytest.raises(subprocess.CalledProcessError, match="status 2"):
        trained("without.csv", "--id", "key")
    assert "'key'" in capfd.readouterr().err
    assert first_column(trained("t.csv", "without.csv"))[-4:] == ["039", "", "", ""]

    (tmp_path / "new.csv").write_text("x,key\n1.50,=1+2\n")
    assert first_column(trained("new.csv", "--id", "x")) == ["x", "1.50"]
    assert first_column(trained("new.csv")) == ["key", "'=1+2"]
    assert first_column(trained("new.csv", "--no-formula-guard")) == ["key", "=1+2"]
    (tmp_path / "bare.csv").write_text("1,050\n2,051\n")
    assert first_column(trained("bare.csv", "--no-header")) == ["key", "050", "051"]


def test_ids_keep_their_rows_through_many_pieces(trained, tmp_path):
    rows = np.arange(400_000)
    (tmp_path / "long.csv").write_text("key,x\n" + "".join(f"{row:019},{row % 2}\n" for row in rows))
    predicted = pd.read_csv(io.StringIO(trained("long.csv")))
    assert np.array_equal(predicted["key"], rows)
    assert predicted.groupby(rows % 2)["y"].nunique().tolist() == [1, 1]


@pytest.mark.parametrize(
    "ids", [2**62 + np.arange(50), 10**6 * np.arange(50), np.array([f"{i:03}" for i in range(50)], object)]
)
def test_a_data_frames_ids_reach_the_file(ids, tmp_path):
    X = pd.DataFrame({"key": ids, "x": np.arange(50) % 7})
    options = {"recipe": "plain", "epochs": 2, "folds": 2, "quiet": True}
    model = manyfit.EnsembleRegressor(id="key", oof=tmp_path / "oof.csv", **options).fit(X, np.arange(50) / 8)
    assert first_column((tmp_path / "oof.csv").read_text()) == ["key", *map(str, ids)]
    assert np.array_equal(model.predict(X), model.predict(X[["x"]]))
    with pytest.raises(manyfit.InputError, match="both a target and the id"):
        manyfit.train(X, target="x", id="x", **options)
