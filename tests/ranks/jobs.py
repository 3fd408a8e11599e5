"""Shell lines that run the program, in a folder with a small table."""

import contextlib
import os
import shutil
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PATIENCE = 180  # seconds, so that only a hang takes longer
FLAGS = "--target y --devices cpu --hidden 6 --activation tanh -n 3 --recipe plain"
TRAIN = f"manyfit train small.csv {FLAGS} --epochs 5"
ENDLESS = f"{TRAIN} --epochs 100000000"
# Starts of Open MPI that share a TMPDIR race to make and remove one folder in it. Under MPICH, each rank is a start.
IN_OWN_TMPDIR = """sh -c 'TMPDIR=$(mktemp -d) exec "$@"' sh"""

ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("SLURM_", "MANYFIT_MPI"))} | {
    "PATH": f"{Path(os.environ['MANYFIT_BUILD'], 'bin')}:{os.environ['PATH']}",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",  # or each failed job takes seconds more
    "OMPI_MCA_pml": "ob1",  # and each start looks for a fast network
}


@dataclass
class Mpi:
    title: str
    suffix: str  # of its programs in Debian
    banner: str  # in its launcher's version
    flags: str
    rank: str
    library: str

    def program(self, name):
        """Under Debian's name or, where the plain `mpirun` is this MPI's, under the plain one."""
        if shutil.which(f"{name}.{self.suffix}"):
            return f"{name}.{self.suffix}"
        if shutil.which(name) and self.banner in subprocess.getoutput("mpirun --version"):
            return name
        pytest.skip(f"{self.title}'s {name} is not installed")

    def compiler(self):
        """Debian has mpicc in one package, and its header in another."""
        mpicc = self.program("mpicc")
        if subprocess.getstatusoutput(f"echo '#include <mpi.h>' | {mpicc} -E -x c -")[0] != 0:
            pytest.skip(f"{self.title}'s mpi.h is not installed")
        return mpicc

    def launch(self, ranks=None):
        return f"{self.program('mpiexec')} {self.flags}" + (f" -n {ranks}" if ranks else "")


OPEN_MPI = Mpi(
    "Open MPI", "openmpi", "Open MPI", "--oversubscribe --bind-to none", "$OMPI_COMM_WORLD_RANK", "libmpi.so.40"
)
MPICH = Mpi("MPICH", "mpich", "HYDRA", "", "$PMI_RANK", "libmpich.so.12")


def rows(numbers):
    lines = (
        f"{i * 37 % 101 / 10},{i * 53 % 89 / 10},{'rgb'[i % 3]},{i * 37 % 101 / 5 - i * 53 % 89 / 10}\n"
        for i in numbers
    )
    return "a,b,colour,y\n" + "".join(lines)


def wait_until(holds):
    deadline = time.monotonic() + PATIENCE
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Job:
    def __init__(self, line, folder, log):
        self._log = log
        with log.open("w") as file:
            self.process = subprocess.Popen(
                ["sh", "-c", line],
                cwd=folder,
                env=ENVIRONMENT | {"TMPDIR": str(folder)},  # apart from the suites that run beside this one
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    def wait(self):
        return self.process.wait(PATIENCE)

    def wait_until(self, holds):
        wait_until(lambda: holds() or self.process.poll() is not None)
        assert holds(), self.output

    def wait_for_words(self, words):
        """They may come after the end."""
        wait_until(lambda: words in self.output)

    def end(self):
        if self.process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGTERM)
            self.wait()


class Shell:
    def __init__(self, folder):
        self.folder = folder
        self.jobs = []
        (folder / "small.csv").write_text(rows(range(90)))

    def start(self, line):
        self.jobs.append(Job(line, self.folder, self.folder / f".log{len(self.jobs)}"))
        return self.jobs[-1]

    def run(self, line, status=0):
        """Its output and errors together. A status of None stands for any failure."""
        job = self.start(line)
        assert job.wait() != 0 if status is None else job.wait() == status, job.output
        return job.output

    def models(self):
        return sorted(path.name for path in self.folder.glob("*.safetensors"))

    def predictions(self, model):
        return self.run(f"manyfit predict {model} small.csv --per-member --quiet")
