"""Which MPI is loaded, when, and what happens to a process that only seems to be a rank. Slurm is its variables."""

import json
import os
import signal

import pytest
from jobs import ENDLESS, FLAGS, IN_OWN_TMPDIR, MPICH, OPEN_MPI, ROOT, TRAIN, rows

ALONE = "MANYFIT_MPI=0"
BATCH_SCRIPT = "SLURM_JOB_ID=7 SLURM_NTASKS=2 SLURM_NPROCS=2 SLURM_PROCID=0"
STEP = f"{BATCH_SCRIPT} SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2"
PLUG_IN = ROOT / "lib/devices/manyfit_mpi.c"


def devices_of(shell, model):
    return json.loads(shell.run(f"manyfit inspect {model} --json"))["devices"]


@pytest.mark.parametrize("with_plug_in", [False, True])
def test_ranks_make_the_model_of_one_process(shell, mpi, with_plug_in):
    choice = ""
    if with_plug_in:
        shell.run(f"{mpi.compiler()} -Wall -Wextra -Werror -shared -fPIC {PLUG_IN} -o site.so")
        choice = "MANYFIT_MPI=./site.so MANYFIT_MPI_TIMEOUT=60"  # the heartbeats use the rest of its calls
    job = f"{TRAIN} --hidden 70,70 --split data"
    shell.run(f"{job} --devices cpu:0,cpu:1 --out alone")
    assert shell.run(f"{choice} {mpi.launch(2)} {job} --out shared").count("Saved") == 1
    assert shell.predictions("shared") == shell.predictions("alone")


def test_a_plug_in_of_another_version_is_refused(shell):
    (shell.folder / "old.c").write_text(PLUG_IN.read_text().replace("MPI_VERSION 1", "MPI_VERSION 0"))
    shell.run(f"{OPEN_MPI.compiler()} -shared -fPIC old.c -o old.so")
    assert "old.so is a plug-in of version 0" in shell.run(f"MANYFIT_MPI=./old.so {TRAIN}", 2)


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("MANYFIT_MPI=./absent.so", "absent.so: cannot open"),
        ("MANYFIT_MPI=libm.so.6", "neither an MPI library nor a plug-in"),
        ("MANYFIT_MPI_TIMEOUT=soon", "MANYFIT_MPI_TIMEOUT cannot be 'soon'"),
    ],
)
def test_a_bad_variable_is_named(shell, setting, words):
    assert words in shell.run(f"{STEP} {setting} {TRAIN}", 2)


def test_the_library_of_another_launcher_is_refused(shell, mpi):
    other = MPICH if mpi is OPEN_MPI else OPEN_MPI
    other.launch()
    output = shell.run(f"MANYFIT_MPI={other.library} {mpi.launch(2)} {IN_OWN_TMPDIR} {TRAIN}", 2)
    assert "one of 2 ranks" in output and f"{other.library} counts 1" in output and ALONE in output
    assert shell.models() == []


def test_a_step_without_pmi_is_refused(shell):
    OPEN_MPI.launch()
    output = shell.run(f"{STEP} {TRAIN}", 2)
    assert "libmpi.so.40" in output and "--mpi=pmix" in output and ALONE in output
    assert shell.models() == []


@pytest.mark.parametrize(
    "variables", [BATCH_SCRIPT, f"{STEP} SLURM_STEP_NUM_TASKS=1", f"{STEP} {ALONE}", f"{STEP} PMI_SIZE=1"]
)
def test_slurm_alone_makes_no_rank(shell, variables):
    shell.run(f"{variables} {TRAIN}")
    assert shell.models() == ["small.safetensors"]


def test_a_step_whose_pmi_does_not_answer_says_so(shell):
    OPEN_MPI.launch()
    job = shell.start(f"{STEP} SLURM_JOBID=7 SLURM_STEPID=0 SLURM_NODELIST=localhost PMIX_RANK=0 {TRAIN}")
    assert job.wait() != 0
    job.wait_for_words(ALONE)
    assert "libmpi.so.40" in job.output and shell.models() == []


def test_arguments_are_read_before_joining(shell, mpi):
    """The other rank never comes, as beside a shell under srun."""
    lines = ["manyfit train --help", f"{TRAIN} --no-such-flag", f"{TRAIN} --lr fast", f"{ALONE} {TRAIN}"]
    script = "; ".join(f"{line}; echo status $?" for line in lines)
    output = shell.run(f"{mpi.launch()} -n 1 sh -c '{script}' : -n 1 true")
    assert [line for line in output.splitlines() if line.startswith("status")] == [f"status {n}" for n in (0, 2, 2, 0)]


def test_a_slow_join_says_what_it_waits_for(shell, mpi):
    late = f"until [ -e go ]; do sleep 0.05; done; manyfit train --help; exec {TRAIN}"
    job = shell.start(f"MANYFIT_MPI_TIMEOUT=1 {mpi.launch()} -n 1 sh -c 'MANYFIT_MPI_TIMEOUT=0; {late}' : -n 1 {TRAIN}")
    job.wait_until(lambda: "Waiting for all 2 ranks" in job.output and ALONE in job.output)
    (shell.folder / "go").touch()
    assert job.wait() == 0, job.output
    assert len(devices_of(shell, "small.safetensors")) == 2


