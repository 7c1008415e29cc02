"""A pointer is cast to a wider type at an address that need not be aligned for it.

The rule finds a fixed offset that is no multiple of the alignment; dynamic shared memory carved at
a runtime offset that is not rounded up; a local array without `alignas` accessed as a vector
(advice for a shared one); and a vector path that is chosen by the length alone, at an offset that
may be odd. A check that the size is divisible, in the kernel or its launcher,
settles the matter.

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

from nfc_tools.lint.analysis.algebra import pointer
from nfc_tools.lint.analysis.events import Declared, Reinterpretation, Repeat
from nfc_tools.lint.analysis.shapes import is_divisibility_known, sizes_in
from nfc_tools.lint.analysis.terms import (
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
from nfc_tools.lint.rule import Fault, site
from nfc_tools.report.finding import Severity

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
            message = f"`{cast.target.name}` needs {alignment}-byte alignment, but {found[0]}"
            yield Fault(site(cast, trace.file), message, found[1], severity=found[2])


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
            return (
                f"`{array.name}` is not declared with it",
                advice,
                "warning" if base.op == "local" and alignment >= 16 else "advice",
            )
        return None
    guards = cast.context.guards
    sizes = sizes_in(loose)
    if not sizes or is_divisibility_known(guards, loose):
        return None
    if base.op == "dynamic" and not loose.flags & (THREAD | TRIP):
        is_likely = cast.target.kind != "record" or trace.launch is not None
        advice = "round the offset up, or put the widest type first"
        return (
            "the offset depends on a size that may be odd",
            advice,
            "warning" if is_likely else "advice",
        )
    # A test of the length shows that the code expects sizes that do not suit vectors.
    tested = walk(*(guard for guard in guards if guard.op == "=="))
    width = alignment // (cast.source.type.element or cast.target).alignment
    is_length_tested = any(term.op == "%" and term.args[1].value == width for term in tested)
    is_start = any(len(atoms) == 1 and atoms[0] in sizes for atoms in loose.parts)
    if (is_length_tested and is_start) or _handles_remainders(trace, sizes):
        advice = "take the vector path only where the address is aligned"
        return "nothing keeps the offset a multiple of that", advice, "warning"
    return None


def _multiple(atoms: tuple[Term, ...], coefficient: int) -> int:
    """A number that the product is a multiple of. Block and tile sizes count as round."""
    for atom in atoms:
        if atom.op == "&" and (mask := atom.args[1].value):
            coefficient *= mask & -mask
        elif not atom.flags & (RUNTIME | DATA | THREAD | TRIP):
            coefficient *= 16
    return coefficient


def _handles_remainders(trace: Trace, sizes: set[Term]) -> bool:
    """Whether a scalar loop takes the elements that are left after the last whole vector."""
    for loop in trace.all(Repeat):
        for first, _ in loop.strides.values():
            rounded = (term for term in walk(first.term) if term.op in ("/", "%", "&"))
            if any(term.args[0] in sizes and term.args[1].value for term in rounded):
                return True
    return False
