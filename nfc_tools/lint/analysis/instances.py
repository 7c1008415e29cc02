"""What the written name of a template's instance says of its arguments."""

import re
from collections.abc import Iterable
from math import prod

from msgspec.structs import replace

from nfc_tools.lint.analysis.events import Value
from nfc_tools.lint.analysis.terms import constant
from nfc_tools.source.model import FLOAT, INT, Type, Variable

_ARGUMENTS = re.compile(r"<([^<>()]*)>$")
_HALF, _BFLOAT = (Type("float", name, 2, 2) for name in ("__half", "__nv_bfloat16"))
_REALS = {
    **dict.fromkeys(("half", "__half"), _HALF),
    **dict.fromkeys(("nv_bfloat16", "__nv_bfloat16"), _BFLOAT),
    "float": FLOAT,
    "double": Type("float", "double", 8, 8),
}
_INTEGER = re.compile(r"(?:std::)?u?int(\d+)_t|(?:unsigned )?int|unsigned")

Values = dict[str, Value]
Types = dict[str, Type]


def _written_arguments(name: str) -> list[str]:
    found = _ARGUMENTS.search(name)
    return [each.strip().removeprefix("const ") for each in found[1].split(",")] if found else []


def _value_of(text: str, known: Values) -> Value | None:
    text = {"true": "1", "false": "0"}.get(text, text)
    digits = text.rstrip("uUlL")
    return Value(constant(int(digits)), INT) if digits.isdecimal() else known.get(text)


def _type_of(text: str, known: Types, parameter: str = "") -> Type | None:
    """An index type is the caller's choice, so only the size of an integer is taken."""
    if found := _INTEGER.fullmatch(text):
        size = int(found[1] or 32) // 8
        return Type("unknown", parameter, size, size)
    return known.get(text) or _REALS.get(text)


def type_arguments(parameters: Iterable[Variable | str], name: str, known: Types) -> Types:
    """`known` holds the type arguments in scope."""
    pairs = zip(parameters, _written_arguments(name), strict=False)
    found = ((each, _type_of(text, known, each)) for each, text in pairs if isinstance(each, str))
    return {parameter: kind for parameter, kind in found if kind}


def value_arguments(
    parameters: Iterable[Variable | str], name: str, known: Values
) -> dict[Variable, Value | None]:
    """None where one is not known."""
    written = iter(_written_arguments(name))
    pairs = [(each, next(written, "")) for each in parameters]
    return {each: _value_of(text, known) for each, text in pairs if isinstance(each, Variable)}


def as_vector(kind: Type, values: Values, types: Types) -> Type:
    """`Pack<T, N>`, an aligned struct that holds one array, is as wide as all its elements."""
    written = _written_arguments(kind.name)
    if len(written) != 2 or not kind.record or not kind.record.is_aligned:
        return kind
    if [each.kind for each in kind.record.fields.values()] != ["array"]:
        return kind
    counts = [value.term.value or 0 for each in written if (value := _value_of(each, values))]
    sizes = [element.size for each in written if (element := _type_of(each, types))]
    size = prod(counts + sizes) if len(counts) == len(sizes) == 1 else 0
    return replace(kind, size=size, alignment=min(size, 16)) if size else kind
