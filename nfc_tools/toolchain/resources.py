"""Each kernel's registers, shared memory and spills, as `ptxas -v` reports them."""

import re
from itertools import groupby
from operator import attrgetter

from msgspec import Struct

from nfc_tools.report.result import Table
from nfc_tools.toolchain.builder import Build
from nfc_tools.toolchain.demangle import demangle, kernel_name

_ENTRY = re.compile(r"^ptxas info *: Compiling entry function '(.+)' for '(\w+)'$", re.MULTILINE)
_LONGEST_NAME = 240

_FIGURES = ("registers", "shared_memory", "stack", "spill_stores", "spill_loads")


class Resources(Struct, frozen=True):
    """Sizes are bytes. Shared memory is the static part: a launch may add more."""

    path: str
    name: str
    signature: str
    symbol: str
    arch: str
    registers: int
    shared_memory: int
    stack: int
    spill_stores: int
    spill_loads: int

    def moves_since(self, was: "Resources") -> list[tuple[str, int, int]]:
        """Each figure that differs, with its old and its new value."""
        figures = zip(_FIGURES, *map(attrgetter(*_FIGURES), (was, self)), strict=True)
        return [(name, before, after) for name, before, after in figures if before != after]


def parse_resources(path: str, build: Build) -> list[Resources]:
    _, *parts = _ENTRY.split(build.log if build.succeeded else "")
    kernels = [
        Resources(
            path,
            kernel_name(symbol),
            demangle(symbol),
            symbol,
            arch,
            registers=_figure("registers", section),
            shared_memory=_figure("bytes smem", section),
            stack=_figure("bytes stack frame", section),
            spill_stores=_figure("bytes spill stores", section),
            spill_loads=_figure("bytes spill loads", section),
        )
        for symbol, arch, section in zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    ]
    return sorted(kernels, key=lambda kernel: (kernel.signature, len(kernel.arch), kernel.arch))


def resource_tables(kernels: list[Resources]) -> list[Table]:
    return [_table(path, list(group)) for path, group in groupby(kernels, attrgetter("path"))]


def _table(path: str, kernels: list[Resources]) -> Table:
    signatures: dict[str, set[str]] = {}
    for kernel in kernels:
        signatures.setdefault(kernel.name, set()).add(kernel.signature)
    rows: list[tuple[str | int, ...]] = []
    for kernel in kernels:
        # Overloads differ only in their parameters.
        name = kernel.name if len(signatures[kernel.name]) == 1 else kernel.signature
        name = name.removeprefix("void ")
        if len(name) > _LONGEST_NAME:
            name = f"{name[: _LONGEST_NAME // 2]}...{name[-_LONGEST_NAME // 2 :]}"
        rows.append((kernel.arch, *attrgetter(*_FIGURES)(kernel), name))
    columns = ("arch", "registers", "shared", "stack", "spill stores", "spill loads", "kernel")
    return Table(path, columns, rows)


def _figure(unit: str, section: str) -> int:
    # The kernel's own figures come first, and those of the functions that it calls follow.
    found = re.search(rf"\b(\d+) {unit}", section.partition("Compile time")[0])
    return int(found[1]) if found else 0
