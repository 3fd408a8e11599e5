"""Times manyfit beside the best of its peers on many shapes and counts of members, and prints the table in Markdown."""

import argparse
import math
from dataclasses import dataclass, replace
from pathlib import Path

from measurement import Measurement
from peers import LOOP_STEPS, measure_peer
from program import BUILT_PROGRAM, measure_manyfit
from workloads import Workload

PEER_SECONDS = 0.3
LEAST_STEPS = 64
"""For each member, so that making its initial weights is a small part of a peer's time."""


@dataclass(frozen=True)
class Shape:
    widths: tuple[int, ...]
    batch_size: int
    members: tuple[int, ...]

    @property
    def name(self) -> str:
        return "-".join(map(str, self.widths))

    def workload(self, members: int) -> Workload:
        inputs, *hidden, outputs = self.widths
        loss = "mse" if outputs == 1 else "cross-entropy"
        one_step = Workload(
            self.name, inputs, tuple(hidden), outputs, loss, self.batch_size, self.batch_size, members, 1
        )
        likely_step_seconds = one_step.flop_per_step / 60e9 + 2e-6
        steps = max(PEER_SECONDS / likely_step_seconds / members, LEAST_STEPS)
        return replace(one_step, rows=LEAST_STEPS * self.batch_size, epochs=math.ceil(steps / LEAST_STEPS))


SHAPES = (
    Shape((8, 50, 1), 32, (1, 3, 16, 256, 10_000)),
    Shape((64, 64, 64, 10), 64, (1, 3, 16, 256)),
    Shape((2, 8, 1), 8, (1, 10_000)),
    Shape((13, 50, 2), 100, (100,)),
    Shape((8, 32, 1), 1024, (16,)),
    Shape((24, 30, 3), 32, (100,)),
    Shape((4, 16, 16, 1), 32, (1, 1000)),
    Shape((20, 33, 17, 1), 17, (3, 100)),
    Shape((16, 16, 16, 16, 16, 16, 16, 1), 32, (100,)),
    Shape((30, 64, 64, 1), 8, (16,)),
    Shape((37, 91, 53, 5), 250, (16,)),
    Shape((32, 256, 256, 256, 1), 256, (1, 3)),
    Shape((64, 1024, 1024, 10), 128, (1,)),
)
PLOTTED = SHAPES[:2]

Results = dict[tuple[Shape, int], list[Measurement]]
"""manyfit's comes first."""


def rivals(workload: Workload, plotted: bool) -> list[str]:
    """Those that can win. Below 100,000 parameters, PyTorch's time goes to calling its operators."""
    names = ["jax-threads", *(["jax-chunks"] if workload.members > 1 else [])]
    if workload.members > 1 and (plotted or workload.members < 16):
        names.append("jax-vmap")
    if plotted or workload.parameters > 100_000:
        names.append("torch-loop")
    return names


def share_for(peer: str, workload: Workload) -> Workload:
    """PyTorch's loop would take minutes over a lone small member's epochs, at the same rate."""
    epochs = math.ceil(LOOP_STEPS / LEAST_STEPS)
    return replace(workload, epochs=min(workload.epochs, epochs)) if peer == "torch-loop" else workload


def plot(results: Results, path: Path) -> None:
    import matplotlib.pyplot as plt

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "manyfit"})
    shapes = [shape for shape in PLOTTED if (shape, 1) in results]
    figure, panels = plt.subplots(1, len(shapes), figsize=(9, 3.6), layout="constrained", squeeze=False)
    lines = {
        "manyfit": ("manyfit",),
        "the best JAX program": ("jax-threads", "jax-chunks", "jax-vmap"),
        "PyTorch loop": ("torch-loop",),
    }
    for shape, panel in zip(shapes, panels[0], strict=True):
        for label, programs in lines.items():
            rates = [
                max(one.steps_per_second for one in results[shape, n] if one.program in programs) for n in shape.members
            ]
            panel.loglog(shape.members, rates, "o-", label=label)
        panel.set(
            title=f"{shape.name}, batch {shape.batch_size}", xlabel="members", ylabel="steps of a member a second"
        )
        panel.grid(alpha=0.3)
    figure.legend(*panels[0][0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else None)


def main() -> None:
    names = [shape.name for shape in SHAPES]
    parser = argparse.ArgumentParser(prog="bench/run grid", description=__doc__)
    parser.add_argument("shapes", nargs="*", default=names, help=", ".join(names))
    parser.add_argument("--plot", type=Path, help="draw speed against members, for the first two shapes, in this file")
    parser.add_argument("--program", type=Path, default=BUILT_PROGRAM)
    arguments = parser.parse_args()
    if not set(arguments.shapes) <= set(names):
        parser.error(f"the shapes are {', '.join(names)}")
    if arguments.plot and not any(shape.name in arguments.shapes for shape in PLOTTED):
        parser.error(f"--plot needs {' or '.join(shape.name for shape in PLOTTED)}")

    print("| Network | Parameters | Batch | Members | manyfit | Best peer | Lead |\n|---|---|---|---|---|---|---|")
    results: Results = {}
    for shape in (shape for shape in SHAPES if shape.name in arguments.shapes):
        for members in shape.members:
            workload = shape.workload(members)
            ours = measure_manyfit(arguments.program, workload)
            peers = [measure_peer(name, share_for(name, workload)) for name in rivals(workload, shape in PLOTTED)]
            results[shape, members] = [ours, *peers]
            best = max(peers, key=lambda one: one.steps_per_second)
            cells = [
                shape.name,
                *(f"{count:,.0f}" for count in (workload.parameters, shape.batch_size, members, ours.steps_per_second)),
                f"{best.steps_per_second:,.0f} ({best.program})",
                f"{ours.steps_per_second / best.steps_per_second:.2f}x",
            ]
            print("|", " | ".join(cells), "|", flush=True)
    if arguments.plot:
        plot(results, arguments.plot)


if __name__ == "__main__":
    main()
