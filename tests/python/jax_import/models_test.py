"""Networks and losses as their users write them, in plain JAX, Flax and Equinox."""

import pickle
from functools import partial

import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from against_jax import PLAIN_SGD, assert_close, assert_trains_as_jax, initial, member, normal, quick
from jax import random

from manyfit import InputError, Notice, Stack

X, Y = normal(14, 3), normal(14, 2)
LABELS = np.arange(14) * 5 % 3
TOKENS = np.random.default_rng(0).integers(7, size=(14, 4))
KEYS = random.split(random.key(0), 2)
LAYERS = {"hidden": (normal(2, 3, 5), normal(2, 5)), "out": (normal(2, 5, 3) / 2, normal(2, 3))}


def mlp(params, x):
    (w, b), (v, c) = params["hidden"], params["out"]
    return jnp.tanh(x @ w + b) @ v + c


def residual_of_poissons_equation(params, x, _):
    laplacian = jax.vmap(lambda point: jnp.trace(jax.hessian(lambda point: mlp(params, point)[0])(point)))(x)
    return jnp.mean((laplacian - 1) ** 2) / 10


def contrastive(params, x, _):
    z = mlp(params, x)
    z /= jnp.linalg.norm(z, axis=1, keepdims=True)
    return optax.softmax_cross_entropy_with_integer_labels(z @ z.T, jnp.arange(len(x))).mean()


