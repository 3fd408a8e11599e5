"""What is imported is what was written, at every size of a batch and at every call."""

import gc
import random
import weakref

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from loops import SGD, assert_trains_as_a_loop, mse, perceptrons, table, trained_alone
from torch import nn

from manyfit import InputError, Stack, per_member

X, Y = table()


def serves_any_rows(stack):
    return list(stack._held.core.losses()[0]) == [0]


def contrast(model, x, y):
    return F.cross_entropy(model(x) @ y.T, torch.arange(len(x)))


def merged(model, x, y):
    tokens = torch.stack([x, x.flip(1)], 1)
    return (model(tokens.view(-1, 3)).view(len(x), 2, 2).transpose(0, 1).reshape(-1, 2) * y.repeat(2, 1)).mean()


@pytest.mark.parametrize(
    "loss",
    [
        lambda model, x, y: (model(x) - y).square().sum() / len(x),
        lambda model, x, y: (model(x) - y).square().sum() * (0.5 / len(x) ** 0.5),
        lambda model, x, y: (model(x) - y).var() + model(x).std(0).sum(),
        lambda model, x, y: ((model(x) @ y.T) * (1 - torch.eye(len(x)))).sum() / (len(x) * (len(x) - 1)),
        contrast,
        merged,
    ],
)
def test_one_graph_serves_any_rows(loss):
    assert serves_any_rows(assert_trains_as_a_loop(perceptrons(), loss, X, Y))


