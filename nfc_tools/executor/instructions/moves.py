"""Moves between registers, and addresses between state spaces."""

from nfc_tools.executor.device.state import (
    LOCAL_TAG,
    SHARED_CAPACITY,
    SHARED_TAG,
    Block,
    Thread,
)
from nfc_tools.executor.instructions.table import Operation, instruction
from nfc_tools.executor.translate.context import Context
from nfc_tools.executor.translate.frame import FRAME_POINTERS
from nfc_tools.executor.translate.ir import THREAD, Builder, Value, integer
from nfc_tools.executor.translate.registers import Tracked, undefined_bits

SPACES = {
    "global": "global",
    "shared": "shared",
    "shared::cta": "shared",
    # Every cluster here is one block.
    "shared::cluster": "shared",
    "local": "local",
    "const": "const",
    "param": "param",
    "param::entry": "param",
    "param::func": "param",
}


def packed(code: Builder, parts: list[Tracked]) -> Tracked:
    if len(parts) == 1:
        return parts[0]
    value = code.pack([part.value for part in parts])
    if not any(part.undefined for part in parts):
        return Tracked(value)
    marks = [undefined_bits(code, part.undefined, part.value.bits) for part in parts]
    return Tracked(value, code.pack(marks))


def unpacked(code: Builder, whole: Tracked, bits: int) -> list[Tracked]:
    value, undefined = whole
    if value.bits == bits:
        return [whole]
    is_uniform = undefined is None or undefined.bits == 1
    return [
        Tracked(
            code.extract(value, index, bits),
            undefined if is_uniform or not undefined else code.extract(undefined, index, bits),
        )
        for index in range(value.bits // bits)
    ]


def shared_start(context: Context) -> Value:
    """The generic address of shared address 0."""
    if context.is_checked:
        return integer(64, SHARED_TAG)
    return context.code.fixed(context.code.fixed(THREAD, Thread, "block"), Block, "shared")


@instruction("mov")
def move(op: Operation) -> None:
    targets, sources = op.names(0), op.names(1)
    if targets[0] in FRAME_POINTERS and op.context.frame.has_locals:
        return
    source_type = op.type if len(sources) == 1 else f"b{op.bits // len(sources)}"
    whole = packed(op.code, [op.context.read(name, source_type) for name in sources])
    for index, part in enumerate(unpacked(op.code, whole, op.bits // len(targets))):
        op.assign(part, index)


@instruction("cvta", " ".join((*SPACES, "to")))
def convert_address(op: Operation) -> None:
    """Only shared memory has addresses of its own: all others are generic already."""
    if op.names(0)[0] in FRAME_POINTERS and op.context.frame.has_locals:
        return
    address, undefined = op.tracked(1)
    if op.choice(SPACES) == "shared":
        if op.bits != 64:
            raise op.unsupported()
        address = op.code.binary(
            "sub" if op.has("to") else "add", address, shared_start(op.context)
        )
    op.assign(Tracked(address, undefined))


@instruction("isspacep", "global shared shared::cta shared::cluster local")
def is_in_space(op: Operation) -> None:
    code, context = op.code, op.context
    address = op.source(1, "u64")

    def lies_in(start: Value, size: Value | int) -> Value:
        return code.compare("ult", code.binary("sub", address, start), size)

    is_shared = lies_in(shared_start(context), 1 << 32 if context.is_checked else SHARED_CAPACITY)
    if context.is_checked:
        is_local = lies_in(integer(64, LOCAL_TAG), LOCAL_TAG)
    else:
        is_local = lies_in(code.fixed(THREAD, Thread, "stack"), context.worker_field("stack_size"))
    is_global = code.binary("xor", code.binary("or", is_shared, is_local), 1)
    op.result({"shared": is_shared, "local": is_local, "global": is_global}[op.choice(SPACES)])