LOSSES = {
    "picked": lambda params, x, y: -jax.nn.log_softmax(mlp(params, x))[jnp.arange(len(y)), y].sum() / len(y),
    "masked": lambda params, x, y: jnp.mean(jnp.var(mlp(params, x), 1, ddof=1), where=y > 0),
    "of the worst rows": lambda params, x, y: jax.lax.top_k(mlp(params, x)[:, 0], len(x) // 2)[0].mean(),
    "by segment": lambda params, x, y: jnp.square(jax.ops.segment_sum(mlp(params, x), y, 3)).mean() / 10,
    "of derivatives": residual_of_poissons_equation,
    "contrastive": contrastive,
}


@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_trains_as_in_jax(name):
    assert_trains_as_jax(LAYERS, LOSSES[name], X, LABELS, batch_size=8)


@pytest.mark.parametrize("guard", [lambda y: y < 3, lambda y: ~(y > 2), lambda y: y != 4])
def test_a_guarded_index_may_be_out_of_range(guard):
    def loss(w, y):
        return jnp.where(guard(y), w[y].sum(1) ** 2, 0).mean()

    assert_trains_as_jax(normal(2, 3, 2), loss, 2 * LABELS, batch_size=8)


def test_an_index_out_of_range_is_refused_if_no_guard_expects_it():
    with pytest.raises(InputError, match="'y' leads to the index 4"):
        Stack.from_jax(normal(2, 3), apply=None).fit(lambda w, y: (w[y] * (y != 2)).mean(), 2 * LABELS, steps=1)


def test_a_loss_gets_what_it_asks_for_by_name():
    def loss(params, step, x, train, *, buffers, key, scale):
        seen = {"rows": buffers["rows"] + len(x), "flag": ~buffers["flag"]}
        return scale * mlp(params, x).mean(), {"twice": 2 * step, "train": train, "buffers": seen}

    stack = Stack.from_jax(LAYERS, buffers={"rows": np.array([0, 100]), "flag": np.array([True, False])})
    history = stack.fit(partial(loss, scale=2), X, steps=3, batch_size=14, every=1, valid=(X,), quiet=True)
    np.testing.assert_array_equal(history["twice"][0], [0, 2, 4])
    assert (history["train"] == 1).all()
    assert_close(stack.to_jax(buffers=True)[1], {"rows": np.array([42, 142]), "flag": np.array([False, True])})


def test_a_changed_global_shows():
    factor = [1.0]

    def apply(params, x):
        return mlp(params, x) * factor[0]

    stack = Stack.from_jax(LAYERS, apply=apply)
    before, factor[0] = stack.predict(X), 2.0
    assert_close(stack.predict(X), 2 * before)


def test_the_pytree_comes_back_as_it_was_given():
    params = {
        "numpy": [normal(2, 3).astype(np.float64), np.array([[1], [-2]], np.int8), np.zeros((2, 0))],
        "jax": (jnp.ones((2, 2), jnp.bfloat16), jnp.array([True, False])),
        "keys": {"typed": KEYS, "raw": random.key_data(KEYS)},
        "other": [None, "text", 0.5],
    }
    with pytest.warns(Notice, match="numpy.0 is in float64"):
        stack = Stack.from_jax(params, apply=None)
    given, back = jax.tree.leaves(params), pickle.loads(pickle.dumps(stack)).to_jax()
    assert jax.tree.structure(back) == jax.tree.structure(params)
    for ours, theirs in zip(jax.tree.leaves(back), given, strict=True):
        assert type(ours) is type(theirs)
        assert getattr(ours, "dtype", None) == getattr(theirs, "dtype", None)
        assert np.all(ours == theirs)


def test_a_stack_with_a_lambda_pickles_and_still_predicts():
    stack = Stack.from_jax(LAYERS, apply=lambda params, x: {"mean": mlp(params, x), "rest": (x + 1,)})
    outputs = stack.predict(X)
    assert_close(pickle.loads(pickle.dumps(stack)).predict(X), outputs)
    assert_close(member(outputs["mean"]), mlp(member(LAYERS), X))


# Flax linen.


class Transformer(nn.Module):
    @nn.compact
    def __call__(self, tokens):
        embed = nn.Embed(7, 8)
        h = embed(tokens) + self.param("places", nn.initializers.normal(), (4, 8))
        h += nn.MultiHeadDotProductAttention(2)(nn.LayerNorm()(h), mask=nn.make_causal_mask(tokens))
        h += nn.Dense(8)(nn.gelu(nn.Dense(16)(nn.RMSNorm()(h))))
        return embed.attend(h[:, -1])


class Recurrent(nn.Module):
    @nn.compact
    def __call__(self, tokens):
        h = nn.RNN(nn.OptimizedLSTMCell(4))(jax.nn.one_hot(tokens, 7))
        return nn.Dense(3)(nn.RNN(nn.GRUCell(4), reverse=True)(h).mean(1))


class Regularised(nn.Module):
    rate: float

    @nn.compact
    def __call__(self, x, train):
        h = nn.relu(nn.BatchNorm(use_running_average=not train, momentum=0.5)(nn.Dense(40)(x)))
        return nn.Dense(2)(nn.Dropout(self.rate, deterministic=not train)(h))


@pytest.mark.parametrize("net", [Transformer(), Recurrent()], ids=["transformer", "recurrent"])
def test_a_flax_module_trains_and_predicts_as_in_jax(net):
    def loss(params, tokens, y):
        return optax.softmax_cross_entropy_with_integer_labels(net.apply(params, tokens), y).mean()

    stack = assert_trains_as_jax(initial(net, TOKENS), loss, TOKENS, LABELS, batch_size=14, apply=net.apply)
    assert_close(stack.predict(TOKENS)[1], quick(net.apply)(member(stack.to_jax(), 1), TOKENS))


def loss_of(net):
    def loss(params, x, y, key, train, buffers):
        variables = {"params": params, "batch_stats": buffers}
        outputs, new = net.apply(variables, x, train, rngs={"dropout": key}, mutable=["batch_stats"])
        return optax.l2_loss(outputs, y).mean(), {"buffers": new["batch_stats"]}

    return loss


def test_batch_statistics_are_flaxs():
    net = Regularised(rate=0)
    variables = initial(net, X, train=False)
    stack = Stack.from_jax(variables["params"], apply=net.apply, buffers=variables["batch_stats"], lr=0.1, **PLAIN_SGD)
    stack.fit(loss_of(net), X, Y, steps=1, batch_size=14, quiet=True)

    own = member(variables)
    step = quick(jax.grad(partial(loss_of(net), train=True), has_aux=True))
    gradient, new = step(own["params"], X, Y, KEYS[0], buffers=own["batch_stats"])
    params = jax.tree.map(lambda weight, slope: weight - 0.1 * slope, own["params"], gradient)
    assert_close(member(stack.to_jax(buffers=True)), (params, new["buffers"]))
    assert_close(stack.predict(X)[0], net.apply({"params": params, "batch_stats": new["buffers"]}, X, False))


def test_flaxs_dropout_acts_in_training_alone():
    net = Regularised(rate=0.5)
    variables = initial(net, X, train=False)
    stack = Stack.from_jax(variables["params"], apply=net.apply, buffers=variables["batch_stats"], lr=0.02)
    losses = stack.fit(loss_of(net), X, Y, steps=200, batch_size=14, every=50, quiet=True)["loss"]
    assert (losses[:, -1] < losses[:, 0] / 2).all()
    np.testing.assert_array_equal(stack.predict(X), stack.predict(X))
    params, statistics = stack.to_jax(buffers=True)
    without = Stack.from_jax(params, apply=Regularised(rate=0).apply, buffers=statistics)
    assert not np.allclose(stack.forward(X), without.forward(X), atol=0.1)


def test_a_flax_module_without_its_statistics_is_told_how_to_pass_them():
    net = Regularised(rate=0)
    with pytest.raises(InputError, match="batch_stats as buffers"):
        Stack.from_jax(initial(net, X, train=False)["params"], apply=net.apply).predict(X)


def test_statistics_among_the_params_serve_only_if_they_are_frozen():
    net = Regularised(rate=0)
    stack = Stack.from_jax(initial(net, X, train=False), apply=net.apply)
    for loss in ("mse", lambda variables, x, y: net.apply(variables, x, True, mutable="batch_stats")[0].mean()):
        with pytest.raises(InputError, match=r"batch_stats.BatchNorm_0.mean is among the params.*as buffers"):
            stack.fit(loss, X, Y, steps=1, quiet=True)
    stack.fit(lambda variables, x: net.apply(variables, x, False).mean(), X, steps=1, quiet=True)


class WithAnotherName(nn.Module):
    @nn.compact
    def __call__(self, x, is_learning=True):
        return nn.Dropout(0.5, deterministic=not is_learning)(nn.Dense(4)(x))


@pytest.mark.parametrize("net", [WithAnotherName(), nn.Sequential([nn.Dense(4), nn.Dropout(0.5, deterministic=False)])])
def test_a_flax_module_whose_dropout_stays_on_is_told_how_to_set_its_mode(net):
    with pytest.raises(InputError, match=r"(?s)random numbers in evaluation mode.*lambda params, x, key, train"):
        Stack.from_jax(initial(net, X), apply=net.apply).predict(X)


def test_the_variables_of_one_flax_module_are_told_of_the_members_axis():
    net = nn.Dense(3)
    with pytest.raises(InputError, match=r"members on its first axis, as jax.vmap"):
        Stack.from_jax(member(initial(net, X)), apply=net.apply).predict(X)


def test_parameter_groups_match_the_paths():
    net = nn.Sequential([nn.Dense(4), nn.Dense(2)])
    params = initial(net, X)
    stack = Stack.from_jax(params, apply=net.apply, parameter_groups={"params.layers_0.*": {"lr": 0}})
    stack.fit("mse", X, Y, steps=2, quiet=True)
    moved = jax.tree.map(lambda new, old: bool((new != old).any()), stack.to_jax(), params)["params"]
    assert moved == {"layers_0": {"kernel": False, "bias": False}, "layers_1": {"kernel": True, "bias": True}}


def test_a_module_of_flax_nnx_trains_with_dropout_and_batch_statistics():
    nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)

    class Net(nnx.Module):
        def __init__(self, rngs):
            self.embed, self.out = nnx.Embed(7, 16, rngs=rngs), nnx.Linear(16, 3, rngs=rngs)
            self.batch_norm, self.layer_norm = nnx.BatchNorm(16, rngs=rngs), nnx.LayerNorm(16, rngs=rngs)
            self.dropout = nnx.Dropout(0.2, rngs=rngs)

        def __call__(self, tokens):
            return self.out(self.dropout(self.layer_norm(self.batch_norm(self.embed(tokens[:, 0])))))

    definition, params, rest = nnx.split(nnx.vmap(lambda key: Net(nnx.Rngs(key)))(KEYS), nnx.Param, ...)

    def apply(params, tokens, buffers):
        net = nnx.merge(definition, params, buffers, copy=True)
        net.eval()
        return net(tokens)

    def loss(params, tokens, buffers):
        net = nnx.merge(definition, params, buffers, copy=True)
        errors = optax.softmax_cross_entropy_with_integer_labels(net(tokens), tokens[:, 0] % 3)
        return errors.mean(), {"buffers": nnx.state(net, nnx.Not(nnx.Param))}

    stack = Stack.from_jax(params, apply=apply, buffers=rest, lr=0.03)
    stack.fit(loss, TOKENS, steps=300, batch_size=14, quiet=True)
    assert (stack.predict(TOKENS).argmax(-1) == TOKENS[:, 0] % 3).all()
    params, rest = member(stack.to_jax(buffers=True))
    assert_close(stack.predict(TOKENS)[0], apply(params, TOKENS, rest))
    assert_close(stack.get("out.kernel")[0], params["out"]["kernel"][...])


