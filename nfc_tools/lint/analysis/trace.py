"""The events of a run, and the runs of a file, arranged for the questions that rules ask."""

from collections import defaultdict
from functools import cached_property
from typing import TypeVar

from nfc_tools.lint.analysis.events import (
    Access,
    Declared,
    Dim3,
    Event,
    Invocation,
    KernelLaunch,
    Repeat,
)
from nfc_tools.lint.analysis.ranges import Ranges
from nfc_tools.lint.analysis.terms import ONE, Term
from nfc_tools.lint.rule import File
from nfc_tools.source.model import Function, Node, Span

E = TypeVar("E", bound=Event)


class Trace:
    """One run of one function."""

    def __init__(self, runs: "Runs", function: Function, launch: KernelLaunch | None) -> None:
        self.runs = runs
        self.file = runs.file
        self.function = function
        self.launch = launch
        self.on_device = function.side != "host"
        # Accesses to shared and global memory, barriers and exits, nested as the code is.
        self.flow: list[Event] = []
        # Every event, in the order of the run.
        self.events: list[Event] = []
        # For a value read from memory, the last value written to that array.
        self.stored: dict[Term, Term] = {}
        # The arrays whose address went where the run could not follow it.
        self.escaped: set[Term] = set()
        # The calls in this function that lead to a helper past the limits of a run.
        self.unfollowed: list[Node] = []
        # For the value of a variable at the start of a trip, its value at the end.
        self.next_trip: dict[Term, Term] = {}
        # The first expression that gave each comparison, quotient and masked value.
        self.written: dict[Term, Node] = {}
        # What helpers call the values that they are given.
        self.parameter_names: dict[Term, str] = {}
        self.block: Dim3 = (ONE, ONE, ONE)
        self._ranges: dict[tuple[Term, ...], Ranges] = {}

    def all(self, kind: type[E]) -> list[E]:
        return self._by_kind[kind]  # type: ignore[return-value]

    def kernel_traces(self, launch: KernelLaunch) -> list["Trace"]:
        """The runs of the kernel that a launch starts: the one for this launch, if there is one."""
        return self.started_by(launch) or self.runs.of_function.get(launch.kernel, [])

    def started_by(self, launch: KernelLaunch) -> list["Trace"]:
        """Only those that were run with this launch's shape and arguments."""
        runs = self.runs.of_function.get(launch.kernel, [])
        return [trace for trace in runs if trace.launch is launch]

    def ranges(self, event: Event) -> Ranges:
        guards = event.context.guards
        if guards not in self._ranges:
            self._ranges[guards] = Ranges(guards)
        return self._ranges[guards]

    def between(self, first: Event | None, second: Event | None) -> list[Event]:
        """From `first` up to `second`, where None is the start or the end of the run."""
        start, end = (self._positions[each] if each else None for each in (first, second))
        return self.events[start:end]

    def own_guards(self, event: Event) -> tuple[Term, ...]:
        """Without those under which the kernel was launched."""
        return event.context.guards[len(self.launch.context.guards) if self.launch else 0 :]

    def is_before(self, first: Event, second: Event) -> bool:
        return self._positions[first] < self._positions[second]

    @cached_property
    def strided_loops(self) -> list[Repeat]:
        """The grid-stride loops."""
        return [loop for loop in self.all(Repeat) if loop.grid_axes]

    @cached_property
    def global_accesses(self) -> list[Access]:
        return [access for access in self.all(Access) if access.space == "global"]

    @cached_property
    def names(self) -> dict[Term, str]:
        """The first variable that holds each value."""
        return {each.value.term: each.variable.name for each in reversed(self.all(Declared))}

    @cached_property
    def _positions(self) -> dict[Event, int]:
        return {event: position for position, event in enumerate(self.events)}

    @cached_property
    def _by_kind(self) -> dict[type[Event], list[Event]]:
        by_kind = defaultdict(list)
        for event in self.events:
            by_kind[type(event)].append(event)
        return by_kind


class Runs:
    """All the traces of one file."""

    def __init__(self, file: File) -> None:
        self.file = file
        self.traces: list[Trace] = []
        self.of_function: dict[Function | None, list[Trace]] = defaultdict(list)
        # The calls that host code makes, by the name that is called.
        self.calls: dict[str, list[tuple[Trace, Invocation]]] = defaultdict(list)
        # Overloads and specialisations, by place: each side of `__CUDA_ARCH__` may hold a copy.
        self.kernels_named: dict[str, dict[Span, Function]] = defaultdict(dict)
        for each in (each for each in file.functions if each.side == "kernel"):
            self.kernels_named[each.name].setdefault(each.origin.span(), each)
        self.launchers: dict[KernelLaunch | None, Trace] = {}

    def release(self) -> None:
        """Breaks the cycles among traces and events, so that they are freed at once."""
        for trace in self.traces:
            for loop in trace.all(Repeat):
                loop.body.clear()
                loop.strides.clear()
            trace.__dict__.clear()
        self.__dict__.clear()

    def add(self, trace: Trace) -> None:
        self.traces.append(trace)
        self.of_function[trace.function].append(trace)
        self.launchers |= dict.fromkeys(trace.all(KernelLaunch), trace)
        for call in () if trace.on_device else trace.all(Invocation):
            self.calls[call.name].append((trace, call))
