"""From the faults that native code reports to findings that people can act on."""

import struct

from nfc_tools.executor.device import access, events, state
from nfc_tools.executor.device.ordering import block_of
from nfc_tools.executor.device.state import Thread, Worker
from nfc_tools.executor.messages import Place, Shape
from nfc_tools.executor.runtime.memory import Memory
from nfc_tools.executor.runtime.modules import Kernel
from nfc_tools.executor.runtime.objects import Target, buffer_at, variable_at
from nfc_tools.executor.runtime.rivals import Rival, access_of, deed_of, other_work
from nfc_tools.executor.runtime.timeline import Timeline
from nfc_tools.executor.runtime.traces import Trace, Traces
from nfc_tools.executor.translate.unit import Facts
from nfc_tools.report.finding import Finding, Note, Severity

_USES = {
    access.USED_IN_BRANCH: "branches on",
    access.USED_AS_ADDRESS: "makes an address from",
    access.USED_IN_STORE: "stores",
    access.USED_IN_ATOMIC: "atomically updates",
    access.USED_IN_VECTOR: "stores a vector that holds",
    access.USED_IN_PRINT: "prints",
}
_STOPS = {
    events.HANG: (
        "hang",
        "is still in this loop after {steps:,} steps in which no block finished",
        "if the kernel does need so long, raise the setting `test.step-limit`",
    ),
    events.DEADLOCK: (
        "barrier-divergence",
        "waits for ever at this barrier, since the threads it needs wait elsewhere or have exited",
        "every thread that a barrier counts must reach it",
    ),
    events.STACK_OVERFLOW: ("out-of-bounds", "overflows its stack", "limit the recursion"),
    events.BAD_CALL: (
        "out-of-bounds",
        "calls through a pointer that holds no device function of this type",
        "take the function's address in device code",
    ),
    events.TRAP: (
        "trap",
        "reaches a trap",
        "grid.sync() traps unless the kernel is started by cudaLaunchCooperativeKernel",
    ),
}


