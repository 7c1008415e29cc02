"""Finding functions by the names that their authors would write."""

import difflib
import re
from collections import defaultdict

from nfc_tools.toolchain.demangle import kernel_name

_SPELLINGS = {
    "half": "__half",
    "half2": "__half2",
    "nv_bfloat16": "__nv_bfloat16",
    "int8_t": "signed char",
    "uint8_t": "unsigned char",
    "int16_t": "short",
    "uint16_t": "unsigned short",
    "int32_t": "int",
    "uint32_t": "unsigned int",
    "int64_t": "long",
    "uint64_t": "unsigned long",
    "size_t": "unsigned long",
}
_GENERATED = ("__device_stub__", "__wrapper__device_stub_")


def _normal(name: str) -> str:
    name = re.sub(r"\b(at|torch)::(?=Half|BFloat16|Float8)", "c10::", name)
    name = re.sub(r"\w+", lambda word: _SPELLINGS.get(word[0], word[0]), name)
    name = re.sub(r"\b(\d+)[ul]+\b", r"\1", name)
    return re.sub(r"\s+", "", name)


def _split(name: str) -> tuple[str, str]:
    """The qualified name and the template arguments. A template's result type is dropped."""
    depth, start, end = 0, 0, len(name)
    for index, character in enumerate(name):
        if character == " " and depth == 0:
            start, end = index + 1, len(name)
        elif character == ":" and depth == 0:
            end = len(name)
        elif character == "<" and depth == 0:
            end = index
        depth += (character in "<(") - (character in ">)")
    return _normal(name[start:end]), _normal(name[end:])


class Names:
    def __init__(self, functions: dict[str, int]) -> None:
        self._functions = functions

    def find(self, wanted: str) -> dict[int, str]:
        """Each function that the name can mean, by its offset."""
        path, arguments = _split(wanted.strip())
        word = path.rpartition("::")[2]
        ranked: dict[bool, dict[int, str]] = defaultdict(dict)
        for symbol, offset in self._functions.items():
            if word in symbol and not any(mark in symbol for mark in _GENERATED):
                name = kernel_name(symbol)
                its_path, its_arguments = _split(name)
                if f"::{its_path}".endswith(f"::{path}") and arguments in ("", its_arguments):
                    ranked[its_path == path][offset] = its_path + name.partition(its_path)[2]
        return ranked[True] or ranked[False]

    def similar(self, wanted: str) -> list[str]:
        words = {_split(kernel_name(symbol))[0].rpartition("::")[2] for symbol in self._functions}
        return difflib.get_close_matches(_split(wanted)[0].rpartition("::")[2], words, 1)
