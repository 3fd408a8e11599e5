"""`per`: its scores against scikit-learn's, its exports against `predict`, and its awkward groups."""

import io
import json
import runpy
import subprocess

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn import metrics

import manyfit
from common import ROOT

pytestmark = pytest.mark.filterwarnings("ignore::manyfit.Notice")

QUICK = {"per": "store", "members": 2, "hidden": [6], "periodic": 0, "epochs": 5, "quiet": True}
SIZES = {"a": 120, "b": 60, "few": 20, "tiny": 4}
NOT_INPUTS = ["y", "y2", "kind", "three", "w"]


def stores(sizes=SIZES, seed=0):
    rng = np.random.default_rng(seed)
    parts = []
    for i, (name, rows) in enumerate(sizes.items()):
        x, noise = rng.standard_normal((2, rows))
        signal = (-1) ** i * x + noise / 2
        columns = {"store": name, "x": np.where(np.arange(rows) % 9 == 4, np.nan, x * 100.0**i)}
        columns |= {"shade": rng.choice(["dark", "light"], rows), "w": rng.uniform(0.5, 2, rows) * (i + 1)}
        columns |= {"y": np.exp(signal / 3) * 10.0**i, "y2": signal - i, "kind": np.where(signal > 0, "up", "down")}
        parts.append(pd.DataFrame(columns | {"three": np.digitize(signal, [-0.5, 0.5])}))
    return pd.concat(parts).sample(frac=1, random_state=seed, ignore_index=True)


def trained(target="y", table=None, **options):
    used = {*np.atleast_1d(target), options.get("weight"), options.get("exposure")}
    table = (stores() if table is None else table).drop(columns=[name for name in NOT_INPUTS if name not in used])
    return manyfit.train(table, target=target, **QUICK | options)


NEW = stores({"a": 40, "b": 40, "few": 9, "tiny": 2, "new": 3}, seed=1)
KNOWN = NEW["store"].isin(["a", "b", "few"]).to_numpy()


@pytest.mark.parametrize("options", [{}, {"log_target": True}, {"target": ["y", "y2"]}])
def test_the_overall_scores_of_values_are_those_of_all_rows(options):
    model = trained(weight="w", **options)
    scores, rows = model.evaluate(NEW), NEW[KNOWN]
    actual, predicted = rows[model.targets_], model.predict(rows)
    assert (scores["rows"], scores["rows_left_out"]) == (89, 5)
    peers = {"rmse": metrics.root_mean_squared_error, "mae": metrics.mean_absolute_error, "r2": metrics.r2_score}
    for name, peer in peers.items():
        assert scores["metrics"][name] == pytest.approx(peer(actual, predicted, sample_weight=rows["w"]), rel=1e-5)
        for group in scores["groups"]:
            own = (rows["store"] == group["name"]).to_numpy()
            expected = peer(actual[own], predicted[own], sample_weight=rows["w"][own])
            assert group["metrics"][name] == pytest.approx(expected, rel=1e-4, abs=1e-5)
    assert model.score(NEW, NEW[model.targets_], NEW["w"]) == pytest.approx(scores["metrics"]["r2"], rel=1e-5)


def test_the_overall_scores_of_classes_are_those_of_all_rows():
    model = trained("kind", threshold="f1")
    scores, actual = model.evaluate(NEW)["metrics"], NEW["kind"][KNOWN] == "up"
    labels, chances = model.predict(NEW), model.predict_proba(NEW)[:, 1]
    assert all(label is None for label in labels[~KNOWN])
    assert np.isnan(chances[~KNOWN]).all()
    assert scores["auc"] == pytest.approx(metrics.roc_auc_score(actual, chances[KNOWN]))
    assert scores["log_loss"] == pytest.approx(metrics.log_loss(actual, chances[KNOWN]), rel=1e-5)
    assert scores["f1"] == pytest.approx(metrics.f1_score(actual, labels[KNOWN] == "up"))
    assert scores["accuracy"] == pytest.approx(model.score(NEW, NEW["kind"]))


def test_a_score_that_only_some_groups_have_is_not_given_for_all():
    table = stores({"a": 120, "b": 60})
    table.loc[table["store"] == "b", "kind"] = "down"  # so b has no threshold, and only its members have an accuracy
    valid = trained("kind", table, threshold="f1").inspect()["evaluations"]["valid"]
    assert valid["metrics"]["accuracy"] < 1
    assert valid["mean_member"]["accuracy"] is None
    assert valid["mean_member"]["log_loss"] > 0


@pytest.mark.parametrize("has_file", [False, True])
def test_out_of_fold_rows_are_in_their_places(tmp_path, has_file):
    rows = (NEW if has_file else stores()).assign(key=lambda table: "k" + table.index.astype(str))
    options = {"valid": rows} if has_file else {"folds": 2}
    model = trained(table=stores().assign(key="k") if has_file else rows, id="key", oof=tmp_path / "oof.csv", **options)
    written, validated = pd.read_csv(tmp_path / "oof.csv"), rows["store"].isin(["a", "b"])
    assert list(written["key"]) == list(rows["key"])
    assert list(written["y"].notna()) == list(validated)
    np.testing.assert_allclose(written["y"], model.out_of_fold().mean, rtol=1e-6)
    error = metrics.root_mean_squared_error(rows["y"][validated], written["y"][validated])
    assert model.metrics_["valid"]["rmse"] == pytest.approx(error, rel=1e-5)
    assert model.inspect()["evaluations"]["valid"]["rows_left_out"] == (~validated).sum()


