"""Which file includes which, read from the text with no compiler.

Every `#include` counts, whatever condition it stands under, so the graph errs towards too much. A
header that the settings do not locate is looked for among the project's files.
"""

import os
import re
from collections.abc import Collection, Iterable
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from nfc_tools.project.cache import digest
from nfc_tools.project.portable import portable

if TYPE_CHECKING:
    from nfc_tools.project.project import Project

_GAP = rb"(?:[ \t]|\\\r?\n|/\*[^\n]*?\*/)*"
_INCLUDE = re.compile(
    rb"#" + _GAP + rb"include(?:_next)?\b" + _GAP + rb'(?:"([^"\r\n]+)"|<([^>\r\n]+)>|(\w))'
)


class Include(Struct, frozen=True):
    name: str
    is_quoted: bool


class Scan(Struct, frozen=True):
    digest: str
    includes: tuple[Include, ...]
    # Whether a macro names a header, which only a preprocessor could follow.
    has_computed_include: bool


class Reach(Struct, frozen=True):
    """What one file includes, directly or not."""

    # In the order first met, without the file itself.
    headers: tuple[Path, ...]
    # The folders that a parser needs, after those in the settings, to find all of `headers`.
    guessed_dirs: tuple[str, ...]
    # Names that lead to no file here: system headers, and those of frameworks.
    unresolved: tuple[str, ...]


class IncludeGraph:
    """Reads each file once, so it shows the files as they were when first asked about."""

    def __init__(self, project: "Project") -> None:
        self._project = project
        self._scans: dict[Path, Scan] = {}
        self._edges: dict[tuple[Path, tuple[str, ...]], Reach] = {}
        self._found: dict[tuple[str, str], Path | None] = {}
        self.reach = cache(self._reach)

    def _reach(self, path: Path) -> Reach:
        include_dirs = self._project.build_options(path).include_dirs
        headers: dict[Path, None] = {path: None}
        guessed: dict[str, None] = {}
        unresolved: dict[str, None] = {}
        queue = [path]
        for current in queue:
            direct = self._direct(current, include_dirs)
            queue += [header for header in direct.headers if header not in headers]
            headers |= dict.fromkeys(direct.headers)
            guessed |= dict.fromkeys(direct.guessed_dirs)
            unresolved |= dict.fromkeys(direct.unresolved)
        return Reach(tuple(queue[1:]), tuple(guessed), tuple(unresolved))

    def headers_digest(self, path: Path) -> str:
        """Changes when a header that `path` reaches is edited, removed, shadowed or first found."""
        reach = self.reach(path)
        contents = [(str(header), self.scan(header).digest) for header in reach.headers]
        return digest(
            portable((contents, reach.guessed_dirs, reach.unresolved), self._project.root)
        )

    def includers(self, changed: Collection[Path], among: Iterable[Path]) -> list[Path]:
        """The files of `among` that may include one of `changed`, which may have been deleted."""
        # By name, since the header that is meant depends on flags that may not be known here.
        names = {path.name for path in changed}
        names |= {each.name for each in self._links if each.resolve() in changed}
        is_hit: dict[Path, bool] = {}

        def hits(file: Path) -> bool:
            if file not in is_hit:
                scan = self.scan(file)
                is_hit[file] = scan.has_computed_include or any(
                    self._may_mean(file, include, changed)
                    for include in scan.includes
                    if os.path.basename(include.name) in names
                )
            return is_hit[file]

        if not changed:
            return []
        return [path for path in among if any(map(hits, (path, *self.reach(path).headers)))]

    def scan(self, path: Path) -> Scan:
        if path not in self._scans:
            try:
                content = path.read_bytes()
            except OSError:
                content = b""
            found = _INCLUDE.findall(content)
            includes = [
                Include(os.fsdecode(quoted or angled), bool(quoted))
                for quoted, angled, computed in found
                if not computed and b"\0" not in quoted + angled
            ]
            has_computed = any(
                match[3] and not content[: match.start()].rpartition(b"\n")[2].strip()
                for match in (_INCLUDE.finditer(content) if len(includes) < len(found) else ())
            )
            self._scans[path] = Scan(digest(content), tuple(includes), has_computed)
        return self._scans[path]

    def namesakes(self, name: str) -> list[str]:
        """The project's files whose last part is that of a header's name."""
        last = os.path.basename(name)
        found = filter(os.path.isfile, self._project.names_ending_in(last))
        # A script named `version` or `random` is not the standard header of that name.
        return [each for each in found if "." in last[1:] or self._project.classify(Path(each))]

    def _may_mean(self, file: Path, include: Include, changed: Collection[Path]) -> bool:
        beside = include.is_quoted and self._file_at(str(file.parent), include.name)
        return not beside or beside in changed or beside.resolve() in changed

    def _direct(self, path: Path, include_dirs: tuple[str, ...]) -> Reach:
        if (path, include_dirs) not in self._edges:
            headers, guessed, unresolved = [], [], []
            for include in self.scan(path).includes:
                folders = (str(path.parent), *include_dirs) if include.is_quoted else include_dirs
                header = next(filter(None, (self._file_at(f, include.name) for f in folders)), None)
                if header is None and (folder := self._guess_folder(path, include.name)):
                    guessed.append(folder)
                    header = self._file_at(folder, include.name)
                if header is None:
                    unresolved.append(include.name)
                else:
                    headers.append(header)
            unique = tuple(dict.fromkeys(headers))
            self._edges[path, include_dirs] = Reach(unique, tuple(guessed), tuple(unresolved))
        return self._edges[path, include_dirs]

    def _file_at(self, folder: str, name: str) -> Path | None:
        if (folder, name) not in self._found:
            path = os.path.join(folder, name)
            found = None
            if os.path.isfile(path):
                found = Path(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
            self._found[folder, name] = found
        return self._found[folder, name]

    def _guess_folder(self, includer: Path, name: str) -> str | None:
        """The folder, nearest to the includer, in which `name` is a file of the project."""
        tail = f"/{os.path.normpath(name)}"
        folders = [path.removesuffix(tail) for path in self.namesakes(name) if path.endswith(tail)]
        return max(
            folders,
            key=lambda folder: (len(os.path.commonpath((folder, includer))), -len(folder)),
            default=None,
        )

    @cached_property
    def _links(self) -> list[Path]:
        return list(map(Path, filter(os.path.islink, self._project.all_names)))
