"""A formula for each of PyTorch's operators, with PyTorch's own gradient at kinks and ties."""

from . import activations, elementwise, factories, layers, lookups, losses, products, reductions, shapes  # noqa: F401
from .table import BY_DECOMPOSITION, LEAVES_PYTORCH, RULES, Call, Rule, Unsupported, why_not

__all__ = ["LEAVES_PYTORCH", "RULES", "Call", "Rule", "Unsupported", "operations", "why_not"]


def operations() -> list[str]:
    """By their names in `torch.ops.aten`. Functions such as `einsum` and `F.cross_entropy` are made of them."""
    return sorted({*RULES, *BY_DECOMPOSITION}, key=lambda name: (name.lstrip("_"), name))
