"""Integer arithmetic."""

from nfc_tools.executor.device.state import Thread
from nfc_tools.executor.instructions.formats import split
from nfc_tools.executor.instructions.table import Operation, instruction
from nfc_tools.executor.translate.frame import FRAME_POINTERS
from nfc_tools.executor.translate.ir import THREAD, Builder, Value, integer
from nfc_tools.ptx.syntax import bits_of


def clamp(code: Builder, wide: Value, bits: int, signed: bool) -> Value:
    """A signed value, limited to the range of a narrower type."""
    lowest, highest = (-(1 << bits - 1), (1 << bits - 1) - 1) if signed else (0, (1 << bits) - 1)
    return code.resize(code.intrinsic("smin", code.intrinsic("smax", wide, lowest), highest), bits)


def _with_carry(op: Operation, operation: str, left: Value, right: Value, takes: bool) -> Value:
    """As in hardware, a subtraction adds the complement, so its carry is set unless it borrows."""
    code = op.code
    # The flag is kept in the thread, which the threads of a row would share.
    op.context.unit.needs_own_thread = True
    flag = code.field(THREAD, Thread, "carry")
    width = 2 * left.bits
    right = code.binary("xor", right, -1) if operation == "sub" else right
    carry = code.resize(code.load("i64", flag), width) if takes else int(operation == "sub")
    total = code.binary("add", code.resize(left, width), code.resize(right, width))
    total = code.binary("add", total, carry)
    if op.has("cc"):
        code.store(code.resize(code.extract(total, left.bits, 1), 64), flag)
    return code.resize(total, left.bits)


@instruction("add sub addc subc", "sat cc", "integer")
def add(op: Operation) -> None:
    # This is how nvcc takes a local's address, which must then stand for that local alone.
    base, offset = op.names(1)[0], op.names(2)[0]
    is_in_frame = base in FRAME_POINTERS and offset.isdigit() and op.opcode == "add"
    if is_in_frame and (place := op.context.frame.find(base, int(offset))):
        op.result(op.context.address_in(*place))
        return
    left, right = op.sources()
    operation = op.opcode[:3]
    if op.has("cc") or op.opcode != operation:
        op.result(_with_carry(op, operation, left, right, op.opcode != operation))
    elif op.has("sat"):
        op.result(op.code.intrinsic(f"s{operation}.sat", left, right))
    else:
        pairs = zip(split(op.code, left, op.type), split(op.code, right, op.type), strict=True)
        op.result(op.code.pack([op.code.binary(operation, *pair) for pair in pairs]))


@instruction("mul mad madc mul24 mad24", "lo hi wide sat cc", "integer")
def multiply(op: Operation) -> None:
    code = op.code
    factors = [op.source(1), op.source(2)]
    is_short = op.opcode.endswith("24")
    if is_short:
        factors = [code.resize(factor, 24) for factor in factors]
    if op.has("lo") and not is_short:
        product = code.binary("mul", *factors)
    else:
        product = code.binary("mul", *(code.resize(f, 2 * op.bits, op.is_signed) for f in factors))
        if op.has("hi"):
            product = code.binary("lshr", product, 16 if is_short else op.bits)
        product = product if op.has("wide") else code.resize(product, op.bits)
    if op.opcode.startswith("mad"):
        addend = op.source(3, f"b{product.bits}")
        if op.has("cc") or op.opcode == "madc":
            product = _with_carry(op, "add", product, addend, op.opcode == "madc")
        elif op.has("sat"):
            product = code.intrinsic("sadd.sat", product, addend)
        else:
            product = code.binary("add", product, addend)
    op.result(product)


