"""Functions of the operands below, which they name as their parameters. Each returns tensors, nested in any way."""

import math
from functools import partial

import torch
import torch.nn.functional as F
from torch import distributions as D
from torch import linalg

aten, inf, nan = torch.ops.aten, math.inf, math.nan


def operands():
    generator = torch.Generator().manual_seed(0)

    def normal(*shape):
        return torch.randn(shape, generator=generator)

    return {
        **{name: normal(3, 4) for name in "xyz"},
        "v": normal(4),
        "s": normal(),
        "m": normal(3, 3),
        "cube": normal(2, 3, 4),
        "p": normal(3, 4).sigmoid(),
        "q": normal(3, 4).sigmoid(),
        "images": normal(2, 4, 5, 7),
        "waves": normal(2, 4, 9),
        "w": normal(6, 4, 2, 3) / 8,
        # Kinks and ties.
        "k": torch.tensor([[0.0, 1, -1, 1], [3, -3, 0.5, -0.5], [0, 0, 0, 0]]),
        "t": torch.tensor([[0.0, 1, 2, -1], [3, 6, 0.5, 25], [-25, 0, 1.5, 2.5]]),
        "ends": torch.tensor([0.0, 1, 0.5, 1e-14]),
        # These are buffers, so that they vary without having a gradient.
        "labels": torch.tensor([2, 0, 2]),
        "i": torch.tensor([[0, 2, 2, 1], [1, 1, 0, 2], [2, 0, 1, 0]]),
        "n": torch.tensor([[-7, 2, 0, 5], [-1, 3, -4, 8], [6, -6, 1, 9]]),
        "mask": torch.tensor([[True, False, True, False], [False] * 4, [True] * 4]),
    }


def each(names, *arguments, among=torch, **keywords):
    return [getattr(among, name)(*arguments, **keywords) for name in names.split()]


def reduced(name, *arguments, **keywords):
    return [getattr(F, name)(*arguments, reduction=how, **keywords) for how in ("none", "mean", "sum")]


def changed(x, change):
    x = x.clone()
    change(x)
    return x


def assigned(x, key, value):
    return changed(x, lambda copy: copy.__setitem__(key, value))


def slope(function, x):
    """As a loss on derivatives takes it."""
    return torch.autograd.grad((function(x) * x.detach().mean().cos()).sin().sum(), x, create_graph=True)[0]


def odd(x):
    return x + torch.tensor([0, inf, -inf, nan])


def spd(m):
    return m @ m.mT + torch.eye(3)


def attended(queries, keys, **options):
    return F.scaled_dot_product_attention(queries[None], keys[None] * 2, keys[None].sin(), **options)


def log_probs(x, *laws):
    return [law.log_prob(x) for law in laws]


