"""Outputs in tuples, lists and dicts, as a flat list and a structure that JSON can hold."""

from collections import namedtuple
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from .._messages import InputError


def flatten(nested: Any, leaves: list[Any]) -> Any:
    """Appends the leaves, and returns the structure."""
    if nested is None:
        return None
    if isinstance(nested, Mapping):
        if not all(isinstance(key, str | int) for key in nested):
            raise InputError(f"The keys of a network's outputs must be strings or integers, and not {list(nested)}.")
        return {"dict": [[key, flatten(each, leaves)] for key, each in nested.items()]}
    if isinstance(nested, tuple) and hasattr(nested, "_fields"):
        return {"named": [[key, flatten(each, leaves)] for key, each in zip(nested._fields, nested, strict=True)]}
    if isinstance(nested, tuple | list):
        kind = "tuple" if isinstance(nested, tuple) else "list"
        return {kind: [[place, flatten(each, leaves)] for place, each in enumerate(nested)]}
    leaves.append(nested)
    return "leaf"


@cache
def _named_tuple(fields: tuple[str, ...]) -> Any:
    return namedtuple("Outputs", fields)


def unflatten(structure: Any, leaves: Iterator[Any]) -> Any:
    if structure is None or structure == "leaf":
        return structure and next(leaves)
    ((kind, entries),) = structure.items()
    items = {key: unflatten(each, leaves) for key, each in entries}
    if kind == "named":
        return _named_tuple(tuple(items))(**items)
    return items if kind == "dict" else (tuple if kind == "tuple" else list)(items.values())


def names(structure: Any, prefix: str = "output") -> list[str]:
    """One for each leaf, such as "output.mean" or "output.0"."""
    if structure is None or structure == "leaf":
        return [prefix] if structure else []
    (entries,) = structure.values()
    return [name for key, each in entries for name in names(each, f"{prefix}.{key}")]
