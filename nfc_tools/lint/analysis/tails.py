"""Accesses that take a whole tile where the data ends in part of one.

On sizes that are multiples of the tile, the number of elements that an access touches grows in a
straight line with the size. That line is the array's length, and an odd size must keep within it.
"""

from collections.abc import Iterator
from contextlib import suppress
from math import gcd, lcm, prod

from nfc_tools.lint.analysis.algebra import ORDERINGS
from nfc_tools.lint.analysis.events import Access, Branch
from nfc_tools.lint.analysis.naming import HEAD
from nfc_tools.lint.analysis.promises import is_validated
from nfc_tools.lint.analysis.shapes import allocated_bytes, given_for, name_of, rounded_up, sizes_in
from nfc_tools.lint.analysis.terms import (
    BLOCK,
    TRIP,
    Term,
    add,
    axis_of,
    flags_of,
    multiply,
    split_multiples,
    subtract,
    walk,
)
from nfc_tools.lint.analysis.trace import Trace
from nfc_tools.lint.analysis.trials import (
    STRIDING_BLOCKS,
    Setting,
    Trial,
    Unknown,
    leaves_of,
    positions_in,
)
from nfc_tools.source.model import Choice, Variable

_MAX_TILE = 4096
_WIDTHS = (33, 256)
_MAX_ACCESSES = 48


def past_the_end(trace: Trace, accesses: list[Access]) -> Iterator[tuple[Access, Term, int]]:
    """Each with a size, and a value of it that is no whole number of tiles."""
    launch = trace.launch
    if launch is None or not is_validated(trace, launch, *(each.term for each in launch.arguments)):
        return
    patterns = {(each.offset, each.base, each.context.guards): each for each in reversed(accesses)}
    for access in list(reversed(patterns.values()))[:_MAX_ACCESSES]:
        with suppress(Unknown):
            setting = Setting(trace, access, access.offset)
            for size in setting.sizes:
                # A head's extents come in pairs and in vectors.
                is_any = is_validated(trace, launch, size) and not HEAD.search(name_of(size))
                if is_any and _is_open(trace, access, setting, size):
                    value = _overrun_at(trace, access, setting, size)
                    if value := value or _into_next_row(access, setting, size):
                        yield access, size, value


def _is_open(trace: Trace, access: Access, setting: Setting, size: Term) -> bool:
    """Whether the size sets how far the access goes, and no test of the whole index stops it."""
    tests = [each for each in setting.guards if size in leaves_of(each)]
    spans = {each for each, extent in setting.extents.items() if size in leaves_of(extent)}
    driven = (positions_in(*tests) | spans) & positions_in(access.offset)
    if not driven or _is_rounded(size, access.offset, *tests):
        return False
    if element_size(access) == (access.size.value or 1):
        for test in (each for each in tests if each.op == "<" and each.args[1] is size):
            rest = subtract(access.offset, multiply(access.size, test.args[0]))
            if () not in rest.parts and not rest.flags & TRIP and not driven & positions_in(rest):
                return False
    # A kernel that tests its index may still write a result for each thread of each block.
    is_by_block = all(each.op == "block" for each in driven)
    guards = (guard for each in trace.global_accesses for guard in trace.own_guards(each))
    return not (is_by_block and access.mode != "read" and size in sizes_in(*guards))


def _is_rounded(size: Term, *terms: Term) -> bool:
    """Whether the terms hold the size rounded to a multiple, as the length of a padded array is."""
    for term in walk(*terms):
        scaled = (atom for atoms, k in term.parts.items() if abs(k) > 1 for atom in atoms)
        rounded = [term] if term.op == "&" else [each for each in scaled if each.op == "/"]
        if any(not positions_in(each) and size in leaves_of(each) for each in rounded):
            return True
    return False


def is_padded(trace: Trace, access: Access) -> bool:
    """Whether this fills in past the data, or the array holds whole tiles."""
    value = access.value
    if access.mode == "write" and value.op == "select" and value.args[0].op in ORDERINGS:
        is_by_position = positions_in(value.args[0]) & positions_in(access.offset)
        choices = (each.condition for each in trace.all(Branch) if isinstance(each.node, Choice))
        is_meant = value not in trace.names and value.args[0] in choices
        # Its rows are of another length than those that the test is for.
        is_meant |= not sizes_in(access.offset) <= sizes_in(*trace.own_guards(access), value)
        if is_by_position and is_meant and any(not arm.flags for arm in value.args[1:]):
            return True
    if _is_laid_out_by_tiles(trace, access):
        return True
    array = given_for(trace, access.base)
    length = allocated_bytes(array) if array else ()
    return any(_is_rounded(size, *length) for size in sizes_in(*length))


