"""Which clang-format style applies to a file, and which files clang-format is told to ignore."""

import os
import re
from collections.abc import Sequence
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path

from msgspec import Struct

from nfc_tools.errors import NfcError
from nfc_tools.project.cache import digest
from nfc_tools.project.files import SourceFile
from nfc_tools.project.project import Project
from nfc_tools.toolchain import process
from nfc_tools.toolchain.compilers import program_of_setting, program_sample

_STYLE_FILES = (".clang-format", "_clang-format")
_IGNORE_FILES = (".clang-format-ignore",)
_NAMES_A_CALL = 500

SHIPPED = {
    "BasedOnStyle": "LLVM",
    "ColumnLimit": "100",
    "BreakTemplateDeclarations": "Yes",
    "AttributeMacros": "[__host__, __device__, __global__, __shared__, __constant__, __managed__,"
    " __forceinline__, __noinline__, __grid_constant__]",
}
# Every option that moves, adds, removes or respells code.
CODE_STAYS = {
    "SortIncludes": "false",
    "SortUsingDeclarations": "false",
    "QualifierAlignment": "Leave",
    "InsertBraces": "false",
    "RemoveBracesLLVM": "false",
    "RemoveParentheses": "Leave",
    "RemoveSemicolon": "false",
    "InsertTrailingCommas": "None",
    "EnumTrailingComma": "Leave",
    "IntegerLiteralSeparator": "{Binary: 0, Decimal: 0, Hex: 0}",
    "NumericLiteralCase": "{ExponentLetter: Leave, HexDigit: Leave, Prefix: Leave, Suffix: Leave}",
}
_OBJECTIVE_C = re.compile(rb"^(?:@(?:interface|protocol|class)\b|// clang-format Language:)", re.M)


class ClangStyle(Struct, frozen=True):
    # The folder of the nearest style file, or "" for the shipped style.
    folder: str
    # The extension that tells clang-format the language.
    suffix: str
    program: str
    # Options of ours that the program is too old to know.
    unknown_options: frozenset[str]

    def arguments(self, *, moves_code: Path | None = None, **options: str) -> list[str]:
        """`moves_code` names the file for which to leave those options as the style has them."""
        base = {"BasedOnStyle": "InheritParentConfig"} if self.folder else SHIPPED
        # Line ends are put back afterwards, as the file had them.
        options = {**base, **({} if moves_code else CODE_STAYS), "LineEnding": "LF", **options}
        style = ", ".join(
            f"{name}: {value}"
            for name, value in options.items()
            if name not in self.unknown_options
        )
        # A name that no file has, since clang-format would skip a file that it is told to ignore.
        name = os.path.join(self.folder or "/", f".nfc-input{self.suffix}")
        # Sorting puts a source's own header first, so it needs the real name.
        name = str(moves_code or name)
        return [self.program, f"--style={{{style}}}", f"--assume-filename={name}"]


class ClangStyles:
    """Looks at each folder once, so it shows the settings as they were when first asked about."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._nearest = cache(self._find_nearest)
        self.fingerprint = cache(_fingerprint)

    def of(self, file: SourceFile, content: bytes) -> ClangStyle:
        # Left to guess, clang-format parses a header twice, and can take inline assembly for
        # Objective-C.
        suffix = ".c" if file.language == "c" else ".cpp"
        if file.path.suffix == ".h" and _may_name_its_language(content):
            suffix = ".h"
        folder = self._nearest(os.path.dirname(file.path), _STYLE_FILES)
        return ClangStyle(folder, suffix, *self._program)

    def ignored(self, paths: Sequence[Path]) -> set[Path]:
        names = [str(path) for path in paths if self._nearest(os.path.dirname(path), _IGNORE_FILES)]
        found: set[Path] = set()
        for start in range(0, len(names), _NAMES_A_CALL):
            batch = names[start : start + _NAMES_A_CALL]
            listing = process.run([_pinned_program(), "--list-ignored", *batch]).stdout
            found.update(Path(os.fsdecode(line)) for line in listing.splitlines())
        return found

    @cached_property
    def _program(self) -> tuple[str, frozenset[str]]:
        if not self._project.settings.format.clang_format:
            return _pinned_program(), frozenset()
        path = program_of_setting(self._project, "format.clang-format")
        defaults = process.run([path, "--style=LLVM", "--dump-config"]).stdout.decode("latin-1")
        ours = {*SHIPPED, *CODE_STAYS, "LineEnding"} - {"BasedOnStyle"}
        return path, frozenset(each for each in ours if f"\n{each}:" not in defaults)

    def _find_nearest(self, folder: str, names: tuple[str, ...]) -> str:
        if any(os.path.isfile(os.path.join(folder, name)) for name in names):
            return folder
        parent = os.path.dirname(folder)
        return "" if parent == folder else self._nearest(parent, names)


def _may_name_its_language(content: bytes) -> bool:
    has_hint = b"@end" in content or b"clang-format Language:" in content
    return has_hint and _OBJECTIVE_C.search(content) is not None


def _fingerprint(style: ClangStyle) -> str:
    """Changes with any option in force, however it is inherited, and with the tool's version."""
    done = process.run([*style.arguments(), "--dump-config"])
    if done.returncode != 0:
        complaint = done.stderr.decode(errors="replace").strip()
        raise NfcError(f"clang-format cannot use the style file in {style.folder}:\n{complaint}")
    # A wrapper script can stay as it is while the program behind it changes, and the reverse.
    is_pinned = style.program == _pinned_program()
    version = b"" if is_pinned else process.run([style.program, "--version"]).stdout
    return digest(done.stdout, style.suffix, program_sample(style.program), version)


@cache
def _pinned_program() -> str:
    package = find_spec("clang_format")
    if package is None or not package.submodule_search_locations:
        raise NfcError("the clang-format package is missing; reinstall nfc-tools")
    return os.path.join(package.submodule_search_locations[0], "data", "bin", "clang-format")
