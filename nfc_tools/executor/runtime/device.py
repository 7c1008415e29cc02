"""The state of the stand-in device, and what it does with a launch."""

import math
import threading
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import NoReturn

from nfc_tools.executor import model
from nfc_tools.executor.messages import Ending, Image, Launched, Lines, Shape, Start
from nfc_tools.executor.runtime import system
from nfc_tools.executor.runtime.channel import Channel
from nfc_tools.executor.runtime.engine import Engine
from nfc_tools.executor.runtime.explain import Explainer
from nfc_tools.executor.runtime.memory import Memory
from nfc_tools.executor.runtime.modules import Kernel, Module, Translator
from nfc_tools.executor.runtime.services import Services
from nfc_tools.executor.runtime.status import Failure, Status
from nfc_tools.executor.runtime.supervisor import Supervisor
from nfc_tools.executor.runtime.traces import Trace, Traces
from nfc_tools.executor.translate.unit import Facts, Mode
from nfc_tools.report.finding import Finding, Note


@dataclass
class HostThread:
    last_error: int = 0
    # What `<<<...>>>` has pushed: the shape and the stream. And where it last stood.
    configurations: list[tuple[Shape, int]] = field(default_factory=list)
    launch_trace: Trace = ()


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
        self.streams: dict[int, tuple[int, int]] = {}
        self.events: dict[int, tuple[int, float | None]] = {}
        self.limits = {0: 1024, 1: 1 << 20, 2: 8 << 20}
        # After a kernel has failed, every call fails until the device is reset.
        self.sticky_error = 0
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

    def reject_launch(self, message: str) -> None:
        """The call under way comes from nvcc's stub, whose place is the kernel's own."""
        place = self.traces.place(self.thread.launch_trace) or self.traces.here()
        self.channel.report(Finding(*place, "invalid-launch", "error", message))

    def facts(self, kernel: Kernel) -> Facts:
        return self.translator.code_of(kernel).facts

    def dynamic_shared_limit(self, kernel: Kernel) -> int:
        if kernel.dynamic_shared_limit is None:
            return model.SHARED_BY_DEFAULT - self.facts(kernel).static_shared
        return kernel.dynamic_shared_limit

    def launch(self, kernel: Kernel, shape: Shape, arguments: int, is_cooperative: bool) -> None:
        if self._launches == self.options.max_launches:
            self.channel.end(Ending("limit"))
        if problem := self._launch_problem(kernel, shape, is_cooperative):
            status, what = problem
            self.reject_launch(f"{kernel.name} is launched with {what}")
            raise Failure(status)
        self._launches += 1
        self.channel.send(Launched())
        layout, size = kernel.parameters
        parameters = bytearray(size)
        for index, (offset, length) in enumerate(layout):
            value = system.read(system.word(arguments + 8 * index), length)
            parameters[offset : offset + length] = value
        facts = self.facts(kernel)
        explainer = Explainer(kernel, facts, shape, bytes(parameters), self.memory, self.traces)
        supervisor = Supervisor(explainer, self.services, self.channel)
        ran = self.engine.run(
            kernel,
            shape,
            bytes(parameters),
            is_cooperative,
            supervisor.handle,
        )
        supervisor.finish()
        self.sticky_error = supervisor.error
        if fresh := {index for index, flag in enumerate(ran) if flag} - kernel.lines_run:
            kernel.lines_run |= fresh
            self.channel.send(Lines(kernel.module.by_file([facts.lines[n] for n in fresh]), True))

    def _launch_problem(
        self, kernel: Kernel, shape: Shape, is_cooperative: bool
    ) -> tuple[Status, str] | None:
        limits = (
            ("grid", shape.grid, model.GRID_LIMITS),
            ("block", shape.block, model.BLOCK_LIMITS),
        )
        for name, extents, highest in limits:
            for axis, extent, limit in zip("xyz", extents, highest, strict=True):
                if not 1 <= extent <= limit:
                    what = f"{name}.{axis} = {extent:,}, which must be from 1 to {limit:,}"
                    return Status.INVALID_CONFIGURATION, what
        threads, blocks = math.prod(shape.block), math.prod(shape.grid)
        if threads > model.THREADS_PER_BLOCK:
            what = f"{threads:,} threads a block, where the most is {model.THREADS_PER_BLOCK:,}"
            return Status.INVALID_CONFIGURATION, what
        if threads > (bound := thread_limit(kernel)):
            return Status.INVALID_VALUE, f"{threads:,} threads, past its __launch_bounds__({bound})"
        if shape.shared > (limit := self.dynamic_shared_limit(kernel)):
            what = f"{shape.shared:,} bytes of dynamic shared memory, where it may have {limit:,}"
            return Status.INVALID_VALUE, f"{what}; cudaFuncSetAttribute can allow more"
        shared = self.facts(kernel).static_shared + shape.shared
        room = model.MULTIPROCESSORS * model.resident_blocks(self.image.arch, threads, shared)
        if is_cooperative and blocks > room:
            return Status.COOPERATIVE_TOO_LARGE, f"{blocks:,} blocks together, where {room:,} fit"
        if blocks >> 32 or kernel.directive("reqnctapercluster"):
            self.refuse("a grid of 2^32 blocks or more" if blocks >> 32 else "clusters of blocks")
        return None


def thread_limit(kernel: Kernel) -> int:
    bounds = kernel.directive("maxntid") or kernel.directive("reqntid")
    return math.prod(bounds or (model.THREADS_PER_BLOCK,))
