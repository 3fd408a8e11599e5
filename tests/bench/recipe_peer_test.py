"""The default recipe may change between releases, and its peer in JAX must change with it."""

import json
import subprocess
from dataclasses import replace

import jax
from safetensors.numpy import load_file

from peers.with_jax_tuned import RECIPE, initial_weights
from program import write_data
from workloads import DEFAULT_RECIPE


def test_the_peer_has_the_recipes_settings_and_weights(real_build, tmp_path):
    work = replace(DEFAULT_RECIPE, rows=2048)
    write_data(work, tmp_path)
    command = [real_build / "bin/manyfit", "train", "x.npy", "--labels=y.npy", "--epochs=1", "--out=model", "--json"]
    model = json.loads(subprocess.check_output(command, cwd=tmp_path))
    member = model["members"][0]
    built_in = {"activation": "mish", "optimizer": "adamw", "schedule": "cyclic", "norm": "none", "block": "plain"}
    shape = {"hidden": list(work.hidden), "batch_size": work.batch_size, "periodic": work.WAVES}
    expected = RECIPE | built_in | shape | {"beta1": 0.9, "clip": 0, "warmup": 0}
    assert {name: member["settings"][name] for name in expected} == expected
    assert model["scale"] == "smooth"
    assert member["valid_rows"] == work.rows - work.training_rows

    layers = {name: tensor for name, tensor in load_file(tmp_path / "model").items() if name.startswith("stack0.")}
    peer = jax.tree.leaves(jax.eval_shape(lambda: initial_weights(work, jax.random.key(0))))
    assert sum(tensor[0].size for tensor in layers.values()) == sum(leaf.size for leaf in peer) == work.parameters
