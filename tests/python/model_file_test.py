import json
import runpy

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open
from sklearn.base import clone

import manyfit
from common import HOUSES, ROOT, SMALL, SMALL_FLAGS
from manyfit import EnsembleClassifier, EnsembleRegressor, InputError


def contents(path):
    """All but the notes of which files were read, and of their decimal mark."""
    with safe_open(path, "numpy") as file:
        metadata = json.loads(file.metadata()["manyfit"])
        metadata.pop("source", None)
        del metadata["features"]["decimal"]
        return metadata, {name: file.get_tensor(name).tobytes() for name in file.keys()}  # noqa: SIM118


@pytest.mark.parametrize("kind", [EnsembleRegressor, EnsembleClassifier])
def test_arrays_give_the_commands_file(kind, line, command, tmp_path):
    X, y = line[0], np.digitize(line[1], [-1, 1])
    np.save(tmp_path / "X.npy", X)
    np.save(tmp_path / "y.npy", y)
    task = "regression" if kind is EnsembleRegressor else "classification"
    command("train", "X.npy", "--labels=y.npy", f"--task={task}", "--epochs=2")
    model = kind(epochs=2).fit(X, y)
    model.save(tmp_path / "python.safetensors")
    assert contents(tmp_path / "python.safetensors") == contents(tmp_path / "X.safetensors")
    np.testing.assert_array_equal(manyfit.load(tmp_path / "X.safetensors").predict(X), model.predict(X))


def test_a_path_and_a_frame_give_the_commands_file(houses, command, tmp_path):
    command("train", HOUSES, "--target=price", "--epochs=2")
    manyfit.train(HOUSES, target="price", epochs=2).save(tmp_path / "path.safetensors")
    manyfit.train(houses, target="price", epochs=2).save(tmp_path / "frame.safetensors")
    assert (tmp_path / "path.safetensors").read_bytes() == (tmp_path / "houses.safetensors").read_bytes()
    assert contents(tmp_path / "frame.safetensors") == contents(tmp_path / "houses.safetensors")


def test_the_commands_model_takes_files_frames_and_arrays(houses, command, tmp_path):
    command("train", HOUSES, "--target=price", "--ignore=kind", *SMALL_FLAGS)
    model = manyfit.load(tmp_path / "houses.safetensors")
    assert isinstance(model, EnsembleRegressor)
    assert model.inspect() == json.loads(command("inspect", "houses.safetensors", "--json"))
    expected = [
        row["price"] for row in json.loads(command("predict", "houses.safetensors", HOUSES, "--json"))["predictions"]
    ]
    X = houses.drop(columns="price")
    for data in (HOUSES, str(HOUSES), houses, X.to_numpy(), X.drop(columns="kind").to_numpy()):
        np.testing.assert_allclose(model.predict(data), expected, rtol=1e-6)


def test_a_loaded_model_has_the_parameters_that_make_it_again(line, tmp_path):
    weights = np.linspace(1, 2, 300)
    options = {"members": 3, "first_id": 8, "epochs": 3, "lr": [0.01, 0.02], "hidden": [[4], [4, 4]], "valid": 0.1}
    model = EnsembleRegressor(**options).fit(*line, sample_weight=weights)
    model.save(tmp_path / "model.safetensors")
    loaded = manyfit.load(tmp_path / "model.safetensors")
    assert (loaded.lr, loaded.hidden, loaded.n_features_in_) == ([0.01, 0.02], [(4,), (4, 4)], 3)
    np.testing.assert_array_equal(clone(loaded).fit(*line, weights).predict(line[0]), model.predict(line[0]))


@pytest.mark.parametrize("classes", [[9, 10], [False, True], ["no", "yes"], ["01", "02"], ["1", "1.0"], ["inf", "nan"]])
def test_classes_come_back_as_they_went(classes, line, tmp_path):
    X, y = line[0], np.array(classes)[(line[1] > 0).astype(int)]
    EnsembleClassifier(**SMALL).fit(X, y).save(tmp_path / "model.safetensors")
    loaded = manyfit.load(tmp_path / "model.safetensors")
    assert loaded.classes_.dtype == y.dtype
    assert loaded.score(X, y) > 0.95


