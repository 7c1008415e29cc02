"""From the paths on a command line to the files that the stages work on."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from nfc_tools.errors import NfcError
from nfc_tools.project.cache import digest
from nfc_tools.project.files import SourceFile, files_below
from nfc_tools.project.git import Changes
from nfc_tools.project.project import Project
from nfc_tools.project.sections.section import Section
from nfc_tools.report.result import Remark


class Selection(Struct):
    # The sources and headers that were asked for; with --since, only the changed ones.
    files: list[SourceFile]
    # The named files and folders that exist, absolute; by default, the working folder.
    paths: list[Path] = []
    # Set by --since.
    changes: Changes | None = None
    # The K and N of --shard.
    shard: tuple[int, int] = (1, 1)
    problems: list[Remark] = []
    skipped: list[Remark] = []

    def for_stage(self, project: Project, section: Section) -> list[SourceFile]:
        kept = [file for file in self.files if not project.matches(section.exclude, file.path)]
        return [file for file in kept if self.in_shard(project, file.path)]

    def in_shard(self, project: Project, path: Path) -> bool:
        """By name alone, so that machines agree, and a file stays with the cache that knows it."""
        index, shards = self.shard
        return (
            shards == 1
            or int(digest(os.path.relpath(path, project.root)), 16) % shards == index - 1
        )

    def affected(self, project: Project, among: Sequence[SourceFile]) -> list[SourceFile]:
        """The files of `among` that were selected, or that include something that was."""
        among = [file for file in among if self.in_shard(project, file.path)]
        chosen = {file.path for file in self.files}
        others = [file.path for file in among if file.path not in chosen]
        if others:
            touched = {file.path for file in self.files if file.language != "python"}
            # A file of any kind can be included, and so could one that is now gone.
            named = self.changes.paths if self.changes else self.paths
            touched |= {
                path
                for path in named
                if _is_within(path, self.paths) and self._may_be_included(project, path)
            }
            chosen.update(project.includes.includers(touched, others))
        return [file for file in among if file.path in chosen]

    @staticmethod
    def _may_be_included(project: Project, path: Path) -> bool:
        source = project.classify(path)
        return source.language != "python" if source else not path.is_dir()


def select(
    project: Project, paths: Sequence[Path], since: str | None = None, shard: str | None = None
) -> Selection:
    changes = Changes(project.root, since) if since is not None else None
    selection = Selection([], changes=changes, shard=_shard(shard or "1/1"))
    found: list[SourceFile] = []
    for given in paths or [Path()]:
        path = located(given)
        try:
            path.stat()
            found += _sources_at(project, path, selection.skipped)
        except OSError as error:
            selection.problems.append(Remark(str(error.filename or path), str(error.strerror)))
        else:
            selection.paths.append(path)

    # A symlink and its target are one file, which must not be written twice.
    links_last = sorted(found, key=lambda file: file.path.is_symlink())
    unique: dict[Path, SourceFile] = {}
    for file in links_last:
        unique.setdefault(file.path.resolve() if file.path.is_symlink() else file.path, file)
    selection.files = [
        file
        for real, file in sorted(unique.items(), key=lambda item: str(item[1].path))
        if selection.changes is None or not selection.changes.paths.isdisjoint((real, file.path))
    ]
    return selection


def located(path: Path) -> Path:
    """Absolute, with folders resolved; a symlinked file keeps its own name and place."""
    if os.path.isdir(path):
        return Path(os.path.realpath(path))
    return Path(os.path.realpath(path.parent), path.name)


def _shard(spelled: str) -> tuple[int, int]:
    parts = re.fullmatch(r"(\d+)/(\d+)", spelled)
    if not parts or not 1 <= int(parts[1]) <= int(parts[2]):
        raise NfcError(f"`{spelled}` is not a shard; write K/N with K from 1 to N, such as 2/4")
    return int(parts[1]), int(parts[2])


def _sources_at(project: Project, path: Path, skipped: list[Remark]) -> list[SourceFile]:
    if path == project.root:
        return _inside(project.root, project.sources, skipped)
    if path.is_dir():
        found = filter(None, map(project.classify, files_below(path)))
        kept = [file for file in found if not project.matches(project.settings.exclude, file.path)]
        return _inside(project.root if path.is_relative_to(project.root) else path, kept, skipped)
    # Hooks name files one by one, so a named file obeys the excludes too.
    if project.matches(project.settings.exclude, path):
        skipped.append(Remark(str(path), "excluded by the settings"))
    elif path.is_file() and (source := project.classify(path)):
        return [source]
    else:
        reason = "not a CUDA, C, C++ or Python file; the `languages` setting can make it one"
        skipped.append(Remark(str(path), reason))
    return []


def _inside(top: Path, files: list[SourceFile], skipped: list[Remark]) -> list[SourceFile]:
    """Without symlinks that lead out of `top`: nobody asked for those files to be rewritten."""
    kept = []
    for file in files:
        if file.path.is_symlink() and not file.path.resolve().is_relative_to(top):
            reason = "a link to a file outside the project; name it to have it checked"
            skipped.append(Remark(str(file.path), reason))
        else:
            kept.append(file)
    return kept


def _is_within(path: Path, tops: list[Path]) -> bool:
    return any(path.is_relative_to(top) for top in tops)
