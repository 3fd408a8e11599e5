"""`python -m on_gpu.peer_timer PEER DEVICE` is to a peer what gpu_timer is to manyfit.

Each line of standard input is a job: [WORKLOAD, MEMBERS, PRECISION]. The answer is a line of JSON.
"""

import json
import math
import sys
import traceback
from dataclasses import replace
from functools import cache

from on_gpu import MANY_MEMBERS
from on_gpu.timing import workload_of
from peers import measure_here
from workloads import TunedWorkload, Workload


@cache
def _figures(peer: str, work: Workload, device: str, precision: str) -> dict[str, float]:
    found = measure_here(peer, work, device, precision, repeats=2)
    if not math.isfinite(found.loss):
        raise ArithmeticError("its members diverged")
    compiling = max(0.0, found.first_run_seconds - work.steps / found.steps_per_second)
    return {"steps_per_second": found.steps_per_second, "compile_seconds": compiling, "loss": found.loss}


def _answer(peer: str, device: str, name: str, members: int, precision: str) -> dict[str, float]:
    work = workload_of(name, 1 if peer == "torch-loop" else members)  # a loop's rate does not depend on their number
    if work.members >= MANY_MEMBERS:  # rows are shuffled on the host beforehand, which would take longer than the job
        work = replace(work, epochs=1)
    return _figures("jax_tuned-vmap" if isinstance(work, TunedWorkload) else peer, work, device, precision)


def main(peer: str, device: str) -> None:
    for line in sys.stdin:
        try:
            print(json.dumps(_answer(peer, device, *json.loads(line))), flush=True)
        except Exception as error:
            traceback.print_exc()
            print(json.dumps({"error": f"{type(error).__name__}: {error}"}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
