"""The calls into libclang that build the kernel model.

The cursors of `clang.cindex` cost three times as much to walk, and raise on kinds that it does not
know. Here one call walks a whole function, and a kind is a plain number.
"""

import ctypes
import os
from collections.abc import Mapping, Sequence
from ctypes import Structure, byref, c_char_p, c_int, c_size_t, c_uint, c_void_p
from functools import cache
from typing import Any

from nfc_tools.source import limits
from nfc_tools.source.library import library_path
from nfc_tools.source.model import Span


class Kind:
    """Values of CXCursorKind."""

    UNEXPOSED_DECLARATION, STRUCT, UNION, CLASS, ENUM, FIELD, ENUMERATOR = range(1, 8)
    FUNCTION, VARIABLE, PARAMETER = 8, 9, 10
    METHOD, NAMESPACE, LINKAGE, CONSTRUCTOR, DESTRUCTOR, CONVERSION = range(21, 27)
    TEMPLATE_TYPE, TEMPLATE_VALUE = 27, 28
    FUNCTION_TEMPLATE, CLASS_TEMPLATE, PARTIAL_SPECIALIZATION = 30, 31, 32
    TYPE_REFERENCE, BASE, TEMPLATE_REFERENCE, MEMBER_REFERENCE, OVERLOAD_SET = 43, 44, 45, 47, 49
    UNEXPOSED, NAME, MEMBER, CALL, INTEGER, REAL = 100, 101, 102, 103, 106, 107
    STRING, CHARACTER, PARENTHESES, UNARY, SUBSCRIPT, BINARY, COMPOUND_ASSIGN = range(109, 116)
    CONDITIONAL, C_CAST, BRACED_LIST, STATEMENT_EXPRESSION = 116, 117, 119, 121
    STATIC_CAST, DYNAMIC_CAST, REINTERPRET_CAST, CONST_CAST, FUNCTIONAL_CAST = range(124, 129)
    BOOLEAN, NULLPTR, THIS, THROW, NEW = range(130, 135)
    SIZEOF, PACK_EXPANSION, LAMBDA = 136, 142, 144
    FIRST_STATEMENT, LABEL, COMPOUND, CASE, DEFAULT, IF, SWITCH, WHILE, DO, FOR = range(200, 210)
    GOTO, CONTINUE, BREAK, RETURN, ASM = 210, 212, 213, 214, 215
    TRY, RANGE_FOR, DECLARATION = 224, 225, 231
    LAST_STATEMENT, ANNOTATION, ALIGNED, FRIEND = 299, 406, 441, 603


class Cursor(Structure):
    __slots__ = ("children",)
    # `declaration` is set for a declaration, and `statement` for a statement or an expression.
    _fields_ = (
        ("kind", c_int),
        ("extra", c_int),
        ("declaration", c_size_t),
        ("statement", c_size_t),
        ("unit", c_size_t),
    )
    kind: int
    declaration: int
    statement: int
    # Set by `load_tree`.
    children: list["Cursor"]

    @property
    def spelling(self) -> str:
        return text_of(clang.getCursorSpelling(self))

    @property
    def is_expression(self) -> bool:
        return Kind.UNEXPOSED <= self.kind < Kind.FIRST_STATEMENT

    def span(self) -> Span:
        return _span_of(clang.getCursorExtent(self))


class NativeType(Structure):
    _fields_ = (("kind", c_int), ("identity", c_size_t), ("unit", c_size_t))
    kind: int
    identity: int


class _String(Structure):
    _fields_ = (("data", c_void_p), ("flags", c_uint))


class _Location(Structure):
    _fields_ = (("sources", c_size_t), ("options", c_size_t), ("position", c_uint))


class _Range(Structure):
    _fields_ = (("sources", c_size_t), ("options", c_size_t), ("start", c_uint), ("end", c_uint))


class _RangeList(Structure):
    _fields_ = (("count", c_uint), ("ranges", ctypes.POINTER(_Range)))


class _UnsavedFile(Structure):
    _fields_ = (("name", c_char_p), ("content", c_char_p), ("length", ctypes.c_ulong))


class _Handle(c_void_p):
    """ctypes would turn a plain `c_void_p` result into an int, and pass that on as 32 bits."""


