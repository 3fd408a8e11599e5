"""Times traced networks beside JAX's own programs, a stack's start, and how its time and memory grow."""

import argparse
import os
from collections.abc import Sequence

from measurement import Measurement, in_own_process, print_table
from traced_jobs import MEMBERS, SIZED_JOBS

JOBS = tuple(MEMBERS)
WAYS = ("Stack", "from_torch", "from_jax", "train")
PEERS = ("vmap", "pmap", "threads", "steps")


def measure(job: str, program: str) -> Measurement:
    return Measurement(**in_own_process("traced_jobs", job, program))


def compare(jobs: list[str]) -> None:
    rows = [["Job", "manyfit", *PEERS, "Over the best", "First run", "The best's", "Loss", "The best's"]]
    for job in jobs:
        ours, *peers = (measure(job, program) for program in ("manyfit", *PEERS))
        best = max(peers, key=lambda peer: peer.steps_per_second)
        speeds = [f"{each.steps_per_second:,.0f}" for each in (ours, *peers)]
        ratio = f"{ours.steps_per_second / best.steps_per_second:.2f}x"
        starts, losses = (
            [f"{each.first_run_seconds:.2f} s" for each in (ours, best)],
            [f"{each.loss:.3g}" for each in (ours, best)],
        )
        rows.append([job, *speeds, ratio, *starts, *losses])
    print("Member steps a second. The loss is the first member's after one run.")
    print_table(rows)


def profile(jobs: Sequence[str]) -> None:
    os.environ["MANYFIT_PROFILE"] = "1"
    for job in jobs:
        print(job, flush=True)
        in_own_process("traced_jobs", job, "manyfit", "once")


def growth(jobs: Sequence[str]) -> None:
    rows = [["Job", "Members", "Rows", "Length", "A step", "Grows", "First fit", "Later fit", "Memory"]]
    for job in jobs:
        usual = in_own_process("traced_jobs.growth", job, "members", "1")
        larger = [(size, factor) for size in ("members", "rows", "length") for factor in ("4", "16")]
        for found in (usual, *(in_own_process("traced_jobs.growth", job, *change) for change in larger)):
            step = f"{1e3 * found['step']:,.1f} ms", f"{found['step'] / usual['step']:.1f}x"
            fits = (f"{found[name]:.2f} s" for name in ("first_fit", "later_fit"))
            rows.append([job, *map(str, found["sizes"]), *step, *fits, f"{found['memory'] / 1e6:,.0f} MB"])
    print("A step is of all members. The fits have one step, and the first imports the loss.")
    print("Memory is how far the peak rose, with JAX's compiler in it.")
    print_table(rows)


def start_up() -> None:
    rows = [["Job", "manyfit", "JAX compiles in", "Its program"]]
    for job in JOBS:
        found = in_own_process("traced_jobs.start_up", job)
        peer = min(found["peers"], key=found["peers"].get)
        rows.append([job, f"{found['manyfit']:.2f} s", f"{found['peers'][peer]:.2f} s", peer])
    print("From from_torch to the end of the first step, beside the shortest compilation of any of JAX's programs.")
    print_table(rows)


def scale(ways: Sequence[str]) -> None:
    rows = [["Made by", "Ten times the", "From", "A member's step", "Grows", "Making a member", "Grows"]]
    for way in ways:
        for size, (before, after) in in_own_process("traced_jobs.scale", way).items():
            steps = f"{1e6 * after['step']:.2f} µs", f"{after['step'] / before['step']:.2f}x"
            making = f"{1e6 * after['making']:.1f} µs", f"{after['making'] / before['making']:.2f}x"
            rows.append([way, size, f"{before[size]:,}", *steps, *(making if size == "members" else ("", ""))])
    print("Networks of 8-32-1 with a rate each, at a batch of 32. A step's time is that of the whole call, divided.")
    print_table(rows)


def fields() -> None:
    found = in_own_process("traced_jobs.scale", "fields")
    grown, images, states = (f"{found[name] / 1e6:.0f} MB" for name in ("grown", "images", "states"))
    print(f"{found['members']:,} neural fields with an image each: the peak of memory rose by {grown}.")
    print(f"Of that, the images are {images}, and the weights and moments {states}.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run traced", description=__doc__)
    explanation = (
        f"of {', '.join(JOBS)}; all by default. Or profile, and then any of them. Or start. "
        "Or growth, and then any of the last four. "
        f"Or scale, and then any of {', '.join(WAYS)}."
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help=explanation)
    cases = parser.parse_args().cases
    known = {"speed": JOBS, "profile": JOBS, "start": (), "growth": SIZED_JOBS, "scale": WAYS}
    mode, names = (cases[0], cases[1:]) if cases and cases[0] in known else ("speed", cases)
    if unknown := set(names) - set(known[mode]):
        parser.error(f"{mode} has no case {unknown.pop()}")
    if mode == "speed":
        compare(names or list(JOBS))
    elif mode == "profile":
        profile(names or JOBS)
    elif mode == "start":
        start_up()
    elif mode == "growth":
        growth(names or SIZED_JOBS)
    else:
        scale(names or WAYS)
        fields()


if __name__ == "__main__":
    main()
