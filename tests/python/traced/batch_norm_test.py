"""Batch normalisation joins the rows of a batch, and keeps statistics that are not trained."""

import numpy as np
import pytest
import torch
from loops import SGD, assert_same_bits, assert_trains_as_a_loop, mse, table
from torch import nn

import manyfit
from manyfit import InputError, Stack, per_member

X, Y = table()


def normalised(**options):
    torch.manual_seed(0)
    return [nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4, **options), nn.Linear(4, 2)) for _ in range(2)]


@pytest.mark.parametrize("momentum", [0.1, None])
def test_it_keeps_its_statistics(momentum):
    stack = assert_trains_as_a_loop(normalised(momentum=momentum), mse, X, Y)
    module = stack.to_modules()[1].eval()
    np.testing.assert_allclose(stack.predict(X)[1], module(X).detach(), atol=1e-5)
    assert module[1].momentum == momentum


def test_a_built_in_loss_keeps_them_too():
    named, written = (Stack.from_torch(normalised(), **SGD) for _ in range(2))
    histories = [
        stack.fit(loss, X, Y, epochs=2, batch_size=16, valid=(X, Y)) for stack, loss in ((named, "mse"), (written, mse))
    ]
    torch.testing.assert_close(named.to_torch(), written.to_torch())
    np.testing.assert_allclose(*(each["valid_loss"] for each in histories), rtol=1e-5)


@pytest.mark.parametrize("loss", [mse, "mse"])
@pytest.mark.parametrize(
    ("data", "options"),
    [
        ((X[:33], Y[:33]), {}),
        ((per_member([X, X[:17]]), per_member([Y, Y[:17]])), {}),
        ((X, Y), {"row_sets": [range(20), range(17)]}),
    ],
)
def test_a_last_batch_of_one_row_is_refused_before_any_step(loss, data, options):
    stack = Stack.from_torch(normalised())
    with pytest.raises(InputError, match="drop_last=True"):
        stack.fit(loss, *data, epochs=1, batch_size=16, **options)
    assert_same_bits(stack, Stack.from_torch(normalised()))
    assert np.isfinite(stack.fit(loss, *data, epochs=1, batch_size=16, drop_last=True, **options)["loss"]).all()


@pytest.mark.parametrize("loss", [mse, "mse"])
def test_so_it_is_without_the_framework(loss, tmp_path):
    stack = Stack.from_torch(normalised())
    stack.fit(loss, X, Y, epochs=1, batch_size=16)
    stack.save(tmp_path / "stack.safetensors")
    with pytest.raises(InputError, match="drop_last=True"):
        manyfit.load(tmp_path / "stack.safetensors").fit(None, X[:33], Y[:33], epochs=1, batch_size=16)


def test_one_row_will_do_if_it_has_several_positions():
    modules = [nn.Sequential(nn.Unflatten(1, (1, 3)), nn.BatchNorm1d(1), nn.Flatten(), nn.Linear(3, 2))]
    assert_trains_as_a_loop(modules, mse, X[:33], Y[:33])


@pytest.mark.parametrize("loss", [mse, "mse"])
@pytest.mark.parametrize("options", [{}, {"track_running_stats": False}])
def test_its_rows_are_not_divided_among_devices(loss, options):
    stack = Stack.from_torch(normalised(**options), devices="cpu:0,cpu:1", split="data")
    with pytest.raises(InputError, match=r"(mixes rows|changes).*split='members'"):
        stack.fit(loss, X, Y, epochs=1)
