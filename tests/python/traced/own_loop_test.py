import copy
import pickle

import numpy as np
import pytest
import torch
from loops import SGD, assert_same_bits, mse, perceptrons, table
from torch import nn

from manyfit import InputError, Notice, Stack, per_member

X, Y = table(12)


class Critic(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.kind = nn.Sequential(nn.Linear(5, 7), nn.Tanh()), nn.Embedding(4, 7)
        self.head = nn.Linear(7, 1)

    def forward(self, state, action, kind):
        hidden = self.body(torch.cat([state, action], -1)) + self.kind(kind)
        return {"q": self.head(hidden).squeeze(-1), "more": (hidden.argmax(1), self.head.weight.norm())}


KINDS = torch.arange(12) % 4


def test_outputs_keep_their_nesting_and_types():
    critics, actions = [Critic() for _ in range(3)], torch.randn(3, 12, 2)
    out = Stack.from_torch(critics).predict(X, per_member(actions), KINDS)
    for member, critic in enumerate(critics):
        expected = critic(X, actions[member], KINDS)
        ours = {"q": torch.tensor(out["q"][member]), "more": tuple(torch.tensor(each[member]) for each in out["more"])}
        torch.testing.assert_close(ours, expected)


def test_predict_takes_any_rows_and_names_a_wrong_index():
    modules = perceptrons()
    stack = Stack.from_torch(modules)
    assert [stack.predict(X[:rows]).shape for rows in (0, 1, 12)] == [(3, 0, 2), (3, 1, 2), (3, 12, 2)]
    for module, rows, out in zip(modules, (1, 12, 5), stack.predict(per_member([X[:1], X, X[:5]])), strict=True):
        np.testing.assert_allclose(out, module(X[:rows]).detach(), atol=1e-6)
    with pytest.raises(InputError, match="'x2' leads to the index 4 in row 3"):
        Stack.from_torch([Critic()]).predict(X, Y, KINDS + 1)


def test_arrays_come_by_dlpack_or_the_buffer_protocol():
    class OnlyDlpack:
        __dlpack__, __dlpack_device__ = X.__dlpack__, X.__dlpack_device__

    stack = Stack.from_torch(perceptrons())
    for given in (OnlyDlpack(), memoryview(X.numpy()), X.double().numpy(), X.clone().requires_grad_(), X.tolist()):
        np.testing.assert_array_equal(stack.predict(given), stack.predict(X))


def test_the_open_step_has_pytorchs_gradients():
    critics, actions = [Critic() for _ in range(3)], torch.randn(3, 12, 2, requires_grad=True)
    stack, states, dy = Stack.from_torch(critics), X.clone().requires_grad_(), torch.randn(3, 12)
    stack.forward(X, per_member(actions), KINDS)
    by_states, by_actions, by_kinds = stack.backward({"q": dy, "more": (None, np.ones(3))})
    for member, critic in enumerate(critics):
        out = critic(states, actions[member], KINDS)
        (out["q"] @ dy[member] + out["more"][1]).backward()
        for name, parameter in critic.named_parameters():
            np.testing.assert_allclose(stack.gradients()[name][member], parameter.grad, atol=1e-5)
    np.testing.assert_allclose(by_states, states.grad, atol=1e-5)
    np.testing.assert_allclose(by_actions, actions.grad, atol=1e-5)
    assert by_kinds is None


@pytest.mark.parametrize(
    "make", [lambda: Stack.from_torch(perceptrons()), lambda: Stack(members=3, inputs=3, hidden=[4], outputs=2)]
)
def test_only_backward_adds_to_the_gradients_and_it_takes_any_forward(make):
    stack, other, dy = make(), make(), np.ones((3, 12, 2))
    stack.forward(X)
    by_x = stack.input_gradient(dy)
    assert not any(each.any() for each in stack.gradients().values())
    np.testing.assert_array_equal(stack.backward(output_gradient=dy), by_x)
    stack.zero_grad()
    assert not any(each.any() for each in stack.gradients().values())

    for x in (X, -X):
        stack.forward(x)
        other.forward(x)
        other.backward(dy)
    np.testing.assert_array_equal(stack.backward(dy, x=X), by_x)
    stack.backward(dy)
    for each in (stack, other):
        each.step()
    assert_same_bits(stack, other)

    stack.forward(X)
    stack.forward(-X)
    stack.backward(dy)
    with pytest.warns(Notice, match=r"backward\(gradient, x=x1\)"):
        stack.backward(dy)


def dropping(has_buffers):
    """A spectral norm reads the buffers that its forward changes."""
    torch.manual_seed(0)
    wrap = nn.utils.parametrizations.spectral_norm if has_buffers else lambda layer: layer
    return [nn.Sequential(wrap(nn.Linear(3, 5)), nn.Dropout(0.3), nn.Tanh(), nn.Linear(5, 2)) for _ in range(2)]


def scale_a_weight(stack, _):
    stack.set("3.weight", 2 * stack.get("3.weight"))


def step_through_the_module(stack, _):
    with torch.no_grad():
        stack.as_module().get_parameter("3.weight").mul_(2)


BETWEEN = {
    "nothing": lambda stack, x: stack.zero_grad(),
    "other input": lambda stack, x: stack.forward(-x),
    "same input": lambda stack, x: stack.forward(x),
    "many inputs": lambda stack, x: [stack.forward(x + shift) for shift in range(1, 5)],
    "input changes": lambda stack, x: x.__imul__(2),
    "step": lambda stack, x: (stack.backward(np.ones((2, 12, 2))), stack.step()),
    "set": scale_a_weight,
    "module": step_through_the_module,
}


@pytest.mark.parametrize("has_buffers", [False, True])
def test_whatever_follows_a_forward_the_gradient_is_as_without_its_tape(has_buffers):
    first, dy = Stack.from_torch(dropping(has_buffers)), np.ones((2, 12, 2)) * Y.numpy()
    for name, between in BETWEEN.items():
        found = []
        for keeps_tapes in (False, True):
            stack, x = first[:], X.numpy().copy()
            if keeps_tapes:  # only of passes like one that has gone back
                stack.input_gradient(dy, x=x)
            stack.forward(x)
            between(stack, x)
            found.append([stack.backward(dy, x=x), *stack.gradients().values()])
        np.testing.assert_equal(*found, err_msg=name)


def test_bare_weights_without_an_activation_are_warned_of():
    state = torch.func.stack_module_state(perceptrons())
    with pytest.warns(Notice, match=r"chain with ReLU.*from_torch\(modules\)"):
        assert Stack.from_torch(state=state).layers == 2


@pytest.mark.parametrize("fused", [False, True])
def test_a_module_trains_with_torchs_optimizers_and_shares_the_weights(fused):
    modules = [
        nn.Sequential(nn.Linear(3, 4, bias=False), nn.BatchNorm1d(4), nn.Tanh(), nn.Linear(4, 2)) for _ in range(3)
    ]
    stack = Stack.from_torch(modules, **SGD)
    module, loop = stack.as_module(), nn.ModuleList(modules)
    for each, run in ((module, module), (loop, lambda x: torch.stack([own(x) for own in modules]))):
        optimizer = torch.optim.Adam(each.parameters(), 0.01, fused=fused)
        for _ in range(5):
            optimizer.zero_grad()
            ((run(X).mean(0) - Y).square().mean() + run(-X).var(0).mean()).backward()
            optimizer.step()
    for ours, theirs in zip(stack.to_modules(), modules, strict=True):
        torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-4, rtol=0)

    stack.fit(mse, X, Y, epochs=1)
    torch.testing.assert_close(dict(module.state_dict()), stack.to_torch())
    np.testing.assert_array_equal(module.eval()(X).detach(), stack.predict(X))


