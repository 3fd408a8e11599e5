"""The command that a refusal offers for another format is taken out of it and run."""

import bz2
import gzip
import json
import lzma
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

PROGRAM = Path(os.environ["MANYFIT_BUILD"]) / "bin" / "manyfit"
TABLE = pd.DataFrame({"zip": ["02134", "Köln, süd", "02134"], "a": [0.1, None, 1234.5678901234567], "y": [1, 0, 1]})
RECORDS = TABLE.astype(object).where(TABLE.notna(), None).to_dict("records")
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
ARFF = """% A remark
@RELATION 'the table'
@ATTRIBUTE zip {kind}
@ATTRIBUTE 'a' REAL
@ATTRIBUTE y {{0,1}}
@DATA
"""
ARFF_ROWS = "02134,0.1,1\n'Köln, süd',?,0\n% another\n02134,1234.5678901234567,1\n"


def converted(path, name):
    """The table that following the advice gives, once manyfit has agreed on its size."""
    refusal = subprocess.run([PROGRAM, "inspect", path.name], cwd=path.parent, capture_output=True, text=True)
    assert refusal.returncode == 2
    what, advice = refusal.stderr.split(", which manyfit does not read. ")
    assert name in what
    command = advice.split(": ", 1)[1]
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    if not shutil.which(program := command.split()[0], path=environment["PATH"]):
        pytest.skip(f"there is no {program}")
    subprocess.run(command, shell=True, check=True, cwd=path.parent, env=environment)
    read = json.loads(subprocess.check_output([PROGRAM, "inspect", "--json", f"{path}.csv"]))
    table = pd.read_csv(f"{path}.csv", dtype={"zip": str})
    assert (read["rows"], [column["name"] for column in read["columns"]]) == (len(table), list(table))
    return table


TEXTS = {
    "lines": ("JSON Lines", LINES),
    "lines from Windows": ("JSON Lines", "\ufeff" + LINES.replace("\n", "\r\n")),
    "records": ("JSON", json.dumps(RECORDS)),
    "indented": ("JSON", json.dumps(RECORDS, indent=2)),
    "wrapped": ("JSON", json.dumps({"count": 3, "tags": [{"k": 1}], "results": RECORDS})),
    "columns": ("JSON", json.dumps({name: [record[name] for record in RECORDS] for name in TABLE}, indent=1)),
    "pandas": ("JSON", TABLE.to_json(double_precision=15)),
    "split": ("JSON", TABLE.to_json(orient="split", double_precision=15)),
    "table": ("JSON", TABLE.to_json(orient="table", index=False, double_precision=15)),
    "nominal": ("ARFF", ARFF.format(kind="{02134,'Köln, süd'}") + ARFF_ROWS),
    "strings": ("ARFF", "% A long story\n" * 500 + ARFF.format(kind="string") + ARFF_ROWS),
}


@pytest.mark.parametrize(("name", "text"), TEXTS.values(), ids=TEXTS)
def test_text_formats(name, text, tmp_path):
    path = tmp_path / "Bob's table.txt"
    path.write_bytes(text.encode())
    pd.testing.assert_frame_equal(converted(path, name), TABLE, rtol=1e-14)


def test_lines_that_are_long_or_gzipped_or_one(tmp_path):
    path = tmp_path / "t.jsonl.gz"
    path.write_bytes(gzip.compress((json.dumps({"t": "x" * 2000, "y": 1}) + "\n").encode() * 2))
    assert converted(path, "JSON Lines").shape == (2, 2)
    path = tmp_path / "t.jsonl"
    path.write_text('{"a": 1, "y": 2}\n')
    assert converted(path, "JSON Lines").to_dict("list") == {"a": [1], "y": [2]}


@pytest.mark.parametrize("kind", ["records", "wrapped", "nominal"])
def test_gzipped_text(kind, tmp_path):
    name, text = TEXTS[kind]
    path = tmp_path / "t.gz"
    path.write_bytes(gzip.compress(text.encode()))
    pd.testing.assert_frame_equal(converted(path, name), TABLE, rtol=1e-14)


def test_a_remark_in_an_old_encoding(tmp_path):
    (tmp_path / "t").write_bytes("% From Köln\n".encode("cp1252") + TEXTS["nominal"][1].encode())
    pd.testing.assert_frame_equal(converted(tmp_path / "t", "ARFF"), TABLE, rtol=1e-14)


def test_nested_records_give_a_column_for_each_entry(tmp_path):
    (tmp_path / "t").write_text('{"at": {"x": 1, "y": 2}, "z": 3}\n\n{"at": {"x": 4, "y": 5}, "z": 6}\n')
    assert converted(tmp_path / "t", "JSON Lines").to_dict("list") == {"z": [3, 6], "at.x": [1, 4], "at.y": [2, 5]}


@pytest.mark.parametrize(
    ("text", "right"),
    [
        ("+1 1:59 2:52\n-1 1:16 2:49\n", [[59, 52, 1], [16, 49, -1]]),
        (
            "# made by a program\n0.5 qid:3 2:1e-3 # remark\n2 qid:3 1:-4\n3 qid:4\n",
            [[0, 1e-3, 0.5], [-4, 0, 2], [0, 0, 3]],
        ),
    ],
)
def test_libsvm(text, right, tmp_path):
    path = tmp_path / "t"
    path.write_text(text)
    table = converted(path, "libsvm")
    assert (list(table), table.to_numpy().tolist()) == (["c1", "c2", "y"], right)


def test_feather(tmp_path):
    pytest.importorskip("pyarrow")
    TABLE.to_feather(tmp_path / "t")
    pd.testing.assert_frame_equal(converted(tmp_path / "t", "Feather"), TABLE)


@pytest.mark.parametrize(("name", "compress"), [("bzip2", bz2.compress), ("xz", lzma.compress)])
def test_compression(name, compress, tmp_path):
    (tmp_path / "t").write_bytes(compress(TABLE.to_csv(index=False).encode()))
    pd.testing.assert_frame_equal(converted(tmp_path / "t", name), TABLE)
