"""Ctrl-C. Each long call here would take seconds if it were not stopped."""

import contextlib
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nearhop as nh


@contextlib.contextmanager
def ctrl_c(handler=signal.default_int_handler, after=0.05):
    """Yields a list, which gets this thread's CPU time when the signal is sent."""
    clock, sent = time.pthread_getcpuclockid(threading.get_ident()), []

    def press():
        sent.append(time.clock_gettime(clock))
        os.kill(os.getpid(), signal.SIGINT)

    before = signal.signal(signal.SIGINT, handler)
    timer = threading.Timer(after, press)
    timer.start()
    try:
        yield sent
    finally:
        timer.cancel()
        timer.join()
        signal.signal(signal.SIGINT, before)


def assert_stops(call, error=KeyboardInterrupt, **options):
    with ctrl_c(**options) as sent, pytest.raises(error):
        call()
    assert time.thread_time() - sent[0] < 0.5


@pytest.fixture(scope="module")
def dense():
    """Two million edges among a hundred nodes: much work in little memory."""
    return nh.Graph.from_edges(*np.random.default_rng(0).integers(100, size=(2, 2_000_000)))


@pytest.fixture(params=[1, 2])
def threads(request):
    nh.set_num_threads(request.param)
    yield
    nh.set_num_threads(0)


def short_rows():
    return nh.Graph.from_edges(np.arange(100_000) % 100, np.arange(100_000) // 20, (100, 5000))


LONG_CALLS = {
    "spmm": lambda g: nh.spmm(g, np.ones((100, 65536), np.float32)),
    "attention": lambda g: nh.attention(g, *[np.ones((100, 8, 512), np.float32)] * 3),
    "spgemm": lambda g: nh.spgemm(short_rows(), g),
}


@pytest.mark.parametrize("name", LONG_CALLS)
@pytest.mark.usefixtures("threads")
def test_ctrl_c_stops_a_long_call_and_the_next_is_right(dense, name):
    assert_stops(lambda: LONG_CALLS[name](dense))
    degrees = np.bincount(dense.edges()[1])
    assert np.array_equal(nh.spmm(dense, np.ones((100, 1)))[:, 0], degrees)


def test_a_users_handler_stops_the_call_by_raising():
    def handler(*_):
        raise TimeoutError

    assert_stops(lambda: nh.within_hops(ring(), 100_000), TimeoutError, handler=handler)


def ring(size=3000):
    return nh.Graph.from_edges(np.arange(size), (np.arange(size) + 1) % size)


def test_the_call_goes_on_if_the_handler_returns_or_the_signal_is_ignored(dense):
    x, calls = np.ones((100, 512)), []
    expected = np.bincount(dense.edges()[1])[:, None] * x
    for handler in (lambda *_: calls.append(nh.spmm(ring(5), x[:5]).sum()), signal.SIG_IGN):
        with ctrl_c(handler, after=0.01):
            assert np.array_equal(nh.spmm(dense, x), expected)
    assert calls == [5 * 512]


def test_a_call_on_another_thread_is_left_to_finish(dense):
    x = np.ones((100, 1024))
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(nh.spmm, dense, x)
        assert_stops(lambda: LONG_CALLS["spgemm"](dense), after=0.02)
        assert np.array_equal(other.result(), np.bincount(dense.edges()[1])[:, None] * x)


def test_ctrl_c_stops_training():
    data = nh.Dataset(ring(60), np.eye(60, 6), np.arange(60) % 3)
    assert_stops(lambda: nh.train(data, epochs=1_000_000, patience=0))
