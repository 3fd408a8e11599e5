"""Integers that a loss computes, and that grow too large for the floats that engines keep them in."""

from collections.abc import Sequence
from math import prod

import numpy as np

from .._messages import notify
from .listing import Listing
from .trace import MAX_INTEGER, refusal

_KEEP_VALUES = ("cast", "reshape", "broadcast", "transpose", "slice", "concatenate", "stop_gradient")


def warn_of_large_integers(listing: Listing, largest_inputs: Sequence[int], last_step: int) -> None:
    """It follows sums and products of the data, the step and constants, as in a hash. Of others it knows nothing."""
    largest: dict[int, int] = {}
    for place, step in enumerate(listing.steps):
        if step.kind != "integer" or not all(each in largest for each in step.operands):
            continue
        operands = [largest[each] for each in step.operands]
        if step.op == "input":
            largest[place] = largest_inputs[step.attribute]
        elif step.op == "step":
            largest[place] = last_step
        elif step.op == "constant":
            largest[place] = int(np.abs(step.attribute).max())
        elif step.op == "arange":
            largest[place] = prod(step.shape) - 1
        elif step.op in _KEEP_VALUES:
            largest[place] = max(operands)
        elif step.op in ("add", "subtract", "multiply"):
            largest[place] = prod(operands) if step.op == "multiply" else sum(operands)
            if largest[place] > MAX_INTEGER:
                problem = (
                    f"An integer here may reach {largest[place]:,}, and a stack rounds those beyond {MAX_INTEGER:,}."
                )
                way_out = (
                    "Where its last digits matter, as in a hash, compute it before training and give it as data. "
                    "Otherwise convert to floats first."
                )
                notify(str(refusal(problem, step.line, way_out)))
                return
