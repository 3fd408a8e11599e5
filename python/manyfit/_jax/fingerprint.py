"""Tells whether a jaxpr is the same as an earlier one, which for a long loop is far quicker than unrolling it again."""

import hashlib
from collections.abc import Hashable, Iterator
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from .calls import CUSTOM_DERIVATIVES, backward_of, body_of
from .keys import is_key, words_of
from .rules import Equation, kind_of_dtype
from .walk import Walk


def fingerprint(walk: Walk, jaxpr: Any) -> Hashable:
    """Two are equal only if the jaxprs compute the same values and gradients. None if there is no loop to save."""
    if not _has_loop(jaxpr):
        return None
    try:
        found = _of_jaxpr(walk, jaxpr, is_in_gradient=False)
        hash(found)
    except Exception:  # as from a custom derivative by an operand that needs none. The walk reports what matters.
        return None
    return found


def _inner_jaxprs(jaxpr: Any) -> Iterator[Any]:
    for original in jaxpr.eqns:
        yield from (each for each in jax.tree.leaves(list(original.params.values())) if hasattr(each, "eqns"))


def _has_loop(jaxpr: Any) -> bool:
    return any(each.primitive.name == "scan" for each in jaxpr.eqns) or any(map(_has_loop, _inner_jaxprs(jaxpr)))


def _of_array(array: Any) -> Hashable:
    numbers = words_of(array) if hasattr(array, "dtype") and is_key(array) else np.asarray(array)
    return numbers.dtype, numbers.shape, hashlib.sha256(numbers.tobytes()).digest()


def _of_jaxpr(walk: Walk, closed: Any, is_in_gradient: bool) -> Hashable:
    jaxpr = getattr(closed, "jaxpr", closed)
    places: dict[Any, int] = {}

    def of_atom(atom: Any) -> Hashable:
        return atom.aval, _of_array(atom.val) if isinstance(atom, Literal) else places.setdefault(atom, len(places))

    def of_parameter(value: Any) -> Hashable:
        if hasattr(value, "eqns"):
            return _of_jaxpr(walk, value, is_in_gradient)
        if isinstance(value, tuple | list):
            return tuple(map(of_parameter, value))
        return _of_array(value) if isinstance(value, float | np.generic | np.ndarray | jax.Array) else value

    def of_settings(equation: Equation) -> Hashable:
        if equation.name not in CUSTOM_DERIVATIVES:
            return tuple(equation.parameters), of_parameter(list(equation.parameters.values()))
        # Its rules are Python functions, which may read a global, so it is what they do that counts.
        reals, results = _real_places(equation.original.invars), _real_places(equation.original.outvars)
        backwards = [backward_of(equation, reals, which) for which in results if reals and not is_in_gradient]
        return of_parameter(body_of(equation)), *(_of_jaxpr(walk, each, is_in_gradient=True) for each in backwards)

    return (
        tuple(map(_of_array, getattr(closed, "consts", ()))),
        tuple(map(of_atom, [*jaxpr.constvars, *jaxpr.invars])),
        tuple(
            (each.primitive, of_settings(Equation(walk, each)), *map(of_atom, [*each.invars, *each.outvars]))
            for each in jaxpr.eqns
        ),
        tuple(map(of_atom, jaxpr.outvars)),
    )


def _real_places(atoms: Any) -> list[int]:
    return [n for n, atom in enumerate(atoms) if not is_key(atom.aval) and kind_of_dtype(atom.aval.dtype) == "real"]
