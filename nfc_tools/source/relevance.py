"""Which code of a file has to do with CUDA, going by its words. The rest is plain C++."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache

from nfc_tools.source.lexical import blanked, directives, words_in
from nfc_tools.source.outline import macros_of, reach

_SIGN = re.compile(
    rb"<<\s?<|cu(?:da|b\b|blas|dnn|[A-Z])|CU|thrust|[sS]tream|Tensor|[lL]aunch|LAUNCH|[kK]ernel"
    rb"|dim3|grid|block|[aA]lloc|Idx\.|__device__|DISPATCH|##"
)


def defines_nothing(path: str, code: Mapping[str, bytes]) -> bool:
    """Whether the file holds declarations alone, such as instances of its headers' templates."""
    own = code[path]
    if len(code) == 1 or len(re.findall(rb"#\s*if", own)) != len(re.findall(rb"#\s*endif", own)):
        return False
    plain = blanked(own, directives(own))
    if re.search(rb"[{}]|/\*", plain) or plain.count(b"(") != plain.count(b")"):
        return False
    macros = [macros_of(text) for text in code.values()]
    used = reach(words_in(plain), [each.uses for each in macros])
    return all(used.isdisjoint(each.with_braces) for each in macros)


def with_cuda(functions: Sequence[tuple[str, bytes]], code: Mapping[str, bytes]) -> list[bool]:
    """For the name and the text of each host function, whether it or what it calls uses CUDA."""
    marked = {name.encode() for name, text in functions if _SIGN.search(text)}
    callers: dict[bytes, set[bytes]] = defaultdict(set)
    for name, text in functions:
        for word in () if name.encode() in marked else words_in(text):
            callers[word].add(name.encode())
    macros = [_macros_with_cuda(text) for text in code.values()] if callers else []
    marked = reach(
        marked.union(*(each for each, _ in macros)), [callers, *(users for _, users in macros)]
    )
    return [name.encode() in marked for name, _ in functions]


@lru_cache(maxsize=512)
def _macros_with_cuda(code: bytes) -> tuple[set[bytes], dict[bytes, set[bytes]]]:
    """The macros that show a sign of it, and for each word the macros that use it."""
    macros = macros_of(code)
    users = defaultdict(set)
    for name, words in macros.uses.items():
        for word in words:
            users[word].add(name)
    return {name for name, body in macros.bodies if _SIGN.search(body)}, users
