"""What the name of a class template's instance says of its arguments."""

import re
from math import prod

from msgspec.structs import replace

from nfc_tools.lint.analysis.events import Value
from nfc_tools.lint.analysis.terms import constant
from nfc_tools.source.model import INT, Type, Variable

_ARGUMENTS = re.compile(r"<([^<>()]*)>$")
_SIZES = {"float": 4, "int": 4, "double": 8, "half": 2, "__half": 2, "__nv_bfloat16": 2}

Values = dict[str, Value]


def _written_arguments(kind: Type) -> list[str]:
    found = _ARGUMENTS.search(kind.name) if kind.record else None
    return [each.strip() for each in found[1].split(",")] if found else []


def _value_of(text: str, known: Values) -> Value | None:
    text = {"true": "1", "false": "0"}.get(text, text)
    digits = text.rstrip("uUlL")
    return Value(constant(int(digits)), INT) if digits.isdecimal() else known.get(text)


def class_arguments(kind: Type, known: Values) -> dict[Variable, Value | None]:
    """None where one is not known. `known` holds the template arguments in scope, by name."""
    parameters = kind.record.template_parameters if kind.record else ()
    written = [*_written_arguments(kind), *[""] * len(parameters)]
    pairs = zip(parameters, written, strict=False)
    return {parameter: _value_of(text, known) for parameter, text in pairs if parameter}


def as_vector(kind: Type, known: Values, types: dict[str, Type]) -> Type:
    """`Pack<T, N>`, an aligned struct that holds one array, is as wide as all its elements."""
    written = _written_arguments(kind)
    if len(written) != 2 or not kind.record or not kind.record.is_aligned:
        return kind
    if [each.kind for each in kind.record.fields.values()] != ["array"]:
        return kind
    counts = [value.term.value or 0 for each in written if (value := _value_of(each, known))]
    sizes = [types[each].size if each in types else _SIZES.get(each, 0) for each in written]
    size = prod(counts) * max(sizes) if len(counts) == 1 else 0
    return replace(kind, size=size, alignment=min(size, 16)) if size else kind
