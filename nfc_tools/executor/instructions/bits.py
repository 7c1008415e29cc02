"""Logic, shifts and bit fields. They pack data, so they follow undefined bits exactly."""

from collections.abc import Callable

from nfc_tools.executor.device import bitfields
from nfc_tools.executor.instructions.table import Operation, instruction
from nfc_tools.executor.translate.ir import Value, integer
from nfc_tools.executor.translate.registers import Tracked, any_undefined, undefined_bits


def _rearrange(
    op: Operation, data: list[Tracked], controls: list[Tracked], move: Callable[..., Value]
) -> None:
    """`move(*data)` only moves bits about, so it moves their undefined marks too."""
    code = op.code
    value = move(*(each.value for each in data))
    undefined = any_undefined(code, [each.undefined for each in controls])
    if any(each.undefined for each in data):
        moved = move(*(undefined_bits(code, each.undefined, each.value.bits) for each in data))
        undefined = code.binary("or", moved, undefined_bits(code, undefined, value.bits))
    op.assign(Tracked(value, undefined))


@instruction("and or xor")
def logic(op: Operation) -> None:
    code = op.code
    left, right = op.tracked(1), op.tracked(2)
    undefined = None
    for own, other in ((left, right), (right, left)):
        if own.undefined is None:
            continue
        bits = undefined_bits(code, own.undefined, op.bits)
        if op.opcode != "xor":
            # A defined 0 decides an `and`, and a defined 1 an `or`.
            yields = other.value if op.opcode == "and" else code.binary("xor", other.value, -1)
            yields = code.binary("or", yields, undefined_bits(code, other.undefined, op.bits))
            bits = code.binary("and", bits, yields)
        undefined = code.binary("or", undefined, bits) if undefined else bits
    op.assign(Tracked(code.binary(op.opcode, left.value, right.value), undefined))


@instruction("not")
def invert(op: Operation) -> None:
    value, undefined = op.tracked(1)
    op.assign(Tracked(op.code.binary("xor", value, -1), undefined))


@instruction("cnot")
def is_zero(op: Operation) -> None:
    op.result(op.code.resize(op.code.compare("eq", op.source(1), 0), op.bits))


@instruction("lop3")
def logic_table(op: Operation) -> None:
    code = op.code
    *inputs, table = op.sources()
    if table.constant is None:
        raise op.unsupported()
    total = integer(32, 0)
    for row in range(8):
        if table.constant >> row & 1:
            term = integer(32, -1)
            for place, value in enumerate(inputs):
                wanted = value if row >> 2 - place & 1 else code.binary("xor", value, -1)
                term = code.binary("and", wanted, term)
            total = code.binary("or", term, total)
    op.result(total)


@instruction("shl shr")
def shift(op: Operation) -> None:
    """Unlike LLVM's, these are defined for counts past the width."""
    code = op.code
    count = op.tracked(2, "u32")
    operation = "shl" if op.opcode == "shl" else "ashr" if op.is_signed else "lshr"

    def move(value: Value) -> Value:
        if count.value.constant is not None and count.value.constant < op.bits:
            return code.binary(operation, value, count.value.constant)
        limited = code.resize(code.intrinsic("umin", count.value, op.bits - 1), op.bits)
        shifted = code.binary(operation, value, limited)
        if operation == "ashr":
            return shifted
        return code.select(code.compare("ult", count.value, op.bits), shifted, 0)

    _rearrange(op, [op.tracked(1)], [count], move)


@instruction("shf", "l r clamp wrap")
def funnel_shift(op: Operation) -> None:
    code = op.code
    count = op.tracked(3)
    if op.has("clamp"):
        steps = code.resize(code.intrinsic("umin", count.value, 32), 64)
    else:
        steps = code.resize(code.binary("and", count.value, 31), 64)

    def move(low: Value, high: Value) -> Value:
        shifted = code.binary("shl" if op.has("l") else "lshr", code.pack([low, high]), steps)
        return code.extract(shifted, op.has("l"), 32)

    _rearrange(op, [op.tracked(1), op.tracked(2)], [count], move)


# Each mode's four selectors, chosen by the low two bits of the third operand.
_PERMUTATIONS = {
    "f4e": 0x6543_5432_4321_3210,
    "b4e": 0x0123_7012_6701_5670,
    "rc8": 0x3333_2222_1111_0000,
    "ecl": 0x3333_3222_3211_3210,
    "ecr": 0x3210_2210_1110_0000,
    "rc16": 0x3232_1010_3232_1010,
}


@instruction("prmt", " ".join(_PERMUTATIONS))
def permute(op: Operation) -> None:
    code = op.code
    control = op.tracked(3)
    selector = control.value
    if table := op.choice(_PERMUTATIONS, 0):
        start = code.binary("shl", code.resize(code.binary("and", selector, 3), 64), 4)
        selector = code.binary("lshr", integer(64, table), start)

    def move(low: Value, high: Value) -> Value:
        return code.resize(code.native(bitfields.permute, code.pack([low, high]), selector), 32)

    _rearrange(op, [op.tracked(1), op.tracked(2)], [control], move)


@instruction("bfe bfi")
def bit_field(op: Operation) -> None:
    data = [op.tracked(index) for index in range(1, len(op.operands) - 2)]
    start, length = op.tracked(-2, "u32"), op.tracked(-1, "u32")

    def move(*values: Value) -> Value:
        if op.opcode == "bfi":
            field = op.code.native(bitfields.insert, *values, start.value, length.value)
        else:
            wide = op.code.resize(values[0], 64, op.is_signed)
            field = op.code.native(bitfields.extract, wide, start.value, length.value, op.is_signed)
        return op.code.resize(field, op.bits)

    _rearrange(op, data, [start, length], move)


@instruction("brev")
def reverse(op: Operation) -> None:
    _rearrange(op, [op.tracked(1)], [], lambda value: op.code.intrinsic("bitreverse", value))


@instruction("popc")
def count_ones(op: Operation) -> None:
    op.result(op.code.resize(op.code.intrinsic("ctpop", op.source(1)), 32))


@instruction("clz bfind", "shiftamt")
def leading_bit(op: Operation) -> None:
    code = op.code
    value = op.source(1)
    if op.is_signed:
        value = code.binary("xor", value, code.binary("ashr", value, op.bits - 1))
    found = code.resize(code.intrinsic("ctlz", value, integer(1, 0)), 32)
    if op.opcode == "bfind":
        if not op.has("shiftamt"):
            found = code.binary("sub", integer(32, op.bits - 1), found)
        found = code.select(code.compare("eq", value, 0), -1, found)
    op.result(found)


@instruction("fns")
def nth_set_bit(op: Operation) -> None:
    mask, base, offset = op.sources()
    count = op.code.resize(offset, 64, signed=True)
    op.result(op.code.resize(op.code.native(bitfields.find_nth, mask, base, count), 32))


def _limited(op: Operation, index: int) -> Value:
    count = op.source(index, "u32")
    return op.code.intrinsic("umin", count, 32) if op.has("clamp") else op.code.resize(count, 5)


@instruction("bmsk", "clamp wrap")
def bit_mask(op: Operation) -> None:
    mask = op.code.native(bitfields.insert, -1, 0, _limited(op, 1), _limited(op, 2))
    op.result(op.code.resize(mask, 32))


@instruction("szext", "clamp wrap")
def extend(op: Operation) -> None:
    value = op.code.resize(op.source(1), 64, op.is_signed)
    field = op.code.native(bitfields.extract, value, 0, _limited(op, 2), op.is_signed)
    op.result(op.code.resize(field, 32))
