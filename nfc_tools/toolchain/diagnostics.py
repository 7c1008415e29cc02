"""Turning what nvcc, its back ends and the host compiler print into findings."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from nfc_tools.project.text import Lines, Unreadable, decode, read_source
from nfc_tools.report.finding import Finding, Note, Severity
from nfc_tools.toolchain.demangle import definition_place, demangle_all

# nvcc's front end: a.cu(6): warning #177-D: variable "u" was declared but never referenced
FRONT_END = re.compile(
    r"(?P<path>\S.*?)\((?P<line>\d+)\): (?P<kind>(?:catastrophic )?error|warning|Error|Warning)"
    r"(?: #(?P<number>\d+)(?:-D)?)?: (?P<message>.*)"
)
# gcc and clang: a.cpp:3:5: error: 'x' was not declared in this scope
_HOST = re.compile(
    r"(?P<path>\S.*?):(?P<line>\d+):(?:(?P<column>\d+):)? +"
    r"(?:(?P<kind>(?:fatal )?error|warning|Error|note): |(?=required from))(?P<message>.*)"
)
# ptxas error   : Entry function '_Z1kPf' uses too much shared data
_BACK_END = re.compile(
    r"(?:ptxas|nvlink) (?:(?P<path>.*), line (?P<line>\d+); )?"
    r"(?P<kind>error|fatal|warning) *: (?P<message>.*)"
)
_INSTANTIATION = re.compile(r'(instantiation of .*) at line (\d+)(?: of "?(.*?)"?)?$')
_INCLUDED_FROM = re.compile(r"(?:In file included| +) from (.*?):(\d+)(?::\d+)?[,:]$")
_NEW_SCOPE = re.compile(r"\D: (In .*|At global scope|At top level):$")
_MISSING_HEADER = re.compile(r"(.*): No such file or directory|'(.*)' file not found")
_INCLUDED = "included from here"
_MOST_NOTES = 4


class Diagnostics:
    """Reads the log of one compile of `source`, which ran in `folder` and wrote to `scratch`."""

    def __init__(self, source: Path, folder: Path, scratch: Path) -> None:
        self._scratch = str(scratch)
        self._source = str(source)
        self._folder = folder
        self._contents: dict[str, bytes] = {}

    def parse(self, log: str) -> list[Finding]:
        findings: list[Finding] = []
        # gcc says how it came to a place before it says what is wrong there.
        # It gives a template's instantiation once, however many errors that has.
        inclusion: list[Note] = []
        instantiation: list[Note] = []
        for head, body in _paragraphs(log):
            if found := FRONT_END.match(head):
                findings.append(self._front_end(found, body))
            elif found := _BACK_END.match(head):
                if "aborted due to errors" not in head:
                    findings.append(self._back_end(found))
            elif _INCLUDED_FROM.match(head):
                steps = filter(None, map(_INCLUDED_FROM.match, (head, *body)))
                inclusion = [self._note(step[1], step[2], _INCLUDED) for step in steps]
            elif _NEW_SCOPE.search(head):
                instantiation = []
            elif found := _HOST.match(head):
                note = self._note(found["path"], found["line"], found["message"], found["column"])
                if found["kind"] is None:
                    instantiation.append(note)
                elif found["kind"] != "note":
                    findings.append(_host_finding(found["kind"], note, instantiation or inclusion))
                    inclusion = []
                elif findings:
                    findings[-1] = replace(findings[-1], notes=(*findings[-1].notes, note))
                    inclusion = []
        return list(dict.fromkeys(map(self._traced, findings)))

    def _traced(self, finding: Finding) -> Finding:
        """Points at the project's own code, and names the source that was being compiled."""
        notes = [note for note in finding.notes if not note.path.startswith(self._scratch)]
        # Generated files are gone when the finding is read, and "<command-line>" is no file.
        if finding.path.startswith((self._scratch, f"{self._folder}/<")):
            finding = replace(finding, path=self._source, line=1, column=1)
        if self._source not in (finding.path, *(note.path for note in notes)):
            notes.append(Note(self._source, 1, 1, "while compiling this file"))
        own = [note for note in notes if self._is_own(note.path)]
        if not self._is_own(finding.path):
            # A use of the library says more than the line that includes it.
            use = next((note for note in own if note.message != _INCLUDED), own[0])
            own.remove(use)
            notes = [Note(*finding.place, "the compiler reports it here"), *own]
            finding = replace(finding, path=use.path, line=use.line, column=use.column)
        # Of a long chain, the ends say most.
        return replace(finding, notes=(*notes[:-1][: _MOST_NOTES - 1], *notes[-1:]))

    def _is_own(self, path: str) -> bool:
        is_inside = path.startswith(f"{self._folder}/") and "-packages/" not in path
        return is_inside or path == self._source

    def _front_end(self, found: re.Match[str], body: list[str]) -> Finding:
        path, line = self._absolute(found["path"]), max(int(found["line"]), 1)
        column, detail, notes = 1, [], []
        for index, text in enumerate(body):
            following = body[index + 1] if index + 1 < len(body) else ""
            if following.strip() == "^":
                column = _column_in(self._line(path, line), text, following.index("^"))
            elif step := _INSTANTIATION.search(text):
                notes.append(self._note(step[3] or path, step[2], f"in the {step[1]}"))
            elif text.strip() not in ("", "^", "detected during:"):
                detail.append(text.strip())
        severity = _severity(found["kind"])
        rule = f"nvcc-{found['number']}" if found["number"] else f"compile-{severity}"
        message = demangle_all(found["message"])
        finding = Finding(path, line, column, rule, severity, message, notes=tuple(notes))
        return replace(finding, detail="\n".join(detail[: _MOST_NOTES * 2]))

    def _back_end(self, found: re.Match[str]) -> Finding:
        """ptxas knows no source lines, so this points at the function that it names, if any."""
        line, column = 1, 1
        if symbol := re.search(r"(?:function|entry) '(\w+)", found["message"]):
            _, line, column = definition_place(symbol[1], [Path(self._source)])
        severity = _severity(found["kind"])
        message = f"ptxas: {demangle_all(found['message'])}"
        ptx = self._line(self._absolute(found["path"]), int(found["line"])) if found["line"] else ""
        detail = f"in the PTX: {ptx.strip()}" if ptx else ""
        rule = f"compile-{severity}"
        return Finding(self._source, line, column, rule, severity, message, detail=detail)

    def _note(self, name: str, line: str, message: str, byte_column: str | None = None) -> Note:
        path, number = self._absolute(name), max(int(line), 1)
        column = Lines(self._content(path)).column(number, int(byte_column or 1))
        return Note(path, number, column, message.strip())

    def _absolute(self, name: str) -> str:
        path = self._folder / name
        return os.path.join(os.path.realpath(path.parent), path.name)

    def _line(self, path: str, number: int) -> str:
        lines = self._content(path).splitlines()
        return decode(lines[number - 1]).removeprefix("\ufeff") if number <= len(lines) else ""

    def _content(self, path: str) -> bytes:
        if path not in self._contents:
            try:
                self._contents[path] = read_source(Path(path))
            except Unreadable:
                self._contents[path] = b""
        return self._contents[path]


