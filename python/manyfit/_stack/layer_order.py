"""The order of a pytree's layers. JAX sorts the keys of a dict, so their order says nothing."""

import re
from collections.abc import Sequence
from functools import cache

from .._messages import InputError

Path = tuple[str, ...]


def in_counting_order(path: Path) -> Path:
    """A key to sort by, with Dense_2 before Dense_10."""
    return tuple(re.sub(r"\d+", lambda number: number[0].zfill(9), step) for step in path)


def _are_counted(one: Path, other: Path) -> bool:
    """Whether they part at a position in a list, or at names that differ only in a number."""
    steps = next(((a, b) for a, b in zip(one, other, strict=False) if a != b), ("", ""))
    return len({re.sub(r"_?\d+", "", step) for step in steps}) == 1


def order_of_layers(paths: Sequence[Path], shapes: Sequence[tuple[int, ...]]) -> Sequence[int]:
    """The one order that fits the numbers in the paths, which are in counting order, and the kernels' (in, out).

    If none fits, it is the order given.
    """
    earlier = [{i for i in range(layer) if _are_counted(paths[i], paths[layer])} for layer in range(len(paths))]

    @cache
    def two_orders(left: frozenset[int], width: int | None) -> list[tuple[int, ...]]:
        orders: list[tuple[int, ...]] = [] if left else [()]
        for layer in sorted(left):
            if len(orders) < 2 and width in (None, shapes[layer][0]) and not earlier[layer] & left:
                orders += [(layer, *rest) for rest in two_orders(left - {layer}, shapes[layer][1])]
        return orders[:2]

    orders = two_orders(frozenset(range(len(paths))), None)
    if len(orders) > 1:
        raise InputError(
            f"Neither names nor shapes show the order of the layers {', '.join(map(''.join, paths))}. "
            "Give them as a list in the order of their use, or number their names."
        )
    return orders[0] if orders else range(len(paths))
