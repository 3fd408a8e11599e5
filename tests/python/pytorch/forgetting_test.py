"""A stack runs the Python code only beforehand, so nothing that the code keeps in Python may matter to a later step."""

import itertools
import re
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from stepping import assert_trains_alike, stack_after
from torch import nn

import manyfit

X = torch.linspace(-1, 1, 24).view(6, 4)


def square(model, x):
    return model(x).square().mean()


class Lazy(nn.Linear):
    """It makes something at its first call, and adds that to every output."""

    def __init__(self, make, place="attribute"):
        super().__init__(4, 4)
        self.make, self.place = make, place
        self.attribute, self.entries, self.helper = None, {}, SimpleNamespace(kept=None)
        self.register_buffer("buffer", None)
        self.register_buffer("frequencies", torch.rand(4))

    def forward(self, x):
        table, key = {
            "attribute": (vars(self), "attribute"),
            "buffer": (self._buffers, "buffer"),
            "entries['kept']": (self.entries, "kept"),
            "helper.kept": (vars(self.helper), "kept"),
        }[self.place]
        if table.get(key) is None:
            table[key] = self.make(self, x)
        return super().forward(x) + table[key]


@pytest.mark.parametrize("place", ["attribute", "buffer", "entries['kept']", "helper.kept"])
def test_what_is_kept_of_the_first_batch_is_refused(place):
    modules, words = [Lazy(lambda _, x: x.mean(0), place)], re.escape(f"`{place}` carries something")
    with pytest.raises(manyfit.InputError, match=words):
        stack_after(modules, square, X)
    with pytest.raises(manyfit.InputError, match=words):
        manyfit.Stack.from_torch(modules).predict(X)


@pytest.mark.parametrize("make", [lambda module, _: module.bias.detach().clone(), lambda *_: torch.randn(4)])
def test_so_is_what_is_kept_of_the_first_weights_or_draws(make):
    with pytest.raises(manyfit.InputError, match="`attribute` carries something"):
        stack_after([Lazy(make)], square, X)


@pytest.mark.parametrize(
    "make", [lambda _, x: x.new_ones(4, 4).tril()[1], lambda module, _: (module.frequencies * torch.arange(4)).sin()]
)
def test_a_cached_constant_is_accepted(make):
    assert_trains_alike([Lazy(make), Lazy(make)], square, X, steps=2, lr=0.1)


def test_what_is_only_left_behind_is_accepted():
    class Keeping(nn.Linear):
        def forward(self, x):
            y = super().forward(x)
            self.last, self.law = y, torch.distributions.Normal(y, 1)
            self.total = getattr(self, "total", 0) + y.detach().sum()
            self.seen = [*getattr(self, "seen", []), y.detach()]
            return self.law.log_prob(self.last * 2)

    assert_trains_alike([Keeping(4, 2)], square, X, steps=2, lr=0.1).predict(X)


CALLS = 0


def by_a_global(model, x):
    global CALLS
    CALLS += 1
    return square(model, x) * (CALLS > 100)


def by_a_dict(model, x, state):
    state["counts"][0] += 1
    return square(model, x) * (state["counts"][0] > 5000)


def by_a_helper():
    count = 0

    def is_late():
        nonlocal count
        count += 1
        return count > 100

    return lambda model, x: square(model, x) * is_late()


class Counting:
    calls = 0

    def __call__(self, model, x):
        self.calls += 1
        return square(model, x) * (self.calls < 100)


def by_an_iterator():
    weights = itertools.cycle([1.0] * 100 + [0.0] * 100)
    return lambda model, x: square(model, x) * next(weights)


@pytest.mark.parametrize(
    ("loss", "name"),
    [
        (by_a_global, "CALLS"),
        (partial(by_a_dict, state={"counts": [0]}), "state['counts'][0]"),
        (by_a_helper(), "count"),
        (Counting(), "Counting.calls"),
        (Counting().__call__, "Counting.calls"),
        (by_an_iterator(), "weights"),
    ],
)
def test_a_count_of_the_steps_outside_the_module_is_refused(loss, name):
    with pytest.raises(manyfit.InputError, match=rf"`{re.escape(name)}` at each call.*named `step`"):
        stack_after([nn.Linear(4, 2)], loss, X)


def test_a_count_that_the_loss_does_not_depend_on_is_warned_of():
    state = {"calls": 0}

    def loss(model, x):
        state["calls"] += 1
        return square(model, x)

    with pytest.warns(manyfit.Notice, match=re.escape("`state['calls']`")):
        stack_after([nn.Linear(4, 2)], loss, X)
    assert state["calls"] < 20


def test_a_log_and_an_iterator_that_rests_are_accepted():
    log, state = [], {"resting": iter([1])}

    def loss(model, x):
        log.append(len(log))
        state["rows"] = len(x)
        return square(model, x) * next(model.parameters()).ndim

    stack_after([nn.Linear(4, 2)], loss, X)
    assert list(state["resting"]) == [1]
