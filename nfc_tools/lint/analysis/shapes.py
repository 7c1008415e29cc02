"""Forms of terms that several rules look for."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import reduce
from math import inf, prod

from nfc_tools.lint.analysis.algebra import ARITHMETIC, apply, comparisons, field
from nfc_tools.lint.analysis.events import Declared, Dim3, KernelLaunch, Value
from nfc_tools.lint.analysis.terms import (
    DATA,
    ONE,
    RUNTIME,
    UNSURE,
    VARIES,
    ZERO,
    Term,
    add,
    constant,
    multiply,
    polynomial,
    remembered,
    subtract,
    walk,
    without,
)
from nfc_tools.lint.analysis.trace import Trace
from nfc_tools.lint.rule import File
from nfc_tools.source.model import Node, Variable

DEVICE_ALLOCATORS = ("cudaMalloc", "cudaMallocAsync", "cudaMallocPitch")

_EXACT = {*ARITHMETIC, "popcount", "thread", "trip"}
_SIZE_LEAVES = ("symbol", "field", "load", "call", "result", "after", "carried")


def sizes_in(*terms: Term) -> set[Term]:
    """The runtime values that the terms are computed from."""
    found = walk(*terms, stop=_SIZE_LEAVES)
    return {term for term in found if term.op in _SIZE_LEAVES and term.flags & RUNTIME}


def is_given(size: Term) -> bool:
    """Whether the launcher's caller chooses it."""
    is_read = size.op == "load" and not size.flags & VARIES
    is_extent = size.op == "call" and name_of(size) in ("size", "numel", "stride")
    is_plain = size.op in ("symbol", "field") or is_read or is_extent
    return is_plain and size.flags & (RUNTIME | UNSURE) == RUNTIME


def is_divisibility_known(guards: Iterable[Term], *terms: Term) -> bool:
    """Whether a guard tests a remainder of something that the terms are computed from."""
    guards = tuple(guards)
    # A loop on the host may have searched for a width that divides.
    cases = (side for guard in guards if guard.op == "==" for side in guard.args)
    is_searched = any(side.op == "after" and not side.flags & (UNSURE | DATA) for side in cases)
    return is_searched or bool(_tested_remainders(guards, sizes_in(*terms)))


def _tested_remainders(guards: Iterable[Term], sizes: set[Term]) -> list[Term]:
    # The status of a call says nothing of a division among its arguments.
    tested = walk(*(test for test in comparisons(guards) if test.op == "=="), stop=("call",))
    return [term for term in tested if term.op in ("%", "&", "/") and sizes & sizes_in(term)]


def names_of(trace: Trace, sizes: Iterable[Term]) -> list[str]:
    """What the code calls each size: the first variable that holds it, or else its own name."""
    return [trace.names.get(size) or name_of(size) for size in sizes]


def is_multiple(guards: Iterable[Term], count: Term, divisor: Term) -> bool:
    """Whether the remainders that the guards test may add up to `count % divisor == 0`."""
    factors = [term.args[1].value or inf for term in _tested_remainders(guards, sizes_in(count))]
    return bool(factors) and prod(factors) >= (divisor.value or 0)


def rounded_up(term: Term) -> tuple[Term, Term] | None:
    """The `n` and `d` of a division that rounds up, in any of the usual forms."""
    return _padded(term) or _with_remainder(term) or _by_ceiling(term)


def _with_remainder(term: Term) -> tuple[Term, Term] | None:
    """`n / d + (n % d != 0)`, also as a choice."""
    tests = (
        [term.args[0]]
        if term.op == "select"
        else [each for each in term.args if each.op in ("!=", "<")]
    )
    rests = (side for test in tests for side in test.args if side.op == "%")
    for rest in rests if term.op in ("select", "sum") else ():
        floor = apply("/", *rest.args)
        if term.op == "sum" and subtract(term, floor) in tests:
            return rest.args[0], rest.args[1]
        if term.op == "select" and set(term.args[1:]) == {floor, add(floor, ONE)}:
            return rest.args[0], rest.args[1]
    return None


def _by_ceiling(term: Term) -> tuple[Term, Term] | None:
    """`ceil(n / 256.0)`."""
    term = term.args[0] if term.op == "truncate" else term
    if term.op != "ceil" or term.args[0].op != "real/":
        return None
    count, divisor = term.args[0].args
    return count, constant(int(divisor.label)) if isinstance(divisor.label, float) else divisor


def _padded(term: Term) -> tuple[Term, Term] | None:
    """`(n + d - 1) / d` and `(n - 1) / d + 1`."""
    has_one = term.parts.get((), 0) == 1
    quotient = subtract(term, constant(1)) if has_one else term
    if quotient.op != "/":
        return None
    numerator, divisor = quotient.args
    count = subtract(numerator, constant(-1) if has_one else subtract(divisor, constant(1)))
    is_plain = all(coefficient > 0 for coefficient in count.parts.values())
    return (count, divisor) if is_plain and count is not ZERO else None


def scale_within(offset: Term, index: Term) -> Term | None:
    """The `s` for which `offset` is `s * index` plus other parts. Constants are left aside."""
    parts = [(atoms, coefficient) for atoms, coefficient in index.parts.items() if atoms]
    if not parts:
        return None
    (leading, leading_coefficient), *others = parts
    for atoms, coefficient in offset.parts.items():
        factors = without(atoms, leading)
        if factors is None or coefficient % leading_coefficient:
            continue
        scale = coefficient // leading_coefficient
        if scale > 0 and all(
            offset.parts.get(tuple(sorted(other + factors, key=lambda atom: atom.serial)))
            == scale * k
            for other, k in others
        ):
            return polynomial({factors: scale})
    return None


