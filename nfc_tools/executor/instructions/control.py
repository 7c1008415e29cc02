"""The instructions that end a basic block."""

from nfc_tools.executor.device import access, events, scheduler
from nfc_tools.executor.translate.context import Context
from nfc_tools.executor.translate.ir import THREAD
from nfc_tools.ptx.syntax import Instruction


def end_block(context: Context) -> None:
    code, block = context.code, context.block
    labels = [f"label %b{index}" for index in block.successors]
    if context.is_checked and min(block.successors, default=1 << 60) <= context.block_index:
        code.native(events.spend, THREAD, 1, context.site)
    last = f"br {labels[0]}" if labels else "ret void"
    match block.ending:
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


def _decider(context: Context, name: str, ptx_type: str) -> str:
    value, undefined = context.read(name, ptx_type)
    # Libraries compute with the unused items of a partial tile, and then discard the results.
    if context.is_user_code:
        context.require_defined(undefined, access.USED_IN_BRANCH)
    return str(value)
