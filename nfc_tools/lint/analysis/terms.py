"""Symbolic values. Equal terms are one object, and integer sums and products are polynomials.

Integers are taken not to wrap: whether they do is a question for the rules.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cache
from itertools import count
from typing import ParamSpec, TypeVar, cast

# What a term depends on.
THREAD = 1  # threadIdx
BLOCK = 2  # blockIdx
DATA = 4  # memory
RUNTIME = 8  # anything that is not fixed at compile time
TRIP = 16  # how often a loop has run
UNSURE = 32  # something that the analysis lost track of, which may differ between threads
VARIES = THREAD | BLOCK | TRIP

P = ParamSpec("P")
T = TypeVar("T")
Monomial = tuple["Term", ...]

_MAX_PARTS = 24


class Term:
    """`op` applied to `args`. `label` tells apart terms that agree in both."""

    __slots__ = ("args", "flags", "label", "op", "parts", "serial", "value")

    def __init__(self, op: str, label: Hashable, args: tuple["Term", ...], flags: int) -> None:
        self.op = op
        self.label = label
        self.args = args
        self.flags = flags
        self.serial = len(_terms)
        # The term as a polynomial. The monomials of a "sum" are made of its `args`.
        self.parts: dict[Monomial, int] = {(self,): 1}
        # Set for an integer constant.
        self.value: int | None = None

    def __repr__(self) -> str:
        if self.op == "sum":
            products = ("*".join(map(repr, (k, *atoms))) for atoms, k in self.parts.items())
            return repr(self.value) if not self.args else f"({' + '.join(products)})"
        return f"{self.op}{self.label or ''!r:.30}{list(self.args) or ''}"


_terms: dict[Hashable, Term] = {}
_constants: dict[int, Term] = {}
_labels = count()
_forgetters: list[Callable[[], None]] = []


def make(op: str, *args: Term, label: Hashable = None, flags: int = 0, hides: int = 0) -> Term:
    """It depends on `flags`, and on what its arguments depend on but for `hides`."""
    key = (op, label, args)
    term = _terms.get(key)
    if term is None:
        for argument in args:
            flags |= argument.flags & ~hides
        term = _terms[key] = Term(op, label, args, flags)
    return term


def fresh(op: str, *args: Term, flags: int = 0, hides: int = 0) -> Term:
    """A term that equals no other."""
    return make(op, *args, label=next(_labels), flags=flags, hides=hides)


def constant(value: int) -> Term:
    term = _constants.get(value)
    if term is None:
        term = _constants[value] = Term("sum", None, (), 0)
        term.value = value
        term.parts = {(): value} if value else {}
    return term


ZERO, ONE = constant(0), constant(1)


def remembered(function: Callable[P, T]) -> Callable[P, T]:
    """Caches a function's results until the next file."""
    cached = cache(function)
    _forgetters.append(cached.cache_clear)
    return cast(Callable[P, T], cached)


def forget_terms() -> None:
    """Between files, to free memory and to keep one file's results from depending on another."""
    for forget in _forgetters:
        forget()
    # An atom is part of its own polynomial, and a cycle is only freed by the garbage collector.
    for term in _terms.values():
        del term.parts
    _terms.clear()
    _constants.clear()
    _constants.update({0: ZERO, 1: ONE})


def polynomial(parts: dict[Monomial, int]) -> Term:
    """`parts` must hold no zero coefficient."""
    if not parts:
        return ZERO
    if len(parts) == 1:
        ((atoms, coefficient),) = parts.items()
        if not atoms:
            return constant(coefficient)
        if coefficient == 1 and len(atoms) == 1:
            return atoms[0]
    key = frozenset(parts.items())
    term = _terms.get(key)
    if term is None:
        args = tuple({atom: None for atoms in parts for atom in atoms})
        flags = 0
        for atom in args:
            flags |= atom.flags
        term = _terms[key] = Term("sum", None, args, flags)
        term.parts = parts
    return term


