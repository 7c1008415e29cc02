"""Forked workers, which inherit their work and send only results back.

`ProcessPoolExecutor` takes 30 ms to load and start, as long as linting a file, and loses all its
work in hand when one worker crashes.
"""

import os
import pickle
import selectors
import signal
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import BinaryIO, Generic, NamedTuple, NoReturn, Self, TypeVar

from nfc_tools.errors import NfcError
from nfc_tools.toolchain import process

Item = TypeVar("Item")
Result = TypeVar("Result")

_INDEX_BYTES = 8
_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_POLL_SECONDS = 0.2


class _Worker(NamedTuple):
    pid: int
    orders: BinaryIO
    replies: BinaryIO


class Workers(Generic[Item, Result]):
    """Entering starts the work, one item a worker, and `results` hands out the rest.

    With `crashed`, an item that kills its worker gives `crashed(item)`, and the others still run.
    """

    def __init__(
        self,
        work: Callable[[Item], Result],
        items: Sequence[Item],
        jobs: int,
        crashed: Callable[[Item], Result] | None = None,
    ) -> None:
        self._work, self._items, self._jobs, self._crashed = work, items, jobs, crashed
        self._waiting = iter(range(len(items)))
        self._workers: list[_Worker] = []
        self._busy = selectors.PollSelector()

    def __enter__(self) -> Self:
        for _ in range(self._jobs):
            self._hand_out(None)
        return self

    def __exit__(self, *_: object) -> None:
        for key in self._busy.get_map().values():
            os.kill(key.data[0].pid, signal.SIGTERM)
        for worker in list(self._workers):
            self._dismiss(worker)

    def results(self, progress: Callable[[int], None] = lambda _: None) -> list[Result]:
        """In the items' order. `progress` hears, every so often, how many more are done."""
        results: dict[int, Result] = {}
        while self._busy.get_map():
            ready = [key.data for key, _ in self._busy.select(_POLL_SECONDS)]
            results |= {index: self._reply(worker, index) for worker, index in ready}
            progress(len(ready))
        return [results[index] for index in range(len(self._items))]

    def _reply(self, worker: _Worker, index: int) -> Result:
        self._busy.unregister(worker.replies)
        result: Result
        try:
            result, error = pickle.load(worker.replies)
        except (EOFError, pickle.UnpicklingError):
            self._dismiss(worker)
            if self._crashed is None:
                advice = "if memory is short, lower --jobs"
                raise NfcError(f"a worker process was killed; {advice}") from None
            self._hand_out(None)
            return self._crashed(self._items[index])
        if error is not None:
            raise error
        self._hand_out(worker)
        return result

    def _hand_out(self, worker: _Worker | None) -> None:
        if (index := next(self._waiting, None)) is None:
            return
        worker = worker or self._fork()
        self._busy.register(worker.replies, selectors.EVENT_READ, (worker, index))
        # A worker that has died shows when its reply is read.
        with suppress(BrokenPipeError):
            worker.orders.write(index.to_bytes(_INDEX_BYTES))
        if index == len(self._items) - 1:
            # Each then ends as soon as it is done, and need not be waited for later.
            for each in self._workers:
                each.orders.close()

    def _fork(self) -> _Worker:
        (orders_out, orders_in), (replies_out, replies_in) = os.pipe(), os.pipe()
        # Until it has handlers of its own, a signal would unwind the worker into our callers.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _ENDING_SIGNALS)
        try:
            if (pid := os.fork()) == 0:
                self._serve(orders_out, replies_in, (orders_in, replies_out))
            os.close(orders_out)
            os.close(replies_in)
            ends = os.fdopen(orders_in, "wb", 0), os.fdopen(replies_out, "rb")
            self._workers.append(_Worker(pid, *ends))
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return self._workers[-1]

    def _serve(self, orders: int, replies: int, far_ends: tuple[int, int]) -> NoReturn:
        try:
            _take_signals()
            # A pipe tells that the parent is gone only if no worker holds the parent's end.
            for end in far_ends:
                os.close(end)
            for sibling in self._workers:
                sibling.orders.close()
                sibling.replies.close()
            with open(replies, "wb") as file:
                while order := os.read(orders, _INDEX_BYTES):
                    file.write(self._attempt(self._items[int.from_bytes(order)]))
                    file.flush()
        finally:
            os._exit(0)

    def _attempt(self, item: Item) -> bytes:
        try:
            return pickle.dumps((self._work(item), None))
        except Exception as error:
            # A traceback does not pickle.
            error.add_note("".join(traceback.format_tb(error.__traceback__)))
            return pickle.dumps((None, error))

    def _dismiss(self, worker: _Worker) -> None:
        self._workers.remove(worker)
        worker.orders.close()
        worker.replies.close()
        os.waitpid(worker.pid, 0)


def _take_signals() -> None:
    """Ctrl-C is the parent's business, and the parent then terminates its workers."""

    def stop(number: int, frame: object) -> None:
        process.cancel_all()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, stop)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _ENDING_SIGNALS)
