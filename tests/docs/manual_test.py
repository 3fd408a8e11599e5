"""The examples of the manual and the README do what their pages say.

A page's example is taken from its text, and run in an empty folder that has only `examples`. If it is in Python, the
page's later examples are run with it. A new page needs a function marked with `@checks`, or an entry in NOT_RUN.
"""

import csv
import io
import json
import linecache
import os
import re
import runpy
import shutil
import subprocess
import sys
import warnings
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pages import FREE_FORM, PAGES, README, ROOT, blocks_of, each_of, opening_example
from sklearn.metrics import f1_score

import manyfit

BUILD = Path(os.environ["MANYFIT_BUILD"])
HOUSES, NEW_HOUSES = "examples/data/houses.csv", "examples/data/new_houses.csv"
PATIENCE = 180  # seconds, so that only a hang takes longer
GOOD_R2 = 0.9  # the houses' prices have a noise of 6%, which allows about 0.98

# Pages whose example is not run here: why not, and the test that covers it.
NOT_RUN = {
    "architecture.md": ("its examples are excerpts of the library", None),
    "building.md": ("it installs packages and builds", "tests/cli/run_script_test.sh"),
    "cuda.md": ("it needs a GPU", "tests/cuda/program_test.cpp"),
    "cuda-engines.md": ("it builds and runs the tests", "tests/cli/run_script_test.sh"),
    "gpu-benchmark.md": ("it needs a GPU", "tests/bench/run_test.py"),
    "gpu-kernels.md": ("it compiles for a minute", "tests/bench/kernels_test.py"),
    "wheel.md": ("it builds a wheel", "tests/package/wheel_test.py"),
}

ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("SLURM_", "MANYFIT_MPI"))} | {
    "PATH": f"{BUILD / 'bin'}:{os.environ['PATH']}",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",  # or each start looks for a fast network
    "OMPI_MCA_rmaps_base_oversubscribe": "1",  # two ranks on a machine of one core, in Open MPI 4
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",  # and in Open MPI 5
}


def shell(script, status=0):
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script],
        env=ENVIRONMENT | {"TMPDIR": str(Path.cwd())},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=PATIENCE,
        check=False,
    )
    assert done.returncode == status, done.stderr
    return done


def python(code, **names):
    exec(code, names)
    return names


def without_numbers(line):
    """The last digits of a result depend on the processor, and the columns' widths on them."""
    return re.sub(r"\d+(\.\d+)?(e-?\d+)?", "0", line).split()


def assert_prints(output, shown):
    printed = [without_numbers(line) for line in output.splitlines()]
    for line in shown.splitlines():
        assert line.strip() == "..." or without_numbers(line) in printed, f"{line!r} is not in\n{output}"


def run(example, status=0):
    """Runs a shell example, and checks that it prints the lines that the page shows."""
    assert example.language == "sh"
    done = shell(example.code, status)
    assert_prints(done.stdout, example.shown)
    return done


def run_all_python(example, needs=()):
    """As one script, which must print what the page shows and give no warning of manyfit's. Returns its globals."""
    for module in needs:
        pytest.importorskip(module)
    Path("example.py").write_text("".join(blocks_of(example.page, "python")))
    linecache.clearcache()  # a refusal quotes its line, and an earlier script had this name
    with redirect_stdout(io.StringIO()) as output, warnings.catch_warnings(action="error", category=manyfit.Notice):
        names = runpy.run_path("example.py", run_name="__main__")
    assert_prints(output.getvalue(), "".join(blocks_of(example.page, "text")))
    return names


def numbers_printed_by(program, example):
    built_from = (BUILD / f"tests/docs/{program}.cpp").read_text()
    assert built_from.strip() == example.code.strip(), "the page has changed since the build"
    return map(float, re.findall(r"\d[\d.e+-]*", shell(f"'{BUILD}/tests/bin/{program}'").stdout))


def inspect(file="houses.safetensors"):
    return json.loads(shell(f"manyfit inspect {file} --json").stdout)


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def predictions(output):
    """The five new houses, with which the output ends."""
    rows = rows_of("\n".join(output.splitlines()[-6:]))
    return {name: np.array([float(row[name]) for row in rows]) for name in rows[0]}


def assert_sound(prices):
    np.testing.assert_allclose(prices, [537_000, 382_000, 544_000, 204_000, 442_000], rtol=0.15)


