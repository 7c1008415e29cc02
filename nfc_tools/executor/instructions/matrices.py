"""Tensor-core instructions. Products are summed in double precision, and rounded once."""

import re
import struct
from collections.abc import Callable
from typing import NamedTuple

from nfc_tools.executor.device import warps
from nfc_tools.executor.device.matrices import TILE_CAPACITY, Parcel
from nfc_tools.executor.device.state import ALL_LANES
from nfc_tools.executor.dialect.records import layout, size_of
from nfc_tools.executor.instructions.accesses import (
    generic_address,
    load,
    require_aligned,
    store,
    thread_undefined,
)
from nfc_tools.executor.instructions.formats import decode, encode, is_float, to_double
from nfc_tools.executor.instructions.fragments import Role, element_from_rows, fragment
from nfc_tools.executor.instructions.integers import clamp
from nfc_tools.executor.instructions.moves import SPACES, packed, unpacked
from nfc_tools.executor.instructions.table import Operation, instruction
from nfc_tools.executor.instructions.warp import meet
from nfc_tools.executor.translate.ir import Value, integer
from nfc_tools.executor.translate.registers import Tracked, any_undefined, undefined_bits
from nfc_tools.ptx.syntax import bits_of

_MMA_SHAPES = "m16n8k4 m16n8k8 m16n8k16 m16n8k32 m16n8k64 m8n8k4 m8n8k16 m8n8k32"
_WMMA_SHAPES = "m16n16k16 m8n32k16 m32n8k16 m16n16k8 m8n8k4"
_COMMON = "sync aligned row col satfinite rn"
_COUNTS = {"x1": 1, "x2": 2, "x4": 4}


