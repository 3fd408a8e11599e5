import os
import pty
import signal
import subprocess
import time

import pytest

from program import PROGRAM, TRAIN

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

ENDLESS = TRAIN + "-n 2 --epochs 2000000000 --checkpoint run --checkpoint-every 0.1 --out model.safetensors"


def wait_for(path):
    deadline = time.monotonic() + 60
    while not path.exists():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def training(folder, before=""):
    process = subprocess.Popen(["bash", "-c", f"{before} exec {ENDLESS}"], cwd=folder)
    wait_for(folder / "run")
    return process


def after_ctrl_c(folder, script, cue):
    """Types Ctrl-C at a terminal that runs the script, once the file `cue` is there. Gives the shell's exit code."""
    shell, terminal = pty.fork()
    if shell == 0:
        os.chdir(folder)
        os.execvp("env", ["env", "--default-signal=INT", "bash", "-c", script])
    wait_for(folder / cue)
    os.write(terminal, b"\x03")
    with pytest.raises(OSError, match="Input/output"):  # the terminal's end
        while True:
            os.read(terminal, 4096)
    os.close(terminal)
    return os.waitstatus_to_exitcode(os.waitpid(shell, 0)[1])


def test_ctrl_c_saves_and_ends_a_loop(tmp_path):
    status = after_ctrl_c(tmp_path, f"for s in 1; do {ENDLESS}; touch went_on; done", "run")
    assert status == -signal.SIGINT
    assert (tmp_path / "model.safetensors").exists()
    assert not (tmp_path / "went_on").exists()


def test_ctrl_c_ends_a_loop_before_there_is_work_to_save(tmp_path):
    os.mkfifo(tmp_path / "table.csv")
    feeder = "(exec >table.csv; touch opened; exec sleep 5 2>&-) &"
    script = f"{feeder} for s in 1; do '{PROGRAM}' train table.csv --target y; touch went_on; done"
    assert after_ctrl_c(tmp_path, script, "opened") == -signal.SIGINT
    assert not (tmp_path / "went_on").exists()


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGXCPU"])
def test_any_other_stop_saves_and_exits_with_130(tmp_path, name):
    process = training(tmp_path, "trap - HUP;")
    (tmp_path / "run").unlink()
    process.send_signal(signal.Signals[name])
    assert process.wait(60) == 130
    assert (tmp_path / "run").exists()
    assert (tmp_path / "model.safetensors").exists()


def test_a_limit_on_processor_time_saves(tmp_path):
    assert training(tmp_path, "ulimit -S -t 1;").wait(60) == 130
    assert (tmp_path / "model.safetensors").exists()


def test_warnings_that_repeat_do_not_cut_saving_short(tmp_path):
    """The summary is held up, by a pipe that is full."""
    reader, writer = os.pipe2(os.O_NONBLOCK)
    with pytest.raises(BlockingIOError):
        while True:
            os.write(writer, b"\n" * 4096)
    os.set_blocking(writer, True)
    os.set_blocking(reader, True)
    process = subprocess.Popen(["bash", "-c", f"exec {ENDLESS} --json"], cwd=tmp_path, stdout=writer)
    os.close(writer)
    wait_for(tmp_path / "run")
    for warning in (signal.SIGXCPU, signal.SIGXCPU, signal.SIGTERM):
        process.send_signal(warning)
        time.sleep(0.6)
    with os.fdopen(reader, "rb") as output:
        assert b'"complete"' in output.read()
    assert process.wait(60) == 130


def test_nohup_goes_on(tmp_path):
    process = training(tmp_path, "trap '' HUP;")
    process.send_signal(signal.SIGHUP)
    for _ in range(3):
        (tmp_path / "run").unlink()
        wait_for(tmp_path / "run")
    process.terminate()
    assert process.wait(60) == 130