def has_unknown_constant(*terms: Term) -> bool:
    """Whether a template argument or the block size, with no launch to give it, has a part."""
    return any(term.op in ("template", "block_size", "sizeof") for term in walk(*terms))


def is_exact(term: Term) -> bool:
    """Whether the term can be worked out for a given thread and trip."""
    is_fixed = not term.flags & (RUNTIME | DATA | UNSURE)
    return is_fixed and all(each.op in _EXACT for each in walk(term))


def sources_of(trace: Trace, term: Term, through: Iterable[str]) -> Iterator[Term]:
    """What a value is made from by the ops in `through`, following it back through memory."""
    pending, seen = [term], {term}
    while pending:
        term = pending.pop()
        yield term
        if term in trace.stored:
            inputs: tuple[Term, ...] = (trace.stored[term],)
        elif term.op not in through:
            continue
        else:
            # No condition, divisor, index or count of trips passes its own value on.
            is_first_only = term.op in ("real/", "element", "carried")
            inputs = term.args[1:] if term.op == "select" else term.args[: is_first_only or None]
        pending += [each for each in inputs if each not in seen]
        seen.update(inputs)


@remembered
def wide_arguments(trace: Trace) -> set[Term]:
    """The parameters, and their fields, that have 64 bits and that no launch fills from 32."""
    parameters = trace.function.definition.parameters
    given = dict(zip(parameters, trace.launch.arguments if trace.launch else (), strict=False))
    declared = trace.all(Declared)[: len(parameters)]
    fields = (each for parameter in declared for each in fields_of(parameter.value))
    return {
        each.value.term
        for each in declared
        if each.variable.type.size == 8
        and not (each.variable in given and given[each.variable].is_widened)
    } | {each.term for each in fields if each.type.size == 8 and _is_wide_at_source(each.term)}


def _is_wide_at_source(term: Term) -> bool:
    """A field keeps no record of a conversion, so this looks at what the launcher put in it."""
    if isinstance(term.label, Variable):
        return term.label.type.size == 8
    return term.op == "field" or name_of(term) == "numel"


def fields_of(value: Value) -> list[Value]:
    """Many kernels take all their arguments in one struct."""
    record = value.type.record if value.type.kind == "record" else None
    kinds = record.fields.items() if record else ()
    return [Value(field(value.term, name), kind) for name, kind in kinds]


def constant_named(file: File, name: str) -> int:
    """A number, or a name that the file sets to one, where the parser has kept neither. Else 0."""
    if name.isdecimal():
        return int(name)
    values = re.findall(rb"\b%b\s*=\s*([^;,>]*)" % name.encode(), file.code)
    return int(values[0]) if len(values) == 1 and values[0].isdigit() else 0


def given_for(trace: Trace, array: Term) -> Term | None:
    """What the launch passes for the pointer parameter, or field, that is the base of an access."""
    arguments = trace.launch.arguments if trace.launch else ()
    if any(each.term is array for argument in arguments for each in fields_of(argument)):
        return array
    pairs = zip(trace.function.definition.parameters, arguments, strict=False)
    return next((value.term for parameter, value in pairs if parameter is array.label), None)


def is_allocated(term: Term, by: tuple[str, ...] = DEVICE_ALLOCATORS) -> bool:
    """Whether a pointer was set by `cudaMalloc` or the like, whose call is then its argument."""
    return term.op == "result" and any(name_of(call) in by for call in term.args[:1])


def allocated_bytes(array: Term) -> tuple[Term, ...]:
    """The size that was asked for, or nothing if the pointer is not from an allocation."""
    return array.args[0].args[1:2] if is_allocated(array) else ()


def distinct(trace: Trace, shape: Callable[[KernelLaunch], Dim3]) -> Iterable[KernelLaunch]:
    """The first launch of each shape: the arms of a dispatch table share their faults."""
    first: dict[Hashable, KernelLaunch] = {}
    for launch in trace.all(KernelLaunch):
        key = shape(launch), trace.ranges(launch).most(reduce(multiply, shape(launch)))
        first.setdefault(key, launch)
    return first.values()


def where_set(trace: Trace, messages: dict[Term, str]) -> tuple[tuple[Node, str], ...]:
    """A note on the last local variable that holds each value, if one does."""
    declared = (each for each in trace.all(Declared) if each.variable.storage == "local")
    holders = {each.value.term: each.variable for each in declared if each.value.term in messages}
    return tuple((variable, messages[term]) for term, variable in holders.items())


def where_written(trace: Trace, *terms: Term) -> Node | None:
    """The expression that first gave one of these comparisons, quotients or masked values."""
    return next((trace.written[term] for term in terms if term in trace.written), None)


def name_of(term: Term) -> str:
    """The name of the variable or member that a term stands for, if it is one."""
    label = term.label[0] if isinstance(term.label, tuple) and term.op != "load" else term.label
    if term.op == "member":
        return str(label).rpartition(".")[2]
    if term.op == "same":
        return name_of(term.args[0])
    if term.op == "load":
        assert isinstance(label, tuple)
        return label[1].rpartition(".")[2] or name_of(term.args[0].args[0])
    return label if isinstance(label, str) else getattr(label, "name", "")
