"""Rewriting an optimised kernel for the lockstep scheduler.

Each barrier or shuffle becomes `offer`, which ends a stretch, and a shuffle then `receive`s.
"""

import re
from collections import Counter

from nfc_tools.ptx.syntax import Address, Function, Instruction, Statement

_PURE = ("mov", "add", "sub", "mul", "mad", "shl", "shr", "and", "or", "cvt", "cvta", "setp")
# A number, a symbol, or a special register that stays the same.
_FIXED = re.compile(r"-?\d|_Z|%n?(tid|ctaid)\.|%laneid")
# Those of inline assembly have scopes, outside which they cannot be named.
_COMPILERS_REGISTER = re.compile(r"%(p|rs|r|rd|f|fd)\d+")
_MOST_REPEATED = 4000


def in_stretches(kernel: Function, statements: list[Statement]) -> list[Statement]:
    parts = [_parts(each) if isinstance(each, Instruction) else [] for each in statements]
    steady = _steady(kernel, statements)
    if len(steady) * sum(map(bool, parts)) > _MOST_REPEATED:
        steady = []
    rewritten: list[Statement] = []
    for statement, replacement in zip(statements, parts, strict=True):
        rewritten += [replacement[0], *steady, *replacement[1:]] if replacement else [statement]
    return rewritten


def _parts(instruction: Instruction) -> list[Instruction]:
    guard = instruction.guard
    match instruction:
        case Instruction("bar" | "barrier", ("sync",) | ("sync", "aligned"), ("0",)):
            return [Instruction("offer", (), (), guard)]
        case Instruction("bar", ("warp", "sync"), (mask,)):
            return [Instruction("offer", (), (mask,), guard)]
        case Instruction("shfl", ("sync", *modifiers), (result, value, step, bounds, mask)):
            receive = Instruction("receive", tuple(modifiers), (result, step, bounds), guard)
            return [Instruction("offer", (), (mask, value), guard), receive]
    return []


def _steady(kernel: Function, statements: list[Statement]) -> list[Instruction]:
    """Those whose one result follows from the parameters and the thread's place alone.

    Repeated in each stretch, they show the vectoriser which addresses are neighbours.
    """
    instructions = [each for each in statements if isinstance(each, Instruction) and each.operands]
    writes = Counter(
        name
        for each in instructions
        if not isinstance(first := each.operands[0], Address)
        for name in (first.split("|") if isinstance(first, str) else first)
    )
    parameters = {each.name for each in kernel.parameters}
    known: set[object] = set()

    def is_known(operand: object) -> bool:
        if isinstance(operand, Address):
            return operand.base in parameters
        return operand in known or (isinstance(operand, str) and bool(_FIXED.match(operand)))

    steady = []
    for each in instructions:
        result = each.operands[0]
        is_pure = (each.opcode in _PURE or each.opcode == "ld") and "cc" not in each.modifiers
        is_only = (
            isinstance(result, str)
            and _COMPILERS_REGISTER.fullmatch(result)
            and writes[result] == 1
        )
        if is_pure and is_only and not each.guard and all(map(is_known, each.operands[1:])):
            known.add(result)
            steady.append(each)
    return steady
