"""The C++ of the revisions under review: its files, its macros and its tokens, each read once."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from pathlib import Path

from nfc_tools.errors import NfcError
from nfc_tools.project.files import SourceFile, classify
from nfc_tools.project.project import Project
from nfc_tools.project.revisions import Entry, Revision, Store
from nfc_tools.project.settings import Settings
from nfc_tools.source.macros import Macros, MacroTable, MacroViews, label
from nfc_tools.source.macros_scan import MacroScan
from nfc_tools.source.tokens import Tokens, lexed
from nfc_tools.verify.comparisons import Comparison


class Sources:
    """Macros come from every version of every file at once, which only makes a proof stricter."""

    def __init__(
        self,
        project: Project,
        store: Store,
        comparisons: Sequence[Comparison],
        *,
        own_settings: bool = True,
    ) -> None:
        """Without `own_settings`, every side is built with those of `project`."""
        self.project = project
        self.store = store
        self._comparisons = comparisons
        self._included_names: set[str] = set()
        self._tokens: dict[Entry, Tokens] = {}
        self._own_settings = cache(self._read_settings if own_settings else lambda _: None)

    def settings(self, comparison: Comparison, side: Revision) -> Settings:
        """Each side has its own. History from before the project had any borrows today's."""
        if (
            self._own_settings(comparison.old) is None
            and self._own_settings(comparison.new) is None
        ):
            return self.project.settings
        return self._own_settings(side) or Settings()

    def classify(self, path: str, settings: Settings) -> SourceFile | None:
        """A file of any name counts as a header if one of that name is included."""
        file = self.store.top / path
        known = classify(file, settings, self.project.root)
        if known is None and self.is_included(path):
            return SourceFile(file, "c++", is_header=True)
        return known

    def is_included(self, path: str) -> bool:
        _ = self.scan
        return os.path.basename(path) in self._included_names

    def cpp_paths(self, revision: Revision) -> list[str]:
        _ = self.scan
        return [path for path in revision.files if self._is_cpp(path) or self.is_included(path)]

    def macros(self, path: str) -> Macros:
        return self._views.seen_by(path)

    def tokens(self, entry: Entry) -> Tokens:
        self.lex([entry])
        return self._tokens[entry]

    def lex(self, entries: Iterable[Entry]) -> None:
        """Asking for many at once is quicker."""
        wanted = [each for each in dict.fromkeys(entries) if each not in self._tokens]
        contents = [self.store.read(each.id) for each in wanted]
        self._tokens.update(zip(wanted, lexed(contents), strict=True))

    @cached_property
    def _views(self) -> MacroViews:
        return MacroViews(self.table)

    @cached_property
    def table(self) -> MacroTable:
        return self.scan.table()

    @cached_property
    def scan(self) -> MacroScan:
        versions = self._versions()
        by_name = defaultdict(list)
        for version in versions:
            by_name[version[0].rpartition("/")[2]].append(version)
        scan = MacroScan()
        batch = [version for version in versions if self._is_cpp(version[0])]
        seen = set(batch)
        while batch:
            self.store.load(entry.id for _, entry in batch)
            for path, entry in batch:
                names = scan.add(label(path), self.store.read(entry.id))
                # A script named `version` or `random` is not the standard header of that name.
                own = (name for name in names if "." in name or "/" in name)
                self._included_names.update(name.rpartition("/")[2] for name in own)
            included = (each for name in self._included_names for each in by_name[name])
            batch = sorted(set(included) - seen, key=repr)
            seen.update(batch)
        return scan

    def _versions(self) -> list[tuple[str, Entry]]:
        versions: dict[tuple[str, Entry], None] = {}
        derived = {id(comparison.new) for comparison in self._comparisons}
        for comparison in self._comparisons:
            if id(comparison.old) not in derived:
                versions.update(dict.fromkeys(comparison.old.files.items()))
            versions.update(
                {(each.path, each.new): None for each in comparison.changes if each.new}
            )
        return [version for version in versions if version[1].is_file]

    def _is_cpp(self, path: str) -> bool:
        return self.project.is_cpp(f"{self.store.top}/{path}")

    def _read_settings(self, revision: Revision) -> Settings | None:
        try:
            return revision.settings(self.project.root)
        except NfcError as error:
            raise NfcError(f"the settings of a revision cannot be used: {error}") from None

    def absolute(self, path: str) -> str:
        return str(Path(self.store.top, path))
