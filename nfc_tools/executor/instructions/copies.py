"""`cp.async`. A checked copy lands only when it is waited for, so a missing wait is found."""

from nfc_tools.executor.device import copies
from nfc_tools.executor.instructions.accesses import (
    HINTS,
    PART,
    generic_address,
    how_of,
    store,
    thread_undefined,
)
from nfc_tools.executor.instructions.arrivals import arrive
from nfc_tools.executor.instructions.table import Operation, instruction
from nfc_tools.executor.translate.ir import THREAD, integer
from nfc_tools.executor.translate.registers import Tracked

_ACTIONS = "commit_group wait_group wait_all mbarrier arrive noinc"


@instruction("cp", f"async shared shared::cta global {_ACTIONS} {HINTS}")
def copy_asynchronously(op: Operation) -> None:
    code, context = op.code, op.context
    if op.has("global"):
        _start_copy(op)
    elif context.is_checked:
        if not op.has("wait_group"):
            code.native(copies.commit_copies, THREAD)
        if not op.has("commit_group"):
            left = op.source(0, "u32") if op.has("wait_group") else 0
            code.native(copies.finish_copies, THREAD, left)
    if op.has("mbarrier"):
        # The copies are complete at once, so an arrival that also raises the count changes nothing.
        arrive(op, generic_address(op, 0), integer(32, op.has("noinc")))


def _start_copy(op: Operation) -> None:
    code, context = op.code, op.context
    target, source = generic_address(op, 0, "shared"), generic_address(op, 1, "global")
    size = op.source(2, "u32").constant
    if size is None:
        raise op.unsupported()
    given = integer(32, size)
    if len(op.operands) - op.has("L2::cache_hint") > 3:
        if context.flow.register_type(op.names(3)[0].removeprefix("!")) == "pred":
            given = code.select(op.source(3, "pred"), 0, given)
        else:
            given = op.source(3, "u32")
    part, elements = min(size, PART), []
    for start in range(0, size, part):
        place = code.binary("add", source, start)
        if context.is_checked:
            how = how_of(part, 0 if start else size, 0)
            value = code.native(copies.load_prefix, THREAD, place, how, context.site, given, start)
        else:
            value = code.native(copies.read_prefix, place, part, given, start)
        elements.append(Tracked(code.resize(value, 8 * part), thread_undefined(context, 8 * part)))
    store(context, target, elements, is_deferred=True)