def assert_predicts_as_after(training):
    shell(f"manyfit train {HOUSES} --target price {training} --out other.safetensors")
    own, other = (shell(f"manyfit predict {name}.safetensors {NEW_HOUSES}").stdout for name in ("houses", "other"))
    assert own == other
    assert_sound(predictions(own)["price"])


CHECKS = {}


def checks(page):
    return lambda function: CHECKS.setdefault(page, function)


@checks("accuracy.md")
def scores_a_fifth_of_the_rows(example):
    run(example)
    test = inspect()["evaluations"]["test"]
    assert test["rows"] == 160
    assert test["metrics"]["r2"] > GOOD_R2


@checks("groups.md")
def predicts_for_each_store(example):
    mall, harbour, kiosk, stall = rows_of("\n".join(run(example).stdout.splitlines()[-5:]))
    np.testing.assert_allclose(
        [float(store["sales"]) for store in (mall, harbour, kiosk)], [3240, 144, 10.8], rtol=0.05
    )
    assert float(mall["sales_lower"]) < 3240 < float(mall["sales_upper"])
    assert kiosk["sales_lower"] == stall["sales"] == ""


@checks("cli.md")
def trains_and_predicts(example):
    predicted = predictions(run(example).stdout)
    assert_sound(predicted["price"])
    assert (predicted["price_std"] > 0).all()


@checks("clusters.md")
def ranks_make_the_model_of_one_process(example):
    if not shutil.which("mpirun"):
        pytest.skip("mpirun is not installed")
    assert run(example).stdout.count("Trained 8 members") == 1
    assert_predicts_as_after("--epochs 30")


@checks("containers.md")
def sees_the_processors_that_it_was_given(example):
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert re.match(r"cpu:0 +1 thread, \w+ kernels, .+ free", run(example).stdout)
    finally:
        os.sched_setaffinity(0, allowed)


@checks("data.md")
def reads_a_european_spreadsheet(example):
    run(example)
    table = inspect("sales.csv")
    assert table["rows"] == 3
    assert [column["type"] for column in table["columns"]] == ["date", "category", "number"]
    assert [table["columns"][2][key] for key in ("min", "max", "missing")] == [980, 1234.5, 1]


@checks("devices.md")
def two_devices_make_the_model_of_one(example):
    run(example)
    assert inspect()["devices"] == ["cpu:0", "cpu:1"]
    assert_predicts_as_after("--epochs 30")


@checks("export.md")
def writes_three_formats(example):
    run(example)
    assert b"MatMul" in Path("houses.onnx").read_bytes()
    assert "houses_output houses_predict(" in Path("houses.h").read_text()
    houses = rows_of(Path(NEW_HOUSES).read_text())
    arrays = dict(np.load("houses.npz"))
    columns = {name: [house[name] for house in houses] for name in houses[0]}
    columns |= {name: [float(cell or "nan") for cell in columns[name]] for name in arrays["input.names"]}
    with_numpy = python(Path("examples/predict_with_numpy.py").read_text())["predict"](arrays, columns)
    expected = predictions(shell(f"manyfit predict houses.safetensors {NEW_HOUSES}").stdout)
    np.testing.assert_allclose(with_numpy[""][:, 0], expected["price"], rtol=1e-4)


def run_guide(example):
    """All its commands as one script, whose python3 has pandas. It must print what the page shows."""
    script = f'PATH="{Path(sys.executable).parent}:$PATH"\n' + "".join(blocks_of(example.page, "sh"))
    assert_prints(shell(script).stdout, "".join(blocks_of(example.page, "text")))


@checks("forecasting.md")
def forecasts_better_than_last_week_and_no_better_than_the_truth(example):
    run_guide(example)
    sales, test = pd.read_csv("sales.csv"), inspect("history.safetensors")["evaluations"]["test"]
    latest = sales.index[-test["rows"] :]
    errors = [(sales["units"] - guess)[latest].abs().mean() for guess in (sales["truth"], sales["units"].shift(7))]
    assert errors[0] < test["metrics"]["mae"] < 0.6 * errors[1]
    predicted = pd.read_csv(io.StringIO(shell("manyfit predict history.safetensors history.csv").stdout))[
        -len(latest) :
    ]
    assert predicted["day"].tolist() == sales["day"][latest].tolist()
    actual = sales["units"][latest].to_numpy()
    assert np.mean((predicted["units_q0.1"] < actual) & (actual < predicted["units_q0.9"])) == pytest.approx(
        0.8, abs=0.1
    )
    assert all(member["refitted"] for member in inspect("final.safetensors")["members"])
    assert pd.read_csv("forecast.csv")["day"].item() > sales["day"].max()


