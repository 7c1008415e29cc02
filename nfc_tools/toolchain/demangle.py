"""C++ symbols as their authors wrote them."""

import ctypes
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from nfc_tools.project.text import Lines

_SYMBOL = re.compile(r"\b_Z\w+")


@cache
def demangle(symbol: str) -> str:
    """Such as `void scale<float>(float*, int)`. A symbol that is not mangled stays as it is."""
    if not symbol.startswith("_Z"):
        return symbol
    library = _cxx_runtime()
    text = library["__cxa_demangle"]
    text.restype = ctypes.c_void_p
    address = text(symbol.encode(), None, None, None)
    if not address:
        return symbol
    try:
        return ctypes.string_at(address).decode(errors="replace")
    finally:
        library.free(ctypes.c_void_p(address))


def demangle_all(text: str) -> str:
    return _SYMBOL.sub(lambda found: demangle(found[0]), text)


def kernel_name(symbol: str) -> str:
    """Such as `scale<float>`: demangled, without the result and the parameters."""
    name = demangle(symbol).removeprefix("void ").replace("(anonymous namespace)::", "")
    if not name.endswith(")"):
        return name
    depth = 0
    for index in reversed(range(len(name))):
        depth += (name[index] == ")") - (name[index] == "(")
        if depth == 0:
            return name[:index]
    return name


def definition_place(symbol: str, files: Sequence[Path]) -> tuple[str, int, int]:
    """Where one of `files` names a kernel, or else the start of the first. ptxas gives no lines."""
    name = re.escape(kernel_name(symbol).partition("<")[0].rpartition("::")[2].encode())
    for file in files:
        content = file.read_bytes()
        if found := re.search(rb"\b(?:__global__|void)\b[^;{}]{0,200}?\b(%b)\s*\(" % name, content):
            return str(file), *Lines(content).position(found.start(1))
    return str(files[0]), 1, 1


@cache
def _cxx_runtime() -> ctypes.CDLL:
    # nvcc runs on Linux, where its host compiler brings this library.
    return ctypes.CDLL("libstdc++.so.6")