def test_members_trained_apart_merge_into_one_run(line):
    halves = [EnsembleRegressor(**SMALL | {"members": 2, "first_id": first}).fit(*line) for first in (0, 2)]
    whole = EnsembleRegressor(**SMALL).fit(*line)
    np.testing.assert_array_equal(manyfit.merge(halves, *line).predict(line[0], True), whole.predict(line[0], True))
    with pytest.raises(InputError, match="id"):
        manyfit.merge([whole, whole])


def test_names_may_hold_commas(line, tmp_path):
    x, y = line
    frame = pd.DataFrame(x).rename(columns={0: "length, m"}).rename(columns=str)
    model = EnsembleRegressor(**SMALL, ignore=["length, m"]).fit(frame, pd.Series(y, name="mass, kg"))
    model.save(tmp_path / "model.safetensors")
    loaded = manyfit.load(tmp_path / "model.safetensors")
    assert loaded.targets_ == ["mass, kg"]
    assert loaded.get_params()["ignore"] == ["length, m"]


def test_an_export_is_the_commands(line, command, tmp_path):
    model = EnsembleRegressor(**SMALL, valid=0.3).fit(*line)
    model.save(tmp_path / "model.safetensors")
    command("export", "model.safetensors", "--out=command.onnx", "--interval=0.8", "--uncertainty")
    model.export(tmp_path / "python.onnx", interval=0.8, uncertainty=True)
    assert (tmp_path / "python.onnx").read_bytes() == (tmp_path / "command.onnx").read_bytes()


def test_a_notebook_is_exported_with_the_place_of_the_model(line, tmp_path):
    model = EnsembleRegressor(**SMALL).fit(*line)
    model.save(tmp_path / "saved_here.safetensors")
    model.export(tmp_path / "model.ipynb")
    assert "saved_here.safetensors" in (tmp_path / "model.ipynb").read_text()


def test_files_that_are_no_models_are_refused(tmp_path, line):
    with pytest.raises(FileNotFoundError):
        manyfit.load(tmp_path / "absent.safetensors")
    with pytest.raises(InputError, match=r"houses\.csv"):
        manyfit.load(HOUSES)
    with pytest.raises(InputError, match=r"\.onnx"):
        EnsembleRegressor(**SMALL).fit(*line).export(tmp_path / "model.docx")


@pytest.mark.parametrize(
    ("options", "version"),
    [({}, 3), ({"id": "c1"}, 4), ({"threshold": 0.3}, 4), ({"log_target": True}, 4)],
)
def test_a_file_has_the_oldest_version_that_gets_it_right(options, version, line, tmp_path):
    X, y = line
    manyfit.train(X, 1 + (y > 0), recipe="plain", epochs=1, quiet=True, **options).save(tmp_path / "m.safetensors")
    with safe_open(tmp_path / "m.safetensors", "numpy") as file:
        assert json.loads(file.metadata()["manyfit"])["format_version"] == version


def test_estimators_mix_as_the_function_does_also_after_load_and_clone(line, tmp_path):
    X, y = (own[:40] for own in line)
    mixed = manyfit.train(X, y, folds=2)
    mixed.save(tmp_path / "mix.safetensors")
    for estimator in (EnsembleRegressor(folds=2), clone(mixed), clone(manyfit.load(tmp_path / "mix.safetensors"))):
        assert len(estimator.fit(X, y).leaderboard_) > 1
        np.testing.assert_array_equal(estimator.predict(X), mixed.predict(X))
    assert len(EnsembleRegressor(folds=2, first_id=0).fit(X, y).members_) == 2


def test_the_default_model_of_a_skewed_table_predicts_from_its_npz(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"amount": rng.lognormal(0, 2, 160), "shop": rng.choice(list("abcdefghijkl"), 160)})
    model = EnsembleRegressor(folds=2).fit(X, np.log(X.amount) + (X.shop < "f") + rng.standard_normal(160))
    model.export(tmp_path / "m.npz")
    arrays = dict(np.load(tmp_path / "m.npz"))
    assert json.loads(arrays["metadata"].item())["stacks"][0]["layers"][2]["closes"] == 2
    found = runpy.run_path(ROOT / "examples/predict_with_numpy.py")["predict"](arrays, X)
    np.testing.assert_allclose(found[""][:, 0], model.predict(X), atol=1e-4)