@checks("insurance.md")
def prices_near_the_truth_and_keeps_the_total(example):
    run_guide(example)
    policies = pd.read_csv("policies.csv", index_col="policy")
    frequency, severity = (manyfit.load(f"{name}.safetensors") for name in ("frequency", "severity"))
    in_parts = frequency.predict(policies) * severity.predict(policies)
    for cost in (pd.read_csv("premiums.csv", index_col="policy")["cost"], in_parts):
        assert np.median(np.abs(cost / policies["truth"] - 1)) < 0.15
    for name, balance in {"cost": 1, "frequency": 1, "severity": 1, "typical": 0.73}.items():
        assert inspect(f"{name}.safetensors")["metrics"]["valid"]["balance"] == pytest.approx(balance, abs=0.04)
    assert pd.read_csv("typical.csv")["first_claim_lower"].min() > 0
    young, middle, old = (
        manyfit.load("cost.safetensors").predict(policies.assign(age=age)).mean() for age in (20, 45, 70)
    )
    assert young - middle > 2 * abs(middle - old)


@checks("rare-events.md")
def decides_nearly_as_well_as_the_true_probabilities(example):
    run_guide(example)
    new, alarms = (pd.read_csv(name, dtype={"payment": str}) for name in ("new.csv", "alarms.csv"))
    assert alarms["payment"].equals(new["payment"])
    is_fraud = new["fraud"] == "yes"
    assert is_fraud.mean() == pytest.approx(0.03, abs=0.008)
    best = max(f1_score(is_fraud, new["truth"] >= cut) for cut in np.linspace(0.05, 0.5, 10))
    assert f1_score(is_fraud, alarms["fraud"] == "yes") > best - 0.05
    explained = shell("manyfit explain payments.safetensors new.csv --rows 2000 --shuffles 2 --json").stdout
    first, *_, last = json.loads(explained)["importance"]
    assert (first["name"], last["name"]) == ("amount", "card_age")


@checks("glossary.md")
def has_the_members_that_the_page_counts(example):
    run(example)
    model = inspect()
    assert len(model["trials"]) == 2
    assert [member["id"] for member in model["members"]] == list(range(12))
    assert sorted(member["share"] for member in model["members"]) == pytest.approx([0] * 6 + [1 / 6] * 6)


@checks("graphs.md")
def fits_the_sine(example):
    loss, x, sine = numbers_printed_by("graphs_example", example)
    assert loss < 0.02
    assert sine == pytest.approx(np.sin(x), abs=0.03)


@checks("images-and-sequences.md")
def every_network_learns_and_the_commands_run(example):
    names = run_all_python(example, needs=["torch", "flax", "optax"])
    images, labels, tokens = names["images"], names["labels"], (names["tokens"], names["lengths"])
    assert names["model"].metrics_["test"]["accuracy"] > 0.95
    for name in ("from_module", "from_stack"):
        assert names[name].metrics_["valid"]["accuracy"] > 0.9, name
    assert (names["stack"].predict(images / 16).argmax(-1) == labels).mean() > 0.85
    assert (names["jax_stack"].predict(names["pictures"]).argmax(-1) == labels).mean() > 0.85
    assert (names["readers"].predict(*tokens).argmax(-1) == names["has_more_ones"].numpy()).mean() > 0.9
    names["stack"].fit(lambda model, x, y: names["loss"](model, names["flipped"](x), y), images / 16, labels, steps=1)

    images, labels = images[:300], labels[:300]
    for name, array in {"images": images, "labels": labels, "series": images[:, 0]}.items():
        np.save(name, array)
    header = ",".join([*(f"pixel{place}" for place in range(64)), "digit"])
    np.savetxt("digits.csv", np.column_stack([images.reshape(-1, 64), labels]), "%d", ",", header=header, comments="")
    assert "conv(8,3)" in shell("".join(blocks_of(example.page, "sh"))).stdout


@checks("library.md")
def the_program_trains_and_saves(example):
    rmse, price, spread = numbers_printed_by("library_example", example)
    expected = predictions(shell(f"manyfit predict houses.safetensors {NEW_HOUSES}").stdout)
    assert_sound(expected["price"])
    assert [price, spread] == pytest.approx([expected["price"][0], expected["price_std"][0]], rel=1e-4)
    assert rmse == pytest.approx(inspect()["metrics"]["test"]["rmse"], rel=1e-4)


