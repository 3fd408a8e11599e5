"""Arrays of uint8 give the bits of the same numbers in float32, and are never widened as a whole."""

import tracemalloc

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from manyfit import InputError, Stack, per_member

RNG = np.random.default_rng(0)
IMAGES = RNG.integers(0, 256, (2, 45, 3, 5, 7), np.uint8)
LABELS = RNG.integers(0, 4, 45)
KEPT = RNG.random((2, 45), np.float32)


class Net(nn.Module):
    def __init__(self, inputs=None):
        super().__init__()
        self.features = nn.Identity() if inputs else nn.Conv2d(3, 2, 3)
        self.head = nn.Linear(inputs or 30, 4)

    def forward(self, x):
        return self.head(self.features(x.float() / 255).flatten(1))


def started(inputs=None, **options):
    torch.manual_seed(0)
    return Stack.from_torch([Net(inputs), Net(inputs)], **options)


def classify(model, x, y, weight=1):
    return (functional.cross_entropy(model(x), y, reduction="none") * weight).mean()


def compare(model, x, other):
    return ((model(x) - model(other)) ** 2).mean()


CASES = {
    "shared": (classify, lambda images: (images[0], LABELS)),
    "beside each member's weights": (classify, lambda images: (images[0], LABELS, per_member(KEPT))),
    "each member's own": (classify, lambda images: (per_member(images), LABELS)),
    "ragged": (classify, lambda images: (per_member([images[0], images[1, :9]]), per_member([LABELS, LABELS[:9]]))),
    "two arrays": (compare, tuple),
    "a built-in loss": ("cross-entropy", lambda images: (images[0], LABELS.astype(images.dtype))),
}


@pytest.mark.parametrize("case", CASES)
def test_bytes_train_and_predict_as_their_floats(case):
    loss, data_of = CASES[case]
    results = []
    for images in (IMAGES, IMAGES.astype(np.float32)):
        stack, data = started(), data_of(images)
        history = stack.fit(loss, *data, steps=7, batch_size=16, valid=data)
        results.append([history["loss"], history["valid_loss"], *stack.predict(data[0])])
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_a_perceptron_takes_bytes_in_every_call():
    x, results = IMAGES[0].reshape(45, -1), []
    for dtype in (np.uint8, np.float32):
        stack = Stack(members=2, inputs=105, hidden=[5], outputs=4)
        stack.fit("cross-entropy", x.astype(dtype), LABELS.astype(dtype), epochs=2)
        results.append([stack.predict(x.astype(dtype)), stack.backward(stack.forward(x.astype(dtype)))])
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_a_label_in_a_byte_is_checked():
    with pytest.raises(InputError, match="index 200 in row 3"):
        started().fit("cross-entropy", IMAGES[0], np.where(np.arange(45) == 3, 200, LABELS).astype(np.uint8), steps=1)


def test_numpy_makes_no_wide_copy(monkeypatch):
    monkeypatch.setattr("manyfit._trace.importer._MOST_TRACED_VALUES", 1000)  # a trace takes a fixed amount
    x, y = RNG.integers(0, 256, (20_000, 500), np.uint8), RNG.integers(0, 4, 20_000)
    stack = started(500)
    stack.fit(classify, x[:64], y[:64], steps=1)  # what is imported once does not count
    tracemalloc.start()
    stack.fit(classify, x, y, steps=1, valid=(x, y))
    stack.predict(x)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes
