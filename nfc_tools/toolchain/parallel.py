"""The one layer of parallelism: a job for each item, with a progress bar."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from nfc_tools.report.progress import ProgressBar
from nfc_tools.toolchain import process

Item = TypeVar("Item")
Result = TypeVar("Result")

_POLL_SECONDS = 0.2


def in_threads(
    work: Callable[[Item], Result], items: Sequence[Item], *, jobs: int, label: str = ""
) -> list[Result]:
    """`work(item)` for each item, in order. For work that mostly waits for another program."""
    if not items or (len(items) == 1 and not ProgressBar.can_show(label)):
        return [work(item) for item in items]
    from concurrent.futures import Future, ThreadPoolExecutor
    from queue import Empty, SimpleQueue

    ended: SimpleQueue[Future[Result]] = SimpleQueue()
    with ThreadPoolExecutor(min(jobs, len(items))) as pool, ProgressBar(label, len(items)) as bar:
        try:
            futures = [pool.submit(work, item) for item in items]
            for future in futures:
                future.add_done_callback(ended.put)
            while not bar.is_full:
                try:
                    ended.get(timeout=_POLL_SECONDS).result()
                    bar.advance()
                except Empty:
                    bar.advance(0)
            return [future.result() for future in futures]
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
    """`work(item)` for each item, in order, in forked workers. The results must pickle.

    With `crashed`, an item that kills its worker gives `crashed(item)`, and the others still run.
    Without it, a single item or a single job runs in this process, which is quicker.
    """
    if not items or (crashed is None and min(jobs, len(items)) == 1):
        return in_threads(work, items, jobs=1, label=label)
    from nfc_tools.toolchain.workers import Workers

    with Workers(work, items, jobs, crashed) as workers, ProgressBar(label, len(items)) as bar:
        return workers.results(bar.advance)
