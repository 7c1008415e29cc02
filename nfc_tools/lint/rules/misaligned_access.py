"""A pointer is cast to a wider type at an address that need not be aligned for it.

The rule finds an offset that is no multiple of the alignment for some thread; dynamic shared memory
carved at a runtime offset that is not rounded up; an array without `alignas` accessed as a vector;
and a vector path that is chosen by the length or the index, at an offset that may be odd. A check
of the address, or of every size in the offset, settles the matter.

A shared array without `alignas` is a warning where a shared variable of an odd size can push it
off. A local one is misplaced only in a build with `-G`. That is a warning where the kernel aligns
its other arrays, or its launcher returns a status. The rest is advice.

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
from contextlib import suppress
from itertools import islice
from math import inf

from msgspec.structs import replace

from nfc_tools.lint.analysis.algebra import base_of, conjuncts, pointer
from nfc_tools.lint.analysis.changes import root
from nfc_tools.lint.analysis.events import (
    Access,
    Branch,
    Declared,
    KernelLaunch,
    Reinterpretation,
    Repeat,
)
from nfc_tools.lint.analysis.promises import is_validated, vouches
from nfc_tools.lint.analysis.sampling import EQUAL_UNKNOWNS, Block, Sample
from nfc_tools.lint.analysis.shapes import (
    given_for,
    has_unknown_constant,
    is_divisibility_known,
    is_exact,
    name_of,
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
    add,
    atoms_of,
    polynomial,
    walk,
)
from nfc_tools.lint.analysis.trace import Trace
from nfc_tools.lint.analysis.trials import Setting, Unknown
from nfc_tools.lint.rule import Fault, site
from nfc_tools.report.finding import Severity
from nfc_tools.source.model import Variable

_MAX_DISTANCE = 16
_VECTOR = re.compile(r"\w+[24]")


def check(trace: Trace) -> Iterator[Fault]:
    for cast in trace.all(Reinterpretation):
        element = cast.source.type.element
        # The host reads at any address, so only what is for a kernel counts there.
        if not (
            trace.on_device or _VECTOR.fullmatch(cast.target.name) or _is_launched(trace, cast)
        ):
            continue
        alignment = cast.target.alignment
        # A template's element is narrower than the vector that it is cast to.
        is_open = element and element.kind == "unknown" and alignment >= 16 and vouches(trace)
        if element is None or not (0 < element.alignment < alignment or is_open):
            continue
        cast = _where_used(trace, cast)
        # Code that looks at an address chooses its own path.
        if any(term.op == "address" for term in walk(*cast.context.guards)):
            continue
        if found := _reason(trace, cast, alignment):
            base = base_of(cast.source.term)
            # A file whose local arrays have no `alignas` follows one convention.
            is_habit = base.op == "local" and found[1].startswith("declare")
            cause = trace.file if is_habit else (trace.function, base, found[0])
            message = f"`{cast.target.name}` needs {alignment}-byte alignment, but {found[0]}"
            yield Fault(site(cast), message, found[1], severity=found[2], cause=cause)


def _is_launched(trace: Trace, cast: Reinterpretation) -> bool:
    given = (value.term for launch in trace.all(KernelLaunch) for value in launch.arguments)
    return vouches(trace) and cast.source.term in given


def _where_used(trace: Trace, cast: Reinterpretation) -> Reinterpretation:
    """A pointer may be cast ahead of the test that decides whether it is used."""
    base = base_of(cast.source.term)
    later = (each for each in trace.between(cast, None) if isinstance(each, Access | KernelLaunch))
    for use in islice(later, _MAX_DISTANCE):
        if isinstance(use, KernelLaunch):
            is_use = any(each.term is cast.source.term for each in use.arguments)
        else:
            is_use = use.base is base and use.size.value == cast.target.size
        if is_use:
            guards = cast.context.guards
            is_inside = use.context.guards[: len(guards)] == guards
            return replace(cast, context=use.context) if is_inside else cast
    return cast


def _reason(
    trace: Trace, cast: Reinterpretation, alignment: int
) -> tuple[str, str, Severity] | None:
    base, offset = pointer(cast.source.term, ZERO).args
    loose = polynomial(
        {atoms: k for atoms, k in offset.parts.items() if _multiple(atoms, k) % alignment}
    )
    if base.op == "member" or loose.flags & UNSURE:
        return None
    is_open = any(term.op == "sizeof" for term in walk(offset))
    start = pointer(given_for(trace, base) or ZERO, ZERO).args[1]
    if value := _size_that_is_off(trace, cast, add(start, offset if is_open else loose), alignment):
        advice = "take the vector path only where the address is aligned"
        return f"the offset is not a multiple of that when {value}", advice, "warning"
    if is_open and not (cast.source.type.element or cast.target).alignment:
        return None
    if loose.value:
        return f"the offset is {loose.value} bytes off", "use narrower accesses here", "warning"
    if loose is ZERO:
        declared = (event for event in trace.all(Declared) if event.base is base)
        array = next((event.variable for event in declared if base.op in ("local", "shared")), None)
        array = array or _local_struct(cast)
        if array and not array.is_aligned and array.type.alignment < alignment:
            advice = f"declare it `alignas({alignment})`"
            is_likely = _may_be_placed_off(trace, array, alignment)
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
    if not sizes or value is not None or is_divisibility_known(guards, loose):
        return None
    # A count of vectors may be made zero where the start does not suit them.
    if any(
        term.op == "select" and is_divisibility_known(term.args[:1], loose)
        for term in walk(*guards)
    ):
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


def _size_that_is_off(
    trace: Trace, cast: Reinterpretation, loose: Term, alignment: int
) -> str | None:
    """Sizes that pass the checks and the tests that lead here. None if they cannot be tried."""
    if not vouches(trace) or not sizes_in(loose) or loose.flags & DATA:
        return None
    with suppress(Unknown):
        setting = Setting(
            trace, cast, loose, *(g for g in trace.own_guards(cast) if not g.flags & DATA)
        )
        # Large enough for a first vector, and for a second row.
        sizes = setting.choose({}, others=2 * alignment + 1)
        if any(offset % alignment for offset in setting.run(sizes).column(loose)):
            used = sizes_in(loose)
            return " and ".join(f"`{name_of(k)}` is {n}" for k, n in sizes.items() if k in used)
        return ""
    return None


def _is_range_checked(trace: Trace, cast: Reinterpretation, sizes: set[Term]) -> bool:
    return is_validated(trace, cast, *sizes) or any(
        trace.ranges(cast).most(each) < inf for each in sizes
    )


def _local_struct(cast: Reinterpretation) -> Variable | None:
    """The one whose address, or whose array, is cast."""
    written = getattr(cast.node, "operand", None)
    is_inside = cast.source.term.op == "reference" or cast.source.type.kind == "array"
    variable = getattr(root(written)[0], "variable", None) if written and is_inside else None
    if not isinstance(variable, Variable) or variable.type.is_reference:
        return None
    return variable if variable.storage == "local" and variable.type.kind == "record" else None


def _may_be_placed_off(trace: Trace, array: Variable, alignment: int) -> bool:
    """Shared variables are packed, but nvcc aligns a local array unless it builds for debugging."""
    arrays = [each for each in trace.all(Declared) if each.size and each.variable is not array]
    alike = [each for each in arrays if each.variable.storage == array.storage]
    if array.storage == "shared":
        return any(each.size and (each.size.value or 0) % alignment for each in alike)
    is_meant = vouches(trace) or any(each.variable.is_aligned for each in alike)
    return is_meant and alignment >= 8


def _thread_that_is_off(trace: Trace, cast: Reinterpretation, loose: Term, alignment: int) -> str:
    """As in a tile whose rows are padded by one element."""
    if not is_exact(loose) or not loose.flags & THREAD:
        return ""
    # A test against the size of the data lets all threads through in a full block.
    guards = [
        g
        for g in trace.own_guards(cast)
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
            if any(sizes & set(atoms_of(term.args[0])) and term.args[1].value for term in rounded):
                return True
    return False