_RESULT_TYPES: dict[Any, str] = {
    Cursor: """getTranslationUnitCursor getCursorReferenced getCursorDefinition getOverloadedDecl
        getSpecializedCursorTemplate getTypeDeclaration Cursor_getVarDeclInitializer
        getCursorSemanticParent""",
    NativeType: """getCursorType getCanonicalType getPointeeType getArrayElementType
        getCursorResultType""",
    _String: """getCursorSpelling getTypeSpelling getFileName getDiagnosticSpelling
        getDiagnosticCategoryText""",
    _Location: """getLocationForOffset getCursorLocation getRangeStart getRangeEnd
        getDiagnosticLocation""",
    _Range: "getCursorExtent",
    _Handle: "createIndex getDiagnosticInSet getDiagnosticSetFromTU Cursor_Evaluate getFile",
    ctypes.POINTER(_RangeList): "getSkippedRanges",
    c_char_p: "getCString",
    ctypes.c_double: "EvalResult_getAsDouble",
    ctypes.c_longlong: """EvalResult_getAsLongLong getEnumConstantDeclValue Type_getSizeOf
        Type_getAlignOf getArraySize""",
}


class _Library:
    """libclang's functions without their prefix. One that is not listed above returns an int."""

    def __init__(self) -> None:
        # Keeping the interpreter lock saves giving it up and taking it again at every node.
        self._library = ctypes.PyDLL(library_path())
        for result, names in _RESULT_TYPES.items():
            for name in names.split():
                getattr(self, name).restype = result

    def __getattr__(self, name: str) -> Any:
        function = getattr(self._library, f"clang_{name}")
        setattr(self, name, function)
        return function


clang = _Library()

_Visitor = ctypes.PYFUNCTYPE(c_int, Cursor, Cursor, c_void_p)
_CONTINUE, _RECURSE = 1, 2
_EVALUATED_INTEGER, _EVALUATED_REAL = 1, 2
# Record skipped regions, instantiate no function template, and go on after a missing header.
_PARSE_OPTIONS = 0x1 | 0x2 | 0x200
# By libclang's handle of a file, which is unique while its translation unit is open.
_paths: dict[int | None, str] = {}
# By translation unit: its own file, and the positions at which that starts and ends.
_own_files: dict[int, tuple[str, int, int]] = {}
# Nearly all errors.
_OF_NAMES = ("use of undeclared", "no member", "no matching")
_NO_FILE = ("", 1, 0)


def text_of(string: _String) -> str:
    content = clang.getCString(string) or b""
    clang.disposeString(string)
    return content.decode("utf-8", "surrogateescape")


def children_of(parent: Cursor) -> list[Cursor]:
    found: list[Cursor] = []

    def visit(cursor: Cursor, _parent: Cursor, _data: object) -> int:
        found.append(cursor)
        return _CONTINUE

    clang.visitChildren(parent, _Visitor(visit), None)
    return found


def load_tree(root: Cursor) -> Cursor:
    """Sets `children` on `root` and on every cursor below it."""
    root.children = []
    statements: dict[int, list[Cursor]] = {}
    declarations = {root.declaration: root.children}

    def visit(cursor: Cursor, parent: Cursor, _data: object) -> int:
        if 100 <= cursor.kind < 300:
            cursor.children = statements[cursor.statement] = []
        elif 40 <= cursor.kind < 600:
            cursor.children = []
        else:
            cursor.children = declarations[cursor.declaration] = []
        if 100 <= parent.kind < 300:
            siblings = statements.get(parent.statement)
        else:
            siblings = declarations.get(parent.declaration)
        if siblings is not None:
            siblings.append(cursor)
        return _RECURSE

    clang.visitChildren(root, _Visitor(visit), None)
    if len(statements) > limits.CHAIN and _depth(root) > limits.CHAIN + limits.BRACKETS:
        raise limits.TooDeep
    return root


def _depth(root: Cursor) -> int:
    depth, level = 0, [root]
    while level:
        depth, level = depth + 1, [child for cursor in level for child in cursor.children]
    return depth


