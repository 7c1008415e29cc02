"""Registers that can only point to one place in the frame, so that no check is needed to use them.

Unoptimised C++ reaches most locals through `this` and references, which it keeps in the frame.
"""

from collections import Counter

from nfc_tools.executor.translate.analysis import Analysis
from nfc_tools.executor.translate.flow import Flow
from nfc_tools.executor.translate.frame import FRAME_POINTERS, Frame, Slot
from nfc_tools.ptx.syntax import Address, Instruction

Place = tuple[Slot, int]


def known_pointers(flow: Flow, analysis: Analysis, frame: Frame) -> dict[str, Place]:
    instructions = flow.instructions
    holders = _set_once(instructions, frame)
    pointers: dict[str, Place] = {}
    held: dict[int, Place] = {}
    for instruction in instructions:
        place = None
        match instruction:
            case Instruction("add", ("u64" | "s64",), (_, str(base), str(step))) if step.isdigit():
                if base in FRAME_POINTERS:
                    place = frame.find(base, int(step))
                elif base in pointers:
                    place = pointers[base][0], pointers[base][1] + int(step)
            case Instruction("mov", ("b64" | "u64",), (_, str(source))):
                place = pointers.get(source)
            case Instruction("st", ("u64" | "b64",), (Address("%SP", offset), str(source))):
                if offset in holders and source in pointers:
                    held[offset] = pointers[source]
            case Instruction("ld", ("u64" | "b64",), (_, Address("%SP", offset))):
                place = held.get(offset)
        if (
            place
            and isinstance(result := instruction.operands[0], str)
            and analysis.is_constant(result)
        ):
            pointers[result] = place
    return pointers


def _set_once(instructions: list[Instruction], frame: Frame) -> set[int]:
    """The offsets of the variables that one instruction stores to, and no pointer reaches."""
    stores: Counter[int] = Counter()
    offsets = {}
    for instruction in instructions:
        match instruction:
            case Instruction("st", _, (Address("%SP" | "%SPL", offset), _)):
                weight = 1
            case Instruction("add", _, (_, "%SP" | "%SPL", str(text))) if text.isdigit():
                weight, offset = 2, int(text)
            case Instruction(_, _, (_, *rest)) if "%SP" in rest:
                weight, offset = 2, 0
            case _:
                continue
        if place := frame.find("%SP", offset):
            stores[id(place[0])] += weight
            offsets[offset] = id(place[0])
    return {offset for offset, slot in offsets.items() if stores[slot] == 1}
