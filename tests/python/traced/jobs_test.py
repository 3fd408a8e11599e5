"""Jobs in which people train many networks, each written as in its own field, and held to a loop over the members."""

import copy
import math

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import torch
import torch.nn.functional as F
from loops import assert_trains_as_a_loop
from torch import nn

from manyfit import Stack, per_member


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_sparse_autoencoders_with_a_penalty_each():
    class Dictionary(nn.Module):
        def __init__(self, l1):
            super().__init__()
            self.atoms = nn.Parameter(nn.init.xavier_uniform_(torch.empty(24, 6)))
            self.bias = nn.Parameter(torch.zeros(24))
            self.register_buffer("l1", torch.tensor(l1))

        def forward(self, x):
            atoms = self.atoms / torch.clamp(torch.norm(self.atoms, 2, dim=-1), 1e-8)[:, None]
            codes = torch.clamp(torch.einsum("nd,bd->bn", atoms, x) + self.bias, min=0.0)
            return torch.einsum("nd,bn->bd", atoms, codes), codes

    def loss(model, x):
        rebuilt, codes = model(x)
        total = (rebuilt - x).pow(2).mean() + model.l1 * torch.norm(codes, 1, dim=-1).mean()
        return total, {"active": (codes > 0).float().sum(-1).mean()}

    x = torch.randn(100, 6)
    stack = assert_trains_as_a_loop([Dictionary(l1) for l1 in (1e-3, 3e-2, 0.3)], loss, x)
    active = stack.fit(loss, x, epochs=300)["active"][:, -1]
    assert active[0] > active[1] > active[2]


def test_linear_probes_from_many_starts():
    def loss(probe, yes, no):
        p0, p1 = probe((yes - yes.mean(0)) / yes.std(0)), probe((no - no.mean(0)) / no.std(0))
        return (torch.min(p0, p1) ** 2).mean(0) + ((p0 - (1 - p1)) ** 2).mean(0)

    truth = torch.randint(2, (120, 1)) * 2.0 - 1
    yes, no = truth * torch.ones(10) + torch.randn(120, 10) / 2, -truth * torch.ones(10) + torch.randn(120, 10) / 2
    probes = [nn.Sequential(nn.Linear(10, 1), nn.Sigmoid()) for _ in range(4)]
    stack = assert_trains_as_a_loop(probes, loss, yes, no, batch_size=120)
    best = stack.fit(loss, yes, no, epochs=300, batch_size=120)["loss"][:, -1].argmin()
    assert abs(np.mean(np.sign(stack[best].predict(yes)[0] - 0.5) * truth.numpy())) > 0.95