def test_the_command_and_python_agree(tmp_path, command):
    stores().drop(columns=NOT_INPUTS[1:]).to_csv(tmp_path / "stores.csv", index=False)
    NEW.to_csv(tmp_path / "new.csv", index=False)
    flags = ["--per=store", "-n2", "--hidden=6", "--periodic=0", "--epochs=5"]
    summary = command("train", "stores.csv", "--target=y", *flags)
    assert "train, which flatters" in summary
    assert "no members" in summary
    printed = pd.read_csv(io.StringIO(command("predict", "stores.safetensors", "new.csv", "--per-member")))
    model = manyfit.load(tmp_path / "stores.safetensors")
    np.testing.assert_allclose(printed["y"], trained().predict(NEW), rtol=1e-5)
    np.testing.assert_allclose(printed["y"], (printed["y_m0"] + printed["y_m1"]) / 2, rtol=1e-5)
    assert model.groups_["scored_on"].fillna("").to_dict() == {"a": "valid", "b": "valid", "few": "train", "tiny": ""}
    assert list(model.members_["group"]) == ["a", "a", "b", "b", "few", "few"]
    assert len(model.curves_.groupby(["group", "id"])) == 6
    model.export(tmp_path / "report.html")
    assert "Without members, and so without predictions" in (tmp_path / "report.html").read_text()


def test_a_number_names_its_group_however_it_is_spelled():
    model = trained(table=stores({7: 40, 8: 40}))
    row = NEW.iloc[[0] * 5].assign(store=["7", "7.0", "007", "8", "70"])
    predicted = model.predict(row)
    assert predicted[0] == predicted[1] == predicted[2] == model.predict(row.assign(store=7.0))[0] != predicted[3]
    assert np.isnan(predicted[4])


def test_numbers_that_would_fall_together_are_refused():
    table = stores({2**53: 20, 2**53 + 1: 20})
    assert len(trained(table=table).groups_) == 2
    with pytest.raises(manyfit.InputError, match="too long"):
        trained(table=table.astype({"store": float}))


def test_what_only_other_groups_had_is_warned_of(tmp_path):
    table = stores({"a": 40, "b": 40})
    table.loc[table["store"] == "b", ["shade", "x"]] = "dark", 0.5
    trained(table=table).save(tmp_path / "model.safetensors")
    rows = pd.DataFrame({"store": ["a", "b"], "x": np.nan, "shade": "light"})
    with pytest.warns(manyfit.Notice, match="1 cell with an unseen category .* 1 cell missing where training had none"):
        manyfit.load(tmp_path / "model.safetensors").predict(rows)


def test_awkward_groups_do_not_stop_the_others():
    table = stores(dict.fromkeys(["usual", "flat", "weightless", "one patient"], 60))
    table["patient"] = np.where(table["store"] == "one patient", 0, table.index % 10)
    table.loc[table["store"] == "flat", ["y", "kind"]] = 3, "up"
    table.loc[table["store"] == "weightless", "w"] = 0
    table.loc[table.index[table["store"] == "usual"][:2], "store"] = None
    with pytest.warns(manyfit.Notice) as heard:
        values, classes = (trained(target, table, weight="w", group="patient", epochs=30) for target in ("y", "kind"))
    text = "\n".join(str(warning.message) for warning in heard)
    for part in ("2 rows of no group", "'weightless': Every weight", "'one patient': ", "no rows in the group 'flat'"):
        assert part in text
    flat = table[table["store"] == "flat"]
    np.testing.assert_allclose(values.predict(flat), 3, atol=0.05)
    assert classes.predict_proba(flat)[:, 1].min() > 0.9
    assert values.groups_["members"].to_dict() == {"flat": 2, "one patient": 2, "usual": 2, "weightless": 0}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"per": "y"}, "same column"),
        ({"per": "shop"}, "shop"),
        ({"per": "w", "weight": "w"}, "weight already"),
        ({"per": "x"}, "none has the 10 rows"),
        ({"group": "store"}, "same column"),
        ({"split": "data"}, "do not go together"),
        ({"folds": 2, "valid": 0.2}, "do not go together"),
        ({"valid": 0, "oof": "oof.csv"}, "no group has any"),
    ],
)
def test_what_has_no_meaning_is_refused(options, message):
    with pytest.raises(manyfit.InputError, match=message):
        trained(**options)


