"""`mbarrier`, which is behind cuda::barrier and cuda::pipeline, as atomics on its word."""

from nfc_tools.executor.device import access, fences, state
from nfc_tools.executor.instructions.accesses import (
    after_strong_access,
    generic_address,
    load,
    store,
)
from nfc_tools.executor.instructions.atomics import place_to_update
from nfc_tools.executor.instructions.table import Operation, instruction
from nfc_tools.executor.translate.ir import THREAD, Value, integer
from nfc_tools.executor.translate.registers import Tracked

# The word holds the arrivals pending, the arrivals that each phase expects, and the phase.
_PENDING, _EXPECTED, _PHASE = 0, 1, 2
_FIELD = 21
_ACTIONS = "init inval arrive arrive_drop noComplete test_wait try_wait parity pending_count"


@instruction("mbarrier", f"{_ACTIONS} shared shared::cta shared::cluster release acquire cta")
def memory_barrier(op: Operation) -> None:
    code = op.code
    if op.has("init"):
        count = code.resize(op.source(1, "u32"), _FIELD)
        word = code.resize(code.pack([count, count]), 64)
        store(op.context, generic_address(op, 0), [Tracked(word)])
    elif op.has("arrive", "arrive_drop"):
        count = op.source(2, "u32") if len(op.operands) > 2 else integer(32, 1)
        op.result(arrive(op, generic_address(op, 1), count))
    elif op.has("pending_count"):
        op.result(code.extract(op.source(1), _PENDING, _FIELD))
    elif not op.has("inval"):
        address = generic_address(op, 1)
        (seen,) = load(op.context, address, "b64", 1, state.BLOCK_SCOPE | state.PHASED)
        op.context.require_defined(seen.undefined, access.USED_IN_BRANCH)
        after_strong_access(op, address, 0)
        awaited = op.source(2, "u32") if op.has("parity") else _phase(op, op.source(2))
        op.result(code.compare("ne", _phase(op, seen.value), code.resize(awaited, 1)))


def arrive(op: Operation, address: Value, count: Value) -> Value:
    """Returns the word as it was."""
    code = op.code
    flags = state.WRITE | state.UPDATES | state.RELEASES | state.BLOCK_SCOPE | state.PHASED
    place = place_to_update(op.context, address, 8, 8, flags)
    old, count = code.load("i64", place), code.resize(count, _FIELD)
    pending = code.binary("sub", code.extract(old, _PENDING, _FIELD), count)
    expected = code.extract(old, _EXPECTED, _FIELD)
    if op.has("arrive_drop"):
        expected = code.binary("sub", expected, count)
    is_complete = code.compare("eq", pending, 0)
    phase = code.binary("add", code.extract(old, _PHASE, _FIELD), code.resize(is_complete, _FIELD))
    new = code.pack([code.select(is_complete, expected, pending), expected, phase])
    code.store(code.resize(new, 64), place)
    if op.context.is_checked:
        code.native(fences.end_phase, THREAD, code.cast("ptrtoint", place, "i64"), is_complete)
    op.context.unit.facts.is_order_sensitive = True
    return old


def _phase(op: Operation, word: Value) -> Value:
    return op.code.resize(op.code.extract(word, _PHASE, _FIELD), 1)
