"""Races between one launch or copy and another, and between either and the host."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from nfc_tools.executor.device import transfers
from nfc_tools.executor.device.state import Worker
from nfc_tools.executor.runtime.guards import Guards, whole_pages
from nfc_tools.executor.runtime.objects import buffer_at
from nfc_tools.executor.runtime.rivals import deed_of, other_work
from nfc_tools.executor.runtime.timeline import Clock, Order, Work
from nfc_tools.executor.runtime.traces import Trace
from nfc_tools.report.finding import Note

if TYPE_CHECKING:
    from nfc_tools.executor.runtime.device import Device


class Overlaps:
    def __init__(self, device: "Device") -> None:
        self._device = device
        self._guards = Guards()

    @contextmanager
    def work(self, stream: int, name: str, trace: Trace) -> Iterator[Order]:
        timeline = self._device.timeline
        if self._device.engine.is_short_of_times:
            self.wait_for()
            self._device.engine.restart_times()
        order = timeline.begin(timeline.stream(stream), name, trace)
        with self._guards.lifted():
            yield order

    def wait_for(self, clock: Clock | None = None) -> None:
        """The host waits for this work, or for all."""
        self._device.timeline.wait_for(clock)
        self._guards.drop(lambda guard: self._device.timeline.is_complete(guard.work))

    def wait_for_stream(self, stream: int) -> None:
        timeline = self._device.timeline
        self.wait_for(timeline.reach(timeline.stream(stream)))

    def transfer(
        self, order: Order, address: int, width: int, pitch: int, rows: int, *, writes: bool
    ) -> None:
        """One side of a copy, whose bounds have been checked."""
        device = self._device
        buffer = device.memory.near(address)
        if buffer is None or not device.options.is_checked:
            return
        if device.timeline.can_overlap:
            span = struct.pack("5Q", address, width, pitch, rows, writes)
            device.engine.record(span, order, self._report_transfer)
        if buffer.can_be_guarded:
            for part in whole_pages(buffer, address, address + width):
                self._guards.add(buffer, part, order.work, writes)

    def guard_arguments(self, work: Work, addresses: list[int]) -> None:
        """After a launch that was given these, any of which may be a pointer."""
        device = self._device
        for address in dict.fromkeys(addresses):
            buffer = device.memory.near(address)
            if buffer and buffer.can_be_guarded and buffer.holds(address, 1):
                for part in whole_pages(buffer, address, buffer.base + buffer.size):
                    cells = buffer.region.records + (part.start - buffer.base) // 4 * 8
                    if coverage := device.engine.coverage_of(cells, -(-len(part) // 4), work.start):
                        self._guards.add(buffer, part, work, coverage == transfers.ALL_WRITTEN)

    def excuses(self, address: int) -> bool:
        """Whether a trapped touch by the host can be tried again. If it raced, it is reported."""
        device = self._device
        target = buffer_at(device.memory, address)
        if not (target and target.allocation and target.allocation.can_be_guarded):
            return False
        if guard := self._guards.at(address):
            self._guards.drop(lambda each: each.buffer is guard.buffer)
            verb, doing = ("touches", "writing") if guard.is_written else ("writes", "reading")
            message = f"host code {verb} {target}, which {guard.work.name} may still be {doing}"
            advice = "wait first, as with cudaStreamSynchronize or cudaDeviceSynchronize"
            place = device.traces.place(guard.work.trace) or device.traces.fallback
            device.fault("data-race", message, advice, (Note(*place, "it was started here"),))
        # With no guard, another thread has just lifted it.
        return guard is not None or 0 <= target.offset < target.size

    def _report_transfer(self, worker: Worker) -> bool:
        device = self._device
        rival = other_work(worker, device.timeline, device.traces)
        target = buffer_at(device.memory, worker.details[2])
        message = f"this call {deed_of(worker.answer)} {target}, in a race with {rival.words}"
        device.fault("data-race", message, rival.advice, rival.notes)
        return True
