"""Forms of terms that several rules look for."""

import re
from collections.abc import Iterable, Iterator

from nfc_tools.lint.analysis.algebra import comparisons
from nfc_tools.lint.analysis.events import Trace
from nfc_tools.lint.analysis.terms import (
    DATA,
    RUNTIME,
    UNSURE,
    ZERO,
    Term,
    constant,
    polynomial,
    subtract,
    walk,
    without,
)

_FEW = re.compile(
    r"(?!.*(?:dim|stride|len|head_?size))"
    r"(?:.*(?:head|expert|group|split|layer|warp|thread|top_?k|beam|tile).*"
    r"|(?:block|grid)_?(?:size|[xyz])\d*|nh|[xyz])",
    re.IGNORECASE,
)
_SIZE_LEAVES = ("symbol", "field", "load", "call", "result", "after", "carried")


def sizes_in(*terms: Term) -> set[Term]:
    """The runtime values that the terms are computed from."""
    found = walk(*terms, stop=_SIZE_LEAVES)
    return {term for term in found if term.op in _SIZE_LEAVES and term.flags & RUNTIME}


def is_few(size: Term) -> bool:
    """Whether a size's name says that it counts something of which models have few."""
    return size.op != "block" and bool(_FEW.fullmatch(name_of(size)))


def is_divisibility_known(guards: Iterable[Term], *terms: Term) -> bool:
    """Whether a guard tests a remainder of something that the terms are computed from."""
    sizes = sizes_in(*terms)
    tested = (test for test in comparisons(guards) if test.op == "==")
    remainders = (term for term in walk(*tested) if term.op in ("%", "&", "/"))
    return any(sizes & sizes_in(remainder) for remainder in remainders)


def rounded_up(term: Term) -> tuple[Term, Term] | None:
    """The `n` and `d` of `(n + d - 1) / d` and of `(n - 1) / d + 1`."""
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
    return not term.flags & (RUNTIME | DATA | UNSURE) and not has_unknown_constant(term)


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
            inputs = term.args[1:] if term.op == "select" else term.args
        pending += [each for each in inputs if each not in seen]
        seen.update(inputs)


def name_of(term: Term) -> str:
    """The name of the variable or member that a term stands for, if it is one."""
    label = term.label[0] if isinstance(term.label, tuple) and term.op != "load" else term.label
    if term.op in ("same", "member"):
        return name_of(term.args[0])
    if term.op == "load":
        assert isinstance(label, tuple)
        return label[1].rpartition(".")[2] or name_of(term.args[0].args[0])
    return label if isinstance(label, str) else getattr(label, "name", "")
