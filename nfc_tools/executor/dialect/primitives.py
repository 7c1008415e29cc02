"""What native code needs beyond arithmetic: raw memory, bit counts and a change of stack."""

import platform

from nfc_tools.executor.dialect.marks import inline, primitive

_POINTER = "%p = inttoptr i64 %address to ptr"
_IS_X86 = platform.machine() == "x86_64"


def _load(bits: int) -> tuple[str, ...]:
    read = f"%v = load i{bits}, ptr %p, align 1"
    return _POINTER, read, f"%r = zext i{bits} %v to i64", "ret i64 %r"


def _store(bits: int) -> tuple[str, ...]:
    narrowed = f"%v = trunc i64 %value to i{bits}"
    return _POINTER, narrowed, f"store i{bits} %v, ptr %p, align 1", "ret void"


@primitive(*_load(8))
def load8(address: int) -> int:
    raise NotImplementedError


@primitive(*_load(16))
def load16(address: int) -> int:
    raise NotImplementedError


@primitive(*_load(32))
def load32(address: int) -> int:
    raise NotImplementedError


@primitive(_POINTER, "%r = load i64, ptr %p, align 1", "ret i64 %r")
def load64(address: int) -> int:
    raise NotImplementedError


@primitive(*_store(8))
def store8(address: int, value: int) -> None: ...


@primitive(*_store(16))
def store16(address: int, value: int) -> None: ...


@primitive(*_store(32))
def store32(address: int, value: int) -> None: ...


@primitive(_POINTER, "store i64 %value, ptr %p, align 1", "ret void")
def store64(address: int, value: int) -> None: ...


@inline
def load_sized(address: int, size: int) -> int:
    if size == 4:
        return load32(address)
    if size == 8:
        return load64(address)
    return load16(address) if size == 2 else load8(address)


@inline
def store_sized(address: int, size: int, value: int) -> None:
    if size == 4:
        store32(address, value)
    elif size == 8:
        store64(address, value)
    elif size == 2:
        store16(address, value)
    else:
        store8(address, value)


@primitive(
    _POINTER,
    "%b = trunc i64 %byte to i8",
    "call void @llvm.memset.p0.i64(ptr %p, i8 %b, i64 %size, i1 0)",
    "ret void",
)
def fill(address: int, byte: int, size: int) -> None: ...


@inline
def clear(address: int, size: int) -> None:
    fill(address, 0, size)


@primitive(
    _POINTER,
    "%q = inttoptr i64 %source to ptr",
    "call void @llvm.memcpy.p0.p0.i64(ptr %p, ptr %q, i64 %size, i1 0)",
    "ret void",
)
def copy_bytes(address: int, source: int, size: int) -> None: ...


@inline
def are_equal(first: int, second: int, size: int) -> bool:
    difference = 0
    for word in range(size >> 3):
        difference |= load64(first + 8 * word) ^ load64(second + 8 * word)
    for index in range(size & 7):
        difference |= load8(first + size - 1 - index) ^ load8(second + size - 1 - index)
    return difference == 0


@primitive("%r = call i64 @llvm.cttz.i64(i64 %word, i1 0)", "ret i64 %r")
def lowest_bit(word: int) -> int:
    raise NotImplementedError


@primitive("%r = call i64 @llvm.ctpop.i64(i64 %word)", "ret i64 %r")
def count_bits(word: int) -> int:
    raise NotImplementedError


@primitive("%r = call i64 @llvm.ctlz.i64(i64 %word, i1 0)", "ret i64 %r")
def leading_zeros(word: int) -> int:
    raise NotImplementedError


@primitive("%r = bitcast double %value to i64", "ret i64 %r")
def double_bits(value: float) -> int:
    raise NotImplementedError


@primitive("%r = bitcast i64 %bits to double", "ret double %r")
def as_double(bits: int) -> float:
    raise NotImplementedError


@primitive(
    "%w = trunc i64 %bits to i32",
    "%f = bitcast i32 %w to float",
    "%r = fpext float %f to double",
    "ret double %r",
)
def from_single(bits: int) -> float:
    raise NotImplementedError


@primitive(
    "%f = fptrunc double %value to float",
    "%w = bitcast float %f to i32",
    "%r = zext i32 %w to i64",
    "ret i64 %r",
)
def single_bits(value: float) -> int:
    raise NotImplementedError


@primitive(_POINTER, "call void %p(i64 %argument)", "ret void")
def call_at(address: int, argument: int) -> None: ...


def switch_instructions(is_x86: bool) -> str:
    """A suspended stack holds a frame pointer and the address to go on at, and nothing else.

    The compiler is told that every other register is lost, so it saves just those in use.
    """
    if is_x86:
        steps = (
            "leaq 1f(%rip), %rax; pushq %rax; pushq %rbp; movq %rsp, (%rdx); movq %rsi, %rsp;"
            "popq %rbp; popq %rax; jmpq *%rax; 1:"
        )
        given = ["rdi", "rsi", "rdx"]
        lost = ["rax", "rbx", "rcx", *(f"r{n}" for n in range(8, 16)), "flags"]
        lost += [*(f"xmm{n}" for n in range(32)), *(f"k{n}" for n in range(8))]
    else:
        steps = (
            "adr x9, 1f; stp x29, x9, [sp, #-16]!; mov x9, sp; str x9, [x2]; mov sp, x1;"
            "ldp x29, x9, [sp], #16; br x9; 1:"
        )
        given = ["x0", "x1", "x2"]
        lost = [*(f"x{n}" for n in range(3, 29)), "lr", "cc", *(f"v{n}" for n in range(32))]
    constraints = [f"={{{name}}}" for name in given] + ["0", "1", "2"]
    constraints += [f"~{{{name}}}" for name in (*lost, "memory")]
    return (
        f'call {{i64, i64, i64}} asm sideeffect "{steps}", "{",".join(constraints)}"'
        "(i64 %argument, i64 %context, i64 %save_at)\nret void"
    )


@primitive(switch_instructions(_IS_X86))
def switch(save_at: int, context: int, argument: int) -> None:
    """Store this stack's context at `save_at`, and go on in `context`."""


# An x86 function expects a return address below its aligned frame.
_CONTEXT_SIZE = 24 if _IS_X86 else 16


@inline
def new_context(stack_top: int, function: int) -> int:
    """A context that calls `function`, which must never return, with the switch's argument."""
    context = stack_top - _CONTEXT_SIZE
    store64(context + 8, function)
    return context


def address_of(function: object) -> int:
    """The address of a native function. The compiler itself supplies it."""
    raise NotImplementedError


def rarely(condition: object) -> bool:
    """Around the whole test of an `if`, it keeps that branch off the straight path."""
    raise NotImplementedError
