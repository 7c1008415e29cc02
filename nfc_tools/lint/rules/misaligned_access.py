"""A pointer is cast to a wider type at an address that need not be aligned for it.

The rule finds an offset that is no multiple of the alignment for some thread; dynamic shared memory
carved at a runtime offset that is not rounded up; a local array without `alignas` accessed as a
vector; and a vector path that is chosen by the length alone, at an offset that may be odd. A check
that the size is divisible, in the kernel or its launcher, settles the matter.

A missing `alignas` is advice for a shared array, and for a local one that stays in registers and
is moved by a header's helper.

Wrong:

```cuda
__global__ void copy_four(const float* in, float* out) {
  float4 v = *reinterpret_cast<const float4*>(in + 4 * threadIdx.x + 1);  // <- here
  reinterpret_cast<float4*>(out)[threadIdx.x] = v;
}
```

Right:

```cuda
__global__ void copy_four(const float* in, float* out) {
  float4 v = *reinterpret_cast<const float4*>(in + 4 * threadIdx.x);
  reinterpret_cast<float4*>(out)[threadIdx.x] = v;
}
```
"""

import re
from collections.abc import Iterator
from math import inf

from nfc_tools.lint.analysis.algebra import conjuncts, pointer
from nfc_tools.lint.analysis.events import Branch, Declared, Reinterpretation, Repeat, Subscript
from nfc_tools.lint.analysis.sampling import EQUAL_UNKNOWNS, Block, Sample
from nfc_tools.lint.analysis.shapes import (
    has_unknown_constant,
    is_divisibility_known,
    is_exact,
    is_validated,
    sizes_in,
)
from nfc_tools.lint.analysis.terms import (
    BLOCK,
    DATA,
    RUNTIME,
    THREAD,
    TRIP,
    UNSURE,
    ZERO,
    Term,
    polynomial,
    walk,
)
from nfc_tools.lint.analysis.trace import Trace
from nfc_tools.lint.rule import Fault, site, span_of
from nfc_tools.report.finding import Severity
from nfc_tools.source.model import Variable

_VECTOR = re.compile(r"\w+[24]")


def check(trace: Trace) -> Iterator[Fault]:
    for cast in trace.all(Reinterpretation):
        element = cast.source.type.element
        # The host reads at any address, so only a vector, which is for a kernel, counts there.
        if not trace.on_device and not _VECTOR.fullmatch(cast.target.name):
            continue
        alignment = cast.target.alignment
        if element is None or not element.alignment or alignment <= element.alignment:
            continue
        # Code that looks at an address chooses its own path.
        if any(term.op == "address" for term in walk(*cast.context.guards)):
            continue
        if found := _reason(trace, cast, alignment):
            base = pointer(cast.source.term, ZERO).args[0]
            # A file whose local arrays have no `alignas` follows one convention.
            is_habit = base.op == "local" and found[1].startswith("declare")
            cause = trace.file if is_habit else (trace.function, base, found[0])
            message = f"`{cast.target.name}` needs {alignment}-byte alignment, but {found[0]}"
            yield Fault(site(cast, trace.file), message, found[1], severity=found[2], cause=cause)


