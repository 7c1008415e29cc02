"""Whether a file can read differently on the two sides of `__CUDA_ARCH__`."""

import re
from collections.abc import Iterable
from functools import lru_cache

_DIRECTIVE = re.compile(rb"#[ \t]*(if|elif|endif|define|undef)\w*((?:\\\r?\n|.)*)")
_WORD = re.compile(rb"[A-Za-z_]\w*")


def tests_architecture(code: bytes, headers: Iterable[bytes]) -> bool:
    """Whether `code` tests `__CUDA_ARCH__`, or a macro that depends on it in any of the files."""
    texts = (code, *headers)
    dependent = {
        name for text in texts for name in _scan(text)[1] if name.startswith(b"__CUDA_ARCH")
    }
    dependent.add(b"__CUDA_ARCH__")
    macros = [macro for text in texts for macro in _scan(text)[0]]
    while more := {name for name, inputs in macros if inputs & dependent} - dependent:
        dependent |= more
    return bool(dependent & _scan(code)[1])


@lru_cache(maxsize=256)
def _scan(code: bytes) -> tuple[list[tuple[bytes, set[bytes]]], set[bytes]]:
    """Each macro with the names in its body and in the conditions around it; all tested names."""
    macros = []
    tested: set[bytes] = set()
    around: list[set[bytes]] = [set()]
    for directive, rest in _DIRECTIVE.findall(code):
        words = _WORD.findall(rest)
        if directive == b"if":
            around.append(around[-1].copy())
        if directive in (b"if", b"elif"):
            around[-1].update(words)
            tested.update(words)
        elif directive == b"endif":
            around = around[:-1] or around
        elif words:
            macros.append((words[0], around[-1].union(words[1:])))
    return macros, tested
