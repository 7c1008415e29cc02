"""Barriers, and the instructions that only affect when threads run."""

from nfc_tools.executor.device import barriers, scheduler, warps
from nfc_tools.executor.device.access import USED_IN_BRANCH
from nfc_tools.executor.device.state import Thread, Warp
from nfc_tools.executor.instructions.table import Operation, instruction
from nfc_tools.executor.instructions.warp import meet
from nfc_tools.executor.translate.ir import THREAD, Value


@instruction("bar barrier", "cta sync arrive red popc and or aligned warp")
def barrier(op: Operation) -> None:
    code, context = op.code, op.context
    if op.has("warp"):
        meet(op, warps.SYNCHRONIZE, op.source(0, "b32"))
        return
    context.unit.facts.waits = True
    votes = op.has("red")
    number, *counts = (op.source(n, "u32") for n in range(votes, len(op.operands) - votes))
    expected: Value | int = counts[0] if counts else 0
    kind = barriers.ALIGNED * (op.opcode == "bar" or op.has("aligned"))
    kind |= barriers.ONLY_ARRIVES * op.has("arrive") | barriers.COUNTS_VOTES * votes
    if votes:
        vote, undefined = op.tracked(-1, "pred")
        context.require_defined(undefined, USED_IN_BRANCH)
        # For `and`, it is the votes against that are counted.
        vote = code.binary("xor", vote, op.has("and"))
        code.store(code.resize(vote, 64), code.field(THREAD, Thread, "value"))
    code.native(scheduler.wait_at_barrier, THREAD, number, expected, kind, context.site)
    if context.is_checked:
        code.native(barriers.pass_barrier, THREAD, expected)
    if votes:
        total = code.load("i32", code.field(code.fixed(THREAD, Thread, "warp"), Warp, "votes"))
        op.result(
            total if op.has("popc") else code.compare("eq" if op.has("and") else "ne", total, 0)
        )


@instruction("nanosleep")
def sleep(op: Operation) -> None:
    op.context.unit.facts.waits = True
    op.code.native(scheduler.give_way, THREAD, op.context.site)


@instruction("griddepcontrol pmevent", "launch_dependents wait mask")
def nothing_to_wait_for(op: Operation) -> None:
    """A launch starts only when the one before it has ended."""
