"""The first step: what can be settled from a file's kind and its tokens, with no compiler."""

import os
import re

from msgspec.structs import replace

from nfc_tools.project.revisions import SUBMODULE, Change, Entry
from nfc_tools.project.text import Unreadable, checked_source
from nfc_tools.report.verdicts import Verdict
from nfc_tools.source.tokens_alignment import Alignment
from nfc_tools.source.tokens_proof import differences
from nfc_tools.verify import notes
from nfc_tools.verify.comparisons import Comparison
from nfc_tools.verify.python_batch import PythonJudge
from nfc_tools.verify.sources import Sources

_PROSE = re.compile(
    r".*\.(md|markdown|rst|adoc)"
    r"|(readme|licen[cs]e|copying|notice|authors|contributors|changelog|changes)(\.txt)?",
    re.IGNORECASE,
)
_SCRIPT_SUFFIXES = (
    *("", ".txt", ".cmake", ".mk", ".py", ".sh", ".toml", ".cfg", ".bazel", ".bzl", ".build"),
    *(".json", ".yml", ".yaml", ".in", ".rs", ".vcxproj"),
)
_QUOTED_INCLUDE = re.compile(rb'include\w*\s*[("]')


class NeedsCompiler(Exception):
    """Tokens do not settle it. Holds what to say if no compiler is to be asked."""

    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict


def triage(
    sources: Sources, python: PythonJudge, comparison: Comparison, change: Change
) -> Verdict:
    path = sources.absolute(change.path)
    old, new = change.old, change.new
    modes = {entry.mode for entry in change.entries}

    def unproven(reason: str) -> Verdict:
        return Verdict(path, "unproven", "none", reason)

    if not all(entry.is_file for entry in change.entries):
        return unproven("a submodule differs" if SUBMODULE in modes else "a symbolic link differs")
    if old and new and len(modes) > 1:
        return unproven(f"the mode changed from {old.mode[3:]} to {new.mode[3:]}")
    # The old side's settings, so that a change cannot choose how it is read.
    settings = sources.settings(comparison, comparison.old)
    kinds = [sources.classify(each, settings) for each in (change.old_path, change.path)]
    if kinds == [None, None] and all(
        _PROSE.fullmatch(os.path.basename(each)) for each in (change.old_path, change.path)
    ):
        return Verdict(path, "same", "prose", "prose")
    was, now = kinds
    if was is None or now is None:
        return unproven("nfc cannot prove changes to a file of this kind")
    if (was.language, was.is_header) != (now.language, now.is_header) and not (
        was.is_header and now.is_header
    ):
        return unproven(f"renamed from {change.old_path}, which is compiled differently")
    try:
        for entry in change.entries:
            checked_source(sources.store.read(entry.id))
    except Unreadable as error:
        return unproven(f"the file {str(error).partition(';')[0]}")

    if old is None or new is None:
        event = "added" if old is None else "deleted"
        if now.is_header:
            raise NeedsCompiler(unproven(f"the header was {event}"))
        return Verdict(path, "changed", "tokens", f"the file was {event}")
    if now.language == "python":
        if change.path != change.old_path:
            return unproven(f"renamed from {change.old_path}, and a module's name is behaviour")
        return python.verdict(change)
    verdict = _by_tokens(sources, change, old, new)
    if change.path == change.old_path:
        return verdict
    return _renamed(sources, comparison, change, verdict, is_header=now.is_header)


def _by_tokens(sources: Sources, change: Change, old: Entry, new: Entry) -> Verdict:
    path = sources.absolute(change.path)
    alignment = Alignment(sources.tokens(old), sources.tokens(new))
    macros = sources.macros(change.path)
    found = differences(alignment, macros) or (
        differences(alignment, sources.macros(change.old_path))
        if change.path != change.old_path
        else []
    )
    if not found:
        remarks = notes.of_layout(alignment.old, alignment.new, macros, sources.scan)
        return Verdict(path, "same", "tokens", "the tokens are equal", remarks)
    first = found[0]
    raise NeedsCompiler(
        Verdict(
            path,
            "unproven",
            "none",
            first.reason,
            detail=notes.token_diff(alignment.old, first.old, alignment.new, first.new),
            line=alignment.new.line(min(first.new.start, max(len(alignment.new) - 1, 0))),
        )
    )


def _renamed(
    sources: Sources, comparison: Comparison, change: Change, verdict: Verdict, *, is_header: bool
) -> Verdict:
    """With equal tokens, a new name still matters to whatever names or locates the file."""
    moved = f"renamed from {change.old_path}"
    content = comparison.new.read(change.path)
    settings = sources.settings(comparison, comparison.new)
    patterns = [each.paths for each in settings.overrides]
    patterns += [each.paths for each in settings.configurations.values()]
    places = [sources.store.top / path for path in (change.old_path, change.path)]
    has_new_folder = os.path.dirname(change.path) != os.path.dirname(change.old_path)
    if (
        is_header
        or any(
            len({sources.project.matches(each, path) for path in places}) > 1 for each in patterns
        )
        or sources.is_included(change.old_path)
        or b"__FILE" in content
        or (has_new_folder and _QUOTED_INCLUDE.search(content))
    ):
        raise NeedsCompiler(Verdict(verdict.path, "unproven", "none", moved))
    return replace(verdict, notes=(moved, *verdict.notes))


def still_named_in(sources: Sources, comparison: Comparison, change: Change) -> str | None:
    """A file, such as a build script, that names a renamed source by a name that is now gone."""
    name = os.path.basename(change.old_path)
    if name == os.path.basename(change.path):
        name = "/".join(change.old_path.split("/")[-2:])
    pattern = re.compile(rb"(?<![\w.-])%b(?![\w-])" % re.escape(os.fsencode(name)))
    cpp = set(sources.cpp_paths(comparison.new))
    others = (
        path
        for path in comparison.new.files
        if path not in cpp and not _PROSE.fullmatch(os.path.basename(path))
        if os.path.splitext(path)[1] in _SCRIPT_SUFFIXES
    )
    contents = comparison.new.contents(others)
    return next((path for path, content in contents.items() if pattern.search(content)), None)
