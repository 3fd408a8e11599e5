"""bench/gpu's promises, with shell scripts in place of the programs that it builds."""

import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import pytest

from on_gpu import ROOT, build, checks, kernels
from on_gpu.context import Context
from on_gpu.plan import Scope, plan, work_through
from on_gpu.process import Runner
from on_gpu.results import Journal
from on_gpu.timing import NAMED_WORKLOADS
from traced_jobs import MEMBERS

DEVICES = [{"name": f"{kind}:0", "description": "4 threads", "available": True} for kind in ("cpu", "cuda")]
DEFAULT, TINY = "default:rows=2048", "tiny:rows=64"
SMALL_RUN = ["--peers=none", "--members=8,128", "--precisions=fp32", "--workloads", DEFAULT, TINY]


class Host:
    """Its programs succeed, but for the `faults`, which are branches of a `case` on what they are asked to do."""

    def __init__(self, folder):
        self.folder = folder
        self.variables = {**os.environ, "MANYFIT_PEERS": sys.executable, "PATH": f"{folder}/bin:{os.environ['PATH']}"}
        self.script("bin/nvidia-smi", "echo 9.0")
        self.script("bin/compute-sanitizer", "echo ========= ERROR SUMMARY: 0 errors")
        self.script(build.PROGRAM, f"echo '{json.dumps({'devices': DEVICES})}'")
        self.script("modules/pytest.py", "")  # for the tests of tensors, which it passes
        self.script("modules/torch.py", "")
        self.variables["PYTHONPATH"] = str(folder / "modules")
        (folder / build.PACKAGE).mkdir(parents=True)
        self.suite()
        self.timer()

    def script(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(f"#!/bin/sh\n{text}\n")
        (self.folder / name).chmod(0o755)

    def suite(self, faults=""):
        listing = 'case $* in *--list-tests) echo "  a case"; exit;; esac'
        self.script(build.SUITE, f"{listing}; case $MANYFIT_CANDIDATES in {faults} *) echo All tests passed;; esac")

    def timer(self, faults=""):
        answer = json.dumps({"epochs_per_second": 1000, "loss": 1})
        self.script(build.TIMER, f"while read -r job; do case $job in {faults} *) echo '{answer}';; esac; done")

    def start(self, *arguments):
        command = [ROOT / "bench/gpu", *arguments, f"--build={self.folder}", *SMALL_RUN]
        return subprocess.Popen(command, env=self.variables, stdout=subprocess.DEVNULL)

    def context(self, **libraries):
        return Context(Runner(self.folder / "log", time.monotonic() + 60), self.folder, self.folder, "cuda", libraries)

    def verdicts(self):
        results = Journal(self.folder / "results/results.jsonl", resume=True).results
        return {str(key): outcome.verdict for key, outcome in results.items()}

    def report(self):
        return (self.folder / "results/report.txt").read_text()


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path)


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_the_most_useful_tasks_come_first(host):
    peers = ["jax-vmap", "torch-vmap"]
    scope = Scope(list(NAMED_WORKLOADS), [8, 128, 1024, 8192], ["fp32", "tf32"], peers, [90], list(MEMBERS))
    keys = [task.key for task in plan(host.context(), scope)]
    assert len(set(keys)) == len(keys)
    programs = ("fused", "stacked", "cpu", "generated", "jax-vmap")
    assert [str(key) for key in keys[:42]] == [
        *("machine", "check fused fp32", "check stacked fp32"),
        *(f"time {case} {own} fp32" for own in programs for case in ("default N=8", "tiny N=1024", "small N=1024")),
        *(f"zoo {job} N={n} {own} fp32" for own in ("fused", "jax-vmap", "stacked") for job, n in MEMBERS.items()),
    ]

    def group(key):
        if key.stage not in ("time", "zoo"):
            return key.stage
        kind = "many" if key.members == 8192 else "torch" if "torch" in key.program else key.precision
        return f"{key.stage} {kind}"

    assert [name for name, _ in groupby(keys[42:], group)] == [
        *("time fp32", "check", "kernels", "check", "start-up", "sanitize", "time fp32", "zoo torch", "zoo fp32"),
        *("check", "time tf32", "zoo tf32", "zoo torch", "time torch", "time many"),
    ]
    assert all(task.key.precision != "tf32" for task in plan(host.context(), replace(scope, capabilities=[75])))


