"""Results of the right shapes without the work of computing them, for a run that only looks for changes in the code."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch

_FEW_VALUES = 4096
_MOST_KEPT = 4096

_Layout = tuple[torch.Size, tuple[int, ...], torch.dtype]
_layouts: dict[Hashable, _Layout | list[_Layout]] = {}
"""Of the results of earlier calls, by all but the values of their tensors."""


def _layout(tensor: Any) -> _Layout:
    return tensor.shape, tensor.stride(), tensor.dtype


def _outline(thing: Any) -> Any:
    if isinstance(thing, torch.Tensor):
        return _layout(thing)
    return tuple(map(_outline, thing)) if isinstance(thing, list | tuple) else (type(thing), thing)


def _blank(shape: torch.Size, strides: tuple[int, ...], dtype: torch.dtype) -> Any:
    """Integers may serve as indices."""
    tensor = torch.empty_strided(shape, strides, dtype=dtype, device="cpu")
    return tensor if dtype.is_floating_point else tensor.zero_()


class NeedsValues(BaseException):
    """Ends a run that was given blanks, past any `except Exception` in the user's code."""


class Blanks:
    def __init__(self, are_allowed: bool) -> None:
        self._are_allowed = are_allowed
        self.were_given = False

    def call(self, name: Hashable, compute: Callable[[], Any], arguments: Sequence[Any]) -> Any:
        """`compute` makes one tensor or a tuple of them, whose shapes follow from the name and the arguments'."""
        try:
            known = _layouts.get(key := (name, _outline(arguments)))
        except (TypeError, RuntimeError):  # an argument without a hash, or a tensor without strides
            return compute()
        if known and self._are_allowed:
            self.were_given = True
            return tuple(_blank(*each) for each in known) if isinstance(known, list) else _blank(*known)
        result = compute()
        tensors = result if isinstance(result, tuple) else (result,)
        if all(type(each) is torch.Tensor and each.layout is torch.strided for each in tensors):
            large = [each for each in (*tensors, *arguments) if isinstance(each, torch.Tensor)]
            if any(each.numel() > _FEW_VALUES for each in large):
                if len(_layouts) >= _MOST_KEPT:
                    _layouts.clear()
                _layouts[key] = list(map(_layout, result)) if isinstance(result, tuple) else _layout(result)
        return result
