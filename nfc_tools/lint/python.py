"""Python files, checked by ruff under the project's own ruff settings if it has any."""

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

import msgspec

from nfc_tools.errors import NfcError
from nfc_tools.project.text import Unreadable, read_source
from nfc_tools.project.writes import NotWritten, replace_source
from nfc_tools.report.finding import Finding
from nfc_tools.report.result import Remark, StageResult
from nfc_tools.toolchain import process
from nfc_tools.toolchain.parallel import in_threads

# Keeps a command line well below the system's limit.
_FILES_A_CALL = 1000
_UNREADABLE, _UNUSED_IMPORT = "E902", "F401"
# ruff takes the user's settings for a file that has none above it. These stand in for them, so
# that results are also the same on every machine.
_USER_SETTINGS = str(Path(__file__).with_name("ruff_defaults"))
# The project's ruff settings must not make a check write, or a fix unsafe.
_CHECK = (
    "check",
    "--no-cache",
    "--force-exclude",
    "--no-unsafe-fixes",
    "--no-fix-only",
    "--exit-zero",
)


class _Position(msgspec.Struct):
    row: int
    column: int


class _Fix(msgspec.Struct):
    applicability: str
    message: str | None = None


class _Diagnostic(msgspec.Struct):
    filename: str
    code: str | None
    message: str
    location: _Position
    end_location: _Position
    fix: _Fix | None = None


def check(
    paths: Sequence[Path], options: list[str], result: StageResult, *, fix: bool, jobs: int
) -> int:
    """Adds to `result`, and returns how many findings were fixed."""
    readable = []
    for path in paths:
        try:
            read_source(path)
            readable.append(path)
        except Unreadable as error:
            result.problems.append(Remark(str(path), str(error)))
    found = _diagnostics(readable, options)
    before = len(found)
    fixable = {each.filename for each in found if each.fix and each.fix.applicability == "safe"}
    if fix and fixable:
        kept = {each.filename: [f"--unfixable={each.code}"] for each in found if _may_load(each)}
        failures = in_threads(
            lambda name: _fix(Path(name), options + kept.get(name, [])), sorted(fixable), jobs=jobs
        )
        result.problems += filter(None, failures)
        found = _diagnostics(readable, options)
    unread = [each for each in found if each.code == _UNREADABLE]
    result.problems += [
        Remark(each.filename, f"ruff cannot read it: {each.message}") for each in unread
    ]
    result.findings += [_finding(each) for each in found if each.code != _UNREADABLE]
    result.files += len(readable) - len(unread)
    return max(before - len(found), 0)


def _diagnostics(paths: Sequence[Path], options: list[str]) -> list[_Diagnostic]:
    found = []
    for start in range(0, len(paths), _FILES_A_CALL):
        batch = paths[start : start + _FILES_A_CALL]
        output = _ruff("--no-fix", "--output-format=json", *options, "--", *batch)
        found += msgspec.json.decode(output or b"[]", type=list[_Diagnostic])
    return found


def _may_load(diagnostic: _Diagnostic) -> bool:
    """`import torch` and `from . import _C` load libraries and register operators, used or not."""
    if diagnostic.code != _UNUSED_IMPORT:
        return False
    module = diagnostic.message.split("`")[1]
    # ruff underlines the name that is bound, which only in a plain `import` is the whole module's.
    is_plain = diagnostic.end_location.column - diagnostic.location.column == len(module)
    return module.split(".")[0] not in sys.stdlib_module_names and (is_plain or "._" in module)


def _fix(path: Path, options: list[str]) -> Remark | None:
    """Through standard input, so that the write is nfc's own safe one."""
    try:
        old = read_source(path)
        new = _ruff("--fix", "--quiet", *options, f"--stdin-filename={path}", "-", stdin=old)
        if new != old:
            replace_source(path, old, new)
    except (Unreadable, NotWritten) as error:
        return Remark(str(path), str(error))
    return None


def _ruff(*arguments: str | Path, stdin: bytes = b"") -> bytes:
    from ruff import find_ruff_bin

    env = {**os.environ, "XDG_CONFIG_HOME": _USER_SETTINGS}
    done = process.run([find_ruff_bin(), *_CHECK, *arguments], stdin=stdin, env=env)
    if done.returncode:
        raise NfcError(re.sub(r"\s+", " ", done.stderr.decode(errors="replace")).strip())
    return done.stdout


def _finding(diagnostic: _Diagnostic) -> Finding:
    start, end = diagnostic.location, diagnostic.end_location
    is_syntax = diagnostic.code in (None, "invalid-syntax")
    return Finding(
        diagnostic.filename,
        start.row,
        start.column,
        "syntax-error" if is_syntax else str(diagnostic.code),
        "error" if is_syntax else "warning",
        diagnostic.message,
        help=(diagnostic.fix and diagnostic.fix.message) or "",
        end_column=end.column if end.row == start.row else 0,
    )
