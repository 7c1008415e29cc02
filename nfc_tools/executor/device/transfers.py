"""The race check for `cudaMemcpy` and its like, each of which counts as a launch of one thread."""

from nfc_tools.executor.device.access import record_access
from nfc_tools.executor.device.blocks import begin_thread
from nfc_tools.executor.device.state import (
    SIZE_SHIFT,
    STRENGTH,
    UPDATES,
    VOLATILE,
    WRITE,
    Span,
    Thread,
)
from nfc_tools.executor.device.windows import region_of, view_region
from nfc_tools.executor.dialect.marks import native
from nfc_tools.executor.dialect.primitives import load64

NOT_COVERED, ALL_TOUCHED, ALL_WRITTEN = range(3)


@native
def record_span(thread: Thread) -> None:
    """Stands for a kernel, whose parameter is a `Span` within one buffer."""
    span = Span.at(thread.worker.parameter_data)
    window = thread.block.windows[0]
    begin_thread(thread)
    view_region(window, region_of(thread, span.first))
    # As an update, it is never taken for a store of the value that is already there.
    how = WRITE | UPDATES if span.writes else 0
    for row in range(span.rows if window.records else 0):
        address = span.first + row * span.pitch
        end = address + span.width
        while address < end:
            if address & 3 or end - address < 4:
                record_access(thread, window, address, how | 1 << SIZE_SHIFT, 0, 0)
                address += 1
            else:
                record_access(thread, window, address, how | 4 << SIZE_SHIFT, 0, 0)
                address += 4


@native
def coverage_of(cells: int, count: int, since: int) -> int:
    """What has been done since that time to every one of some words."""
    coverage = ALL_WRITTEN
    for index in range(count):
        record = load64(cells + 8 * index)
        # A volatile word may be a flag that the host is meant to watch.
        if record < since or record & STRENGTH == VOLATILE:
            return NOT_COVERED
        coverage = coverage if record & WRITE else ALL_TOUCHED
    return coverage
