"""What a stack cannot do as written is refused, with the cause and a way out."""

import re
import threading
from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from stepping import stack_after
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence

import manyfit

X, LABELS = torch.linspace(-1, 1, 24).view(6, 4), torch.tensor([0, 1, 1, 0, 1, 0])
OUTSIDE, TOTAL = nn.Parameter(torch.ones(2)), torch.zeros(())

# A function of the model and its output, the operation that is named, and a word of the cause or the way out.
OPERATIONS = [
    (lambda model, y: y.sum().item(), "item", "loss's dict"),
    (lambda model, y: float(y.sum()), "float", "out of a tensor"),
    (lambda model, y: y.tolist(), "tolist", "out of a tensor"),
    (lambda model, y: y.detach().numpy(), "numpy", "out of a tensor"),
    (lambda model, y: np.exp(y.detach()), "array", "out of a tensor"),
    (lambda model, y: torch.tensor([y[0, 0], y[0, 1]]), "tensor", "torch.stack"),
    (lambda model, y: torch.equal(y, -y), "equal", "out of a tensor"),
    (lambda model, y: y.repeat(y.argmax(), 1), "_local_scalar_dense", "out of a tensor"),
    (lambda model, y: y[: y.argmax()], "getitem", "fixed length"),
    (lambda model, y: y[torch.randint(2, ()) : torch.randint(2, ()) + 3], "getitem", "fixed length"),
    (lambda model, y: y.narrow(0, torch.randint(2, ()), 2).zero_(), "zero_", "clone"),
    (lambda model, y: y.__setitem__(slice(y.argmax(), None), y[0]), "setitem", "torch.where"),
    (lambda model, y: torch.randint(3, ()).item(), "item", "x[..., i : i + 32]"),
    (lambda model, y: F.interpolate(y[None], scale_factor=1.1), "upsample_nearest1d", "recompute_scale_factor"),
    (lambda model, y: pack_padded_sequence(y, [4, 2]), "_pack_padded_sequence", "lengths - 1"),
    (lambda model, y: pack_padded_sequence(y, y.argmax(0), False, False), "_pack_padded_sequence", "lengths - 1"),
    (lambda model, y: y if y.sum() > 0 else -y, "bool", "torch.where"),
    (lambda model, y: y if torch.rand(()) > 0.5 else -y, "bool", "torch.where(torch.rand(()) < 0.5"),
    (lambda model, y: y[y > 0], "index", "mask.sum()"),
    (lambda model, y: y.nonzero(), "nonzero", "size depends"),
    (lambda model, y: y.unique(), "_unique2", "size depends"),
    (lambda model, y: F.one_hot(y.argmax(1)), "one_hot", "num_classes"),
    (lambda model, y: torch.fft.fft(y), "_fft_r2c", "not among"),
    (lambda model, y: y * 1j, "mul", "imaginary"),
    (lambda model, y: y.half(), "_to_copy", "float32"),
    (lambda model, y: y.view(torch.int32), "view", "bits"),
    (lambda model, y: y.long() & 3, "bitwise_and", "bits"),
    (lambda model, y: torch.linalg.svdvals(y), "_linalg_svd", "not among"),
    (lambda model, y: torch.linalg.inv(torch.eye(40) + y.sum()), "linalg_inv_ex", "beforehand"),
    (lambda model, y: torch.poisson(y.exp()), "poisson", "not among"),
    (lambda model, y: torch.randint(2**30, [2]), "randint", "smaller range"),
    (lambda model, y: torch.rand(2, generator=torch.Generator()), "rand", "`seed`"),
    (lambda model, y: (torch.manual_seed(0), torch.rand(2)), "rand", "`seed`"),
    (lambda model, y: torch.distributions.Gamma(y.exp(), 1).rsample(), "_standard_gamma", "`sample`"),
    (lambda model, y: F.embedding_bag(LABELS, y, LABELS[:2]), "embedding_bag", "padding_idx"),
    (lambda model, y: TOTAL.add_(y.detach().sum()), "add_", "register_buffer"),
    (lambda model, y: model.weight.data.clamp_(-1, 1), "clamp_", "parameter `weight`"),
    (lambda model, y: setattr(model.bias, "data", y[0]), ".data =", "parameter `bias`"),
    (lambda model, y: F.embedding(LABELS, model.weight, max_norm=1), "embedding_renorm_", "parameter `weight`"),
    (lambda model, y: F.embedding(LABELS, y, scale_grad_by_freq=True), "embedding", "scale_grad_by_freq"),
    (lambda model, y: y.sum().backward(), "backward", "Return the loss"),
    (lambda model, y: y.register_hook(print), "register_hook", "autograd.Function"),
]


