"""`nfc format --reorder`: the style's code-moving options, kept only where the code proves them."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from nfc_tools.project.git import top_level
from nfc_tools.project.project import Project
from nfc_tools.project.revisions import Change, Revision, Store
from nfc_tools.project.text import Unreadable, read_source
from nfc_tools.report.verdicts import Verdict
from nfc_tools.verify.comparisons import Comparison
from nfc_tools.verify.generated import judge_all
from nfc_tools.verify.sources import Sources


def prove(project: Project, candidates: Mapping[Path, bytes]) -> dict[Path, Verdict]:
    """A verdict on giving each file its new content. Those that are `same` are so together, too."""
    top = Path(
        os.path.commonpath(
            [top_level(project.root) or project.root, *(path.parent for path in candidates)]
        )
    )
    store = Store(top)
    files = {}
    for path in dict.fromkeys((*_includable(project), *candidates)):
        try:
            files[path.relative_to(top).as_posix()] = store.add(read_source(path))
        except Unreadable:
            continue
    old = Revision(store, lambda: files)
    changes = {}
    for path, content in candidates.items():
        name = path.relative_to(top).as_posix()
        changes[path] = Change(name, name, files.get(name), store.add(content))

    def judge(groups: Sequence[Sequence[Path]]) -> dict[Path, Verdict]:
        edits = [[changes[path] for path in group] for group in groups]
        comparisons = [Comparison("", old, old.after(each), each) for each in edits]
        sources = Sources(project, store, comparisons, own_settings=False)
        work = [
            (each, {change: _pending(top, change) for change in each.changes})
            for each in comparisons
        ]
        found = judge_all(sources, project, work)
        return {top / change.path: verdict for each in found for change, verdict in each.items()}

    verdicts = judge([[path] for path in candidates])
    proven = [path for path, verdict in verdicts.items() if verdict.verdict == "same"]
    included = {
        header
        for path in project.all_files
        if project.classify(path)
        for header in project.includes.reach(path).headers
    }
    shared = included.intersection(proven)
    # Each was proven with the others as they were, which settles nothing where they meet.
    if (
        shared
        and len(proven) > 1
        and any(each.verdict != "same" for each in judge([proven]).values())
    ):
        for path in shared:
            reason = "it is proven alone, but not together with the other files; run again"
            verdicts[path] = Verdict(str(path), "unproven", "none", reason)
    return verdicts


def _pending(top: Path, change: Change) -> Verdict:
    return Verdict(str(top / change.path), "unproven", "none", "code moved")


def _includable(project: Project) -> list[Path]:
    sources = list(filter(None, map(project.classify, project.all_files)))
    headers = (
        header
        for file in sources
        if file.language != "python"
        for header in project.includes.reach(file.path).headers
        if header.is_relative_to(project.root)
    )
    return [*(file.path for file in sources), *headers]
