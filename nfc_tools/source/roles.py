"""What a foreign name is, going by the text around one use of it."""

import re

from nfc_tools.source.lexical import closing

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
MACRO_NAME = re.compile(rb"_*[A-Z][A-Z0-9_]{2,}|__\w+__")
_NEXT = re.compile(rb"[\s\\]*(.?)", re.DOTALL)


def role_of(code: bytes, name: bytes, before: bytes, end: int) -> str:
    """A key of `stubs._DECLARATIONS`. The name ends at `end`, and `before` leads up to it."""
    following = _NEXT.match(code, end)
    assert following is not None
    if MACRO_NAME.fullmatch(name) and (role := _macro_role(code, name, before, following)):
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
