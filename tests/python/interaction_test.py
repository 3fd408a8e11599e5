"""Threads, Ctrl-C and the progress bar. The long jobs here never end by themselves, so nothing is timed."""

import os
import pty
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import manyfit
from common import SMALL
from manyfit import EnsembleRegressor

ENDLESS = SMALL | {"epochs": 10**8, "time_limit": 120}


@pytest.fixture
def interrupt_when():
    """Another Python thread sends Ctrl-C, which it can do only while the GIL is free."""
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    over = threading.Event()

    def watch(condition):
        while not over.wait(0.01):
            if condition():
                return os.kill(os.getpid(), signal.SIGINT)
        return None

    yield lambda condition: threading.Thread(target=watch, args=[condition]).start()
    over.set()
    signal.signal(signal.SIGINT, usual)


@pytest.mark.parametrize("more", [{}, {"vary": {"dropout": [0, 0.1]}}], ids=["train", "sweep"])
def test_ctrl_c_stops_training_and_leaves_a_checkpoint(more, line, tmp_path, interrupt_when):
    options = ENDLESS | more | {"checkpoint": tmp_path / "checkpoint", "checkpoint_every": 0.5}
    model = EnsembleRegressor(**options)
    interrupt_when(options["checkpoint"].exists)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*line)
    assert not hasattr(model, "n_features_in_")

    with pytest.warns(manyfit.Notice, match="resume=True goes on"):
        model.set_params(resume=True, time_limit=1e-9).fit(*line)
    assert model.members_["epochs_trained"].max() > 0


def test_a_study_can_go_on_and_finish_after_ctrl_c(line):
    study = manyfit.Study(*line, **SMALL)
    scores = study.run([{"lr": 0.02}])["score"]
    usual = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    with pytest.raises(KeyboardInterrupt):
        study.run([{"lr": 0, "epochs": 10**8}])
    signal.signal(signal.SIGALRM, usual)
    again = study.run([{"lr": 0.02}]).iloc[0]
    assert (again["status"], again["epochs_trained"]) == ("finished", 20)
    assert again["score"] == pytest.approx(scores[0], rel=0.5)
    assert study.finish().leaderboard_.loc[1, "score"] == min(scores[0], again["score"])


def test_threads_train_and_predict_side_by_side(line):
    def fit(seed):
        return EnsembleRegressor(**SMALL, seed=seed).fit(*line)

    with ThreadPoolExecutor(4) as pool:
        models = list(pool.map(fit, range(4)))
        shared = list(pool.map(models[0].predict, [line[0]] * 8))
    np.testing.assert_array_equal(shared, [fit(0).predict(line[0])] * 8)
    np.testing.assert_array_equal(models[3].predict(line[0]), fit(3).predict(line[0]))


@pytest.mark.parametrize(
    "work",
    [
        f"manyfit.train([[1], [2], [4]], [1.5, 2, 3], **{ENDLESS}, checkpoint='started', checkpoint_every=0.01)",
        "stack.predict([[1]] * 100); open('started', 'w').close()",
    ],
    ids=["train", "stack"],
)
def test_python_exits_while_a_daemon_thread_works(work, tmp_path):
    script = f"""
import manyfit, os, threading, time
os.chdir({os.fspath(tmp_path)!r})
stack = manyfit.Stack(members=100, inputs=1, hidden=[64])
def work():
    while True:
        {work}
thread = threading.Thread(target=work, daemon=True)
thread.start()
while thread.is_alive() and not os.path.exists("started"):
    time.sleep(0.01)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (0, "")


def test_a_terminal_gets_a_bar_that_is_taken_away():
    script = f"""
import manyfit, signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
manyfit.train([[1], [2], [4]], [1.5, 2, 3], **{ENDLESS})
"""
    ours, theirs = pty.openpty()
    with subprocess.Popen([sys.executable, "-c", script], stderr=theirs) as process:
        os.close(theirs)
        screen = b""
        while b"median" not in screen:
            screen += os.read(ours, 4096)
        process.send_signal(signal.SIGINT)
        while b"KeyboardInterrupt" not in screen:
            screen += os.read(ours, 4096)
    os.close(ours)
    assert b"%  ETA " in screen
    assert b"\r\x1b[KTraceback" in screen


@pytest.mark.parametrize(
    ("terminal", "quiet", "shown"), [(True, False, True), (True, True, False), (False, False, False)]
)
def test_quiet_and_logs_get_no_bar(terminal, quiet, shown, line, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setattr("manyfit._progress._SECONDS_BEFORE_SHOWING", 0)
    EnsembleRegressor(**SMALL, quiet=quiet).fit(*line)
    assert ("100%" in capsys.readouterr().err) == shown
