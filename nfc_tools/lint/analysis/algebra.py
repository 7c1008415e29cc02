"""Operations on terms beyond sums and products. Each simplifies what it can."""

import operator
from collections.abc import Callable, Iterable, Iterator
from functools import reduce

from nfc_tools.lint.analysis.terms import (
    DATA,
    ONE,
    ZERO,
    Term,
    add,
    constant,
    exact_quotient,
    make,
    multiply,
    remembered,
    subtract,
)


def _truncated(left: int, right: int) -> int:
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1) if right else 0


# What each op computes. `>` and `>=` are written as `<` and `<=`.
INTEGER_OPS: dict[str, Callable[[int, int], int]] = {
    "/": _truncated,
    "%": lambda left, right: left - right * _truncated(left, right),
    "<<": lambda left, right: left << min(max(right, 0), 64),
    ">>": lambda left, right: left >> max(right, 0),
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "min": min,
    "max": max,
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    "and": lambda left, right: bool(left and right),
    "or": lambda left, right: bool(left or right),
}
ARITHMETIC = frozenset(("sum", "select", "same", *INTEGER_OPS))
ORDERINGS = ("<", "<=")
COMPARISONS = (*ORDERINGS, "==", "!=")
CONDITIONS = (*COMPARISONS, "and", "or")
_OPPOSITES = {"<": "<=", "<=": "<", "==": "!=", "!=": "==", "and": "or", "or": "and"}


def apply(op: str, left: Term, right: Term) -> Term:
    if op in ("+", "-"):
        return add(left, right, 1 if op == "+" else -1)
    if op == "*":
        return multiply(left, right)
    if op in (">", ">="):
        op, left, right = op.replace(">", "<"), right, left
    if op not in INTEGER_OPS:
        return make(op, left, right)
    if left.value is not None and right.value is not None:
        return constant(int(INTEGER_OPS[op](left.value, right.value)))
    if op in ("==", "!=") and right is ZERO and left.op == "reference":
        return ONE if op == "!=" else ZERO
    if op in ("==", "!=") and right is ZERO and left.op in CONDITIONS:
        return left if op == "!=" else negate(left)
    if op in ("==", "!=") and right.value is not None and _is_verdict(left):
        condition, then, otherwise = left.args
        return _either(condition, apply(op, then, right), apply(op, otherwise, right))
    if op in COMPARISONS:
        if left.op == right.op == "sum" or left is right:
            difference = subtract(left, right).value
            if difference is not None:
                return constant(int(INTEGER_OPS[op](difference, 0)))
    elif op in ("and", "or"):
        return _connect(op, left, right)
    elif op in ("<<", ">>") and right.value is not None and 0 <= right.value < 64:
        return apply("*" if op == "<<" else "/", left, constant(1 << right.value))
    elif op == "&" and (mask := right.value) and mask > 0 and mask & (mask + 1) == 0:
        return apply("%", left, constant(mask + 1))
    elif op in ("/", "%") and (quotient := exact_quotient(left, right)):
        return quotient if op == "/" else ZERO
    elif op in ("min", "max") and left is right:
        return left
    return make(op, left, right)


def _is_verdict(term: Term) -> bool:
    """As a helper gives that returns a status, or a truth value, at the first check that fails."""
    return term.op == "select" and term.args[1].value is not None


def _either(condition: Term, then: Term, otherwise: Term) -> Term:
    if then is ONE:
        return _connect("or", condition, otherwise)
    return _connect("and", negate(condition), otherwise)


def _connect(op: str, left: Term, right: Term) -> Term:
    decisive = ZERO if op == "and" else ONE
    if decisive in (left, right):
        return decisive
    if left.value is not None or left is right:
        return right
    return left if right.value is not None else make(op, left, right)


def truth(term: Term) -> Term:
    """The condition that `term` is not zero."""
    if term.op in CONDITIONS:
        return term
    return apply("!=", term, ZERO)


@remembered
def negate(condition: Term) -> Term:
    if condition.value is not None:
        return ZERO if condition.value else ONE
    left, right = condition.args
    opposite = _OPPOSITES[condition.op]
    if condition.op in ORDERINGS:
        return make(opposite, right, left)
    if condition.op in COMPARISONS:
        return make(opposite, left, right)
    return make(opposite, negate(left), negate(right))


def all_of(conditions: Iterable[Term]) -> Term:
    return reduce(lambda left, right: _connect("and", left, right), conditions, ONE)


def conjuncts(condition: Term) -> tuple[Term, ...]:
    if condition.op == "and":
        return _both(condition)
    return () if condition is ONE else (condition,)


