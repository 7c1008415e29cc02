"""Structures of 64-bit words, with one layout for native code and for Python."""

import ctypes
from functools import cache
from typing import (
    Annotated,
    Any,
    Generic,
    Self,
    TypeVar,
    cast,
    get_args,
    get_origin,
    get_type_hints,
)

WORD = 8
T = TypeVar("T")


class Record:
    """Subclasses annotate their fields: `int`, a Record or an `Array`, each one word.

    `Annotated[Array[T], n]` is an array that lies within the record.
    """

    address: int

    @classmethod
    def at(cls, address: int) -> Self:
        record = object.__new__(cls)
        vars(record)["address"] = address
        return record

    def __bool__(self) -> bool:
        return self.address != 0

    def _get(self, name: str) -> Any:
        offset, kind, is_inline = layout(type(self))[name]
        place = self.address + offset
        word = place if is_inline else ctypes.c_uint64.from_address(place).value
        if get_origin(kind) is Array:
            return Array(word, get_args(kind)[0])
        return word if kind is int else kind.at(word)

    def _set(self, name: str, value: Any) -> None:
        place = self.address + layout(type(self))[name][0]
        ctypes.c_uint64.from_address(place).value = getattr(value, "address", value)


# Set from outside the class, so that type checkers still refuse a misspelt field.
Record.__getattr__ = Record._get  # type: ignore[attr-defined]
Record.__setattr__ = Record._set  # type: ignore[method-assign, assignment]


class Array(Generic[T]):
    """Words or whole records, one after another."""

    def __init__(self, address: int, element: type[T]) -> None:
        self.address = address
        self._element: Any = element

    def __getitem__(self, index: int) -> T:
        place = self.address + index * size_of(self._element)
        word = ctypes.c_uint64.from_address(place)
        return cast(T, word.value if self._element is int else self._element.at(place))

    def __setitem__(self, index: int, word: int) -> None:
        ctypes.c_uint64.from_address(self.address + index * WORD).value = word


_LAYOUTS: dict[type, dict[str, tuple[int, Any, bool]]] = {}


def layout(record: type) -> dict[str, tuple[int, Any, bool]]:
    """Each field's offset and type, and whether it is an array within the record."""
    if record not in _LAYOUTS:
        fields, offset = {}, 0
        for name, kind in _fields(record).items():
            is_inline = get_origin(kind) is Annotated
            fields[name] = (offset, get_args(kind)[0] if is_inline else kind, is_inline)
            offset += _field_size(kind)
        _LAYOUTS[record] = fields
    return _LAYOUTS[record]


@cache
def size_of(kind: type) -> int:
    return WORD if kind is int else sum(map(_field_size, _fields(kind).values()))


def _fields(record: type) -> dict[str, Any]:
    hints = get_type_hints(record, include_extras=True)
    return {name: kind for name, kind in hints.items() if name != "address"}


def _field_size(kind: Any) -> int:
    if get_origin(kind) is not Annotated:
        return WORD
    array, length = get_args(kind)
    return int(length) * size_of(get_args(array)[0])
