"""A table in Parquet gives the model that it gives in CSV, through the program's plug-in and through pyarrow."""

import datetime
import gzip
import io
import json
import os
import shutil
import subprocess
import sys
import uuid
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from safetensors.numpy import load_file

import manyfit

BUILD = Path(os.environ["MANYFIT_BUILD"])
ROWS = 120
QUICK = ["--target=y", "--members=1", "--epochs=1", "--recipe=plain", "--hidden=4", "--threads=1"]
SMALL = pd.DataFrame({"a": np.arange(ROWS) % 7 / 4, "g": list("uvw") * (ROWS // 3), "y": np.arange(ROWS) * 0.37 % 5})


@pytest.fixture(scope="session")
def installation(tmp_path_factory):
    """A copy of the program, which gets its plug-in by the command in its own refusal. Returns its variables."""
    prefix = tmp_path_factory.mktemp("it's installed")
    (prefix / "bin").mkdir()
    shutil.copy(BUILD / "bin/manyfit", prefix / "bin")
    (prefix / "share").symlink_to(BUILD / "share")
    path = os.pathsep.join([str(prefix / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
    changes = {"PATH": path, "HOME": str(prefix / "home"), "MANYFIT_PARQUET": ""}
    environment = os.environ | changes
    SMALL.to_parquet(prefix / "t.parquet")
    refusal = subprocess.run(["manyfit", "inspect", "t.parquet"], cwd=prefix, env=environment, capture_output=True)
    assert refusal.returncode == 2
    assert b"t.parquet is a Parquet file" in refusal.stderr
    subprocess.run(refusal.stderr.rsplit(b": ", 1)[1], shell=True, check=True, env=environment)
    return changes


@pytest.fixture(autouse=True)
def place(installation, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in installation.items():
        monkeypatch.setenv(name, value)


def run(*words, status=0, launcher=(), stdin=None):
    done = subprocess.run([*launcher, "manyfit", *words], capture_output=True, input=stdin)
    assert done.returncode == status, done.stderr.decode()
    return done.stdout.decode(), done.stderr.decode()


def refusal(*words):
    return run(*words, status=2)[1]


def weights(*data, **how):
    run("train", *data, *QUICK, "--out=model", **how)
    return {name: tensor.tobytes() for name, tensor in load_file("model").items()}


def columns(*data):
    return json.loads(run("inspect", "--json", *data)[0])["columns"]


def require_same_model(parquet, csv, *flags):
    assert columns(parquet, *flags) == columns(csv, *flags)
    assert weights(parquet, *flags) == weights(csv, *flags)
    assert run("predict", "model", parquet)[0] == run("predict", "model", csv)[0]


def all_types():
    rng = np.random.default_rng(0)

    def with_nulls(values, kind=None):
        return pa.array([None if rng.random() < 0.1 else value for value in list(values)], kind)

    def counts(low, high, kind):
        return with_nulls(rng.integers(low, high, ROWS).tolist(), kind)

    def decimals(digits, scale, kind):
        texts = ("".join(map(str, rng.integers(0, 10, digits))) for _ in range(ROWS))
        return with_nulls((Decimal(f"{rng.choice(['', '-'])}{text}e-{scale}") for text in texts), kind(digits, scale))

    def words(*choices):
        return with_nulls(rng.choice(choices, ROWS).tolist(), pa.string())

    table = {f"int{bits}": counts(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1, f"int{bits}") for bits in (8, 16, 32, 64)}
    table |= {f"uint{bits}": counts(0, 2**bits, f"uint{bits}") for bits in (8, 16, 32)}
    for unit, ticks in {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}.items():
        table[f"at_{unit}"] = counts(-(10**8) * ticks, 2 * 10**9 * ticks, pa.timestamp(unit))
    table |= {
        "uint64": with_nulls(rng.integers(2**62, 2**64, ROWS, np.uint64).tolist(), pa.uint64()),
        "double": with_nulls([np.nan, *rng.standard_normal(ROWS - 1)], pa.float64()),
        "float": with_nulls([np.nan, *(1000 + rng.standard_normal(ROWS - 1))], pa.float32()),
        "tiny_float": pa.array(1e-30 * rng.standard_normal(ROWS), pa.float32()),
        "decimal": decimals(9, 2, pa.decimal128),
        "long_decimal": decimals(30, 12, pa.decimal128),
        "flag": with_nulls((rng.random(ROWS) < 0.5).tolist()),
        "day": counts(-20_000, 20_000, pa.date32()),
        "zoned": counts(1_700_000_000_000, 1_740_000_000_000, pa.timestamp("ms", "Europe/Berlin")),
        "clock": counts(0, 86_400 * 10**6, pa.time64("us")),
        "coded": words("north", "south", "Köln, süd").dictionary_encode(),
        "marks": words("a", " a ", "", "NA", "null", "a label that is too long for a view"),
        "numerals": words("1.5", "2", "-3e2", "n/a", "", "None"),
        "zip": words("02134", "10001", "00501"),
        "written_day": words("13/01/2024", "02/03/2024"),
        "digit_date": counts(20240101, 20240129, pa.int32()),
        "nothing": pa.nulls(ROWS),
        "row_id": pa.array(range(ROWS)),
        "y": with_nulls(rng.standard_normal(ROWS)),
    }
    return pa.table(table)


TYPES = all_types()


@pytest.mark.parametrize(
    "layout",
    [
        {"compression": "snappy"},
        {"compression": "zstd", "row_group_size": 17, "data_page_version": "2.0", "store_decimal_as_integer": True},
        {"compression": "gzip", "use_dictionary": False, "store_schema": False},
        {"compression": "brotli", "row_group_size": 1},
    ],
    ids=lambda layout: layout["compression"],
)
def test_pyarrow(layout):
    pq.write_table(TYPES, "t.parquet", **layout)
    pyarrow.csv.write_csv(TYPES, "t.csv")
    require_same_model("t.parquet", "t.csv")


def test_polars():
    frame = pl.from_arrow(TYPES)
    frame.write_parquet("t.parquet", compression="lz4", row_group_size=50)
    frame.write_csv("t.csv")
    require_same_model("t.parquet", "t.csv")


def test_pandas():
    frame = TYPES.to_pandas()
    frame["wait"] = pd.to_timedelta(np.random.default_rng(1).integers(-(10**8), 10**9, ROWS), "ms")
    frame["count"] = frame["int8"].astype("Int8")
    frame.to_parquet("t.parquet")
    frame.to_csv("t.csv", index=False)
    require_same_model("t.parquet", "t.csv")


def test_int96_and_rarer_types():
    far = [datetime.datetime(9999, 12, 31), datetime.datetime(1600, 1, 1, 2, 3, 4, 5)] * (ROWS // 2)
    rare = {
        "far": pa.array(far),
        "wide": TYPES["long_decimal"].cast(pa.decimal256(60, 20)),
        "view": TYPES["marks"].cast(pa.string_view()),
        "large": TYPES["marks"].cast(pa.large_string()),
        "half": pa.array(np.linspace(-2, 2, ROWS).astype(np.float16)),
        "short_clock": pa.array(range(0, ROWS * 700_001, 700_001), pa.time32("ms")),
    }
    table = pa.table(rare | {name: TYPES[name] for name in ("at_us", "y")})
    pq.write_table(table, "t.parquet", use_deprecated_int96_timestamps=True)
    table.to_pandas().astype({"half": float}).to_csv("t.csv", index=False)
    require_same_model("t.parquet", "t.csv")


def test_float32_is_read_as_it_is_printed():
    bits = np.random.default_rng(0).integers(0, 0x7F80_0000, 2000, np.uint32)
    values = np.concatenate([bits, np.arange(1, 255, dtype=np.uint32) << 23]).view(np.float32)
    pq.write_table(pa.table({f"c{i}": [value] for i, value in enumerate(values)}), "t.parquet")
    assert [column["max"] for column in columns("t.parquet")] == [float(str(value)) for value in values]


@pytest.mark.parametrize("flags", [["--missing=0.25", "--missing=u", "--missing=2024-01-02"], ["--categorical=a,day"]])
def test_flags_about_cells(flags):
    frame = SMALL.assign(day=pd.to_datetime("2024-01-01") + pd.to_timedelta(np.arange(ROWS) % 5, "D"))
    frame.to_parquet("t.parquet")
    frame.to_csv("t.csv", index=False)
    require_same_model("t.parquet", "t.csv", *flags)


@pytest.mark.parametrize("classes", [[True, False], [0.0, 1.0, 2.0], [7, 8]], ids=str)
def test_classes_cross_formats(classes):
    frame = SMALL.assign(y=np.resize(classes, ROWS))
    frame.to_parquet("t.parquet")
    frame.to_csv("t.csv", index=False)
    trained = []
    for data in ("t.parquet", "t.csv"):
        trained.append(weights(data, "--task=classification"))
        assert run("evaluate", "model", "t.parquet", "--json") == run("evaluate", "model", "t.csv", "--json")
    assert trained[0] == trained[1]


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(np.arange(ROWS)[::-1] ** 2),
        pd.RangeIndex(10, 10 + 2 * ROWS, 2, name="step"),
        pd.MultiIndex.from_product([["x", "z"], pd.date_range("2024-01-01", periods=ROWS // 2)], names=["site", "at"]),
    ],
    ids=["unnamed", "counting", "two levels"],
)
def test_index_of_pandas(index):
    SMALL.set_index(index).to_parquet("t.parquet")
    SMALL.set_index(index).to_csv("t.csv")
    assert weights("t.parquet") == weights("t.csv")


def test_any_type_as_ids():
    table = {
        "big": pa.array([2**64 - 1, 2**64 - 2], pa.uint64()),
        "key": pa.array([uuid.UUID(int=1).bytes, uuid.UUID(int=2**127).bytes], pa.uuid()),
        "money": pa.array([Decimal("-0.05"), Decimal("12345678901234567890.10")]),
        "at": pa.array([-1, 1_700_000_000_123_456_789], pa.timestamp("ns", "UTC")),
        "real": pa.array([0.1, 1e-30], pa.float32()),
        "text": pa.array(["007", "NA"]).dictionary_encode(),
    }
    spelled = {
        "big": ["18446744073709551615", "18446744073709551614"],
        "key": ["00000000-0000-0000-0000-000000000001", "80000000-0000-0000-0000-000000000000"],
        "money": ["-0.05", "12345678901234567890.10"],
        "at": ["1969-12-31 23:59:59.999999999Z", "2023-11-14 22:13:20.123456789Z"],
        "real": ["0.1", "1e-30"],
        "text": ["007", "NA"],
    }
    pq.write_table(pa.table(table).take([0, 1] * (ROWS // 2)).append_column("y", [SMALL["y"]]), "t.parquet")
    weights("t.parquet", "--id=big", "--folds=2", "--oof=oof.csv")
    assert list(pd.read_csv("oof.csv", dtype=str)["big"][:2]) == spelled["big"]
    for name, texts in spelled.items():
        lines = run("predict", "model", "t.parquet", f"--id={name}")[0].splitlines()
        assert [line.split(",")[0] for line in lines[:3]] == [name, *texts]


@pytest.mark.parametrize("step", ["D", "12h"])
def test_timestamps_as_categories(step):
    """pandas leaves the time out of a CSV file if all are midnight."""
    frame = SMALL.assign(at=np.resize(pd.date_range("2024-01-01", periods=4, freq=step), ROWS))
    frame.to_parquet("t.parquet")
    frame.to_csv("t.csv", index=False)
    for data in ("t.parquet", "t.csv"):
        weights(data, "--categorical=at")
        assert run("predict", "model", "t.parquet") == run("predict", "model", "t.csv")


@pytest.mark.parametrize(
    "groups", [[True, False], [0.1, 2.0], [7, 8], pd.to_datetime(["2024-01-01 00:00", "2024-01-01 12:00"])], ids=str
)
def test_groups_of_any_type(groups):
    frame = SMALL.assign(site=np.resize(groups, ROWS))
    frame.to_parquet("t.parquet")
    frame.to_csv("t.csv", index=False)
    outputs = set()
    for trained in ("t.parquet", "t.csv"):
        run("train", trained, *QUICK, "--per=site", "--out=model")
        outputs |= {run("predict", "model", data) for data in ("t.parquet", "t.csv")}
    assert len(outputs) == 1
    assert not pd.read_csv(io.StringIO(outputs.pop()[0]))["y"].isna().any()


def write_parts(folder, frame, count):
    """Numbered without zeros in front, and with the other files that Spark leaves."""
    Path(folder).mkdir()
    for number, rows in enumerate(np.array_split(np.arange(len(frame)), count), 1):
        frame.iloc[rows, :: 1 if number % 2 else -1].to_parquet(f"{folder}/part.{number}.snappy.parquet", index=False)
    pq.write_table(pa.table({}), f"{folder}/part.0.snappy.parquet")
    for name in ("_SUCCESS", ".part.1.snappy.parquet.crc", "_metadata", "_common_metadata"):
        Path(folder, name).touch()


def test_folder_of_parts():
    frame = SMALL.astype({"g": object})
    frame.loc[:9, "g"] = None  # the first part's column has no type
    write_parts("parts", frame, 12)
    frame.to_csv("t.csv", index=False)
    require_same_model("parts", "t.csv")
    assert "skipped" not in run("inspect", "parts")[0]


@pytest.mark.parametrize("writer", ["pyarrow", "polars"])
def test_partitions(writer):
    frame = SMALL.assign(year=np.repeat([999, 2024], ROWS // 2), site=np.repeat([None, "a/b c", "z"] * 2, ROWS // 6))
    if writer == "pyarrow":
        frame.to_parquet("t.parquet", partition_cols=["year", "site"], index=False)
    else:
        pl.from_pandas(frame).write_parquet("t.parquet", partition_by=["year", "site"])
    frame.to_csv("t.csv", index=False)
    require_same_model("t.parquet/", "t.csv")


def test_ranks_read_their_own_parts():
    if not shutil.which("mpirun.openmpi"):
        pytest.skip("there is no Open MPI")
    write_parts("parts", SMALL, 2)
    SMALL.to_csv("t.csv", index=False)
    mpirun = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", "2"]
    # The first rank has only the empty part.
    ours, theirs = (weights(data, "--split=data", launcher=mpirun) for data in ("parts", "t.csv"))
    del ours["members.train_loss"], theirs["members.train_loss"]  # its rounding depends on which rank has a row
    assert ours == theirs


def test_held_out_files_pipes_and_odd_names():
    name = "s3:/it's [a] *?.parquet"
    Path("s3:").mkdir()
    SMALL.to_parquet("t.parquet")
    SMALL.to_csv("t.csv", index=False)
    shutil.copy("t.parquet", name)
    expected = weights("t.csv", "--valid=t.csv", "--test=t.csv")
    assert weights(name.replace("/", "//"), "--valid=t.parquet", "--test=t.parquet") == expected
    assert weights("-", "--valid=t.csv", stdin=gzip.compress(Path(name).read_bytes())) == expected
    assert run("predict", "model", "-", stdin=Path(name).read_bytes()) == run("predict", "model", "t.csv")


def test_faults_name_the_part_and_the_row():
    many = pd.concat([SMALL] * 600, ignore_index=True)  # more than a batch
    many.loc[70_000, "a"] = np.inf
    Path("parts").mkdir()
    SMALL.to_parquet("parts/1.parquet")
    many.to_parquet("parts/2.parquet")
    assert "Row 70001 of parts/2.parquet has 'inf' in column 'a'" in refusal("inspect", "parts")
    weights("parts/1.parquet")
    many.assign(a=many["a"].astype(str).replace("inf", "oops")).to_parquet("parts/2.parquet")
    assert "Row 70001 of parts/2.parquet has 'oops'" in refusal("predict", "model", "parts")
    assert "'a' holds numbers in parts/1.parquet, and text in parts/2.parquet" in refusal("inspect", "parts")
    run("inspect", "parts", "--ignore=a")
    SMALL.drop(columns="g").to_parquet("parts/2.parquet")
    assert "parts/1.parquet has a column 'g' that parts/2.parquet lacks" in refusal("inspect", "parts")
    Path("parts/2.parquet").write_bytes(b"")
    assert "parts/2.parquet is empty" in refusal("inspect", "parts")
    Path("parts/_delta_log").mkdir()
    assert "Delta Lake" in refusal("inspect", "parts")


def damaged_files():
    whole = io.BytesIO()
    SMALL.to_parquet(whole, compression=None, use_dictionary=False, write_page_checksum=True)
    data = whole.getvalue()
    return [
        data[:4],
        data[: len(data) // 2],
        data[:-1],
        data[:300] + b"\x55" + data[301:],
        data[:5] + bytes(20) + data[25:],
    ]


def test_damaged_files():
    for content in damaged_files():
        Path("t.parquet").write_bytes(content)
        assert "t.parquet is a damaged Parquet file" in refusal("inspect", "t.parquet")
        with pytest.raises(manyfit.InputError, match=r"t\.parquet is a damaged Parquet file"):
            manyfit.train("t.parquet", target="y")


@pytest.mark.parametrize(
    ("cell", "what"),
    [
        ([1, 2], "nested lists"),
        ({"u": 1, "v": [2]}, "nested records"),
        (b"\xff", "binary"),
        (pd.Period("2024-01"), "period"),
    ],
)
def test_unreadable_columns(cell, what):
    SMALL.to_csv("t.csv", index=False)
    pd.concat([pd.Series([cell] * ROWS, name="odd"), SMALL], axis=1).to_parquet("t.parquet")
    message = refusal("train", "t.parquet", *QUICK)
    assert all(part in message for part in ("'odd' of t.parquet", what, "--ignore 'odd'"))
    assert weights("t.csv") == weights("t.parquet", "--ignore=odd")
    assert run("predict", "model", "t.parquet") == run("predict", "model", "t.csv")


def test_what_is_for_text_files():
    SMALL.to_parquet("t.parquet")
    SMALL.to_csv("t.csv", index=False)
    SMALL[:0].to_parquet("empty.parquet")
    told = run("inspect", "t.parquet", "--skip-rows=3", "--decimal=,")[0]
    assert all(part in told for part in (f"{ROWS} rows", "--skip-rows is for text files", "--decimal holds only for"))
    assert "t.csv is not a Parquet file" in refusal("inspect", "t.parquet", "t.csv")
    assert "t.parquet is a Parquet file, and cannot be joined" in refusal("inspect", "t.csv", "t.parquet")
    assert "empty.parquet has no rows" in refusal("inspect", "empty.parquet")
    Path("t.csv").write_text("PAR1_x,y\n1,2\n")
    assert columns("t.csv")[0]["name"] == "PAR1_x"


@pytest.mark.filterwarnings("ignore::manyfit.Notice")
def test_python_needs_no_plug_in(monkeypatch):
    pq.write_table(TYPES.add_column(0, "odd", [[{"u": 1, "v": [2]}] * ROWS]), "t.parquet", row_group_size=50)
    pyarrow.csv.write_csv(TYPES, "t.csv")
    options = {"target": "y", "members": 1, "epochs": 1, "recipe": "plain", "hidden": [4]}
    expected = manyfit.train("t.csv", **options).predict("t.csv")
    np.testing.assert_array_equal(manyfit.train("t.parquet", ignore="odd", **options).predict("t.parquet"), expected)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(manyfit.InputError, match="pip install pyarrow"):
        manyfit.train("t.parquet", **options)
