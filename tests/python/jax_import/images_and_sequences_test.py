"""Convolutional, recurrent and attention networks, and the random changes that a loss makes to images."""

from functools import partial

import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from against_jax import PLAIN_SGD, assert_close, assert_trains_as_jax, initial, member, normal, quick
from jax import lax, random

import manyfit
from manyfit import Stack
from manyfit._jax import loops

IMAGES, SERIES = normal(9, 7, 5, 3), normal(9, 4, 3)
LENGTHS = np.arange(9) % 4 + 1
KERNELS, MIXING = normal(2, 3, 2, 3, 2) / 3, normal(2, 3, 3) / 2


def assert_one_graph_serves_any_rows(stack):
    assert stack._fitter._importers[True].general


class Convolutional(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        h = nn.relu(nn.BatchNorm(use_running_average=not train, momentum=0.5)(nn.Conv(6, (3, 2))(x)))
        h = nn.Conv(4, (2, 2), feature_group_count=2, padding="CIRCULAR")(nn.max_pool(h, (3, 3), (2, 2), "SAME"))
        h = nn.ConvTranspose(2, (3, 2), (2, 2))(nn.GroupNorm(2)(h))
        return nn.Dense(2)(nn.avg_pool(h, (3, 3), (2, 2), "SAME", count_include_pad=False).reshape(len(x), -1))


def test_a_convolutional_network_trains_predicts_and_loads(tmp_path):
    net = Convolutional()
    variables = initial(net, IMAGES, train=False)

    def loss(params, x, buffers):
        outputs, new = net.apply({"params": params, "batch_stats": buffers}, x, True, mutable="batch_stats")
        return jnp.sin(outputs).mean(), {"buffers": new["batch_stats"]}

    @quick
    def in_jax(params, batch_stats):
        gradient, new = jax.grad(loss, has_aux=True)(params, IMAGES, batch_stats)
        params = jax.tree.map(lambda weight, slope: weight - 0.1 * slope, params, gradient)
        return (params, new["buffers"]), net.apply({"params": params, "batch_stats": new["buffers"]}, IMAGES, False)

    stack = Stack.from_jax(variables["params"], apply=net.apply, buffers=variables["batch_stats"], lr=0.1, **PLAIN_SGD)
    stack.fit(loss, IMAGES, steps=1, batch_size=9, quiet=True)
    trained, outputs = in_jax(**member(variables))
    assert_close(member(stack.to_jax(buffers=True)), trained)
    assert_close(stack.predict(IMAGES)[0], outputs)

    stack.save(tmp_path / "stack.safetensors")
    loaded = manyfit.load(tmp_path / "stack.safetensors")
    assert_close(loaded.predict(IMAGES[:1])[0], outputs[:1])
    loaded.fit(None, IMAGES, epochs=1, batch_size=4, quiet=True)


class Tagger(nn.Module):
    @nn.compact
    def __call__(self, x, lengths):
        h = nn.Bidirectional(nn.RNN(nn.OptimizedLSTMCell(2)), nn.RNN(nn.GRUCell(2)))(x, seq_lengths=lengths)
        is_real = jnp.arange(x.shape[1]) < lengths[:, None]
        mask = nn.combine_masks(nn.make_causal_mask(is_real), nn.make_attention_mask(is_real, is_real))
        h += nn.MultiHeadDotProductAttention(2)(h, mask=mask)
        return nn.RNN(nn.LSTMCell(2), return_carry=True)(h, seq_lengths=lengths)[0][1]


def test_a_network_on_padded_sequences_trains_as_in_jax():
    net = Tagger()
    params = initial(net, SERIES, LENGTHS)
    stack = assert_trains_as_jax(params, lambda *given: net.apply(*given).mean(), SERIES, LENGTHS, batch_size=9)
    assert_one_graph_serves_any_rows(stack)


def test_equinoxs_layers_under_vmap_train_as_in_jax():
    def make(key):
        return eqx.nn.Sequential(
            [
                *(eqx.nn.Conv2d(7, 4, 3, padding=1, key=key), eqx.nn.GroupNorm(2, 4)),
                *(eqx.nn.MaxPool2d(2, 2, use_ceil=True), eqx.nn.ConvTranspose2d(4, 2, 3, 2, groups=2, key=key)),
                eqx.nn.AdaptiveAvgPool2d((3, 2)),
            ]
        )

    shapes = eqx.filter_eval_shape(eqx.filter_vmap(make), random.split(random.key(0)))
    models = jax.tree.map(lambda leaf: normal(*leaf.shape) / 3 if hasattr(leaf, "shape") else leaf, shapes)
    arrays, rest = eqx.partition(models, eqx.is_array)

    def loss(arrays, x):
        return jnp.sin(jax.vmap(eqx.combine(arrays, rest))(x)).mean()

    assert_one_graph_serves_any_rows(assert_trains_as_jax(arrays, loss, IMAGES, batch_size=9))


def features(kernel, x):
    h = jnp.tanh(lax.conv_general_dilated(x, kernel, (2, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")))
    return lax.reduce_window(h, -np.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "SAME").mean()


def recurrence(w, x, **keywords):
    def turn(carry, x):
        h = jnp.tanh(carry["h"] @ w + x)
        return {"h": h, "count": carry["count"] + 1}, h * carry["count"]

    return lax.scan(jax.checkpoint(turn), {"h": x[:, 0], "count": 0}, x.swapaxes(0, 1), **keywords)[1].swapaxes(0, 1)


def attention(w, x):
    heads, lengths = (x @ w)[..., None], 1 + (x[..., 0] > 0)[:, 1:].sum(1)
    options = {"is_causal": True, "key_value_seq_lengths": lengths, "bias": jnp.tile(w[0, 0], (4, 4))}
    return jax.nn.dot_product_attention(heads, heads[:, :, :1], heads[:, :, 1:2], **options).mean()


LOSSES = {
    "inner step": (lambda k, x: features(k - jax.grad(features)(k, x), x), KERNELS, IMAGES),
    "gradient penalty": (lambda k, x: jnp.square(len(x) * jax.grad(features, 1)(k, x)).sum(), KERNELS, IMAGES),
    "gradient of each row": (
        lambda k, x: jnp.square(jax.vmap(jax.grad(features), (None, 0))(k, x[:, None])).mean(),
        *(KERNELS, IMAGES),
    ),
    "stacked scans": (lambda w, x: recurrence(w, recurrence(w, x)[:, ::-1], reverse=True).mean(), MIXING, SERIES),
    "gradient of a scan": (lambda w, x: jax.grad(lambda x: recurrence(w, x).sum())(x).var(), MIXING, SERIES),
    "nested scans": (
        lambda w, x: lax.scan(lambda h, _: (recurrence(w, h), None), x, length=2)[0].mean(),
        *(MIXING, SERIES),
    ),
    "attention": (attention, MIXING, SERIES),
}


@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_trains_as_in_jax(name):
    loss, params, x = LOSSES[name]
    assert_one_graph_serves_any_rows(assert_trains_as_jax(params, loss, x, batch_size=9))


def test_a_window_that_jax_cannot_differentiate_has_its_gradient():
    def products(x):
        return lax.reduce_window(x, 1.0, lambda a, b: a * b, (1, 2, 1), (1, 1, 1), "VALID")

    stack = Stack.from_jax(MIXING, apply=None, lr=1, **PLAIN_SGD)
    stack.fit(lambda w, x: products(x @ w).mean(), SERIES, steps=1, batch_size=9, quiet=True)
    gradient = jax.jacfwd(lambda w: products(SERIES @ w).mean())(MIXING[0])
    assert_close(stack.to_jax()[0], MIXING[0] - gradient)


def test_a_loop_is_unrolled_again_only_when_something_has_changed(monkeypatch):
    settings = {"gain": 1.0, "table": np.ones(3, np.float32), "slope": 1.0}
    unrolled, element = [], loops._element
    monkeypatch.setattr(loops, "_element", lambda *given: unrolled.append(True) or element(*given))

    @jax.custom_vjp
    def scaled_gradient(x):
        return x

    scaled_gradient.defvjp(lambda x: (x, None), lambda _, dy: (dy * settings["slope"],))

    def loss(w, x):
        def turn(total, x):
            return total + (scaled_gradient(w) * x * settings["gain"] * settings["table"]).mean(), None

        return lax.scan(turn, 0.0, x.swapaxes(0, 1))[0]

    stack = Stack.from_jax(np.zeros((1, 3), np.float32), apply=None, lr=1, **PLAIN_SGD)

    def step():
        unrolled.clear()
        before = stack.to_jax().copy()
        stack.fit(loss, SERIES, steps=1, batch_size=9, quiet=True)
        return stack.to_jax() - before

    first = step()
    assert_close(step(), first)
    assert not unrolled
    for doublings, name in enumerate(settings, 1):
        settings[name] *= 2
        assert_close(step(), first * 2**doublings)


def crop_and_flip(key, image):
    first, second = random.split(key)
    part = lax.dynamic_slice(image, random.randint(first, (2,), 0, np.array([3, 2])), (2, 2))
    return lax.cond(random.bernoulli(second), partial(jnp.flip, axis=1), lambda part: part, part)


@pytest.mark.parametrize("for_each_row", [True, False])
def test_crops_and_flips_take_each_place_equally_often(for_each_row):
    image = np.arange(12, dtype=np.float32).reshape(4, 3)
    parts = [image[top : top + 2, left : left + 2] for top in range(3) for left in range(2)]
    parts = np.array(parts + [part[:, ::-1] for part in parts])

    def loss(weight, x, key):
        keys = random.split(key, len(x)) if for_each_row else key
        cropped = jax.vmap(crop_and_flip, (0 if for_each_row else None, 0))(keys, x)
        shares = (cropped[:, None] == parts).all((2, 3)).mean(0)
        return weight**2, {"largest": shares.max(), **{f"part {n}": share for n, share in enumerate(shares)}}

    stack = Stack.from_jax(np.zeros(4, np.float32), apply=None)
    history = stack.fit(loss, np.tile(image, (20, 1, 1)), steps=1000, batch_size=20, quiet=True)
    assert_close([history[f"part {n}"].mean() for n in range(12)], [1 / 12] * 12, atol=0.02)
    assert (history["largest"] < 0.5).all() if for_each_row else (history["largest"] == 1).all()
    assert_one_graph_serves_any_rows(stack)


def test_a_maximum_after_batch_statistics_keeps_one_graph_for_any_rows():
    """Compiled lightly, JAX's own gradient of this goes astray, and the comparison must not believe it."""

    def loss(params, x):
        h = lax.conv_general_dilated(x, params["w"], (1,), "SAME", dimension_numbers=("NHC", "HIO", "NHC"))
        h = (h - h.mean((0, 1))) * lax.rsqrt(h.var((0, 1)) + 1e-5) * params["gain"] + params["bias"]
        return jnp.mean(jnp.sin(jax.nn.relu(h).reshape(len(x), -1, 2, 32).max(2)))

    params = {"w": normal(1, 7, 4, 32), "gain": 1 + normal(1, 32) / 9, "bias": normal(1, 32, seed=1) / 9}
    stack = Stack.from_jax(params, apply=None)
    stack.fit(loss, normal(20, 128, 4), steps=1, quiet=True)
    assert "[rows, 128, 32" in stack._held.core.program()