@pytest.mark.parametrize(
    "loss",
    [
        lambda model, x, y: (model(x).diff(dim=0) - y[1:]).square().mean(),
        lambda model, x, y: mse(model, x[: len(x) // 2], y[len(x) // 2 :]),
        lambda model, x, y: mse(model, x[:14], y[:14]),
        lambda model, x, y: mse(model, torch.cat([x, -x]), torch.cat([y, y])),
        lambda model, x, y: (model(x) - y).square().sum(1).topk(3).values.mean(),
        lambda model, x, y: mse(model, x, y) * (2 if len(x) < 10 else 1),
    ],
)
def test_otherwise_each_size_has_its_own(loss):
    assert not serves_any_rows(assert_trains_as_a_loop(perceptrons(), loss, X, Y))


def test_a_last_batch_of_one_row_is_what_the_framework_makes_of_it():
    assert serves_any_rows(assert_trains_as_a_loop(perceptrons(), mse, X[:33], Y[:33]))
    assert_trains_as_a_loop(
        perceptrons(), lambda model, x, y: (model(x).squeeze().softmax(0) * y).sum(), X[:33], Y[:33]
    )


def test_too_many_sizes_for_such_a_loss_are_refused():
    xs = per_member([X[:rows] for rows in range(2, 14)])
    with pytest.raises(InputError, match=r"12 sizes.*drop_last=True"):
        Stack.from_torch(perceptrons(12)).fit(lambda model, x: model(x)[1:].mean(), xs, epochs=1)


@pytest.mark.parametrize("change", [{"scale": 1 + 1e-6}, {"bound": 1e6}, {"shift": torch.tensor([0.0, 1.0])}])
def test_a_global_that_has_changed_counts_at_the_next_call(change):
    settings = {"scale": 1.0, "bound": 1e3, "shift": torch.tensor([1.0, 0.0])}

    def loss(model, x, y):
        return mse(model, x, y), {"all": (step_free() + x.sum() * 0).sum()}

    def step_free():
        return settings["scale"] * settings["shift"] * torch.tensor([1.0, 2.0]) + settings["bound"] % 999

    stack = Stack.from_torch(perceptrons())
    graphs = []
    for now in ({}, {}, change):
        settings |= now
        assert stack.fit(loss, X, Y, steps=1)["all"][0, 0] == pytest.approx(step_free().sum().item(), rel=2e-7)
        graphs.append(stack._fitter._importers[True].general)
    assert graphs[0] is graphs[1]


def test_so_does_one_that_the_network_reads():
    temperature = 1

    class Tempered(nn.Linear):
        def forward(self, x):
            return super().forward(x) / temperature

    stack = Stack.from_torch([Tempered(3, 2)])
    before = stack.predict(X)
    temperature = 4
    np.testing.assert_allclose(stack.predict(X), before / 4, rtol=1e-6)


def test_a_loss_that_prints_shows_true_values_in_a_later_trace_too():
    shown = []

    def loss(model, x):
        shown.append(str((x * 0 + 7).mean()))
        return model(x).square().mean()

    stack = Stack.from_torch([nn.Linear(64, 1)])
    for _ in range(3):
        stack.fit(loss, torch.randn(128, 64), steps=1, batch_size=128, quiet=True)
    assert set(shown) == {"tensor(7.)"}


def test_a_later_trace_leaves_out_large_results_but_none_that_the_loss_keeps():
    tables, scale, x = [], 1, torch.ones(2000, 3)

    def loss(model, x):
        tables.append(torch.ones(3, 3000) / 3)
        return model(x).mean(), {"sum": (scale * x @ tables[-1]).mean()}

    stack = Stack.from_torch(perceptrons())
    for scale in (1, 1, 2):
        assert stack.fit(loss, x, steps=1)["sum"][0, 0] == pytest.approx(scale, rel=1e-4)
    assert all((table == 1 / 3).all() for table in tables)


GENERATOR = np.random.default_rng(0)
HIDDEN = {"generator": np.random.default_rng(0), "calls": iter(range(1000))}


@pytest.mark.parametrize(
    "loss",
    [
        lambda model, x: model(x + torch.from_numpy(np.random.randn(*x.shape)).float()).mean(),
        lambda model, x: model(x if np.random.rand() < 0.999 else -x).mean(),
        lambda model, x: model(x if GENERATOR.random() < 0.999 else -x).mean(),
        lambda model, x: model(x * random.random()).mean(),
        lambda model, x: model(x * HIDDEN["generator"].random()).mean(),
        lambda model, x: model(x * (2 + next(HIDDEN["calls"]))).mean(),
    ],
)
def test_what_a_trace_would_freeze_is_refused_with_its_line(loss):
    with pytest.raises(
        InputError, match=rf"(?s)NumPy.*importing_test.py\", line {loss.__code__.co_firstlineno}\b.*torch.rand"
    ):
        Stack.from_torch(perceptrons()).fit(loss, X, epochs=1)


def test_a_gradient_that_the_trace_cannot_see_is_refused():
    def loss(model, x, y):
        out = model(x)
        out.grad_fn.register_prehook(lambda gradients: (2 * gradients[0],))
        return F.mse_loss(out, y)

    with pytest.raises(InputError, match=r"does not agree with PyTorch.*the gradient by '0.weight'"):
        Stack.from_torch(perceptrons()).fit(loss, X, Y, epochs=1)


def test_the_traces_do_not_grow_with_the_members():
    def traces_for(members):
        calls = []
        lengths = [per_member([array[: 20 + member % 20] for member in range(members)]) for array in (X, Y)]
        Stack.from_torch(perceptrons(members)).fit(
            lambda *given: calls.append(1) or mse(*given), *lengths, epochs=3, batch_size=16
        )
        return len(calls)

    assert traces_for(20) == traces_for(200) < 12


def test_a_large_set_is_traced_on_some_of_its_rows_unless_its_size_matters(monkeypatch):
    monkeypatch.setattr("manyfit._trace.importer._MOST_TRACED_VALUES", 1000)
    sizes, (x, y), (module,) = [], table(300), perceptrons(1)

    def counting(model, x, y):
        sizes.append(len(x))
        return mse(model, x, y)

    for loss in (counting, lambda model, x, y: mse(model, x[1:], y[1:])):
        ours = Stack.from_torch([module]).evaluate(loss, x, y)
        assert max(sizes) < len(x)
        np.testing.assert_allclose(ours, loss(module, x, y).item(), rtol=1e-5)
        sizes[:] = [0]


def test_a_few_large_rows_are_traced_on_few_and_each_run_is_freed(monkeypatch):
    monkeypatch.setattr("manyfit._trace.importer._MOST_TRACED_VALUES", 100)
    sizes, outputs, (x, y) = [], [], table(2)

    def watched(model, x, y):
        assert all(each() is None for each in outputs)
        sizes.append(len(x))
        outputs.append(weakref.ref(out := model(x)))
        return (out.reshape(-1) - y.reshape(-1)).square().sum() / (len(x) - 1)

    modules = perceptrons()
    stack = Stack.from_torch(modules, **SGD)
    gc.disable()
    try:
        stack.fit(watched, x, y, steps=1)
    finally:
        gc.enable()
    assert max(sizes) == 4
    assert list(stack._held.core.losses()[0]) == [0]  # one graph for any rows
    assert_trains_as_a_loop(modules, mse, x, y, batch_size=2)


def test_a_row_alone_is_predicted_to_the_bit_as_in_a_batch():
    layer, x = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), torch.randn(6, 5, 8)
    stack = Stack.from_torch([layer], devices="cpu")
    np.testing.assert_array_equal(stack.predict(x[-1:]), stack.predict(x)[:, -1:])


def test_a_row_alone_keeps_a_shape_of_its_own():
    class Squeezing(nn.Linear):
        def forward(self, x):
            return super().forward(x).squeeze()

    stack = Stack.from_torch([Squeezing(3, 2)])
    assert [stack.predict(X[:rows]).shape for rows in (5, 1)] == [(1, 5, 2), (1, 2)]


def test_the_users_modules_and_random_numbers_stay_as_they_were():
    modules = perceptrons(dropout=0.5)
    before, state = [each.clone() for each in modules[0].parameters()], torch.get_rng_state()
    Stack.from_torch(modules, **SGD).fit(mse, X, Y, epochs=1)
    assert all(map(torch.equal, before, modules[0].parameters()))
    assert torch.equal(state, torch.get_rng_state())


def test_a_row_of_matrices_trains_alike_in_a_batch_of_one():
    x, y = torch.randn(3, 20, 3), torch.randn(3, 20, 2)
    modules = perceptrons()
    history = Stack.from_torch(modules, **SGD).fit(mse, x, y, epochs=2, batch_size=2, no_shuffle=True, every=1)
    np.testing.assert_allclose(history["loss"][0], trained_alone(modules[0], mse, (x, y), 2, 2)[1], rtol=1e-5)
    assert_trains_as_a_loop(modules, mse, x, y, batch_size=1)


CALLS = {"count": 0}


def test_a_counter_in_a_modules_own_code_is_refused():
    class Warming(nn.Linear):
        def forward(self, x):
            CALLS["count"] += 1
            return super().forward(x) * (2 if CALLS["count"] > 500 else 1)

    with pytest.raises(InputError, match=r"changes `CALLS\['count'\]` at each call"):
        Stack.from_torch([nn.Sequential(Warming(3, 2))]).fit(mse, X, Y, steps=5)
