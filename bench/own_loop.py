"""Times a loop of one's own: `as_module()` beside `torch.func`'s `vmap`, and the open step beside `jit(vmap)`."""

import argparse

from measurement import CORES, in_own_process, print_table
from own_loops import MODULES, OPEN_STEPS


def compare(cases: list[str], kind: str, programs: dict[str, str], repeats: int) -> None:
    """The first of the `programs` is the peer."""
    peer, *ours = programs.values()
    rows = [["Case", peer, *(title for name in ours for title in (name, "Over it")), "Losses differ by"]]
    for case in cases:
        found = in_own_process(f"own_loops.{kind}", case, str(repeats))
        theirs, *others = (found[program] for program in programs)
        cells = [(f"{1e6 * each['step']:,.0f}", f"{theirs['step'] / each['step']:.2f}x") for each in others]
        difference = max(abs(each["loss"] / theirs["loss"] - 1) for each in others)
        rows.append([case, f"{1e6 * theirs['step']:,.0f}", *(c for pair in cells for c in pair), f"{difference:.0e}"])
    if cases:
        print_table(rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run own_loop", description=__doc__)
    cases = [*MODULES, *OPEN_STEPS]
    explanation = f"module, open, or any of {', '.join(cases)}; all by default"
    parser.add_argument("cases", nargs="*", metavar="CASE", help=explanation)
    parser.add_argument("--repeats", type=int, default=5, help="timed runs of each, of which the median counts")
    arguments = parser.parse_args()
    groups = {"module": MODULES, "open": OPEN_STEPS}
    chosen = [case for name in arguments.cases or groups for case in groups.get(name, [name])]
    if unknown := set(chosen) - set(cases):
        parser.error(f"there is no case {unknown.pop()}")
    print(f"Microseconds for a step of all members, with Adam, on {CORES} cores. The losses are after five steps.")
    modules, open_steps = ([case for case in chosen if case in group] for group in groups.values())
    compare(modules, "in_torch", {"vmap": "torch.vmap", "module": "as_module()"}, arguments.repeats)
    programs = {"jit": "jit(vmap)", "perceptrons": "Perceptrons", "torch": "from_torch", "jax": "from_jax"}
    compare(open_steps, "in_numpy", programs, arguments.repeats)


if __name__ == "__main__":
    main()
