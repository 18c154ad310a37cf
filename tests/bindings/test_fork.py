"""A forked child has none of its parent's threads, and must not wait for them or their locks."""

import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import nearhop as nh

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")

RANDOM = np.random.default_rng(0)
EDGES = RANDOM.integers(3000, size=(2, 100_000))
X = RANDOM.standard_normal((3000, 32), dtype=np.float32)


def work(graph):
    [block] = nh.sample_neighbors(graph, np.arange(500), [5], seed=1)
    return nh.spmm(graph.transposed(), X), np.stack(block.edges())


def status_of_child(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join(30)
    child.kill()
    return child.exitcode


def test_a_child_gets_right_answers_whatever_other_threads_were_doing():
    current, is_done = [nh.Graph.from_edges(*EDGES)], threading.Event()
    expected = work(current[0])

    def keep_busy():
        while not is_done.is_set():
            current[0] = nh.Graph.from_edges(*EDGES)
            work(current[0])

    def check():
        assert all(map(np.array_equal, work(current[0]), expected))

    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(keep_busy)
        try:
            assert [status_of_child(check) for _ in range(8)] == [0] * 8
        finally:
            is_done.set()
        busy.result()


def test_ctrl_c_works_in_a_child_that_another_thread_forked():
    graph = nh.Graph.from_edges(*RANDOM.integers(200, size=(2, 500_000)))

    def check():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            nh.spgemm(graph, graph)
        assert time.thread_time() < 0.5

    statuses = []
    thread = threading.Thread(target=lambda: statuses.append(status_of_child(check)))
    thread.start()
    thread.join()
    assert statuses == [0]


def test_dataloader_workers_run_operators_and_their_gradients():
    graph = nh.Graph.from_edges(*EDGES)

    def gradient(scales):
        x = torch.tensor(X, requires_grad=True)
        nh.spmm(graph, x * scales[0]).square().sum().backward()
        return x.grad

    options = {"dataset": [1.0, 2.0, 3.0], "collate_fn": gradient}
    expected = list(torch.utils.data.DataLoader(**options))
    forked = torch.utils.data.DataLoader(
        **options, num_workers=2, multiprocessing_context="fork", timeout=30
    )
    assert all(torch.equal(*pair) for pair in zip(forked, expected, strict=True))
