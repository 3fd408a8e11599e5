"""Builds manyfit, checks its CUDA engines on this machine's GPU, and times them beside JAX and PyTorch.

  pack      copies the libraries that the build needs into .deps/gpu-pack, for a GPU host that is offline
  build     builds into build-gpu, from that folder if it is there
  check     runs the conformance suite and `manyfit devices --check`
  sanitize  runs the suite's small cases under compute-sanitizer
  time      prints one table

With no stage named, it runs all but pack, and stops at the first that fails; only sanitize lets time go on.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gpu_pack

ROOT = Path(__file__).resolve().parents[1]
PACK = ROOT / ".deps/gpu-pack"
STAGES = ("pack", "build", "check", "sanitize", "time")
SUITE = "tests/bin/cuda_hardware_test"
SANITIZERS = ("memcheck", "racecheck", "synccheck")
SANITIZER_SECONDS = 60
CHECK_SECONDS = 120
LAST_LINES = 25


class StageError(Exception):
    """Its text ends a command's log."""


class Run:
    """The stages. Each returns a line that says what it found, or ends the script."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.folder: Path = arguments.build
        self.out: Path = arguments.out or self.folder / "results"
        self.deadline = time.monotonic() + 60 * arguments.minutes
        self.sanitizer_failed = False

    def pack(self) -> str:
        return f"{gpu_pack.pack(PACK) / 1e6:.0f} MB in {PACK}"

    def build(self) -> str:
        configure = ["cmake", "-S", str(ROOT), "-B", str(self.folder), "-DMANYFIT_TESTS=ON", "-DMANYFIT_CUDA=ON"]
        configure.append("-DCMAKE_CUDA_FLAGS=-lineinfo")  # so that compute-sanitizer and Nsight can name lines
        if shutil.which("ninja") and not (self.folder / "CMakeCache.txt").exists():
            configure.append("-GNinja")
        if PACK.exists():
            configure.append(f"-DCMAKE_PREFIX_PATH={PACK}")
        if capabilities := sorted(set(_ask_driver("compute_cap").replace(".", "").split())):
            configure.append(f"-DMANYFIT_CUDA_ARCHITECTURES={';'.join(f'{one}-real' for one in capabilities)}")
        self._require("configure", configure)
        jobs = str(len(os.sched_getaffinity(0)))
        targets = ["manyfit_program", "cuda_hardware_test", "gpu_timer"]
        self._require("build", ["cmake", "--build", str(self.folder), "--parallel", jobs, "--target", *targets])
        return "from the pack" if PACK.exists() else "from the system's libraries"

    def check(self) -> str:
        suite = self._require("conformance", [self._built(SUITE)], CHECK_SECONDS)
        if "SKIPPED: " in suite:
            sys.exit(f"error: there is no GPU to check. {suite.partition('SKIPPED: ')[2].strip()}")
        self._require("devices", [self._built("bin/manyfit"), "devices", "--check"], CHECK_SECONDS)
        return suite.strip().splitlines()[-1]

    def sanitize(self) -> str:
        program = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
        if program is None:
            return "NOT RUN: compute-sanitizer is not installed"

        def verdict(tool: str) -> str:
            command = [program, "--tool", tool, "--error-exitcode", "1"]
            if tool != "memcheck":  # which can also show a wrong size given to cuBLAS
                command += ["--kernel-name", "kns=manyfit"]
            try:
                output = self._require(tool, [*command, self._built(SUITE), "[small]"], SANITIZER_SECONDS)
            except subprocess.TimeoutExpired:
                return f"{tool} NOT FINISHED in {SANITIZER_SECONDS} s"
            except StageError as error:
                print(error, file=sys.stderr)
                self.sanitizer_failed = True
                return f"{tool} FAILED"
            return f"{tool} NOT RUN: no GPU" if "SKIPPED: " in output else f"{tool} clean"

        with ThreadPoolExecutor(len(SANITIZERS)) as pool:
            return ", ".join(pool.map(verdict, SANITIZERS))

    def time(self) -> str:
        import gpu_timing  # the other stages need no numpy

        self.out.mkdir(parents=True, exist_ok=True)
        machine = _ask_driver("name,driver_version") if self.arguments.device == "cuda" else "the CPU"
        return gpu_timing.run(self.arguments, Path(self._built("bin/gpu_timer")), machine, self.out, self.deadline)

    def _built(self, path: str) -> str:
        if not (self.folder / path).exists():
            sys.exit(f"error: {self.folder / path} is missing. Run `bench/gpu build` first.")
        return str(self.folder / path)

    def _require(self, name: str, command: Sequence[str], seconds: float | None = None) -> str:
        """The output of a command that has to succeed. It is also kept in a log."""
        self.out.mkdir(parents=True, exist_ok=True)
        log = self.out / f"{name}.log"
        with log.open("w") as file:
            # `timeout` ends the command's children too: a sanitized suite must not outlive its stage.
            limit = [] if seconds is None else ["timeout", "--kill-after=5", str(seconds)]
            status = subprocess.run([*limit, *command], stdout=file, stderr=subprocess.STDOUT, check=False).returncode
        if seconds is not None and status == 124:
            raise subprocess.TimeoutExpired(command, seconds)
        text = log.read_text(errors="replace")
        if status != 0:
            raise StageError(
                "\n".join([*text.splitlines()[-LAST_LINES:], f"error: {name} failed. All its output is in {log}."])
            )
        return text


def _ask_driver(fields: str) -> str:
    """A line for each GPU, or nothing."""
    if shutil.which("nvidia-smi") is None:
        return ""
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
    answer = subprocess.run(command, capture_output=True, text=True, check=False)
    return answer.stdout.strip() if answer.returncode == 0 else ""


def _words(text: str) -> list[str]:
    return text.split(",")


def _counts(text: str) -> list[int]:
    return [int(word) for word in _words(text)]


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="bench/gpu", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("stages", nargs="*", metavar="STAGE", default=STAGES[1:])
    parser.add_argument(
        "--minutes", type=float, default=7.5, help="what is not timed by then is left out (%(default)s)"
    )
    parser.add_argument("--workloads", nargs="+", help="as `bench/run speed` takes them; by default all four")
    parser.add_argument("--members", type=_counts, default="1024,128,8,8192", help="in this order (%(default)s)")
    parser.add_argument("--precisions", type=_words, default="fp32,tf32", help="(%(default)s)")
    parser.add_argument("--peers", type=_words, default="jax-vmap,torch-vmap,torch-loop", help="(%(default)s), or none")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda", help="cpu rehearses the timing, in fp32")
    parser.add_argument("--build", type=Path, default=ROOT / "build-gpu", help="the build folder")
    parser.add_argument("--out", type=Path, help="for logs and timings.json; by default `results` in the build folder")
    arguments = parser.parse_args()
    if unknown := set(arguments.stages) - set(STAGES):
        parser.error(f"there is no stage '{unknown.pop()}': choose {', '.join(STAGES)}")

    run = Run(arguments)
    for stage in arguments.stages:
        start = time.monotonic()
        try:
            finding = getattr(run, stage)()
        except StageError as error:
            sys.exit(str(error))
        except subprocess.TimeoutExpired as error:
            sys.exit(f"error: {stage} hung for {error.timeout} s in {error.cmd[0]}. The logs are in {run.out}.")
        print(f"{stage} ({time.monotonic() - start:.0f} s): {finding}", flush=True)
    if run.sanitizer_failed:
        sys.exit(f"error: compute-sanitizer failed. The logs are in {run.out}.")


if __name__ == "__main__":
    main()
