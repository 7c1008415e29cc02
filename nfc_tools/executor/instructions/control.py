"""The instructions that end a basic block."""

from nfc_tools.executor.device import access, events, lockstep, scheduler
from nfc_tools.executor.translate.context import Context
from nfc_tools.executor.translate.ir import THREAD, integer
from nfc_tools.executor.translate.registers import own_element
from nfc_tools.ptx.syntax import Instruction


def end_block(context: Context) -> None:
    code, block = context.code, context.block
    labels = [f"label %b{index}" for index in block.successors]
    if context.is_checked and min(block.successors, default=1 << 60) <= context.block_index:
        code.native(events.spend, THREAD, 1, context.site)
    last = f"br {labels[0]}" if labels else "ret void"
    match block.ending:
        case Instruction("offer", _, operands):
            _end_stretch(context, [str(each) for each in operands])
            last = "ret void"
        case Instruction("bra", _, _, guard) if guard:
            last = f"br {_decider(context, guard, 'pred')}, {labels[0]}, {labels[-1]}"
        case Instruction("brx", _, (str(index), _)):
            cases = " ".join(f"i32 {number}, {label}" for number, label in enumerate(labels))
            last = f"switch {_decider(context, index, 'u32')}, {labels[-1]} [{cases}]"
        case Instruction("exit") if not context.function.is_kernel:
            context.unit.needs_own_thread = True
            code.native(scheduler.exit_thread, THREAD)
        case Instruction("trap"):
            context.unit.needs_own_thread = True
            context.pause(events.TRAP)
    context.registers.end_block(context.analysis.live_out[context.block_index])
    code.lines.append(last)


def _end_stretch(context: Context, operands: list[str]) -> None:
    code, unit = context.code, context.unit
    for array, name in zip((lockstep.MASKS, lockstep.OFFERED), operands, strict=False):
        code.store(context.read(name, "b32").value, own_element(code, array, 4))
    unit.facts.stretches += 1
    stretch = 2 * unit.facts.stretches + (not operands)
    unit.resumptions[stretch] = context.block.successors[0]
    code.store(integer(8, stretch), own_element(code, lockstep.STATES, 1))
    unit.needs_own_thread |= stretch >= lockstep.STRETCHES
    unit.needs_own_thread |= len(context.analysis.carried) > lockstep.MOST_REGISTERS


def _decider(context: Context, name: str, ptx_type: str) -> str:
    value, undefined = context.read(name, ptx_type)
    # Libraries compute with the unused items of a partial tile, and then discard the results.
    if context.is_user_code:
        context.require_defined(undefined, access.USED_IN_BRANCH)
    return str(value)
