"""Counters and iterators outside the user's function, which it moves on at each call and a trace would freeze."""

import io
import sys
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from numbers import Real
from types import CodeType, FunctionType, MethodType, SimpleNamespace
from typing import Any, NamedTuple

from .._messages import Error, InputError, notify
from .chance import NOT_THE_USERS
from .listing import Listing

_DEPTH = 4
_MOST_ENTRIES = 256
"""A larger container holds data, and would be slow to search at every call."""
_LEAPS = (1_012, 1_000_002)
"""In calls. They are not round, so as not to set off what the user's code does at every hundredth, such as saving."""
_FOR_A_NUMBER = "For the number of the step, give the loss a parameter named `step`."


class _Place(NamedTuple):
    name: str
    value: Any
    put: Callable[[Any], None]
    is_in_list: bool = False


def _is_the_users(kind: type) -> bool:
    file = getattr(sys.modules.get(kind.__module__), "__file__", None) or ""
    return str(kind.__module__).partition(".")[0] not in sys.stdlib_module_names and not file.startswith(NOT_THE_USERS)


def _names_in(code: CodeType) -> list[str]:
    inner = [name for each in code.co_consts if isinstance(each, CodeType) for name in _names_in(each)]
    return [*code.co_names, *inner]


def _named_by(function: FunctionType) -> Iterator[_Place]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # an empty one
            yield _Place(name, cell.cell_contents, partial(setattr, cell, "cell_contents"))
    for name in _names_in(function.__code__):
        if name in function.__globals__:
            yield _Place(name, function.__globals__[name], partial(function.__globals__.__setitem__, name))


def _inside(name: str, thing: Any, is_given: bool) -> Iterator[_Place]:
    """A library's objects are left alone, since a progress bar or a logger counts too."""
    kind = type(thing)
    if issubclass(kind, dict | list):
        is_list = issubclass(kind, list)
        if len(thing) <= _MOST_ENTRIES:
            for key, value in list(enumerate(thing) if is_list else thing.items()):
                yield _Place(f"{name}[{key!r}]", value, partial(thing.__setitem__, key), is_list)
        return
    if kind is FunctionType:
        if not is_given and thing.__code__.co_filename.startswith(NOT_THE_USERS):
            return
        yield from _named_by(thing)
    elif issubclass(kind, type):
        if _is_the_users(thing):
            yield from (_Place(f"{name}.{k}", v, partial(setattr, thing, k)) for k, v in list(vars(thing).items()))
        return
    elif not (is_given or kind in (SimpleNamespace, Namespace) or _is_the_users(kind)):
        return
    own = getattr(thing, "__dict__", {})
    yield from (_Place(f"{name}.{key}", value, partial(own.__setitem__, key)) for key, value in list(own.items()))


def _leads_to(name: str, thing: Any) -> list[tuple[str, Any]]:
    """What is part of it without being an attribute."""
    kind = type(thing)
    if kind is MethodType:
        return [(thing.__name__, thing.__func__), (type(thing.__self__).__name__, thing.__self__)]
    if kind is partial:
        return [
            (name, thing.func),
            *((f"{name}.args[{i}]", v) for i, v in enumerate(thing.args)),
            *thing.keywords.items(),
        ]
    if kind is FunctionType:
        positional = thing.__code__.co_varnames[: thing.__code__.co_argcount]
        defaults = zip(reversed(positional), reversed(thing.__defaults__ or ()), strict=False)
        return [*defaults, *(thing.__kwdefaults__ or {}).items()]
    return [(each.__name__, each) for each in kind.__mro__ if _is_the_users(each)]


def _is_iterator(thing: Any) -> bool:
    return issubclass(type(thing), Iterator) and not issubclass(type(thing), io.IOBase)


