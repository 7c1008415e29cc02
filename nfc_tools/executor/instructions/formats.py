"""Reading and writing floating point in each of PTX's formats."""

from nfc_tools.executor.device import numbers
from nfc_tools.executor.instructions.table import Operation
from nfc_tools.executor.translate.ir import Builder, Unsupported, Value
from nfc_tools.ptx.syntax import bits_of

ROUNDINGS = {
    "rn": numbers.NEAREST,
    "rz": numbers.TOWARD_ZERO,
    "rm": numbers.DOWN,
    "rp": numbers.UP,
    "rna": numbers.NEAREST_AWAY,
}
_FORMS = {
    "f32": numbers.SINGLE,
    "f16": numbers.HALF,
    "bf16": numbers.BFLOAT,
    "tf32": numbers.TENSOR_FLOAT,
    "e4m3": numbers.E4M3,
    "e5m2": numbers.E5M2,
}
_TF32_PADDING = 13


def is_float(ptx_type: str) -> bool:
    return ptx_type == "f64" or element_of(ptx_type) in _FORMS


def element_of(ptx_type: str) -> str:
    return ptx_type.removesuffix("x2")


def split(code: Builder, value: Value, ptx_type: str) -> list[Value]:
    """The one or two numbers in a register."""
    if ptx_type.endswith("x2"):
        return [code.extract(value, index, value.bits // 2) for index in range(2)]
    return [value]


def flushed(code: Builder, value: Value) -> Value:
    """A subnormal number becomes zero, and keeps its sign."""
    bits = code.resize(value, value.bits)
    sign = code.binary("and", bits, 1 << value.bits - 1)
    exponent = {16: 0x7C00, 32: 0x7F80_0000, 64: 0x7FF << 52}[value.bits]
    is_tiny = code.compare("eq", code.binary("and", bits, exponent), 0)
    return code.reinterpret(code.select(is_tiny, sign, bits), value.type)


def flushes(op: Operation, element: str) -> bool:
    """In a conversion or comparison, `.ftz` applies to single precision only."""
    return op.has("ftz") and element in (("f32",) if op.opcode == "cvt" else ("f16", "f32", "f64"))


def decode(code: Builder, value: Value, element: str) -> Value:
    """As a float or a double, exactly."""
    if element in ("f32", "f64"):
        return code.reinterpret(value, "float" if element == "f32" else "double")
    if element == "tf32":
        return code.reinterpret(code.binary("and", value, -1 << _TF32_PADDING), "float")
    return code.native(numbers.widen, value, _form(element))


def encode(code: Builder, value: Value, element: str, mode: int = numbers.NEAREST) -> Value:
    if element == "f64":
        return to_double(code, value)
    if element == "f32" and (value.type == "float" or mode == numbers.NEAREST):
        return code.cast("fptrunc", value, "float")
    bits = code.native(numbers.narrow, to_double(code, value), _form(element), mode)
    if element == "tf32":
        bits = code.binary("shl", bits, _TF32_PADDING)
    return code.resize(bits, bits_of(element))


def to_double(code: Builder, value: Value) -> Value:
    return code.cast("fpext", value, "double")


def numbers_in(op: Operation, value: Value, ptx_type: str) -> list[Value]:
    element = element_of(ptx_type)
    parts = split(op.code, value, ptx_type)
    if flushes(op, element):
        parts = [flushed(op.code, part) for part in parts]
    return [decode(op.code, part, element) for part in parts]


def register_of(op: Operation, values: list[Value], ptx_type: str) -> Value:
    """Rounds, and applies the modifiers that act on a result."""
    code = op.code
    element = element_of(ptx_type)
    mode = op.choice(ROUNDINGS, numbers.NEAREST) + numbers.STAY_FINITE * op.has("satfinite")
    parts = []
    for value in values:
        if op.has("sat"):
            value = code.select(code.compare("ogt", value, 0.0), value, 0.0)
            value = code.select(code.compare("olt", value, 1.0), value, 1.0)
        if op.has("relu"):
            value = code.select(code.compare("ole", value, 0.0), 0.0, value)
        part = encode(code, value, element, mode)
        parts.append(flushed(code, part) if flushes(op, element) else part)
    return parts[0] if len(parts) == 1 else code.pack(parts)


def _form(element: str) -> int:
    if element not in _FORMS:
        raise Unsupported(f"the PTX type `.{element}`")
    return _FORMS[element]
