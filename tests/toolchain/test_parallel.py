import os
import threading
import time

import pytest

from nfc_tools.errors import NfcError
from nfc_tools.toolchain import memory
from nfc_tools.toolchain.parallel import in_processes, in_threads


def square_or_crash(number):
    if number % 7 == 3:
        os._exit(1)
    return number * number


def test_an_item_that_kills_its_worker_costs_only_itself():
    results = in_processes(square_or_crash, range(20), jobs=2, crashed=str)
    assert results == [str(n) if n % 7 == 3 else n * n for n in range(20)]


def test_an_exception_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        in_threads(lambda number: 1 / number, [1, 0, 2], jobs=2)


def test_jobs_stay_within_memory(monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: 10)
    budget, lock, running, peaks = memory.MemoryBudget(), threading.Lock(), [], []

    def job(size):
        with budget.claim(size):
            with lock:
                running.append(size)
                peaks.append(list(running))
            time.sleep(0.01)
            with lock:
                running.remove(size)

    in_threads(job, [4, 4, 4, 50, 4, 7], jobs=6)
    assert len(peaks) == 6
    assert all(sum(sizes) <= 10 or sizes == [50] for sizes in peaks)


def test_workers_inherit_their_work_and_leave_nothing_behind():
    lock = threading.Lock()
    before = os.listdir("/proc/self/fd")
    results = in_processes(lambda size: (lock.locked(), b"x" * size), [10**6, 0, 5], jobs=2)
    assert results == [(False, b"x" * size) for size in (10**6, 0, 5)]
    assert os.listdir("/proc/self/fd") == before


def test_a_failure_in_one_worker_stops_the_others():
    with pytest.raises(ZeroDivisionError) as failure:
        in_processes(lambda seconds: time.sleep(seconds) or 1 / seconds, [3600, 0], jobs=2)
    assert "test_parallel.py" in failure.value.__notes__[0]


def test_a_killed_worker_is_no_result():
    with pytest.raises(NfcError, match="killed"):
        in_processes(square_or_crash, range(5), jobs=2)
