"""A formula for each of PyTorch's operators, with PyTorch's own gradient at kinks and ties."""

from . import (  # noqa: F401
    activations,
    attention,
    convolutions,
    elementwise,
    factories,
    lookups,
    losses,
    normalisations,
    pooling,
    products,
    reductions,
    resampling,
    shapes,
)
from .table import BY_DECOMPOSITION, LEAVES_PYTORCH, PACKED, RULES, Call, Rule, Unsupported, why_not

__all__ = ["LEAVES_PYTORCH", "PACKED", "RULES", "Call", "Rule", "Unsupported", "operations", "why_not"]


def operations() -> list[str]:
    """By their names in `torch.ops.aten`. Functions such as `einsum` and `F.cross_entropy` are made of them."""
    return sorted({*RULES, *BY_DECOMPOSITION}, key=lambda name: (name.lstrip("_"), name))
