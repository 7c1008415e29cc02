"""Tries a launch with real sizes that pass the launcher's checks, and lists who reaches an event.

A sample gives a stand-in to each unknown on its own. A trial keeps the sizes, the grid and the
block consistent, so it gives up on anything that is not arithmetic on the launcher's arguments.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import count, islice

from nfc_tools.lint.analysis.algebra import ARITHMETIC, conjuncts
from nfc_tools.lint.analysis.columns import Column, Columns
from nfc_tools.lint.analysis.events import Event, Repeat
from nfc_tools.lint.analysis.promises import is_status
from nfc_tools.lint.analysis.ranges import MAX_BLOCK_SIZE
from nfc_tools.lint.analysis.shapes import is_given, rounded_up, sizes_in
from nfc_tools.lint.analysis.terms import (
    DATA,
    UNSURE,
    VARIES,
    Term,
    axis_of,
    remembered,
)
from nfc_tools.lint.analysis.trace import Trace

Sizes = dict[Term, int]

# Blocks that stride over the data do the same work in a grid of any size.
STRIDING_BLOCKS = 2

_POSITIONS = ("thread", "block", "trip")
_STAND_INS = {"load": 0, "atomic": 0, "sizeof": 4}
_MAX_POINTS = 40_000
_MAX_STEPS = 200
_MULTIPLES = (1, 2, 3, 4, 8, 16, 32, 64, 128, 256, 512, 1024)
# Odd, so that nothing divides by chance, and small, so that loops are short.
_ANY_SIZE = 3


class Unknown(Exception):
    """The trial cannot be made."""


@remembered
def leaves_of(term: Term) -> frozenset[Term]:
    """What a term is arithmetic on."""
    if term.op in ARITHMETIC:
        return frozenset().union(*map(leaves_of, term.args))
    if rounding := rounded_up(term):
        return leaves_of(rounding[0]) | leaves_of(rounding[1])
    return frozenset((term,))


def positions_in(*terms: Term) -> set[Term]:
    return {leaf for term in terms for leaf in leaves_of(term) if leaf.op in _POSITIONS}


class Trial(Columns):
    """A table with a row for each block, thread and trip that is still in."""

    def __init__(self, known: Sizes, positions: dict[Term, Column] | None = None) -> None:
        self.known = known
        self.positions = positions or {}
        rows = len(next(iter(self.positions.values()), [0]))
        super().__init__(rows, dict(self.positions))

    def value(self, term: Term) -> int:
        return self.column(term)[0]

    def over(self, position: Term, values: range) -> "Trial":
        if self.count * len(values) > _MAX_POINTS:
            raise Unknown
        positions = {each: column * len(values) for each, column in self.positions.items()}
        positions[position] = [value for value in values for _ in range(self.count)]
        return Trial(self.known, positions)

    def kept(self, guards: Iterable[Term]) -> "Trial":
        rows = self.where(guards)
        positions = {each: [column[row] for row in rows] for each, column in self.positions.items()}
        return self if len(rows) == self.count else Trial(self.known, positions)

    def _other(self, term: Term) -> Column:
        if term in self.known:
            return [self.known[term]] * self.count
        if term.op in _STAND_INS:
            return [_STAND_INS[term.op]] * self.count
        if rounding := rounded_up(term):
            pairs = zip(*map(self.column, rounding), strict=True)
            return [-(-total // max(each, 1)) for total, each in pairs]
        raise Unknown


class Setting:
    """The guards, the sizes and the positions that bear on some terms at an event."""

    def __init__(self, trace: Trace, event: Event, *terms: Term) -> None:
        self._trace, self._event = trace, event
        guards = event.context.guards
        varying, self.positions = _connected(guards, positions_in(*terms), positions_in)
        if any(leaf.flags & (DATA | UNSURE) for each in varying for leaf in _opaque(each)):
            raise Unknown
        self.guards = varying
        leaves = {leaf for each in (*terms, *varying) for leaf in leaves_of(each)}
        self.extents = {leaf: extent for leaf in leaves if (extent := self._extent(leaf))}
        leaves.update(*map(leaves_of, self.extents.values()))
        fixed = [each for each in guards if not positions_in(each) and not is_status(each)]
        checks, sizes = _connected(fixed, set(filter(is_given, leaves)), sizes_in)
        # What a template argument or a lost value decides may be whether this code runs at all.
        if any(not each.flags or any(map(_is_lost, _opaque(each))) for each in fixed):
            raise Unknown
        self._checks = [each for each in checks if not each.flags & VARIES]
        if any(map(_opaque, self._checks)):
            raise Unknown
        self.sizes = sorted(filter(is_given, sizes), key=lambda each: each.serial)

    def choose(self, wanted: Mapping[Term, int], others: int = _ANY_SIZE) -> Sizes:
        """Sizes that pass the checks, each near the wanted one."""
        order = sorted(self.sizes, key=lambda each: each not in wanted)
        ranges, steps = self._trace.ranges(self._event), count()

        def extend(known: Sizes) -> Iterator[Sizes]:
            if len(known) == len(order):
                yield known
                return
            size = order[len(known)]
            ready = [
                each
                for each in self._checks
                if size in leaves_of(each) and sizes_in(each) <= {size, *known}
            ]
            for value in _near(wanted.get(size, others), *ranges.of(size)):
                if next(steps) > _MAX_STEPS:
                    return
                trial = Trial({**known, size: value})
                if all(map(trial.value, ready)):
                    yield from extend(trial.known)

        for found in islice(extend({}), 1):
            return found
        raise Unknown

    def run(self, sizes: Sizes) -> Trial:
        host = Trial(sizes)
        counts = {leaf: self._count(leaf, host.value(each)) for leaf, each in self.extents.items()}
        trial = Trial(sizes | {leaf: n for leaf, n in counts.items() if leaf not in self.positions})
        loops = {loop.counter: loop for loop in self._event.context.loops}
        waiting = self.guards
        for position in sorted(self.positions, key=lambda each: (each in loops, each.serial)):
            done = {position, *trial.positions}
            ready = [each for each in waiting if positions_in(each) <= done]
            waiting = [each for each in waiting if each not in ready]
            if position in loops:
                counts[position] = _trips(trial, loops[position], ready)
            elif position not in counts:
                raise Unknown
            trial = trial.over(position, range(counts[position])).kept(ready)
        return trial

    def _extent(self, leaf: Term) -> Term | None:
        launch = self._trace.launch
        if launch is None or leaf.op not in ("thread", "block", "block_size", "grid_size"):
            return None
        axis = "xyz".index(str(leaf.label) if leaf.op == "block_size" else axis_of(leaf)[0])
        return (launch.block if leaf.op in ("thread", "block_size") else launch.grid)[axis]

    def _count(self, leaf: Term, extent: int) -> int:
        is_of_grid = leaf.op in ("block", "grid_size")
        if extent < 1 or (extent > MAX_BLOCK_SIZE and not is_of_grid):
            raise Unknown
        loops = self._event.context.loops
        is_strided = is_of_grid and any(axis_of(leaf)[0] in loop.grid_axes for loop in loops)
        return min(extent, STRIDING_BLOCKS) if is_strided else extent


def _connected(
    guards: Iterable[Term], start: set[Term], subjects: Callable[[Term], set[Term]]
) -> tuple[list[Term], set[Term]]:
    """The guards that bear on `start`, directly or through each other, and all their subjects."""
    left = {each: subjects(each) for each in guards}
    found: list[Term] = []
    while more := [each for each, own in left.items() if own & start]:
        found += more
        start = start.union(*map(left.pop, more))
    return found, start


def _opaque(term: Term) -> list[Term]:
    known = (*_POSITIONS, "block_size", "grid_size", "sizeof")
    return [leaf for leaf in leaves_of(term) if leaf.op not in known and not is_given(leaf)]


def _is_lost(leaf: Term) -> bool:
    return leaf.op in ("after", "call", "template") or bool(leaf.flags & UNSURE)


def _near(wanted: int, least: float, most: float) -> Iterable[int]:
    start = int(max(min(wanted, most), least))
    above = (start + -start % step for step in _MULTIPLES)
    below = (start - start % step for step in _MULTIPLES)
    return dict.fromkeys(each for each in (*above, *below, 1, 0) if least <= each <= most)


def _trips(trial: Trial, loop: Repeat, guards: list[Term]) -> int:
    """A number of trips after which no thread is left in the loop."""
    own = [each for each in guards if each in conjuncts(loop.condition)] or guards
    trips = 1
    while trial.over(loop.counter, range(trips, trips + 1)).where(own):
        trips *= 2
        if trips * trial.count > _MAX_POINTS:
            raise Unknown
    return trips
