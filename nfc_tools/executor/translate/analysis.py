"""What is known of a function's registers before it is translated."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TypeVar

from nfc_tools.executor.translate.flow import Flow
from nfc_tools.ptx.syntax import Address, Instruction, Operand

T = TypeVar("T")

_WITHOUT_RESULT = ("bra", "brx", "bar", "barrier", "call", "nanosleep", "pmevent", "setmaxnreg")
# Their results come from memory or from other threads.
_IMPORTING = ("ld", "ldu", "atom", "shfl", "vote", "match", "redux", "ldmatrix", "movmatrix")
_IMPORTING_MATRICES = ("mma", "wmma")


class Analysis:
    def __init__(self, flow: Flow, kernel_parameters: Iterable[str]) -> None:
        self._flow = flow
        self._effects = [
            [(each, *self._registers_of(each)) for each in block.instructions]
            for block in flow.blocks
        ]
        self._feeds: dict[str, list[str]] = defaultdict(list)
        self._fed_by: dict[str, list[str]] = defaultdict(list)
        imported = []
        parameters = set(kernel_parameters)
        for instruction, written, read in (effect for each in self._effects for effect in each):
            if instruction.opcode not in (*_IMPORTING, *_IMPORTING_MATRICES):
                for source in read:
                    self._feeds[source] += written
                for target in written:
                    self._fed_by[target] += read
            elif getattr(instruction.operands[-1], "base", "") not in parameters:
                imported += written
        live = self._live_on_entry()
        # Registers that some path reads before it writes them.
        self.unset = live[0]
        # For each block, the registers whose values later blocks need.
        self.live_out = [set().union(*(live[n] for n in each.successors)) for each in flow.blocks]
        # Registers that can hold undefined bits. No others need to be followed.
        self.suspect = closure([*imported, *self.unset], self._feeds)

    @cached_property
    def loop_deciders(self) -> set[str]:
        """The registers on which the end of some loop depends."""
        blocks = self._flow.blocks
        guards = []
        for last, block in enumerate(blocks):
            for first in (each for each in block.successors if each <= last):
                for index in range(first, last + 1):
                    ending = blocks[index].ending
                    if ending and ending.guard and self._may_leave(index, first, last):
                        guards.append(ending.guard.removeprefix("!"))
        return closure(guards, self._fed_by)

    def _may_leave(self, index: int, first: int, last: int) -> bool:
        blocks = self._flow.blocks
        targets = list(blocks[index].successors)
        for target in tuple(targets):
            if len(blocks[target].instructions) <= 1 and len(blocks[target].successors) == 1:
                targets += blocks[target].successors
        return any(not first <= target <= last for target in targets)

    def _registers_of(self, instruction: Instruction) -> tuple[list[str], list[str]]:
        operands = instruction.operands
        has_result = instruction.opcode not in _WITHOUT_RESULT or "red" in instruction.modifiers
        results = int(bool(has_result and operands) and not isinstance(operands[0], Address))
        read = self._registers((*operands[results:], instruction.guard))
        return self._registers(operands[:results]), read

    def _registers(self, operands: Iterable[Operand]) -> list[str]:
        names: list[str] = []
        for operand in operands:
            if isinstance(operand, str):
                names += operand.removeprefix("!").split("|")
            else:
                names += [operand.base] if isinstance(operand, Address) else operand
        return list(filter(self._flow.register_type, names))

    def _live_on_entry(self) -> list[set[str]]:
        live: list[set[str]] = []
        written: list[set[str]] = []
        predecessors = defaultdict(list)
        for index, effects in enumerate(self._effects):
            live.append(set())
            written.append(set())
            for _, results, sources in effects:
                live[-1].update(name for name in sources if name not in written[-1])
                written[-1].update(results)
            for successor in self._flow.blocks[index].successors:
                predecessors[successor].append(index)
        pending = set(range(len(live)))
        while pending:
            for index in sorted(pending, reverse=True):
                pending.discard(index)
                for earlier in predecessors[index]:
                    if more := live[index] - written[earlier] - live[earlier]:
                        live[earlier] |= more
                        pending.add(earlier)
        return live


def closure(start: list[T], edges: Mapping[T, Iterable[T]]) -> set[T]:
    reached = set(start)
    while start:
        fresh = set(edges.get(start.pop(), ())) - reached
        reached |= fresh
        start += fresh
    return reached
