"""Turning a crash of the user's code into a finding at the line that crashed."""

import ctypes
import signal
from collections.abc import Callable
from typing import TYPE_CHECKING

from nfc_tools.executor.messages import Ending
from nfc_tools.executor.runtime import system
from nfc_tools.executor.runtime.channel import Channel
from nfc_tools.executor.runtime.objects import buffer_at
from nfc_tools.executor.runtime.system import libc
from nfc_tools.executor.runtime.traces import Traces
from nfc_tools.report.finding import Finding

if TYPE_CHECKING:
    from nfc_tools.executor.runtime.device import Device

_SIGNALS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT)
_SA_SIGINFO, _SA_ONSTACK = 4, 0x0800_0000
_STACK = 1 << 20
_SECONDS_TO_EXPLAIN = 20


class Crashes:
    def __init__(
        self, channel: Channel, traces: Traces, device: Callable[[], "Device | None"]
    ) -> None:
        self._channel, self._traces, self._device = channel, traces, device
        self._handler = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_uint64)(self._explain)

    def catch(self) -> None:
        # Its first use loads a library, which a crashed process may be unable to do.
        self._traces.take()
        libc.sigaltstack(system.words([system.reserve(_STACK), 0, _STACK]), None)
        handler = ctypes.cast(self._handler, ctypes.c_void_p).value or 0
        action = system.words([handler, *[0] * 16, _SA_SIGINFO | _SA_ONSTACK, 0])
        for number in _SIGNALS:
            libc.sigaction(number, action, None)

    def _explain(self, number: int, information: int) -> None:
        is_access = number in (signal.SIGSEGV, signal.SIGBUS)
        device, address = self._device(), system.word(information + 16)
        if device and number == signal.SIGSEGV:
            with device.lock:
                if device.overlaps.excuses(address):
                    return
        # If a broken heap makes this hang or crash again, the parent still reports the signal.
        signal.alarm(_SECONDS_TO_EXPLAIN)
        place = self._traces.here()
        target = device and is_access and buffer_at(device.memory, address)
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
