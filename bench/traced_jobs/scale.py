"""python -m traced_jobs.scale WAY: what a member and a step cost before and after each size grows tenfold, as JSON.

With `fields` in place of a way to make members, it prints the memory of many neural fields.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

import manyfit
from measurement import peak_memory

BATCH = 32
REPEATS = 3
USUAL = {"members": 1000, "rows": 10 * BATCH, "epochs": 10}
MANY = USUAL | {"members": 10_000, "epochs": 3}
OPTIONS: dict[str, Any] = {"devices": "cpu"}

Train = Callable[[Any, Any, int], object]


def fit_of(stack: manyfit.Stack, loss: Any) -> Train:
    return lambda x, y, epochs: stack.fit(loss, x, y, epochs=epochs, batch_size=BATCH, quiet=True)


@cache
def modules(count: int) -> list[Any]:
    from torch import nn

    return [nn.Sequential(nn.Linear(8, 32), nn.Tanh(), nn.Linear(32, 1)) for _ in range(count)]


def maker(way: str, members: int) -> Callable[[], Train]:
    """What the user has beforehand is made here, and not timed."""
    rates = np.geomspace(1e-4, 1e-2, members)
    if way == "Stack":
        return lambda: fit_of(manyfit.Stack(members=members, inputs=8, hidden=[32], lr=rates, **OPTIONS), "mse")
    if way == "from_torch":
        given = modules(members)
        return lambda: fit_of(
            manyfit.Stack.from_torch(given, lr=rates, **OPTIONS), lambda model, x, y: (model(x) - y).abs().mean()
        )
    if way == "from_jax":
        import jax.numpy as jnp

        def loss(params: Any, x: Any, y: Any) -> Any:
            return jnp.abs(jnp.tanh(x @ params[0] + params[1]) @ params[2] + params[3] - y).mean()

        rng = np.random.default_rng(0)
        params = [rng.standard_normal((members, *shape), np.float32) / 4 for shape in ((8, 32), (32,), (32, 1), (1,))]
        return lambda: fit_of(manyfit.Stack.from_jax(params, apply=None, lr=rates, **OPTIONS), loss)

    def train(x: Any, y: Any, epochs: int) -> object:
        options = {"recipe": "plain", "hidden": [32], "batch_size": BATCH, "quiet": True} | OPTIONS
        return manyfit.train(x, y[:, 0], members=members, lr=rates, epochs=epochs, **options)

    return lambda: train


def costs(way: str, sizes: dict[str, int]) -> dict[str, float]:
    rng, make = np.random.default_rng(0), maker(way, sizes["members"])
    x, y = (rng.standard_normal((sizes["rows"], width), np.float32) for width in (8, 1))
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        train = make()
        made = time.perf_counter()
        train(x, y, sizes["epochs"])
        times.append((made - start, time.perf_counter() - made))
    making, training = map(min, zip(*times, strict=True))
    steps = sizes["members"] * sizes["epochs"] * sizes["rows"] // BATCH
    return sizes | {"making": making / sizes["members"], "step": training / steps}


def growth(way: str) -> dict[str, Any]:
    usual = costs(way, USUAL)
    starts = {"members": costs(way, MANY), "rows": usual, "epochs": usual}
    return {
        size: (start, costs(way, {name: int(start[name]) * (10 if name == size else 1) for name in USUAL}))
        for size, start in starts.items()
    }


def fields(members: int = 5000) -> dict[str, int]:
    import torch

    class Field(torch.nn.Sequential):
        def forward(self, places: Any) -> Any:
            return self[2](torch.sin(8 * self[1](torch.sin(8 * self[0](places)))))

    def fit(given: list[Any]) -> int:
        images = np.random.default_rng(0).random((len(given), 1024, 3), np.float32)
        stack = manyfit.Stack.from_torch(given, **OPTIONS)
        data = places, manyfit.per_member(images)
        stack.fit(lambda model, x, y: (model(x) - y).square().mean(), *data, steps=4, batch_size=1024, quiet=True)
        return images.nbytes

    given = [Field(torch.nn.Linear(2, 16), torch.nn.Linear(16, 16), torch.nn.Linear(16, 3)) for _ in range(members)]
    places = np.indices((32, 32), np.float32).reshape(2, -1).T / 16 - 1
    fit(given[:2])  # which loads the code
    before = peak_memory()
    images, states = fit(given), 3 * 4 * members * sum(each.numel() for each in given[0].parameters())
    return {"members": members, "grown": peak_memory() - before, "images": images, "states": states}


if __name__ == "__main__":
    print(json.dumps(fields() if sys.argv[1] == "fields" else growth(sys.argv[1])))
