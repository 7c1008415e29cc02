"""Floating-point arithmetic. An approximate instruction gives a result within its stated error."""

import math
from collections.abc import Callable

from nfc_tools.executor.device import numbers
from nfc_tools.executor.instructions.formats import (
    ROUNDINGS,
    numbers_in,
    register_of,
    to_double,
)
from nfc_tools.executor.instructions.table import Operation, instruction
from nfc_tools.executor.translate.ir import Builder, Value, like

_ROUNDING = "rn rz rm rp ftz"
# As `llvm.set.rounding` numbers them.
_HOST_MODES = {numbers.TOWARD_ZERO: 0, numbers.NEAREST: 1, numbers.UP: 2, numbers.DOWN: 3}
_FUNCTIONS = {"ex2": "exp2", "lg2": "log2", "sin": "sin", "cos": "cos", "tanh": "tanh"}
_CLASSES = {
    "finite": 0x1F8,
    "infinite": 0x204,
    "number": 0x3FC,
    "notanumber": 0x003,
    "normal": 0x168,
    "subnormal": 0x090,
}


def _apply(op: Operation, compute: Callable[..., Value]) -> None:
    """`compute` is given doubles wherever the result must then be rounded by hand."""
    mode = op.choice(ROUNDINGS, numbers.NEAREST)
    results = []
    for lane in zip(*(numbers_in(op, each, op.type) for each in op.sources()), strict=True):
        if mode == numbers.NEAREST:
            results.append(compute(*lane))
        elif op.type == "f64":
            results.append(_in_host_mode(op.code, mode, compute, lane))
        else:
            results.append(compute(*(to_double(op.code, value) for value in lane)))
    op.result(register_of(op, results, op.type))


def _in_host_mode(
    code: Builder, mode: int, compute: Callable[..., Value], inputs: tuple[Value, ...]
) -> Value:
    """Volatile accesses keep the optimiser from folding the operation, or moving it out."""
    slot = code.reserve(8)

    def pinned(value: Value) -> Value:
        code.lines.append(f"store volatile {value}, {slot}")
        return code.emit("double", f"load volatile double, {slot}")

    code.lines.append(f"call void @llvm.set.rounding(i32 {_HOST_MODES[mode]})")
    result = pinned(compute(*map(pinned, inputs)))
    code.lines.append(f"call void @llvm.set.rounding(i32 {_HOST_MODES[numbers.NEAREST]})")
    return result


def _is_emulated(op: Operation, value: Value) -> bool:
    return value.type == "double" and op.type != "f64"


@instruction("add sub", f"{_ROUNDING} sat", "float")
def add(op: Operation) -> None:
    code = op.code
    mode = op.choice(ROUNDINGS, numbers.NEAREST)

    def compute(left: Value, right: Value) -> Value:
        if not _is_emulated(op, left) or mode == numbers.NEAREST:
            return code.binary(f"f{op.opcode}", left, right)
        right = right if op.opcode == "add" else code.emit(right.type, f"fneg {right}")
        return code.native(numbers.sum_to_odd, left, right, mode)

    _apply(op, compute)


@instruction("mul div", f"{_ROUNDING} sat approx full", "float")
def multiply(op: Operation) -> None:
    code = op.code

    def compute(left: Value, right: Value) -> Value:
        if op.has("approx"):
            # A GPU multiplies by the reciprocal, which it flushes to zero if that is subnormal.
            is_huge = code.compare("ogt", code.intrinsic("fabs", right), 2.0**126)
            right = code.select(is_huge, code.binary("fmul", right, math.inf), right)
        return code.binary(f"f{op.opcode}", left, right)

    _apply(op, compute)


@instruction("fma mad", f"{_ROUNDING} sat relu", "float")
def multiply_add(op: Operation) -> None:
    def compute(left: Value, right: Value, addend: Value) -> Value:
        if not _is_emulated(op, left):
            return op.code.intrinsic("fma", left, right, addend)
        mode = op.choice(ROUNDINGS, numbers.NEAREST)
        return op.code.native(numbers.sum_to_odd, op.code.binary("fmul", left, right), addend, mode)

    _apply(op, compute)


@instruction("rcp sqrt rsqrt", f"{_ROUNDING} approx", "float")
def root(op: Operation) -> None:
    def compute(value: Value) -> Value:
        if op.opcode != "rcp":
            value = op.code.intrinsic("sqrt", value)
        return value if op.opcode == "sqrt" else op.code.binary("fdiv", like(value, 1.0), value)

    _apply(op, compute)


@instruction(" ".join(_FUNCTIONS), "approx ftz", "float")
def transcendental(op: Operation) -> None:
    _apply(op, lambda value: op.code.intrinsic(_FUNCTIONS[op.opcode], value))


@instruction("abs neg", "ftz", "float")
def change_sign(op: Operation) -> None:
    def compute(value: Value) -> Value:
        if op.opcode == "abs":
            return op.code.intrinsic("fabs", value)
        return op.code.emit(value.type, f"fneg {value}")

    _apply(op, compute)


@instruction("copysign")
def copy_sign(op: Operation) -> None:
    _apply(op, lambda sign, magnitude: op.code.intrinsic("copysign", magnitude, sign))


@instruction("min max", "ftz NaN xorsign abs", "float")
def extreme(op: Operation) -> None:
    code = op.code
    name = f"{op.opcode}imum" if op.has("NaN") else f"{op.opcode}imumnum"

    def compute(*values: Value) -> Value:
        compared = [code.intrinsic("fabs", each) if op.has("abs") else each for each in values]
        chosen = compared[0]
        for other in compared[1:]:
            chosen = code.intrinsic(name, chosen, other)
        if op.has("xorsign"):
            signs = code.binary("xor", *(code.resize(each, each.bits) for each in values))
            chosen = code.intrinsic("copysign", chosen, code.reinterpret(signs, chosen.type))
        return chosen

    _apply(op, compute)


@instruction("testp", " ".join(_CLASSES))
def classify(op: Operation) -> None:
    value = op.source(1)
    test = f"call i1 @llvm.is.fpclass.{op.type}({value}, i32 {op.choice(_CLASSES)})"
    op.result(op.code.emit("i1", test))
