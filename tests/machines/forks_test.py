import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import manyfit

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

X = np.random.default_rng(0).standard_normal((200, 3), np.float32)
Y = X @ np.array([1, -2, 0.5])


def fitted(epochs=2):
    return manyfit.EnsembleRegressor(members=8, recipe="plain", hidden=[8], epochs=epochs, threads=4).fit(X, Y)


def live_threads():
    return len(list(Path("/proc/self/task").iterdir()))


def in_child(function):
    """What `function` returns in a forked child."""
    reader, writer = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(target=lambda: writer.send(function()), daemon=True)
    child.start()
    writer.close()
    try:
        assert reader.poll(60), "the child hangs"
        return reader.recv()
    finally:
        child.kill()
        child.join()


def check_child_of(model):
    inherited, own = in_child(lambda: (model.predict(X), fitted().predict(X)))
    assert np.array_equal(inherited, model.predict(X))
    assert np.array_equal(own, inherited)


def test_a_child_forked_just_after_a_fit_trains_and_predicts():
    for _ in range(40):
        check_child_of(fitted())


def test_child_and_grandchild_have_threads_and_the_parent_keeps_them():
    def threads_after_fit():
        fitted(epochs=50)
        return live_threads()

    fitted()
    child, grandchild = in_child(lambda: (threads_after_fit(), in_grandchild(threads_after_fit)))
    assert child > 1
    assert grandchild > 1
    assert live_threads() < threads_after_fit()


def in_grandchild(function):
    """`multiprocessing` allows a daemon no children, so the answer is an exit code."""
    if (child := os.fork()) == 0:
        os._exit(function())
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def test_a_child_forked_beside_an_idle_thread_that_has_trained():
    with ThreadPoolExecutor(1) as pool:
        check_child_of(pool.submit(fitted).result())


def test_a_child_forked_while_another_thread_trains_and_predicts():
    model = fitted()
    done = threading.Event()

    def work():
        while not done.is_set():
            fitted(epochs=20)
            model.predict(X)

    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(work)
        try:
            for _ in range(20):
                check_child_of(model)
        finally:
            done.set()
        working.result()


def test_a_child_uses_a_stack_unless_a_thread_was_using_it():
    stack = manyfit.Stack(members=2, inputs=3, hidden=[4])
    assert np.array_equal(in_child(lambda: stack.predict(X)), stack.predict(X))
    begun, forked = threading.Event(), threading.Event()

    class Slow:
        def __array__(self, dtype=None, copy=None):
            begun.set()
            forked.wait()
            return X

    def refusal():
        with pytest.raises(manyfit.Error) as caught:
            stack.predict(X)
        return str(caught.value)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(stack.predict, Slow())
        begun.wait(60)
        try:
            assert "forked" in in_child(refusal)
        finally:
            forked.set()
