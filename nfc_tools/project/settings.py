"""Reading `nfc.toml`, or `[tool.nfc]` of `pyproject.toml`."""

import re
from pathlib import Path
from typing import Any, Literal

import msgspec

from nfc_tools.errors import NfcError
from nfc_tools.project.sections.build import BuildOptions, Configuration, Override
from nfc_tools.project.sections.compile import CompileSettings
from nfc_tools.project.sections.format import FormatSettings
from nfc_tools.project.sections.lint import LintSettings
from nfc_tools.project.sections.test import TestSettings
from nfc_tools.project.sections.verify import VerifySettings

Language = Literal["cuda", "c++", "c", "python"]

# In order of precedence within one folder.
SETTINGS_FILES = ("nfc.toml", "pyproject.toml")


class Settings(BuildOptions, frozen=True, kw_only=True):
    exclude: tuple[str, ...] = ()
    # From a pattern to the language of the files that match it, whatever their extension.
    languages: dict[str, Language] = msgspec.field(default_factory=dict)
    nvcc: str = ""
    host_compiler: str = ""
    # A path, or false to read none. By default the usual places are tried.
    compile_commands: str | bool = True
    overrides: tuple[Override, ...] = ()
    # Ways to build the same files, such as one for each precision. Each is checked.
    configurations: dict[str, Configuration] = msgspec.field(default_factory=dict)
    format: FormatSettings = FormatSettings()
    lint: LintSettings = LintSettings()
    compile: CompileSettings = CompileSettings()
    test: TestSettings = TestSettings()
    verify: VerifySettings = VerifySettings()


def find_settings(start: Path) -> tuple[Path, Settings]:
    """The project's root and settings, looking up from `start` as far as the repository's top."""
    for folder in (start, *start.parents):
        for name in SETTINGS_FILES:
            file = folder / name
            if file.is_file() and (settings := parse_settings(file, file.read_bytes())) is not None:
                return folder, settings
        if (folder / ".git").exists():
            return folder, Settings()
    return start, Settings()


def parse_settings(file: Path, content: bytes) -> Settings | None:
    """The settings in `content`, or None for a pyproject.toml that has none."""
    import tomllib

    try:
        table: Any = tomllib.loads(content.decode("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise NfcError(f"{file} is not valid TOML: {error}") from None
    if file.name == "pyproject.toml":
        tools = table.get("tool")
        if not isinstance(tools, dict) or "nfc" not in tools:
            return None
        table = tools["nfc"]
    try:
        return msgspec.convert(table, Settings)
    except msgspec.ValidationError as error:
        raise NfcError(f"{file}: {_explain(str(error))}") from None


def _explain(complaint: str) -> str:
    from difflib import get_close_matches

    problem, _, place = complaint.partition(" - at `$.")
    place = place.removesuffix("`")
    unknown = re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL)
    if not unknown:
        return f"bad setting `{place}`: {problem}" if place else f"bad settings: {problem}"
    name = f"{place}.{unknown[1]}" if place else unknown[1]
    known = _setting_names(msgspec.inspect.type_info(Settings))
    guesses = get_close_matches(re.sub(r"\[.*?\]", "", name), known, n=1, cutoff=0.5)
    return f"unknown setting `{name}`" + (f"; did you mean `{guesses[0]}`?" if guesses else "")


def _setting_names(kind: msgspec.inspect.Type, prefix: str = "") -> list[str]:
    if isinstance(kind, msgspec.inspect.VarTupleType):
        return _setting_names(kind.item_type, prefix)
    if isinstance(kind, msgspec.inspect.DictType):
        return _setting_names(kind.value_type, prefix)
    if not isinstance(kind, msgspec.inspect.StructType):
        return []
    names = []
    for field in kind.fields:
        name = prefix + field.encode_name
        names += [name, *_setting_names(field.type, f"{name}.")]
    return names
