"""The source line of a finding, and the underline that goes below it."""

import re
from pathlib import Path

from nfc_tools.report.wording import printable

_WORD = re.compile(r"\w+")
_LONGEST_LINE = 160


class Excerpts:
    """Reads each file once, however many findings it has."""

    def __init__(self) -> None:
        self._lines: dict[str, list[bytes]] = {}

    def at(self, path: str, line: int, column: int, end_column: int = 0) -> tuple[str, str] | None:
        """The line and its underline, or None if the file has no such line to show."""
        from rich.cells import cell_len

        lines = self._lines_of(path)
        if not 1 <= line <= len(lines):
            return None
        text = printable(lines[line - 1].decode("utf-8-sig", "surrogateescape"))
        if not text.strip():
            return None
        start = min(max(column - 1, len(text) - len(text.lstrip())), len(text))
        word = _WORD.match(text, start)
        end = end_column - 1 if end_column > column else word.end() if word else start + 1

        first = max(0, start - _LONGEST_LINE // 2) if len(text) > _LONGEST_LINE else 0
        last = first + _LONGEST_LINE
        before = ("..." if first else "") + text[first:start]
        marked = text[start : min(end, last)]
        shown = before + text[start:last] + ("..." if last < len(text) else "")
        indent = cell_len(_spaced(before))
        return _spaced(shown), " " * indent + "^" * max(1, cell_len(_spaced(marked)))

    def _lines_of(self, path: str) -> list[bytes]:
        if path not in self._lines:
            file = Path(path)
            try:
                self._lines[path] = file.read_bytes().splitlines() if file.is_file() else []
            except OSError:
                self._lines[path] = []
        return self._lines[path]


def _spaced(text: str) -> str:
    return text.replace("\t", "    ")
