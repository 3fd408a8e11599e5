import numpy as np
import pytest
import torch
import torch.nn.functional as F
from loops import SGD, assert_same_bits, assert_trains_as_a_loop, mse, perceptrons, table, trained_alone
from sklearn.model_selection import KFold
from torch import nn

from manyfit import InputError, Notice, Stack, per_member

X, Y = table()


@pytest.mark.parametrize(
    ("options", "optimizer"),
    [
        ({"optimizer": "adam"}, torch.optim.Adam),
        ({"optimizer": "rmsprop"}, torch.optim.RMSprop),
        ({"optimizer": "rmsprop", "momentum": 0.5}, lambda *given: torch.optim.RMSprop(*given, momentum=0.5)),
        ({"optimizer": "nadam"}, torch.optim.NAdam),
    ],
)
def test_optimizers_have_pytorchs_steps_and_defaults(options, optimizer):
    def own(module):
        return optimizer(module.parameters(), 0.01)

    assert_trains_as_a_loop(perceptrons(), mse, X, Y, epochs=30, theirs=own, tolerance=2e-4, lr=0.01, **options)


def test_parameter_groups_are_pytorchs():
    def optimizer(module):
        first, last = module[0], module[3]
        groups = [
            {"params": [first.weight], "lr": 0},
            {"params": [first.bias], "lr": 0, "weight_decay": 0},
            {"params": [last.weight]},
            {"params": [last.bias], "weight_decay": 0},
        ]
        return torch.optim.AdamW(groups, 0.01, weight_decay=0.5)

    groups = {"bias": {"weight_decay": 0}, "0.*": {"lr": 0}}
    options = {"optimizer": "adamw", "lr": 0.01, "weight_decay": 0.5, "parameter_groups": groups}
    assert_trains_as_a_loop(perceptrons(), mse, X, Y, theirs=optimizer, **options)


def test_the_moving_average_is_pytorchs_and_training_goes_on_from_the_weights():
    modules = perceptrons(1)
    stack = Stack.from_torch(modules, average=0.9, **SGD)
    for _ in range(2):
        stack.fit(mse, X, Y, steps=10, batch_size=40)
    average = torch.optim.swa_utils.AveragedModel(
        modules[0], multi_avg_fn=torch.optim.swa_utils.get_ema_multi_avg_fn(0.9)
    )
    for steps in range(1, 21):
        average.update_parameters(trained_alone(modules[0], mse, (X, Y), steps, 40)[0].float())
    torch.testing.assert_close(stack.to_modules()[0].state_dict(), average.module.state_dict())
    np.testing.assert_allclose(stack.predict(X)[0], average(X).detach(), atol=1e-5)


def test_members_have_data_of_their_own_lengths():
    xs, ys = zip(*(table(rows, seed=rows) for rows in (1, 17, 40, 5, 33, 16)), strict=True)
    assert_trains_as_a_loop(perceptrons(6), mse, per_member(xs), per_member(ys))


def test_shared_and_own_arrays_go_together():
    def loss(model, x, y, scale, weight):
        return (weight * (model(x * scale) - y).square().sum(1)).mean()

    assert_trains_as_a_loop(
        perceptrons(), loss, X, per_member(torch.randn(3, 40, 2)), per_member(torch.rand(3, 40, 1)), torch.rand(40)
    )


def test_a_member_keeps_its_bits_without_its_neighbours():
    xs, ys = zip(*(table(rows, seed=rows) for rows in (50, 21, 90)), strict=True)
    stack = Stack.from_torch(perceptrons(dropout=0.2), lr=[0.1, 0.2, 0.05])
    alone = stack[1]
    options = {"epochs": 30, "batch_size": 8, "valid": (X, Y), "patience": 2, "schedule": "cosine"}
    together = stack.fit(mse, per_member(xs), per_member(ys), **options)
    apart = alone.fit(mse, xs[1], ys[1], **options)
    assert_same_bits(stack[1], alone)
    np.testing.assert_array_equal(together["valid_loss"][1, : len(apart["step"])], apart["valid_loss"][0])