def test_a_second_command_says_why_it_cannot_join(shell, mpi):
    if "Open MPI) 5" in shell.run(f"{mpi.launch()} --version"):
        pytest.skip("Open MPI 5 lets a rank join again")
    second = f"{TRAIN} --out second.safetensors || {{ sleep 0.5; exit 1; }}"
    output = shell.run(f"{mpi.launch(2)} sh -c '{TRAIN}; {second}'", None)
    assert "can join only once" in output and ALONE in output
    assert shell.models() == ["small.safetensors"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (f"{TRAIN} --out RANK.safetensors", "--out 0.safetensors, and rank 1 --out 1.safetensors"),
        (f"{TRAIN} --seed RANK", "--seed 0, and rank 1 --seed 1"),
        (TRAIN.replace("small.csv", "RANK.csv"), "0.safetensors, and rank 1"),
    ],
    ids=["out", "seed", "data"],
)
def test_a_job_for_each_task_is_refused(shell, mpi, line, words):
    shell.run("cp small.csv 0.csv; cp small.csv 1.csv")
    output = shell.run(f"{mpi.launch(2)} sh -c '{line.replace('RANK', mpi.rank)}'", 2)
    assert words in output and ALONE in output
    assert shell.models() == []


def test_a_job_for_each_task_runs_when_asked_to(shell, mpi):
    shell.run(f"{ALONE} {mpi.launch(2)} sh -c '{TRAIN} --out {mpi.rank}.safetensors'")
    assert shell.models() == ["0.safetensors", "1.safetensors"]


def test_ranks_may_differ_in_where_they_run(shell, mpi):
    shell.run("mkdir 0 1; cp small.csv 0; cp small.csv 1")
    output = shell.run(f"{mpi.launch(2)} sh -c 'cd {mpi.rank}; {TRAIN} --devices cpu:{mpi.rank} --threads 1{mpi.rank}'")
    assert f"will not write {shell.folder}/1/small.safetensors" in output and ALONE in output
    assert devices_of(shell, "0/small.safetensors")


def test_a_hang_up_saves_and_stops_under_mpich(shell):
    """UCX takes that signal when it loads."""
    job = shell.start(
        f"{MPICH.launch(2)} sh -c 'echo $$ > pid$PMI_RANK; exec {ENDLESS} --checkpoint state --checkpoint-every 0'"
    )
    job.wait_until((shell.folder / "state").exists)
    os.kill(int((shell.folder / "pid1").read_text()), signal.SIGHUP)
    assert job.wait() == 130, job.output
    assert shell.models() == ["small.safetensors"]


def test_a_hang_up_ends_a_rank_that_waits_to_join(shell):
    waiter = f"sh -c '{TRAIN} & echo $! > pid; wait $!'"
    job = shell.start(f"MANYFIT_MPI_TIMEOUT=1 {MPICH.launch()} -n 1 sleep 600 : -n 1 {waiter}")
    job.wait_for_words("Waiting for all 2 ranks")
    os.kill(int((shell.folder / "pid").read_text()), signal.SIGHUP)
    job.wait_for_words("If you or a scheduler stopped it")
    assert shell.models() == []


def test_a_signal_to_one_rank_interrupts_all(shell, mpi):
    train = f"{ENDLESS} --checkpoint state --checkpoint-every 0"
    job = shell.start(f"{mpi.launch(2)} sh -c '{train} & echo $! > pid{mpi.rank}; wait $!; echo status $?'")
    job.wait_until((shell.folder / "state").exists)
    os.kill(int((shell.folder / "pid1").read_text()), signal.SIGUSR2)
    job.wait()
    assert job.output.count("status 130") == 2 and "Interrupted" in job.output, job.output


@pytest.mark.parametrize("row", [5, 85])
def test_a_stale_copy_is_refused_when_the_rows_are_split(shell, row):
    """One cell differs, in rank 0's part of the rows or in rank 1's. Unscaled, nothing else tells of it."""
    lines = rows(range(90)).splitlines(keepends=True)
    (shell.folder / "0.csv").write_text("".join(lines))
    lines[row] = "5.05," + lines[row].partition(",")[2]
    (shell.folder / "1.csv").write_text("".join(lines))
    train = f"manyfit train {OPEN_MPI.rank}.csv {FLAGS} --scale none --split data --out model.safetensors"
    assert "different data" in shell.run(f"{OPEN_MPI.launch(2)} sh -c '{train}'", None)
    assert shell.models() == []


@pytest.mark.parametrize("names", [(0, 1, 2, 3), (0, 1, 0, 1)])
def test_folders_of_each_hosts_own_shards_are_refused(shell, names):
    for part, name in enumerate(names):
        (folder := shell.folder / f"host{part // 2}").mkdir(exist_ok=True)
        (folder / f"{name}.csv").write_text(rows(range(20 * part, 20 * part + 20)))
    train = f"manyfit train host{OPEN_MPI.rank} {FLAGS} --split data --out model.safetensors"
    assert "one by one" in shell.run(f"{OPEN_MPI.launch(2)} sh -c '{train}'", None)
    assert shell.models() == []


def test_each_rank_may_have_its_own_copy_of_a_held_out_table(shell):
    train = f"{OPEN_MPI.launch(2)} sh -c '{TRAIN} --test test{OPEN_MPI.rank}.csv'"
    for rank in range(2):
        (shell.folder / f"test{rank}.csv").write_text(rows(range(90, 110)))
    shell.run(train)
    (shell.folder / "test1.csv").write_text(rows(range(110, 130)))
    assert "different data" in shell.run(train, None)
