"""Which thread runs next. The order is fixed, so that runs repeat.

A thread runs until it exits or must wait, and only one that waits keeps a stack of its own. Blocks
run one after another; another becomes resident only while all threads spin on memory.
"""

from nfc_tools.executor.device.barriers import arrive, barriers_after_exit
from nfc_tools.executor.device.blocks import (
    admit,
    begin_thread,
    dismiss,
    free_stack,
    stack_top,
    take_stack,
    wake,
)
from nfc_tools.executor.device.events import (
    DEADLOCK,
    DONE,
    MASK_UNMET,
    REVIEW,
    STACK_OVERFLOW,
    pause,
    report,
    resume,
    spend,
)
from nfc_tools.executor.device.fences import forget_fences, forget_releases
from nfc_tools.executor.device.lockstep import run_blocks
from nfc_tools.executor.device.state import (
    CHUNK_SHIFT,
    REPORTS,
    Block,
    Thread,
    Warp,
    Worker,
)
from nfc_tools.executor.device.warps import (
    converge,
    hold_meeting,
    join_meeting,
    lanes_agreeing,
    meetings_after_exit,
)
from nfc_tools.executor.dialect.marks import cold, inline, native
from nfc_tools.executor.dialect.primitives import (
    address_of,
    call_at,
    clear,
    lowest_bit,
    new_context,
    rarely,
    store64,
    switch,
)
from nfc_tools.executor.dialect.records import layout, size_of

_DISCARDED = layout(Worker)["discarded"][0]
_RESET_FROM = layout(Worker)["releases"][0]
_POLLS_PER_TURN = 256
_IDLE_POLL = 16
_STACK_MARGIN = 16 * 1024


@native
def launch(worker: Worker) -> int:
    """Called by Python. Runs until the first event."""
    if worker.reports:
        clear(worker.reported.address, 8 * REPORTS)
    forget_releases(worker)
    worker.start = worker.chunks + 1 << CHUNK_SHIFT
    if not worker.keeps_records:
        worker.floor = worker.start
    store64(worker.floor_at, worker.floor)
    worker.fuel = worker.step_limit
    worker.heap = worker.heap_start
    clear(worker.address + _RESET_FROM, _DISCARDED - _RESET_FROM)
    block = admit(worker)
    worker.running = block
    thread = take_ready_lane(block.warps[0])
    take_stack(thread)
    body = address_of(run_blocks) if worker.runs_blocks else address_of(run_threads)
    worker.paused_context = new_context(stack_top(thread), body)
    return resume(worker, thread.address)


@native
def run_threads(thread: Thread) -> None:
    worker = thread.worker
    while True:
        begin_thread(thread)
        if rarely(worker.has_fences):
            forget_fences(thread)
        call_at(worker.entry, thread.address)
        following = retire(thread)
        if following.context:
            free_stack(thread)
            switch(worker.address + _DISCARDED, following.context, 0)
        following.stack = thread.stack
        thread = following


@native
def exit_thread(thread: Thread) -> None:
    """End the thread from within any depth of calls."""
    following = retire(thread)
    context = context_of(following)
    if following is not thread:
        free_stack(thread)
    switch(thread.worker.address + _DISCARDED, context, following.address)


@inline
def retire(thread: Thread) -> Thread:
    warp = thread.warp
    thread.context = 0
    warp.live &= ~thread.own
    if rarely(not warp.ready or warp.meeting):
        carry_on_without(thread)
    return next_thread(thread)


@native
def carry_on_without(thread: Thread) -> None:
    warp = thread.warp
    if not warp.live:
        thread.block.live &= ~(1 << warp.index)
    if warp.meeting:
        meetings_after_exit(warp)
    if thread.block.has_barriers and not warp.ready:
        barriers_after_exit(thread)


@inline
def take_ready_lane(warp: Warp) -> Thread:
    ready = warp.ready
    warp.ready = ready & ready - 1
    return warp.threads[lowest_bit(ready)]


@inline
def next_thread(thread: Thread) -> Thread:
    warp = thread.warp
    # The lane that follows is the likeliest, and a branch to it need not wait for a load.
    ready = warp.ready
    if rarely(ready & 0 - ready != thread.own << 1):
        return take_ready_lane(warp if ready else next_warp(thread))
    warp.ready = ready & ready - 1
    return Thread.at(thread.address + size_of(Thread))


