"""The one layer of parallelism: a job for each item, with a progress bar."""

import signal
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from nfc_tools.errors import NfcError
from nfc_tools.report.progress import ProgressBar
from nfc_tools.toolchain import process

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

Item = TypeVar("Item")
Result = TypeVar("Result")

_POLL_SECONDS = 0.2


def in_threads(
    work: Callable[[Item], Result], items: Sequence[Item], *, jobs: int, label: str = ""
) -> list[Result]:
    """`work(item)` for each item, in order. For work that mostly waits for another program."""
    if not items:
        return []
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(min(jobs, len(items))) as pool, ProgressBar(label, len(items)) as bar:
        try:
            return [done.result() for done in _finished(pool, work, items, bar)]
        except BaseException:
            process.cancel_all()
            pool.shutdown(cancel_futures=True)
            process.resume()
            raise


def in_processes(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    *,
    jobs: int,
    label: str = "",
    crashed: Callable[[Item], Result] | None = None,
) -> list[Result]:
    """`work(item)` for each item, in order, in worker processes. All three must pickle.

    With `crashed`, an item that kills its worker gives `crashed(item)`, and the others still run.
    Without it, a single item or a single job runs in this process, which is quicker.
    """
    if not items or (crashed is None and min(jobs, len(items)) == 1):
        return in_threads(work, items, jobs=1, label=label)
    from concurrent.futures.process import BrokenProcessPool

    results: dict[int, Result] = {}
    with ProgressBar(label, len(items)) as bar:

        def attempt(indices: list[int], workers: int) -> list[int]:
            outcomes = _in_pool(work, [items[index] for index in indices], workers, bar)
            for index, done in zip(indices, outcomes, strict=True):
                if not isinstance(done.exception(), BrokenProcessPool):
                    results[index] = done.result()
            return [index for index in indices if index not in results]

        lost = attempt(list(range(len(items))), jobs)
        while lost:
            if crashed is None:
                raise NfcError("a worker process was killed; if memory is short, lower --jobs")
            # One crash loses all unfinished work. Items start in order, so the culprit is among
            # the first that were lost, and running those alone finds it.
            for index in lost[:jobs]:
                if attempt([index], 1):
                    results[index] = crashed(items[index])
            lost = attempt(lost[jobs:], jobs) if lost[jobs:] else []
    return [results[index] for index in range(len(items))]


def _in_pool(
    work: Callable[[Item], Result], items: Sequence[Item], jobs: int, bar: ProgressBar
) -> "list[Future[Result]]":
    import multiprocessing
    import sys
    from concurrent.futures import ProcessPoolExecutor

    # A forked worker starts at once, with all that its parent has imported.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else None)
    with ProcessPoolExecutor(min(jobs, len(items)), context, initializer=_start_worker) as pool:
        try:
            return _finished(pool, work, items, bar)
        except BaseException:
            for worker in multiprocessing.active_children():
                worker.terminate()
            pool.shutdown(cancel_futures=True)
            raise


def _start_worker() -> None:
    """Ctrl-C is the parent's business, and the parent then terminates its workers."""

    def stop(number: int, frame: object) -> None:
        process.cancel_all()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, stop)


def _finished(
    pool: "Executor", work: Callable[[Item], Result], items: Sequence[Item], bar: ProgressBar
) -> "list[Future[Result]]":
    from concurrent.futures import BrokenExecutor, Future
    from queue import Empty, SimpleQueue

    ended: SimpleQueue[Future[Result]] = SimpleQueue()
    futures = []
    for item in items:
        try:
            future = pool.submit(work, item)
        except BrokenExecutor as error:
            future = Future()
            future.set_exception(error)
        future.add_done_callback(ended.put)
        futures.append(future)
    waiting = len(futures)
    while waiting:
        try:
            done = ended.get(timeout=_POLL_SECONDS)
        except Empty:
            bar.advance(0)
            continue
        waiting -= 1
        if not isinstance(done.exception(), BrokenExecutor):
            done.result()
            bar.advance()
    return futures