def test_statistics_within_a_module_of_flax_nnx_are_not_left_stale():
    nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)
    definition, state = nnx.split(nnx.vmap(lambda key: nnx.BatchNorm(3, rngs=nnx.Rngs(key)))(KEYS))
    with pytest.raises(InputError, match="mean is among the params"):
        Stack.from_jax(state, apply=lambda state, x: nnx.merge(definition, state, copy=True)(x)).fit(
            "mse", X, X, steps=1
        )


# Equinox.


class Tagger(eqx.Module):
    embed: eqx.nn.Embedding
    attention: eqx.nn.MultiheadAttention
    norm: eqx.nn.LayerNorm
    dropout: eqx.nn.Dropout
    head: eqx.nn.MLP

    def __init__(self, key):
        self.embed, self.norm = eqx.nn.Embedding(7, 8, key=key), eqx.nn.LayerNorm(8)
        self.attention, self.dropout = eqx.nn.MultiheadAttention(2, 8, key=key), eqx.nn.Dropout(0.2)
        self.head = eqx.nn.MLP(8, 3, 16, 1, key=key)

    def __call__(self, tokens, key=None):
        h = jax.vmap(self.embed)(tokens)
        h = self.norm((h + self.attention(h, h, h))[0])
        return self.head(self.dropout(h, key=key, inference=key is None))


