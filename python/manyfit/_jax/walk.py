"""Goes through a jaxpr, and has each primitive's rule add to a trace."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from .._messages import InputError
from .._trace import ops
from .._trace.integers import Range, wrapped
from .._trace.source import Sample
from .._trace.trace import MAX_INTEGER, Trace, Value
from . import calls, convolution, elementwise, halves, indexing, layout, loops, pooling, random, reductions  # noqa: F401
from .keys import Key, Keys, is_key, words_of
from .known import Known
from .lines import line_of
from .rules import RULES, Equation, Item, kind_of_dtype

_TAKE_EMPTY = ("concatenate", "pad", "dot_general", "reduce_", "gather", "scatter", "dynamic_update_slice")
"""How the names of those primitives begin that can make elements from an array without any."""


def operations() -> list[str]:
    """The primitives that can be imported."""
    return sorted(RULES)


class Walk:
    def __init__(self, trace: Trace, sample: Sample) -> None:
        def in_sample(leaf: Value) -> Any:
            return sample.step if leaf.op == "step" else sample.weights[leaf.attribute]

        self.trace = trace
        self.known = Known()
        self.known_now = Known(in_sample)
        self.known_later = Known(lambda leaf: in_sample(leaf) + (1009 if leaf.op == "step" else 9973 + leaf.attribute))
        self.constant_keys = Key("constant", lambda _: ())
        """The ancestor of those that are made from seeds."""
        self.draws: dict[Hashable, tuple[Value, int]] = {}
        """For a key, a shape and a law: the draw of some keys, and this key's place among them."""
        self.origins: dict[Value, tuple[str, Value]] = {}
        """For the result of some formulas, their name and argument."""
        self.trusted: list[tuple[Value, int]] = []
        """The inputs that serve as indices unchecked, each with the last place that it may name."""
        self.library_call = ""
        """The outermost function of JAX's that is being walked, to name in a refusal."""
        self.is_in_gradient = False
        """Of a custom derivative, which is not differentiated again. As a rule it calls its own function."""
        self.lacks_gradient = False
        """Whether it has met an operation that JAX cannot differentiate in reverse, though a graph can."""
        self.kept: dict[Hashable, Any] = {}
        """For `Equation.once`."""
        self.counted: set[Value] = set()
        """What the loops so far are known to need."""
        self.turns = 0
        """Of all loops so far. It bounds those that add nothing, since they only hand on a refusal."""

    def constant(self, given: Any) -> Item:
        if hasattr(given, "dtype") and is_key(given):
            return Keys.given("constant", words_of(given), jax.random.key_impl(given))
        array = np.asarray(given)
        if array.dtype == jax.dtypes.float0:  # of the gradient by an integer
            return ops.full(self.trace, array.shape, 0)
        if array.size == 0:
            return None
        if array.dtype.kind == "c":
            return InputError("Complex numbers cannot be imported. Keep their real and imaginary parts apart.")
        if array.dtype == np.uint32 and array.ndim and array.max() > MAX_INTEGER:
            return Keys(array.ravel().tolist(), array.shape)
        kind = kind_of_dtype(array.dtype)
        if array.size > 1 and array.size in array.shape and (array.ravel() == np.arange(array.size)).all():
            return ops.reshape(ops.cast(ops.arange(self.trace, array.size), kind), array.shape)
        return ops.constant(self.trace, array, kind)

    def run(self, closed: Any, operands: Sequence[Item], library_call: str = "") -> list[Item]:
        """The results of a jaxpr. A refusal takes the place of a result, since that may never be used."""
        return self.rerun(closed, operands, {}, library_call)

    def rerun(
        self, closed: Any, operands: Sequence[Item], items: dict[Any, Item], library_call: str = ""
    ) -> list[Item]:
        """`items` is empty, or as the last run of this jaxpr left it. What no new operand reaches stays as it is."""
        jaxpr, is_first = getattr(closed, "jaxpr", closed), not items
        if is_first:
            items.update(zip(jaxpr.constvars, map(self.constant, getattr(closed, "consts", ())), strict=True))
        changed = {id(name) for name, x in zip(jaxpr.invars, operands, strict=True) if items.get(name) is not x}
        items.update(zip(jaxpr.invars, operands, strict=True))

        def read(atom: Any) -> Item:
            if not isinstance(atom, Literal):
                return items[atom]
            if id(atom) not in items:  # a literal has no hash
                items[id(atom)] = self.constant(
                    atom.val if is_key(atom.aval) else np.asarray(atom.val, atom.aval.dtype)
                )
            return items[id(atom)]

        outer_line, outer_call = self.trace.line, self.library_call
        for original in jaxpr.eqns:
            if is_first or not changed.isdisjoint(map(id, original.invars)):
                equation = Equation(self, original)
                line = equation.once("line", partial(line_of, original))
                self.trace.line, self.library_call = line or outer_line, "" if line else outer_call or library_call
                results = self._apply(equation, [read(atom) for atom in original.invars])
                items.update(zip(original.outvars, results, strict=True))
                changed.update(map(id, original.outvars))
        self.trace.line, self.library_call = outer_line, outer_call
        return [read(atom) for atom in jaxpr.outvars]

    def _apply(self, equation: Equation, operands: list[Item]) -> list[Item]:
        if "callback" in equation.name or equation.name == "debug_print":
            raise equation.refusal(
                f"JAX's {equation.name} calls Python, which does not run at the steps of training.",
                "Remove it. To see a value, return it in a dict beside the loss.",
            )
        outputs = equation.original.outvars
        try:
            results = self._follow_rule(equation, operands)
        except InputError as refused:
            if equation.original.effects:
                raise
            return [refused] * len(outputs)
        return results if isinstance(results, list) else [results]

    def _follow_rule(self, equation: Equation, operands: list[Item]) -> Item:
        rule, outputs = RULES.get(equation.name), equation.original.outvars
        if rule and rule.__module__ in (calls.__name__, loops.__name__):
            return rule(equation, *operands)
        for operand in operands:
            if isinstance(operand, InputError):
                raise operand
        if equation.name == "while":
            raise equation.refusal(
                f"A while loop{self.library_call and f', which {self.library_call} uses,'} cannot be imported, "
                "since its number of turns is not fixed.",
                "Use jax.lax.scan, or fori_loop with Python integers as bounds.",
            )
        if any(isinstance(x, Keys | random.Bits) for x in operands) and not equation.name.startswith("random_"):
            return random.with_keys(equation, operands)
        if equation.name == "bitcast_convert_type" or isinstance(operands and operands[0], halves.FloatBits):
            return halves.split(equation, *operands)
        if not rule:
            raise equation.unknown()
        if all(output.aval.size == 0 for output in outputs):
            return [None] * len(outputs)
        if None in operands and not equation.name.startswith(_TAKE_EMPTY):
            raise equation.unknown("on an array without elements")
        return _in_own_type(equation, operands, rule(equation, *operands))


def _in_own_type(equation: Equation, operands: list[Item], result: Item) -> Item:
    """Types of 32 bits and more reach beyond the integers that a stack keeps exact, unless they pass below zero."""
    if not isinstance(result, Value) or result.kind != "integer" or equation.kind != "integer":
        return result
    is_unsigned_difference = equation.dtype.kind == "u" and equation.name in ("sub", "neg")
    if equation.dtype.itemsize > 2 and not is_unsigned_difference:
        return result
    limits = Range.of_type(equation.dtype)
    if equation.name == "convert_element_type" and operands[0].kind == "real":  # which saturates
        return ops.minimum(ops.maximum(result, limits.least), limits.most)
    pairs = zip(operands, equation.operand_types, strict=True)
    fitting = [
        x
        for x, own in pairs
        if isinstance(x, Value) and own.dtype.kind in "iu" and limits.holds(Range.of_type(own.dtype))
    ]
    return wrapped(result, limits, fitting)
