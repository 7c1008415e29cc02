"""Turning a crash of the user's code into a finding at the line that crashed."""

import ctypes
import signal
from collections.abc import Callable

from nfc_tools.executor.messages import Ending
from nfc_tools.executor.runtime import system
from nfc_tools.executor.runtime.channel import Channel
from nfc_tools.executor.runtime.memory import Memory
from nfc_tools.executor.runtime.objects import buffer_at
from nfc_tools.executor.runtime.system import libc
from nfc_tools.executor.runtime.traces import Traces
from nfc_tools.report.finding import Finding

_SIGNALS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT)
_SA_SIGINFO, _SA_ONSTACK, _SA_RESETHAND = 4, 0x0800_0000, 0x8000_0000
_STACK = 1 << 20
_SECONDS_TO_EXPLAIN = 20


class Crashes:
    def __init__(
        self, channel: Channel, traces: Traces, memory: Callable[[], Memory | None]
    ) -> None:
        self._channel, self._traces, self._memory = channel, traces, memory
        self._handler = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_uint64)(self._explain)

    def catch(self) -> None:
        # Its first use loads a library, which a crashed process may be unable to do.
        self._traces.take()
        libc.sigaltstack(system.words([system.reserve(_STACK), 0, _STACK]), None)
        handler = ctypes.cast(self._handler, ctypes.c_void_p).value or 0
        action = system.words([handler, *[0] * 16, _SA_SIGINFO | _SA_ONSTACK | _SA_RESETHAND, 0])
        for number in _SIGNALS:
            libc.sigaction(number, action, None)

    def _explain(self, number: int, information: int) -> None:
        # If a broken heap makes this hang or crash again, the parent still reports the signal.
        signal.alarm(_SECONDS_TO_EXPLAIN)
        place, memory = self._traces.here(), self._memory()
        is_access = number in (signal.SIGSEGV, signal.SIGBUS)
        target = memory and is_access and buffer_at(memory, system.word(information + 16))
        finding = Finding(
            *place, "crash", "error", f"the program crashed: {signal.strsignal(number)}"
        )
        if target:
            rule, reason = "out-of-bounds", f"has {target.size:,} bytes"
            if target.is_freed:
                rule, reason = "use-after-free", "has been freed"
            elif 0 <= target.offset < target.size:
                rule, reason = "crash", "is device memory; host code must copy it first"
            message = f"the program crashed on touching {target}, which {reason}"
            finding = Finding(*place, rule, "error", message, notes=target.notes(self._traces))
        self._channel.report(finding)
        self._channel.end(Ending("fault"))
