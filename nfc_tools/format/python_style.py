"""Which of black's settings apply to a file. Black itself loads only when a file needs it."""

import os
import re
import tomllib
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from msgspec import Struct

from nfc_tools.errors import NfcError
from nfc_tools.project.cache import digest

_EXCLUDES = ("exclude", "extend-exclude", "force-exclude")


class PythonStyle(Struct, frozen=True):
    # The pyproject.toml that black would read, or "" if there is none.
    settings_file: str
    is_stub: bool


class PythonStyles:
    """Looks at each folder once, so it shows the settings as they were when first asked about."""

    def __init__(self) -> None:
        self._settings_file = cache(self._find_settings_file)
        self._document = cache(_read)
        self.fingerprint = cache(self._fingerprint)

    def of(self, path: Path) -> PythonStyle:
        return PythonStyle(self._settings_file(os.path.dirname(path)), path.suffix == ".pyi")

    def is_excluded(self, path: Path) -> bool:
        """Every exclude applies to a named file too, since hooks name files one by one."""
        file = self.of(path).settings_file
        table = {key.replace("_", "-"): value for key, value in self._table(file).items()}
        patterns = [str(table[key]) for key in _EXCLUDES if table.get(key)]
        if not patterns:
            return False
        name = "/" + os.path.relpath(path, os.path.dirname(file))
        # Black tries each folder on the way down, with a slash at its end.
        names = [name, *(name[: slash.end()] for slash in re.finditer("(?<=.)/", name))]
        try:
            compiled = [re.compile(each, re.VERBOSE if "\n" in each else 0) for each in patterns]
        except re.error as error:
            raise NfcError(
                f"{file}: an exclude of black is no regular expression: {error}"
            ) from None
        matches = (pattern.search(each) for pattern in compiled for each in names)
        return any(match and match[0] for match in matches)

    def _fingerprint(self, style: PythonStyle) -> str:
        project = self._document(style.settings_file).get("project")
        versions = project.get("requires-python") if isinstance(project, dict) else None
        return digest(self._table(style.settings_file), versions, style.is_stub, _black_version())

    def _table(self, file: str) -> dict[str, Any]:
        tools = self._document(file).get("tool")
        table = tools.get("black") if isinstance(tools, dict) else None
        return table if isinstance(table, dict) else {}

    def _find_settings_file(self, folder: str) -> str:
        file = os.path.join(folder, "pyproject.toml")
        exists = os.path.isfile(file)
        if exists and self._table(file):
            return file
        parent = os.path.dirname(folder)
        is_top = any(os.path.exists(os.path.join(folder, name)) for name in (".git", ".hg"))
        if is_top or parent == folder:
            return file if exists else ""
        return self._settings_file(parent)


def _read(file: str) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(file).read_text("utf-8-sig")) if file else {}
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise NfcError(f"{file} is not valid TOML: {error}") from None


@cache
def _black_version() -> str:
    """Without importing black or the metadata library, either of which outlasts a cached run."""
    import sys

    module = find_spec("_black_version")
    if module is None or module.origin is None:
        raise NfcError("the black package is missing; reinstall nfc-tools")
    # The proof parses with this interpreter, so its version counts too.
    return digest(Path(module.origin).read_bytes(), sys.version)
