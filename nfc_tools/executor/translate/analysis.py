"""What is known of a function's registers before it is translated."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TypeVar

from nfc_tools.executor.translate.flow import Flow
from nfc_tools.ptx.syntax import Address, Instruction, Operand, bits_of

T = TypeVar("T")

_SWAP = re.compile("cas(?!t)", re.IGNORECASE)
_WITHOUT_RESULT = ("bra", "brx", "bar", "barrier", "call", "nanosleep", "offer", "pmevent")
# Their results come from memory or from other threads.
_IMPORTING = ("ld", "ldu", "atom", "shfl", "vote", "match", "redux")
_IMPORTING_MATRICES = ("ldmatrix", "movmatrix", "mma", "wmma")


class Analysis:
    def __init__(self, flow: Flow, kernel_parameters: Iterable[str]) -> None:
        self.flow = flow
        self._effects = [
            [(each, *self.registers_of(each)) for each in block.instructions]
            for block in flow.blocks
        ]
        self._feeds: dict[str, list[str]] = defaultdict(list)
        self._fed_by: dict[str, list[str]] = defaultdict(list)
        self._read = {name for each in self._effects for _, _, read in each for name in read}
        self._writes = Counter(
            name for each in self._effects for _, names, _ in each for name in names
        )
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
    def carried(self) -> list[str]:
        """The registers that live from one stretch into another."""
        pairs = zip(self.flow.blocks, self.live_out, strict=True)
        ends = (live for block, live in pairs if block.ending and block.ending.opcode == "offer")
        return sorted(set().union(*ends))

    @cached_property
    def most_live(self) -> int:
        """The most 32-bit registers that are in use at once."""
        most = 0
        for effects, live_out in zip(self._effects, self.live_out, strict=True):
            live = set(live_out)
            words = sum(map(self._words, live))
            for _, written, read in reversed(effects):
                words -= sum(map(self._words, live.intersection(written)))
                live.difference_update(written)
                words += sum(map(self._words, set(read) - live))
                live.update(read)
                most = max(most, words)
        return most

    def _words(self, register: str) -> int:
        return (bits_of(self.flow.register_type(register)) + 16) // 32

    def is_constant(self, register: str) -> bool:
        """Whether one instruction gives it every value that is read."""
        return self._writes[register] == 1 and register not in self.unset

    def is_read(self, register: str) -> bool:
        return register in self._read

    def is_in_loop(self, index: int) -> bool:
        return any(
            min(each.successors, default=index + 1) <= index for each in self.flow.blocks[index:]
        )

    @cached_property
    def loop_deciders(self) -> set[str]:
        """The registers on which the end of some loop, here or in a caller, may depend."""
        blocks = self.flow.blocks
        results = (each for name, each in self._passed.items() if "func_retval" in name)
        deciders = [register for registers in results for register in registers]
        for last, block in enumerate(blocks):
            for first in (each for each in block.successors if each <= last):
                for index in range(first, last + 1):
                    ending = blocks[index].ending
                    if ending and ending.guard and self._may_leave(index, first, last):
                        deciders.append(ending.guard.removeprefix("!"))
        return closure(deciders, self._fed_by)

    @cached_property
    def branch_deciders(self) -> set[str]:
        endings = filter(None, (block.ending for block in self.flow.blocks))
        return closure([each.guard.removeprefix("!") for each in endings], self._fed_by)

    def is_first_guess(self, result: str, base: str) -> bool:
        """Whether a load only seeds a compare-and-swap of its location, which then checks it."""
        return any(result in guesses and base in places for places, guesses in self._swaps)

    @cached_property
    def _swaps(self) -> list[tuple[set[str], set[str]]]:
        """For each compare-and-swap, what its address and its expected value are made from."""
        found = []
        for instruction in self.flow.instructions:
            match instruction:
                case Instruction("atom", modifiers, (_, place, guess, _)) if "cas" in modifiers:
                    found.append((self._registers([place]), self._registers([guess])))
                case Instruction("call", _, (_, str(name), (place, guess, _))) if _SWAP.search(
                    name
                ):
                    found.append((self._passed[str(place)], self._passed[str(guess)]))
        sources = self._fed_by | self._fed_through_frame if found else {}
        return [(closure(a, sources), closure(b, sources)) for a, b in found]

    @property
    def _fed_through_frame(self) -> dict[str, list[str]]:
        sources: dict[str, list[str]] = defaultdict(list)
        for instruction in self.flow.instructions:
            match instruction:
                case Instruction("ld", _, (str(result), Address("%SP", offset))):
                    sources[result].append(f"%SP+{offset}")
                case Instruction("st", _, (Address("%SP", offset), str(value))):
                    sources[f"%SP+{offset}"].append(value)
        return sources

    @cached_property
    def _passed(self) -> dict[str, list[str]]:
        """The registers that are stored to each parameter and result."""
        passed: dict[str, list[str]] = defaultdict(list)
        for instruction in self.flow.instructions:
            match instruction:
                case Instruction("st", ("param", *_), (Address(name), value)):
                    passed[name] += self._registers([value])
        return passed

    def _may_leave(self, index: int, first: int, last: int) -> bool:
        blocks = self.flow.blocks
        targets = list(blocks[index].successors)
        for target in tuple(targets):
            if len(blocks[target].instructions) <= 1 and len(blocks[target].successors) == 1:
                targets += blocks[target].successors
        return any(not first <= target <= last for target in targets)

    def registers_of(self, instruction: Instruction) -> tuple[list[str], list[str]]:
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
        return list(filter(self.flow.register_type, names))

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
            for successor in self.flow.blocks[index].successors:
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
    reached, pending = set(start), list(start)
    while pending:
        fresh = set(edges.get(pending.pop(), ())) - reached
        reached |= fresh
        pending += fresh
    return reached
