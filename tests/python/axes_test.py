"""Networks as text, and arrays that keep their axes."""

import pickle

import numpy as np
import pandas as pd
import pytest

import manyfit
from manyfit import EnsembleClassifier, InputError, Notice

RNG = np.random.default_rng(0)
IMAGES = RNG.integers(256, size=(90, 2, 3, 4), dtype=np.uint8)
LABELS = IMAGES[:, 0].mean((1, 2)) > 127
QUICK = {"network": "conv(4,3) relu mean", "members": 2, "epochs": 3}


def test_an_array_with_axes_is_a_matrix_with_an_input_shape(tmp_path):
    flat, held_out = IMAGES.reshape(90, -1), slice(60, None)
    model = EnsembleClassifier(valid=(IMAGES[held_out], LABELS[held_out]), **QUICK).fit(IMAGES[:60], LABELS[:60])
    expected = model.predict_proba(IMAGES)
    assert (model.n_features_in_, model.inspect()["input_shape"]) == (24, [2, 3, 4])
    for x in (flat, pd.DataFrame(flat), np.asfortranarray(IMAGES), IMAGES.tolist()):
        same = EnsembleClassifier(input_shape=(2, 3, 4), valid=(x[held_out], LABELS[held_out]), **QUICK)
        np.testing.assert_allclose(same.fit(x[:60], LABELS[:60]).predict_proba(IMAGES), expected, atol=1e-6)
    model.save(tmp_path / "model.safetensors")
    for other in (manyfit.load(tmp_path / "model.safetensors"), pickle.loads(pickle.dumps(model))):
        assert other.network == QUICK["network"]
        np.testing.assert_array_equal(other.predict_proba(flat), expected)
    assert model.predict(IMAGES[:0]).shape == (0,)


def test_axes_in_another_order_are_refused():
    model = EnsembleClassifier(**QUICK).fit(IMAGES, LABELS)
    with pytest.raises(InputError, match="would scramble"):
        model.predict(np.moveaxis(IMAGES, 1, -1))
    with pytest.raises(InputError, match="Give a network"):
        EnsembleClassifier().fit(IMAGES, LABELS)


def test_networks_vary_in_a_sweep_and_a_study():
    series, networks = IMAGES[:, 0], ["lstm(4) last", "gru(4) mean"]
    model = manyfit.sweep(series, LABELS, vary={"network": networks}, folds=2, epochs=2)
    assert sorted(model.leaderboard_["network"]) == sorted(networks)
    study = manyfit.Study(series, LABELS, vary={"network": networks}, folds=2, epochs=2)
    assert np.isfinite(study.run(study.ask(2))["score"]).all()


def test_a_mistake_in_the_text_is_shown():
    with pytest.raises(InputError, match=r"^network has a mistake at character 11: .* 'relu'\?\n"):
        EnsembleClassifier(network="conv(4,3) reul").fit(IMAGES, LABELS)


@pytest.mark.parametrize("network", ["conv(4,3) relu", "dense(4) gru(3) last"])
def test_transpose_trains_as_on_moved_axes(network):
    x = IMAGES * np.array([1.0, 50.0])[:, None, None] if "conv" in network else IMAGES[:, 0] * [1.0, 50, 3, 9]
    moved = np.moveaxis(x, 1, -1) if "conv" in network else np.moveaxis(x, -1, 1)
    usual = EnsembleClassifier(**QUICK | {"network": network}).fit(x, LABELS)
    turned = EnsembleClassifier(**QUICK | {"network": f"transpose {network}"}).fit(moved, LABELS)
    np.testing.assert_allclose(turned.predict_proba(moved), usual.predict_proba(x), atol=1e-4)


def test_a_wrong_shape_is_told_as_a_shape():
    model = EnsembleClassifier(**QUICK).fit(IMAGES, LABELS)
    with pytest.raises(InputError, match=r"shape \(2, 3, 4\), and the model takes \(rows, 2, 3, 4\).*X\[None\]"):
        model.predict(IMAGES[0])
    with pytest.raises(InputError, match=r"held-out X has the shape \(90, 3, 4\).*An axis is missing"):
        model.set_params(valid=(IMAGES[:, 0], LABELS)).fit(IMAGES, LABELS)


@pytest.mark.filterwarnings("error::manyfit.Notice")
def test_pixels_that_were_divided_are_noticed():
    model = EnsembleClassifier(**QUICK).fit(IMAGES, LABELS)
    model.predict(IMAGES // 255)  # dark images are no mistake
    with pytest.warns(Notice, match="training had whole numbers up to 255"):
        model.predict(IMAGES / 255)


def test_what_is_not_yet_token_ids_is_told_how_to_be():
    model = EnsembleClassifier(network="embed(4,3) gru(3) last", members=1, epochs=1)
    ragged = [[1, 2], [1, 2, 3]] * 45
    for x in (ragged, pd.Series(ragged)):
        with pytest.raises(InputError, match=r"from 2 to 3.*Pad"):
            model.fit(x, LABELS)
    with pytest.raises(InputError, match=r"Map each letter .* from 0 to 3"):
        model.fit(pd.DataFrame(RNG.choice(list("ACGT"), (90, 5))), LABELS)


def test_a_clip_that_is_there_is_not_advised():
    with pytest.raises(manyfit.Error, match=r"Try a lower lr\.$"):
        EnsembleClassifier(lr=1e9, **QUICK).fit(IMAGES, LABELS)
