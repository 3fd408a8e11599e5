import os
import re
import shutil
import subprocess

import pytest

from program import HOUSES, PROGRAM, TRAIN

DEVICES = f"'{PROGRAM}' devices"
QUICK = TRAIN + "-n 64 --epochs 3 "


def run(script, folder, before=()):
    return subprocess.run([*before, "bash", "-ec", script], cwd=folder, capture_output=True, text=True, check=False)


def threads_and_megabytes(outcome):
    threads, size, unit = re.search(r"(\d+) threads?, .* ([\d.]+) ([kMGT])B free", outcome.stdout).groups()
    return int(threads), float(size) * 1000 ** ("kMGT".index(unit) - 1)


def predictions(folder, model):
    return run(f"'{PROGRAM}' predict {model} '{HOUSES}'", folder).stdout


@pytest.mark.parametrize("limit", ["-v 1000000", "-d 200000", "-v 300000"])
def test_more_threads_than_the_address_space_holds(tmp_path, limit):
    assert run(f"{QUICK} --out free.safetensors", tmp_path).returncode == 0
    outcome = run(f"ulimit {limit}; {QUICK} --threads 64 --out tight.safetensors", tmp_path)
    assert outcome.returncode == 0, outcome.stderr
    assert predictions(tmp_path, "tight.safetensors") == predictions(tmp_path, "free.safetensors") != ""


def test_more_threads_than_the_user_may_start(tmp_path):
    # The limit does not bind root.
    as_user = "setpriv --reuid 54321 --inh-caps +dac_override --ambient-caps +dac_override" * (os.geteuid() == 0)
    if as_user and run(f"{as_user} true", tmp_path).returncode != 0:
        pytest.skip("root cannot become another user here")
    outcome = run(f"{as_user} prlimit --nproc=6 {QUICK} --threads 64 --out model.safetensors", tmp_path)
    assert outcome.returncode == 0, outcome.stderr


def test_ulimit_d_and_affinity(tmp_path):
    cpu = min(os.sched_getaffinity(0))
    threads, megabytes = threads_and_megabytes(run(f"ulimit -d 300000; taskset -c {cpu} {DEVICES}", tmp_path))
    assert threads == 1
    assert 200 < megabytes < 308


def test_a_pod_with_half_a_core_and_300_megabytes(tmp_path):
    unshare = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or run("mount -t tmpfs none /sys/fs/cgroup", tmp_path, unshare).returncode != 0:
        pytest.skip("no mount namespace can be made here, to mock a control group in")
    pod = """
        mount -t tmpfs none /sys/fs/cgroup; mkdir /sys/fs/cgroup/pod:a
        echo 300000000 >/sys/fs/cgroup/pod:a/memory.max; echo 50000 100000 >/sys/fs/cgroup/pod:a/cpu.max
        echo 0::/pod:a >cgroup; mount --bind cgroup /proc/$$/cgroup; exec """
    assert threads_and_megabytes(run(pod + DEVICES, tmp_path, unshare)) == (1, 300)
    refusal = run(pod + TRAIN + "--hidden 2000,2000 -n 64", tmp_path, unshare)
    assert refusal.returncode == 2
    assert "MB is free" in refusal.stderr


@pytest.mark.parametrize("more", ["-n 80", "-n 40 --checkpoint run"])
def test_waves_leave_room_for_all_that_is_kept_of_a_member(tmp_path, more):
    default_recipe = f"'{PROGRAM}' train '{HOUSES}' --target price --epochs 1 --threads 2 --out model.safetensors"
    outcome = run(f"ulimit -d 85000; {default_recipe} {more}", tmp_path)
    assert outcome.returncode == 0, outcome.stderr
