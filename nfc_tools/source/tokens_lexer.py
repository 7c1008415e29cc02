"""libclang's raw lexer, read in bulk.

The Python bindings make several foreign calls a token, which costs more than formatting the file.
The token array already holds each kind, place and length, so this module reads it directly.
"""

import ctypes
from collections.abc import Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_uint, c_ulong, c_void_p
from functools import cache
from itertools import compress
from operator import add

from nfc_tools.errors import NfcError
from nfc_tools.source.library import library_path

_NAME = b"/nfc/tokens.cu"
# CUDA mode is what makes `<<<` and `>>>` single tokens.
_FLAGS = b"-xcuda --cuda-host-only -std=gnu++20 -w -ferror-limit=0".split()
# These spare the driver a search for toolkits and the set-up of things that a lexer never uses.
_FLAGS += b"-nocudainc -nocudalib -nostdinc -undef -fno-builtin".split()
_FLAGS += b"--target=x86_64-unknown-none --cuda-path=/nfc".split()
# libclang lexes only what it has parsed. Behind this opening, the parser sees one raw string and
# is done at once, without obeying any directive in the text.
_OPENING = b'R"nfc.7c1e.tokens(\n'
_COMMENT = 4
_IS_CODE = bytes(kind != _COMMENT for kind in range(256))
# A CXToken is four unsigned integers (kind, location, length, unused) and a pointer.
_TOKEN_FIELDS = 4 + ctypes.sizeof(c_void_p) // ctypes.sizeof(c_uint)

# The offsets at which the tokens of a text start, and those at which they end. No comment is one.
Extents = tuple[list[int], list[int]]


class _UnsavedFile(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("content", c_char_p), ("length", c_ulong))


class _Location(ctypes.Structure):
    _fields_ = (("owners", c_void_p * 2), ("position", c_uint))


class _Range(ctypes.Structure):
    _fields_ = (("owners", c_void_p * 2), ("start", c_uint), ("end", c_uint))


def token_extents(texts: Sequence[bytes]) -> list[Extents]:
    """Starting the lexer costs more than lexing a file, so ask for many texts at once."""
    clang, index = _library()
    files = {b"/nfc/%d.h" % number: _OPENING + text for number, text in enumerate(texts)}
    whole = b"".join(b'#include "%b"\n' % name for name in files)
    unsaved = (_UnsavedFile * (len(files) + 1))(
        *(_UnsavedFile(name, text, len(text)) for name, text in ((_NAME, whole), *files.items()))
    )
    flags = (c_char_p * len(_FLAGS))(*_FLAGS)
    unit = clang.clang_parseTranslationUnit(
        index, _NAME, flags, len(flags), unsaved, len(unsaved), 0
    )
    if not unit:
        raise NfcError("libclang could not start its lexer; reinstall nfc-tools")
    try:
        return [_extents(clang, unit, name, len(content)) for name, content in files.items()]
    finally:
        clang.clang_disposeTranslationUnit(unit)


def _extents(clang: ctypes.CDLL, unit: int, name: bytes, size: int) -> Extents:
    file = clang.clang_getFile(unit, name)
    first = clang.clang_getLocationForOffset(unit, file, len(_OPENING))
    last = clang.clang_getLocationForOffset(unit, file, size)
    origin = first.position
    # No tokens at all would prove any two texts equal.
    if not origin:
        raise NfcError("libclang's lexer passed over a file")
    tokens, count = c_void_p(), c_uint()
    try:
        clang.clang_tokenize(unit, clang.clang_getRange(first, last), byref(tokens), byref(count))
        size = count.value * _TOKEN_FIELDS * ctypes.sizeof(c_uint)
        fields = memoryview(ctypes.string_at(tokens, size)).cast("I")
    finally:
        clang.clang_disposeTokens(unit, tokens, count)
    is_code = bytes(fields[0::_TOKEN_FIELDS].tolist()).translate(_IS_CODE)
    positions, lengths = (compress(fields[at::_TOKEN_FIELDS].tolist(), is_code) for at in (1, 2))
    starts = [position - origin for position in positions]
    return starts, list(map(add, starts, lengths))


@cache
def _library() -> tuple[ctypes.CDLL, int]:
    clang = ctypes.CDLL(library_path())
    pointer = c_void_p
    signatures = {
        "createIndex": (pointer, c_int, c_int),
        "parseTranslationUnit": (
            pointer,
            pointer,
            c_char_p,
            pointer,
            c_int,
            pointer,
            c_uint,
            c_uint,
        ),
        "getFile": (pointer, pointer, c_char_p),
        "getLocationForOffset": (_Location, pointer, pointer, c_uint),
        "getRange": (_Range, _Location, _Location),
        "tokenize": (None, pointer, _Range, POINTER(pointer), POINTER(c_uint)),
        "disposeTokens": (None, pointer, pointer, c_uint),
        "disposeTranslationUnit": (None, pointer),
    }
    for short_name, (result, *arguments) in signatures.items():
        function = getattr(clang, f"clang_{short_name}")
        function.restype, function.argtypes = result, arguments
    return clang, clang.clang_createIndex(0, 0)