def test_two_calls_are_one():
    once, twice = (Stack.from_torch(perceptrons(dropout=0.2), lr=0.01) for _ in range(2))
    once.fit(mse, X, Y, steps=11, batch_size=16)
    twice.fit(mse, X, Y, steps=4, batch_size=16)
    assert twice.fit(None, X, Y, steps=7, batch_size=16)["step"].tolist() == [11]
    assert_same_bits(once, twice)


def test_the_history_has_means_since_the_point_before():
    def loss(model, x, y, step):
        return mse(model, x, y), {"step's number": step, "first": x[:, 0].mean()}

    modules = perceptrons()
    history = Stack.from_torch(modules, **SGD).fit(loss, X, Y, steps=10, every=4, batch_size=20, no_shuffle=True)
    _, losses = trained_alone(modules[2], mse, (X, Y), 5, 20)
    assert history["step"].tolist() == [4, 8, 10]
    np.testing.assert_allclose(history["loss"][2], [np.mean(losses[i : i + 4]) for i in (0, 4, 8)], rtol=1e-5)
    np.testing.assert_allclose(history["step's number"], [[1.5, 5.5, 8.5]] * 3)
    np.testing.assert_allclose(history["first"], X[:, 0].mean(), atol=1e-6)


def test_a_member_stops_by_itself_and_goes_back_to_its_best():
    def loss(model, x, y):
        return mse(model, x, y), {"mae": (model(x) - y).abs().mean()}

    valid, noisy = table(30, seed=1), Y + torch.randn(Y.shape, generator=torch.Generator().manual_seed(0))
    stack = Stack.from_torch(perceptrons(dropout=0.1), lr=[1e-4, 0.05, 0.1])
    history = stack.fit(loss, X, noisy, epochs=60, batch_size=8, valid=valid, patience=3)
    curves, errors = history["valid_loss"], stack.predict(valid[0]) - valid[1].numpy()
    best, ends = np.nanargmin(curves, 1), np.isfinite(curves).sum(1)
    assert ends[0] == 60
    assert (ends[1:] == best[1:] + 4).all()
    np.testing.assert_allclose((errors**2).mean((1, 2)), np.nanmin(curves, 1), rtol=1e-5)
    np.testing.assert_allclose(np.abs(errors).mean((1, 2)), history["valid_mae"][range(3), best], rtol=1e-5)


def test_evaluate_gives_each_members_loss_without_dropout():
    modules = perceptrons(dropout=0.5)
    stack = Stack.from_torch(modules)
    expected = [mse(module.eval(), X, Y).item() for module in modules]
    np.testing.assert_allclose([stack.evaluate(mse, X, Y), stack.evaluate("mse", X, Y)], [expected] * 2, rtol=1e-5)
    history = stack.fit(mse, X, Y, epochs=1, valid=(X, Y))
    np.testing.assert_allclose(stack.evaluate(None, X, Y), history["valid_loss"][:, -1], rtol=1e-6)


def test_row_sets_choose_each_members_rows():
    modules = perceptrons(4)
    stack = Stack.from_torch(modules, **SGD)
    history = stack.fit(mse, X, Y, epochs=2, batch_size=16, no_shuffle=True, row_sets=KFold(2))
    for member, (train, valid) in enumerate(2 * list(KFold(2).split(X))):
        expected, _ = trained_alone(modules[member], mse, (X[train], Y[train]), 2, 16)
        assert history["valid_loss"][member, -1] == pytest.approx(
            mse(expected, X[valid].double(), Y[valid]).item(), rel=1e-4
        )
    assert "valid_loss" not in stack.fit(mse, X, Y, epochs=1, row_sets=[[0, 1], range(7)])