def missing_header(finding: Finding) -> str | None:
    """The header that a finding says was not found, if that is what it says."""
    found = _MISSING_HEADER.fullmatch(finding.message)
    return found[1] or found[2] if found else None


def _paragraphs(log: str) -> Iterator[tuple[str, list[str]]]:
    """Each line that starts at the margin, with the indented lines that follow it."""
    for paragraph in re.split(r"\n(?=[^ \t\n])", log):
        head, *body = paragraph.split("\n")
        yield head, body


def _severity(kind: str) -> Severity:
    return "warning" if kind.lower() == "warning" else "error"


def _host_finding(kind: str, at: Note, context: list[Note]) -> Finding:
    severity = _severity(kind)
    flagged = re.fullmatch(r"(.*) \[-(?:Werror,-)?(W[\w=+#-]+)\]", at.message)
    message, rule = flagged.groups() if flagged else (at.message, f"compile-{severity}")
    return Finding(at.path, at.line, at.column, rule, severity, message, notes=tuple(context))


def _column_in(source_line: str, shown_line: str, caret: int) -> int:
    """nvcc shows the line with its macros expanded. Find the caret's token in the real one."""
    token = re.match(r"\w+|\S", shown_line[caret:])
    if not token:
        return 1
    pattern = re.escape(token[0]) if not token[0].isidentifier() else rf"\b{token[0]}\b"
    shown = [found.start() for found in re.finditer(pattern, shown_line)]
    real = [found.start() for found in re.finditer(pattern, source_line)]
    if not real or caret not in shown:
        return 1
    return real[min(shown.index(caret), len(real) - 1)] + 1
