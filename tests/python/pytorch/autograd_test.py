"""What autograd lets a loss do: stop, replace and take derivatives."""

import copy

import pytest
import torch
import torch.nn.functional as F
from stepping import assert_trains_alike
from torch import nn
from torch.autograd import Function, forward_ad, grad


class Reverse(Function):
    @staticmethod
    def forward(ctx, x, strength):
        ctx.strength = strength
        return x.view_as(x)

    @staticmethod
    def backward(ctx, dy):
        return -ctx.strength * dy, None


class Sign(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.sign()

    @staticmethod
    def backward(ctx, dy):
        dx = dy.clone()
        dx[ctx.saved_tensors[0].abs() > 0.5] = 0
        return dx


class Exp(Function):
    """Its derivative, which is not the true one, reads its output."""

    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(y := x.exp())
        return y

    @staticmethod
    def backward(ctx, dy):
        return 2 * dy * ctx.saved_tensors[0]


class Pair(Function):
    @staticmethod
    def forward(scale, x, unread, bias):
        return scale * x, x + bias, x > 0

    @staticmethod
    def setup_context(ctx, inputs, output):
        pass

    @staticmethod
    def backward(ctx, first, second, _):
        return None, first + 3 * second, first * 5, second


class Double(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x)
        return x.mul_(2)

    @staticmethod
    def backward(ctx, dy):
        return 7 * dy


def pair(model, x):
    first, second, mask = Pair.apply(2, model(x), model(-x), model[2].bias)
    return first * second + mask


def without_grad(model, x):
    with torch.no_grad():
        target = model(x.sin())
    with torch.inference_mode():
        other = model(x.cos()).softmax(1)
    return model(x) - target + other.clone()


def second_derivative(model, x):
    x.requires_grad_()
    (slope,) = grad(model(x).sum(), x, create_graph=True)
    return slope + grad(slope[:, 0].sum(), x, create_graph=True)[0]


def through_a_function(model, x):
    return grad(Exp.apply(model(x.requires_grad_())).sum(), x, create_graph=True)[0]


def adversarial(model, x):
    (slope,) = grad(model(x.requires_grad_()).square().mean(), x)
    return model(x + 0.1 * slope.sign())


def from_a_new_leaf(model, x):
    hidden = model[0](x).detach().requires_grad_()
    return grad(model[1:](hidden.view(-1, 5)).sum(), hidden, create_graph=True)[0]


def one_inner_step(model, x):
    weights = dict(model.named_parameters())
    slopes = grad(model(x).square().mean(), weights.values(), create_graph=True)
    adapted = {name: each - 0.1 * slope for (name, each), slope in zip(weights.items(), slopes, strict=True)}
    return torch.func.functional_call(model, adapted, x.cos())


def frozen_for_a_while(model, x):
    fixed = model.requires_grad_(False)(x)
    return model.requires_grad_(True)(x.sin()) * fixed


def through_a_copy(model, x):
    other = copy.deepcopy(model)
    other[0].weight.data.mul_(2)
    return model(x) - other(x).detach()


def with_dual_numbers(model, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(model(forward_ad.make_dual(x, x.cos()))).tangent


def written_to_a_detached_copy(model, x):
    table = x.detach()
    table[:, 0] = model(x.sin())[:, 0]
    table[:, 1] = model(x.cos())[:, 1]
    return table


def written_after_a_function(model, x):
    y = Sign.apply(model(x))
    y[:, 0] *= 3
    return y


ERRORS = {
    "detach": lambda model, x: model(x) * model(x).detach() + model[0].weight.data.sum(),
    "straight through": lambda model, x: (y := model(x)) + (y.round() - y).detach() + 0.5,
    "a parameter of a result": lambda model, x: model(x) * nn.Parameter(model(x)),
    "reversed": lambda model, x: model[1:](Reverse.apply(model[0](x), 0.5)),
    "saved input": lambda model, x: Sign.apply(model(x)) + F.linear(x, Sign.apply(model[0].weight))[:, :2],
    "saved output": lambda model, x: Exp.apply(Reverse.apply(model(x), 2)),
    "changed input": lambda model, x: Double.apply(model(x)),
    "jacobian": lambda model, x: torch.vmap(torch.func.jacrev(model))(x),
    "jvp": lambda model, x: torch.func.jvp(model, (x,), (torch.ones_like(x),))[1],
    "functional jacobian": lambda model, x: torch.autograd.functional.jacobian(model, x[0], create_graph=True),
    **{
        function.__name__: function
        for function in (
            *(pair, without_grad, second_derivative, through_a_function, adversarial, from_a_new_leaf, one_inner_step),
            *(
                through_a_copy,
                with_dual_numbers,
                frozen_for_a_while,
                written_to_a_detached_copy,
                written_after_a_function,
            ),
        )
    },
}


@pytest.mark.parametrize("name", ERRORS)
def test_the_gradient_is_pytorchs(name):
    torch.manual_seed(0)
    members = [nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 2)) for _ in range(2)]
    errors = ERRORS[name]
    assert_trains_alike(members, lambda model, x: errors(model, x).square().mean(), torch.randn(7, 3), steps=2, lr=0.1)
