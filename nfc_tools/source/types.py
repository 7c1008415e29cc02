"""From libclang's types to the model's."""

import re
from collections.abc import Callable

from msgspec.structs import replace

from nfc_tools.source.model import UNKNOWN, Record, Type
from nfc_tools.source.native import Cursor, Kind, NativeType, clang, path_of, text_of
from nfc_tools.source.parser import STUBS_PATH
from nfc_tools.source.stubs import SEPARATOR

# Values of CXTypeKind.
INVALID, DEPENDENT = 0, 26
_BOOL, _POINTER, _RECORD, _ENUM = 3, 101, 105, 106
_INTEGERS, _REALS, _REFERENCES = range(4, 21), (21, 22, 23, 31), (103, 104)
_ARRAYS = (112, 114, 115, 116)

_QUALIFIERS = re.compile(r"\b(?:const|volatile|__restrict)\b ?")
_SMALL_FLOATS = ("__half", "__nv_bfloat16")


class Types:
    """Converts the types of one translation unit, each once."""

    def __init__(self, record: Callable[[Cursor], Record]) -> None:
        self._record = record
        self._converted: dict[int, Type] = {}

    def of(self, cursor: Cursor) -> Type:
        return self.convert(clang.getCursorType(cursor))

    def convert(self, native: NativeType) -> Type:
        known = self._converted.get(native.identity)
        if known is None:
            known = self._converted[native.identity] = self._convert(native)
        return known

    def _convert(self, written: NativeType) -> Type:
        native = clang.getCanonicalType(written)
        if native.kind in (INVALID, DEPENDENT):
            return UNKNOWN
        if native.kind in _REFERENCES:
            return replace(self._inner(clang.getPointeeType, written), is_reference=True)
        return replace(
            self._unqualified(written, native),
            is_const=bool(clang.isConstQualifiedType(native)),
            is_volatile=bool(clang.isVolatileQualifiedType(native)),
        )

    def _unqualified(self, written: NativeType, native: NativeType) -> Type:
        kind = native.kind
        if kind == _POINTER:
            return Type("pointer", "", 8, 8, self._inner(clang.getPointeeType, written))
        if kind in _ARRAYS:
            element = self._inner(clang.getArrayElementType, written)
            length = max(clang.getArraySize(native), 0)
            return Type("array", "", length * element.size, element.alignment, element, length)
        if kind not in (_BOOL, _RECORD, _ENUM, *_INTEGERS, *_REALS):
            template = clang.getTypeDeclaration(native)
            is_class = template.kind == Kind.CLASS_TEMPLATE
            return Type(
                "unknown", _name(written), record=self._record(template) if is_class else None
            )
        name = _name(native)
        if name == "__nfc_any":
            return UNKNOWN
        if kind == _RECORD and path_of(clang.getTypeDeclaration(native)) == STUBS_PATH:
            return Type("unknown", name)
        # clang reads a misdeclared typedef as `int`.
        if kind in _INTEGERS and clang.isInvalidDeclaration(clang.getTypeDeclaration(written)):
            return Type("unknown", _name(written))
        size = max(clang.Type_getSizeOf(native), 0)
        alignment = max(clang.Type_getAlignOf(native), 0) if size else 0
        if kind in _REALS or name in _SMALL_FLOATS:
            return Type("float", name, size, alignment)
        if kind == _RECORD:
            record = clang.getTypeDeclaration(native)
            is_union = record.kind == Kind.UNION
            return Type(
                "record", name, size, alignment, is_union=is_union, record=self._record(record)
            )
        return Type("bool" if kind == _BOOL else "int", name, size, alignment)

    def _inner(self, step: "type[NativeType]", written: NativeType) -> Type:
        """The pointee or element, under the name that the source gives it where there is one."""
        inner = step(written)
        return self.convert(inner if inner.kind else step(clang.getCanonicalType(written)))


def _name(native: NativeType) -> str:
    spelling = text_of(clang.getTypeSpelling(native))
    return _QUALIFIERS.sub("", spelling).replace(SEPARATOR, "::").strip()
