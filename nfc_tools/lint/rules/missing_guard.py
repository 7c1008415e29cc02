"""Global memory is accessed at an index that nothing keeps within bounds.

The rule looks for inconsistency, not for the mere absence of a test:

- an index is tested against a size for one access, and used untested for another;
- the launcher rounds the grid up, and the kernel never tests the index;
- only the first of a thread's elements is tested, or only the start of a tile;
- a row is tested against the number of columns;
- an index from memory is tested for a negative marker, but not ahead of every use;
- a size that passes the launcher's checks leaves part of a tile, and the kernel takes all of it.

A clamped index, a grid of exactly one block a row, and a size that is checked to be a multiple of
the tile need no test.

Wrong:

```cuda
__global__ void scale(const float* in, float* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float value = in[i];  // <- here
  if (i < n) out[i] = 2.f * value;
}
```

Right:

```cuda
__global__ void scale(const float* in, float* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = 2.f * in[i];
}
```
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from math import gcd

from nfc_tools.lint.analysis.algebra import comparisons
from nfc_tools.lint.analysis.events import Access, Declared
from nfc_tools.lint.analysis.ordering import blocks_in
from nfc_tools.lint.analysis.promises import is_validated
from nfc_tools.lint.analysis.ranges import Ranges
from nfc_tools.lint.analysis.shapes import (
    is_divisibility_known,
    is_given,
    is_multiple,
    name_of,
    rounded_up,
    scale_within,
    sizes_in,
)
from nfc_tools.lint.analysis.tails import element_size, is_padded, past_the_end
from nfc_tools.lint.analysis.terms import (
    BLOCK,
    DATA,
    RUNTIME,
    THREAD,
    TRIP,
    UNSURE,
    ZERO,
    Term,
    add,
    atoms_of,
    axis_of,
    constant,
    exact_quotient,
    multiply,
    parts_where,
    split_multiples,
    subtract,
    walk,
)
from nfc_tools.lint.analysis.trace import Trace
from nfc_tools.lint.rule import Fault, called_from, site
from nfc_tools.source.model import Node

# An access, and a note on why it needs a test.
Suspect = tuple[Access, Node, str]

_TESTED_HERE = "the same index is tested for this access"
_GROWING = ("thread", "block", "block_size")
_CLAMPS = ("min", "%", "load", "select")


def check(trace: Trace) -> Iterator[Fault]:
    if not trace.on_device:
        return
    accesses = [each for each in trace.global_accesses if not each.offset.flags & UNSURE]
    reported: set[Term | Node] = set()
    for find in (
        _tested_elsewhere,
        _never_tested,
        _only_first_tested,
        _only_tile_tested,
        _tested_crosswise,
        _column_tested_elsewhere,
        _marker_tested_elsewhere,
        _whole_tile_taken,
    ):
        for access, cause, reason in find(trace, accesses):
            # One missing test leaves many accesses open, and the first is enough to show it.
            is_new = access.base not in reported and cause not in reported
            reported |= {access.base, cause}
            if is_new and not is_padded(trace, access):
                place = site(access)
                callers = () if place in access.context.calls[:1] else called_from(access)
                yield Fault(
                    place,
                    f"nothing keeps {trace.file.quote(place)} within bounds",
                    "test the index here, or clamp it",
                    ((cause, reason), *callers, *_origin(trace, access)),
                )


def _origin(trace: Trace, access: Access) -> Sequence[tuple[Node, str]]:
    """A note on the first variable that holds the block's part of the index."""
    blocks = blocks_in(access.offset)
    holders = (each for each in trace.all(Declared) if blocks & set(atoms_of(each.value.term)))
    return [(each.variable, "the index starts here") for each in holders][:1]


def _tested_elsewhere(trace: Trace, accesses: list[Access]) -> Iterator[Suspect]:
    # Another loop has another counter for the same thing, so indices are compared without them.
    protected: dict[Term, tuple[Access, Term, Term]] = {}
    for access in accesses:
        for index, size in _bounds_of(access):
            fixed = parts_where(index, lambda flags: flags and not flags & TRIP)
            # `row + 1 < rows` asks whether there is a next row, and takes this one for granted.
            is_about_next = () in index.parts and not index.flags & (THREAD | TRIP)
            if (
                len(index.parts) > 1
                and not is_about_next
                and fixed.flags & BLOCK
                and size.flags & RUNTIME
            ):
                protected.setdefault(fixed, (access, size, subtract(index, fixed)))
    for fixed, (example, size, moving) in protected.items():
        if is_divisibility_known(example.context.guards, size):
            continue
        for access in accesses:
            # After a loop over the data, its first index may pick a slot for a partial result.
            if moving.flags & RUNTIME:
                is_whole = bool(scale_within(access.offset, moving))
            else:
                is_whole = bool(access.offset.flags & TRIP) or not moving.flags
            if (
                is_whole
                and scale_within(access.offset, fixed)
                and not _is_tested(access, fixed, BLOCK, size)
                and not _is_padding(trace, access, example, size)
            ):
                yield access, site(example), _TESTED_HERE


