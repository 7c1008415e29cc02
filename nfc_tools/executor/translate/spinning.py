"""Whether a kernel's threads could wait for each other through memory.

They can only if some atomic or strong load gives a value that is put to use. Unoptimised PTX wraps
each in functions, so the value is followed up through their results.
"""

from enum import IntEnum

from nfc_tools.executor.translate.analysis import Analysis
from nfc_tools.executor.translate.bodies import analysed
from nfc_tools.executor.translate.unit import Unit
from nfc_tools.ptx.syntax import Address, Function, Instruction

_STRONG = frozenset(("volatile", "relaxed", "acquire", "mmio"))


class _Fate(IntEnum):
    """What becomes of such values in one function."""

    IGNORED = 0
    RETURNED = 1
    USED = 2


def may_spin(unit: Unit) -> bool:
    return _fate(unit, unit.kernel, {}) is _Fate.USED


def _fate(unit: Unit, function: Function, known: dict[str, _Fate]) -> _Fate:
    if function.name not in known:
        # This stands for a function that calls itself.
        known[function.name] = _Fate.USED
        watched: set[object] = set()
        fate, count = _Fate.IGNORED, -1
        # A value may be used above the place where it is set.
        while fate is not _Fate.USED and count < len(watched):
            count = len(watched)
            fate = _follow(unit, analysed(unit, function), watched, known)
        known[function.name] = fate
    return known[function.name]


def _follow(unit: Unit, analysis: Analysis, watched: set[object], known: dict[str, _Fate]) -> _Fate:
    """One pass, which adds to `watched` the registers and results that hold such values."""
    fate = _Fate.IGNORED
    for instruction in analysis.flow.instructions:
        written, read = analysis.registers_of(instruction)
        is_watched = not watched.isdisjoint(read)
        match instruction:
            case Instruction("mbarrier"):
                return _Fate.USED
            case Instruction("call", _, operands):
                name = next(each for each in operands if isinstance(each, str))
                callee = unit.source.module.functions.get(name)
                inner = _fate(unit, callee, known) if callee else _Fate.USED
                if inner is _Fate.USED:
                    return inner
                if inner is _Fate.RETURNED and isinstance(operands[0], tuple):
                    watched.update(operands[0])
            case Instruction("st", ("param", *_), (Address(name), _)) if "func_retval" in name:
                fate = _Fate.RETURNED if is_watched else fate
            case Instruction("mov") if is_watched:
                pass
            case _ if is_watched:
                return _Fate.USED
            case Instruction("ld", modifiers, (_, Address(name), *_)):
                is_watched = name in watched or not _STRONG.isdisjoint(modifiers)
            case Instruction("atom"):
                is_watched = True
        if is_watched:
            watched.update(written)
    return fate
