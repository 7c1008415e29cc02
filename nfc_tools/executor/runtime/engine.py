"""Running one launch to its end, and dealing with each event on the way."""

import ctypes
import math
import threading
import time
from collections.abc import Callable

from nfc_tools.executor.device import events, state
from nfc_tools.executor.device.state import CHUNK_SHIFT, CHUNKS, Block, Extent, Memo, Worker
from nfc_tools.executor.dialect.records import Array, size_of
from nfc_tools.executor.machine import Effort
from nfc_tools.executor.messages import Options, Shape
from nfc_tools.executor.runtime import system
from nfc_tools.executor.runtime.memory import Memory
from nfc_tools.executor.runtime.modules import Code, Kernel, Translator
from nfc_tools.executor.runtime.timeline import Order
from nfc_tools.executor.translate.unit import Facts, Named

_NATIVE = ctypes.CFUNCTYPE(*[ctypes.c_uint64] * 4)
_ONE_THREAD = Shape((1, 1, 1), (1, 1, 1))
_MOST_STREAMS = 1 << 28
# Several times what a large GPU can hold at once.
_MOST_RESIDENT_BLOCKS = 2048
_MOST_RESIDENT_THREADS = 1 << 17
_STACK_SPACE = 64 << 30
_HEAP = 8 << 30
_PARAMETER_SPACE = 32 << 10
_PATIENCE = 64
# Rough costs, which decide only when optimising and sharing out the work pay off.
_SECONDS_TO_OPTIMISE_ANYTHING = 0.1
_SECONDS_TO_OPTIMISE_AN_INSTRUCTION = 5e-4
_THREADS_WORTH_A_CORE = 1 << 13

# Deals with an event, and says whether the launch goes on.
Handler = Callable[[Worker], bool]


