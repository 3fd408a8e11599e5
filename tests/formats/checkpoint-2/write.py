"""Wrote the files of this folder, with `manyfit` on the PATH."""

import json
import shlex
import subprocess
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file, save

SMALL = "--ignore site --hidden 3 --periodic 0 --folds 2 --epochs 9"
JOBS = {
    "groups": "train --per site --hidden 3 --periodic 0 --folds 2 --batch-size 5 --lr 0.02 --epochs 30",
    "halving": f"sweep {SMALL} --vary lr=0.0001/0.003/0.1 --search halving --keep best",
    "population": f"sweep {SMALL} --vary lr=0.0001/0.003/0.1 --search pbt --stages 3 --keep all",
    "network": "train --ignore site --network 'dense(3) batchnorm tanh' --optimizer nadam --average 0.5 --folds 2 "
    "--epochs 30",
    "mix": "train --ignore site --folds 2",
}


def run(name, *more):
    common = ["table.csv", "--target=y", f"--checkpoint={name}.checkpoint", "--resume", f"--out={name}.safetensors"]
    return json.loads(subprocess.check_output(["manyfit", *shlex.split(JOBS[name]), *common, "--json", *more]))


def header_of(name):
    with safe_open(f"{name}.checkpoint", "numpy") as file:
        return json.loads(file.metadata()["manyfit_checkpoint"])


def mix_of_another_recipe():
    """As if another release had begun it. Its quick trials are poor, so that the probe calls for the thorough ones."""
    Path("mix.checkpoint").unlink(missing_ok=True)
    run("mix", "--time-limit=1e-9")
    header, tensors = header_of("mix"), load_file("mix.checkpoint")
    quick = [{"hidden": [2], "epochs": 2, "lr": 0.0001}, {"hidden": [], "epochs": 3, "lr": 0.0001}]
    probe = {"hidden": [3], "epochs": 20, "lr": 0.03}
    thorough = [{"hidden": [4], "epochs": 30, "lr": 0.03}, {"hidden": [2, 2], "epochs": 30, "lr": 0.02}]
    header["plan"] = {
        "quick": len(quick),
        "probe": probe,
        "thorough": thorough,
        "affordable": [trial | {"epochs": 25} for trial in thorough],
        "spaces": [[["hidden", "2/4"], ["epochs", "20:40"], ["lr", "log:0.01:0.03"]]],
    }
    header["options"]["periodic"] = "2"
    begun = [*quick, probe]
    trials = header["search"]["trials"]
    trials[:] = [old | {"settings": new} for old, new in zip(trials, begun, strict=False)]
    header["members"] = 2 * len(begun)
    members = np.zeros((header["members"], tensors["members"].shape[1]))
    members[:] = tensors["members"][-1]  # it has not taken a step
    members[:, 0] = np.repeat([trial["epochs"] for trial in begun], 2)
    unstarted = {"members": members, "vectors": np.zeros(0, np.float32)}
    return save(unstarted, {"manyfit_checkpoint": json.dumps(header)})


def is_midway(name, report):
    if name in ("halving", "population"):
        return not report["complete"] and header_of(name)["stage"] == 1
    has_begun = any(member["epochs"] > 1 for member in report["members"])
    return not report["complete"] and has_begun and len(report.get("trials", ())) <= 3


def stop_midway(name):
    start = mix_of_another_recipe() if name == "mix" else b""
    for seconds in np.tile(np.geomspace(2e-3, 0.3, 30), 10):
        Path(f"{name}.checkpoint").write_bytes(start)
        if is_midway(name, run(name, f"--time-limit={seconds}")):
            return
    raise SystemExit(f"No time limit stopped {name} midway.")


rng = np.random.default_rng(0)
xs = rng.uniform(-2, 2, 58)
rows = zip(["north"] * 44 + ["south"] * 14, xs, np.sin(xs) + 0.05 * rng.normal(size=58), strict=True)
Path("table.csv").write_text("site,x,y\n" + "".join(f"{site},{x:.2f},{y:.2f}\n" for site, x, y in rows))
for name in JOBS:
    stop_midway(name)
    midway = Path(f"{name}.checkpoint").read_bytes()
    run(name)
    Path(f"{name}.checkpoint").write_bytes(midway)
    subprocess.run(f"manyfit predict {name}.safetensors table.csv --interval 0.5 --out {name}.csv".split(), check=True)
