"""Calls the user's functions, with what they ask for by name."""

import inspect
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from inspect import Parameter
from typing import Any

from .._messages import InputError

OF_APPLY = ("key", "train", "buffers")
OF_LOSS = ("step", *OF_APPLY)
_MODES = ("train", "training", "is_training", "deterministic", "use_running_average")
"""What Flax modules call their mode. The last two are true in evaluation."""


class Signature:
    """Of a function whose first parameter is the params, or a module's self."""

    def __init__(self, function: Callable[..., Any], names: Collection[str]) -> None:
        try:
            listed = list(inspect.signature(function).parameters.values())
        except (TypeError, ValueError):
            listed = [Parameter("arrays", Parameter.VAR_POSITIONAL)]
        bound = function.keywords if isinstance(function, partial) else {}
        self._takes_any = any(each.kind is Parameter.VAR_POSITIONAL for each in listed)
        positional = [each for each in listed if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
        self._takes_params, self._positional = bool(positional) or self._takes_any, positional[1:]
        self.asked = [each.name for each in listed[1:] if each.name in names and each.name not in bound]
        if any(each.name == "step" and isinstance(each.default, float) for each in listed if each.name in self.asked):
            raise InputError(
                "The loss has a parameter `step` with a real default, but a parameter of that name is given the number "
                "of the step. If it means something else, rename it. Otherwise leave out the default."
            )
        self._arrays = [each for each in self._positional if each.name not in self.asked]
        self.required = [each.name for each in self._arrays if each.default is Parameter.empty]

    def check(self, count: int, subject: str) -> None:
        if not self._takes_params:
            raise InputError(f"{subject} must take the params as its first argument.")
        if count < len(self.required) or (count > len(self._arrays) and not self._takes_any):
            names = ", ".join(each.name for each in self._arrays)
            takes = f"{len(self._arrays)} ({names})" if names else "none"
            raise InputError(
                f"{subject} is given {count} array{'s' * (count != 1)} after the params, but it takes {takes}. "
                f"Beside them it may ask by name for {', '.join(OF_APPLY if subject == 'apply' else OF_LOSS)}."
            )

    def arguments(self, arrays: Sequence[Any], offered: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """Those after the first."""
        keywords, rest, positional = {name: offered[name] for name in self.asked}, list(arrays), []
        for parameter in self._positional:
            if parameter.name in keywords and (rest or parameter.kind is Parameter.POSITIONAL_ONLY):
                positional.append(keywords.pop(parameter.name))
            elif rest:
                positional.append(rest.pop(0))
        return positional + rest, keywords


def call(
    function: Callable[..., Any], subject: str, params: Any, arrays: Sequence[Any], offered: Mapping[str, Any]
) -> Any:
    signature = Signature(function, offered)
    signature.check(len(arrays), subject)
    positional, keywords = signature.arguments(arrays, offered)
    return function(params, *positional, **keywords)


def _flax_module(apply: Any) -> Any:
    """The module of Flax linen, if this is its bare `apply`."""
    linen, module = sys.modules.get("flax.linen"), getattr(apply, "__self__", None)
    return module if linen and isinstance(module, linen.Module) and apply.__name__ == "apply" else None


def _signature_of(apply: Any) -> Signature:
    module = _flax_module(apply)
    return Signature(type(module).__call__, _MODES) if module else Signature(apply, OF_APPLY)


def input_count(apply: Any) -> int:
    return len(_signature_of(apply).required) or 1


def _way_out(error: Exception) -> str:
    errors = sys.modules["flax.errors"]
    example = '    lambda params, x, key, train: net.apply(params, x, train=train, rngs={"dropout": key})'
    if isinstance(error, errors.ScopeParamShapeError):
        return (
            "Each array must have the members on its first axis, as jax.vmap(net.init, (0, None))(keys, x) makes them, "
            "and the inputs must be as wide as those that init saw."
        )
    if isinstance(error, errors.InvalidRngError):
        return (
            "It draws random numbers in evaluation mode. manyfit sets the mode only through a parameter of __call__ "
            f"named {', '.join(_MODES[:-1])} or {_MODES[-1]}. For another name, for a field (see net.clone), or to "
            f"draw in evaluation too, give apply a function that calls the module, such as\n{example}"
        )
    return f"Pass its batch_stats as buffers, or give apply a function that calls it, such as\n{example}"


def call_network(apply: Any, params: Any, arrays: Sequence[Any], offered: Mapping[str, Any]) -> tuple[Any, Any]:
    """The outputs, and the new buffers or None."""
    if not _flax_module(apply):
        return call(apply, "apply", params, arrays, {name: offered[name] for name in OF_APPLY}), None
    train, buffers, signature = offered["train"], offered["buffers"], _signature_of(apply)
    signature.check(len(arrays), "apply")
    positional, keywords = signature.arguments(arrays, {name: train == ("train" in name) for name in _MODES})
    is_collections = isinstance(buffers, Mapping) and "batch_stats" in buffers
    collections = {} if buffers is None else buffers if is_collections else {"batch_stats": buffers}
    variables = {**(params if "params" in params else {"params": params}), **collections}
    mutable = [*collections, "batch_stats"] if train else False
    try:
        # Without a key, Flax tells of a dropout that is still on in evaluation.
        result = apply(variables, *positional, rngs=offered["key"] if train else None, mutable=mutable, **keywords)
    except (sys.modules["flax.errors"].FlaxError, ValueError) as error:
        raise InputError(f"The Flax module cannot be called as it is: {error}\n{_way_out(error)}") from error
    if not train or buffers is None:
        return result[0] if train else result, None
    return result[0], {name: result[1][name] for name in buffers} if is_collections else result[1]["batch_stats"]
