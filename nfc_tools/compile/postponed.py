"""Old sources that `nfc baseline` had no time for, which `nfc check` leaves until they change.

Nobody knows whether they compile, so they are always shown as skipped.
"""

import os
from collections import Counter
from collections.abc import Iterable

from nfc_tools.project.baseline import Baseline, Entry
from nfc_tools.project.cache import digest
from nfc_tools.project.files import SourceFile
from nfc_tools.project.portable import portable
from nfc_tools.project.project import Project

REASON = "not compiled: unchanged since `nfc baseline` ran out of time; run that again"

_RULE = "not-yet-compiled"


def entries_for(project: Project, sources: Iterable[SourceFile]) -> Counter[Entry]:
    return Counter(_entry(project, source) for source in sources)


def forget(baseline: Baseline, project: Project, sources: Iterable[SourceFile]) -> None:
    paths = {os.path.relpath(source.path, project.root) for source in sources}
    for entry in [each for each in baseline.entries if each.rule == _RULE and each.path in paths]:
        del baseline.entries[entry]


def among(project: Project, baseline: Baseline, sources: Iterable[SourceFile]) -> set[SourceFile]:
    paths = {entry.path for entry in baseline.entries if entry.rule == _RULE}
    listed = (each for each in sources if os.path.relpath(each.path, project.root) in paths)
    return {source for source in listed if _entry(project, source) in baseline.entries}


def _entry(project: Project, source: SourceFile) -> Entry:
    """It lapses with any edit to the source, its headers or its options."""
    graph = project.includes
    files = (source.path, *graph.reach(source.path).headers)
    options = portable(project.build_options(source.path), project.root)
    state = digest(options, *(graph.scan(file).digest for file in files))
    return Entry(os.path.relpath(source.path, project.root), "compile", _RULE, state[:16])