def _is_padding(trace: Trace, access: Access, example: Access, size: Term) -> bool:
    """Whether the grid is sized for this array, and the test is for a shorter one."""
    if trace.launch is None:
        value = access.value
        is_choice = value.op == "select" and all(arm.op != "after" for arm in value.args)
        return example.mode == "read" and is_choice and size in walk(value.args[0])
    sized_for = sizes_in(*trace.launch.grid)
    return bool(sized_for) and not trace.strided_loops and not sizes_in(size) & sized_for


def _column_tested_elsewhere(trace: Trace, accesses: list[Access]) -> Iterator[Suspect]:
    """A block has a thread for each element of the widest row, and this row may be narrower."""
    tests = {
        guard.args: access
        for access in accesses
        for guard in access.context.guards
        if guard.op == "<" and guard.args[0].op == "thread" and is_given(guard.args[1])
    }
    for (column, width), example in tests.items():
        is_exact = trace.launch is None or width in trace.launch.block
        for access in () if is_exact else accesses:
            rows, within = split_multiples(access.offset, width)
            is_in_row = rows.flags & BLOCK and within is multiply(column, access.size)
            if is_in_row and not _is_tested(access, column, THREAD):
                yield access, site(example), _TESTED_HERE


def _marker_tested_elsewhere(trace: Trace, accesses: list[Access]) -> Iterator[Suspect]:
    looked_up = [
        (access, atom)
        for access in accesses
        if access.offset.flags & DATA
        for atom in atoms_of(access.offset)
        if atom.op == "load"
    ]
    marked = {index: access for access, index in looked_up if _rules_out_marker(access, index)}
    for access, index in looked_up:
        # With a constant added, the marker may be a position in this array.
        is_open = index in marked and () not in access.offset.parts
        if is_open and index not in walk(*access.context.guards, stop=("load",)):
            yield access, site(marked[index]), "for this access it is tested for sign"


def _rules_out_marker(access: Access, index: Term) -> bool:
    marker = constant(-1)
    tests = {("<=", ZERO, index), ("<", marker, index), ("!=", index, marker)}
    return any((guard.op, *guard.args) in tests for guard in access.context.guards)


def _whole_tile_taken(trace: Trace, accesses: list[Access]) -> Iterator[Suspect]:
    for access, size, value in past_the_end(trace, accesses):
        assert trace.launch is not None
        reason = f"it runs past the end when `{name_of(size)}` is {value}"
        yield access, trace.launch.node, reason


def _never_tested(trace: Trace, accesses: list[Access]) -> Iterator[Suspect]:
    launch = trace.launch
    if launch is None or trace.strided_loops:
        return
    for axis, extent in zip("xyz", launch.grid, strict=True):
        rounding = rounded_up(extent)
        if rounding is None or is_multiple(launch.context.guards, *rounding):
            continue
        # A kernel that tests its index may still write a result for each thread of each block.
        is_heeded = any(size is rounding[0] for each in accesses for _, size in _bounds_of(each))
        for access in accesses:
            block, tile = _tiled_by(access, axis) or (None, None)
            is_result = is_heeded and access.mode != "read" and tile is not rounding[1]
            if block and not is_result and not _is_tested(access, block, BLOCK):
                yield access, launch.node, f"the grid is rounded up along {axis}"
                break


def _tiled_by(access: Access, axis: str) -> tuple[Term, Term] | None:
    """The blockIdx along `axis`, and the run of elements that each block's threads share."""
    for index in (term for term in walk(access.offset, stop=_CLAMPS) if term.op == "sum"):
        blocks = (atom for atom in index.args if atom.op == "block" and axis_of(atom)[0] == axis)
        block = next(blocks, None)
        stride = scale_within(index, block) if block else None
        for atom in index.args if stride else ():
            step = scale_within(index, atom) if atom.flags & (THREAD | TRIP) else None
            tile = exact_quotient(stride, step) if stride and step else None
            if block and tile and not tile.flags & RUNTIME and tile.value != 1:
                return block, tile
    return None


def _only_first_tested(trace: Trace, accesses: list[Access]) -> Iterator[Suspect]:
    """A thread takes several neighbours, and tests the first."""
    launch = trace.launch
    counts = [found[0] for extent in launch.grid if (found := rounded_up(extent))] if launch else []
    for access in accesses if counts else ():
        tests = [test for test in comparisons(access.context.guards) if test.flags & BLOCK]
        for index, size in _bounds_of(access) if len(tests) == 1 else ():
            scale = scale_within(access.offset, index) or access.size
            rest = subtract(access.offset, multiply(index, scale if scale.value else access.size))
            # Vector kernels mostly take a whole number of vectors for granted.
            if (scale.value or 0) >= element_size(access) and is_validated(trace, access, size):
                rest = add(rest, subtract(access.size, scale))
            takes_several = gcd(*index.parts.values()) > 1 or _has_gaps(trace, index)
            if (
                size not in counts
                or not takes_several
                or (rest.flags & ~TRIP)
                or index.flags & TRIP
            ):
                continue
            is_beyond = rest.parts and trace.ranges(access).most(rest) > 0
            if is_beyond and launch and not is_divisibility_known(access.context.guards, size):
                yield access, launch.node, "only the thread's first element is tested"


