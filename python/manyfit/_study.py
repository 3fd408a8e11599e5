"""Ask and tell."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from . import _core, _records
from ._estimators import estimator_for
from ._functions import Fitted, request_of
from ._messages import InputError, notify
from ._options import parse, spell
from ._progress import ProgressBar
from ._ranks import meet
from ._turn import Turn


class Study:
    """A sweep whose trials another optimizer proposes, a batch at a time. All batches are scored on the same rows.

        study = manyfit.Study(X, y, folds=5)
        while wants_more:
            optimizer.tell(study.run(optimizer.ask(16))["score"])
        model = study.finish()

    The arguments are those of `train`, with `metric`, `keep`, and for `ask`, `vary`.
    """

    __module__ = "manyfit"

    def __init__(self, X: Any, y: Any = None, **options: Any) -> None:
        request = request_of(X, y, options, "Study()")
        self._options = options
        self._typed, self._named = request.typed, request.own_code.named
        self._bar = ProgressBar(options.get("quiet", False))
        self._turn = Turn()
        self._study = _core.Study(request.table, request.options, notify, self._bar.callback)

    def ask(self, count: int) -> list[dict[str, Any]]:
        """The next points of a low-discrepancy sequence over `vary`, for an optimizer that wants a start."""
        if count < 0:
            raise InputError(f"count must be 0 or more, not {count}.")
        with self._turn:
            return [{name: parse(name, text) for name, text in point.items()} for point in self._study.ask(count)]

    def run(self, proposals: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
        """Trains the batch at once, and gives a row for each proposal, in order. `score` is NaN if it diverged.

        A proposal names any options that are held per member, or `width` and `depth`.
        """
        proposals = list(proposals)
        if not proposals or not all(isinstance(proposal, Mapping) for proposal in proposals):
            raise InputError("run takes a list of one or more dicts, such as [{'lr': 0.001}, {'lr': 0.01}].")
        if any(callable(proposal.get("loss")) for proposal in proposals):
            raise InputError("All trials have one loss. Give it to Study.")
        spelled = [{name: spell(name, value) for name, value in self._named(own).items()} for own in proposals]
        meet()
        with self._turn, self._bar:
            trials = json.loads(self._study.run(spelled))["trials"]
        return _records.trials_frame(trials).drop(columns=["rank", "share"]).set_index("trial")

    def finish(self) -> Fitted:
        """Ranks all trials and keeps the members that `keep` chooses. It ends the study."""
        meet()
        with self._turn, self._bar:
            return estimator_for(self._typed(self._study.finish()), self._options)