@instruction("div rem", family="integer")
def divide(op: Operation) -> None:
    """A GPU does not trap on a zero divisor, nor on the one quotient that overflows."""
    code = op.code
    dividend, divisor = op.sources()
    operation = op.type[0] + op.opcode
    if divisor.constant is not None and 0 < divisor.constant < (1 << op.bits) - 1:
        op.result(code.binary(operation, dividend, divisor))
        return
    is_zero = awkward = code.compare("eq", divisor, 0)
    if op.is_signed:
        is_lowest = code.compare("eq", dividend, 1 << op.bits - 1)
        overflows = code.binary("and", is_lowest, code.compare("eq", divisor, -1))
        awkward = code.binary("or", is_zero, overflows)
    answer = code.binary(operation, dividend, code.select(awkward, 1, divisor))
    op.result(code.select(is_zero, -1, answer))


@instruction("neg", family="integer")
def negate(op: Operation) -> None:
    op.result(op.code.binary("sub", integer(op.bits, 0), op.source(1)))


@instruction("abs", family="integer")
def absolute(op: Operation) -> None:
    op.result(op.code.intrinsic("abs", op.source(1), integer(1, 0)))


@instruction("min max", "relu", "integer")
def extreme(op: Operation) -> None:
    pairs = zip(*(split(op.code, value, op.type) for value in op.sources()), strict=True)
    chosen = [op.code.intrinsic(op.type[0] + op.opcode, *pair) for pair in pairs]
    if op.has("relu"):
        chosen = [op.code.intrinsic("smax", each, 0) for each in chosen]
    op.result(op.code.pack(chosen))


@instruction("sad")
def add_difference(op: Operation) -> None:
    left, right, addend = op.sources()
    high, low = (op.code.intrinsic(op.type[0] + name, left, right) for name in ("max", "min"))
    op.result(op.code.binary("add", op.code.binary("sub", high, low), addend))


@instruction("dp4a dp2a", "lo hi")
def dot_product(op: Operation) -> None:
    code = op.code
    left, right, total = op.sources()
    count = int(op.opcode[2])
    left_signed, right_signed = (each.startswith("s") for each in op.types)
    for index in range(count):
        first = code.resize(code.extract(left, index, 32 // count), 32, left_signed)
        second = code.resize(code.extract(right, index + 2 * op.has("hi"), 8), 32, right_signed)
        total = code.binary("add", total, code.binary("mul", first, second))
    op.result(total)


_VIDEO = {"vadd": "add", "vsub": "sub", "vmin": "smin", "vmax": "smax"}
_RELATIONS = {"eq": "eq", "ne": "ne", "lt": "slt", "le": "sle", "gt": "sgt", "ge": "sge"}
_VIDEO_OPCODES = [f"{name}{n}" for name in (*_VIDEO, "vabsdiff", "vavrg", "vset") for n in (2, 4)]


@instruction(" ".join(_VIDEO_OPCODES), "sat add " + " ".join(_RELATIONS))
def video(op: Operation) -> None:
    """The forms without selectors, which are those behind `__vadd4` and its like."""
    code = op.code
    left, right, total = op.sources()
    name, count = op.opcode[:-1], int(op.opcode[-1])
    bits = bits_of(op.type) // count
    parts = []
    for index in range(count):
        first, second = (
            code.resize(code.extract(value, index, bits), 32, kind.startswith("s"))
            for value, kind in zip((left, right), op.types[-2:], strict=True)
        )
        part = _video_lane(op, name, first, second)
        if op.has("sat"):
            part = clamp(code, part, bits, op.types[0].startswith("s"))
        total = code.binary("add", total, part) if op.has("add") else total
        parts.append(code.resize(part, bits))
    op.result(total if op.has("add") else code.pack(parts))


def _video_lane(op: Operation, name: str, first: Value, second: Value) -> Value:
    code = op.code
    if name == "vset":
        return code.resize(code.compare(op.choice(_RELATIONS), first, second), 32)
    if name == "vabsdiff":
        return code.intrinsic("abs", code.binary("sub", first, second), integer(1, 0))
    if name == "vavrg":
        total = code.binary("add", first, second)
        rounding = code.resize(code.compare("sge", total, 0), 32)
        return code.binary("ashr", code.binary("add", total, rounding), 1)
    if name in ("vmin", "vmax"):
        return code.intrinsic(_VIDEO[name], first, second)
    return code.binary(_VIDEO[name], first, second)
