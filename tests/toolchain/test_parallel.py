import os
import threading
import time

import pytest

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
