"""How native code hands over to Python: it pauses the launch, and leaves an event in the worker."""

from nfc_tools.executor.device.state import REPORTS, Thread, Worker
from nfc_tools.executor.dialect.marks import cold, inline, native
from nfc_tools.executor.dialect.primitives import switch
from nfc_tools.executor.dialect.records import layout

# The first detail of each is a site. Python does not resume after the first group.
DONE = 0
HANG = 1
DEADLOCK = 2
TRAP = 3
UNSUPPORTED = 4  # the index of the reason
STACK_OVERFLOW = 5
BAD_CALL = 6
EXHAUSTED = 7

CALL = 8  # the index of the function, and the address of its arguments
REVIEW = 9

BAD_ADDRESS = 10  # unused, the address, how
MISALIGNED = 11  # unused, the address, how
RACE = 12  # unused, the address, the earlier record; `answer` holds this record
SAME_VALUE = 13  # as RACE
UNDEFINED = 14  # the use
NOT_A_MEMBER = 15  # unused, the mask
MASK_UNMET = 16  # where the absent thread waits, that thread, the mask
LEFT_WARP = 17  # its last access, the thread that left, the mask
LEFT_BLOCK = 18  # its last access, the thread that left, whether its whole warp did
SPLIT_BARRIER = 19  # where the other thread waits, that thread, whether of another warp
PARTIAL_WARP = 20  # unused, the lanes that came

_HOST_CONTEXT = layout(Worker)["host_context"][0]
_PAUSED_CONTEXT = layout(Worker)["paused_context"][0]


@cold
def pause(thread: Thread, event: int, site: int, second: int, third: int, fourth: int) -> int:
    worker = thread.worker
    worker.event = event
    worker.culprit = thread
    worker.details[0] = site
    worker.details[1] = second
    worker.details[2] = third
    worker.details[3] = fourth
    switch(worker.address + _PAUSED_CONTEXT, worker.host_context, 0)
    return worker.answer


@cold
def report(thread: Thread, event: int, site: int, other_site: int, third: int, fourth: int) -> None:
    """Pause for a fault, unless this launch has shown the same one between the same sites."""
    worker = thread.worker
    key = event << 32 | site << 16 | other_site
    index = (key * 0x9E3779B97F4A7C15 >> 40) % REPORTS
    while worker.reported[index]:
        if worker.reported[index] == key:
            return
        index = (index + 1) % REPORTS
    if worker.reports < REPORTS // 2:
        worker.reports += 1
        worker.reported[index] = key
        pause(thread, event, site, other_site, third, fourth)


@native
def resume(worker: Worker, argument: int) -> int:
    """Called by Python. Runs until the next event."""
    switch(worker.address + _HOST_CONTEXT, worker.paused_context, argument)
    return worker.event


@inline
def spend(thread: Thread, steps: int, site: int) -> None:
    worker = thread.worker
    if worker.fuel < steps:
        pause(thread, HANG, site, 0, 0, 0)
    worker.fuel -= steps


@inline
def allocate(thread: Thread, size: int) -> int:
    """Memory that lasts for the launch. It is not cleared."""
    worker = thread.worker
    worker.heap += size
    if worker.heap > worker.heap_end:
        pause(thread, EXHAUSTED, thread.site, 0, 0, 0)
    return worker.heap - size