def _places(roots: Sequence[Any]) -> dict[tuple[int, str], _Place]:
    """The numbers and iterators that they can reach, by their holders and names."""
    found, met = {}, {}
    level = [(getattr(each, "__name__", type(each).__name__), each) for each in roots]
    for depth in range(_DEPTH):
        below = []
        for name, thing in level:  # which grows meanwhile
            if id(thing) in met:
                continue
            met[id(thing)] = thing
            level += _leads_to(name, thing)
            for place in _inside(name, thing, is_given=depth == 0):
                if _is_iterator(place.value) or issubclass(type(place.value), Real):
                    found[id(thing), place.name] = place
                if not issubclass(type(place.value), Real):
                    below.append((place.name, place.value))
        level = below
    return found


def _differ(a: Any, b: Any) -> bool:
    return a is not b and isinstance(a, Real) and isinstance(b, Real) and a != b


class _StandIn:
    """For an iterator, and for its items, of which any use fails."""

    is_advanced = False

    def __iter__(self) -> "_StandIn":
        return self

    def __next__(self) -> "_Item":
        if self.is_advanced:  # or a loop over it would never end
            raise StopIteration
        self.is_advanced = True
        return _Item()


class _Item:
    __hash__ = None  # type: ignore[assignment]

    def __bool__(self) -> bool:
        raise TypeError

    def __eq__(self, _: object) -> bool:
        raise TypeError


class SideEffects:
    """Made before a function is traced, and checked after."""

    def __init__(self, title: str, roots: Sequence[Any]) -> None:
        """`roots` are the function, and other code that it runs."""
        self._title, self._roots, self._before = title, roots, _places(roots)

    def check(self, run: Callable[[], Listing]) -> None:
        """Refuses what is shown to change the graph, and warns of the rest. `run` always traces one batch."""
        first = _places(self._roots)
        if not any(self._is_suspect(key, place) for key, place in first.items()):
            return
        with warnings.catch_warnings(action="ignore"):
            listing = run()
            second = _places(self._roots)
            run()  # Only what changes on one batch counts: the traces before had other sizes.
            moved = []
            for key, place in _places(self._roots).items():
                if _is_iterator(place.value):
                    moved += self._check_iterator(place, listing, run)
                elif key in second and _differ(second[key].value, place.value):
                    moved += self._check_number(place, place.value - second[key].value, listing, run)
        if moved:
            notify(
                f"{self._title} changes `{moved[0]}` at each call, but a stack runs the Python code only a few times "
                f"beforehand, so it does not follow the steps. {_FOR_A_NUMBER}"
            )

    def _is_suspect(self, key: tuple[int, str], place: _Place) -> bool:
        if _is_iterator(place.value):  # which does not show whether it has moved
            return True
        return _differ(self._before[key].value, place.value) if key in self._before else not place.is_in_list

    def _check_number(self, place: _Place, stride: Any, listing: Listing, run: Callable[[], Listing]) -> list[str]:
        if any(self._matters(place, stride * leap, listing, run) for leap in _LEAPS):
            raise InputError(
                f"{self._title} changes `{place.name}` at each call and depends on it, but a stack runs the Python "
                f"code only a few times beforehand, and would freeze it. {_FOR_A_NUMBER} Choose by it with `where`, "
                "and keep any other state in a buffer."
            )
        return [place.name]

    def _check_iterator(self, place: _Place, listing: Listing, run: Callable[[], Listing]) -> list[str]:
        stand_in = _StandIn()
        if self._matters(place, stand_in, listing, run) and stand_in.is_advanced:
            raise InputError(
                f"{self._title} takes an item from the iterator `{place.name}` at each call, but a stack runs the "
                "Python code only a few times beforehand, and would keep one item for all steps. Give data to `fit`. "
                "For a schedule, give the loss a parameter named `step`, and index a tensor with it."
            )
        return [place.name] * stand_in.is_advanced

    def _matters(self, place: _Place, value: Any, listing: Listing, run: Callable[[], Listing]) -> bool:
        """Whether the trace is another with that value in the place."""
        place.put(value)
        try:
            return listing.first_difference(run()) is not None
        except Error:
            return True
        finally:
            place.put(place.value)
