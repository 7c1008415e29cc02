"""Shuffles, votes, matches and reductions. None of them orders memory."""

from nfc_tools.executor.device import lockstep, scheduler, warps
from nfc_tools.executor.device.state import Thread
from nfc_tools.executor.instructions.accesses import thread_undefined
from nfc_tools.executor.instructions.table import Operation, instruction
from nfc_tools.executor.translate.ir import THREAD, Value
from nfc_tools.executor.translate.registers import (
    Tracked,
    any_undefined,
    element,
    linear_index,
    undefined_bits,
)

_SHUFFLES = {
    "up": warps.SHUFFLE_UP,
    "down": warps.SHUFFLE_DOWN,
    "bfly": warps.SHUFFLE_BUTTERFLY,
    "idx": warps.SHUFFLE_INDEX,
}
_REDUCTIONS = {
    "add": warps.REDUCE_ADD,
    "min": warps.REDUCE_MIN,
    "max": warps.REDUCE_MAX,
    "and": warps.REDUCE_AND,
    "or": warps.REDUCE_OR,
    "xor": warps.REDUCE_XOR,
}


def meet(
    op: Operation,
    operation: int,
    members: Value | int,
    offer: Tracked | None = None,
    selector: Value | None = None,
) -> Value:
    code, context = op.code, op.context
    context.unit.facts.waits = True
    fields = {"selector": selector, "value": offer.value if offer else None}
    if offer:
        fields["offered_undefined"] = undefined_bits(code, offer.undefined, offer.value.bits)
    for name, value in fields.items():
        if value:
            code.store(code.resize(value, 64), code.field(THREAD, Thread, name))
    return code.native(scheduler.meet, THREAD, operation, members, context.site)


@instruction("shfl", " ".join(("sync", *_SHUFFLES)))
def shuffle(op: Operation) -> None:
    if not op.has("sync"):
        raise op.unsupported()
    code = op.code
    (value, unset), step = op.tracked(1), op.tracked(2)
    lane = code.binary("and", code.fixed(THREAD, Thread, "index"), 31)
    found = code.native(warps.shuffle_source, lane, step.value, op.source(3), op.choice(_SHUFFLES))
    code.store(
        code.pack([value, undefined_bits(code, unset, 32)]), code.field(THREAD, Thread, "value")
    )
    answer = meet(op, op.choice(_SHUFFLES), op.source(4), selector=code.binary("and", found, 31))
    undefined = code.extract(answer, 1, 32) if op.context.is_checked else None
    if undefined and (wild := any_undefined(code, [step.undefined])):
        undefined = code.select(wild, -1, undefined)
    op.assign(Tracked(code.resize(answer, 32), undefined))
    op.assign(Tracked(code.extract(found, 5, 1)), 1)


@instruction("receive", " ".join(_SHUFFLES))
def receive(op: Operation) -> None:
    """The second half of a shuffle, under the lockstep scheduler."""
    code, index = op.code, linear_index(op.code)
    lane = code.binary("and", index, 31)
    found = code.native(warps.shuffle_source, lane, *op.sources(), op.choice(_SHUFFLES))
    giver = code.binary("or", code.binary("and", index, -32), code.binary("and", found, 31))
    op.result(code.load("i32", element(code, lockstep.PUBLISHED, 4, giver)))
    op.result(code.extract(found, 5, 1), 1)


@instruction("vote", "sync all any uni ballot")
def vote(op: Operation) -> None:
    if not op.has("sync"):
        raise op.unsupported()
    code = op.code
    answer = meet(op, warps.BALLOT, op.source(2, "b32"), op.tracked(1, "pred"))
    ballot, voters = code.extract(answer, 0, 32), code.extract(answer, 1, 32)
    undefined = thread_undefined(op.context, 32)
    if op.has("ballot"):
        op.assign(Tracked(ballot, undefined))
        return
    verdict = code.compare("ne", ballot, 0) if op.has("any") else code.compare("eq", ballot, voters)
    if op.has("uni"):
        verdict = code.binary("or", verdict, code.compare("eq", ballot, 0))
    op.assign(Tracked(verdict, any_undefined(code, [undefined])))


@instruction("match", "sync any all")
def match(op: Operation) -> None:
    code = op.code
    answer = meet(op, warps.MATCH, op.source(2, "b32"), op.tracked(1))
    peers, voters = code.extract(answer, 0, 32), code.extract(answer, 1, 32)
    undefined = any_undefined(code, [thread_undefined(op.context, 32)])
    are_equal = code.compare("eq", peers, voters)
    op.assign(Tracked(peers if op.has("any") else code.select(are_equal, peers, 0), undefined))
    op.assign(Tracked(are_equal, undefined), 1)


@instruction("redux", " ".join(("sync", *_REDUCTIONS)), "integer")
def reduce(op: Operation) -> None:
    # With the sign bit flipped, signed numbers sort as unsigned ones.
    flip = 1 << 31 if op.is_signed and op.has("min", "max") else 0
    value, undefined = op.tracked(1)
    offer = Tracked(op.code.binary("xor", value, flip), undefined)
    answer = op.code.resize(meet(op, op.choice(_REDUCTIONS), op.source(2), offer), 32)
    op.assign(Tracked(op.code.binary("xor", answer, flip), thread_undefined(op.context, 32)))


@instruction("activemask")
def active_mask(op: Operation) -> None:
    op.context.unit.facts.waits = True
    op.result(op.code.resize(op.code.native(scheduler.active_lanes, THREAD, op.context.site), 32))


@instruction("elect", "sync")
def elect(op: Operation) -> None:
    code = op.code
    answer = meet(op, warps.BALLOT, op.source(1, "b32"), op.context.read("1", "pred"))
    leader = code.intrinsic("cttz", code.resize(answer, 32), Value("i1", "0"))
    op.result(leader)
    op.result(code.compare("eq", leader, op.context.read("%laneid", "u32").value), 1)