def test_generated_kernels_are_checked_and_timed_apart_from_the_built_in_ones(host):
    answer = '{\\"epochs_per_second\\": 1, \\"ran\\": \\"kernels=$MANYFIT_DETAIL_GPU_KERNELS\\"}'
    host.timer(f'*engine=fused*) echo "{answer}";;')
    host.suite("'generated fp32') exit 1;;")
    host.variables["MANYFIT_DETAIL_GPU_KERNELS"] = "generated"
    assert host.start("check", "time").wait() == 1
    assert [name for name, verdict in host.verdicts().items() if verdict != "ok"] == ["check generated fp32"]
    assert f"`fused` ran {DEFAULT}, {TINY} as: kernels=\n" in host.report()
    assert f"`generated` ran {DEFAULT}, {TINY} as: kernels=generated\n" in host.report()


def test_each_case_of_generated_kernels_has_its_own_process(host):
    listing = "Matching test cases:\\n  sums, maxima\\n      [small]\\n  a long\\n    name\\n"
    host.script(
        build.SUITE,
        f"""[ "$MANYFIT_CANDIDATES" = "generated fp32" ] && echo "$*" >>{host.folder}/asked
        case $* in --list-tests) echo '  a late one';; *--list-tests) printf '{listing}';; 'a late one*') exit 1;;
        *) echo All tests passed;; esac""",
    )
    assert host.start("check").wait() == 0
    assert sorted((host.folder / "asked").read_text().splitlines()) == ["a long*", "sums\\, maxima*"]
    assert host.start("check", "--whole-suite", "--resume").wait() == 1
    assert "check whole suite generated fp32: FAILED, a late one*" in host.report()


def test_every_first_call_finds_an_empty_cache(host):
    host.timer("*) [ -e $MANYFIT_CACHE ] && exit 1; mkdir $MANYFIT_CACHE; echo '{\"epochs_per_second\": 1}';;")
    assert host.start("time").wait() == 0


@pytest.mark.parametrize(
    ("workload", "findings", "verdict"),
    [
        ("tiny", {"uses": [{"registers": 128, "spill_bytes": 0, "stack_bytes": 8}]}, "ok"),
        ("tiny", {"uses": [{"registers": 128, "spill_bytes": 8, "stack_bytes": 8}]}, "FAILED"),
        (TINY, {"uses": [{"registers": 128, "spill_bytes": 8, "stack_bytes": 8}]}, "ok"),
        (TINY, {"error": "no such name"}, "FAILED"),
    ],
)
def test_kernels_must_compile_and_those_with_targets_must_not_spill(host, workload, findings, verdict):
    own = {"form": "generated", "goal": "train", **findings}
    host.script(build.KERNEL_REPORT, f"echo '{json.dumps({'gpu': {}, 'stacks': [{'kernels': [own]}]})}'")
    assert kernels.survey(host.context(), kernels.Wishes(), [workload], [8], [], 60).verdict == verdict


def test_a_sound_host_passes_and_leaves_three_files(host):
    assert host.start("check", "time", "start-up", "sanitize").wait() == 0
    assert set(host.verdicts().values()) == {"ok"}
    assert {"sanitize", "start-up predict cuda", "check stacked tf32"} <= set(host.verdicts())
    assert sorted(file.name for file in (host.folder / "results").iterdir()) == [
        "log.txt",
        "report.txt",
        "results.jsonl",
    ]
    assert not set("!?") & set(host.report())
    # 1,000 epochs a second of 2 steps each, by 8 members
    assert [TINY, "8", "fp32", *["16.0"] * 4] in map(str.split, host.report().splitlines())


def test_failures_and_crashes_forfeit_nothing_else(host):
    rule = "-" * 79
    host.suite(f"fused*fp32) printf -- '{rule}\\nawkward sizes\\n{rule}\\n'; kill -SEGV $$;;")
    host.timer(
        "*tiny*stacked*members=8*) kill -ABRT $$;;"
        """*default*stacked*members=128*) echo '{"error": "The GPU has too little free memory"}';;"""
        """*tiny*fused*members=128*) echo '{"error": "an illegal memory access"}';;"""
    )
    assert host.start("check", "time").wait() == 1
    assert {name: verdict for name, verdict in host.verdicts().items() if verdict != "ok"} == {
        "check fused fp32": "FAILED",
        f"time {TINY} N=8 stacked fp32": "FAILED",
        f"time {TINY} N=128 fused fp32": "FAILED",
        f"time {TINY} N=128 generated fp32": "FAILED",
        f"time {DEFAULT} N=128 stacked fp32": "no memory",
    }
    assert len(host.verdicts()) == 1 + 7 + 16  # the machine, the checks, the timings
    assert [TINY, "8", "fp32", "!16.0", "FAILED", "16.0", "16.0"] in map(str.split, host.report().splitlines())
    assert "Segmentation fault" in host.report()
    assert "in: awkward sizes" in host.report()


