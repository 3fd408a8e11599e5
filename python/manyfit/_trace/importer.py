"""Keeps one of the user's functions and its graphs in step.

One graph serves all counts of rows wherever it can. Traces at two small sizes give a template, and one at each size
that is needed must fit it. Otherwise each size gets a graph of its own.
"""

import re
import sys
import traceback
import warnings
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from .._messages import Error
from .build import ROWS
from .chance import WAY_OUT, is_the_users, without_chance
from .compare import disagreement
from .integers import check_wrapping
from .listing import Listing, NeedsFixedRowsError, Template, at_rows
from .side_effects import SideEffects
from .source import Sample
from .trace import Array, Line, Shape, Trace, Variable, refusal

G = TypeVar("G")

ANY_ROWS = 0
_PROBES = (11, 13, 17)
"""Primes that are seldom the size of another axis."""
_SMALL_PROBES = (2, 3, 4)
"""For a few large rows. They are tried first, since a rule may take a short cut where two axes are alike."""
_MOST_TRACED_VALUES = 2**23
_MOST_KEPT = 16
_MOST_SEEN = 8
_ATTEMPTS = 2
"""On one batch, rounding may put a unit on the other side of a kink."""
_OUT_OF_RANGE = re.compile("out of (bounds|range)|smaller than num_classes|must be non-negative")


class Subject(NamedTuple):
    """A function, and how to run it."""

    title: str
    """"The loss" or "The network"."""
    framework: str
    function: Any
    names: Sequence[str]
    """Of its arrays."""
    trace: Callable[[Sample], Trace]
    sample: Callable[[int, int], Sample]
    """For so many rows, and the number of the attempt."""
    is_resizable: bool = True
    model_classes: Sequence[type] = ()


class _Run(NamedTuple):
    sample: Sample
    trace: Trace
    listing: Listing

    def listed(self) -> "_Run":
        """For one that is not compared, or no longer. Its trace may hold all that the framework has computed."""
        self.trace.release()
        return self


def _described(name: str, array: Array) -> str:
    return f"{name} {list(array.shape)} of {array.dtype}"


