"""Generated code as a graph of symbols, and the walk that compares two such graphs.

Exported symbols pair by name. A local one pairs with whatever stands in its place on the other
side, one to one, so its name cannot matter and a swap of two cannot hide.
"""

import difflib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from msgspec import Struct

from nfc_tools.toolchain.demangle import demangle_all

# Stands in a line for a symbol that the program itself defines.
HOLE = "\0"

_MODULE_NAME = re.compile(r"(1[01]\d|\d\d)(_GLOBAL__N__|_INTERNAL_)[0-9a-f]{8}_\w+")
_STATIC_PREFIX = re.compile(r"__nv_static_(\d+)_(\w+)")
_DIFF_LINES = 14


class Unit(Struct):
    """A function or a datum."""

    lines: list[str]
    # What fills the holes of `lines`, in order.
    references: list[str]
    # Its name is part of the program, or it runs without being named.
    is_root: bool = False
    # Its name comes from a counter or a local variable, so equal names need not mean the same.
    is_nameless: bool = False
    # It can be neither written nor told from an equal copy.
    is_literal: bool = False
    # It means nothing unless something refers to it.
    is_disposable: bool = False


class Program(Struct):
    # Such as "sm_80" or "host".
    target: str
    units: dict[str, Unit]
    # From each symbol and label to the unit that holds it.
    owners: dict[str, str]
    # The lines of each source file that gave rise to some code.
    lines: dict[str, set[int]]


class Mismatch(Struct, frozen=True):
    target: str
    symbol: str
    # "differs", "is new" or "is gone".
    event: str
    diff: str = ""


def without_hashes(text: str) -> str:
    """nvcc names what is local to a file after a hash of its path and its first symbol."""

    def of_module(match: re.Match[str]) -> str:
        name = "_GLOBAL__N_1" if "GLOBAL" in match[2] else "_INTERNAL_1"
        return f"{len(name)}{name}{match[0][len(match[1]) + int(match[1]) :]}"

    text = _STATIC_PREFIX.sub(lambda match: "__nv_static_" + match[2][int(match[1]) :], text)
    return _MODULE_NAME.sub(of_module, text)


def mismatches(old: Program, new: Program) -> list[Mismatch]:
    return list(_Walk(old, new).run())


class _Walk:
    def __init__(self, old: Program, new: Program) -> None:
        self._old, self._new = old, new
        self._forward: dict[str, str] = {}
        self._backward: dict[str, str] = {}
        # Pairs of units, each with the named unit through which it was reached.
        self._queue: dict[tuple[str, str], str] = {}
        self._pending: list[tuple[str, str]] = []

    def run(self) -> Iterator[Mismatch]:
        old, new = self._old.units, self._new.units
        for name in sorted(old.keys() | new.keys()):
            roots = [name in side and side[name].is_root for side in (old, new)]
            if all(roots):
                self._pair(name, name, name)
            elif any(roots):
                yield Mismatch(self._new.target, name, "is gone" if roots[0] else "is new")
        found = list(self._drain())
        yield from found
        if not found:
            yield from self._leftovers()

    def _drain(self) -> Iterator[Mismatch]:
        while self._pending:
            pair = self._pending.pop()
            was, now = self._old.units[pair[0]], self._new.units[pair[1]]
            blamed = self._queue[pair] if now.is_nameless else pair[1]
            if was.lines != now.lines or len(was.references) != len(now.references):
                yield Mismatch(self._new.target, blamed, "differs", _diff(was, now, named=False))
                continue
            links = zip(was.references, now.references, strict=True)
            if not all([self._pair(here, there, blamed) for here, there in links]):  # noqa: C419
                yield Mismatch(self._new.target, blamed, "differs", _diff(was, now, named=True))

    def _pair(self, here: str, there: str, origin: str) -> bool:
        pair = self._old.owners[here], self._new.owners[there]
        was, now = self._old.units[pair[0]], self._new.units[pair[1]]
        if not (was.is_literal and now.is_literal):
            if not self._may_be_renamed(*pair):
                return False
            for left, right in (pair, (here, there)):
                if self._forward.setdefault(left, right) != right:
                    return False
                if self._backward.setdefault(right, left) != left:
                    return False
        if pair not in self._queue:
            self._queue[pair] = origin
            self._pending.append(pair)
        return True

    def _may_be_renamed(self, here: str, there: str) -> bool:
        was, now = self._old.units[here], self._new.units[there]
        if here == there or (
            was.is_nameless and now.is_nameless and not (was.is_root or now.is_root)
        ):
            return True
        is_kept = here in self._new.units or there in self._old.units
        return not (was.is_root or now.is_root or is_kept)

    def _leftovers(self) -> Iterator[Mismatch]:
        """What nothing refers to and was emitted all the same, as `used` asks for."""
        shapes: list[dict[tuple[str, ...], list[str]]] = []
        for side, program in enumerate((self._old, self._new)):
            visited = {pair[side] for pair in self._queue}
            shapes.append(defaultdict(list))
            for name, unit in program.units.items():
                if name not in visited and not unit.is_disposable and not unit.is_root:
                    shapes[side][tuple(unit.lines)].append(name)
        counts = [Counter({shape: len(names) for shape, names in each.items()}) for each in shapes]
        for side, event in enumerate(("is gone", "is new")):
            for shape in counts[side] - counts[1 - side]:
                yield Mismatch(self._new.target, shapes[side][shape][0], event)
        if counts[0] == counts[1]:
            for shape, names in shapes[0].items():
                for here, there in zip(sorted(names), sorted(shapes[1][shape]), strict=True):
                    self._queue[here, there] = there
                    self._pending.append((here, there))
            yield from self._drain()


def _diff(old: Unit, new: Unit, *, named: bool) -> str:
    """A few lines from where the code first differs. Renumbering alone is shown last of all."""
    sides = [_filled(old), _filled(new)]
    keys = sides
    if not named:
        keys = [
            [re.sub(r"(%\w+_|%[a-z]+|\$L)\d+", r"\1", line) for line in unit.lines]
            for unit in (old, new)
        ]
        keys = keys if keys[0] != keys[1] else [old.lines, new.lines]
    start = next((at for at, (a, b) in enumerate(zip(*keys, strict=False)) if a != b), None)
    start = min(map(len, keys)) if start is None else start
    window = slice(start, start + 10 * _DIFF_LINES)
    matcher = difflib.SequenceMatcher(None, keys[0][window], keys[1][window], autojunk=False)
    lines = [f"  {line}" for line in sides[1][max(start - 1, 0) : start]]
    for tag, *bounds in matcher.get_opcodes()[:3]:
        was, now = sides[0][window][slice(*bounds[:2])], sides[1][window][slice(*bounds[2:])]
        if tag == "equal":
            lines += [f"  {line}" for line in now[:2]]
            if len(now) > 2:
                break
        else:
            half = _DIFF_LINES // 3
            lines += [*(f"- {line}" for line in was[:half]), *(f"+ {line}" for line in now[:half])]
    return "\n".join(demangle_all(line)[:160] for line in lines[:_DIFF_LINES])


def _filled(unit: Unit) -> list[str]:
    names = iter(unit.references)
    return [re.sub(HOLE, lambda _: next(names, ""), line) for line in unit.lines]
