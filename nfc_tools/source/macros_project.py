"""The macros of the work tree, worked out when a proof first asks."""

import threading
from collections.abc import Mapping
from pathlib import Path

import msgspec

from nfc_tools.project.cache import digest
from nfc_tools.project.project import Project
from nfc_tools.source.macros import Macros, MacroTable, MacroViews


class WorkTreeMacros:
    def __init__(self, project: Project, known: Mapping[Path, bytes]) -> None:
        """`known` holds files that are read already, or that differ from what is on disk."""
        self._project, self._known = project, known
        self._table: tuple[MacroViews, str] | None = None
        self._lock = threading.Lock()

    def digest(self) -> str:
        return self._loaded()[1]

    def seen_by(self, path: Path) -> Macros:
        return self._loaded()[0].seen_by(path)

    def _loaded(self) -> tuple[MacroViews, str]:
        with self._lock:
            if self._table is None:
                from nfc_tools.source.macros_cache import encoded_table

                encoded = encoded_table(self._project, self._known)
                table = msgspec.msgpack.decode(encoded, type=MacroTable)
                self._table = MacroViews(table), digest(encoded)
            return self._table
