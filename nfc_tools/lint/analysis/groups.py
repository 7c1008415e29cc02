"""What a symbolic run knows of cooperative groups, and of CUB's collectives."""

import re
from functools import reduce
from typing import cast

from nfc_tools.lint.analysis.algebra import apply, field
from nfc_tools.lint.analysis.events import Barrier, Reach, Value, space_of
from nfc_tools.lint.analysis.operations import Operations
from nfc_tools.lint.analysis.sampling import WARP_SIZE
from nfc_tools.lint.analysis.shapes import constant_named
from nfc_tools.lint.analysis.state import Cell, Place
from nfc_tools.lint.analysis.terms import (
    DATA,
    ONE,
    RUNTIME,
    THREAD,
    UNSURE,
    ZERO,
    Term,
    add,
    constant,
    fresh,
    make,
    multiply,
)
from nfc_tools.source.model import INT, LONG, UNKNOWN, Node, Type

_BLOCK_ALGORITHMS = ("Reduce", "Scan", "Sort", "Exchange", "Histogram", "Discontinuity")
_MAKERS: dict[str, Reach] = {"this_thread_block": "block", "this_grid": "grid"}
_TYPES: dict[str, Reach] = {
    "thread_block": "block",
    "grid_group": "grid",
    "thread_block_tile": "warp",
}
_EXCHANGES = ("shfl", "reduce", "inclusive", "exclusive", "ballot", "any", "all")
_INDICES = {
    "thread_index": "threadIdx",
    "group_index": "blockIdx",
    **dict.fromkeys(("group_dim", "dim_threads"), "blockDim"),
}
_TILE_SIZE = re.compile(r"tiled_partition\s*<\s*(\w+)")
# With this many arguments, a reduction is told how many threads take part.
_PARTIAL = {"Sum": 2, "Reduce": 3}


class Groups(Operations):
    def barrier(self, node: Node, scope: Reach, mask: Term | None = None) -> None:
        self.record(Barrier(node, self.context, scope, mask), in_flow=True)

    def exchanged(self, term: Term, name: str) -> Term:
        """A value from other lanes. Most exchanges end with all lanes agreeing."""
        is_broadcast = name == "__shfl_sync" and not term.flags & DATA
        if is_broadcast and term.op == "/" and (term.args[1].value or 1) % WARP_SIZE == 0:
            # The number of the warp, which every lane has already.
            return term
        return fresh("exchange", term, flags=DATA | RUNTIME | UNSURE * is_broadcast, hides=THREAD)

    def thread_rank(self) -> Term:
        (x, y, z), (width, height, _) = map(self._along_axes, ("threadIdx", "blockDim"))
        return add(x, multiply(width, add(y, multiply(height, z))))

    def collective(self, kind: Type, storage: Place) -> Value | None:
        """An object of CUB's that is made from its shared `TempStorage`."""
        if not isinstance(storage, Cell) or space_of(storage.address.args[0]) != "shared":
            return None
        if "cub::" not in kind.name and (kind.record or "Storage" not in storage.type.name):
            return None
        is_block = "Block" in kind.name and kind.name.endswith(_BLOCK_ALGORITHMS)
        # Loads and stores use their storage only when they transpose.
        is_block |= "Block" in kind.name and b"_TRANSPOSE" in self.trace.file.code
        scope = "block" if is_block else "warp" if "Warp" in kind.name else "unknown"
        return Value(make("collective", self.address_of(storage).term, label=scope), kind)

    def run_collective(self, node: Node, owner: Value, name: str, count: int) -> None:
        """CUB's block algorithms write their storage, synchronise, and read it."""
        storage = Cell(owner.term.args[0], UNKNOWN, ONE)
        if owner.term.label != "block":
            self.barrier(node, "warp" if owner.term.label == "warp" else "unknown")
            return
        needs_all = owner.type.name.endswith(_BLOCK_ALGORITHMS) and _PARTIAL.get(name) != count
        self.access(storage, "write", ZERO, node).is_collective = True
        self.barrier(node, "block" if needs_all else "unknown")
        self.access(storage, "read", ZERO, node).is_collective = True

    def group_call(self, node: Node, name: str, values: list[Value]) -> Value | None:
        if name in _MAKERS:
            return Value(make("group", label=_MAKERS[name]), UNKNOWN)
        if not values:
            return None
        if name == "tiled_partition":
            return Value(make("group", self._tile_size(node, values), label="warp"), UNKNOWN)
        group = values[0]
        is_made_here = group.term.op == "group"
        scope = (
            cast(Reach, group.term.label)
            if is_made_here
            else _TYPES.get(group.type.name.rpartition("::")[2])
        )
        if scope is None:
            return None
        tile = group.term.args[0] if is_made_here and group.term.args else constant(WARP_SIZE)
        if name == "sync":
            self.barrier(node, scope if 0 < (tile.value or 0) <= WARP_SIZE else "unknown")
            return group
        if name.startswith(_EXCHANGES):
            self.barrier(node, "shuffle")
            operands = make("reduce", *(value.term for value in values[1:]))
            return Value(self.exchanged(operands, name), values[min(1, len(values) - 1)].type)
        if scope == "block" and name in _INDICES:
            self.axes_used.update(self.axes_named())
            return Value(self.builtins[_INDICES[name]], Type("record", "dim3"))
        term = self._position(scope, "size" if name == "num_threads" else name, tile)
        return Value(term, LONG if scope == "grid" else INT) if term else None

    def _tile_size(self, node: Node, values: list[Value]) -> Term:
        """The parser drops a foreign template's arguments, so the size is read from the text."""
        written = _TILE_SIZE.search(self.trace.file.text(node))
        if len(values) > 1 or not written:
            return values[1].term if len(values) > 1 else constant(WARP_SIZE)
        name = written[1]
        if name in self.bound_values:
            return self.bound_values[name].term
        size = constant_named(self.trace.file, name) or WARP_SIZE * ("warp" in name.lower())
        return constant(size) if size else make("template", label=name)

    def _position(self, scope: Reach, name: str, tile: Term) -> Term | None:
        rank, size = self.thread_rank(), reduce(multiply, self._along_axes("blockDim"))
        if scope == "block":
            return {"thread_rank": rank, "size": size}.get(name)
        if scope == "warp":
            return {
                "thread_rank": apply("%", rank, tile),
                "meta_group_rank": apply("/", rank, tile),
                "meta_group_size": apply("/", size, tile),
                "size": tile,
            }.get(name)
        # A grid that is only ever asked for ranks is as good as flat.
        block, blocks = (field(self.builtins[each], "x") for each in ("blockIdx", "gridDim"))
        return {
            "thread_rank": add(multiply(block, size), rank),
            "size": multiply(blocks, size),
            "block_rank": block,
            "num_blocks": blocks,
        }.get(name)

    def _along_axes(self, builtin: str) -> list[Term]:
        return [field(self.builtins[builtin], axis) for axis in "xyz"]
