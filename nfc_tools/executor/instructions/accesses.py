"""What every instruction that reaches memory is made of."""

from nfc_tools.executor.device import access, copies, scheduler, state, windows
from nfc_tools.executor.device.state import Thread
from nfc_tools.executor.instructions.moves import SPACES, packed, shared_start, unpacked
from nfc_tools.executor.instructions.table import Operation
from nfc_tools.executor.translate.context import CALLER_SITE, Context
from nfc_tools.executor.translate.ir import THREAD, Value
from nfc_tools.executor.translate.registers import Tracked, machine_type, undefined_bits
from nfc_tools.ptx.syntax import Address, bits_of

SCOPES = {"cta": state.BLOCK_SCOPE, "gpu": state.DEVICE_SCOPE, "sys": state.DEVICE_SCOPE}
HINTS = (
    "ca cg cs lu cv wb wt nc weak L2::cache_hint L2::64B L2::128B L2::256B L1::no_allocate "
    "L1::evict_normal L1::evict_unchanged L1::evict_first L1::evict_last "
    "L2::evict_normal L2::evict_first L2::evict_last"
)
# The most bytes that one native call moves.
PART = 8


def generic_address(op: Operation, index: int, space: str = "") -> Value:
    context, operand = op.context, op.operands[index]
    if not isinstance(operand, Address):
        raise op.unsupported()
    if place := context.frame.find(operand.base, operand.offset):
        return context.address_in(*place)
    variable = context.variable(operand.base)
    is_shared = (space or op.choice(SPACES, variable.space if variable else "")) == "shared"
    base, undefined = context.read(operand.base, "u32" if is_shared else "u64")
    context.require_defined(undefined, access.USED_AS_ADDRESS)
    if not is_shared:
        return op.code.binary("add", base, operand.offset)
    if context.is_checked:
        within = op.code.resize(op.code.binary("add", base, operand.offset), 64)
    else:
        # A base may be below the start, for its offset to bring it back.
        within = op.code.binary("add", op.code.resize(base, 64, signed=True), operand.offset)
    return op.code.binary("add", shared_start(context), within)


def how_of(size: int, width: int, flags: int) -> int:
    return flags | size << state.SIZE_SHIFT | width << state.WIDTH_SHIFT


def host_pointer(context: Context, address: Value) -> Value:
    return context.code.offset(context.worker_field("origin", "ptr"), address)


def thread_undefined(context: Context, bits: int) -> Value | None:
    """The undefined bits of what the last native function returned."""
    if not context.is_checked:
        return None
    return context.code.load(f"i{bits}", context.code.field(THREAD, Thread, "undefined"))


def checked_access(
    context: Context, function: object, address: Value, how: int, *more: Value
) -> Value:
    """An optimised kernel has a copy of the function for each `how`, with all else folded away."""
    context.unit.accesses += 1
    context.unit.needs_own_thread |= bool(how & state.RELEASES)
    # A small function reaches other memory for each caller, so each has a window of its own.
    window = context.code.binary(
        "add", context.code.binary("mul", CALLER_SITE, 5), context.unit.accesses
    )
    arguments: tuple[Value | int, ...] = (THREAD, address, how, context.site, window, *more)
    if not context.unit.specialises:
        return context.code.native(function, *arguments)
    return context.code.native(function, *arguments, alias=context.unit.specialised(function, how))


def load(
    context: Context, address: Value, ptx_type: str, count: int, flags: int = 0, align: int = 0
) -> list[Tracked]:
    """`count` elements in one access, aligned to its whole size unless `align` is given."""
    code, bits = context.code, bits_of(ptx_type)
    if not context.is_checked:
        start, kind = host_pointer(context, address), machine_type(ptx_type)
        places = [code.offset(start, index * bits // 8) for index in range(count)]
        return [Tracked(code.load(kind, place)) for place in places]
    parts = []
    for place, how, size in _parts(context, address, count * bits // 8, flags, align):
        loaded = checked_access(context, access.load, place, how)
        undefined = (
            thread_undefined(context, 64)
            if size == PART
            else code.extract(loaded, 4 // size, 8 * size)
        )
        parts.append(Tracked(code.resize(loaded, 8 * size), undefined))
    if bits > 8 * PART:
        return [packed(code, parts)]
    return [element for part in parts for element in unpacked(code, part, bits)]


def store(
    context: Context,
    address: Value,
    elements: list[Tracked],
    flags: int = 0,
    *,
    is_deferred: bool = False,
) -> None:
    code, bits = context.code, elements[0].value.bits
    if not context.is_checked:
        start = host_pointer(context, address)
        for index, element in enumerate(elements):
            code.store(element.value, code.offset(start, index * bits // 8))
        return
    if bits > 8 * PART:
        elements, bits = unpacked(code, elements[0], 8 * PART), 8 * PART
    flags |= (
        state.WRITE | state.COPIES * context.unit.facts.is_library | state.IN_WORDS * (bits == 32)
    )
    each = 8 * PART // bits
    function = copies.start_copy if is_deferred else access.store
    parts = _parts(context, address, len(elements) * bits // 8, flags, 0)
    for index, (place, how, size) in enumerate(parts):
        value, undefined = packed(code, elements[index * each : (index + 1) * each])
        marks = undefined_bits(code, undefined, 8 * size)
        checked_access(context, function, place, how, value, marks)


def _parts(
    context: Context, address: Value, width: int, flags: int, align: int
) -> list[tuple[Value, int, int]]:
    size = min(width, align or PART, PART)
    return [
        (
            context.code.binary("add", address, start),
            how_of(size, size if align else 0 if start else width, flags),
            size,
        )
        for start in range(0, width, size)
    ]


def after_strong_access(op: Operation, address: Value, has_changed: Value | int) -> None:
    """In optimised PTX, a thread cannot spin on a value that it ignores, or reads but once."""
    context, analysis = op.context, op.context.analysis
    context.unit.facts.is_order_sensitive = True
    is_used = not isinstance(op.operands[0], Address) and any(map(analysis.is_read, op.names(0)))
    may_repeat = not context.function.is_kernel or analysis.is_in_loop(context.block_index)
    if context.unit.may_spin if context.is_checked else is_used and may_repeat:
        context.unit.facts.waits = True
        context.code.native(scheduler.poll, THREAD, address, has_changed, context.site)


def require_aligned(context: Context, address: Value, width: int) -> None:
    if context.is_checked:
        context.code.native(windows.require_aligned, THREAD, address, width, context.site)
