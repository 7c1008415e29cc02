"""Evaluates terms for real threads, to find a witness for a fault.

What is not known, such as a size argument, gets a stand-in that the `Scenario` chooses.
"""

import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import product

from msgspec import Struct
from msgspec.structs import replace

from nfc_tools.lint.analysis.columns import Column, Columns
from nfc_tools.lint.analysis.events import Access, Declared, Event, Subscript
from nfc_tools.lint.analysis.ranges import MAX_BLOCK_SIZE
from nfc_tools.lint.analysis.terms import (
    DATA,
    ONE,
    RUNTIME,
    THREAD,
    TRIP,
    Term,
    axis_of,
    constant,
    exact_quotient,
    flags_of,
    remembered,
    walk,
)
from nfc_tools.lint.analysis.trace import Trace

WARP_SIZE = 32

Thread = tuple[int, int, int]

_ALL_THREADS_UP_TO = 256
# Few enough that values from memory often meet.
_DATA_VALUES = 29


class Scenario(Struct, frozen=True):
    """Stand-ins for what is not known."""

    block_size: int
    template: int
    runtime: int
    # Makes different runtime values differ.
    spread: int = 0


# A finding that holds in both depends neither on unknowns being equal nor on their being large.
EQUAL_UNKNOWNS = Scenario(64, 64, 64)
DISTINCT_UNKNOWNS = Scenario(128, 128, 1 << 17, spread=1 << 12)


# `tile[n - 1 - t]` keeps within a block's reach.
NEAR_UNKNOWNS = Scenario(128, 128, 96)