def test_drop_last_leaves_out_the_short_batch():
    whole, cut = (Stack.from_torch(perceptrons(), **SGD) for _ in range(2))
    whole.fit(mse, X, Y, epochs=3, batch_size=16, no_shuffle=True, drop_last=True)
    cut.fit(mse, X[:32], Y[:32], epochs=3, batch_size=16, no_shuffle=True)
    assert_same_bits(whole, cut)


def test_a_loss_draws_its_own_data_anew_for_each_member_and_step():
    def loss(model):
        x = torch.randn(64, 3)
        return mse(model, x, 2 * x[:, :2]), {"drawn": x[0, 0]}

    stack = Stack.from_torch([nn.Linear(3, 2) for _ in range(3)], lr=0.05)
    drawn = stack.fit(loss, steps=400, every=1)["drawn"]
    assert len(np.unique(drawn)) > 0.99 * drawn.size
    assert (drawn.mean(), drawn.std()) == pytest.approx((0, 1), abs=0.1)
    np.testing.assert_allclose(stack.get("weight"), [2 * np.eye(2, 3)] * 3, atol=0.01)


@pytest.mark.parametrize(
    ("name", "loss", "y"),
    [
        ("mse", mse, Y),
        ("mae", lambda model, x, y: F.l1_loss(model(x), y), Y),
        ("cross-entropy", lambda model, x, y: F.cross_entropy(model(x), y), (Y[:, 0] > 0).long()),
    ],
)
def test_a_built_in_loss_goes_by_its_name(name, loss, y):
    named, written = (Stack.from_torch(perceptrons(), **SGD) for _ in range(2))
    history = named.fit(name, X, y, epochs=3, batch_size=16, valid=(X, y))
    expected = written.fit(loss, X, y, epochs=3, batch_size=16, valid=(X, y))
    np.testing.assert_allclose(history["valid_loss"], expected["valid_loss"], rtol=1e-5)


def test_a_nan_harms_only_its_member_which_new_weights_mend():
    ys = Y.expand(3, -1, -1).clone()
    clean, stack = (Stack.from_torch(perceptrons(), lr=0.01) for _ in range(2))
    clean.fit(mse, X, per_member(ys), epochs=2)
    ys[0, 5] = np.nan
    with pytest.warns(Notice, match="1 of 3 members diverged.*: 0"):
        history = stack.fit(mse, X, per_member(ys), epochs=2)
    assert np.isnan(history["loss"]).any(1).tolist() == [True, False, False]
    assert_same_bits(stack[1:], clean[1:])

    for name in stack.to_torch():
        stack.set(name, clean.get(name))
    assert np.isfinite(stack.fit(mse, X, Y, epochs=2)["loss"]).all()