@pytest.mark.parametrize(("function", "operation", "word"), OPERATIONS, ids=[each[1] for each in OPERATIONS])
def test_an_operation_is_refused_with_its_line(function, operation, word):
    with pytest.raises(manyfit.InputError) as caught:
        stack_after([nn.Linear(4, 2)], lambda model, x: (function(model, model(x)), model(x).sum())[1], X)
    message = str(caught.value)
    assert message.startswith(f"`{operation}` ")
    assert f'File "{__file__}", line {function.__code__.co_firstlineno}\n' in message
    assert word in message.replace(f'"{word}")', "")  # which the quoted line ends in
    assert TOTAL == 0


def test_a_refusal_stands_even_if_the_loss_catches_it():
    def loss(model, x):
        try:
            return model(x).sum() / x.sum().item()
        except RuntimeError:
            return model(x).sum()

    with pytest.raises(manyfit.InputError, match="`item`"):
        stack_after([nn.Linear(4, 2)], loss, X)


def test_an_outside_parameter_that_would_train_is_refused():
    with pytest.raises(manyfit.InputError, match=r"(?s)`mul` uses a parameter.*model\(x\) \* OUTSIDE.*Put it in"):
        stack_after([nn.Linear(4, 2)], lambda model, x: (model(x) * OUTSIDE).sum(), X)


def test_an_outside_parameter_may_serve_as_a_constant():
    def loss(model, x):
        with torch.no_grad():
            target = OUTSIDE * 2
        return (model(x) * OUTSIDE.detach() - target - OUTSIDE.sin().detach()).sum()

    stack_after([nn.Linear(4, 2)], loss, X)


@pytest.mark.parametrize(
    ("loss", "words"),
    [
        (lambda model, x, y: 0, "1 array of data: missing a required argument: 'y'"),
        (lambda model: 0, "too many positional arguments"),
        (lambda model, x, step=0.1: 0, "`step` with the default 0.1"),
        (F.mse_loss, "Wrap it"),
        (nn.MSELoss(), "Wrap it"),
        (lambda model, x: model(x), "shape [6, 2]. Take its mean"),
        (lambda model, x: None, "returns None"),
        (lambda model, x: (model(x).sum(), model(x).sum()), "returns a tuple"),
        (lambda model, x: model(x).argmax(), "torch.int64"),
        (lambda model, x: (model(x).sum(), {"all": model(x)}), "'all' is a tensor of shape [6, 2]"),
        (lambda model, x: (model(x).sum(), {1: 1}), "must be strings"),
    ],
)
def test_a_loss_of_another_form_is_refused(loss, words):
    with pytest.raises(manyfit.InputError, match=re.escape(words)):
        stack_after([nn.Linear(4, 2)], loss, X)


def holding(**attributes):
    module = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
    for name, value in attributes.items():
        setattr(module[0], name, value)
    return module


def changed(change):
    module = holding()
    change(module)
    return module


def times(factor):
    return lambda x: factor * x


ATTRIBUTES = [
    (1, 2),
    ("a", "b"),
    (None, 0),
    (torch.zeros(2), torch.ones(2)),
    (np.zeros(2), np.ones(2)),
    ({"a": [1, (2,)]}, {"a": [1, (3,)]}),
    (times(1), times(2)),
    (torch.sin, torch.cos),
    (F.relu, F.elu),
    (partial(F.elu, alpha=1), partial(F.elu, alpha=2)),
    ([nn.Linear(1, 1)], [nn.Linear(1, 1)]),
    (np.random.default_rng(0), np.random.default_rng(1)),
]


@pytest.mark.parametrize(("first", "second"), ATTRIBUTES)
def test_members_that_differ_in_an_attribute_are_refused(first, second):
    with pytest.raises(manyfit.InputError, match=r"(?s)`0.omega` is .* in `modules\[2\]`.*register_buffer"):
        manyfit.Stack.from_torch([holding(omega=first), holding(omega=first), holding(omega=second)])