def _has_gaps(trace: Trace, index: Term) -> bool:
    """Whether a block's tile has more elements than the block has threads."""
    tiles = [k for atoms, k in index.parts.items() if len(atoms) == 1 and atoms[0].op == "block"]
    within = parts_where(index, lambda flags: not flags & BLOCK)
    return len(tiles) == 1 and bool(within.flags & THREAD) and Ranges().most(within) + 1 < tiles[0]


def _tested_crosswise(trace: Trace, accesses: list[Access]) -> Iterator[Suspect]:
    """The index along one axis is tested against the size that another axis is sized for."""
    launch = trace.launch
    rounded = zip("xyz", map(rounded_up, launch.grid), strict=True) if launch else ()
    counts = {axis: found[0] for axis, found in rounded if found}
    for access in accesses if launch and len(set(counts.values())) > 1 else ():
        limits = defaultdict(set)
        for guard in access.context.guards:
            blocks = (
                [each for each in walk(guard) if each.op == "block"] if guard.flags & BLOCK else []
            )
            for block in blocks:
                is_plain = guard.op == "<" and len(blocks) == 1
                limits[axis_of(block)[0]].add(guard.args[1] if is_plain else guard)
        for axis, count in counts.items():
            if launch and limits[axis] and limits[axis] <= set(counts.values()) - {count}:
                yield access, launch.node, f"the grid's {axis} is for another size than is tested"


def _only_tile_tested(trace: Trace, accesses: list[Access]) -> Iterator[Suspect]:
    for access in accesses if trace.launch else ():
        for loop in access.context.loops:
            test = loop.condition
            if test.op != "<" or test.flags & (THREAD | UNSURE):
                continue
            # The end of a segment is looked up.
            if not _is_size(test.args[1]) and test.args[1].op != "load":
                continue
            start, size = test.args
            scale = scale_within(access.offset, start)
            steps = [step for _, step in loop.strides.values()]
            for lane in (atom for atom in atoms_of(access.offset) if scale and atom.op == "thread"):
                if (
                    scale_within(access.offset, lane) is scale
                    and axis_of(lane)[1] in steps
                    and not _is_tested(access, lane, THREAD)
                    and not is_divisibility_known(access.context.guards, size)
                ):
                    yield access, loop.node, "this tests only the start of the tile"


def _bounds_of(access: Access) -> Iterable[tuple[Term, Term]]:
    """The tests `index < size` that guard an access at that index."""
    for guard in access.context.guards:
        if guard.op == "<" and guard.args[0].flags & (BLOCK | DATA | UNSURE) == BLOCK:
            index, size = guard.args
            if _is_size(size) and scale_within(access.offset, index):
                yield index, size


def _is_size(term: Term) -> bool:
    return term.flags & (RUNTIME | THREAD | BLOCK | TRIP) == RUNTIME


def _is_tested(access: Access, index: Term, kind: int, size: Term | None = None) -> bool:
    """Whether any guard bears on the blockIdx or threadIdx in `index`."""
    guards = [guard for guard in access.context.guards if guard.flags & kind]
    if index.flags & THREAD and not any(g.flags & THREAD for g in access.context.guards):
        # That the block's first element is below the size says nothing of its others.
        first = parts_where(index, lambda flags: not flags & THREAD)
        starts = (guard for guard in guards if guard.op == "<" and guard.args[1] is size)
        for guard in list(starts):
            if parts_where(guard.args[0], lambda flags: not flags & TRIP) is first:
                guards.remove(guard)
    wanted = {term for term in walk(index) if term.op in ("block", "thread") and term.flags & kind}
    upper = (guard for guard in guards if not _is_lower_bound(guard))
    binding = (guard for guard in upper if not _has_way_round(guard, wanted))
    return not wanted.isdisjoint(walk(*binding))


def _is_lower_bound(guard: Term) -> bool:
    """`i != 0` or `i >= 2`, of an index that only grows with the thread and the block."""
    if guard.op not in ("<", "<=", "!="):
        return False
    least, index = guard.args[::-1] if guard.op == "!=" else guard.args
    grows = all(
        k > 0 and all(atom.op in _GROWING for atom in atoms) for atoms, k in index.parts.items()
    )
    return least.value is not None and grows


def _has_way_round(guard: Term, wanted: set[Term]) -> bool:
    """`row < rows || column < columns` bounds neither."""
    # The `else` of `i < n && keep[i]` takes in the threads past the end.
    past = (case for case in guard.args if case.op == "<=" and _is_size(case.args[0]))
    if (
        guard.op == "or"
        and guard.flags & DATA
        and any(wanted & set(atoms_of(case.args[1])) for case in past)
    ):
        return True
    if guard.op != "or" or not all(
        case.op == "<" and _is_size(case.args[1]) for case in guard.args
    ):
        return False
    return any(case.flags & BLOCK and wanted.isdisjoint(walk(case)) for case in guard.args)