def coordinates(index: int, extents: tuple[int, int, int]) -> str:
    x, y, z = extents
    numbers = (index % x, index // x % y, index // x // y)
    return str(numbers[0]) if y == z == 1 else str(numbers if z > 1 else numbers[:2])


class Explainer:
    def __init__(
        self,
        kernel: Kernel,
        facts: Facts,
        shape: Shape,
        parameters: bytes,
        memory: Memory,
        traces: Traces,
        timeline: Timeline,
        launch: Trace,
    ) -> None:
        self._kernel, self.facts, self._shape = kernel, facts, shape
        self._parameters, self._memory, self._traces = parameters, memory, traces
        self._timeline, self._launch = timeline, launch
        self._has_split_barrier = False

    def place(self, site: int) -> Place:
        """In a library's own kernel, the user's part is the call that launched it."""
        launch = self._is_librarys(site) and self._traces.place(self._launch)
        return launch or self._kernel.module.place(self.facts.sites[site])

    def _is_librarys(self, site: int) -> bool:
        return self.facts.sites[site].file not in self._kernel.module.source.user_files

    def waits_for_host(self, thread: Thread) -> bool:
        watched = self._memory.near(thread.polled)
        return watched is not None and watched.kind in ("pinned", "registered")

    def finding(self, worker: Worker) -> Finding | None:
        """None where a closer look shows no fault."""
        event, thread = worker.event, worker.culprit
        site, second, third, fourth = (worker.details[index] for index in range(4))
        match event:
            case events.BAD_ADDRESS | events.MISALIGNED:
                return self._bad_access(thread, site, third, fourth, event == events.MISALIGNED)
            case events.RACE | events.SAME_VALUE:
                return self._race(worker, site, third, fourth)
            case events.UNDEFINED:
                return self.undefined(thread, site, second)
            case events.NOT_A_MEMBER:
                what = f"is not in the mask {third:#010x} that it gives this warp operation"
                return self.at(thread, site, "warp-mask", what, "a mask must name every caller")
            case events.PARTIAL_WARP:
                what = f"runs a matrix instruction with only the lanes {third:#010x} of its warp"
                return self.at(thread, site, "warp-mask", what, "all 32 lanes must take part")
            case events.MASK_UNMET | events.LEFT_WARP:
                return self._absent_lane(thread, site, second, third, fourth, event)
            case events.LEFT_BLOCK | events.SPLIT_BARRIER:
                return self._absent_thread(thread, site, second, third, bool(fourth), event)
        rule, what, advice = _STOPS[event]
        return self.at(thread, site, rule, what.format(steps=worker.step_limit), advice)

    def at(
        self,
        thread: Thread,
        site: int,
        rule: str,
        what: str,
        advice: str = "",
        notes: tuple[Note, ...] = (),
        severity: Severity = "error",
    ) -> Finding:
        who = self._who(thread.index, thread.block.serial)
        message = f"in {self._kernel.name}, {who} {what}"
        return Finding(*self.place(site), rule, severity, message, advice, notes)

    def _thread(self, index: int) -> str:
        return f"thread {coordinates(index, self._shape.block)}"

    def _who(self, index: int, block: int) -> str:
        return f"{self._thread(index)} of block {coordinates(block, self._shape.grid)}"

    def _target(self, address: int) -> Target | None:
        if variable := variable_at(self.facts, address, self._shape.shared):
            return variable
        buffer = self._memory.near(address)
        for number, (offset, size) in enumerate(self._kernel.parameters[0]):
            value = struct.unpack_from("Q", self._parameters, offset)[0] if size == 8 else 0
            if buffer and self._memory.near(value) is buffer:
                label = "" if buffer.name else self._kernel.parameter_labels[number]
                return buffer_at(self._memory, address, label)
        return buffer_at(self._memory, address)

    def _bad_access(
        self, thread: Thread, site: int, address: int, how: int, is_misaligned: bool
    ) -> Finding:
        width = how >> state.WIDTH_SHIFT
        verb = "updates" if how & state.UPDATES else "writes" if how & state.WRITE else "reads"
        verb = verb if how >> state.SIZE_SHIFT & 15 else "accesses"
        deed = f"{verb} {width} byte{'s' * (width > 1)} at"
        target = self._target(address)
        if target is None:
            what = f"{deed} {_wild(address)}"
            advice = "a kernel can use only device, managed and pinned memory"
            return self.at(thread, site, "out-of-bounds", what, advice)
        notes = target.notes(self._traces)
        if target.is_freed:
            what = f"{deed} {target}, which has been freed"
            return self.at(thread, site, "use-after-free", what, "", notes)
        if is_misaligned:
            what = (
                f"{deed} {target}, an address that is {address % width} past a multiple of {width}"
            )
            advice = "use the wide access only where the pointer and the offset are both aligned"
            return self.at(thread, site, "misaligned-access", what, advice, notes)
        what = f"{deed} {target}, which has {target.size:,} bytes"
        return self.at(thread, site, "out-of-bounds", what, "", notes)

    def author(self, record: int, block: int) -> tuple[Place, str]:
        """The line and the thread that made an access record."""
        site, index = record >> state.SITE_SHIFT, record >> state.THREAD_SHIFT
        return self.place(site % state.SITES), self._who(index % 1024, block)

    def _race(self, worker: Worker, site: int, address: int, old: int) -> Finding | None:
        thread, target = worker.culprit, self._target(address)
        if old < worker.start:
            words, notes, advice, work = other_work(worker, self._timeline, self._traces)
            # Flags are not followed from one launch to another.
            if work and work.has_signalled and self.facts.is_order_sensitive:
                return None
        else:
            words, notes, advice, _ = self._other_thread(thread, old, block_of(worker, old))
            # CUB works in place by taking a relaxed flag to mean that a tile has been read.
            is_reuse = not old & state.WRITE and block_of(worker, old) != thread.block.serial
            if is_reuse and self._is_librarys(site) and self.facts.is_order_sensitive:
                return None
        if worker.event == events.SAME_VALUE:
            what = f"stores to {target} the same value as {words}, with nothing to order the two"
            advice = "this is harmless on today's GPUs; let one thread store, or use an atomic"
            return self.at(thread, site, "same-value-store", what, advice, notes, "warning")
        what = f"{deed_of(worker.answer)} {target}, in a race with {words}"
        return self.at(thread, site, "data-race", what, advice, notes)

    def _other_thread(self, thread: Thread, record: int, block: int) -> Rival:
        place, who = self.author(record, block)
        if block != thread.block.serial:
            advice = "between blocks, use atomics, a fence and a flag, or another launch"
        elif (record >> state.THREAD_SHIFT) % 1024 // 32 == thread.index // 32:
            advice = "put __syncthreads() or __syncwarp() between them; shuffles order no memory"
        else:
            advice = "put __syncthreads() between them"
        words = f"the {access_of(record)} by {who}"
        return Rival(words, (Note(*place, words),), advice)

    def undefined(self, thread: Thread, site: int, use: int) -> Finding | None:
        # One unset word of a vector may be a struct's padding.
        severity: Severity = "warning" if use == access.USED_IN_VECTOR else "error"
        origin, address = thread.origin_site, thread.origin_address
        # A library's kernel may do what it likes with the unused items of its own tiles.
        if self._is_librarys(site) and not (origin and self._memory.near(address)):
            return None
        if origin and not address:
            what = "uses a value that it shuffled from a lane which took no part"
            note = Note(*self.place(site), "the value is used here")
            advice = "keep the other lanes in the shuffle, with a neutral value"
            return self.at(thread, origin, "warp-mask", what, advice, (note,), severity)
        target = self._target(address) if origin else None
        if target is None:
            what = f"{_USES[use]} a value that comes from a variable which was never set"
            return self.at(thread, site, "uninitialized-read", what, severity=severity)
        notes = target.notes(self._traces)
        if self.place(origin)[:2] != self.place(site)[:2]:
            notes = (Note(*self.place(site), f"here it {_USES[use]} that value"), *notes)
        what = f"reads {target}, which was never set, and {_USES[use]} the value"
        return self.at(thread, origin, "uninitialized-read", what, "", notes, severity)

    def _has_skipped(self, last_access: int, site: int) -> bool:
        """Whether a thread that exited had gone past the site, rather than returned before it."""
        sites = self.facts.sites
        return last_access != 0 and sites[last_access].comes_after(sites[site])

    def _absent_lane(
        self, thread: Thread, site: int, other_site: int, index: int, mask: int, event: int
    ) -> Finding | None:
        if event == events.LEFT_WARP and not self._has_skipped(other_site, site):
            return None
        other = self._thread(index)
        what = (
            f"gives the mask {mask:#010x}, which names {other}, but that thread does not take part"
        )
        doing = "has gone on to here" if event == events.LEFT_WARP else "waits here"
        note = Note(*self.place(other_site), f"{other} {doing}")
        advice = "every lane in a mask must make the same call, with the same mask"
        return self.at(thread, site, "warp-mask", what, advice, (note,))

    def _absent_thread(
        self, thread: Thread, site: int, other_site: int, index: int, whole_warp: bool, event: int
    ) -> Finding:
        other = self._thread(index)
        notes: tuple[Note, ...] = ()
        severity: Severity = "error"
        if event == events.SPLIT_BARRIER:
            # Hardware takes any two barriers for one, so long as each warp is of one mind.
            severity, warp = ("warning", "another") if whole_warp else ("error", "the same")
            self._has_split_barrier = True
            what = f"waits at this barrier while {other}, of {warp} warp, waits at another"
            notes = (Note(*self.place(other_site), f"{other} waits here"),)
        elif self._has_skipped(other_site, site):
            what = f"waits at a barrier that {other} skips"
            notes = (Note(*self.place(other_site), f"{other} has gone on to here"),)
        else:
            what = f"waits at a barrier that {other} never reaches, having exited"
            # Hardware does not wait for a warp that has exited. But one that has met the others
            # at the wrong barrier has lost count, and has not just returned early.
            severity = "warning" if whole_warp and not self._has_split_barrier else "error"
        advice = "let every thread of the block reach the barrier, and guard the work around it"
        return self.at(thread, site, "barrier-divergence", what, advice, notes, severity)


def _wild(address: int) -> str:
    """Host addresses differ from run to run, and would make reports differ too."""
    if address < 1 << 24:
        return f"address {address:#x}, through a null pointer"
    if address >> 32 == state.SHARED_TAG >> 32:
        return "an address far outside any shared variable"
    return "an address that lies in no device buffer"