@pytest.mark.parametrize(
    ("modules", "words"),
    [
        (list, "is empty"),
        (lambda: [holding(), nn.Linear], "`modules[1]` is the class Linear"),
        (lambda: [nn.LazyLinear(2)], "Call each module once"),
        (lambda: [nn.Linear(4, 2), nn.Linear(4, 3)], "shape of `weight` is [3, 4] in `modules[1]`, but [2, 4]"),
        (lambda: [nn.Linear(4, 2), nn.Linear(4, 2, bias=False)], "`bias` is absent"),
        (lambda: [holding(f=nn.ReLU()), holding(f=nn.Tanh())], "class of `0.f` is Tanh"),
        (lambda: [holding(), holding(omega=1)], "`0.omega` is 1 in `modules[1]`, but absent"),
        (lambda: [holding(), holding().half()], "type of `0.weight`"),
        (lambda: [holding(), holding().requires_grad_(False)], "Freeze it in all"),
        (lambda: [holding(), changed(lambda m: m[0].eval())], "`0` is in evaluation mode"),
        (lambda: [holding(), changed(lambda m: setattr(m[1], "bias", m[0].bias))], "`1.bias` is tied to `0.bias`"),
        (lambda: [changed(lambda m: setattr(m[1].bias, "data", m[0].bias.data))], "same memory"),
        (lambda: [changed(lambda m: m[0].bias.register_hook(print))], "hook on its gradient"),
        (lambda: [changed(lambda m: m.register_buffer("key", torch.tensor(2**24 + 1)))], "`key` holds an integer"),
        (lambda: [changed(lambda m: m.register_buffer("a", torch.eye(2).to_sparse()))], "to_dense"),
        (lambda: [holding(), changed(lambda m: m[0].register_forward_hook(print))], "The hooks on `0` differ"),
        (lambda: [holding(lock=threading.Lock())], "`copy.deepcopy` fails"),
        (lambda: [nn.Linear(4, 2, dtype=torch.complex64)], "is complex"),
        (lambda: [nn.Linear(4, 2, device="meta")], "meta device"),
    ],
)
def test_modules_that_are_not_one_network_are_refused(modules, words):
    with pytest.raises(manyfit.InputError, match=re.escape(words)):
        manyfit.Stack.from_torch(modules())


class Remembering(nn.Linear):
    def __init__(self, remember):
        super().__init__(4, 4)
        self.remember, self.calls, self.state, self.turned = remember, 0, None, self.weight.T
        self.register_buffer("seen", torch.zeros(1, dtype=torch.long))

    def forward(self, x):
        return self.remember(self, super().forward(x))


def counting(module, y):
    module.calls += 1
    return y * (module.calls > 100)


def carrying(module, y):
    y = y if module.state is None else y + module.state
    module.state = y.detach()
    return y


@pytest.mark.parametrize(
    ("remember", "words"),
    [
        (counting, "`calls` carries something from one step to the next"),
        (carrying, "`state` carries something from one step to the next"),
        (lambda module, y: y @ module.turned, "reads `turned`, which was computed from the parameters"),
        (lambda module, y: setattr(module, "seen", module.seen.repeat(2)) or y, "`seen` loses its shape"),
        (lambda module, y: setattr(module, "seen", module.seen + 0.5) or y, "`seen` becomes real"),
        (lambda module, y: setattr(module, "bias", nn.Parameter(y[0])) or y, "`bias` is replaced"),
    ],
)
def test_a_state_that_a_stack_would_lose_is_refused(remember, words):
    with pytest.raises(manyfit.InputError, match=re.escape(words)):
        stack_after([Remembering(remember)], lambda model, x: model(x).sum(), X)


@pytest.mark.parametrize(
    ("module", "words"),
    [
        (nn.ModuleDict({"a": nn.Linear(4, 2)}), "has no `forward`"),
        (nn.Bilinear(4, 4, 2), "forward is given 1 array"),
        (Remembering(lambda module, y: torch.distributions.Normal(y, 1)), "returns a Normal"),
    ],
)
def test_a_network_that_cannot_predict_is_refused(module, words):
    with pytest.raises(manyfit.InputError, match=re.escape(words)):
        manyfit.Stack.from_torch([module]).predict(X)
