"""Saying in words what the earlier access of a race was."""

from typing import NamedTuple

from nfc_tools.executor.device import state
from nfc_tools.executor.device.ordering import block_of
from nfc_tools.executor.device.state import Worker
from nfc_tools.executor.runtime.timeline import Timeline, Work
from nfc_tools.executor.runtime.traces import Traces
from nfc_tools.report.finding import Note

_STRENGTHS = {state.VOLATILE: "volatile ", state.BLOCK_SCOPE: "block-scope atomic "}


class Rival(NamedTuple):
    words: str
    notes: tuple[Note, ...]
    advice: str
    # If it is not of the launch under way.
    work: Work | None = None


def access_of(record: int) -> str:
    strength = record & state.STRENGTH
    manner = _STRENGTHS.get(strength, "atomic ") if strength else ""
    return manner + ("write" if record & state.WRITE else "read")


def deed_of(record: int) -> str:
    return f"{access_of(record)}s".replace("atomic ", "atomically ").replace("volatile ", "")


def other_work(worker: Worker, timeline: Timeline, traces: Traces) -> Rival:
    """For a race with an earlier launch or copy."""
    record = worker.details[3]
    work, access = timeline.work_at(record), access_of(record)
    started = traces.place(work.trace) or traces.fallback
    words = f"the {access} by {work.name} on another stream"
    notes: tuple[Note, ...] = (Note(*started, words),)
    if work.author:
        place, who = work.author(record, block_of(worker, record))
        notes = (Note(*place, f"the {access} by {who}"), Note(*started, "that launch is here"))
    advice = "use one stream, or order the two with cudaEventRecord and cudaStreamWaitEvent"
    return Rival(words, notes, advice, work)