def _failure(subject: Subject, sample: Sample, error: Exception) -> Error:
    frames = [
        Line(frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if is_the_users(frame)
    ]
    arrays = ", ".join(map(_described, subject.names, sample.arrays)) or "no data"
    is_short = subject.title == "The loss" and [len(each) for each in sample.arrays[:1]] == [1]
    return refusal(
        f"{subject.title} fails in {subject.framework} itself, on {arrays}: {type(error).__name__}: {error}",
        frames[-1] if frames else None,
        "drop_last=True leaves out a last batch of one row."
        if is_short
        else "It is written for one member and one batch.",
    )


def _traced(subject: Subject, sample: Sample) -> tuple[Sample, Trace]:
    """Where the framework rejects a narrow type of integers, one such array is widened, or else all of them."""
    narrow = [place for place, each in enumerate(sample.arrays) if each.dtype.kind in "iu" and each.dtype != np.int64]

    def with_wide(places: Sequence[int]) -> tuple[Sample, Trace]:
        own = sample._replace(arrays=[a.astype(np.int64) if at in places else a for at, a in enumerate(sample.arrays)])
        return own, without_chance(lambda: subject.trace(own), subject.function)

    for places in [[], *([each] for each in reversed(narrow) if narrow[1:])] if narrow else []:
        try:
            return with_wide(places)
        except (Error, MemoryError, Warning):
            raise
        except Exception:
            continue
    return with_wide(narrow)


def _run(subject: Subject, rows: int, attempt: int = 0, seen: dict[Hashable, Listing] | None = None) -> _Run:
    seen = seen or {}
    sample = subject.sample(rows, attempt)._replace(seen=seen, is_retry=attempt > 0)
    try:
        try:
            sample, trace = _traced(subject, sample)
        except (IndexError, RuntimeError) as error:
            if isinstance(error, Error) or not _OUT_OF_RANGE.search(str(error)):
                raise
            # The library looks at all the data's indices, and names the array and the row.
            sample = sample._replace(arrays=[np.zeros_like(a) if a.dtype.kind in "iu" else a for a in sample.arrays])
            sample, trace = _traced(subject, sample)
    except (Error, MemoryError, Warning):
        raise
    except Exception as error:
        raise _failure(subject, sample, error) from error
    return _Run(sample, trace, seen.get(trace.fingerprint) or Listing(trace))


def _rehearsal(subject: Subject, rows: int, seen: dict[Hashable, Listing]) -> _Run:
    """A run for the listing alone."""

    def trace(sample: Sample) -> Trace:
        try:
            return subject.trace(sample._replace(needs_no_values=True))
        except (RuntimeError, IndexError, ValueError, AssertionError):  # perhaps from an operator that met a blank
            return subject.trace(sample)

    return _run(subject._replace(trace=trace), rows, seen=seen)


def _quiet_run(subject: Subject, rows: int, attempt: int = 0) -> _Run:
    """For a run beside those that the user has asked for."""
    with warnings.catch_warnings(action="ignore"):
        return _run(subject, rows, attempt)


def _listing(subject: Subject, rows: int) -> Listing:
    return _quiet_run(subject, rows).listed().listing


def _has_large_rows(listing: Listing) -> bool:
    return _PROBES[1] * listing.values_of_a_row() > _MOST_TRACED_VALUES


def check_runs(subject: Subject, rows: int) -> None:
    """Refuses a size of batch on which the framework itself fails."""
    _listing(subject, rows)


@dataclass
class Importer(Generic[G]):
    """For one function in one mode. `build` makes a graph of a listing or a template, with inputs of these names."""

    variables: Sequence[Variable]
    build: Callable[[Listing | Template, Sequence[Variable], Sequence[str]], G]
    is_loss: bool

    general: G | None = None
    network_inputs: list[Array] | None = None
    """What the last trace of a loss gave the network."""
    last: Listing | None = None
    _template: Template | None = None
    _names: Sequence[str] = ()
    _fixed: dict[int, tuple[Listing, G | None]] = field(default_factory=dict)
    """By rows. None stands for the general graph, which has agreed with that listing."""
    _seen: dict[Hashable, Listing] = field(default_factory=dict)
    """The last few, by their traces' fingerprints."""

    def graphs(self, subject: Subject, sizes: Sequence[int]) -> dict[int, G]:
        """A graph for ANY_ROWS, or else one for each of `sizes`. It traces anew, and builds only what has changed."""
        side_effects = SideEffects(subject.title, [subject.function, *subject.model_classes])
        graphs = self._graphs(subject, sizes)
        side_effects.check(lambda: _run(subject, sizes[-1]).listed().listing)
        return graphs

    def graphs_for_many(self, subject: Subject, sizes: Sequence[int]) -> dict[int, G]:
        """The same for whole data sets. The framework would keep all that it computes of them, so it gets only as many
        rows as are cheap, unless each size needs its own graph."""
        are_fixed = all(rows in self._fixed and self._fixed[rows][1] is not None for rows in sizes)
        is_many = subject.is_resizable and max(sizes) > _SMALL_PROBES[-1] and not are_fixed
        most = self._affordable_rows(subject) if is_many else max(sizes)
        graphs = self.graphs(subject, list(dict.fromkeys(min(rows, most) for rows in sizes)))
        return graphs if ANY_ROWS in graphs or most >= max(sizes) else self.graphs(subject, sizes)

    def _affordable_rows(self, subject: Subject) -> int:
        try:
            listing = self.last or _listing(subject, _SMALL_PROBES[0])
        except Error:
            return sys.maxsize  # the user's own size decides what is an error
        return max(_SMALL_PROBES[-1], _MOST_TRACED_VALUES // listing.values_of_a_row())

    def _graphs(self, subject: Subject, sizes: Sequence[int]) -> dict[int, G]:
        first_run = _rehearsal if self.last else _run  # the first meets any fault that depends on the values
        runs = {rows: first_run(subject, rows, seen=self._seen).listed() for rows in sizes}
        marked = [(run.trace.fingerprint, run.listing) for run in runs.values() if run.trace.fingerprint]
        self._seen = dict([*self._seen.items(), *marked][-_MOST_SEEN:])
        self.network_inputs = runs[sizes[0]].trace.network_inputs
        self.last = runs[sizes[0]].listing
        if subject.names == self._names and (known := self._known(runs)):
            return known
        check_wrapping(runs[sizes[0]].listing, runs[sizes[0]].sample.arrays)
        if subject.names != self._names:
            self._names, self._template, self._fixed = subject.names, None, {}
        kept = [(rows, entry) for rows, entry in self._fixed.items() if entry[1] is not None and rows not in runs]
        self._fixed = dict(kept[-_MOST_KEPT:])
        self._generalise(subject, runs)
        if self._template and 1 in runs and not self._template.fits(runs[1].listing, 1):
            self._try_general_on_one_row(subject, runs[1].listing)
        if known := self._known(runs):
            return known
        for rows, run in runs.items():
            self._fixed[rows] = run.listing, self._fixed_graph(subject, rows, run.listing)
        return self._known(runs)

    def _known(self, runs: dict[int, _Run]) -> dict[int, G]:
        found: dict[int, G | None] = {}
        for rows, run in runs.items():
            if rows in self._fixed and not self._fixed[rows][0].first_difference(run.listing):
                found[rows] = self._fixed[rows][1]
            elif self._template and self._template.fits(run.listing, rows):
                found[rows] = None
            else:
                return {}
        fixed = {rows: graph for rows, graph in found.items() if graph is not None}
        if not fixed and self.general is not None:
            return {ANY_ROWS: self.general}
        return fixed if len(fixed) == len(runs) else {}

    def _generalise(self, subject: Subject, runs: dict[int, _Run]) -> None:
        known = self._template, self.general
        self._template = self.general = None
        if not subject.is_resizable:
            return
        rows = max(runs)
        is_large = rows < _PROBES[1] and _has_large_rows(runs[rows].listing)
        for probes in (_SMALL_PROBES, _PROBES) if is_large else (_PROBES,):
            with suppress(NeedsFixedRowsError, Error):  # the user's own size decides what is an error
                self._template, self.general = self._through(subject, probes, runs, *known)
                return

    def _through(
        self, subject: Subject, probes: Sequence[int], runs: dict[int, _Run], known: Template | None, graph: G | None
    ) -> tuple[Template, G | None]:
        """The template through the first two sizes and its graph, which may be the known ones."""
        few, more, most = probes
        third = None if set(runs) - {1, few, more} else _listing(subject, most)
        second = runs[more].listing if more in runs else _listing(subject, more)
        first = _quiet_run(subject, few)
        try:
            template = Template(first.listing, few, second, more)
            # The user's sizes decide on a template through large probes. One through small ones may be a coincidence.
            witnesses = {rows: run.listing for rows, run in runs.items() if rows > 1 and probes is _SMALL_PROBES}
            if not all(template.fits(each, rows) for rows, each in (witnesses | {most: third}).items() if each):
                raise NeedsFixedRowsError
            if known and known.fits(first.listing, few) and known.fits(second, more):
                return known, graph
            graph = self.build(template, self.variables, subject.names)
            if self._disagreement(subject, template, few, first):
                raise NeedsFixedRowsError
            return template, graph
        finally:
            first.listed()

    def _try_general_on_one_row(self, subject: Subject, listing: Listing) -> None:
        """Frameworks take other paths where an axis is 1, which seldom means anything."""
        template = self._template
        assert template

        def outline(each: Listing, shapes: Sequence[Shape]) -> object:
            results = [(at_rows(shapes[place], 1), each.steps[place].kind) for place in each.results]
            return each.structure, results, list(each.updates), [step.op for step in each.steps].count("drawn")

        if outline(listing, [step.shape for step in listing.steps]) != outline(template.listing, template.shapes):
            return
        if any(listing.steps[place].kind != "real" for place in listing.results):  # which could agree by chance
            return
        if not self._disagreement(subject, template, 1, _quiet_run(subject, 1)):
            self._fixed[1] = listing, None

    def _fixed_graph(self, subject: Subject, rows: int, listing: Listing) -> G:
        run = _quiet_run(subject, rows)
        if changed := listing.first_difference(run.listing):
            problem = (
                f"{subject.title} differs between two runs on one batch, as with NumPy's random numbers or a counter."
            )
            raise refusal(problem, changed.line, WAY_OUT)
        graph = self.build(run.listing, self.variables, subject.names)
        if found := self._disagreement(subject, run.listing, rows, run):
            raise refusal(
                f"{subject.title} was traced, but does not agree with {subject.framework} on a batch: {found}.",
                None,
                "Something in it is hidden from a trace, such as a hook on a gradient or an extension in C++. Write "
                "that part in plain operations, or as a custom derivative.",
            )
        return graph

    def _disagreement(self, subject: Subject, program: Listing | Template, rows: int, run: _Run) -> str | None:
        found, fixed = None, rows if isinstance(program, Template) and _has_large_rows(run.listing) else ROWS
        for attempt in range(_ATTEMPTS):
            run = _quiet_run(subject, rows, attempt) if attempt else run
            with warnings.catch_warnings(action="ignore"):
                found = disagreement(program, run.trace, self.variables, subject.names, run.sample, self.is_loss, fixed)
            run.listed()
            if found is None:
                break
        return found
