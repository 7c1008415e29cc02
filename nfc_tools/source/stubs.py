"""Lets clang parse code whose headers are missing.

clang drops a statement that holds an unknown type or variable. So each foreign name is flattened
to one identifier (`at::Tensor` to `at$$Tensor`, with any template arguments blanked) and declared
as a type, a value or a macro, going by how it is used. Rewriting keeps every byte offset.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache

from nfc_tools.source.lexical import STRING, closing
from nfc_tools.source.model import Span

SEPARATOR = "$$"

# Known to be foreign before any parse, which saves most files a second one.
_NAMESPACES = frozenset(
    [
        "std",
        "cub",
        "thrust",
        "at",
        "c10",
        "torch",
        "cg",
        "cooperative_groups",
        "nvcuda",
        "wmma",
        "cuda",
        "py",
        "pybind11",
        "paddle",
    ]
)
_VENDOR_NAMES = (
    rb"(?:cuda|cublas|cudnn|curand|cusparse|nccl)[A-Z]\w*|(?:CUBLAS|CUBLASLT|CUDA_R)_\w+"
    rb"|CU[a-z]\w+|__nv_fp\w+"
)
_STANDARD_INTEGER = re.compile(rb"std::(u?int(?:\d+|ptr)_t|size_t|ptrdiff_t)")
_NAMESPACE_OPENED = re.compile(rb"namespace\s+(\w+)[\w:\s]*\{")
_QUALIFIED_TAIL = re.compile(rb"(?:\s*::\s*(?:template\s+)?\w+)*")
_ANGLE_TOKEN = re.compile(rb"->|<<|<=|>=|&&|\|\||[<>();#\"]")
_TYPENAME = re.compile(rb"(?:typename\s+)?(?:(?<![\w>])::)?$")

_SPECIFIER = (
    rb"(?:void|inline|static|constexpr|explicit|int|float|double|bool|auto|unsigned|typename"
    rb"|template|struct|for|__\w+__(?<!__restrict__))\b"
)
_AFTER_MACRO = re.compile(rb"\s*" + _SPECIFIER + rb"|\s+(?!const\b)[\w:<>]+[\s*&]+\w+\s*\(")
_AFTER_TYPE = re.compile(rb"[\s\\]*(?:(?!and\b|or\b)[A-Za-z_{]|\.\.\.|[*&]+\s*(?:[,)>]|const|__))")
_AFTER_TYPE_OR_FACTOR = re.compile(rb"\s*(?:\*+|&)\s*[A-Za-z_]\w*\s*[,)=;(]")
_BEFORE_TYPE = re.compile(
    rb"(?:using\s+\w+\s*=|typedef|typename|const|new|public|_cast\s*<|sizeof\s*\()\s*$"
)
_TYPE_NAME = re.compile(rb"(?:_t|[_$]type|^T)$")
_CONSTANT_NAME = re.compile(rb"(?:^|\$)(?:[A-Z][A-Z0-9_]+|k[A-Z]\w*|value|\w+_v)$")
_MACRO_NAME = re.compile(rb"_*[A-Z][A-Z0-9_]{2,}|__\w+__")
_NEXT = re.compile(rb"[\s\\]*(.?)", re.DOTALL)

_UNKNOWN_NAME = re.compile(
    r"(?:use of undeclared identifier|(unknown type name)|no template named) '([\w$]+)'"
)
_UNKNOWN_MEMBER = re.compile(r"no (?:member|type|template) named '(\w+)' in (?:namespace '(.*)')?")
_REDEFINED = re.compile(r"(?:redefinition of|definition of type|conflicting types for) '([\w$]+)'")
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
        self._foreign = {f"{name}(?=::)" for name in _NAMESPACES - opened}
        self._types: set[str] = set()
        self._declared_elsewhere: set[str] = set()

    def apply(self, prelude: str) -> tuple[dict[str, bytes], bytes]:
        """The files as rewritten, and the declarations that they need after `prelude`."""
        pattern = "|".join(sorted(self._foreign, reverse=True)).encode()
        files = {}
        roles: dict[str, set[str]] = defaultdict(set)
        for path, code in self._files.items():
            files[path], uses = _flattened(code, pattern)
            for name, role in uses:
                roles[name].add(role)
        for name in self._types:
            roles[name].add("type")
        lines = []
        for number, name in enumerate(sorted(roles.keys() - self._declared_elsewhere), start=1):
            if name not in _words(prelude):
                form = next(form for role, form in _DECLARATIONS.items() if role in roles[name])
                lines.append(form.format(name=name, number=32 * number))
        return files, "\n".join(filter(None, lines)).encode()

    def learn(self, errors: Iterable[tuple[str, Span, bool]], parsed: Mapping[str, bytes]) -> None:
        for message, place, _ in errors:
            code = parsed.get(place.path, b"")
            if found := _UNKNOWN_NAME.match(message):
                name = found[2]
                is_called = _is_called(code, name, place.start)
                if found[1]:
                    self._types.add(name)
                if "$" not in name and (not is_called or _MACRO_NAME.fullmatch(name.encode())):
                    self._foreign.add(name)
            elif found := _UNKNOWN_MEMBER.match(message):
                if written := _QUALIFIER.search(code, max(place.start - 80, 0), place.start):
                    self._foreign.add(written[0].decode() + found[1])
                elif found[2] and re.fullmatch(r"[\w:]+", found[2]):
                    self._foreign.add(rf"(?:\w+::)*{found[2].rpartition('::')[2]}::{found[1]}")
            elif found := _REDEFINED.match(message):
                self._declared_elsewhere.add(found[1])
            elif message.startswith(("a type specifier is required", "expected function body")):
                word = _MACRO_NAME.match(code, place.start)
                self._foreign.update([word[0].decode()] if word else [])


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


@lru_cache(maxsize=256)
def _flattened(code: bytes, foreign: bytes) -> tuple[bytes, Counter[tuple[str, str]]]:
    """The code with foreign names flattened, and the role in which each is used."""
    names = rb"(?P<name>(?<![\w.$])(?<!->)(?<![\w>]::)(?:%b|%b)\b)" % (foreign, _VENDOR_NAMES)
    pattern = re.compile(names + b"|" + STRING + rb"|#[ \t]*(?:include|if|elif|pragma|define).?\w*")
    rewritten = bytearray(code)
    uses: Counter[tuple[str, str]] = Counter()
    end = 0
    for found in pattern.finditer(code):
        if found["name"] is None or found.start() < end:
            continue
        start = found.start()
        if integer := _STANDARD_INTEGER.match(code, start):
            rewritten[start : integer.end()] = integer[1].rjust(len(integer[0]))
            continue
        name, end = _qualified_name(code, start, found.end())
        before = code[max(start - 60, 0) : start]
        uses[name.decode(), _role(code, name, before, end)] += 1
        if prefix := _TYPENAME.search(before):
            start -= len(prefix[0])
        rewritten[start:end] = name.ljust(end - start)
    return bytes(rewritten), uses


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
    if not code.startswith(b"<", start):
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


def _role(code: bytes, name: bytes, before: bytes, end: int) -> str:
    following = _NEXT.match(code, end)
    assert following is not None
    if _MACRO_NAME.fullmatch(name) and (role := _macro_role(code, name, before, following)):
        return role
    if _BEFORE_TYPE.search(before) or _TYPE_NAME.search(name):
        return "type"
    if following[1] == b"(":
        return "function"
    if _CONSTANT_NAME.search(name):
        return "value"
    starts_clause = before.rstrip()[-1:] in b"(,;{}<"
    is_argument = following[1] == b">" and before.rstrip()[-1:] in b"<,"
    is_declared = starts_clause and _AFTER_TYPE_OR_FACTOR.match(code, end)
    return "type" if is_argument or is_declared or _AFTER_TYPE.match(code, end) else "value"


def _macro_role(code: bytes, name: bytes, before: bytes, following: re.Match[bytes]) -> str:
    if following[1] != b"(":
        if not _AFTER_MACRO.match(code, following.start()):
            return ""
        return "device" if b"DEVICE" in name.upper() else "attribute"
    end = closing(code, following.start(1))
    after = _NEXT.match(code, end)
    if after and after[1] == b"{":
        if before.endswith(b"\n"):
            return "definition"
        is_loop = b"LOOP" in name and b"," in code[following.end() : end]
        return "loop" if is_loop else "header"
    return "attribute()" if after and (after[1].isalpha() or after[1] == b"_") else ""
