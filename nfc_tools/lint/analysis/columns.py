"""Evaluates a term at many points at once, as a column of numbers."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Iterable
from itertools import repeat

from nfc_tools.lint.analysis.algebra import INTEGER_OPS
from nfc_tools.lint.analysis.terms import DATA, VARIES, Term

Column = list[int]


class Columns(ABC):
    def __init__(self, count: int, given: dict[Term, Column]) -> None:
        self.count = count
        self._columns = given

    def where(self, guards: Iterable[Term]) -> list[int]:
        """The points at which all the guards hold."""
        points = list(range(self.count))
        for guard in guards:
            holds = self.column(guard)
            points = [point for point in points if holds[point]]
        return points

    def column(self, term: Term) -> Column:
        column = self._columns.get(term)
        if column is None:
            column = self._columns[term] = self._evaluate(term)
        return column

    @abstractmethod
    def _other(self, term: Term) -> Column:
        """A term that is not plain arithmetic on others."""

    def _evaluate(self, term: Term) -> Column:
        op = term.op
        if op == "sum":
            return self._sum(term)
        if op in INTEGER_OPS:
            left, right = map(self.column, term.args)
            is_plain = op in "/%" and min(left, default=0) >= 0 < min(right, default=0)
            plain = operator.floordiv if op == "/" else operator.mod
            return list(map(plain if is_plain else INTEGER_OPS[op], left, right))
        if op == "select":
            rows = zip(*map(self.column, term.args), strict=True)
            return [then if condition else otherwise for condition, then, otherwise in rows]
        return self.column(term.args[0]) if op == "same" else self._other(term)

    def _sum(self, term: Term) -> Column:
        """Factors that are the same at every point are multiplied once."""
        fixed, columns = 0, []
        for atoms, coefficient in term.parts.items():
            part: Iterable[int] | None = None
            for atom in atoms:
                column = self.column(atom)
                if atom.flags & (VARIES | DATA) or not column:
                    part = column if part is None else map(operator.mul, part, column)
                else:
                    coefficient *= column[0]
            if part is None:
                fixed += coefficient
            elif coefficient:
                columns.append(
                    part if coefficient == 1 else map(operator.mul, part, repeat(coefficient))
                )
        total: Iterable[int] = repeat(fixed, self.count)
        for part in columns:
            total = map(operator.add, total, part)
        return list(total)
