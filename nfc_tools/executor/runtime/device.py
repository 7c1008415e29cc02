"""The state of the stand-in device, and what it does with a launch."""

import math
import threading
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import NoReturn

from nfc_tools.executor.messages import Ending, Image, Launched, Lines, Shape, Start
from nfc_tools.executor.runtime import system
from nfc_tools.executor.runtime.channel import Channel
from nfc_tools.executor.runtime.engine import Engine
from nfc_tools.executor.runtime.explain import Explainer
from nfc_tools.executor.runtime.limits import Limits
from nfc_tools.executor.runtime.memory import Memory
from nfc_tools.executor.runtime.modules import Kernel, Module, Translator
from nfc_tools.executor.runtime.overlaps import Overlaps
from nfc_tools.executor.runtime.services import Services
from nfc_tools.executor.runtime.status import Failure, Status
from nfc_tools.executor.runtime.supervisor import Supervisor
from nfc_tools.executor.runtime.timeline import Clock, Timeline
from nfc_tools.executor.runtime.traces import Trace, Traces
from nfc_tools.executor.translate.unit import Mode
from nfc_tools.report.finding import Finding, Note


@dataclass
class HostThread:
    last_error: int = 0
    # What `<<<...>>>` has pushed: the shape and the stream. And where it last stood.
    configurations: list[tuple[Shape, int]] = field(default_factory=list)
    launch_trace: Trace = ()


@dataclass
class Event:
    flags: int
    # When it was last recorded, and the work that it then stood after.
    moment: float | None = None
    known: Clock = field(default_factory=dict)


class Device:
    # The library that is being loaded or called.
    image: Image

    def __init__(self, start: Start, channel: Channel, traces: Traces) -> None:
        self.options, self.channel, self.traces = start.options, channel, traces
        self.memory = Memory(self.options.is_checked)
        mode = Mode(self.options.is_checked, self.options.counts_lines)
        self.translator = Translator(mode, start.cache)
        self.services = Services(self.memory, self.options.is_checked)
        # By the addresses that host code knows them by.
        self.modules: dict[int, Module] = {}
        self.kernels: dict[int, Kernel] = {}
        self.symbols: dict[int, tuple[Module, str, int]] = {}
        # The module of each library that was built for device linking.
        self.linked: dict[str, Module] = {}
        self.timeline = Timeline()
        self.overlaps = Overlaps(self)
        self.events: dict[int, Event] = {}
        self.limits = Limits(self.translator, channel)
        # Those of cudaDeviceSetLimit.
        self.capacities = {0: 1024, 1: 1 << 20, 2: 8 << 20}
        # After a kernel has failed, every call fails until the device is reset.
        self.sticky_error = 0
        # Held throughout each call of the runtime.
        self.lock = threading.RLock()
        self._threads: dict[int, HostThread] = defaultdict(HostThread)
        self._launches = 0
        self._handles = 0x1000

    @cached_property
    def engine(self) -> Engine:
        return Engine(self.options, self.memory, self.translator)

    @property
    def thread(self) -> HostThread:
        return self._threads[threading.get_ident()]

    def new_handle(self) -> int:
        self._handles += 16
        return self._handles

    def refuse(self, what: str) -> NoReturn:
        self.channel.refuse(what, self.traces.here())

    def fault(
        self, rule: str, message: str, advice: str = "", notes: tuple[Note, ...] = ()
    ) -> None:
        """A finding in host code, at the runtime call under way."""
        self.channel.report(Finding(*self.traces.here(), rule, "error", message, advice, notes))

    def warn(self, rule: str, message: str, notes: tuple[Note, ...] = ()) -> None:
        self.channel.report(Finding(*self.traces.here(), rule, "warning", message, "", notes))

    def reject(self, message: str) -> NoReturn:
        """The call fails as CUDA's would. A program may expect that, so it is only a warning."""
        message += ", and fails with cudaErrorInvalidValue"
        self.warn("out-of-bounds", message)
        raise Failure(Status.INVALID_VALUE)

    def reject_launch(self, message: str) -> None:
        """The call under way comes from nvcc's stub, whose place is the kernel's own."""
        place = self.traces.place(self.thread.launch_trace) or self.traces.here()
        self.channel.report(Finding(*place, "invalid-launch", "error", message))

    def launch(
        self, kernel: Kernel, shape: Shape, arguments: int, stream: int, is_cooperative: bool
    ) -> None:
        if self._launches == self.options.max_launches:
            self.channel.end(Ending("limit"))
        if problem := self.limits.problem(kernel, shape, is_cooperative):
            status, what = problem
            self.reject_launch(f"{kernel.name} is launched with {what}")
            raise Failure(status)
        if math.prod(shape.grid) >> 32:
            self.refuse("a grid of 2^32 blocks or more")
        if kernel.directive("reqnctapercluster"):
            self.refuse("clusters of blocks")
        self._launches += 1
        self.channel.send(Launched())
        parameters, facts = _packed(kernel, arguments), self.translator.code_of(kernel).facts
        trace = self.thread.launch_trace or self.traces.take()
        explainer = Explainer(
            kernel, facts, shape, parameters, self.memory, self.traces, self.timeline, trace
        )
        supervisor = Supervisor(explainer, self.services, self.channel)
        with self.overlaps.work(stream, kernel.name, trace) as order:
            order.work.author = explainer.author
            ran = self.engine.run(
                kernel, shape, parameters, is_cooperative, order, supervisor.handle
            )
            if self.options.is_checked and not facts.addresses_host and not supervisor.error:
                words = memoryview(parameters[: len(parameters) // 8 * 8]).cast("Q")
                symbols = (kernel.module.variable(name).base for name in facts.symbols)
                self.overlaps.guard_arguments(order.work, [*words, *symbols])
        supervisor.finish()
        self.sticky_error = supervisor.error
        # No later call can wait, and nothing is left running.
        if self.sticky_error:
            self.overlaps.wait_for()
        if fresh := {index for index, flag in enumerate(ran) if flag} - kernel.lines_run:
            kernel.lines_run |= fresh
            self.channel.send(Lines(kernel.module.by_file([facts.lines[n] for n in fresh]), True))


def _packed(kernel: Kernel, arguments: int) -> bytes:
    layout, size = kernel.parameters
    parameters = bytearray(size)
    for index, (offset, length) in enumerate(layout):
        parameters[offset : offset + length] = system.read(
            system.word(arguments + 8 * index), length
        )
    return bytes(parameters)
