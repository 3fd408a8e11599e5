"""The table from the names of JAX's primitives to the rules that import them, and what a rule is given."""

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, TypeVar

import jax.numpy as jnp

from .._messages import InputError
from .._trace.trace import Kind, Shape, refusal

if TYPE_CHECKING:
    from .walk import Walk

Item = Any
"""What stands for one of JAX's arrays: as a rule a Value. Otherwise `Keys` or `Bits`, None for an array without
elements, or the InputError to raise if the array turns out to be needed."""

Rule = Callable[..., Item]
"""Takes an Equation and its operands. Gives an item, or a list of them."""
_Rule = TypeVar("_Rule", bound=Rule)

RULES: dict[str, Rule] = {}
OLDER_NAMES = {
    "pjit": "jit",
    "closed_call": "eval_jaxpr",
    "core_call": "eval_jaxpr",
    "checkpoint": "remat2",
    "custom_vjp_call_jaxpr": "custom_vjp_call",
    "scatter_add": "scatter-add",
}


def rule(*names: str) -> Callable[[_Rule], _Rule]:
    def register(function: _Rule) -> _Rule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def kind_of_dtype(dtype: Any) -> Kind:
    return "boolean" if dtype == jnp.bool_ else "integer" if jnp.issubdtype(dtype, jnp.integer) else "real"


class Equation:
    """One use of a primitive. Its parameters are read by indexing."""

    def __init__(self, walk: "Walk", original: Any) -> None:
        self.walk, self.trace, self.original = walk, walk.trace, original
        self.name: str = OLDER_NAMES.get(original.primitive.name, original.primitive.name)
        self.parameters: dict[str, Any] = original.params

    def __getitem__(self, name: str) -> Any:
        return self.parameters[name]

    def integers(self, name: str) -> Shape:
        return tuple(map(int, self[name]))

    @property
    def shape(self) -> Shape:
        """Of its first result, as are `dtype` and `kind`."""
        return tuple(map(int, self.original.outvars[0].aval.shape))

    @property
    def dtype(self) -> Any:
        return self.original.outvars[0].aval.dtype

    @property
    def kind(self) -> Kind:
        return kind_of_dtype(self.dtype)

    @property
    def operand_types(self) -> list[Any]:
        return [operand.aval for operand in self.original.invars]

    def in_jax(self, *operands: Any) -> Any:
        """Has JAX apply the primitive, to arrays or tracers."""
        primitive = self.original.primitive
        bound = primitive.get_bind_params(self.parameters)
        functions, parameters = bound if isinstance(bound, tuple) else ((), bound)  # older versions give a pair
        return primitive.bind(*functions, *operands, **parameters)

    def once(self, purpose: Hashable, make: Callable[[], Any]) -> Any:
        """Keeps what is slow to make and needs no operands, since each turn of a loop meets the equation again."""
        key = id(self.original), purpose
        if key not in self.walk.kept:
            self.walk.kept[key] = make(), self.original  # which must live on, or another could get its id
        return self.walk.kept[key][0]

    def refusal(self, problem: str, way_out: str) -> InputError:
        return refusal(problem, self.trace.line, way_out)

    def unknown(self, case: str = "") -> InputError:
        caller = f", which {self.walk.library_call} uses," if self.walk.library_call else ""
        return self.refusal(
            f"JAX's operation {self.name}{case and ' '}{case}{caller} cannot be imported.",
            "Write it with the operations that the manual lists, or compute it beforehand and pass it as data.",
        )
