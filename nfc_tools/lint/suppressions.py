"""`// nfc: ignore[rule, ...]` for a statement, and `// nfc: ignore-file[rule, ...]`."""

import re
from collections import defaultdict

from msgspec import Struct

from nfc_tools.lint.rule import Edit
from nfc_tools.project.text import Lines
from nfc_tools.report.finding import Finding
from nfc_tools.source.lexical import comments, without_comments

_DIRECTIVE = re.compile(rb"nfc:\s*ignore(-file)?\[([^\]\r\n]*)\]")
_MAX_STATEMENT = 10_000
_STATEMENT = re.compile(rb"\s*(?:#.*|(?:[^;{}()]|\((?:[^(){}]|\([^(){}]*\))*\)|[()])*+)")


class Suppression(Struct, frozen=True):
    line: int
    column: int
    rules: tuple[str, ...]
    # The first and last line that it applies to, or None for the whole file.
    covers: tuple[int, int] | None
    # Takes the comment out, if it says nothing else.
    removal: Edit | None


class Suppressions:
    """Those of one file."""

    def __init__(self, suppressions: list[Suppression]) -> None:
        # Line 0 stands for the whole file.
        self._by_line: dict[int, list[Suppression]] = defaultdict(list)
        for each in suppressions:
            first, last = each.covers or (0, 0)
            for line in range(first, last + 1):
                self._by_line[line].append(each)

    def of(self, finding: Finding, path: str) -> list[Suppression]:
        """Those that silence a finding. One with two places, such as a race, heeds either."""
        lines = [note.line for note in finding.notes if note.path == path]
        lines += [0, finding.line] if finding.path == path else []
        near = (each for line in lines for each in self._by_line.get(line, ()))
        return [each for each in near if finding.rule in each.rules]


def suppressions_in(content: bytes) -> list[Suppression]:
    if not _DIRECTIVE.search(content):
        return []
    lines, code = Lines(content), without_comments(content)
    found = []
    for start, end in comments(content):
        for directive in _DIRECTIVE.finditer(content, start, end):
            line, column = lines.position(directive.start())
            line_start = lines.starts[lines.position(start)[0] - 1]
            before = code[line_start:start].removeprefix(b"\xef\xbb\xbf")
            if before.strip():
                # A formatter may have broken the statement that the comment trails.
                reach = max(start - _MAX_STATEMENT, 0)
                head = code[reach:start].rstrip(b" \t;{")
                opening = max(map(head.rfind, (b";", b"{", b"}"))) + 1
                first = min(reach + len(head) - len(head[opening:].lstrip()), start)
                covers = lines.position(first)[0], line
            else:
                statement = _STATEMENT.match(code, end)
                covers = line, lines.position(statement.end() if statement else end)[0]
            rules = tuple(filter(None, re.split(r"[,\s]+", directive[2].decode(errors="replace"))))
            is_bare = content[start:end].strip(b"/* \t") == directive[0]
            removal = _removal(content, line_start, start, end) if is_bare else None
            found.append(
                Suppression(line, column, rules, None if directive[1] else covers, removal)
            )
    return found


def _removal(content: bytes, line_start: int, start: int, end: int) -> Edit | None:
    line_end = re.compile(rb"[ \t]*(\r\n?|\n|\Z)").match(content, end)
    if line_end is None:
        return None
    before = content[line_start:start].rstrip()
    if before:
        return Edit(line_start + len(before), line_end.start(1), "")
    return Edit(line_start, line_end.end(), "")