def test_a_radiance_field_for_each_object():
    class Field(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem, self.skip = nn.Linear(15, 12), nn.Linear(27, 12)
            self.occupancy, self.colour = nn.Linear(12, 1), nn.Linear(15, 3)

        def forward(self, points, direction):
            waves = [f(points * 2**k * math.pi) for k in range(2) for f in (torch.sin, torch.cos)]
            encoded = torch.cat([points, *waves], -1)
            hidden = F.relu(self.skip(torch.cat((F.relu(self.stem(encoded)), encoded), dim=-1)))
            seen = torch.cat([hidden, direction[:, None].expand(-1, points.shape[1], -1)], -1)
            return torch.sigmoid(10 * self.occupancy(hidden)).squeeze(-1), torch.sigmoid(self.colour(seen))

    def loss(field, origin, direction, colour, depth, is_known):
        z = torch.linspace(0.1, 1, 7, dtype=origin.dtype)
        occupancy, colours = field(origin[:, None, :] + direction[:, None, :] * z[None, :, None], direction)
        free = torch.cat([torch.ones_like(occupancy[..., :1]), (1 - occupancy + 1e-10)[..., :-1]], dim=-1)
        weights = occupancy * torch.cumprod(free, dim=-1)
        rendered = (weights * z).sum(-1)
        variance = (weights * (z - rendered[..., None]) ** 2).sum(-1).detach()
        depth_error = torch.abs(rendered - depth) / (variance.sqrt() + 1e-4) * is_known
        return depth_error.sum() / (is_known.sum() + 1e-10) + 5 * F.l1_loss(
            (weights[..., None] * colours).sum(-2), colour
        )

    rays = [
        (torch.rand(n, 3), F.normalize(torch.randn(n, 3)), torch.rand(n, 3), torch.rand(n), torch.rand(n) < 0.7)
        for n in (20, 45, 33)
    ]
    data = [per_member(arrays) for arrays in zip(*rays, strict=True)]
    assert_trains_as_a_loop([Field() for _ in rays], loss, *data, optimizer="sgd", momentum=0, lr=0.05, tolerance=1e-3)


def test_additive_models_with_a_network_for_each_feature():
    class ExU(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight, self.bias = nn.Parameter(torch.randn(1, 6) / 2), nn.Parameter(torch.randn(1) / 2)

        def forward(self, x):
            return torch.clamp((x - self.bias).matmul(torch.exp(self.weight)), 0, 1)

    class Additive(nn.Module):
        def __init__(self):
            super().__init__()
            self.shapes = nn.ModuleList(nn.Sequential(ExU(), nn.Linear(6, 1, bias=False)) for _ in range(4))
            self.bias = nn.Parameter(torch.zeros(1))

        def forward(self, x):
            parts = torch.cat([shape(x[:, i].unsqueeze(1)) for i, shape in enumerate(self.shapes)], dim=-1)
            return parts.sum(-1) + self.bias, parts

    def loss(model, x, y):
        logits, parts = model(x)
        decay = torch.stack([(p**2).sum() for p in model.parameters()]).sum() / len(model.shapes)
        return F.binary_cross_entropy_with_logits(logits.view(-1), y.view(-1)) + 0.1 * (parts**2).mean() + 1e-3 * decay

    x = torch.randn(50, 4)
    assert_trains_as_a_loop([Additive() for _ in range(3)], loss, x, (x[:, :1] > 0).float())


def test_forecasters_that_draw_their_windows():
    class Beats(nn.Module):
        def __init__(self):
            super().__init__()
            self.blocks = nn.ModuleList(
                nn.Sequential(nn.Linear(12, 32), nn.ReLU(), nn.Linear(32, 15)) for _ in range(3)
            )

        def forward(self, x):
            residuals, forecast = x.flip(dims=(1,)), x[:, -1:]
            for block in self.blocks:
                theta = block(residuals)
                residuals, forecast = residuals - theta[:, :12], forecast + theta[:, -3:]
            return forecast

    def divide_no_nan(a, b):
        result = a / b
        result[result != result] = 0.0
        result[result == np.inf] = 0.0
        return result

    def smape(model, past, future):
        forecast = model(past)
        return 200 * torch.mean(
            divide_no_nan(torch.abs(forecast - future), torch.abs(forecast.data) + torch.abs(future.data))
        )

    def loss(model, series):
        start = torch.randint(series.shape[1] - 14, (len(series), 1))
        window = series.gather(1, start + torch.arange(15))
        return smape(model, window[:, :12], window[:, 12:])

    series = 3 + torch.sin(torch.arange(60) * math.pi / 3 + 6 * torch.rand(64, 1))
    assert_trains_as_a_loop([Beats()], lambda *given: smape(*given) / 200, series[:, :12], series[:, 12:15])
    stack = Stack.from_torch([Beats() for _ in range(3)], lr=3e-3)
    stack.fit(loss, series, steps=500, schedule="cosine")
    assert np.abs(np.median(stack.predict(series[:, 30:42]), 0) - series[:, 42:45].numpy()).max() < 0.1


def test_binding_affinities_with_inequalities():
    class Affinity(nn.Module):
        def __init__(self, alleles):
            super().__init__()
            self.residue, self.allele = nn.Embedding(21, 4, padding_idx=0), nn.Embedding.from_pretrained(alleles)
            self.first, self.out = nn.Linear(9 * 4 + 5, 16), nn.Linear(16, 1)

        def forward(self, peptide, allele):
            both = torch.cat([self.residue(peptide).flatten(1), self.allele(allele)], 1)
            return torch.sigmoid(self.out(torch.tanh(self.first(both))))[:, 0]

    def loss(model, peptide, allele, y):
        """A target from 2 to 3 is a lower bound, and one from 4 to 5 an upper bound."""
        out = model(peptide, allele)
        exact = (out - y) * ((y >= 0) & (y <= 1))
        above = (out - (y - 2)) * ((y >= 2) & (y <= 3)) * (out - (y - 2) < 0)
        below = (out - (y - 4)) * (y >= 4) * (out - (y - 4) > 0)
        return (exact**2 + above**2 + below**2).sum() / len(y) + 1e-4 * model.first.weight.abs().sum()

    def theirs(model):
        return torch.optim.RMSprop([p for p in model.parameters() if p.requires_grad], 1e-3, alpha=0.9, eps=1e-5)

    alleles = torch.randn(7, 5)
    data = (
        torch.randint(21, (50, 9), dtype=torch.uint8).long(),
        torch.randint(7, (50,)),
        torch.rand(50) + 2 * torch.randint(3, (50,)),
    )
    assert_trains_as_a_loop(
        [Affinity(alleles) for _ in range(3)],
        loss,
        *data,
        theirs=theirs,
        optimizer="rmsprop",
        lr=1e-3,
        beta2=0.9,
        epsilon=1e-5,
    )


def test_interatomic_potentials_learn_energies_and_forces():
    def init(key):
        first, second, third = jax.random.split(key, 3)
        return {
            "element": jax.random.normal(first, (3, 4)),
            "hidden": jax.random.normal(second, (8, 10)) / 3,
            "out": jax.random.normal(third, (10,)) / 3,
        }

    def energy(params, positions, elements, pairs):
        distances = jnp.linalg.norm(positions[pairs[1]] - positions[pairs[0]], axis=-1)
        cutoff = 0.5 * (jnp.cos(jnp.pi * jnp.clip(distances, max=3) / 3) + 1)
        basis = jnp.exp(-((distances[:, None] - jnp.linspace(0, 3, 4)) ** 2)) * cutoff[:, None]
        density = jax.ops.segment_sum(basis * params["element"][elements[pairs[1]]], pairs[0], len(positions))
        atoms = jnp.concatenate([density, params["element"][elements]], -1)
        return (jax.nn.swish(atoms @ params["hidden"]) @ params["out"]).sum()

    def loss(params, positions, elements, pairs, energies, forces, step):
        predicted, slopes = jax.vmap(jax.value_and_grad(energy, 1), (None, 0, 0, 0))(params, positions, elements, pairs)
        return jnp.mean((predicted - energies) ** 2) / 5 + optax.exponential_decay(4.0, 10, 0.5)(step) * jnp.mean(
            (slopes + forces) ** 2
        )

    rng = np.random.default_rng(0)
    pairs = np.tile(np.nonzero(1 - np.eye(5)), (12, 1, 1))
    data = [
        rng.standard_normal((12, 5, 3), np.float32),
        rng.integers(3, size=(12, 5)),
        pairs,
        rng.standard_normal(12, np.float32),
        rng.standard_normal((12, 5, 3), np.float32),
    ]
    params = jax.vmap(init)(jax.random.split(jax.random.key(0), 2))
    stack = Stack.from_jax(params, apply=None, optimizer="sgd", momentum=0, lr=0.01)
    stack.fit(loss, *data, epochs=2, batch_size=6, no_shuffle=True)

    gradient = jax.jit(jax.vmap(jax.grad(loss), (0, *[None] * 6)))
    for step in range(4):
        batch = [array[step % 2 * 6 :][:6] for array in data]
        params = jax.tree.map(lambda own, slope: own - 0.01 * slope, params, gradient(params, *batch, step))
    jax.tree.map(lambda ours, theirs: np.testing.assert_allclose(ours, theirs, atol=1e-5), stack.to_jax(), params)


def test_critics_that_share_a_target_and_keep_their_slopes_apart():
    class Critic(nn.Sequential):
        def forward(self, state, action):
            return super().forward(torch.cat([state, action], dim=-1)).squeeze(-1)

    def train(q, target, parameters, own):
        optimizer = torch.optim.SGD(parameters, 0.02)
        for _ in range(3):
            with torch.no_grad():
                goal = reward + 0.99 * target(after, own(action.expand(4, -1, -1))).min(0).values
            tiled = action.expand(4, -1, -1).clone().requires_grad_()
            values = q(state, own(tiled))
            (slopes,) = torch.autograd.grad(values.sum(), tiled, create_graph=True)
            slopes = F.normalize(slopes, dim=-1).transpose(0, 1)
            similarity = (slopes @ slopes.transpose(1, 2) * (1 - torch.eye(4))).sum((1, 2)).mean()
            optimizer.zero_grad()
            (((values - goal) ** 2).mean(1).sum() + similarity).backward()
            optimizer.step()

    def looped(critics):
        return lambda states, actions: torch.stack(
            [critic(states, own) for critic, own in zip(critics, actions, strict=True)]
        )

    state, action, reward, after = torch.randn(20, 5), torch.randn(20, 2), torch.randn(20), torch.randn(20, 5)
    critics = nn.ModuleList(
        Critic(nn.Linear(7, 16), nn.ReLU(), nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 1)) for _ in range(4)
    )
    stack = Stack.from_torch(critics)
    module = stack.as_module()
    train(module, copy.deepcopy(module), module.parameters(), per_member)
    train(looped(critics), looped(copy.deepcopy(critics)), critics.parameters(), lambda actions: actions)
    torch.testing.assert_close(nn.ModuleList(stack.to_modules()).state_dict(), critics.state_dict(), atol=1e-4, rtol=0)
