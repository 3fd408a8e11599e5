"""Scripts under a launcher."""

import os
import sys
import textwrap
from importlib.util import find_spec

import pytest
from jobs import IN_OWN_TMPDIR, MPICH, OPEN_MPI, rows

import manyfit

PRELUDE = """
import contextlib, os, sys
import manyfit
OPTIONS = dict(target="y", devices="cpu", hidden=[6], members=3, recipe="plain", epochs=5)
def ranks_of(model):
    return len(model.inspect()["devices"])
"""


def run(shell, launcher, script, status=0):
    (shell.folder / "script.py").write_text(PRELUDE + textwrap.dedent(script))
    return shell.run(f"{launcher} {sys.executable} script.py", status)


def test_without_a_launcher_a_block_does_nothing():
    with pytest.raises(KeyError), manyfit.Ranks() as ranks:
        assert (ranks.rank, ranks.size) == (0, 1)
        raise KeyError


def test_a_script_trains_across_ranks_only_where_it_asks_to(shell, mpi):
    """One script, because importing scikit-learn takes longer than all of it."""
    (shell.folder / "parts").mkdir()
    for part in range(2):
        (shell.folder / f"parts/{part}.csv").write_text(rows(range(45 * part, 45 * part + 45)))
    script = """
        import signal, subprocess, threading, warnings
        import numpy as np, pandas as pd
        from sklearn.model_selection import cross_val_score

        frame = pd.read_csv("small.csv")
        X, y = frame[["a", "b"]], frame["y"]
        regressor = manyfit.EnsembleRegressor(**{name: OPTIONS[name] for name in OPTIONS if name != "target"})

        def results():
            study = manyfit.Study(frame, **OPTIONS, valid=0.2)
            swept = manyfit.sweep(frame, vary={"lr": [0.01, 0.1]}, **OPTIONS, valid=0.2)
            return [
                *cross_val_score(regressor, X, y, cv=2),
                *swept.leaderboard_["score"],
                *study.run([{"lr": 0.01}, {"lr": 0.1}])["score"],
                *study.finish().predict(frame),
            ]

        def check_that_other_trials_are_refused(rank):
            study = manyfit.Study(frame, **OPTIONS, valid=0.2)
            try:
                study.run([{"lr": 0.01 * (rank + 1)}])
            except manyfit.InputError as error:
                assert "different trials" in str(error)
            else:
                raise AssertionError("they ran")

        alone = manyfit.train(frame, **OPTIONS)
        assert ranks_of(alone) == 1
        expected = results()

        heard = []
        signal.signal(signal.SIGHUP, lambda *_: heard.append("hang-up"))
        with manyfit.Ranks() as ranks:
            assert ranks.size == 2
            signal.raise_signal(signal.SIGHUP)
            assert heard == ["hang-up"]
            assert results() == expected
            check_that_other_trials_are_refused(ranks.rank)

            divided = manyfit.train("parts", split="data", **OPTIONS)
            assert ranks_of(divided) == 2
            if ranks.rank == 1:  # prediction needs no other rank
                np.testing.assert_allclose(divided.predict(frame), alone.predict(frame), atol=1e-3)

            # Only the first rank writes, warns and shows progress.
            progress, files = [], {name: f"{name}{ranks.rank}" for name in ("oof", "checkpoint")}
            manyfit._progress._place_for_bar = lambda: "terminal"
            manyfit._progress.ProgressBar._show = lambda bar, state: progress.append(state)
            with warnings.catch_warnings(record=True) as notices:
                manyfit.train(frame, **OPTIONS, **files, folds=5)
            assert [bool(progress), bool(notices), *map(os.path.exists, files.values())] == [ranks.rank == 0] * 4

            # A failure of all ranks may be caught.
            try:
                manyfit.train(frame, **OPTIONS | {"target": "absent"})
            except manyfit.InputError:
                assert ranks_of(manyfit.train(frame, **OPTIONS)) == 2

            threading.excepthook = lambda failure: heard.append(str(failure.exc_value))
            thread = threading.Thread(target=regressor.fit, args=(X, y))
            thread.start()
            thread.join()
            assert "only the thread that entered" in heard[-1]

            # Children are alone, and leave MPI to their parent.
            if ranks.rank == 1:
                subprocess.run("manyfit train small.csv --target y --epochs 1 -n 1 -o child", shell=True, check=True)
                if os.fork() == 0:
                    with manyfit.Ranks() as own:
                        assert (ranks.size, own.size, ranks_of(manyfit.train(frame, **OPTIONS))) == (1, 1, 1)
                    sys.exit(7)
                assert os.waitstatus_to_exitcode(os.wait()[1]) == 7
            assert ranks_of(manyfit.train(frame, **OPTIONS)) == 2

        assert ranks_of(manyfit.train(frame, **OPTIONS)) == 1
        with manyfit.Ranks():
            assert ranks_of(manyfit.train(frame, **OPTIONS)) == 2
        print("done")
    """
    assert run(shell, mpi.launch(2), script).count("done") == 2