@checks("limits.md")
def is_refused_with_the_limit(example):
    assert "500000" in run(example, status=2).stderr
    assert not Path("houses.safetensors").exists()


@checks("long-runs.md")
def an_extended_run_is_an_unbroken_one(example):
    assert "going on from run.checkpoint" in run(example).stderr
    assert_predicts_as_after("--epochs 30 -n 16")


@checks("losses.md")
def quantiles_lie_around_the_median(example):
    predicted = predictions(run(example).stdout)
    assert_sound(predicted["price"])
    assert (predicted["price_q0.05"] < predicted["price"]).all()
    assert (predicted["price"] < predicted["price_q0.95"]).all()


@checks("model-file.md")
def the_file_alone_predicts(example):
    names = run_all_python(example)
    np.testing.assert_allclose(names["y"], names["model"].predict(names["x"]), atol=1e-5)
    assert names["metadata"]["format_version"] == 3


@checks("networks.md")
def trains_residual_blocks(example):
    assert re.search(r"^block +residual$.*^norm +layer$", run(example).stdout, re.MULTILINE | re.DOTALL)
    assert inspect()["metrics"]["valid"]["r2"] > GOOD_R2


@checks("own-loop.md")
def both_kinds_of_loop_learn(example):
    names = run_all_python(example, needs=["torch"])
    x, y = names["x"], names["y"]
    by_module = names["module"](names["torch"].from_numpy(x)).detach().numpy()
    assert np.square(by_module - y).mean((1, 2)).max() < 0.05 * y.var()
    assert np.median(np.square(names["out"] - y).mean((1, 2))) < 0.1 * y.var()
    assert names["slopes"].shape == (100, 256, 3)
    assert np.corrcoef(np.median(names["slopes"], 0).ravel(), np.cos(x).ravel())[0, 1] > 0.8


@checks("performance.md")
def times_many_members(example):
    assert re.match(r"Trained 256 members .* in \d", run(example).stdout)
    assert inspect()["metrics"]["train"]["r2"] > GOOD_R2


@checks("python.md")
def fits_predicts_and_loads(example):
    names = python(example.code)
    assert names["model"].score(names["X"], names["y"]) > GOOD_R2
    np.testing.assert_array_equal(names["model"].predict(names["X"]), names["mean"])
    assert (names["std"] > 0).all()
    names = run_all_python(example, needs=["torch"])
    assert 0.85 < np.mean(names["ceiling"].predict(names["sizes"]) > names["y"]) < 0.95
    assert names["details"].per_member.shape == (16, 800)
    assert np.isfinite(names["scores"]).all()


@checks("explain.md")
def finds_that_the_area_matters_most(example):
    done = run(example)
    assert re.search(r"importance +std\n +area_m2 ", done.stdout)
    assert "trained on" not in done.stdout
    assert "Partial dependence" in Path("houses.html").read_text(encoding="utf-8")


@checks("report.md")
def writes_a_report_and_a_notebook(example):
    assert_prints(run(example).stdout, "".join(blocks_of(example.page, "text")))
    report = Path("houses.html").read_text(encoding="utf-8")
    assert "<svg" in report
    assert "<script" not in report
    cells = json.loads(Path("houses.ipynb").read_text(encoding="utf-8"))["cells"]
    assert any("houses.safetensors" in "".join(cell["source"]) for cell in cells)


@checks("stack-file.md")
def a_member_is_read_without_manyfit(example):
    names = run_all_python(example, needs=["torch"])
    np.testing.assert_allclose(names["third"](names["x"]).detach(), names["stack"].predict(names["x"])[2], atol=1e-5)
    assert names["metadata"]["format_version"] == 1
    for key in [*names["metadata"], *json.loads(names["metadata"]["notes"])]:
        assert f"`{key}" in example.page


