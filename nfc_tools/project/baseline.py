"""Findings that a project has agreed to live with, so that only new ones fail.

An entry knows a finding by its file, its rule and the words of the code at it, and not by its line.
So it survives moved lines and reformatting, and lapses when that code is edited.
"""

import json
import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import msgspec

from nfc_tools.errors import NfcError
from nfc_tools.project.text import Lines, Unreadable, decode, read_source
from nfc_tools.project.writes import write_atomically
from nfc_tools.report.finding import Finding
from nfc_tools.report.result import in_order

FILE_NAME = "nfc-baseline.json"

_VERSION = 1
_MOST_WORDS = 8
_LOOKED_AT = 4096
_WORD = re.compile(r"\w+")
_NOT_CODE = re.compile(
    r"""//[^\r\n]*|/\*.*?(?:\*/|\Z)|(?<!include )"(?:[^"\\\n]|\\.)*"|'(?:[^'\\]|\\.)'""", re.DOTALL
)


class Entry(msgspec.Struct, frozen=True, order=True):
    # Relative to the root. For compile, the source that fails, wherever its error lies.
    path: str
    stage: str
    rule: str
    code: str


class _Counted(Entry, frozen=True):
    count: int


class Baseline:
    def __init__(self, root: Path) -> None:
        self.file = root / FILE_NAME
        self.entries = _load(self.file) if self.file.exists() else Counter[Entry]()
        self._root = root
        self._contents: dict[str, tuple[bytes, Lines]] = {}

    def unknown(
        self, stage: str, findings: list[Finding], owner: Path | None = None
    ) -> list[Finding]:
        """The findings that the baseline does not cover."""
        if not self.entries:
            return findings
        seen = Counter[Entry]()
        new = []
        for finding in in_order(findings):
            entry = self._entry(stage, finding, owner)
            seen[entry] += 1
            if seen[entry] > self.entries[entry]:
                new.append(finding)
        return new

    def describe(
        self, stage: str, findings: list[Finding], owner: Path | None = None
    ) -> Counter[Entry]:
        return Counter(self._entry(stage, finding, owner) for finding in in_order(findings))

    def replace(self, stage: str, checked: Iterable[Path], found: Counter[Entry]) -> None:
        """Put `found` in place of a stage's entries for `checked` files and deleted ones."""
        paths = {os.path.relpath(path, self._root) for path in checked}
        for entry in list(self.entries):
            if entry.stage == stage and (
                entry.path in paths or not (self._root / entry.path).exists()
            ):
                del self.entries[entry]
        self.entries |= found

    def save(self) -> None:
        # One entry a line, sorted, so that a review reads well and branches merge.
        rows = ",\n".join(
            "    " + json.dumps({**msgspec.structs.asdict(entry), "count": count})
            for entry, count in sorted(self.entries.items())
        )
        text = f'{{\n  "version": {_VERSION},\n  "findings": [\n{rows}\n  ]\n}}\n'
        write_atomically(self.file.resolve(), text.encode())

    def _entry(self, stage: str, finding: Finding, owner: Path | None) -> Entry:
        path = os.path.relpath(owner or finding.path, self._root)
        return Entry(path, stage, finding.rule, self._code(finding))

    def _code(self, finding: Finding) -> str:
        # A Python formatter changes quotes and brackets, but ruff's message names what it found.
        if finding.path.endswith((".py", ".pyi")):
            return re.sub(r"\b\d+\b", "N", finding.message)
        code, lines = self._read(finding.path)
        start = lines.starts[min(finding.line, len(lines.starts)) - 1]
        before = decode(code[max(start - _LOOKED_AT, 0) : start])
        after = decode(code[start : start + finding.column * 4 + _LOOKED_AT])
        if after.lstrip().startswith("#"):
            return " ".join(_WORD.findall(after.splitlines()[0])[:_MOST_WORDS])
        before, after = before + after[: finding.column - 1], after[finding.column - 1 :]
        # The statement's start tells one `__syncthreads()` from another, so it reaches back over
        # an opening brace to the condition.
        lead = re.split(r"[;}]|^\s*#.*", before, flags=re.MULTILINE)[-1]
        rest = re.split(r"[;{}]", after, maxsplit=1)[0]
        return " ".join(_WORD.findall(lead)[-_MOST_WORDS:] + _WORD.findall(rest)[:_MOST_WORDS])

    def _read(self, path: str) -> tuple[bytes, Lines]:
        """The file with its comments and strings blanked: a formatter may reflow or split those."""
        if path not in self._contents:
            try:
                content = read_source(Path(path))
            except Unreadable:
                content = b""
            code = _NOT_CODE.sub(_blanked, decode(content).removeprefix("\ufeff")).encode(
                errors="replace"
            )
            self._contents[path] = code, Lines(code)
        return self._contents[path]


def _blanked(found: re.Match[str]) -> str:
    return re.sub(r"[^\r\n]", " ", found[0])


def _load(file: Path) -> Counter[Entry]:
    try:
        document = json.loads(file.read_bytes())
        if document["version"] != _VERSION:
            raise NfcError(
                f"{file} has format version {document['version']}; upgrade nfc to read it"
            )
        rows = msgspec.convert(document["findings"], list[_Counted])
    except (ValueError, LookupError, TypeError, msgspec.ValidationError) as error:
        raise NfcError(
            f"{file} is damaged ({error}); mend it, or delete it and run `nfc baseline`"
        ) from None
    entries = Counter[Entry]()
    for row in rows:
        entries[Entry(row.path, row.stage, row.rule, row.code)] += row.count
    return entries