def test_devices_divide_members_to_the_bit_and_rows_to_rounding():
    def loss(model, x, y):
        error = model(x) - y
        penalty = sum(each.square().sum() for each in model.parameters())
        return error.square().sum() / len(x) + 0.01 * error.abs().sum() + 0.1 * penalty, {"bias": error.mean()}

    stacks = [
        Stack.from_torch(perceptrons(dropout=0.2), **SGD, **where)
        for where in ({}, {"devices": "cpu:0,cpu:1"}, {"devices": "cpu:0,cpu:1,cpu:2", "split": "data"})
    ]
    one, _, by_rows = (stack.fit(loss, X, Y, epochs=3, batch_size=16, valid=(X, Y)) for stack in stacks)
    assert_same_bits(*stacks[:2])
    torch.testing.assert_close(stacks[2].to_torch(), stacks[0].to_torch())
    for name in one:
        np.testing.assert_allclose(by_rows[name], one[name], rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(
    ("loss", "reason"),
    [
        (lambda model, x, y: mse(model, x, y).sqrt(), "not linear in its sums"),
        (lambda model, x, y: mse(model, x - x.mean(0), y), "mixes rows"),
        (lambda model, x, y: (model(x) @ y.T).square().mean(), "mixes rows"),
        (lambda model, x, y: mse(model, x[1:], y[:-1]), "slices, joins or counts"),
    ],
)
def test_rows_that_mix_are_not_divided(loss, reason):
    stack = Stack.from_torch(perceptrons(), devices="cpu:0,cpu:1", split="data")
    with pytest.raises(InputError, match=f"{reason}.*split='members'"):
        stack.fit(loss, X, Y, epochs=1)


def classify(model, x, labels):
    return F.cross_entropy(model(x), labels)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.fit(mse, X, Y), "either epochs or steps"),
        (lambda s: s.fit(mse, X, Y, epochs=1.5), "epochs must be a whole number"),
        (lambda s: s.fit(mse, X, Y[:30], epochs=1), "y has 30 rows, and x has 40"),
        (lambda s: s.fit(mse, X, torch.zeros(3, 40, 2), epochs=1), r"y has 3 rows.*manyfit\.per_member"),
        (lambda s: s.fit(mse, X, per_member([Y, Y]), epochs=1), "y is per_member data for 2 members"),
        (lambda s: s.fit(mse, X, per_member([Y, Y, X]), epochs=1), r"y\[2\] has the shape \[40, 3\]"),
        (lambda s: s.fit(mse, X[:0], Y[:0], epochs=1), "x has no rows"),
        (lambda s: s.fit(mse, Y, Y, epochs=1), r"(?s)on x \[40, 2\] of float32.*loops\.py"),
        (lambda s: s.fit(mse, X, ["a"] * 40, epochs=1), "y must be an array of floats"),
        (lambda s: s.fit(mse, torch.utils.data.DataLoader(X), epochs=1), r"x is a DataLoader.*dataset\.tensors"),
        (lambda s: s.fit(X, Y, epochs=1), "The loss comes first"),
        (lambda s: s.fit(None, X, Y, epochs=1), "has had none"),
        (lambda s: s.fit("msr", X, Y, epochs=1), "mse"),
        (lambda s: s.fit("mse", X, X, epochs=1), r"y must be \[rows, 2\]"),
        (lambda s: s.fit(classify, X, torch.arange(40) // 19, epochs=1, batch_size=8), "'labels'.* index 2 in row 38"),
        (lambda s: s.fit(classify, X, torch.arange(40) - 1, epochs=1), "'labels'.* index -1 in row 0"),
        (lambda s: s.fit(classify, X, torch.full((40,), 2**24 + 1), epochs=1), "labels has the integer 16777217"),
        (lambda s: s.fit(mse, X, Y, epochs=1, valid=(X,)), "valid takes a tuple"),
        (lambda s: s.fit(mse, X, Y, epochs=1, valid=(X, X)), r"valid's y has real rows of \[3\]"),
        (lambda s: s.fit(mse, X, Y, epochs=1, patience=2), "patience needs validation rows"),
        (lambda s: s.fit(mse, X, Y, epochs=1, row_sets=[[40]]), "has the row 40"),
        (lambda s: s.fit(lambda m, x: m(x).detach().sum(), X, epochs=1), "would learn nothing"),
        (lambda s: s.fit(lambda m, x: (m(x).sum(), {"loss": x.sum()}), X, epochs=1), "has its own 'loss'"),
        (lambda _: Stack.from_torch(perceptrons(), lr=[1, 2]), "lr has 2 values for 3 members"),
        (lambda _: Stack.from_torch(perceptrons(), dropout=0.1), "takes no dropout"),
        (
            lambda _: Stack.from_torch(perceptrons(), parameter_groups={"head": {"lr": 0}}),
            "'head' matches no.*0.weight",
        ),
        (lambda _: Stack.from_torch(perceptrons(), parameter_groups={"*": {"beta1": 0}}), "no beta1"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(call, message):
    stack = Stack.from_torch(perceptrons())
    with pytest.raises(InputError, match=message):
        call(stack)
    assert_same_bits(stack, Stack.from_torch(perceptrons()))


@pytest.mark.parametrize("groups", [None, {"bias": {"lr": 0.02}}])
def test_parameters_that_the_loss_does_not_reach_stay_as_they_are(groups):
    stack = Stack.from_torch(perceptrons(), optimizer="adamw", lr=0.01, weight_decay=0.1, parameter_groups=groups)
    stack.fit(mse, X, Y, steps=10)
    before = stack.to_torch()
    stack.fit(lambda model, x: model[0](x).square().mean(), X, steps=10)
    moved = {name for name, values in stack.to_torch().items() if not values.equal(before[name])}
    assert moved == {"0.weight", "0.bias"}
    stack.fit(mse, X, Y, steps=1)
    assert (stack.get("3.weight") != before["3.weight"].numpy()).all()


def test_an_epoch_is_one_pass_even_after_a_call_that_ended_within_one():
    def loss(model, rows):
        return model(rows).square().mean(), {"first": rows[0, 0]}

    stack, rows = Stack.from_torch([nn.Linear(1, 1)]), np.arange(8.0)[:, None]

    def firsts(**length):
        return stack.fit(loss, rows, **length, batch_size=2, every=1, no_shuffle=True)["first"][0].tolist()

    assert [firsts(steps=1), firsts(steps=2), firsts(epochs=1)] == [[0], [2, 4], [0, 2, 4, 6]]


def test_patience_tells_of_a_validation_loss_that_is_no_number():
    with pytest.warns(Notice, match="3 of 3 members never had a validation loss"):
        Stack.from_torch(perceptrons()).fit(mse, X, Y, epochs=9, valid=(X, Y * torch.nan), patience=2)


def test_row_sets_may_be_a_tensor():
    rows, stacks = torch.arange(30).reshape(3, 10), [Stack.from_torch(perceptrons()) for _ in range(2)]
    for stack, row_sets in zip(stacks, (rows, rows.tolist()), strict=True):
        stack.fit(mse, X, Y, epochs=2, row_sets=row_sets)
    assert_same_bits(*stacks)


def test_integers_that_outgrow_floats_are_told_of():
    def hashed(model, ids):
        return model((ids * 10_007 + 3) % 13).square().mean()

    def by_step(model, step):
        return model(step * 100_003 % 13).square().mean()

    stack = Stack.from_torch([nn.Embedding(13, 1)])
    stack.fit(hashed, np.arange(1000), steps=1)
    with pytest.warns(Notice, match=r"(?s)may reach 50,024,993.*ids \* 10_007"):
        stack.fit(hashed, np.arange(5000), steps=1)
    with pytest.warns(Notice, match="may reach 19,900,597"):
        stack.fit(by_step, steps=200)


def test_each_prediction_draws_anew():
    class Noisy(nn.Linear):
        def forward(self, x):
            return super().forward(x) + torch.randn_like(x)

    stack = Stack.from_torch([Noisy(1, 1)])
    spread = np.std([stack.predict(np.zeros((500, 1))) for _ in range(8)], axis=0, ddof=1)
    assert np.square(spread).mean() == pytest.approx(1, abs=0.1)


def test_a_profile_names_the_operations_and_changes_nothing(monkeypatch, capfd):
    modules = [nn.LSTM(3, 5, batch_first=True) for _ in range(2)]
    x = torch.randn(70, 6, 3)

    def trained():
        stack = Stack.from_torch(modules, devices="cpu")
        stack.fit(lambda model, x: model(x)[0].square().mean(), x, epochs=2, batch_size=32, quiet=True)
        return stack.to_torch(), capfd.readouterr().err

    weights, silence = trained()
    monkeypatch.setenv("MANYFIT_PROFILE", "1")
    timed_weights, table = trained()
    torch.testing.assert_close(timed_weights, weights, rtol=0, atol=0)
    heading, _, *lines = table.splitlines()
    assert not silence
    assert heading.endswith("over 12 steps.")
    assert sum(float(line.partition("%")[0]) for line in lines) == pytest.approx(100, abs=2)
    monkeypatch.setenv("MANYFIT_PROFILE", "instructions")
    assert trained()[1].count("sigmoid(") == 3 * 6