@pytest.fixture(scope="module")
def taggers():
    shapes = eqx.filter_eval_shape(eqx.filter_vmap(Tagger), KEYS)
    return jax.tree.map(lambda leaf: normal(*leaf.shape) / 3 if hasattr(leaf, "shape") else leaf, shapes)


def test_an_equinox_module_trains_as_in_jax(taggers):
    arrays, rest = eqx.partition(taggers, eqx.is_array)

    def loss(arrays, tokens, y):
        return optax.softmax_cross_entropy_with_integer_labels(jax.vmap(eqx.combine(arrays, rest))(tokens), y).mean()

    assert_trains_as_jax(arrays, loss, TOKENS, LABELS, batch_size=8)


def test_a_whole_equinox_module_trains_with_a_key_for_each_row(taggers):
    def loss(model, tokens, key):
        logits = jax.vmap(model)(tokens, random.split(key, len(tokens)))
        return optax.softmax_cross_entropy_with_integer_labels(logits, tokens[:, 0] % 3).mean()

    stack = Stack.from_jax(taggers, apply=lambda model, tokens: jax.vmap(model)(tokens), lr=0.02)
    stack.fit(loss, TOKENS, steps=200, batch_size=8, quiet=True)
    assert (stack.predict(TOKENS).argmax(-1) == TOKENS[:, 0] % 3).all()
    assert pickle.loads(pickle.dumps(stack)).to_jax().head.activation is taggers.head.activation


class Thinned(eqx.Module):
    scale: np.ndarray
    dropout: eqx.nn.Dropout

    def inference(self, x, key):
        """It only has the name of Equinox's flag."""
        return self.dropout(self.scale * x, key=key)


def test_equinoxs_dropout_acts_in_training_alone():
    def loss(model, x, key):
        y = model.inference(x, key)
        return y.mean(), {"dropped": (y == 0).mean()}

    stack = Stack.from_jax(Thinned(np.ones((2, 3), np.float32), eqx.nn.Dropout(0.5)), apply=Thinned.inference, lr=0)
    history = stack.fit(loss, X, steps=8, valid=(X,), quiet=True)
    assert_close(history["dropped"], 0.5, atol=0.15)
    assert not history["valid_dropped"].any()
    assert_close(stack.predict(X)[1], X)
    assert stack.to_jax().dropout.inference is False
