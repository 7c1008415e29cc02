"""Undefined bits that pass through a choice which library code makes by branching.

A library may branch on the unused items of a partial tile, so that is no finding. But what it
chooses, such as the greater of two numbers, is then undefined too.
"""

from collections import Counter

from nfc_tools.executor.translate.flow import Flow
from nfc_tools.ptx.syntax import Instruction, Location, Variable

_MOST_BLOCKS = 16


def add_doubts(flow: Flow, user_files: frozenset[int]) -> None:
    """Where the paths join, `doubt value, condition` hands on the condition's undefined bit."""
    copies = Counter(str(each.operands[0]) for each in flow.instructions if each.opcode == "mov")
    is_library, additions = False, []
    for index, block in enumerate(flow.blocks):
        for step in block.steps:
            if isinstance(step, Location) and step.line:
                is_library = step.file not in user_files
        if is_library and block.ending and block.ending.guard and (join := _join(flow, index)):
            between = (each for n in range(index + 1, join) for each in flow.blocks[n].instructions)
            targets = (str(each.operands[0]) for each in between if each.opcode == "mov")
            chosen = [name for name in dict.fromkeys(targets) if copies[name] > 1]
            if chosen := list(filter(flow.register_type, chosen)):
                additions.append((index, join, block.ending.guard, chosen))
    for index, join, guard, chosen in additions:
        # Other paths may lead to the join, and on those the copy is a defined 0.
        copy = f"%choice{index}"
        flow.variables[copy] = Variable(copy, "reg", "pred")
        clear = Instruction("mov", ("pred",), (copy, "0"))
        flow.blocks[index].steps.insert(-1, Instruction("mov", ("pred",), (copy, guard)))
        flow.blocks[0].steps.insert(0, clear)
        doubts = [Instruction("doubt", (flow.register_type(n),), (n, n, copy)) for n in chosen]
        flow.blocks[join].steps[:0] = [*doubts, clear]


def _join(flow: Flow, start: int) -> int | None:
    """The first block that every path from `start` reaches, if all lead straight on to it."""
    furthest = start
    for index, block in enumerate(flow.blocks[start : start + _MOST_BLOCKS], start):
        if index == furthest > start:
            return index
        if min(block.successors, default=index) <= index:
            return None
        furthest = max(furthest, *block.successors)
    return None
