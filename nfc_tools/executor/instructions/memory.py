"""Loads and stores."""

from nfc_tools.executor.device import state
from nfc_tools.executor.instructions.accesses import (
    HINTS,
    SCOPES,
    after_strong_access,
    generic_address,
    load,
    require_aligned,
    store,
)
from nfc_tools.executor.instructions.moves import SPACES
from nfc_tools.executor.instructions.table import Operation, instruction
from nfc_tools.executor.translate.frame import vector_length
from nfc_tools.executor.translate.ir import Value, integer
from nfc_tools.executor.translate.registers import Tracked, machine_type, undefined_bits
from nfc_tools.ptx.syntax import Address

_MODIFIERS = " ".join((*SPACES, *SCOPES, HINTS, "v2 v4 v8 volatile relaxed acquire release mmio"))


def _strength(op: Operation) -> int:
    if op.choice(SPACES, "") in ("local", "param", "const"):
        return 0
    if op.has("volatile"):
        return state.VOLATILE
    return op.choice(SCOPES, 0) | state.RELEASES * op.has("release")


def _load_strength(op: Operation) -> int:
    """Some plain and volatile loads are meant to meet other threads' writes, and safely so."""
    context, strength, result = op.context, _strength(op), op.names(0)[0]
    analysis = context.analysis
    if not context.is_checked:
        return strength
    if strength == state.VOLATILE:
        if not context.is_user_code or result in analysis.loop_deciders:
            return state.DEVICE_SCOPE
        strength |= state.TESTS_FLAG * (result in analysis.branch_deciders)
    is_guess = analysis.is_first_guess(result, getattr(op.operands[1], "base", ""))
    return state.DEVICE_SCOPE if is_guess else strength


def _direct_place(op: Operation, index: int) -> tuple[Value, int] | None:
    """A pointer to an operand that needs no check, and the distance to its validity."""
    context, operand = op.context, op.operands[index]
    if not isinstance(operand, Address):
        raise op.unsupported()
    size = vector_length(op.instruction.modifiers) * op.bits // 8
    slot, offset = context.frame.find(operand.base, operand.offset) or (None, 0)
    if operand.base in context.pointers:
        slot, start = context.pointers[operand.base]
        offset = start + operand.offset
    if slot is None or not 0 <= offset <= slot.distance - size:
        return None
    if offset + size > slot.size and not op.has("param"):
        return None
    return op.code.offset(slot.pointer, offset), slot.distance if context.is_checked else 0


@instruction("ld ldu", _MODIFIERS)
def load_registers(op: Operation) -> None:
    code, context, count = op.code, op.context, len(op.names(0))
    source = op.operands[1]
    if isinstance(source, Address) and source.base in context.kernel_parameters:
        data, kind = context.worker_field("parameter_data", "ptr"), machine_type(op.type)
        start = context.kernel_parameters[source.base] + source.offset
        elements = [
            Tracked(code.steady(kind, data, start + n * op.bits // 8)) for n in range(count)
        ]
    elif direct := _direct_place(op, 1):
        elements = [_load_directly(op, index, *direct) for index in range(count)]
    else:
        address, flags = generic_address(op, 1), _load_strength(op)
        if flags and not context.is_checked:
            code.lines.append('fence syncscope("singlethread") seq_cst')
        elements = load(context, address, op.type, count, flags)
        if flags:
            after_strong_access(op, address, 0)
    for index, element in enumerate(elements):
        op.assign(element, index, signed=op.is_signed)


def _load_directly(op: Operation, index: int, start: Value, marks: int) -> Tracked:
    code = op.code
    place = code.offset(start, index * op.bits // 8)
    value = code.load(machine_type(op.type), place)
    if not marks:
        return Tracked(value)
    validity = code.load(f"i{op.bits}", code.offset(place, marks))
    return Tracked(value, code.binary("xor", validity, -1))


@instruction("st", f"{_MODIFIERS} padded")
def store_registers(op: Operation) -> None:
    code, context = op.code, op.context
    elements = [context.read(name, op.type) for name in op.names(1)]
    if direct := _direct_place(op, 0):
        start, marks = direct
        for index, (value, undefined) in enumerate(elements):
            place = code.offset(start, index * op.bits // 8)
            code.store(value, place)
            if marks:
                validity = integer(op.bits, -1)
                if undefined:
                    validity = code.binary("xor", undefined_bits(code, undefined, op.bits), -1)
                code.store(validity, code.offset(place, marks))
        return
    address, flags = generic_address(op, 0), _strength(op)
    store(context, address, elements, flags | state.COPIES * op.has("padded"))
    if flags:
        after_strong_access(op, address, 1)


@instruction("aligned")
def aligned(op: Operation) -> None:
    """Not PTX: the check that a wider access would have had."""
    require_aligned(op.context, generic_address(op, 0), int(op.names(1)[0]))


@instruction("prefetch prefetchu applypriority", f"global local L1 L2 {HINTS}")
def hint(op: Operation) -> None:
    """There is no cache to act on."""


@instruction("createpolicy", f"fractional range global L2::evict_unchanged {HINTS}")
def cache_policy(op: Operation) -> None:
    op.result(integer(64, 0))