@remembered
def _both(condition: Term) -> tuple[Term, ...]:
    return conjuncts(condition.args[0]) + conjuncts(condition.args[1])


def comparisons(conditions: Iterable[Term]) -> Iterator[Term]:
    """The comparisons that the conditions are made of."""
    pending, seen = list(conditions), set()
    while pending:
        condition = pending.pop()
        if condition in seen:
            continue
        seen.add(condition)
        if condition.op in COMPARISONS:
            yield condition
        else:
            pending += condition.args


def compared(conditions: Iterable[Term]) -> Iterator[tuple[Term, ...]]:
    """Each side of each comparison, with its other side."""
    return (pair for test in comparisons(conditions) for pair in (test.args, test.args[::-1]))


def select(condition: Term, then: Term, otherwise: Term) -> Term:
    if condition.value is not None or then is otherwise:
        return otherwise if condition is ZERO else then
    if (then, otherwise) in ((ONE, ZERO), (ZERO, ONE)):
        return condition if then is ONE else negate(condition)
    # Only the address that is not null can be accessed.
    if ZERO in (then, otherwise) and "pointer" in (then.op, otherwise.op):
        return otherwise if then is ZERO else then
    if then.op == otherwise.op == "pointer" and then.args[0] is otherwise.args[0]:
        return pointer(then.args[0], select(condition, then.args[1], otherwise.args[1]))
    if condition.op in ORDERINGS and {then, otherwise} == set(condition.args):
        return make("min" if then is condition.args[0] else "max", then, otherwise)
    if condition.op in ORDERINGS and condition.flags & DATA and add(then, otherwise) is ZERO:
        # `x < 0 ? -x : x`
        for value in (each for each in (then, otherwise) if each in condition.args):
            if (value is then) == (value is condition.args[1]) and value.op != "sum":
                return make("abs", value)
    return make("select", condition, then, otherwise)


def settled(term: Term, guards: tuple[Term, ...]) -> Term:
    """The arm of a choice that the guards have since decided on."""
    while term.op == "select":
        condition, then, otherwise = term.args
        if all(each in guards for each in conjuncts(condition)):
            term = then
        elif all(each in guards for each in conjuncts(negate(condition))):
            term = otherwise
        else:
            break
    return term


def pointer(base: Term, offset: Term) -> Term:
    """The address `offset` bytes past `base`, which may itself be such an address."""
    if base.op == "pointer":
        return make("pointer", base.args[0], add(base.args[1], offset))
    return make("pointer", base, offset)


def base_of(address: Term) -> Term:
    """The array that an address lies in."""
    return address.args[0] if address.op == "pointer" else address


def with_field(record: Term, name: str, value: Term) -> Term:
    return make("with", record, value, label=name)


def field(record: Term, name: str, depth: int = 6) -> Term:
    while record.op == "with":
        if record.label == name:
            return record.args[1]
        record = record.args[0]
    if record.op == "undefined":
        return record
    if record.op in ("after", "carried") and depth:
        inner, label = field(record.args[0], name, depth - 1), (name, record.label)
        return make(record.op, inner, *record.args[1:], label=label, flags=record.flags, hides=-1)
    if record.op == "select" and depth:
        condition, then, otherwise = record.args
        return select(condition, field(then, name, depth - 1), field(otherwise, name, depth - 1))
    return make("field", record, label=name)


@remembered
def is_unset(value: Term) -> bool:
    """Whether a variable, or some field of it, has not been given a value on some path."""
    while value.op in ("with", "carried"):
        value = value.args[0]
    return value.op == "undefined" or (value.op == "select" and any(map(is_unset, value.args[1:])))


def substitute(term: Term, replacements: dict[Term, Term], depends_on: int) -> Term:
    """Replaces atoms that have the flag `depends_on`. Adds what it works out to `replacements`."""
    if not term.flags & depends_on:
        return term
    if (known := replacements.get(term)) is not None:
        return known
    args = [substitute(argument, replacements, depends_on) for argument in term.args]
    if tuple(args) == term.args:
        result = term
    elif term.op == "sum":
        result = ZERO
        for atoms, coefficient in term.parts.items():
            factors = (replacements.get(atom, atom) for atom in atoms)
            result = add(result, reduce(multiply, factors, ONE), coefficient)
    elif term.op in INTEGER_OPS:
        result = apply(term.op, *args)
    elif term.op == "select":
        result = select(*args)
    else:
        result = make(term.op, *args, label=term.label, flags=term.flags, hides=-1)
    replacements[term] = result
    return result