def _is_laid_out_by_tiles(trace: Trace, access: Access) -> bool:
    """Whether the array's rows are as long as the rounded-up grid is wide."""
    if trace.launch is None:
        return False
    axes = zip("xyz", trace.launch.grid, strict=True)
    rounded = {axis: extent for axis, extent in axes if rounded_up(extent)}
    pitches = (atom for atoms in access.offset.parts if flags_of(atoms) & BLOCK for atom in atoms)
    return any(
        atom in rounded.values() or (atom.op == "grid_size" and axis_of(atom)[0] in rounded)
        for atom in pitches
    )


def _overrun_at(trace: Trace, access: Access, setting: Setting, size: Term) -> int:
    tile = _tile(setting, size)
    if tile < 2:
        return 0
    odd = setting.choose({size: tile + 1})
    whole = [odd | {size: each} for each in (tile, 2 * tile)]
    if not tile < odd[size] < 2 * tile or any(setting.choose(each) != each for each in whole):
        return 0
    one, two, found = (len(set(setting.run(each).column(access.offset))) for each in (*whole, odd))
    # A thread that takes several elements in turn makes an access for each.
    twins = (each for each in trace.global_accesses if each.base is access.base)
    turns = {subtract(each.offset, access.offset).value for each in twins} - {None}
    grown = (two - one) * (access.size.value or 1) * len(turns)
    # What grows by less than an element is a result for each tile, or is packed.
    if not 0 < one < two or grown % (tile * element_size(access)):
        return 0
    # An array that is not read to its very end is still no shorter than its size.
    extra = max(2 * one - two, 0)
    return odd[size] if (found - extra) * tile > (two - one) * odd[size] else 0


def _into_next_row(access: Access, setting: Setting, size: Term) -> int:
    """As `row[c + 1]` does for every `c` below the width."""
    rows, within = split_multiples(access.offset, size)
    pitches = [k for atoms, k in rows.parts.items() if len(atoms) == 1 and positions_in(*atoms)]
    if not pitches or sizes_in(within) or not access.size.value:
        return 0
    if start := rows.parts.get(()):
        # Only an index that counts down from the width stays in its row.
        if any(k > 0 for atoms, k in within.parts.items() if atoms):
            return 0
        within = add(within, size, start)
    if positions_in(rows) & positions_in(within):
        return 0
    # Several rows may make up one record.
    pitch = gcd(*rows.parts.values())
    tried = (setting.choose({size: each}) for each in _WIDTHS)
    ends = ((each[size], max(setting.run(each).column(within), default=-1)) for each in tried)
    found = [width for width, end in ends if pitch * width <= end < 2 * pitch * width]
    return found[0] if len(found) == len(_WIDTHS) else 0


def element_size(access: Access) -> int:
    """That of the array as it is declared, which a vector access takes several of."""
    label, width = access.base.label, access.size.value or 1
    element = label.type.element if isinstance(label, Variable) else None
    return min(element.size or width, width) if element else width


def _tile(setting: Setting, size: Term) -> int:
    """A number that every step towards the size divides, or 0 if that is large."""
    terms = [
        each for each in (*setting.guards, *setting.extents.values()) if size in leaves_of(each)
    ]
    sizes = setting.choose({size: _MAX_TILE})
    shape = Trial(sizes)
    steps = [1]
    for term in walk(*terms, stop=("load",)):
        for atoms, step in (each for each in term.parts.items() if each[0]):
            for atom in atoms:
                if atom.op == "block_size":
                    step *= shape.value(setting.extents[atom])
                step *= STRIDING_BLOCKS if atom.op == "grid_size" else 1
            steps.append(step)
        if term.op in ("/", "%") and size in leaves_of(term.args[0]):
            inner = (each.args[1] for each in walk(term) if each.op == "/")
            steps.append(prod(each.value or 1 for each in inner))
            if not positions_in(term.args[1]) and not leaves_of(term.args[1]) - sizes.keys():
                steps.append(shape.value(term.args[1]) or 1)
    tile = lcm(*steps)
    return tile if tile <= _MAX_TILE else 0
