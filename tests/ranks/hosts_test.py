"""Three hosts, each a set of namespaces with its own name, address and disk, and TCP between them."""

import json
import os
import re
import shlex
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from jobs import FLAGS, OPEN_MPI, rows, wait_until

HOSTS = 3
SSH = Path(__file__).with_name("cluster.sh")
JOB = f"manyfit train 0.csv 1.csv 2.csv {FLAGS} --batch-size 60 --split data --threads 1"
TIMEOUT = 2


class Cluster:
    """All of it lies within namespaces of its own, and goes when their first process does."""

    def __init__(self, shell, mpi):
        self.shell, self.mpi = shell, mpi
        mpi.launch()
        for host in range(HOSTS):
            self.disk(host).mkdir(parents=True)
            for folder in (shell.folder, self.disk(host)):
                (folder / f"{host}.csv").write_text(rows(range(100 * host, 100 * host + 40)))
        if missing := [tool for tool in ("ip", "unshare", "nsenter") if not shutil.which(tool)]:
            pytest.skip(f"Making hosts takes {', '.join(missing)}")
        self._is_root = os.getuid() == 0
        user = "" if self._is_root else "--map-root-user"
        self._holder = shell.start(f"exec unshare {user} --net --pid --mount-proc --kill-child {SSH} {HOSTS}")
        wait_until(lambda: "ready" in self._holder.output or self._holder.process.poll() is not None)
        if "ready" not in self._holder.output:
            pytest.skip(f"Namespaces cannot be made here: {self._holder.output}")

    def close(self):
        self._holder.process.send_signal(signal.SIGKILL)
        self._holder.wait()

    def disk(self, host):
        return self.shell.folder / f"disks/host{host}"

    def within(self, line):
        own = f"/proc/{self._holder.process.pid}/ns"
        user = "" if self._is_root else f"--user={own}/user --preserve-credentials"
        namespaces = f"{user} --net={own}/net --mount={own}/mnt --pid={own}/pid_for_children"
        return f"CLUSTER={self.shell.folder} nsenter {namespaces} {line}"

    def launch(self, line):
        """From host0, as a user would."""
        hosts = ",".join(f"host{host}" for host in range(HOSTS))
        if self.mpi is OPEN_MPI:
            flags = (
                f"--host {hosts} --mca plm_rsh_agent {SSH} --mca plm_rsh_no_tree_spawn 1 --mca mpi_yield_when_idle 1"
            )
        else:
            flags = f"-hosts {hosts} -launcher rsh -launcher-exec {SSH} -genv UCX_TLS tcp,self"
        rank = shlex.quote(f"echo $$ $PPID > pids; MANYFIT_MPI_TIMEOUT={TIMEOUT} exec {line}")
        return self.within(f"{SSH} host0 {shlex.quote(f'{self.mpi.launch(HOSTS)} {flags} sh -c {rank}')}")

    def bytes_sent(self):
        links = json.loads(self.shell.run(self.within("ip -json -statistics link show type veth")))
        return [link["stats64"]["rx"]["bytes"] for link in links]

    def kill_rank(self, host):
        """The launcher's helper there is held up, as on a busy host, so the other ranks notice first."""
        rank, helper = (self.disk(host) / "pids").read_text().split()
        self.shell.run(self.within(f"sh -c 'kill -STOP {helper}; kill -KILL {rank}; sleep 0.3; kill -CONT {helper}'"))

    def set_link(self, host, works):
        """The cut is at the switch, so the host sees only silence."""
        self.shell.run(self.within(f"ip link set to{host} {'master switch' if works else 'nomaster'}"))

    def has_ranks(self):
        states = self.shell.run(self.within("sh -c 'cat /proc/[0-9]*/stat; true'"))
        return re.search(r"\(manyfit\) [^Z]", states) is not None


@pytest.fixture
def cluster(shell, mpi):
    cluster = Cluster(shell, mpi)
    yield cluster
    cluster.close()


def numbers(shell, model):
    return np.loadtxt(shell.predictions(model).splitlines(), delimiter=",", skiprows=1)


def test_hosts_with_a_shard_each_train_as_one_process_does(shell, cluster):
    steps, parameters = 10, 3 * 70 * 70
    line = f"{JOB} --hidden 70,70 --epochs {steps // 2}"
    shell.run(f"{line} --out alone")

    # One host is slow to read its shard, which is no reason to give it up.
    slow = cluster.disk(1) / "1.csv"
    slow.unlink()
    os.mkfifo(slow)
    shell.start(f"(sleep {2 * TIMEOUT}; cat 1.csv) > {slow}")

    shell.run(cluster.launch(f"{line} --out shared"))
    np.testing.assert_allclose(numbers(shell, cluster.disk(0) / "shared"), numbers(shell, "alone"), atol=1e-3)
    assert [(cluster.disk(host) / "shared").exists() for host in range(HOSTS)] == [True, False, False]
    assert min(cluster.bytes_sent()) > steps * 4 * parameters  # so the gradients did not go through memory


def test_a_job_ends_at_a_cut_link_or_a_killed_rank_and_can_be_resumed(shell, cluster):
    line = f"{JOB} --epochs 20000"
    resumed = f"{line} --checkpoint state --checkpoint-every 0 --resume"
    state = cluster.disk(0) / "state"

    job = shell.start(cluster.launch(resumed))
    job.wait_until(state.exists)
    cluster.set_link(2, works=False)
    wait_until(lambda: not cluster.has_ranks())
    cluster.set_link(2, works=True)  # for Open MPI's launcher, which waits for its helper there
    assert job.wait() != 0
    assert f"Rank 2 on host2 has given no sign of life for {TIMEOUT} s" in job.output

    first = state.read_bytes()
    job = shell.start(cluster.launch(resumed))
    job.wait_until(lambda: state.read_bytes() != first)
    cluster.kill_rank(1)
    assert job.wait() != 0
    assert "going on from state" in job.output and "host1" in job.output
    wait_until(lambda: not cluster.has_ranks())

    # Three devices in one process add in the same order as three hosts, and are quicker.
    shutil.copy(state, shell.folder)
    shell.run(f"{line} --devices cpu:0,cpu:1,cpu:2 --checkpoint state --resume --out resumed")
    shell.run(f"{line} --devices cpu:0,cpu:1,cpu:2 --out unbroken")
    assert shell.predictions("resumed") == shell.predictions("unbroken")