@checks("stack.md")
def every_kind_of_stack_learns(example):
    names = run_all_python(example, needs=["torch", "flax", "onnxruntime"])
    x, y = names["x_valid"].numpy(), names["y_valid"].numpy()
    for name in ("stack", "jax_stack", "tuned", "folds", "better", "perceptrons"):
        assert np.square(names[name].predict(x) - y).mean() < 0.1 * y.var(), name
    assert names["by_fold"].shape == (8,)
    np.testing.assert_allclose(names["valid_losses"], np.square(names["better"].predict(x) - y).mean((1, 2)), rtol=1e-3)
    for same in (names["outputs"], names["bare"].predict(x), names["whole"].predict(x)):
        np.testing.assert_allclose(same, names["stack"].predict(x), atol=1e-5)
    np.testing.assert_array_equal(manyfit.load("run.checkpoint").get("0.weight"), names["stack"].get("0.weight"))


@checks("sweeps.md")
def halving_prunes_in_the_stages_that_the_page_names(example):
    run(example)
    trials = rows_of(Path("trials.csv").read_text())
    assert len(trials) == 27
    assert {int(trial["epochs_trained"]) for trial in trials} == {1, 3, 9, 27}
    assert inspect()["metrics"]["test"]["r2"] > GOOD_R2


@checks("tracing.md")
def a_branch_is_refused_and_the_step_is_live(example):
    strength = run_all_python(example, needs=["torch"])["history"]["strength"][0]
    assert strength[0] < 0.001
    assert strength[-1] == pytest.approx(0.01)


@checks("training.md")
def cross_validates_beside_a_test_set(example):
    run(example)
    model = inspect()
    assert [member["fold"] for member in model["members"]] == [0, 1, 2, 3, 4] * 2
    assert model["metrics"]["test"]["r2"] > GOOD_R2
    out_of_fold = [row["price"] for row in rows_of(Path("oof.csv").read_text())]
    assert (len(out_of_fold), out_of_fold.count("")) == (800, 160)


@checks("tutorial.md")
def the_stacks_do_what_the_tutorial_says(example):
    names = run_all_python(example, needs=["torch", "flax", "optax"])
    x, y = names["x_valid"].numpy(), names["y_valid"].numpy()
    assert names["accuracy"].shape == (100,)
    assert names["accuracy"].min() > 0.9
    for name in ("jax_stack", "best", "stack", "loaded"):
        assert (names[name].predict(x).argmax(-1) == y).mean() > 0.9, name
    assert names["accuracy_by_size"][0] < names["accuracy_by_size"][-1]
    assert (np.diff(names["weight_sizes"]) < 0).all()
    assert [type(model) for model in names["models"]] == [names["Net"]] * 5


@checks("uncertainty.md")
def the_spread_has_two_parts_and_an_interval(example):
    predicted = predictions(run(example).stdout)
    assert inspect()["exact_coverage"]
    assert (predicted["price_lower"] < predicted["price"]).all()
    assert (predicted["price"] < predicted["price_upper"]).all()
    parts = np.hypot(predicted["price_std_model"], predicted["price_std_noise"])
    np.testing.assert_allclose(parts, predicted["price_std"], rtol=1e-5)


@pytest.fixture
def in_empty_folder(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)


@each_of([page for page in PAGES if page.name in CHECKS])
@pytest.mark.usefixtures("in_empty_folder")
def test_the_example_does_what_the_page_says(page):
    CHECKS[page.name](opening_example(page.read_text(encoding="utf-8")))


def test_every_page_is_run_or_excused():
    assert sorted([*CHECKS, *NOT_RUN]) == [page.name for page in PAGES]
    assert FREE_FORM.issubset(NOT_RUN)
    assert all((ROOT / test).is_file() for _, test in NOT_RUN.values() if test)


@pytest.mark.usefixtures("in_empty_folder")
def test_the_readmes_commands_and_python_run():
    Path("run").write_text('#!/bin/sh\n[ "$1" = test ] || exec manyfit "$@"\n')  # without the building
    Path("run").chmod(0o755)
    text = README.read_text(encoding="utf-8")
    quick_start, *_ = [shell(code).stdout for code in blocks_of(text, "sh")]
    assert_sound(predictions(quick_start)["price"])
    assert inspect("best.safetensors")["metrics"]["valid"]["r2"] > GOOD_R2
    _, for_a_table = blocks_of(text, "python")
    assert_sound(python(for_a_table)["mean"])


def test_the_readmes_first_example_trains_a_users_modules():
    pytest.importorskip("torch").manual_seed(0)
    first, _ = blocks_of(README.read_text(encoding="utf-8"), "python")
    names = python(first)
    assert len(names["nets"]) == 100
    assert np.mean([(net(names["x"]).argmax(1) == names["y"]).float().mean() for net in names["nets"]]) > 0.9