class Block:
    """A sample of one block's threads."""

    def __init__(
        self, trace: Trace, scenario: Scenario, *, has_all_threads: bool = False, width: int = 0
    ) -> None:
        """`width` is the extent along x, where the launch gives no number."""
        shape = (constant(width), *trace.block[1:]) if width else trace.block
        is_flat = shape[1] is ONE and shape[2] is ONE
        if size := is_flat and not shape[0].value and _size_by_arrays(trace):
            scenario = replace(scenario, block_size=size, template=max(size, scenario.template))
            scenario = replace(scenario, runtime=max(size, scenario.runtime))
        self.scenario = scenario
        row = 0 if is_flat or shape[0].value else _width_by_indices(trace)
        stand_ins = (scenario.block_size if is_flat else row or WARP_SIZE, 2, 2)
        x, y, z = (max(each.value or size, 1) for each, size in zip(shape, stand_ins, strict=True))
        self.extents = {"x": x, "y": y, "z": z}
        # Rows of unknown width may be indexed as if narrower than a warp.
        sampled = x if is_flat or shape[0].value or row else 4
        count = min(x * y * z, 1024)
        self.threads: list[Thread] = [
            (rank % x, rank // x % y, rank // (x * y))
            for rank in range(count)
            if rank % x < sampled and (has_all_threads or _is_sampled(rank, count))
        ]

    def rank(self, thread: Thread) -> int:
        return thread[0] + self.extents["x"] * (thread[1] + self.extents["y"] * thread[2])

    @cached_property
    def warps(self) -> dict[Thread, int]:
        return {thread: self.rank(thread) // WARP_SIZE for thread in self.threads}

    def describe(self, thread: Thread) -> str:
        axes = 3 if self.extents["z"] > 1 else 2 if self.extents["y"] > 1 else 1
        return str(thread[0]) if axes == 1 else str(thread[:axes])


class Sample(Columns):
    """Every sampled thread of the first block, on every combination of the given trips."""

    def __init__(self, block: Block, trips: Mapping[Term, Sequence[int]]) -> None:
        self._block = block
        combinations = list(product(*trips.values()))
        self.threads = block.threads * len(combinations)
        given = {
            counter: [each[index] for each in combinations for _ in block.threads]
            for index, counter in enumerate(trips)
        }
        super().__init__(len(self.threads), given)

    def _evaluate(self, term: Term) -> Column:
        # One size over another is a size too, and not the 0 or 1 that stand-ins would give.
        if term.op == "/" and term.args[1].flags & RUNTIME and not term.flags & (THREAD | TRIP):
            return self._other(term)
        return super()._evaluate(term)

    def _other(self, term: Term) -> Column:
        if term.op == "thread":
            return list(map(operator.itemgetter("xyz".index(axis_of(term)[0])), self.threads))
        if term.op == "popcount":
            return [value.bit_count() for value in self.column(term.args[0])]
        if term.op == "exchange":
            warps = map(self._block.warps.get, self.threads)
            return [hash((term.serial, warp)) % 2**32 for warp in warps]
        if term.flags & (THREAD | TRIP) and term.args:
            rows = zip(*map(self.column, term.args), strict=True)
            return [hash((term.serial, *row)) % _DATA_VALUES for row in rows]
        return [self._stand_in(term)] * self.count

    def _stand_in(self, term: Term) -> int:
        scenario = self._block.scenario
        if term.op == "block_size":
            return self._block.extents[str(term.label)]
        if term.op in ("block", "trip", "sizeof"):
            return 4 if term.op == "sizeof" else 0
        if term.op == "grid_size":
            # Small enough for a grid-stride loop to go round.
            return 2
        if term.flags & (RUNTIME | DATA):
            return scenario.runtime + scenario.spread * (term.serial % 61)
        return scenario.template


def counters_in(*terms: Term) -> list[Term]:
    found = {counter for term in terms if term.flags & TRIP for counter in _counters_of(term)}
    return sorted(found, key=lambda counter: counter.serial)


@remembered
def _counters_of(term: Term) -> list[Term]:
    return [each for each in walk(term, stop=("after",)) if each.op == "trip"]


@remembered
def _size_by_arrays(trace: Trace) -> int:
    """The block size that arrays with one element a thread suggest, or 0."""
    direct = ((each, each.index, each.length.value or 0) for each in trace.all(Subscript))
    return _least_step(direct) or min(_least_step(_through_pointers(trace)), MAX_BLOCK_SIZE)


def _through_pointers(trace: Trace) -> Iterator[tuple[Event, Term, int]]:
    sizes = {each.base: each.size.value for each in trace.all(Declared) if each.size}
    for access in trace.all(Access):
        index = exact_quotient(access.offset, access.size) if access.space == "shared" else None
        if index and (size := access.size.value):
            yield access, index, (sizes.get(access.base) or 0) // size


def _least_step(uses: Iterable[tuple[Event, Term, int]]) -> int:
    """Each use comes with its index, and the length of its array."""
    sizes = []
    for use, index, length in uses:
        threads = [atoms for atoms in index.parts if flags_of(atoms) & THREAD]
        is_own = len(threads) == 1 and threads[0][0].op == "thread" and index.parts[threads[0]] == 1
        if is_own and not any(
            guard.flags & (THREAD | RUNTIME) == THREAD for guard in use.context.guards
        ):
            # The other parts of the index step from one block's worth of elements to the next.
            sizes += [length, *index.parts.values()]
    return min((size for size in sizes if size > 0 and size % WARP_SIZE == 0), default=0)


@remembered
def _width_by_indices(trace: Trace) -> int:
    """The width of the block that an index such as `threadIdx.y * 16 + threadIdx.x` suggests."""
    widths = set()
    for offset in {access.offset for access in trace.all(Access) if access.space == "shared"}:
        alone = ((atoms[0], k) for atoms, k in offset.parts.items() if len(atoms) == 1)
        steps = {axis_of(atom)[0]: k for atom, k in alone if atom.op == "thread"}
        if 0 < steps.get("x", 0) < steps.get("y", 0):
            widths.add(steps["y"] // steps["x"])
    # A padded row is a little wider than the block.
    return min(1 << min(widths).bit_length() - 1, WARP_SIZE) if widths else 0


def _is_sampled(rank: int, count: int) -> bool:
    return count <= _ALL_THREADS_UP_TO or rank < 96 or rank >= count - 33 or rank % 32 < 2