def test_a_module_goes_back_through_the_pass_that_it_made():
    module, x = Stack.from_torch(perceptrons()).as_module(), X.clone().requires_grad_()
    leaves = [x, *module.parameters()]
    out = module(x)
    expected = torch.autograd.grad(out.square().sum(), leaves, retain_graph=True)
    torch.testing.assert_close(torch.autograd.grad(out.square().sum(), leaves), expected, atol=0, rtol=0)
    torch.testing.assert_close(torch.autograd.grad(module(x).square().sum(), x), expected[:1], atol=0, rtol=0)

    out, stale = module(x), module(-x)
    for leaf in leaves:
        leaf.data *= 2  # which autograd does not see
    torch.testing.assert_close(torch.autograd.grad(out.square().sum(), leaves), expected, atol=0, rtol=0)
    with torch.no_grad():
        leaves[1] += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        stale.sum().backward()


def test_a_module_is_differentiated_twice():
    def penalty(q, actions):
        (slopes,) = torch.autograd.grad(q.sum(), actions, create_graph=True)
        return (slopes.sum(0).square().mean() + q.square().mean()).backward()

    critics, actions = [Critic() for _ in range(3)], torch.randn(3, 12, 2, requires_grad=True)
    module, theirs = Stack.from_torch(critics).as_module(), actions.detach().requires_grad_()
    penalty(module(X, per_member(actions), KINDS)["q"], actions)
    penalty(torch.stack([critic(X, own, KINDS)["q"] for critic, own in zip(critics, theirs, strict=True)]), theirs)
    torch.testing.assert_close(actions.grad, theirs.grad)
    for name, parameter in module.named_parameters():
        torch.testing.assert_close(parameter.grad, torch.stack([critic.get_parameter(name).grad for critic in critics]))


