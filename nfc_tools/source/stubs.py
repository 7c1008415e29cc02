"""Lets clang parse code whose headers are missing.

clang drops a statement that holds an unknown type or variable. So each foreign name is flattened
to one identifier (`at::Tensor` to `at$$Tensor`, with any template arguments blanked) and declared
as a type, a value or a macro, going by how it is used. Rewriting keeps every byte offset.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sized
from functools import lru_cache
from itertools import count
from typing import NamedTuple

from nfc_tools.source.lexical import STRING, words_in
from nfc_tools.source.model import Span
from nfc_tools.source.roles import MACRO_NAME, role_of

SEPARATOR = "$$"

# Known to be foreign before any parse, which saves most files a second one.
_NAMESPACES = frozenset(
    re.split(
        " ", "std cub thrust at c10 torch cg cooperative_groups nvcuda wmma cuda py pybind11 paddle"
    )
)
_VENDOR_NAME = re.compile(
    rb" ((?:cu(?:da|blas|dnn|rand|sparse)|nccl)[A-Z]\w*|(?:CUBLAS|CUBLASLT|CUDA_R)_\w+"
    rb"|CU[a-z]\w+|__nv_fp\w+)"
)
_NO_USE = re.compile(STRING + rb"|#[ \t]*(?:include|if|elif|pragma|define).?\w*")
_WORD_GOES_ON = re.compile(rb"\w")
_STARTS_NAME = re.compile(rb"(?<![\w.$])(?<!->)(?<![\w>]::)")
_STANDARD_INTEGER = re.compile(rb"std::(u?int(?:\d+|ptr)_t|size_t|ptrdiff_t)")
_NAMESPACE_OPENED = re.compile(rb"namespace\s+(\w+)[\w:\s]*\{")
_QUALIFIED_TAIL = re.compile(rb"(?:\s*::\s*(?:template\s+)?\w+)*")
_ANGLE_TOKEN = re.compile(rb"->|<<|<=|>=|&&|\|\||[<>();#\"]")
# As in `std::vector <int>`. A comparison has a space on both sides, or on neither.
_SPACED_ANGLE = re.compile(rb" <\w")
_TYPENAME = re.compile(rb"(?:typename\s+)?(?:(?<![\w>])::)?$")

_UNKNOWN_NAME = re.compile(
    r"(?:use of undeclared identifier|(unknown type name)|no template named) '([\w$]+)'"
)
_UNKNOWN_MEMBER = re.compile(r"no (?:member|type|template) named '(\w+)' in (?:namespace '(.*)')?")
_NOT_A_VALUE = re.compile(r"'([A-Z][A-Z0-9_]+)' does not refer to a value")
_REDEFINED = re.compile(
    r"(?:redefinition of|definition of type|conflicting types for|reference to(?=.*ambiguous$))"
    r" '([\w$]+)'"
)
_INSTANCE = re.compile(rb"(?<![\w:])(\w+)<[^<>;{}()]*>::$")
_QUALIFIER = re.compile(rb"(?:\w+::)+$")

# What a name is taken for when its uses disagree: the first of these that any use suggests.
_DECLARATIONS = {
    "loop": "#define {name}(i, n, ...) __NFC_GRID_LOOP(i, n, __nfc_any)",
    "header": "#define {name}(...) if ({name}())",
    "definition": "#define {name}(...) __NFC_BLOCK()",
    "attribute()": "#define {name}(...)",
    "device": "#define {name} __device__",
    "attribute": "#define {name}",
    "type": "__NFC_TYPE({name});",
    "function": "",
    "value": "constexpr int {name} = {number};",
}


class Stubs:
    """What is known so far of the foreign names in one file and its headers."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        """`files` holds code without comments."""
        self._files = files
        opened = {name for code in files.values() for name in _opened_namespaces(code)}
        # Patterns, each with a word that any match of it holds.
        self._foreign = {(f"{name}(?=::)", name) for name in _NAMESPACES - opened}
        self._values: set[str] = set()
        self._types: set[str] = set()
        self._declared_elsewhere: set[str] = set()

    def apply(self, prelude: str) -> tuple[dict[str, bytes], bytes]:
        """The files as rewritten, and the declarations that they need after `prelude`."""
        files = {}
        roles: dict[str, set[str]] = defaultdict(set)
        for path, code in self._files.items():
            words = _index(code).words
            present = frozenset(each for each, word in self._foreign if word.encode() in words)
            files[path], uses = _flattened(code, present)
            for name, role in uses:
                roles[name].add(role)
        for name in self._types:
            roles[name].add("type")
        roles |= {name: {"value"} for name in self._values}
        lines = []
        # Each value gets a number of its own, as `case` labels need.
        numbers = count(32, 32)
        for name in sorted(roles.keys() - self._declared_elsewhere - _words(prelude)):
            role = next(role for role in _DECLARATIONS if role in roles[name])
            number = next(numbers) if role == "value" else 0
            lines.append(_DECLARATIONS[role].format(name=name, number=number))
        return files, "\n".join(filter(None, lines)).encode()

    def learn(self, errors: Iterable[tuple[str, Span, bool]], parsed: Mapping[str, bytes]) -> bool:
        """Returns whether the errors held anything new."""
        lessons: tuple[Sized, ...] = (
            self._foreign,
            self._types,
            self._values,
            self._declared_elsewhere,
        )
        known = sum(map(len, lessons))
        for message, place, _ in errors:
            code = parsed.get(place.path, b"")
            if found := _UNKNOWN_NAME.match(message):
                name = found[2]
                is_called = _is_called(code, name, place.start)
                if found[1]:
                    self._types.add(name)
                if "$" not in name and (not is_called or MACRO_NAME.fullmatch(name.encode())):
                    self._foreign.add((name, name))
            elif found := _NOT_A_VALUE.match(message):
                # `dim3 block(WIDTH, HEIGHT)` reads as a function that takes two unknown types.
                self._values |= {found[1]} & self._types
            elif found := _UNKNOWN_MEMBER.match(message):
                if written := _QUALIFIER.search(code, max(place.start - 80, 0), place.start):
                    self._foreign.add((written[0].decode() + found[1], found[1]))
                elif written := _INSTANCE.search(code, max(place.start - 80, 0), place.start):
                    name = written[1].decode()
                    self._foreign.add((rf"{name}(?=<[^;{{}}()]*>::{found[1]})", found[1]))
                elif found[2] and re.fullmatch(r"[\w:]+", found[2]):
                    namespace = found[2].rpartition("::")[2]
                    self._foreign.add((rf"(?:\w++::)*{namespace}::{found[1]}", found[1]))
            elif found := _REDEFINED.match(message):
                self._declared_elsewhere.add(found[1])
            elif message.startswith(("a type specifier is required", "expected function body")):
                word = MACRO_NAME.match(code, place.start)
                self._foreign.update([(word[0].decode(),) * 2] if word else [])
        return sum(map(len, lessons)) > known


def _is_called(code: bytes, name: str, offset: int) -> bool:
    """An error in a macro's body lies at the macro's name, and then any call will do."""
    call = f"{name}(".encode()
    return code.startswith(call, offset) or (
        not code.startswith(call[:-1], offset) and call in code
    )


@lru_cache(maxsize=1)
def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w{4,}", re.sub("//.*", "", text))) - {"name", "type", "list"}


@lru_cache(maxsize=256)
def _opened_namespaces(code: bytes) -> frozenset[str]:
    # Projects open `std` to specialise its templates, never to supply it.
    return frozenset(name.decode() for name in _NAMESPACE_OPENED.findall(code)) - {"std"}


class _Index(NamedTuple):
    # The code without its strings, and without the names that directives test or define.
    uses: bytes
    words: set[bytes]
    vendor_names: frozenset[str]
    # Where each pattern that was asked for matches. A header is asked again for each includer.
    matches: dict[str, list[tuple[int, int]]]


@lru_cache(maxsize=256)
def _index(code: bytes) -> _Index:
    uses = _NO_USE.sub(lambda found: b" " * len(found[0]), code)
    words = words_in(uses)
    vendor_names = _VENDOR_NAME.findall(b" " + b" ".join(words))
    return _Index(uses, words, frozenset(name.decode() for name in vendor_names), {})


@lru_cache(maxsize=512)
def _flattened(code: bytes, foreign: frozenset[str]) -> tuple[bytes, set[tuple[str, str]]]:
    """The code with foreign names flattened, and the role in which each is used."""
    index = _index(code)
    rewritten = bytearray(code)
    uses: set[tuple[str, str]] = set()
    end = 0
    for start, name_end in _matches(index, foreign | index.vendor_names):
        if start < end or not _STARTS_NAME.match(code, start):
            continue
        if integer := _STANDARD_INTEGER.match(code, start):
            rewritten[start : integer.end()] = integer[1].rjust(len(integer[0]))
            continue
        name, end = _qualified_name(code, start, name_end)
        before = code[max(start - 60, 0) : start]
        uses.add((name.decode(), role_of(code, name, before, end)))
        # Ahead of a plain name, `typename` declares a template's parameter.
        is_plain = SEPARATOR.encode() not in name and not before.endswith(b"::")
        if not is_plain and (prefix := _TYPENAME.search(before)):
            start -= len(prefix[0])
        rewritten[start:end] = name.ljust(end - start)
    return bytes(rewritten), uses


def _matches(index: _Index, patterns: frozenset[str]) -> list[tuple[int, int]]:
    """In order, and the longest first."""
    for pattern in patterns - index.matches.keys():
        index.matches[pattern] = _spans(index.uses, pattern)
    spans = (span for pattern in patterns for span in index.matches[pattern])
    return sorted(spans, key=lambda span: (span[0], -span[1]))


def _spans(code: bytes, pattern: str) -> list[tuple[int, int]]:
    """A plain name is looked up, to save compiling it."""
    name = pattern.removesuffix("(?=::)")
    if "(" in name:
        return [found.span() for found in re.finditer(name.encode() + rb"\b", code)]
    spans = []
    wanted = pattern.replace("(?=::)", "::").encode()
    start = code.find(wanted)
    while start >= 0:
        if not _WORD_GOES_ON.match(code, start + len(name)):
            spans.append((start, start + len(name)))
        start = code.find(wanted, start + len(name))
    return spans


def _qualified_name(code: bytes, start: int, end: int) -> tuple[bytes, int]:
    """The flat form of a name such as `cub::BlockScan<T, 64>::TempStorage`, and where it ends."""
    parts: list[bytes] = []
    while True:
        tail = _QUALIFIED_TAIL.match(code, end)
        end = tail.end() if tail else end
        parts += [word for word in re.findall(rb"\w+", code[start:end]) if word != b"template"]
        after = _after_template_arguments(code, end, is_qualified=len(parts) > 1)
        if after == end:
            return SEPARATOR.encode().join(parts), end
        start = end = after


def _after_template_arguments(code: bytes, start: int, *, is_qualified: bool) -> int:
    if not (code.startswith(b"<", start) or (is_qualified and _SPACED_ANGLE.match(code, start))):
        return start
    angles = parentheses = 0
    for found in _ANGLE_TOKEN.finditer(code, start, start + 1000):
        token = found[0]
        parentheses += (token == b"(") - (token == b")")
        is_logic = token in (b"&&", b"||") and not is_qualified
        if token in b';#"' or parentheses < 0 or is_logic:
            break
        if not parentheses:
            angles += (token == b"<") - (token == b">")
            if not angles:
                return found.end() if token == b">" else start
    return start
