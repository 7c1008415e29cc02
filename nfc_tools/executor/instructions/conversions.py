"""`cvt`, between all integer and floating-point types."""

from nfc_tools.executor.device import numbers
from nfc_tools.executor.instructions.formats import (
    ROUNDINGS,
    is_float,
    numbers_in,
    register_of,
)
from nfc_tools.executor.instructions.integers import clamp
from nfc_tools.executor.instructions.table import Operation, instruction
from nfc_tools.executor.translate.ir import Value, integer
from nfc_tools.executor.translate.registers import Tracked, machine_type
from nfc_tools.ptx.syntax import bits_of

_TO_WHOLE = {"rni": "roundeven", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}


@instruction("cvt", " ".join((*ROUNDINGS, *_TO_WHOLE, "ftz sat satfinite relu pack")))
def convert(op: Operation) -> None:
    if op.has("pack"):
        _pack(op)
        return
    target, source = op.types
    if not is_float(source):
        if is_float(target):
            op.result(register_of(op, [_from_integer(op, target)], target))
        else:
            _between_integers(op, target)
        return
    # Of two sources, the first goes to the upper half.
    values = [each for value in reversed(op.sources()) for each in numbers_in(op, value, source)]
    if rounding := op.choice(_TO_WHOLE, ""):
        values = [op.code.intrinsic(rounding, value) for value in values]
    if is_float(target):
        op.result(register_of(op, values, target))
    else:
        op.result(_to_integer(op, values[0], target), signed=target.startswith("s"))


def _between_integers(op: Operation, target: str) -> None:
    code, bits, signed = op.code, bits_of(target), target.startswith("s")
    if op.has("sat"):
        wide = code.resize(op.source(1), 128, op.is_signed)
        op.result(clamp(code, wide, bits, signed), signed=signed)
        return
    value, undefined = op.tracked(1)
    if undefined and undefined.bits > 1:
        undefined = code.resize(undefined, bits, op.is_signed)
    op.assign(Tracked(code.resize(value, bits, op.is_signed), undefined), signed=signed)


def _from_integer(op: Operation, target: str) -> Value:
    code, value = op.code, op.source(1)
    mode = op.choice(ROUNDINGS, numbers.NEAREST)
    operation = "sitofp" if op.is_signed else "uitofp"
    if mode == numbers.NEAREST and target in ("f32", "f64"):
        return code.cast(operation, value, machine_type(target))
    if op.bits < 64:
        return code.cast(operation, value, "double")
    is_negative = code.compare("slt", value, 0) if op.is_signed else integer(1, 0)
    magnitude = code.select(is_negative, code.binary("sub", integer(64, 0), value), value)
    return code.native(numbers.integer_to_double, magnitude, is_negative, mode, target != "f64")


def _to_integer(op: Operation, value: Value, target: str) -> Value:
    code, bits = op.code, bits_of(target)
    name = f"fpto{target[0]}i.sat.i{bits}.f{value.bits}"
    whole = code.emit(f"i{bits}", f"call i{bits} @llvm.{name}({value})")
    # NaN gives 0, or the top bit alone where either type has 64 bits.
    if op.type == "f64" or bits == 64:
        return code.select(code.compare("uno", value, value), 1 << bits - 1, whole)
    return whole


def _pack(op: Operation) -> None:
    code, target = op.code, op.types[0]
    bits = bits_of(target)
    high, low, *rest = op.sources("b32")
    packed = code.pack([clamp(code, each, bits, target.startswith("s")) for each in (low, high)])
    packed = code.resize(packed, 32)
    op.result(code.binary("or", packed, code.binary("shl", rest[0], 2 * bits)) if rest else packed)
