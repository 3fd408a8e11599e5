"""Times graphs of one's own, as graph_timer.cpp builds them."""

import argparse
import json
import subprocess

from measurement import print_table
from program import BUILT_PROGRAM

UNITS = {
    "lowering": "seconds to build, differentiate and lower that many nodes",
    "by_hand": "times the speed of the built-in perceptron",
} | dict.fromkeys(["neural_fields", "tied_weights", "oscillators", "attention"], "member steps a second")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(UNITS)}; all by default")
    parser.add_argument("--repeats", type=int, default=15, help="each figure is the median of that many runs")
    arguments = parser.parse_args()

    build = ["cmake", "--build", str(BUILT_PROGRAM.parents[1]), "--target", "graph_timer"]
    subprocess.run(build, check=True, stdout=subprocess.DEVNULL)
    rows = [["Case", "Figure", "Unit"]]
    for case in arguments.cases or UNITS:
        command = [str(BUILT_PROGRAM.with_name("graph_timer")), case, str(arguments.repeats)]
        rows += [
            [name, f"{figure:g}", UNITS[case]] for name, figure in json.loads(subprocess.check_output(command)).items()
        ]
    print_table(rows)


if __name__ == "__main__":
    main()