class _Matrix(NamedTuple):
    role: Role
    rows: int
    columns: int
    type: str

    @property
    def bits(self) -> int:
        return bits_of(self.type)

    def places(self, lane: int) -> list[tuple[int, int]]:
        return fragment(self.role, self.rows, self.columns, max(32 // self.bits, 1), lane)


def _matrix(op: Operation, role: Role, ptx_type: str) -> _Matrix:
    shape = re.search(r"m(\d+)n(\d+)k(\d+)", op.instruction.name)
    if shape is None:
        raise op.unsupported()
    m, n, k = map(int, shape.groups())
    matrix = _Matrix(role, *{"a": (m, k), "b": (k, n), "c": (m, n)}[role], ptx_type)
    if 32 * len(matrix.places(0)) != matrix.rows * matrix.columns or matrix.bits < 4:
        raise op.unsupported()
    return matrix


def _elements(op: Operation, index: int, matrix: _Matrix) -> list[Tracked]:
    """A half-precision `wmma` operand has spare registers, which repeat the others."""
    word = f"b{max(matrix.bits, 32)}"
    registers = [op.context.read(name, word) for name in op.names(index)]
    elements = [each for register in registers for each in unpacked(op.code, register, matrix.bits)]
    return elements[: len(matrix.places(0))]


def _assign(op: Operation, elements: list[Tracked]) -> None:
    each = max(32 // elements[0].value.bits, 1)
    registers = [packed(op.code, elements[n : n + each]) for n in range(0, len(elements), each)]
    for index in range(len(op.names(0))):
        op.assign(registers[index % len(registers)], index)


@instruction("mma", f"{_COMMON} {_MMA_SHAPES}")
def multiply(op: Operation) -> None:
    result, a, b, c = op.types
    _multiply(op, result, [_matrix(op, "a", a), _matrix(op, "b", b), _matrix(op, "c", c)])


@instruction("wmma", f"load store mma a b c d {_COMMON} {_WMMA_SHAPES} {' '.join(SPACES)}")
def warp_matrix(op: Operation) -> None:
    if op.has("mma"):
        result, a, b, c = op.types if len(op.types) == 4 else (op.types[0], "f16", "f16", op.type)
        _multiply(op, result, [_matrix(op, "a", a), _matrix(op, "b", b), _matrix(op, "c", c)])
        return
    roles: dict[str, Role] = {"a": "a", "b": "b", "c": "c", "d": "c"}
    matrix = _matrix(op, op.choice(roles), op.type)
    addresses = _element_addresses(op, matrix, int(op.has("load")))
    # The warp acts as one here, so what its lanes did before and do after is in order.
    meet(op, warps.CONVENE, ALL_LANES)
    if op.has("load"):
        _assign(op, [load(op.context, each, f"b{matrix.bits}", 1)[0] for each in addresses])
    else:
        for address, element in zip(addresses, _elements(op, 1, matrix), strict=True):
            store(op.context, address, [element])
    meet(op, warps.CONVENE, ALL_LANES)


def _element_addresses(op: Operation, matrix: _Matrix, index: int) -> list[Value]:
    code = op.code
    if matrix.bits < 8:
        raise op.unsupported()
    start = generic_address(op, index)
    stride = integer(64, matrix.columns if op.has("row") else matrix.rows)
    if len(op.operands) > 2:
        stride = code.resize(op.source(2, "u32"), 64)
    size = matrix.bits // 8
    steps = [code.binary("mul", stride, size), integer(64, size)]
    # Every row, or column, is moved in pieces of 16 bytes.
    require_aligned(op.context, start, 16)
    require_aligned(op.context, code.binary("add", start, steps[0]), 16)
    steps = steps if op.has("row") else steps[::-1]

    def moved(address: Value, place: tuple[int, int], times: Value | int = 1) -> Value:
        for count, step in zip(place, steps, strict=True):
            if count:
                distance = code.binary("mul", code.binary("mul", step, count), times)
                address = code.binary("add", address, distance)
        return address

    # A lane's places are lane 0's, moved in proportion to its group and its member number.
    lane = op.context.read("%laneid", "u64").value
    start = moved(start, matrix.places(4)[0], code.binary("lshr", lane, 2))
    start = moved(start, matrix.places(1)[0], code.binary("and", lane, 3))
    return [moved(start, place) for place in matrix.places(0)]


def _multiply(op: Operation, result: str, matrices: list[_Matrix]) -> None:
    code = op.code
    operands = [(each, m) for n, m in enumerate(matrices, 1) for each in _elements(op, n, m)]
    outputs = len(matrices[2].places(0))
    inputs = len(operands) - outputs
    if len(operands) > 64:
        raise op.unsupported()
    scratch = code.reserve(8 * len(operands))
    flags = []
    for index, ((value, undefined), matrix) in enumerate(operands):
        if is_float(matrix.type):
            value = to_double(code, decode(code, value, matrix.type))
        else:
            value = code.cast(f"{matrix.type[0]}itofp", value, "double")
        code.store(value, code.offset(scratch, 8 * index))
        flags.append(any_undefined(code, [undefined]) or integer(1, 0))
    places = [
        number * TILE_CAPACITY + row * matrix.columns + column
        for lane in range(32)
        for number, matrix in enumerate(matrices)
        for row, column in matrix.places(lane)
    ]
    shape = (matrices[2].rows, matrices[2].columns, matrices[0].columns, inputs, outputs)
    table = op.context.unit.table(struct.pack(f"5Q{len(places)}H", *shape, *places))
    marks = code.resize(code.pack(flags), 64) if op.context.is_checked else None
    offer = Tracked(code.cast("ptrtoint", scratch, "i64"), marks)
    meet(op, warps.MULTIPLY_TILES, ALL_LANES, offer, table)
    marks = thread_undefined(op.context, 64)
    sums = [code.load("double", code.offset(scratch, 8 * n)) for n in range(inputs, len(operands))]
    _assign(
        op,
        [
            Tracked(_rounded(op, total, result), marks and code.extract(marks, index, 1))
            for index, total in enumerate(sums)
        ],
    )


def _rounded(op: Operation, total: Value, result: str) -> Value:
    if is_float(result):
        return encode(op.code, total, result)
    whole = op.code.cast("fptosi", total, "i64")
    return clamp(op.code, whole, 32, True) if op.has("satfinite") else op.code.resize(whole, 32)


def _exchange(
    op: Operation, given: Tracked, count: int, source: Callable[[int, int], tuple[int, int]]
) -> Tracked:
    """Each lane receives `count` halves. `source(lane, index)` is the giver and its half."""
    code = op.code
    parcel = code.reserve(size_of(Parcel))

    def field(name: str) -> Value:
        return code.offset(parcel, layout(Parcel)[name][0])

    code.store(given.value, field("given"))
    code.store(undefined_bits(code, given.undefined, given.value.bits), field("given_undefined"))
    sources = (source(lane, index) for lane in range(32) for index in range(count))
    numbers = [8 * giver + half for giver, half in sources]
    table = op.context.unit.table(struct.pack(f"Q{len(numbers)}H", count, *numbers))
    meet(op, warps.EXCHANGE_ROWS, ALL_LANES, Tracked(code.cast("ptrtoint", parcel, "i64")), table)
    kind = f"i{16 * count}"
    undefined = code.load(kind, field("received_undefined")) if op.context.is_checked else None
    return Tracked(code.load(kind, field("received")), undefined)


@instruction("ldmatrix", "sync aligned m8n8 x1 x2 x4 trans shared shared::cta")
def load_matrices(op: Operation) -> None:
    code, count = op.code, op.choice(_COUNTS)
    if op.type != "b16":
        raise op.unsupported()
    address = generic_address(op, 1)
    if count < 4:
        # The other lanes' addresses mean nothing, so those lanes read the first row again.
        pieces = _exchange(op, Tracked(address), 4, lambda lane, n: (lane % (8 * count), n))
        address = pieces.value
    row = packed(code, load(op.context, address, "b64", 2))

    def source(lane: int, index: int) -> tuple[int, int]:
        return element_from_rows(index // 2, lane, index % 2, op.has("trans"))

    _assign(op, unpacked(code, _exchange(op, row, 2 * count, source), 32))


@instruction("stmatrix", "sync aligned m8n8 x1 x2 x4 trans shared shared::cta")
def store_matrices(op: Operation) -> None:
    code, context, count = op.code, op.context, op.choice(_COUNTS)
    if op.type != "b16":
        raise op.unsupported()
    holders = {
        element_from_rows(index // 2, lane, index % 2, op.has("trans")): (lane, index)
        for lane in range(32)
        for index in range(2 * count)
    }
    given = packed(code, [context.read(name, "b32") for name in op.names(1)])
    row = _exchange(op, given, 8, lambda lane, index: holders[lane % (8 * count), index])
    has_row = code.compare("ult", context.read("%laneid", "u32").value, 8 * count)
    address = generic_address(op, 0)
    label = f"row{context.position}"
    code.lines += [f"br {has_row}, label %{label}, label %{label}.end", f"{label}:"]
    store(context, address, unpacked(code, row, 32))
    code.lines += [f"br label %{label}.end", f"{label}.end:"]


@instruction("movmatrix", "sync aligned m8n8 trans")
def transpose(op: Operation) -> None:
    def source(lane: int, half: int) -> tuple[int, int]:
        row, column = element_from_rows(0, lane, half, True)
        return 4 * row + column // 2, column % 2

    op.assign(_exchange(op, op.tracked(1, "b32"), 2, source))
