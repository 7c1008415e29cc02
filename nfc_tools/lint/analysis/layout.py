"""The sizes of types, as terms: a template may leave them open."""

from nfc_tools.lint.analysis.events import (
    Value,
)
from nfc_tools.lint.analysis.terms import (
    ONE,
    Term,
    constant,
    make,
    multiply,
)
from nfc_tools.source.model import Type

SCALARS = ("int", "float", "bool")


class Array(Type, frozen=True):
    """An array whose length was written as an expression."""

    extent: Term = ONE


def length_of(kind: Type) -> Term:
    if isinstance(kind, Array):
        return kind.extent
    return constant(kind.length) if kind.length else make("template", label="length")


def size_of(kind: Type) -> Term:
    if kind.kind == "array" and kind.element:
        return multiply(length_of(kind), size_of(kind.element))
    return constant(kind.size) if kind.size else make("sizeof", label=kind.name)


def is_pointer(value: Value) -> bool:
    return value.type.element is not None or value.term.op in ("pointer", "reference")


def with_lengths(kind: Type, lengths: list[Term]) -> Type:
    if not lengths or kind.element is None:
        return kind
    return Array("array", element=with_lengths(kind.element, lengths[1:]), extent=lengths[0])
