"""The least and greatest value of a term, given the conditions that hold where it is used.

Sizes and indices of which nothing is known are taken not to be negative.
"""

from collections.abc import Iterable
from math import gcd, inf

from nfc_tools.lint.analysis.algebra import CONDITIONS, ORDERINGS, conjuncts, negate
from nfc_tools.lint.analysis.terms import (
    DATA,
    ONE,
    RUNTIME,
    THREAD,
    ZERO,
    Term,
    add,
    axis_of,
    constant,
    make,
    polynomial,
    remembered,
    split_multiples,
    subtract,
)

Range = tuple[float, float]

INT_MAX = 2**31 - 1
MAX_BLOCK_SIZE = 1024
MAX_GRID_YZ = 65535

_ANY: Range = (0, inf)
# A compile-time number whose value is not known is a tile size or the like.
_TEMPLATE: Range = (0, 1024)
_FIXED: dict[str, Range] = {
    "block_size": (1, MAX_BLOCK_SIZE),
    "sizeof": (1, 8),
    "popcount": (0, 32),
    "hardware": (1, 2048),
    **dict.fromkeys(CONDITIONS, (0, 1)),
}


class Ranges:
    """Guards are only looked at when a term that they bound is asked about."""

    def __init__(self, guards: Iterable[Term] = ()) -> None:
        self._guards = tuple(guards)
        self._known: dict[Term, Range] = {}

    def most(self, term: Term) -> float:
        return self.of(term)[1]

    def of(self, term: Term) -> Range:
        if term.value is not None:
            return term.value, term.value
        if term not in self._known:
            # Set first, since two terms may bound each other.
            self._known[term] = self._from_parts(term)
            self._known[term] = self._within(term, self._known[term], self._guards)
        return self._known[term]

    def varies(self, term: Term) -> bool:
        """Whether threads of one block may see different values."""
        # What is read from memory may well be negative.
        if not term.flags & THREAD or (len(set(self.of(term))) == 1 and not term.flags & DATA):
            return False
        if term.op == "/":
            quotient, rest = split_multiples(*term.args)
            if self.most(rest) < self.of(term.args[1])[0]:
                return self.varies(quotient)
        return not term.args or any(map(self.varies, term.args))

    def _within(self, term: Term, known: Range, guards: Iterable[Term]) -> Range:
        """`known`, narrowed by what the guards say of `term`."""
        if term.value is not None:
            return known
        core, scale, shift = _normalised(term)
        low, high = known
        for guard in guards:
            if core not in _limits(guard):
                continue
            if guard.op == "or":
                cases = (self._within(term, (low, high), conjuncts(case)) for case in guard.args)
                low, high = _hull(cases)
            for factor, rest in _limits(guard)[core]:
                if (least := self.of(rest)[0]) > -inf:
                    bound = -least // abs(factor) * (1 if factor > 0 else -1) * scale + shift
                    is_upper = (factor > 0) == (scale > 0)
                    low, high = (low, min(high, bound)) if is_upper else (max(low, bound), high)
        return low, high

    def _from_parts(self, term: Term) -> Range:
        op, args = term.op, term.args
        if op == "sum":
            low: float = 0
            high: float = 0
            for atoms, coefficient in term.parts.items():
                product: Range = (coefficient, coefficient)
                if len(atoms) > 1 and len(term.parts) > 1:
                    product = _times(product, self.of(polynomial({atoms: 1})))
                else:
                    for atom in atoms:
                        product = _times(product, self.of(atom))
                low, high = low + product[0], high + product[1]
            return low, high
        if op in ("thread", "block", "grid_size"):
            return self._of_builtin(term)
        if op in ORDERINGS:
            low, high = self.of(subtract(args[1], args[0]))
            least = 1 if op == "<" else 0
            return int(low >= least), int(high >= least)
        if op in ("and", "or", "min", "max"):
            pick = min if op in ("and", "min") else max
            (first_low, first_high), (second_low, second_high) = map(self.of, args)
            return pick(first_low, second_low), pick(first_high, second_high)
        if op == "select":
            return _hull((self._if(args[0], args[1]), self._if(negate(args[0]), args[2])))
        if op in ("same", "truncate"):
            return self.of(args[0])
        if op == "/" and args[1].flags and (split := split_multiples(*args))[0].value == 1:
            # `(budget + n - 1) / n` does not grow with `n`.
            low, high = _arithmetic(op, self.of(split[1]), self.of(args[1]))
            return low + (self.of(split[1])[0] >= 0), high + 1
        if op in ("/", "%", "&", ">>", "^", "|", "<<"):
            return _arithmetic(op, self.of(args[0]), self.of(args[1]))
        if op == "after" and len(args) == 2:
            # A power of two that was doubled until it reached its second argument.
            low, high = self.of(args[1])
            return low, (
                max(1 << (int(high) - 1).bit_length(), MAX_BLOCK_SIZE // 32) if high < inf else inf
            )
        if op in _FIXED:
            return _FIXED[op]
        return _ANY if term.flags & (RUNTIME | DATA) or op == "trip" else _TEMPLATE

    def _of_builtin(self, term: Term) -> Range:
        axis, extent = axis_of(term)
        limit = MAX_BLOCK_SIZE if term.op == "thread" else INT_MAX if axis == "x" else MAX_GRID_YZ
        most = max(min(self.most(extent), limit), 1)
        return (1, most) if term.op == "grid_size" else (0, most - 1)

    def _if(self, condition: Term, term: Term) -> Range:
        return self._within(term, self.of(term), conjuncts(condition))


@remembered
def _limits(guard: Term) -> dict[Term, list[tuple[int, Term]]]:
    """For each `core` that it bounds, the ways to write a guard as `factor * core + rest <= 0`."""
    if guard.op == "or":
        first, second = (
            {core for part in conjuncts(case) for core in _limits(part)} for case in guard.args
        )
        return {core: [] for core in first & second}
    sides = [guard.args] if guard.op in (*ORDERINGS, "==") else []
    if guard.op == "==" or (guard.op == "!=" and guard.args[1] is ZERO):
        sides.append(guard.args[::-1])
    limits: dict[Term, list[tuple[int, Term]]] = {}
    for left, right in sides:
        excess = add(subtract(left, right), ONE if guard.op in ("<", "!=") else ZERO)
        for implied in _implied(excess):
            for core, ways in _limits(implied).items():
                limits.setdefault(core, []).extend(ways)
        parts = (polynomial({atoms: k}) for atoms, k in excess.parts.items())
        for part in dict.fromkeys((excess, left, subtract(ZERO, right), *parts)):
            if part.value is None:
                core, factor, _ = _normalised(part)
                limits.setdefault(core, []).append((factor, add(excess, core, -factor)))
    return limits


def _implied(excess: Term) -> list[Term]:
    """What `excess <= 0` says of the operands of a quotient or a maximum."""
    most = -excess.parts.get((), 0)
    term = add(excess, constant(most))
    if term.op == "/" and (divisor := term.args[1].value or 0) > 0:
        return [make("<", term.args[0], constant((most + 1) * divisor))]
    operands = term.args if term.op == "max" else ()
    return [make("<=", each, constant(most)) for each in operands if each.value is None]


@remembered
def _normalised(term: Term) -> tuple[Term, int, int]:
    """The `core`, `scale` and `shift` with `term == scale * core + shift` and the simplest core."""
    if term.op != "sum":
        return term, 1, 0
    parts = {atoms: coefficient for atoms, coefficient in term.parts.items() if atoms}
    leading = min(parts, key=lambda atoms: [atom.serial for atom in atoms])
    scale = gcd(*parts.values()) * (1 if parts[leading] > 0 else -1)
    core = polynomial({atoms: coefficient // scale for atoms, coefficient in parts.items()})
    return core, scale, term.parts.get((), 0)


def _times(first: Range, second: Range) -> Range:
    corners = [a * b if a and b else 0 for a in first for b in second]
    return min(corners), max(corners)


def _hull(ranges: Iterable[Range]) -> Range:
    lows, highs = zip(*ranges, strict=True)
    return min(lows), max(highs)


def _arithmetic(op: str, left: Range, right: Range) -> Range:
    low, high = max(left[0], 0), max(left[1], 0)
    if op == "/":
        least = low // right[1] if 0 < right[1] < inf else 0
        return least, high // max(right[0], 1) if high < inf else inf
    if op == "%":
        return 0, min(high, max(right[1] - 1, 0))
    if op == "&" and right[0] == right[1] < 0 and high < inf and (-int(right[0])).bit_count() == 1:
        return 0, int(high) & int(right[0])
    if op == "&":
        return 0, min(high, right[1]) if right[0] >= 0 else high
    if op == ">>":
        return 0, high
    if op == "<<":
        return low, high * 2 ** int(right[1]) if 0 <= right[1] < 64 else inf
    most = max(high, right[1])
    return 0, 2 ** int(most).bit_length() - 1 if most < inf else inf
