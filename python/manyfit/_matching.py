"""Which of the columns given are which of training's."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ._messages import InputError, notify


def positional_names(count: int) -> list[str]:
    return [f"c{position}" for position in range(1, count + 1)]


def folded(name: str) -> str:
    """The library finds a name whatever its letter case and its marks between words."""
    return re.sub(r"[\s_.-]+", " ", name.strip()).casefold()


def found_among(wanted: Iterable[str], names: Sequence[str]) -> set[str]:
    """Those of `names` that the library will take `wanted` to mean."""
    wanted = set(wanted)
    loose = {folded(name) for name in wanted.difference(names)}
    return {name for name in names if name in wanted or (loose and folded(name) in loose)}


@dataclass
class Layout:
    """The columns of training."""

    inputs: list[str]
    needed: list[str]
    targets: list[str]
    named: bool
    """False if they are c1, c2, ... for want of names."""

    def names_for(self, names: list[str] | None, numbers: list[int] | None, width: int) -> list[str] | None:
        """By name or number where both sides have them, and otherwise by position. None if the width is wrong."""
        if numbers is not None:
            if followed := self._by_number(numbers):
                return followed
        elif names and (self.named or set(self.needed) <= set(names)):
            return names
        by_position = next((own for own in (self.inputs, self.needed) if len(own) == width), None)
        if by_position and numbers not in (None, list(range(width))):
            notify(
                "The numbers that label the columns are not those of training, so the columns are taken by position. "
                "If that is meant, give X.to_numpy()."
            )
        return by_position

    def _by_number(self, numbers: list[int]) -> list[str] | None:
        names = [str(number) if self.named else f"c{number + 1}" for number in numbers]
        given = set(names)
        if numbers == list(range(len(self.inputs))) and given != set(self.inputs):
            return None  # an array that pandas has numbered
        others_pass = self.named or given <= {*self.inputs, *self.targets}
        return names if others_pass and given.issuperset(self.needed) else None


def order_of_targets(names: list[str] | None, count: int, targets: list[str]) -> list[int]:
    """The position in y of each of the model's targets."""
    if count != len(targets):
        raise InputError(f"y has {count} columns, and the model has {len(targets)} targets.")
    if count == 1 or names is None:
        return list(range(count))
    spellings = [[name if name in targets else f"{name}_target" for name in names]]  # X had a column of that name
    unnamed = targets == [f"y{position}" for position in range(1, count + 1)]
    if unnamed and all(name.isdecimal() for name in names):
        spellings.append([f"y{int(name) + 1}" for name in names])
    for own in spellings:
        if sorted(own) == sorted(targets):
            return [own.index(target) for target in targets]
    if unnamed:
        return list(range(count))
    raise InputError(
        f"y has the columns {names}, and the model's targets are {targets}. Rename them, or give y.to_numpy() to "
        "match them by position."
    )
