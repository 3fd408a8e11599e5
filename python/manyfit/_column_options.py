"""Options that take columns, which Python may give by position, by number or as a mask."""

import reprlib
from collections.abc import Mapping
from typing import Any

from ._messages import InputError
from ._options import OPTIONS, unwrapped

_TAKE_COLUMNS = [name for name, option in OPTIONS.items() if option.names_columns]


def are_all_names(values: Mapping[str, Any]) -> bool:
    given = [unwrapped(values[option]) for option in _TAKE_COLUMNS if option in values]
    return all(isinstance(each, str) for value in given for each in (value if isinstance(value, list) else [value]))


def with_column_names(values: Mapping[str, Any], names: list[str], numbers: list[int] | None) -> dict[str, Any]:
    """`numbers` are the columns' labels, where all of those are integers."""
    own = None if numbers == list(range(len(names))) else numbers
    options = [option for option in _TAKE_COLUMNS if option in values]
    return {**values, **{option: _named(option, unwrapped(values[option]), names, own) for option in options}}


def _named(option: str, value: Any, names: list[str], numbers: list[int] | None) -> Any:
    takes_several = OPTIONS[option].list
    if not isinstance(value, list):
        name = _name_of(option, value, names, numbers)
        return [name] if takes_several and name in names else name  # a list keeps any comma in it
    if not takes_several:
        way = ", or give fit the argument sample_weight" if option == "weight" else ""
        raise InputError(
            f"{option} takes a column's name, not {reprlib.repr(value)}. Make the values a column of X{way}."
        )
    if value and all(isinstance(each, bool) for each in value):
        if len(value) != len(names):
            raise InputError(f"{option} is a mask of {len(value)} values, and X has {len(names)} columns.")
        return [name for name, chosen in zip(names, value, strict=True) if chosen]
    return [_name_of(option, each, names, numbers) for each in value]


def _name_of(option: str, column: Any, names: list[str], numbers: list[int] | None) -> Any:
    if isinstance(column, bool):
        raise InputError(f"{option} takes columns, not {column}. A mask must have a truth value for every column.")
    if not isinstance(column, int):
        return column
    if numbers is not None:
        if column not in numbers:
            raise InputError(f"{option} names column {column}, and X's columns are labelled {reprlib.repr(numbers)}.")
        return names[numbers.index(column)]
    if not -len(names) <= column < len(names):
        raise InputError(f"{option} names column {column}, and the columns count from 0 to {len(names) - 1}.")
    if str(column) in names and names[column] != str(column):
        raise InputError(
            f"{option}={column} may be the column of that name, or {names[column]!r} at that position. "
            "Give the name as a string."
        )
    return names[column]
