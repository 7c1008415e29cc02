"""The places in users' source that a kernel's instructions stand for."""

import os
from functools import cache

from msgspec import Struct

from nfc_tools.executor.device.state import SITES
from nfc_tools.ptx.syntax import Location

_SYSTEM_FOLDERS = ("/usr/include/", "/usr/lib/", "/usr/local/include/")
_PACKAGE_FOLDERS = ("/site-packages/", "/dist-packages/")


class Site(Struct, array_like=True):
    file: int
    line: int
    column: int
    # The function's number, and the first and last of its instructions that stand here.
    function: int = 0
    first: int = 0
    last: int = 0

    def comes_after(self, other: "Site") -> bool:
        return self.function == other.function and self.first > other.last


class Sites:
    """Numbers them. Site 0 is nowhere."""

    def __init__(self) -> None:
        self.all = [Site(0, 0, 0)]
        self._numbers: dict[tuple[int, int, int, int], int] = {}

    def number(self, location: Location | None, function: int, position: int) -> int:
        if location is None:
            return 0
        key = (function, location.file, location.line, location.column)
        if key not in self._numbers:
            if len(self.all) == SITES:
                return 0
            self._numbers[key] = len(self.all)
            self.all.append(Site(*key[1:], function, position))
        self.all[self._numbers[key]].last = position
        return self._numbers[key]


@cache
def is_user_file(path: str, library_folders: tuple[str, ...]) -> bool:
    """A fault in any other file is shown where the user's code calls into it."""
    real = os.path.realpath(path)
    if any(each in real for each in _PACKAGE_FOLDERS) and "/include/" in real:
        return False
    folders = (os.path.join(os.path.realpath(each), "") for each in library_folders)
    return not real.startswith((*_SYSTEM_FOLDERS, *folders))