# fmt: off
ARITHMETIC = {
    "sums": lambda x, y, v: (x + v, x - y, 2 - x, -x, x.add(y, alpha=3), x.sub(v, alpha=2), torch.rsub(x, y, alpha=2)),
    "products": lambda x, p, s: (x * s, x / p, 2 / p, x.addcmul(p, x, value=2), x.addcdiv(x, p), x.lerp(p, s)),
    "powers": lambda x, p: ([p**e for e in (0, 1, 2, 3, 5, 0.5, -0.5, -1, -2, 1.7)], x**5, 2**x, p**x, x.hypot(p)),
    "powers at zero": lambda k, t: (
        k**0, k**2, k**5, k.abs() ** 1.5, k.abs() ** (t.abs() + 1).clamp(max=3), k[2] ** k[2],
    ),
    "exponentials": lambda x: each("exp exp2 expm1 sinh cosh asinh erf erfc", x),
    "logarithms": lambda p: each("log log2 log10 log1p sqrt rsqrt logit atanh erfinv lgamma digamma", p / 2 + 0.2),
    "angles": lambda p, x: (each("sin cos tan asin acos atan deg2rad rad2deg", p), x.atan2(p - 0.5), (p + 1).acosh()),
    "rounding": lambda t: (each("floor ceil trunc round frac sign sgn signbit abs sinc", -t), t.round(decimals=-1)),
    "remainders": lambda t, p: (t % 2, t % -2, t.fmod(2), t.div(2, rounding_mode="trunc"), t.detach() // 0.7, t % p),
    "integers": lambda n: (n // 2, n % 3, n.fmod(-3), n / 2, n**2, n**5, 2 ** n.abs(), n.abs().clamp(max=4), n * 0.5),
    "casts": lambda t, n, mask: (
        t.long(), t.bool(), n.float(), t.double() * 2, mask + mask, mask.sum(), t.detach().sum(dtype=int),
    ),
    "comparisons": lambda k, t: (each("eq ne lt le gt ge isclose", k, t), k > 0, k.detach().heaviside(t.detach())),
    "logic": lambda mask, k: (
        each("logical_and logical_or logical_xor", mask, k), k.logical_not(), ~mask, mask & (k > 0), mask | (k > 0),
        mask ^ (k > 0),
    ),
    "ties": lambda k, t: each("maximum minimum fmax fmin max min logaddexp", k, t),
    "clamp": lambda k, t, s: (
        k.clamp(-1, 1), k.clamp(min=0), k.clamp_min(1), k.clamp_max(0), k.clamp(max=t), k.clamp(t, t + 1),
        k.clamp_min(t), k.clamp(s, s + 1),
    ),
    "choices": lambda x, y, s, mask: (
        x.where(mask, y), torch.where(mask, x, 0), torch.where(mask, 1, 2), x.masked_fill(mask, 3),
        x.masked_fill(mask, s), x.copysign(y), x.copysign(-1),
    ),
    "infinities": lambda x: (
        each("isnan isinf isposinf isneginf isfinite", odd(x)), odd(x).nan_to_num(1, 2, 3), odd(x)[:, ::3].nansum(1),
    ),
    "the normal law": lambda t, p: (torch.special.log_ndtr(t / 2), torch.special.ndtr(t), torch.special.ndtri(p)),
    "xlogy": lambda k, p: (k.xlogy(p), torch.xlogy(2, p), p.xlogy(3), k[2].detach().xlogy(k[2].detach()), p.logit(0.3)),
}

ACTIVATIONS = {
    "smooth": lambda t: (
        each("tanh sigmoid silu mish gelu softsign tanhshrink logsigmoid glu", t, among=F),
        F.gelu(t, approximate="tanh"), F.softplus(t), F.softplus(t, 2, 5),
    ),
    "kinked": lambda k, t: (
        each("relu relu6 leaky_relu elu selu celu rrelu", torch.cat([k, t]), among=F),
        each("hardtanh hardsigmoid hardswish hardshrink softshrink", torch.cat([k, t]), among=F), F.leaky_relu(k, 0.2),
        F.elu(k, 2), F.celu(k, 2), F.threshold(k, 1, 7), F.prelu(k, t[1]),
    ),
    "softmax": lambda x, mask: (
        x.softmax(0), x.log_softmax(-1), F.softmin(x, 1), x[0, 0].softmax(0), x.masked_fill(mask, -inf)[:2].softmax(1),
        aten._safe_softmax(x.masked_fill(mask, -inf), 1),
    ),
}

SHAPES = {
    "views": lambda cube: (
        cube.view(-1, 4), cube.mT.reshape(4, 6), cube.permute(2, 0, 1), cube[0].t(), cube[None], cube[:1].squeeze(),
        cube[:, :1].squeeze((0, 1)), cube[:1].expand(3, -1, -1), cube[...],
    ),
    "slices": lambda cube: (cube[-1], cube[:, 1:], cube[..., ::2], cube[:, -2:9, 1::2], cube.narrow(2, 1, 2)),
    "pieces": lambda x: (x.split(3, 1), x.split([1, 0, 2]), x.chunk(2, -1), x.unbind(1), x.unsafe_chunk(2)),
    "joins": lambda x, y, n: (
        torch.cat([x, x[:0], y]), torch.cat([x, n], -1), torch.stack([x, y], -1), torch.hstack([x, y]),
        torch.cat([torch.tensor([]), x]),
    ),
    "repeats": lambda x, v: (
        x.repeat(2, 1, 3), x.tile(2), x.repeat_interleave(2, 1), torch.kron(x, x),
        v.repeat_interleave(torch.tensor([1, 0, 2, 3])), torch.meshgrid(v, v, indexing="xy"),
    ),
    "rotations": lambda x: (x.flip(0, -1), x.roll(1, 1), x.roll((-1, 4), (0, 1)), x.roll(5), x.rot90(), x.diff()),
    "windows": lambda x, cube: (cube.unfold(1, 2, 1), x.unfold(-1, 2, 2), x.as_strided((2, 2), (1, 5), 1)),
    "margins": lambda x, cube: (
        F.pad(x, (1, 2)), F.pad(x, (-1, 1, 2, 0), value=3),
        [F.pad(cube, by, how) for how in ("reflect", "replicate", "circular") for by in ((2, 1), (1, 0, 2, 2))],
    ),
    "diagonals": lambda x, v, cube: (
        x.tril(), x.triu(1), x.diag(), x.diagonal(-1), cube.diagonal(1, 2, 1), v.diag(), v.diag(-1),
        x.diag_embed(1, 0, 2), x.trace(),
    ),
    "scatters of slices": lambda x, y: (x.select_scatter(y[0], 0, -1), x.slice_scatter(y[:, :2], 1, 1, None, 2)),
    "numbers": lambda x, s: (
        each("zeros ones eye", 3), each("zeros_like ones_like", x), torch.eye(2, 3),
        each("new_zeros new_ones", (2,), among=x), x.new_full((2,), 3), torch.full((2,), True), torch.full_like(x, 2),
        x.clone().fill_(s), x.clone().zero_(), torch.tensor([1.0, 2.0]) * s, torch.empty(2).fill_(1),
        torch.empty_like(x).fill_(1), x.new_empty(2).fill_(1), torch.empty_strided([2], [1]).fill_(1),
        x.new_empty_strided([2], [1]).fill_(1),
    ),
    "ranges": lambda s: (
        torch.arange(3), torch.arange(2, 9, 3), torch.arange(1, 0, -0.3), torch.linspace(-1, 2, 7),
        torch.linspace(3, 4, 1), torch.logspace(0, 2, 4), torch.linspace(0, s.detach(), 3),
    ),
    "any operator on constants": lambda v: (
        v * torch.fft.fft(torch.arange(4.0)).abs(), torch.ones(3).nonzero(), torch.triu_indices(3, 3),
        v * torch.arange(3).sum().item(),
    ),
}

IN_PLACE = {
    "whole": lambda x, y: (
        x.clone().mul_(y).add_(1).relu_(), x.clone().sin_(), x.clone().copy_(y[0]),
        x.clone().unsqueeze_(0).transpose_(1, 2).squeeze_().add_(1), x.clone().renorm_(2, 0, 1),
    ),
    "slices": lambda x, v, s: (
        assigned(x, 1, v), assigned(x, (..., slice(1, 3)), s), assigned(x, (0, -1), 5),
        assigned(x, (slice(None), slice(0, 4, 2)), x[:, 1::2] ** 2),
    ),
    "views": lambda x, v: (
        changed(x, lambda c: c.t()[1].exp_()), changed(x, lambda c: c.view(2, 6)[:, 1:3].mul_(v[:2])),
        changed(x, lambda c: c.diagonal().add_(v[:3])), changed(x, lambda c: c.unbind(0)[0].detach().zero_()),
        changed(x, lambda c: c.fill_diagonal_(2)),
    ),
    "a view follows its base": lambda x, y: (row := (c := x.clone())[1], c.add_(y), row * 2),
    "unseen by autograd": lambda t: (
        changed(t, lambda c: c.data.round_()) ** 2, changed(t, lambda c: setattr(c, "data", c.data.sign())) * t,
    ),
    "out": lambda x, y: torch.add(x.detach(), y.detach(), out=torch.empty(0)) * x,
}

INDEXING = {
    "one index": lambda x, labels, i, cube: (
        x[labels], x[:, i - 3], x[[2, -1]], cube[:, i], x.take(i - 5), x.index_select(1, labels), x[labels[0]],
        cube[..., labels[1], 1:],
    ),
    "a label for each row": lambda x, labels, i: (
        x[torch.arange(3), labels], x[torch.arange(3)[:, None], i], x[range(3), labels],
    ),
    "several indices": lambda cube, labels, i: (
        cube[labels % 2, :, labels], cube[:, i, i.flip(0)], cube[i % 2, i], cube[:, labels[:, None], torch.arange(4)],
        cube[torch.arange(2), :, labels[:2]],
    ),
    "as PyTorch itself indexes": lambda x, y, labels: (
        aten._unsafe_index(x, [labels]), aten._index_put_impl_(x * 1, [labels], y),
        aten._new_zeros_with_same_feature_meta(x.detach(), y.detach()),
    ),
    "a constant mask": lambda m, cube: (m[~torch.eye(3, dtype=bool)], cube[:, torch.tensor([True, False, True])]),
    "writes": lambda x, y, v, labels, cube: (
        assigned(x, labels, y), assigned(x, labels, 3), assigned(x, [0, -1], v),
        assigned(x, (torch.arange(3), labels), v[:3]), assigned(cube, (labels % 2, slice(None), labels), y[:, :3]),
        x.index_put([labels], y, accumulate=True), assigned(x, labels[:0], 1),
    ),
    "masked writes": lambda x, v, mask: (
        assigned(x, mask, 2), assigned(x, mask[:, 0], v), assigned(x, (..., mask[0]), 0),
    ),
    "along an axis": lambda x, y, labels: (
        x.index_add(0, labels, y, alpha=2), x.index_copy(0, labels[:2], y[:2]), x.index_fill(1, labels - 3, 7),
        x.index_fill(0, labels, y[0, 0]),
    ),
    "gather": lambda x, i: (x.gather(0, i), x.gather(1, i[:2, :3]), x.take_along_dim(i[:1], 1), F.one_hot(i, 4)),
    "scatter": lambda x, y, i: (
        x.scatter(0, i, y), x.scatter(1, i[:2, :2], y.detach()), x.scatter(1, i, 2), x.scatter_add(0, i, y),
        x.scatter(1, y.topk(2).indices, y[:, :2]),
    ),
    "scatter_reduce": lambda k, t, i: (
        [k.scatter_reduce(1, i, t, how) for how in ("sum", "mean", "amax", "amin")],
        [k.scatter_reduce(1, i, t, how, include_self=False) for how in ("sum", "mean")],
    ),
    "of a single number": lambda s, labels: (
        s.scatter(0, labels[1], s * 2), s.scatter_add(0, labels[1], s), s.index_add(0, labels[1], s), s.cummax(0),
        s.index_fill(0, labels[1], 2), s.logcumsumexp(0), s.unfold(0, 1, 1), s.sort(), s.gather(0, labels[1]),
    ),
    "embedding": lambda x, i: (F.embedding(i, x), F.embedding(i, x, padding_idx=1)),
    "bags": lambda x, y, i: (
        [F.embedding_bag(i, x, mode=mode, padding_idx=skip) for mode in ("sum", "mean", "max") for skip in (None, 1)],
        F.embedding_bag(i, x, mode="sum", per_sample_weights=y),
    ),
    "search": lambda k, t, n: (
        torch.bucketize(t, torch.tensor([0, 1.5])), torch.searchsorted(k.sort()[0], t, right=True),
        torch.isin(n, n[0] + 1), torch.isin(n, 2, invert=True),
    ),
}

REDUCTIONS = {
    "totals": lambda k: (
        each("sum mean prod amax amin logsumexp any all count_nonzero", k, 1), k.sum(), k.prod(), k.mean((0, 1), True),
        k.amax(), k.any(), k[0, 0].sum(0),
    ),
    "extremes": lambda k: (
        each("max min argmax argmin median", k), each("max min argmax argmin median", k, 1), k.max(0, keepdim=True),
        k.detach().min(1), k.detach().aminmax(dim=0),
    ),
    "running": lambda k, x: (
        each("cumsum cumprod cummax cummin logcumsumexp", k, 1), x.cumprod(0), (x * 99).logcumsumexp(0),
    ),
    "spread": lambda x, k: (
        each("var std var_mean std_mean", x, 0), x.var(), x.std(1, False, True), k.std(1), k.var(correction=2),
    ),
    "norms": lambda k: (
        [k.norm(order, 1) for order in (0, 1, 2, 3, 0.5, inf, -inf)], k.norm(), k.dist(k[0]), aten.norm(k, 1),
        linalg.norm(k, 1), F.normalize(k[:2]), k[:2].renorm(2, 0, 2),
    ),
    "order": lambda k, x: (
        k.sort(), k.sort(dim=0, descending=True, stable=True), k.argsort(1), x.topk(2), x.topk(1, 0, False),
        x.kthvalue(2), x.quantile(0.3, 1),
    ),
}

PRODUCTS = {
    "matrices": lambda x, y, v, cube: (
        x @ y.T, x @ v, v @ v, v @ x.T, cube @ x.T, cube @ cube.mT, v.outer(v), F.linear(cube, x, v[:3]),
    ),
    "with a bias": lambda x, m, v, cube: (
        x.addmm(m, x, beta=2, alpha=3), m[0].addmv(x, v), x.addr(m[0], v, beta=0), m.baddbmm(cube, cube.mT),
        torch.sparse.mm(torch.eye(3).to_sparse(), x),
    ),
    "einsum": lambda x, m, cube: (
        torch.einsum("bij,ij->b", cube, x), torch.einsum("ii,ij,bkj->bk", m, x, cube), torch.tensordot(cube, x),
        F.bilinear(m, x, cube), m.cross(x[:, :3], dim=1),
    ),
    "distances": lambda k, x: (
        torch.cdist(k, k), torch.cdist(k, x, 1), F.cosine_similarity(k[:2], x[:2]), F.pairwise_distance(k, x),
        torch.cdist(k, x, compute_mode="use_mm_for_euclid_dist"),
    ),
    "factors": lambda m, x: (
        linalg.cholesky(spd(m)), linalg.cholesky(spd(m), upper=True), linalg.solve_triangular(spd(m), x, upper=True),
        linalg.solve_triangular(m, x.T, upper=False, left=False, unitriangular=True),
    ),
    "other algebra": lambda m, x: (x.cholesky_solve(spd(m).tril()), m.matrix_exp(), (9 * (m - m.T)).matrix_exp()),
    "pairs": lambda x: (F.pdist(x), F.pdist(x, 1), torch.cov(x), torch.corrcoef(x)),
    "elimination": lambda m, x, cube: (
        linalg.inv(spd(m).flip(0)), linalg.solve(spd(m), cube), linalg.solve(spd(m).flip(1), x[:, 0]), m.det(),
        spd(m).flip(0).slogdet(),
    ),
}

LAYERS = {
    "layer norm": lambda cube, v, x: (
        F.layer_norm(cube, [4], v, v), F.layer_norm(cube, [3, 4], x, eps=0.1), F.rms_norm(cube, [4], v),
    ),
    "group norm": lambda cube, v: (
        F.group_norm(cube.mT, 2, v, -v), F.instance_norm(cube), torch._weight_norm(cube[0], v[:3, None]),
    ),
    "batch norm": lambda cube, p, m: (
        F.batch_norm(cube, None, None, m[0], m[1], training=True),
        F.batch_norm(cube, *p.detach()[:2, :3].clone(), m[0]),
    ),
    "attention": lambda cube, mask: (
        attended(cube, cube), attended(cube, cube, is_causal=True, scale=0.2),
        attended(cube, cube, attn_mask=mask[:, :3]), attended(cube, cube[:1], enable_gqa=True),
    ),
}

IMAGES = {
    "convolutions of sequences": lambda waves, w: (
        F.conv1d(waves, w[:, :, 0], w[:, 0, 0, 0]), F.conv1d(waves[0], w[:, :, 0], None, 2, 4, 2),
        F.conv1d(waves, w[:, :2, :, 0], padding="same", groups=2), F.conv1d(waves, w[:4, :1, 0], None, 3, groups=4),
    ),
    "convolutions of images": lambda images, w: (
        F.conv2d(images, w, w[:, 0, 0, 0], padding="valid"), F.conv2d(images[0], w, padding="same", dilation=(3, 1)),
        F.conv2d(images, w[:, :2], None, (2, 3), (0, 4), (1, 2), 2), F.conv2d(images, w[..., :1, :1], stride=2),
    ),
    "transposed convolutions": lambda images, waves, w: (
        F.conv_transpose1d(waves, w[:4, :, 0], w[0, :, 0, 0], 3, 1, 2), F.conv_transpose2d(images[0], w[:4]),
        F.conv_transpose2d(images, w[:4, :3], None, (2, 1), (0, 2), (1, 1), 2, (1, 2)),
    ),
    "convolutions of volumes": lambda images, w: (
        F.conv3d(images[None], w.view(3, 2, 4, 2, 3), w[:3, 0, 0, 0], (2, 1, 2), (1, 0, 1)),
        F.conv3d(images[None], w.view(6, 1, 4, 2, 3)[:, :, :2], dilation=2, groups=2),
        F.conv_transpose3d(images[None], w.view(2, 3, 4, 2, 3), None, 2, 1, (1, 0, 1), 2, 2),
        slope(lambda a: F.conv3d(images[None], a.view(3, 2, 4, 2, 3), padding=1), w),
    ),
    "max pooling": lambda images, waves: (
        F.max_pool1d(waves, 2), F.max_pool1d(waves.relu(), 5, 2, 2, ceil_mode=True, return_indices=True),
        F.max_pool2d(images[0], 2), F.max_pool2d(images.round() + images - images.detach(), 3, 2, 1),
        F.max_pool2d(images, (2, 3), (3, 1), 1, (1, 2), ceil_mode=True, return_indices=True),
        F.max_unpool2d(*F.max_pool2d(images, 3, 2, return_indices=True), 3, 2),
    ),
    "average pooling": lambda images, waves: (
        F.avg_pool1d(waves, 2), F.avg_pool1d(waves, 4, 3, 1, True, False), F.lp_pool2d(images, 2, 2),
        [F.avg_pool2d(images, (2, 4), (2, 3), 1, ceil, counts) for ceil in (False, True) for counts in (False, True)],
        F.avg_pool2d(images[0], 2, ceil_mode=True, divisor_override=3),
    ),
    "adaptive pooling": lambda images, waves: (
        [F.adaptive_avg_pool2d(images, size) for size in (1, (5, 1), (3, 4), (10, None))],
        [F.adaptive_max_pool2d(images.relu(), size, True) for size in (1, (3, 4), (10, None))],
        each("adaptive_avg_pool1d adaptive_max_pool1d", waves, 4, among=F), F.adaptive_avg_pool1d(waves, 3),
    ),
    "pooling of volumes": lambda images: [
        (function(images), slope(function, images))
        for function in (
            lambda a: F.max_unpool3d(*F.max_pool3d(a, 2, return_indices=True), 2, output_size=(4, 5, 7)),
            lambda a: F.avg_pool3d(a[None], (2, 3, 2), 2, 1, True, False),
            *(partial(f, output_size=(3, 2, 7)) for f in (F.adaptive_avg_pool3d, F.adaptive_max_pool3d)),
        )
    ],
    "patches": lambda images: (
        F.unfold(images, (2, 3), (2, 1), (1, 0), (1, 2)), F.unfold(images[0], 2),
        changed(images, lambda a: a.unfold(-1, 2, 3).mul_(2)),
        F.fold(F.unfold(images, 3, 1, 1, 2).sin(), (5, 7), 3, 1, 1, 2), F.fold(images[0].flatten(1), (6, 8), 2),
    ),
    "interpolation": lambda images, waves: (
        [F.interpolate(x, mode=mode, **size) for x in (images, waves) for mode in ("nearest", "nearest-exact", "area")
         for size in ({"scale_factor": 2}, {"scale_factor": 1.7}, {"size": 4})],
        [F.interpolate(x, mode=mode, align_corners=aligned, **size)
         for x, mode in ((images, "bilinear"), (waves, "linear")) for aligned in (False, True)
         for size in ({"scale_factor": 1.7}, {"size": 4}, {"size": 1})],
        F.interpolate(images[:1, :1], size=6, mode="bicubic"), F.pixel_shuffle(images, 2),
        F.pixel_unshuffle(images[0, :, :4, :6], 2),
    ),
    "offsets": lambda images, labels: (
        images[..., labels[0] : labels[0] + 3, 1 + labels[1] : labels[1] + 6 : 2], images[1, labels[0] - 1 : labels[0]],
        images[labels[1], :, labels[:1] - 5 : labels[:1] - 3], images.narrow(-1, labels[0], 4),
        images.roll([labels[0] - 3], 2), torch.roll(images, shifts=(labels[0], 1), dims=(-1, 1)),
        images.roll((labels[0],)),
        assigned(images, (..., slice(labels[0], labels[0] + 9), slice(1, -labels[2])), 0),
        assigned(images, (slice(None), slice(labels[0], None), 2), images.mean()),
    ),
    "derivatives of convolutions": lambda images, waves, w: (
        slope(lambda a: F.conv1d(a, w[:, :, 0], None, 2, 1), waves),
        slope(lambda a: F.conv2d(a, w[:, :2], None, (2, 3), (0, 4), (1, 2), 2), images),
        slope(lambda a: F.conv2d(images, a[:, :2], a[:, 0, 0, 0], (2, 3), (0, 4), (1, 2), 2), w),
        slope(lambda a: F.conv_transpose2d(images * a[0, 0, 0, 0], a[:4], None, (2, 1), 1, 1, 2, (1, 2)), w),
        slope(lambda a: F.fold(F.unfold(a, 2).sin(), (5, 7), 2), images), slope(lambda a: a.unfold(2, 3, 2), images),
    ),
    "derivatives of pooling": lambda images, waves: (
        slope(lambda a: F.max_pool2d(a, 3, 2, 1), images), slope(lambda a: F.max_pool1d(a, 2), waves),
        slope(lambda a: F.avg_pool2d(a, (2, 4), 2, 1, True, False), images), slope(lambda a: F.avg_pool1d(a, 2), waves),
        [slope(lambda a, f=f: f(a, (2, 3)), images) for f in (F.adaptive_avg_pool2d, F.adaptive_max_pool2d)],
    ),
    "derivatives of resampling": lambda images, waves: [
        slope(function, x)
        for x, linear in ((waves, "linear"), (images, "bilinear"), (images[None, :1, :2], "trilinear"))
        for function in (
            *(partial(F.interpolate, scale_factor=1.5, mode=mode) for mode in ("nearest", "nearest-exact", linear)),
            *(partial(F.pad, pad=(2, 1, 0, 3, 1, 1)[: 2 * x.ndim - 4], mode=mode)
              for mode in ("reflect", "replicate")),
        )
    ],
}

LOSSES = {
    "regression": lambda k, t: (
        [reduced(name, k, t) for name in ("mse_loss", "l1_loss", "huber_loss", "smooth_l1_loss")],
        F.huber_loss(k, t, delta=2.0), F.smooth_l1_loss(k, t, beta=0.5), F.smooth_l1_loss(k, t, beta=0),
    ),
    "cross entropy": lambda x, labels, p: (
        reduced("cross_entropy", x, labels), reduced("cross_entropy", x, labels * 51 - 100),
        reduced("cross_entropy", x, labels, p[0].detach()), reduced("cross_entropy", x, p, label_smoothing=0.1),
        reduced("cross_entropy", x, labels, p[0].detach(), ignore_index=0, label_smoothing=0.2),
    ),
    "likelihoods of labels": lambda x, cube, labels, i: (
        reduced("nll_loss", x, labels), F.cross_entropy(x[0], labels[0]),
        reduced("cross_entropy", cube, i[:2], ignore_index=1),
    ),
    "binary": lambda k, t, p, q: (
        reduced("binary_cross_entropy", p, q, weight=q[0].detach()),
        reduced("binary_cross_entropy_with_logits", t, p, pos_weight=q[0].detach(), weight=q.detach()),
        F.binary_cross_entropy_with_logits(k, p), reduced("soft_margin_loss", k, t.sign().detach()),
    ),
    "binary ends": lambda ends: F.binary_cross_entropy(ends, torch.tensor([1.0, 1, 0, 1]), reduction="none") / 1e12,
    "likelihoods": lambda x, y, p, q: (
        reduced("gaussian_nll_loss", x, y, p, eps=0.4), reduced("poisson_nll_loss", x, p * 3, full=True),
        F.kl_div(x, p, reduction="batchmean"), F.kl_div(x, q, reduction="sum", log_target=True),
    ),
    "margins of scores": lambda x, y, z, labels: (
        F.margin_ranking_loss(x, y, z.sign(), 0.5), F.hinge_embedding_loss(x, z.sign()), F.triplet_margin_loss(x, y, z),
        F.cosine_embedding_loss(x, y, labels - 1), F.multi_margin_loss(x, labels),
        F.multilabel_soft_margin_loss(x, z.sign().relu()),
    ),
    "laws of numbers": lambda x, y, p, q: (
        log_probs(x, D.Normal(y, p), D.Laplace(y, p), D.StudentT(3 + q, y, p), D.Cauchy(y, p)),
        log_probs(q, D.Gamma(p + 1, p), D.Beta(p + 1, p + 2), D.LogNormal(y, p)),
        D.kl_divergence(D.Normal(x, p), D.Normal(y, q)),
    ),
    "laws of counts": lambda x, p, i, labels, mask: (
        D.Categorical(logits=x).log_prob(labels), D.Categorical(p).entropy(),
        log_probs(mask.float(), D.Bernoulli(p), D.Bernoulli(logits=x)),
        log_probs(i.float(), D.Poisson(p), D.NegativeBinomial(2 + p, logits=x)),
    ),
    "laws of vectors": lambda x, y, m, p: (
        D.MultivariateNormal(x.T, spd(m)).log_prob(y.T),
        D.MixtureSameFamily(D.Categorical(logits=x), D.Normal(y, p)).log_prob(m[0]),
    ),
}

DERIVATIVES = {
    "of activations": lambda x: (
        [slope(f, x) for f in (F.tanh, F.sigmoid, F.relu, F.leaky_relu, F.elu, F.selu, F.gelu)],
        [slope(f, x) for f in (F.silu, F.mish, F.softplus, F.logsigmoid, F.hardtanh, F.hardswish, F.glu)],
    ),
    "of others": lambda x, v: (
        slope(lambda a: F.gelu(a, approximate="tanh"), x), slope(lambda a: F.prelu(a, v), x),
        slope(lambda a: a.softmax(1) + a.log_softmax(0), x),
        torch.autograd.grad((F.silu(x) + F.hardsigmoid(x)).sum(), x)[0] * x,
    ),
    "of views": lambda m: (
        slope(lambda a: a[:, 1], m), slope(lambda a: a[1:, ::2], m), slope(lambda a: a.diagonal(1), m),
        slope(lambda a: a[[0, 0]], m), slope(lambda a: a.max(1)[0], m), slope(lambda a: a.norm(dim=1), m),
        slope(lambda a: assigned(a, 0, a[1] ** 2), m), slope(lambda a: torch.cat(a.split(2)[::-1]), m),
    ),
    "of layers": lambda x, v, i, p: (
        slope(lambda a: F.layer_norm(a, [4], v), x), slope(lambda a: F.embedding(i, a, 0), x),
        slope(lambda a: F.batch_norm(a, None, None, v, training=True), x),
        slope(lambda a: F.batch_norm(a, p[0].detach(), p[1].detach(), v), x),
    ),
    "of group norm and attention": lambda cube, v, mask: (
        slope(lambda a: F.group_norm(a.mT, 2, v), cube),
        *(torch.autograd.grad(y.sin().sum(), cube) for y in (
            F.group_norm(cube.mT, 2, v), attended(cube, cube, is_causal=True),
            attended(cube, cube[:1], attn_mask=mask[:, :3], enable_gqa=True),
        )),
    ),
    "of losses": lambda x, p, labels: (
        slope(lambda a: F.mse_loss(a, x.detach()), p), slope(lambda a: F.huber_loss(a, x.detach()), p),
        slope(lambda a: F.smooth_l1_loss(a, x.detach()), p), slope(lambda a: F.cross_entropy(a, labels), x),
        slope(lambda a: F.binary_cross_entropy(a, x.detach().sigmoid()), p),
    ),
    "forward": lambda x, m, v: (
        torch.func.jvp(lambda a: torch.cat([(m @ a).tanh(), v[None]]), (x,), (x.cos(),)),
        torch.func.jacfwd(lambda a: assigned(a.sin(), 0, a[1]) * a)(v),
    ),
    "transforms": lambda x, v: (
        torch.vmap(torch.func.grad(lambda a: (a * v).sin().sum()))(x),
        torch.func.jacrev(lambda a: a.tanh().cumsum(0))(v), torch.func.hessian(lambda a: (a @ a).sin())(v),
    ),
}
# fmt: on

CASES = ARITHMETIC | ACTIVATIONS | SHAPES | IN_PLACE | INDEXING | REDUCTIONS | PRODUCTS
CASES |= LAYERS | IMAGES | LOSSES | DERIVATIVES

# Each draws 4,000 numbers or so. What it makes of them must have the same law in a stack.
COUNT, WEIGHTS = 4000, torch.tensor([1.0, 0, 3, 4])
DRAWS = {
    "rand": lambda x: torch.rand(COUNT) - torch.rand_like(x),
    "randn": lambda x: torch.randn(COUNT) * torch.randn_like(x),
    "randint": lambda x: torch.randint(3, [COUNT]) + torch.randint(-9, -6, [COUNT]) * torch.randint_like(x, 1, 3),
    "random_": lambda x: x.random_(2, 5),
    "uniform_": lambda x: x.uniform_(-2, 1),
    "normal": lambda x: torch.normal(x + 1, 2) + torch.normal(1, x + 3) + torch.normal(-4, 1, [COUNT]),
    "normal_": lambda x: x.normal_(2, 3),
    "exponential_": lambda x: x.exponential_(2),
    "log_normal_": lambda x: x.log_normal_(0.5, 0.3),
    "cauchy_": lambda x: x.cauchy_(1, 2),
    "geometric_": lambda x: x.geometric_(0.3),
    "bernoulli": lambda x: torch.bernoulli(x + 0.2) + 2 * x.clone().bernoulli_() + 4 * x.bernoulli_(x + 0.9),
    "dropout": lambda x: F.dropout(x + 1, 0.3) + F.dropout(x + 3, 0.6, inplace=True),
    "native_dropout": lambda x: torch.native_dropout(x + 1, 0.3, True)[0],
    "alpha_dropout": lambda x: F.alpha_dropout(x + 1, 0.2, training=True),
    "rrelu": lambda x: F.rrelu(x - 1, training=True),
    "randperm": lambda x: torch.randperm(COUNT) - torch.arange(COUNT),
    "multinomial": lambda x: torch.multinomial(WEIGHTS, COUNT, replacement=True),
    "multinomial without replacement": lambda x: torch.multinomial(WEIGHTS + x[:, None], 2)[:, 1],
    "Categorical": lambda x: D.Categorical(WEIGHTS).sample([COUNT]),
    "gumbel_softmax": lambda x: F.gumbel_softmax(WEIGHTS + x[:, None], tau=2)[:, 0],
    "Gamma": lambda x: D.Gamma(x + 0.4, 2).sample(),
    "Beta": lambda x: D.Beta(x + 0.5, 3).sample(),
    "rsample": lambda x: D.Normal(x + 1, 2).rsample() + D.Laplace(x, 1).rsample(),
}