def _reason(
    trace: Trace, cast: Reinterpretation, alignment: int
) -> tuple[str, str, Severity] | None:
    base, offset = pointer(cast.source.term, ZERO).args
    loose = polynomial(
        {atoms: k for atoms, k in offset.parts.items() if _multiple(atoms, k) % alignment}
    )
    if base.op == "member" or loose.flags & UNSURE:
        return None
    if loose.value:
        return f"the offset is {loose.value} bytes off", "use narrower accesses here", "warning"
    if loose is ZERO:
        declared = (event for event in trace.all(Declared) if event.base is base)
        array = next((event.variable for event in declared if base.op in ("local", "shared")), None)
        if array and not array.is_aligned:
            advice = f"declare it `alignas({alignment})`"
            is_likely = (
                base.op == "local" and alignment >= 16 and _may_be_in_memory(trace, cast, array)
            )
            return (
                f"`{array.name}` is not declared with it",
                advice,
                "warning" if is_likely else "advice",
            )
        return None
    guards = cast.context.guards
    if thread := _thread_that_is_off(trace, cast, loose, alignment):
        advice = "make each step of the index a multiple of that"
        return f"the offset of thread {thread} is not a multiple of that", advice, "warning"
    sizes = sizes_in(loose)
    if not sizes or is_divisibility_known(guards, loose):
        return None
    if base.op == "dynamic" and not loose.flags & (THREAD | TRIP):
        # Vector kernels mostly take a whole number of vectors for granted.
        is_likely = cast.target.kind != "record" or _is_range_checked(trace, cast, sizes)
        advice = "round the offset up, or put the widest type first"
        return (
            "the offset depends on a size that may be odd",
            advice,
            "warning" if is_likely else "advice",
        )
    # A test of the length shows that the code expects sizes that do not suit vectors.
    tested = walk(*(guard for guard in guards if guard.op == "==" and not guard.flags & THREAD))
    width = alignment // (cast.source.type.element or cast.target).alignment
    is_length_tested = any(term.op == "%" and term.args[1].value == width for term in tested)
    is_start = any(len(atoms) == 1 and atoms[0] in sizes for atoms in loose.parts)
    if (is_length_tested and is_start) or _handles_remainders(trace, sizes):
        advice = "take the vector path only where the address is aligned"
        return "nothing keeps the offset a multiple of that", advice, "warning"
    return None


def _is_range_checked(trace: Trace, cast: Reinterpretation, sizes: set[Term]) -> bool:
    return is_validated(cast, *sizes) or any(trace.ranges(cast).most(each) < inf for each in sizes)


def _may_be_in_memory(trace: Trace, cast: Reinterpretation, array: Variable) -> bool:
    """Projects move register arrays through one generic helper, where no address is ever made."""
    base = pointer(cast.source.term, ZERO).args[0]
    indices = (each.index for each in trace.all(Subscript) if each.base is base)
    is_looked_up = any(index.flags & (THREAD | DATA) for index in indices)
    return is_looked_up or span_of(cast.node).path == span_of(array).path


def _thread_that_is_off(trace: Trace, cast: Reinterpretation, loose: Term, alignment: int) -> str:
    """As in a tile whose rows are padded by one element."""
    if not is_exact(loose) or not loose.flags & THREAD:
        return ""
    # A test against the size of the data lets all threads through in a full block.
    guards = [
        g
        for g in cast.context.guards
        if g.flags & (THREAD | TRIP | UNSURE) and not (g.flags & BLOCK and g.op == "<")
    ]
    is_known = all(extent.value for extent in trace.block) or (
        not guards and trace.function.side == "kernel"
    )
    if not is_known or not all(map(is_exact, guards)) or has_unknown_constant(*cast.context.guards):
        return ""
    block = Block(trace, EQUAL_UNKNOWNS)
    sample = Sample(block, {})
    offsets = sample.column(loose)
    off = (point for point in sample.where(guards) if offsets[point] % alignment)
    return next((block.describe(sample.threads[point]) for point in off), "")


def _multiple(atoms: tuple[Term, ...], coefficient: int) -> int:
    """A number that the product is a multiple of. Block and tile sizes count as round."""
    for atom in atoms:
        if atom.op == "&" and (mask := atom.args[1].value):
            coefficient *= mask & -mask
        elif not atom.flags & (RUNTIME | DATA | THREAD | TRIP):
            coefficient *= 16
    return coefficient


def _handles_remainders(trace: Trace, sizes: set[Term]) -> bool:
    """Whether scalar code takes the elements that are left after the last whole vector."""
    tests = (
        branch.condition for branch in trace.all(Branch) if branch.then and not branch.otherwise
    )
    for test in (each for condition in tests for each in conjuncts(condition) if each.op == "!="):
        if test.args[0].op == "%" and test.args[0].args[0] in sizes and test.args[1] is ZERO:
            return True
    for loop in trace.all(Repeat):
        for first, _ in loop.strides.values():
            rounded = (term for term in walk(first.term) if term.op in ("/", "%", "&"))
            if any(term.args[0] in sizes and term.args[1].value for term in rounded):
                return True
    return False