@pytest.mark.parametrize("twice", [False, True])
def test_the_way_back_drops_the_units_that_its_own_call_did(twice):
    module = Stack.from_torch([nn.Sequential(nn.Dropout(0.5), nn.Linear(3, 1, bias=False))] * 2).as_module()
    x = X.expand(2, -1, -1).clone().requires_grad_()
    first, second = module(per_member(x)), module(per_member(x))
    assert not torch.equal(first, second)
    (slopes,) = torch.autograd.grad(first.sum(), x, create_graph=twice)
    torch.testing.assert_close((slopes * x).sum(-1, keepdim=True), first)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda module: pickle.loads(pickle.dumps(module))])
def test_a_copy_of_a_module_is_a_target_network(clone):
    module = Stack.from_torch(perceptrons()).as_module()
    target, before = clone(module).requires_grad_(False), module(X).detach()
    for parameter in module.parameters():
        parameter.data = parameter.data + 1
    torch.testing.assert_close(target(X), before)
    assert not torch.allclose(module(X), before)
    target.load_state_dict(module.state_dict())
    torch.testing.assert_close(target(X), module(X))


def test_a_module_refuses_modes_and_hooks_of_its_parts():
    module = Stack.from_torch(perceptrons()).as_module()
    part = module.get_submodule("0").eval()
    with pytest.raises(InputError, match="`0` is in evaluation mode"):
        module(X)
    with part.register_forward_hook(print), pytest.raises(InputError, match="`0` has a hook"):
        module.train()(X)
    module(X)


def test_a_module_takes_inputs_by_name():
    class Masked(nn.Linear):
        def forward(self, x, mask=None, scale=1.0):
            return super().forward(x if mask is None else x * mask) * scale

    module = Stack.from_torch([Masked(3, 2)]).as_module()
    torch.testing.assert_close(module(X, scale=2.0, mask=X > 0), 2 * module(X * (X > 0)))
    torch.testing.assert_close(module(x=X, mask=None), module(X))
    with pytest.raises(InputError, match="cannot give it `scale`"):
        module(X, scale=2.0)
    with pytest.raises(InputError, match="unexpected keyword argument 'count'"):
        module(X, count=2)
    with pytest.raises(InputError, match="by position"):
        Stack(members=2, inputs=3).as_module()(x=X)


def test_perceptrons_are_a_module_too():
    stack = Stack(members=2, inputs=3, hidden=[16], dropout=0.5)
    module = stack.as_module()
    assert not torch.equal(module(X), module(X))
    np.testing.assert_array_equal(module.eval()(X.expand(2, -1, -1)).detach(), stack.predict(X))