def test_neither_a_sweep_nor_a_warm_start_takes_groups(tmp_path):
    table, file = stores()[["store", "x", "y"]], tmp_path / "model.safetensors"
    with pytest.raises(manyfit.InputError, match="is for train"):
        manyfit.sweep(table, target="y", vary={"lr": [0.1, 0.01]}, **QUICK)
    for first, then in (("store", None), (None, "store")):
        manyfit.train(table, target="y", **QUICK | {"per": first}).save(file)
        with pytest.raises(manyfit.InputError, match="scaling"):
            manyfit.train(table, target="y", init=file, **QUICK | {"per": then})


def test_the_header_does_not_grow_with_the_groups_figures(tmp_path):
    def header_bytes(groups):
        trained(table=stores(dict.fromkeys(range(groups), 40)), members=1, epochs=1).save(tmp_path / "m.safetensors")
        header = (tmp_path / "m.safetensors").read_bytes()
        stored = json.loads(header[8 : 8 + int.from_bytes(header[:8], "little")])
        metadata = json.loads(stored["__metadata__"]["manyfit"])
        return len(json.dumps(stored)) - len(json.dumps(metadata["diagnostics"]))

    assert header_bytes(32) - header_bytes(2) < 30 * 25


def through_onnx(file, inputs):
    session = onnxruntime.InferenceSession(file)
    return dict(zip((port.name for port in session.get_outputs()), session.run(None, inputs), strict=True))


def through_c(file, inputs, like):
    def literal(cell):
        return json.dumps(cell) if isinstance(cell, str) else "NAN" if np.isnan(cell) else repr(float(cell))

    rows = ",".join("{" + ",".join(map(literal, row)) + "}" for row in zip(*inputs.values(), strict=True))
    shows = ""
    for port, values in like.items():
        name = port.replace(".", "_")
        for cell in [f"{name}[{i}]" for i in range(values.shape[1])] if values.ndim > 1 else [name]:
            shows += f'printf("%s,", out.{cell});' if values.dtype == object else f'printf("%.9g,", 1.0 * out.{cell});'
    source = f"""#include <stdio.h>\n#include "{file}"\nint main(void) {{ const model_input rows[] = {{{rows}}};
        for (size_t i = 0; i < sizeof rows / sizeof *rows; ++i) {{
            const model_output out = model_predict(&rows[i]); {shows} puts(""); }} }}"""
    program = file.with_suffix("")
    flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-xc", "-", "-lm", "-o", program]
    subprocess.run(["cc", *flags], input=source, text=True, check=True)
    cells = np.array(
        [line.split(",")[:-1] for line in subprocess.check_output(program, text=True).splitlines()], object
    )
    parts = np.split(cells, np.cumsum([values[0].size if values.ndim > 1 else 1 for values in like.values()]), axis=1)
    return {
        name: parts[i].astype(own.dtype if own.dtype == object else float) for i, (name, own) in enumerate(like.items())
    }


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("y", {"hidden": [[3], [4, 2]], "periodic": 2, "log_target": True}),
        ("y", {"loss": "tweedie", "exposure": "w"}),
        ("y", {"loss": "quantile", "members": 3, "lr": [0.01, 0.01, 1e12], "optimizer": "sgd"}),
        ("kind", {"threshold": "f1", "class_weight": "balanced"}),
        ("three", {"task": "classification"}),
    ],
)
def test_the_exports_send_each_row_to_its_group(tmp_path, target, options):
    model = trained(target, **options)
    details = model.predict_details(NEW, interval=0.8)
    if details.label is None:
        expected = {"": details.mean, "_std": details.std, "_lower": details.lower, "_upper": details.upper}
    else:
        blank = "" if target == "kind" else -1
        labels = np.array([blank if label is None else label for label in details.label])
        expected = {"": labels, "_p": details.mean, "_set": details.in_set}
    needed = ["store", "x", "shade", *(["w"] if "exposure" in options else [])]
    inputs = {name: NEW[name].to_numpy(object if name in ("store", "shade") else float) for name in needed}

    for extension in (".onnx", ".h"):
        model.export(tmp_path / f"model{extension}", interval=0.8)
    model.export(tmp_path / "model.npz")
    of_onnx = through_onnx(tmp_path / "model.onnx", inputs)
    of_c = through_c(tmp_path / "model.h", inputs, of_onnx)
    of_numpy = runpy.run_path(ROOT / "examples/predict_with_numpy.py")["predict"](
        np.load(tmp_path / "model.npz"), inputs
    )
    if target == "three":
        of_numpy[""] = np.where(of_numpy[""] == "", "-1", of_numpy[""]).astype(int)
    for suffix, wanted in expected.items():
        for found in (of_onnx[target + suffix], of_c[target + suffix], of_numpy.get(suffix, wanted)):
            if wanted.dtype.kind == "U":
                assert list(found.ravel()) == list(wanted)
            else:
                np.testing.assert_allclose(
                    found.reshape(wanted.shape).astype(float), wanted, 1e-3, 1e-5, err_msg=suffix
                )
    nothing = through_onnx(tmp_path / "model.onnx", {name: cells[:0] for name, cells in inputs.items()})
    assert len(nothing[target]) == 0
