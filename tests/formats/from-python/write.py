"""Wrote the files of this folder."""

import pickle
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import torch
from jobs import OWN_CODE, X, Y, network, pinball

import manyfit

expected = {}


def keep(name, stack):
    """Both ways, with what it predicts now and after three more steps."""
    expected[name] = stack.predict(X)
    stack.save(f"{name}.safetensors")
    Path(f"{name}.pickle").write_bytes(pickle.dumps(stack))
    if name == "perceptrons":
        stack.step()
    stack.fit(None, X, Y, steps=3, batch_size=5)
    expected[f"{name}_later"] = stack.predict(X)


# A pickle leaves out a lambda, where it would name a function of this script.
apply = lambda params, x, buffers: buffers["gain"] * jnp.tanh(x @ params["w"]) + params["b"]  # noqa: E731


def jax_loss(params, x, y, buffers):
    weights = jnp.asarray(np.cos(np.arange(len(x))) ** 2, jnp.float32)  # so it has a graph for each size of batch
    return jnp.mean(weights[:, None] * (apply(params, x, buffers) - y) ** 2), {
        "buffers": {"gain": 0.99 * buffers["gain"]}
    }


torch.manual_seed(0)
from_torch = manyfit.Stack.from_torch([network(), network()], optimizer="rmsprop")
from_torch.fit("mse", X, Y, steps=3, batch_size=5)
Path("module.pickle").write_bytes(pickle.dumps(from_torch[:].as_module().eval()))
keep("torch", from_torch)

params = {"w": jnp.array([[[0.5], [-1]], [[1], [0.2]]]), "b": jnp.zeros((2, 1))}
from_jax = manyfit.Stack.from_jax(params, apply=apply, buffers={"gain": jnp.array([1.0, 2.0])}, lr=0.05)
from_jax.fit(jax_loss, X, Y, steps=3, batch_size=5)
keep("jax", from_jax)

perceptrons = manyfit.Stack(members=2, inputs=2, hidden=[3], activation="tanh", optimizer="sgd", lr=[0.1, 0.2])
perceptrons.fit("mse", X, Y, steps=3, batch_size=5)
perceptrons.backward(perceptrons.forward(X) / 12)  # this gradient waits in the file
keep("perceptrons", perceptrons)

own = manyfit.EnsembleRegressor(network=network, loss=pinball, **OWN_CODE)
Path("own.checkpoint").unlink(missing_ok=True)
own.set_params(epochs=5, checkpoint="own.checkpoint").fit(X, Y[:, 0])
own.set_params(epochs=10, checkpoint=None).fit(X, Y[:, 0]).save("own.safetensors")
expected["own"] = own.predict(X)

days = np.array(["2024-01-01", "2025-01-01"], "datetime64[s]")[(Y[:, 0] > 0).astype(int)]
classifier = manyfit.EnsembleClassifier(hidden=[3], epochs=30, **OWN_CODE).fit(X, days)
classifier.save("classifier.safetensors")
Path("classifier.pickle").write_bytes(pickle.dumps(classifier))
expected |= {"classes": classifier.predict(X), "probabilities": classifier.predict_proba(X)}
np.savez("expected.npz", **expected)