def test_a_program_that_hangs_is_stopped_and_waits_behind_the_others(host):
    host.suite(f"fused*fp32) sleep 60 & echo $! >{host.folder}/pid; wait;;")
    context = host.context()
    tasks = [task for task in plan(context, Scope([TINY], [8], ["fp32"], [], [75])) if task.key.precision]
    tasks[0] = replace(tasks[0], limit=1)
    done = [(key.program, outcome.verdict) for key, outcome, _ in work_through(tasks, time.monotonic() + 60)]
    context.runner.close()
    others = ("stacked", "stacked", "cpu", "generated", "generated")
    assert done == [("fused", "HUNG"), *((program, "ok") for program in others), ("fused", "ok")]
    assert has_ended(int((host.folder / "pid").read_text()))


def test_a_run_that_has_no_time_to_check_does_not_pass(host):
    host.suite("*) sleep 60;;")
    assert host.start("check", "--minutes=0.01").wait() == 1
    assert "HUNG" not in host.verdicts().values()
    assert "tasks are not done" in host.report()


def test_a_killed_run_leaves_all_it_had_and_resumes(host):
    os.mkfifo(host.folder / "reached")
    host.timer(f"*tiny*members=8*) echo >{host.folder}/reached; read -r never;;")
    run = host.start("check", "time")
    subprocess.run(["cat", host.folder / "reached"], timeout=60, check=True)
    run.send_signal(signal.SIGKILL)
    run.wait()
    before = list(host.verdicts())
    assert before[-1] == f"time {TINY} N=128 generated fp32"
    assert "check stacked fp32: ok" in host.report()
    assert [DEFAULT, "8", "fp32", "56.0", "56.0", "?56.0", "56.0"] in map(str.split, host.report().splitlines())

    host.timer("*default*members=8*) exit 1;;")
    assert host.start("check", "time", "--resume").wait() == 0
    assert list(host.verdicts())[: len(before)] == before
    assert len(host.verdicts()) == 1 + 7 + 16

    host.timer()
    assert host.start("time").wait() == 0
    assert "?16.0" in host.report()  # a new run does not lean on the last one's checks
    assert "All tests passed" in (host.folder / "results/results.jsonl").read_text()


def test_a_build_that_fails_in_part_leaves_no_old_program_to_be_timed(host):
    (host.folder / build.PROGRAM).rename(host.folder / "program")
    (host.folder / build.TIMER).rename(host.folder / "timer")
    host.script("bin/nvcc", "echo sm_75 sm_90")
    host.script(
        "bin/cmake",
        f"cd {host.folder}; [ $1 = --build ] || exit 0; cp program {build.PROGRAM}; cp timer {build.TIMER};"
        "echo 'suite.cpp:1: error: no such name'; exit 1",
    )
    assert host.start("build", "check", "time").wait() == 1
    verdicts = host.verdicts()
    assert verdicts["build"] == verdicts["check fused fp32"] == "FAILED"
    assert verdicts[f"time {TINY} N=8 fused fp32"] == "ok"
    assert "error: no such name" in host.report()
    assert "ARCHITECTURES=90-real\n" in (host.folder / "results/log.txt").read_text()


@pytest.mark.parametrize(
    ("racecheck", "verdict"),
    [
        ("echo '========= RACECHECK SUMMARY: 0 hazards displayed (0 errors, 0 warnings)'", "ok"),
        ("echo '========= Error: Race reported between Write access'; exit 1", "FAILED"),
        ("echo '========= Error: Race reported between Write access'; sleep 60", "FAILED"),
        ("sleep 60", "not finished"),
        ("echo '========= Error: Device not supported. Please refer to the documentation'; exit 1", "not run"),
    ],
)
def test_a_sanitizer_is_clean_only_if_it_ran_to_the_end(host, monkeypatch, racecheck, verdict):
    host.script("bin/compute-sanitizer", f"echo ========= COMPUTE-SANITIZER; case $2 in racecheck) {racecheck};; esac")
    monkeypatch.setenv("PATH", host.variables["PATH"])
    assert checks.sanitize(host.context(), 1 if "sleep" in racecheck else 60).verdict == verdict


def test_without_cublas_stacked_fails_and_fused_does_not(host, real_build):
    emulated = real_build / "tests/bin/cuda_engines_test"
    if not emulated.exists():
        pytest.skip("this build has no CUDA")
    host.script(build.SUITE, f"exec {emulated} 'training matches the reference for every*'")
    context = host.context(MANYFIT_EMULATE="hopper,no-cublas")
    stacked, fused = (checks.conformance(context, engine, "fp32", 60) for engine in ("stacked", "fused"))
    assert stacked.verdict == "FAILED"
    assert "cannot run stacked" in stacked.detail
    assert "cublas" in stacked.detail.lower()
    assert fused.verdict == "ok"
