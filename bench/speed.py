"""Times manyfit and its peers one after another on the same work, and prints a table for each workload."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

from measurement import CORES, Measurement, print_table
from peers import PEERS, measure_peer
from program import BUILT_PROGRAM, measure_manyfit
from workloads import WORKLOADS, Workload, parse_workload


def report(workload: Workload, ours: Measurement, peers: list[Measurement]) -> None:
    shape = "-".join(map(str, (workload.inputs, *workload.hidden, workload.outputs)))
    print(f"\n{workload.name}: {workload.members} members of {shape}, batch {workload.batch_size}, {CORES} cores")
    rows = [["", "steps/s", "GFLOP/s", "manyfit's lead", "first run", "loss"]]
    for one in sorted([ours, *peers], key=lambda one: -one.steps_per_second):
        rate = one.steps_per_second
        rows.append(
            [
                one.program,
                f"{rate:,.0f}",
                f"{rate * workload.flop_per_step / 1e9:.1f}",
                "" if one is ours else f"{ours.steps_per_second / rate:.2f}x",
                f"{one.first_run_seconds:.2f} s",
                f"{one.loss:.4f}",
            ]
        )
    print_table(rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run speed", description=__doc__)
    parser.add_argument(
        "workloads",
        nargs="*",
        default=list(WORKLOADS),
        help=f"{', '.join(WORKLOADS)}, or one of them with changes, such as small:members=3:hidden=33,17",
    )
    parser.add_argument("--peers", default=",".join(PEERS), help="some of %(default)s, or none")
    parser.add_argument("--engine", default="auto", help="manyfit's engine")
    parser.add_argument("--repeats", type=int, default=3, help="timed runs, of which the median counts")
    parser.add_argument("--program", type=Path, default=BUILT_PROGRAM)
    parser.add_argument("--json", action="store_true", help="print one line of JSON for each workload")
    arguments = parser.parse_args()

    names = [] if arguments.peers == "none" else arguments.peers.split(",")
    if not set(names) <= set(PEERS):
        parser.error(f"--peers takes some of {','.join(PEERS)}, or none")
    if arguments.repeats < 1:
        parser.error("--repeats must be 1 or more")
    try:
        workloads = [parse_workload(text) for text in arguments.workloads]
    except ValueError as error:
        parser.error(str(error))

    for workload in workloads:
        ours = measure_manyfit(arguments.program, workload, repeats=arguments.repeats, engine=arguments.engine)
        peers = [measure_peer(name, workload, repeats=arguments.repeats) for name in names]
        if arguments.json:
            result = {"workload": asdict(workload), "cores": CORES, "results": [asdict(one) for one in (ours, *peers)]}
            print(json.dumps(result), flush=True)
        else:
            report(workload, ours, peers)


if __name__ == "__main__":
    main()