@pytest.mark.parametrize(
    ("statement", "status", "words"),
    [("1 / 0", 1, "ZeroDivisionError"), ("sys.exit(0)", 1, "SystemExit: 0"), ("sys.exit(5)", 5, "SystemExit: 5")],
)
def test_an_exception_on_one_rank_ends_the_job(shell, mpi, statement, status, words):
    script = f"""
        import time
        with manyfit.Ranks() as ranks:
            if ranks.rank == 1:
                {statement}
            time.sleep(1000)
    """
    output = run(shell, mpi.launch(2), script, status)
    assert "On rank 1" in output and "Traceback" in output and words in output


@pytest.mark.parametrize(
    "work",
    [
        'if ranks.rank == 0: manyfit.train("small.csv", **OPTIONS)',
        'with contextlib.suppress(manyfit.Error): manyfit.train("small.csv", **OPTIONS, lr=0.5 - ranks.rank)',
    ],
    ids=["skipped", "caught"],
)
def test_ranks_that_go_different_ways_end_the_job(shell, work):
    output = run(shell, OPEN_MPI.launch(2), f"with manyfit.Ranks() as ranks:\n  {work}", None)
    assert "All ranks must make the same calls" in output


def test_a_library_that_is_not_the_launchers_raises(shell):
    OPEN_MPI.launch()
    launcher = f"MANYFIT_MPI={OPEN_MPI.library} {MPICH.launch(2)} {IN_OWN_TMPDIR}"
    output = run(shell, launcher, "manyfit.Ranks().__enter__()", 1)
    assert "InputError: This is one of 2 ranks" in output


@pytest.mark.skipif(not find_spec("mpi4py"), reason="mpi4py is not installed")
@pytest.mark.parametrize("first", ["mpi4py", "manyfit"])
def test_mpi4py_shares_the_process(shell, first):
    script = f"""
        os.environ["MPI4PY_LIBMPI"] = "{OPEN_MPI.library}"
        if "{first}" == "mpi4py":
            from mpi4py import MPI
        with manyfit.Ranks() as ranks:
            from mpi4py import MPI
            world = MPI.COMM_WORLD
            assert (ranks.rank, ranks.size) == (world.rank, 2)
            anything = world.irecv()  # which must not get a heartbeat
            manyfit._ranks.meet()
            world.send("mine", 1 - world.rank)
            assert anything.wait() == "mine"
        assert world.allreduce(1) == 2
    """
    assert run(shell, OPEN_MPI.launch(2), script) == ""


def test_ranks_share_the_cores_and_the_memory_of_their_job(shell):
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2 or manyfit.devices()[0].description.startswith("1 thread"):
        pytest.skip("It takes two cores")
    script = r"""
        import re
        def resources():
            description = manyfit.devices()[0].description
            threads, amount, unit = re.match(r"(\d+) thread.*, (\S+) (\w)B free", description).groups()
            return int(threads), float(amount) * 1000 ** "kMGT".index(unit)
        before = resources()
        with manyfit.Ranks():
            within = resources()
        after = resources()
        assert (before[0], within[0], after[0]) == (2, 1, 2)
        assert within[1] < 0.75 * max(before[1], after[1])
    """
    run(shell, f"taskset --cpu-list {cores[0]},{cores[1]} {MPICH.launch(2)}", script)
