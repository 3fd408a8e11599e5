"""The jobs that manyfit and its peers are timed on, in float32, with rows shuffled for each member."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

LEARNING_RATE = 1e-3


@dataclass(frozen=True)
class Workload:
    """Dense layers with ReLU, under Adam."""

    name: str
    inputs: int
    hidden: tuple[int, ...]
    outputs: int
    loss: str
    batch_size: int
    rows: int
    members: int
    epochs: int

    def __post_init__(self) -> None:
        if self.loss not in ("mse", "cross-entropy"):
            raise ValueError(f"loss is mse or cross-entropy, not '{self.loss}'")
        if min(self.inputs, *self.hidden, self.outputs, self.batch_size, self.rows, self.members, self.epochs) < 1:
            raise ValueError("every size must be 1 or more")
        if self.rows % self.batch_size:
            raise ValueError("rows must be a multiple of batch_size, since JAX's scan takes no short batch")

    @property
    def layers(self) -> list[tuple[int, int]]:
        """The inputs and outputs of each dense layer."""
        return list(pairwise((self.inputs, *self.hidden, self.outputs)))

    @property
    def depth(self) -> int:
        """The layers of all kinds."""
        return len(self.layers)

    @property
    def parameters(self) -> int:
        """Of one member."""
        return sum((fan_in + 1) * fan_out for fan_in, fan_out in self.layers)

    @property
    def training_rows(self) -> int:
        """Of one member."""
        return self.rows

    @property
    def steps_per_member(self) -> int:
        return self.epochs * self.training_rows // self.batch_size

    @property
    def steps(self) -> int:
        return self.members * self.steps_per_member

    @property
    def flop_per_step(self) -> int:
        """Three products for each layer, but two for the first, whose input needs no gradient."""
        first, *others = (fan_in * fan_out for fan_in, fan_out in self.layers)
        return 2 * self.batch_size * (2 * first + 3 * sum(others))

    def data(self) -> tuple[NDArray[np.float32], NDArray[Any]]:
        """Normal inputs, and targets that are a function of them, so that the loss can fall."""
        rng = np.random.default_rng(2024)
        x = rng.standard_normal((self.rows, self.inputs), dtype=np.float32)
        directions = rng.standard_normal((self.inputs, self.outputs), dtype=np.float32)
        projected = x @ (directions / np.linalg.norm(directions, axis=0))
        if self.loss == "mse":
            return x, projected / 2 + np.sin(2 * projected)
        return x, projected.argmax(axis=1).astype(np.int32)

    def batches(self) -> NDArray[np.int32]:
        """The rows of every step, [members, steps, batch_size]. Peers get them free; manyfit shuffles on the clock."""
        rng = np.random.default_rng(2025)
        orders = np.empty((self.members * self.epochs, self.training_rows), np.int32)
        for order in orders:
            order[:] = rng.permutation(self.training_rows)
        return orders.reshape(self.members, self.steps_per_member, self.batch_size)


@dataclass(frozen=True)
class TunedWorkload(Workload):
    """A regression under the default recipe, with its embedding of the inputs and its cross-validation."""

    FOLDS: ClassVar = 8
    WAVES: ClassVar = 16
    MIXTURES: ClassVar = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.loss != "mse" or self.rows % (self.FOLDS * self.batch_size):
            raise ValueError(f"the default recipe is timed with mse, on {self.FOLDS} folds of whole batches")

    @property
    def layers(self) -> list[tuple[int, int]]:
        return list(pairwise(((1 + self.MIXTURES) * self.inputs, *self.hidden, self.outputs)))

    @property
    def depth(self) -> int:
        return super().depth + 3  # a scale, the waves, and another scale

    @property
    def parameters(self) -> int:
        scales = 2 * (self.inputs + self.layers[0][0])
        return super().parameters + scales + self.inputs * self.WAVES * (2 + self.MIXTURES)

    @property
    def training_rows(self) -> int:
        return self.rows - self.rows // self.FOLDS


WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("tiny", 8, (50,), 1, "mse", batch_size=32, rows=8192, members=256, epochs=4),
        Workload("small", 64, (64, 64), 10, "cross-entropy", batch_size=64, rows=4096, members=256, epochs=2),
        Workload("medium", 32, (256, 256, 256), 1, "mse", batch_size=256, rows=16384, members=16, epochs=1),
        Workload("image", 784, (128,), 10, "cross-entropy", batch_size=128, rows=16384, members=16, epochs=2),
    )
}
DEFAULT_RECIPE = TunedWorkload(
    "default", 16, (128, 128, 128), 1, "mse", batch_size=256, rows=16384, members=8, epochs=2
)


def parse_workload(text: str, named: Mapping[str, Workload] = WORKLOADS) -> Workload:
    """A name, then any changes to it: "small" or "small:members=3:hidden=33,17"."""
    name, *edits = text.split(":")
    if name not in named:
        raise ValueError(f"there is no workload '{name}': choose {', '.join(named)}")
    known = [field.name for field in fields(Workload)[1:]]
    changes: dict[str, Any] = {"name": text}
    for key, _, value in (edit.partition("=") for edit in edits):
        if key not in known:
            raise ValueError(f"a workload has no '{key}': choose {', '.join(known)}")
        if key == "hidden":
            changes[key] = () if value == "none" else tuple(int(width) for width in value.split(","))
        else:
            changes[key] = value if key == "loss" else int(value)
    return replace(named[name], **changes)
