"""Where in the user's host code the process is."""

import ctypes
import os
import re
import subprocess
from typing import NamedTuple

from nfc_tools.executor.messages import Image, Place
from nfc_tools.executor.runtime.system import libc
from nfc_tools.executor.translate.sites import is_user_file

# Return addresses, innermost first. Taking them is cheap, and naming them is not.
Trace = tuple[int, ...]
_DEPTH = 96
_LINE = re.compile(r"^(.*):(\d+)(?: \(.*\))?$", re.MULTILINE)


class Loaded(NamedTuple):
    image: Image
    path: str
    base: int


class Traces:
    def __init__(self) -> None:
        self.loaded: dict[str, Loaded] = {}
        # Stands for a trace that has no frame of the user's.
        self.fallback: Place = ("", 1, 1)
        self._places: dict[Trace, Place | None] = {}

    def take(self) -> Trace:
        frames = (ctypes.c_uint64 * _DEPTH)()
        return tuple(frames[: libc.backtrace(frames, _DEPTH)])

    def here(self) -> Place:
        return self.place(self.take()) or self.fallback

    def place(self, trace: Trace) -> Place | None:
        if trace not in self._places:
            self._places[trace] = self._resolve(trace)
        return self._places[trace]

    def _resolve(self, trace: Trace) -> Place | None:
        for image, path, base in self.loaded.values():
            # A return address may belong to the next line, and the byte before it never does.
            offsets = [
                hex(each - base - 1) for each in trace if 0 < each - base < len(image.content)
            ]
            if not offsets:
                continue
            command = ["addr2line", "--inlines", "-e", path, *offsets]
            listing = os.fsdecode(subprocess.run(command, capture_output=True).stdout)
            for file, line in _LINE.findall(listing):
                if os.path.isfile(file) and is_user_file(file, image.library_folders):
                    return os.path.normpath(file), max(int(line), 1), _indentation(file, int(line))
        return None


def _indentation(path: str, line: int) -> int:
    """The column where a line's text starts."""
    with open(path, "rb") as file:
        text = next((each for number, each in enumerate(file, 1) if number == line), b"")
    return len(text) - len(text.lstrip()) + 1