def constant_value(cursor: Cursor) -> int | float | None:
    result = clang.Cursor_Evaluate(cursor)
    if not result:
        return None
    kind = clang.EvalResult_getKind(result)
    value = None
    if kind == _EVALUATED_INTEGER:
        value = clang.EvalResult_getAsLongLong(result)
    elif kind == _EVALUATED_REAL:
        value = clang.EvalResult_getAsDouble(result)
    clang.EvalResult_dispose(result)
    return value


def path_of(cursor: Cursor) -> str:
    return _position(clang.getCursorLocation(cursor))[0]


_real_folder = cache(os.path.realpath)


def _position(location: _Location) -> tuple[str, int]:
    path, first, last = _own_files.get(location.sources, _NO_FILE)
    if first <= location.position <= last:
        return path, location.position - first
    file, offset = _Handle(), c_uint()
    clang.getFileLocation(location, byref(file), None, None, byref(offset))
    if file.value not in _paths:
        # clang names a header as it was included, `..` and all.
        folder, name = os.path.split(text_of(clang.getFileName(file)))
        _paths[file.value] = name and os.path.join(_real_folder(folder), name)
    return _paths[file.value], offset.value


def _span_of(extent: _Range) -> Span:
    path, first, last = _own_files.get(extent.sources, _NO_FILE)
    if first <= extent.start <= extent.end <= last:
        return Span(path, extent.start - first, extent.end - first)
    path, start = _position(clang.getRangeStart(extent))
    end_path, end = _position(clang.getRangeEnd(extent))
    return Span(path, start, max(start, end) if end_path == path else start)


class ParseFailed(Exception):
    """libclang gave up on a file, or caught its own crash."""


class TranslationUnit:
    """A parsed file. Its cursors are valid until `close`."""

    def __init__(self, path: str, arguments: Sequence[str], files: Mapping[str, bytes]) -> None:
        encoded = (c_char_p * len(arguments))(*map(os.fsencode, arguments))
        unsaved = (_UnsavedFile * len(files))(
            *(_UnsavedFile(os.fsencode(name), text, len(text)) for name, text in files.items())
        )
        self._path = os.fsencode(path)
        self._index = clang.createIndex(0, 0)
        self._unit = _Handle()
        failed = clang.parseTranslationUnit2(
            self._index,
            self._path,
            encoded,
            len(encoded),
            unsaved,
            len(unsaved),
            _PARSE_OPTIONS,
            byref(self._unit),
        )
        if failed:
            clang.disposeIndex(self._index)
            raise ParseFailed
        self.cursor: Cursor = clang.getTranslationUnitCursor(self._unit)
        # A file's positions are consecutive numbers, which saves three calls for each.
        file, size = clang.getFile(self._unit, self._path), len(files[path])
        first, last = (clang.getLocationForOffset(self._unit, file, at) for at in (0, size))
        self._sources = first.sources
        if first.position and last.position - first.position == size:
            _own_files[first.sources] = _position(first)[0], first.position, last.position

    def errors(self) -> list[tuple[str, Span, bool]]:
        """Each error's message and place, and whether it is one of syntax."""
        found = []
        diagnostics = clang.getDiagnosticSetFromTU(self._unit)
        for index in range(clang.getNumDiagnosticsInSet(diagnostics)):
            diagnostic = clang.getDiagnosticInSet(diagnostics, index)
            path, offset = _position(clang.getDiagnosticLocation(diagnostic))
            message = text_of(clang.getDiagnosticSpelling(diagnostic))
            is_syntax = not message.startswith(_OF_NAMES) and text_of(
                clang.getDiagnosticCategoryText(diagnostic)
            ).startswith(("Parse", "Lexical"))
            found.append((message, Span(path, offset, offset), is_syntax))
        return found

    def inactive_spans(self) -> list[Span]:
        """The parts of the file itself that the preprocessor left out."""
        listed = clang.getSkippedRanges(self._unit, clang.getFile(self._unit, self._path))
        spans = [_span_of(listed.contents.ranges[at]) for at in range(listed.contents.count)]
        clang.disposeSourceRangeList(listed)
        return spans

    def close(self) -> None:
        _paths.clear()
        _own_files.pop(self._sources, None)
        clang.disposeTranslationUnit(self._unit)
        clang.disposeIndex(self._index)
