"""Saying in words what a device address points to."""

from typing import NamedTuple

from nfc_tools.executor.device import state
from nfc_tools.executor.runtime.memory import Allocation, Memory
from nfc_tools.executor.runtime.modules import variable_name
from nfc_tools.executor.runtime.traces import Traces
from nfc_tools.executor.translate.unit import Facts
from nfc_tools.report.finding import Note


class Target(NamedTuple):
    name: str
    offset: int
    size: int
    allocation: Allocation | None = None

    def __str__(self) -> str:
        return f"byte {self.offset:,} of {self.name}"

    @property
    def is_freed(self) -> bool:
        is_inside = 0 <= self.offset < self.size
        return is_inside and self.allocation is not None and self.allocation.freed is not None

    def notes(self, traces: Traces) -> tuple[Note, ...]:
        if self.allocation is None:
            return ()
        moments = {"allocated": self.allocation.made, "freed": self.allocation.freed}
        places = {verb: traces.place(trace) for verb, trace in moments.items() if trace}
        return tuple(Note(*at, f"the buffer was {verb} here") for verb, at in places.items() if at)


class LocalPlace(NamedTuple):
    number: int
    # Where the variable lies on its thread's stack.
    start: int
    offset: int


def local_at(address: int) -> LocalPlace | None:
    if address >> 62 != state.LOCAL_TAG >> 62:
        return None
    upper, position = divmod(address ^ state.LOCAL_TAG, 1 << state.LOCAL_START_SHIFT)
    number, start = divmod(upper, state.LARGEST_STACK)
    return LocalPlace(number, start, position - state.LOCAL_BIAS - start)


def buffer_at(memory: Memory, address: int, label: str = "") -> Target | None:
    found = memory.near(address)
    if found is None:
        return None
    name = found.name or (f"the buffer behind {label}" if label else f"a {found.kind} buffer")
    return Target(name, address - found.base, found.size, found)


def variable_at(facts: Facts, address: int, dynamic_size: int) -> Target | None:
    """A shared or local variable."""
    number = ((address ^ state.SHARED_TAG) >> state.SHARED_BITS) - 1
    if 0 <= number < len(facts.shared):
        shared = facts.shared[number]
        kind = "shared" if shared.size else "dynamic shared"
        offset = address % (1 << state.SHARED_BITS) - state.SHARED_BIAS
        return Target(f"{kind} `{variable_name(shared.name)}`", offset, shared.size or dynamic_size)
    if (place := local_at(address)) and place.number < len(facts.locals):
        local = facts.locals[place.number]
        return Target(
            f"local `{local.name}`" if local.name else "a local", place.offset, local.size
        )
    return None
