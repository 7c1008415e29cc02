"""Choosing settings that force no style on a project, so a one-line edit stays a one-line diff."""

import re
from pathlib import Path

from msgspec import Struct

from nfc_tools.adopt.vendored import literal_pattern
from nfc_tools.format import stage as formatting
from nfc_tools.lint import stage as linting
from nfc_tools.project.files import SourceFile
from nfc_tools.project.project import Project
from nfc_tools.project.selection import Selection

# Enough files to tell whether a tree follows a style. If all follow it, the rest are checked too.
_SAMPLE = 20
_LARGE_FILE_BYTES = 100_000
# Python comes last, so that its patterns also hold in folders that are spared for C++.
_OTHER_FORMATTERS = {
    "C++ and CUDA": {"a clang-format hook of its own": r"id: *clang-format"},
    "Python": {
        "ruff format": r"ruff-format|\[tool\.ruff\.format\]|^\[format\]",
        "yapf": r"id: *yapf|\[(tool\.)?yapf\]|based_on_style",
        "autopep8": r"id: *autopep8|\[tool\.autopep8\]",
        "a black hook of its own": r"id: *black\b",
    },
}
_CLANG_STYLES = (".clang-format", "_clang-format")
_RUFF_SETTINGS = ("ruff.toml", ".ruff.toml")
_TOOL_SETTINGS = (
    *(".pre-commit-config.yaml", "pyproject.toml", "setup.cfg"),
    *(*_RUFF_SETTINGS, ".style.yapf"),
)


class StyleChoice(Struct):
    exclude: list[str] = []
    changed_lines_only: bool = False
    lint_exclude: list[str] = []
    reasons: list[str] = []


def choose_style(project: Project, files: list[SourceFile]) -> StyleChoice:
    choice = StyleChoice()
    declared = "\n".join(_text(project.root / name) for name in _TOOL_SETTINGS)
    styled_folders = {path.parent for path in project.all_files if path.name in _CLANG_STYLES}

    def has_style(file: SourceFile) -> bool:
        if file.language == "python":
            return "[tool.black]" in declared
        return not styled_folders.isdisjoint(file.path.parents)

    for language, others in _OTHER_FORMATTERS.items():
        own = [file for file in files if (file.language == "python") == (language == "Python")]
        other = next((name for name, sign in others.items() if re.search(sign, declared, re.M)), "")
        styled = [file for file in own if has_style(file) and not other]
        rest = [file for file in own if not has_style(file) or other]
        if not _is_formatted(project, styled):
            choice.changed_lines_only = True
            choice.reasons.append(
                f"Some {language} is out of style, so only changed lines are formatted."
            )
        if rest and (other or not _is_formatted(project, rest)):
            choice.exclude += _patterns(project, rest, styled_folders if styled else set())
            which = f"{language} outside the folders with a style" if styled else language
            why = f"uses {other}" if other else "declares no style for it"
            choice.reasons.append(f"{which} is not formatted, since the project {why}.")

    python = [file for file in files if file.language == "python"]
    uses_ruff = "ruff" in declared or any(path.name in _RUFF_SETTINGS for path in project.all_files)
    if not uses_ruff and linting.run(project, Selection(python)).findings:
        choice.lint_exclude = _patterns(project, python, set())
        choice.reasons.append("Python is not linted, since the project does not use ruff.")
    return choice


def _patterns(project: Project, files: list[SourceFile], spared: set[Path]) -> list[str]:
    """Patterns for every file of the kind of `files`, but for those in the `spared` folders."""
    usual = (".py",) if files[0].language == "python" else (".cu", ".cuh", ".cpp", ".h")
    suffixes = {*usual, *(file.path.suffix for file in files)} - {""}
    folders = sorted(str(folder.relative_to(project.root)) for folder in spared)
    return [
        *(f"*{each}" for each in sorted(suffixes)),
        *(f"!{literal_pattern(each)}/**" for each in folders),
    ]


def _is_formatted(project: Project, files: list[SourceFile]) -> bool:
    # A single huge file can take minutes, and the others nearly always settle the question.
    small = [file for file in files if file.path.stat().st_size < _LARGE_FILE_BYTES]
    sample = small[:: len(small) // _SAMPLE + 1]
    return all(
        formatting.run(project, Selection(batch), write=False).status in ("passed", "skipped")
        for batch in (sample, small, files)
    )


def _text(path: Path) -> str:
    return path.read_text(errors="replace") if path.is_file() else ""
