import multiprocessing
import os
from functools import partial
from pathlib import Path

from gnnzoo import parallel


def note_number(barrier, number):
    Path(f"worker-{number}").write_text(str(os.getpid()))
    barrier.wait(60)


def test_each_worker_starts_with_a_number_of_its_own():
    on_start = partial(note_number, multiprocessing.get_context("spawn").Barrier(3))
    with parallel.process_pool(3, runs_torch=False, on_start=on_start) as pool:
        assert list(pool.map(abs, [-1, -2, -3])) == [1, 2, 3]
    assert len({Path(f"worker-{number}").read_text() for number in range(3)}) == 3


def test_windows_gets_no_more_workers_than_it_allows(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(parallel, "sys", type("Windows", (), {"platform": "win32"}))
        with parallel.process_pool(128, runs_torch=False) as pool:  # none starts without work
            assert pool._max_workers == 61
