"""Atomic operations and fences. A kernel that has any runs on one host thread, in a fixed order."""

from nfc_tools.executor.device import access, fences, state
from nfc_tools.executor.instructions.accesses import (
    SCOPES,
    after_strong_access,
    checked_access,
    generic_address,
    host_pointer,
    how_of,
    thread_undefined,
)
from nfc_tools.executor.instructions.formats import (
    decode,
    element_of,
    encode,
    flushed,
    is_float,
    split,
)
from nfc_tools.executor.instructions.moves import SPACES
from nfc_tools.executor.instructions.table import Operation, instruction
from nfc_tools.executor.translate.context import Context
from nfc_tools.executor.translate.ir import THREAD, Value
from nfc_tools.executor.translate.registers import Tracked, machine_type

_NAMES = ("add", "and", "or", "xor", "min", "max", "inc", "dec", "exch", "cas")
_OPERATIONS = {name: name for name in _NAMES}
_FLOAT_EXTREMES = {"min": "minimumnum", "max": "maximumnum"}
_ORDERS = "relaxed acquire release acq_rel"


@instruction(
    "atom red", " ".join((*_NAMES, *SPACES, *SCOPES, _ORDERS, "noftz v2 v4 v8 L2::cache_hint"))
)
def atomic(op: Operation) -> None:
    code, context = op.code, op.context
    first = int(op.opcode == "atom")
    operation, size = op.choice(_OPERATIONS), op.bits // 8
    if size > 8:
        raise op.unsupported()
    flags = state.WRITE | state.UPDATES | op.choice(SCOPES, state.DEVICE_SCOPE)
    flags |= state.RELEASES * op.has("release", "acq_rel") | state.COPIES * (operation == "exch")
    start, names = generic_address(op, first), op.names(first + 1)
    for index, name in enumerate(names):
        operands = [context.read(name, op.type)]
        operands += [op.tracked(first + 2)] if operation == "cas" else []
        for operand in operands:
            context.require_defined(operand.undefined, access.USED_IN_STORE)
        address = code.binary("add", start, index * size)
        place = place_to_update(context, address, size, 0 if index else size * len(names), flags)
        old = code.load(machine_type(op.type), place)
        new = _updated(op, operation, old, *(operand.value for operand in operands))
        code.store(new, place)
        if first:
            op.assign(Tracked(old, thread_undefined(context, op.bits)), index)
    has_changed = code.compare("ne", code.resize(old, op.bits), code.resize(new, op.bits))
    after_strong_access(op, start, has_changed)


def place_to_update(context: Context, address: Value, size: int, width: int, flags: int) -> Value:
    if not context.is_checked:
        return host_pointer(context, address)
    data = checked_access(context, access.update, address, how_of(size, width, flags))
    return context.code.cast("inttoptr", data, "ptr")


def _updated(op: Operation, operation: str, old: Value, operand: Value, *swap: Value) -> Value:
    code = op.code
    if operation == "exch":
        return operand
    if operation == "cas":
        return code.select(code.compare("eq", old, operand), swap[0], old)
    if is_float(op.type):
        pairs = zip(split(code, old, op.type), split(code, operand, op.type), strict=True)
        return code.pack([_float_updated(op, operation, *pair) for pair in pairs])
    if operation in ("min", "max"):
        return code.intrinsic(op.type[0] + operation, old, operand)
    if operation == "inc":
        return code.select(code.compare("uge", old, operand), 0, code.binary("add", old, 1))
    if operation == "dec":
        lower = code.binary("sub", old, 1)
        return code.select(code.compare("uge", lower, operand), operand, lower)
    return code.binary(operation, old, operand)


def _float_updated(op: Operation, operation: str, old: Value, operand: Value) -> Value:
    code, element = op.code, element_of(op.type)
    if element == "f32" and op.choice(SPACES, "global") == "global":
        return flushed(code, code.binary("fadd", flushed(code, old), flushed(code, operand)))
    left, right = decode(code, old, element), decode(code, operand, element)
    if operation == "add":
        return encode(code, code.binary("fadd", left, right), element)
    return encode(code, code.intrinsic(_FLOAT_EXTREMES[operation], left, right), element)


@instruction("fence membar", " ".join((*SCOPES, _ORDERS, "gl sc proxy alias async")))
def fence(op: Operation) -> None:
    if op.context.is_checked and not op.has("acquire"):
        op.context.unit.needs_own_thread = True
        op.code.native(fences.fence, THREAD, op.choice(SCOPES, state.DEVICE_SCOPE))