class Engine:
    def __init__(self, options: Options, memory: Memory, translator: Translator) -> None:
        self._options = options
        self._memory = memory
        self._translator = translator
        self._workers: list[Worker] = []
        self._busy_streams: set[int] = set()
        self._parameters = memory.allocate("constant", _PARAMETER_SPACE, name="the parameters")

    @property
    def is_short_of_times(self) -> bool:
        return bool(self._workers) and self._workers[0].chunks > CHUNKS // 2

    def restart_times(self) -> None:
        worker = self._workers[0]
        self._memory.forget_accesses()
        system.reserve(_MOST_RESIDENT_BLOCKS * state.BLOCK_STORAGE, at=worker.block_storage)
        worker.chunks = 0

    def coverage_of(self, cells: int, count: int, since: int) -> int:
        return self._native("coverage_of", cells, count, since)

    def record(self, span: bytes, order: Order, handle: Handler) -> None:
        """Check and record the accesses of a copy."""
        system.write(self._parameters.region.data, span)
        entry = self._translator.linker.native("record_span")
        code = Code(Facts(runs_blocks=True), entry, Effort.FULL)
        (worker,) = self._share_out(code.facts, _ONE_THREAD)
        self._configure(worker, code, _ONE_THREAD, order)
        event = self._native("launch", worker.address)
        while event != events.DONE and handle(worker):
            event = self._native("resume", worker.address)
        order.work.end = _next_time(worker)

    def _native(self, name: str, first: int, second: int = 0, third: int = 0) -> int:
        return int(_NATIVE(self._translator.linker.native(name))(first, second, third))

    def run(
        self,
        kernel: Kernel,
        shape: Shape,
        parameters: bytes,
        is_cooperative: bool,
        order: Order,
        handle: Handler,
    ) -> bytes:
        """Returns a byte for each of the kernel's counted lines, set if it ran."""
        facts = self._translator.code_of(kernel).facts
        system.write(self._parameters.region.data, parameters)
        self._parameters.size = self._parameters.region.size = len(parameters)
        workspace = self._memory.allocate("variable", 8, is_set=True) if is_cooperative else None
        symbols = system.words([kernel.module.variable(name).base for name in facts.symbols])
        shared, local = _extents(facts.shared), _extents(facts.locals)
        coverage = ctypes.create_string_buffer(len(facts.lines))
        workers = self._share_out(facts, shape)
        for worker in workers:
            self._configure(worker, self._translator.code_of(kernel), shape, order)
            worker.symbols = Array(ctypes.addressof(symbols), int)
            worker.shared_variables = Array(ctypes.addressof(shared), Extent)
            worker.local_variables = Array(ctypes.addressof(local), Extent)
            worker.coverage = ctypes.addressof(coverage)
            worker.grid_workspace = workspace.base if workspace else 0
            worker.patience = 0 if is_cooperative else _PATIENCE
        others = [
            threading.Thread(target=self._drive, args=(worker, kernel, handle), daemon=True)
            for worker in workers[1:]
        ]
        for other in others:
            other.start()
        self._drive(workers[0], kernel, handle)
        for other in others:
            other.join()
        order.work.end = _next_time(workers[0])
        order.work.has_signalled = bool(workers[0].releases)
        if workspace:
            self._memory.free(workspace)
        return coverage.raw

    def _share_out(self, facts: Facts, shape: Shape) -> list[Worker]:
        """A checked run has one worker, so that it finds the same faults every time."""
        blocks = math.prod(shape.grid)
        worth = blocks * math.prod(shape.block) // _THREADS_WORTH_A_CORE
        is_serial = self._options.is_checked or facts.is_order_sensitive
        count = 1 if is_serial else max(min(self._options.jobs, blocks, worth), 1)
        while len(self._workers) < count:
            self._workers.append(self._new_worker(is_first=not self._workers))
        for index, worker in enumerate(self._workers[:count]):
            worker.next_block = blocks * index // count
            worker.end_block = blocks * (index + 1) // count
        return self._workers[:count]

    def _new_worker(self, *, is_first: bool) -> Worker:
        blocks = _MOST_RESIDENT_BLOCKS if is_first else 1
        worker = Worker.at(system.reserve(size_of(Worker)))
        worker.arena, worker.granules = self._memory.arena, self._memory.granules
        worker.regions, worker.floor_at = self._memory.regions, self._memory.floor_at
        worker.blocks = Array(system.reserve(blocks * size_of(Block)), Block)
        worker.block_storage = system.reserve(blocks * state.BLOCK_STORAGE)
        worker.stacks = system.reserve(_STACK_SPACE)
        worker.free_stacks = Array(system.reserve(8 * _MOST_RESIDENT_THREADS), int)
        worker.owners = Array(system.reserve(8 * CHUNKS), int)
        worker.ordered_until = Array(system.reserve(8 * _MOST_STREAMS), int)
        worker.memos = Array(system.reserve(state.MEMO_SIZE * size_of(Memo)), Memo)
        worker.buckets = Array(system.reserve(8 * state.BUCKETS), int)
        worker.reported = Array(system.reserve(8 * state.REPORTS), int)
        worker.heap_start = system.reserve(_HEAP)
        worker.heap_end = worker.heap_start + _HEAP
        worker.is_checked = self._options.is_checked
        worker.step_limit = self._options.step_limit
        worker.parameters = self._parameters.base
        worker.parameter_data = self._parameters.region.data
        return worker

    def _configure(self, worker: Worker, code: Code, shape: Shape, order: Order) -> None:
        facts = code.facts
        worker.stream, worker.keeps_records = order.work.stream, bool(
            order.until or order.work.start
        )
        order.work.start = order.work.start or _next_time(worker)
        for stream in self._busy_streams - order.until.keys():
            worker.ordered_until[stream] = state.ALL
        for stream, until in order.until.items():
            worker.ordered_until[stream] = until
        self._busy_streams = set(order.until)
        worker.ordered_until[order.work.stream] = state.ALL
        worker.entry, worker.runs_blocks = code.entry, facts.runs_blocks
        worker.has_stretches = facts.stretches > 0
        worker.registered = self._memory.first_registered
        worker.shared_count, worker.local_count = len(facts.shared), len(facts.locals)
        worker.static_size = max((v.offset + v.size for v in facts.shared if v.size), default=0)
        worker.dynamic_size = shape.shared
        worker.grid_x, worker.grid_y, worker.grid_z = shape.grid
        worker.block_x, worker.block_y, worker.block_z = shape.block
        worker.block_threads = threads = math.prod(shape.block)
        worker.stack_size = _stack_size(facts)
        room = min(_MOST_RESIDENT_THREADS, _STACK_SPACE // worker.stack_size) // threads
        worker.most_resident = min(_MOST_RESIDENT_BLOCKS, room) if facts.is_order_sensitive else 1
        worker.review_at = 1 if code.effort is Effort.QUICK else state.ALL

    def _drive(self, worker: Worker, kernel: Kernel, handle: Handler) -> None:
        started = time.thread_time()
        event = self._native("launch", worker.address)
        while event != events.DONE:
            if event == events.REVIEW:
                expected = (time.thread_time() - started) * worker.end_block / worker.next_block
                # The first blocks pay for touching fresh memory, and often have the most work.
                is_telling = time.thread_time() - started > _SECONDS_TO_OPTIMISE_ANYTHING / 2
                worker.review_at = 2 * worker.next_block
                if is_telling and self._optimise_if_it_pays(kernel, expected):
                    worker.entry = self._translator.code_of(kernel).entry
                    worker.review_at = state.ALL
            elif not handle(worker):
                return
            event = self._native("resume", worker.address)
        kernel.seconds_run += time.thread_time() - started
        self._optimise_if_it_pays(kernel, 0)

    def _optimise_if_it_pays(self, kernel: Kernel, expected: float) -> bool:
        code = self._translator.code_of(kernel)
        cost = (
            _SECONDS_TO_OPTIMISE_ANYTHING
            + code.facts.instructions * _SECONDS_TO_OPTIMISE_AN_INSTRUCTION
        )
        pays = code.effort is Effort.QUICK and kernel.seconds_run + expected > 2 * cost
        if pays:
            self._translator.prepare(kernel, Effort.FULL)
        return pays


def _next_time(worker: Worker) -> int:
    return worker.chunks + 1 << CHUNK_SHIFT


def _extents(variables: list[Named]) -> "ctypes.Array[ctypes.c_uint64]":
    return system.words([number for each in variables for number in (each.offset, each.size)])


def _stack_size(facts: Facts) -> int:
    wanted = (64 << 10) + facts.frame_size + (1 << 20) * facts.is_recursive
    # An odd number of cache lines keeps the tops of the stacks from evicting each other.
    return min(wanted, state.LARGEST_STACK - 4096) // 4096 * 4096 + 320
