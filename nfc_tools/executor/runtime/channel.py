"""The child's end of its pipes."""

import os
import pickle
import sys
import threading
from typing import BinaryIO, NoReturn

from nfc_tools.executor.messages import (
    CountRegisters,
    Ending,
    Notice,
    Place,
    Registers,
    Request,
    identity,
)
from nfc_tools.executor.runtime.system import libc
from nfc_tools.report.finding import Finding


class Channel:
    def __init__(self, requests: BinaryIO, notices: BinaryIO) -> None:
        self._requests = requests
        self._notices = notices
        self._lock = threading.RLock()
        self._reported: set[object] = set()

    def receive(self) -> Request | None:
        self._reported.clear()
        try:
            request: Request = pickle.load(self._requests)
        except EOFError:
            return None
        return request

    def count_registers(self, key: str) -> dict[str, int]:
        self.send(CountRegisters(key))
        answer: Registers = pickle.load(self._requests)
        return answer.counts

    def send(self, notice: Notice) -> None:
        with self._lock:
            pickle.dump(notice, self._notices)
            self._notices.flush()

    def report(self, finding: Finding) -> None:
        if identity(finding) not in self._reported:
            self._reported.add(identity(finding))
            self.send(finding)

    def end(self, ending: Ending) -> NoReturn:
        """Exit at once: an exception could not pass through the user's frames."""
        libc.fflush(None)
        self.send(ending)
        os._exit(0)

    def refuse(self, what: str, place: Place) -> NoReturn:
        message = f"line {place[1]}: the CPU executor does not support {what}"
        self.end(Ending("refused", message, place[0]))

    def fail(self) -> NoReturn:
        """For an exception of nfc's own, which must not pass for the user's fault."""
        import traceback

        if isinstance(sys.exception(), MemoryError):
            advice = "it needs much address space, so lift any `ulimit -v` or strict overcommit"
            self.end(Ending("refused", f"the CPU executor ran out of memory; {advice}"))
        self.end(
            Ending("refused", f"nfc itself failed; please report it\n{traceback.format_exc()}")
        )