def add(left: Term, right: Term, scale: int = 1) -> Term:
    """`left + scale * right`."""
    if right is ZERO:
        return left
    if len(left.parts) + len(right.parts) > 2 * _MAX_PARTS:
        left, right = make("same", left), make("same", right)
    parts = left.parts.copy()
    for atoms, coefficient in right.parts.items():
        if total := parts.get(atoms, 0) + scale * coefficient:
            parts[atoms] = total
        else:
            parts.pop(atoms, None)
    return polynomial(parts)


def subtract(left: Term, right: Term) -> Term:
    return add(left, right, -1)


def multiply(left: Term, right: Term) -> Term:
    if left.value is not None:
        left, right = right, left
    if (factor := right.value) is not None:
        if factor in (0, 1):
            return left if factor else ZERO
        if factor.bit_length() > 128:
            return make("huge", left, right)
        return polynomial({atoms: factor * each for atoms, each in left.parts.items()})
    if len(left.parts) * len(right.parts) > _MAX_PARTS or _degree(left) + _degree(right) > 12:
        left, right = make("same", left), make("same", right)
    parts: dict[Monomial, int] = {}
    for first, first_coefficient in left.parts.items():
        for second, second_coefficient in right.parts.items():
            atoms = tuple(sorted(first + second, key=_serial))
            parts[atoms] = parts.get(atoms, 0) + first_coefficient * second_coefficient
    return polynomial({atoms: each for atoms, each in parts.items() if each})


def exact_quotient(term: Term, divisor: Term) -> Term | None:
    """`term / divisor`, if the divisor is one monomial that divides every part."""
    quotient, rest = split_multiples(term, divisor)
    return quotient if rest is ZERO else None


def split_multiples(term: Term, divisor: Term) -> tuple[Term, Term]:
    """The `q` and `r` of `term == q * divisor + r`, where `r` has the parts that do not divide."""
    if len(divisor.parts) != 1:
        return ZERO, term
    ((factors, factor),) = divisor.parts.items()
    quotient, rest = {}, {}
    for atoms, coefficient in term.parts.items():
        remaining = without(atoms, factors)
        if remaining is None or coefficient % factor:
            rest[atoms] = coefficient
        else:
            quotient[remaining] = coefficient // factor
    return polynomial(quotient), polynomial(rest)


def without(atoms: Monomial, factors: Monomial) -> Monomial | None:
    """`atoms` divided by `factors`, if it holds them all."""
    remaining = list(atoms)
    for factor in factors:
        if factor not in remaining:
            return None
        remaining.remove(factor)
    return tuple(remaining)


def parts_where(term: Term, keep: Callable[[int], object]) -> Term:
    """The sum of the parts whose dependences, as flags, pass `keep`."""
    return polynomial({atoms: k for atoms, k in term.parts.items() if keep(flags_of(atoms))})


def flags_of(terms: Iterable[Term]) -> int:
    flags = 0
    for term in terms:
        flags |= term.flags
    return flags


def axis_of(term: Term) -> tuple[str, Term]:
    """The axis of a "thread", "block" or "grid_size" term, and the extent along it."""
    assert isinstance(term.label, tuple)
    return term.label


def atoms_of(term: Term) -> tuple[Term, ...]:
    return term.args if term.op == "sum" else (term,)


def walk(*terms: Term, stop: Iterable[str] = ()) -> Iterator[Term]:
    """The terms and all below them, each once, without looking inside the ops in `stop`."""
    seen = set(terms)
    pending = list(terms)
    while pending:
        term = pending.pop()
        yield term
        if term.op not in stop:
            for argument in term.args:
                if argument not in seen:
                    seen.add(argument)
                    pending.append(argument)


def _degree(term: Term) -> int:
    return max(map(len, term.parts))


def _serial(term: Term) -> int:
    return term.serial
