"""Joining the modules of separately compiled sources, as nvcc's device linker would."""

import re
from functools import partial

from nfc_tools.ptx.parser import parse
from nfc_tools.ptx.syntax import Module

_FILES_PER_MODULE = 100_000
_FILE_NUMBER = re.compile(r"(\.file\s+|\.loc\s+|inlined_at\s+)(\d+)")
# nvcc numbers these anew in each module. Other private names are unique, or equal in meaning.
_PRIVATE_NAME = re.compile(r"(?<![\w$])(\$str[\w$]*|__unnamed_\d+|__local_depot\d+)")


def linked(texts: list[str]) -> tuple[Module, list[Module]]:
    """The whole, and its parts."""
    parts = [parse(_kept_apart(text, index) if index else text) for index, text in enumerate(texts)]
    whole = Module(parts[0].directives)
    for part in parts:
        whole.files |= part.files
        for name, function in part.functions.items():
            if function.body is not None or name not in whole.functions:
                whole.functions[name] = function
        for name, variable in part.variables.items():
            if "extern" not in variable.qualifiers or name not in whole.variables:
                whole.variables[name] = variable
    return whole, parts


def _kept_apart(text: str, index: int) -> str:
    return _PRIVATE_NAME.sub(rf"\1$m{index}", _FILE_NUMBER.sub(partial(_renumbered, index), text))


def _renumbered(index: int, found: re.Match[str]) -> str:
    return f"{found[1]}{int(found[2]) + index * _FILES_PER_MODULE}"