@native
def first_context(thread: Thread) -> int:
    take_stack(thread)
    return new_context(stack_top(thread), address_of(run_threads))


@inline
def context_of(thread: Thread) -> int:
    return thread.context if thread.context else first_context(thread)


@inline
def suspend(thread: Thread) -> None:
    """Run other threads until this one has been woken and its turn comes."""
    following = next_thread(thread)
    if following is not thread:
        # The context is the thread's first field.
        switch(thread.address, context_of(following), following.address)


@native
def next_warp(thread: Thread) -> Warp:
    if thread.warp.converging:
        converge(thread.warp)
        return thread.warp
    block = thread.block
    while True:
        while block.ready:
            # Taking warps in turn keeps a pair that wake each other from starving the rest.
            later = block.ready >> thread.warp.index << thread.warp.index
            warp = block.warps[lowest_bit(later if later else block.ready)]
            if warp.ready:
                return warp
            block.ready &= ~(1 << warp.index)
        if block.live and not block.spinning:
            break_deadlock(block)
        else:
            block = next_block(thread, block)


@native
def next_block(thread: Thread, block: Block) -> Block:
    """The block has finished, or all of it that can run is spinning."""
    worker = thread.worker
    has_more = worker.next_block < worker.end_block
    if not block.live:
        dismiss(worker, block)
        if not worker.resident and not has_more:
            pause(thread, DONE, 0, 0, 0, 0)
        if worker.next_block >= worker.review_at:
            pause(thread, REVIEW, 0, 0, 0, 0)
    else:
        worker.stalled_rounds += 1
        worker.rounds += 1
    is_stuck = worker.stalled_rounds > worker.patience * worker.resident or worker.rounds > 4096
    if has_more and (not worker.resident or (is_stuck and worker.resident < worker.most_resident)):
        if worker.resident:
            worker.patience >>= 1
        worker.stalled_rounds = 0
        worker.rounds = 0
        worker.running = admit(worker)
        return worker.running
    block = worker.running.next
    worker.running = block
    while block.spinning:
        warp = block.warps[lowest_bit(block.spinning)]
        block.spinning &= block.spinning - 1
        wake(block, warp.index, warp.spinning)
        warp.spinning = 0
    return block


@cold
def break_deadlock(block: Block) -> None:
    """A warp operation that can never be complete is reported, and held with those who came."""
    for index in range(32):
        warp = block.warps[index]
        if block.live >> index & 1 and warp.meeting:
            waiter = warp.threads[lowest_bit(warp.meeting)]
            lanes = lanes_agreeing(waiter)
            absent = warp.threads[lowest_bit(waiter.members & warp.live & ~lanes)]
            report(waiter, MASK_UNMET, waiter.site, absent.site, absent.index, waiter.members)
            hold_meeting(waiter, lanes)
            return
    warp = block.warps[lowest_bit(block.live)]
    waiter = warp.threads[lowest_bit(warp.live)]
    pause(waiter, DEADLOCK, waiter.site, 0, 0, 0)


@inline
def wait_at_barrier(thread: Thread, number: int, expected: int, kind: int, site: int) -> None:
    arrive(thread, number, expected, kind, site)
    suspend(thread)


@inline
def meet(thread: Thread, operation: int, members: int, site: int) -> int:
    join_meeting(thread, operation, members, site)
    suspend(thread)
    thread.last_site = 0
    return thread.result


@native
def active_lanes(thread: Thread, site: int) -> int:
    thread.site = site
    thread.warp.converging |= thread.own
    suspend(thread)
    return thread.result


@native
def give_way(thread: Thread, site: int) -> None:
    spend(thread, _POLLS_PER_TURN, site)
    thread.polls = 0
    thread.site = site
    thread.warp.spinning |= thread.own
    thread.block.spinning |= 1 << thread.warp.index
    suspend(thread)


@inline
def poll(thread: Thread, address: int, has_changed: int, site: int) -> None:
    """After any strong access. A thread that keeps at one location may be waiting for another."""
    if has_changed:
        thread.worker.stalled_rounds = 0
    thread.polls += _IDLE_POLL if address == thread.polled and not has_changed else 1
    thread.polled = address
    if rarely(thread.polls >= _POLLS_PER_TURN):
        give_way(thread, site)


@inline
def check_stack(thread: Thread, frame: int, site: int) -> None:
    if frame < thread.stack + _STACK_MARGIN:
        pause(thread, STACK_OVERFLOW, site, 0, 0, 0)
