"""From what a command line names to pairs of revisions."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from nfc_tools.errors import NfcError
from nfc_tools.project import revisions
from nfc_tools.project.files import language_of
from nfc_tools.project.git import GitError, commit_ids, fork_point, git, top_level
from nfc_tools.project.project import Project
from nfc_tools.project.revisions import Change, Commit, Revision, Store
from nfc_tools.project.settings import Language
from nfc_tools.project.text import Unreadable, checked_source
from nfc_tools.report.result import Remark

_TRAILER = re.compile(r"^NFC-Accept:[ \t]*(.+?)[ \t\r]*$", re.MULTILINE | re.IGNORECASE)
_SCISSORS = re.compile(r"^. -{20,} >8 -{20,}$", re.MULTILINE)
_LONGEST_CHAIN = 100


class Comparison(Struct, eq=False):
    title: str
    old: Revision
    new: Revision
    changes: list[Change]
    # Set where the comparison is of one commit.
    commit: str = ""
    # The paths that a reviewer accepts without proof.
    accepted: frozenset[str] = frozenset()
    skipped: tuple[Remark, ...] = ()


def open_store(project: Project) -> Store:
    top = top_level(project.root)
    if top is None:
        raise NfcError(
            f"`nfc verify` compares revisions, but {project.root} is not in a git repository"
        )
    return Store(top)


def claims_no_change(project: Project, message: str) -> bool:
    try:
        return re.search(project.settings.verify.subject_pattern, subject_of(message)) is not None
    except re.error as error:
        raise NfcError(f"`verify.subject-pattern` is no regular expression: {error}") from None


def subject_of(message: str) -> str:
    return " ".join(re.split(r"\n\s*\n", message.strip())[0].split())


def draft_message(file: Path) -> str:
    """The message that git will make of the file that it gives a commit-msg hook."""
    text = _SCISSORS.split(file.read_bytes().decode("utf-8-sig", "replace"))[0]
    # With `git commit -m`, a subject such as "#12 [NFC] Tidy" is kept.
    return "\n".join(line for line in text.splitlines() if not re.match(r"#(\s|$)", line))


def of_work_tree(project: Project, store: Store) -> Comparison:
    head = _head(store)
    listing = git(store.top, "ls-files", "-z", "--others", "--exclude-standard")
    untracked = [os.fsdecode(name) for name in listing.split(b"\0")[:-1]]
    sources = [path for path in untracked if project.classify(store.top / path)]
    skipped = [
        Remark(str(store.top / path), "not tracked by git, and no source")
        for path in sorted(set(untracked) - set(sources))
    ]
    if len(skipped) > 3:
        skipped = [
            Remark("", f"{len(skipped):,} files that are not tracked by git, and no sources")
        ]
    changes = revisions.work_tree_changes(store, head, sources)
    old = Revision.of_commit(store, head)
    return Comparison("the work tree", old, old.after(changes), changes, skipped=tuple(skipped))


def of_index(store: Store, message: str = "", *, amends: bool = False) -> Comparison:
    base = _head(store)
    if amends and base:
        base = _first_parent(store, store.commits([base])[0])
    changes = revisions.staged_changes(store.top, base)
    old = Revision.of_commit(store, base)
    return Comparison("the index", old, old.after(changes), changes, accepted=_accepted(message))


def is_amending() -> bool:
    """Git does not tell a hook, and the commit that it makes will then hold HEAD's changes too."""
    import psutil

    with suppress(psutil.Error):
        for parent in psutil.Process().parents():
            if parent.name() == "git":
                return any(
                    len(word) > 3 and "--amend".startswith(word) for word in parent.cmdline()
                )
    return False


def named_commits(store: Store, revision: str) -> list[Commit]:
    """One commit, or those of `A..B` from the oldest on."""
    if (ends := _range_ends(revision)) is None:
        return store.commits(commit_ids(store.top, revision))
    return _commits_between(store, *commit_ids(store.top, *ends))


def _commits_between(store: Store, start: str, end: str, *filters: str) -> list[Commit]:
    listing = git(store.top, "rev-list", "--reverse", "--topo-order", *filters, f"{start}..{end}")
    return store.commits(listing.decode().split())


def of_commits(store: Store, commits: list[Commit]) -> list[Comparison]:
    """Each against its first parent."""
    store.load(parent for commit in commits for parent in commit.parents[:1])
    pairs = [(_first_parent(store, commit), commit.id) for commit in commits]
    known: dict[str | None, Revision] = {}
    found: list[Comparison] = []
    all_changes = revisions.changes_between(store.top, pairs) if pairs else []
    for commit, (parent, _), changes in zip(commits, pairs, all_changes, strict=True):
        old = known.get(parent) or Revision.of_commit(store, parent)
        new = old.after(changes)
        # Listing a long chain of revisions, each from the one before, would overflow the stack.
        if len(found) % _LONGEST_CHAIN < _LONGEST_CHAIN - 1:
            known[commit.id] = new
        title = f"{commit.id[:9]} {subject_of(commit.message)}"
        found.append(Comparison(title, old, new, changes, commit.id, _accepted(commit.message)))
    return found


def of_revision(store: Store, revision: str) -> Comparison:
    """One commit or, for `A..B`, all that B has changed since it branched off A."""
    if (names := _range_ends(revision)) is None:
        return of_commits(store, named_commits(store, revision))[0]
    start, end, base = fork_point(store.top, *names)
    if base is None:
        raise NfcError(
            f"the ends of {revision} share no history here; if the clone is shallow, fetch more"
        )
    if base == end != start:
        raise NfcError(f"{revision} holds no commit; name the older revision first")
    [changes] = revisions.changes_between(store.top, [(base, end)])
    old = Revision.of_commit(store, base)
    new = old.after(changes)
    # A trailer speaks for a file as it stood in that commit, and not for later edits.
    accepted = {
        path
        for commit in _commits_between(
            store, start, end, "--regexp-ignore-case", "--grep=NFC-Accept:"
        )
        for path in _accepted(commit.message)
        if Revision.of_commit(store, commit.id).files.get(path) == new.files.get(path)
    }
    return Comparison(revision, old, new, changes, accepted=frozenset(accepted))


def source_edits(
    project: Project, store: Store, comparisons: Sequence[Comparison]
) -> dict[Change, Language]:
    """The changes with source text on both sides. One call of git reads all that a proof needs."""
    settings, root = project.settings, project.root
    languages = {
        change: language
        for comparison in comparisons
        for change in comparison.changes
        if all(entry.is_file for entry in change.entries)
        if (language := language_of(f"{store.top}/{change.path}", settings, root))
    }
    entries = [entry for change in languages for entry in change.entries]
    if set(languages.values()) - {"python"}:
        # Any other file may define a macro.
        others = comparisons[0].old.files.items()
        entries += [each for path, each in others if project.is_cpp(f"{store.top}/{path}")]
    store.load(entry.id for entry in entries if entry.is_file)
    edits = {}
    for change, language in languages.items():
        with suppress(Unreadable, GitError):
            if len([checked_source(store.read(entry.id)) for entry in change.entries]) == 2:
                edits[change] = language
    return edits


def range_under_review() -> str:
    """The commits of a pull request or a push, as CI services and pre-commit name them."""
    environment = os.environ
    if start := environment.get("PRE_COMMIT_FROM_REF"):
        return f"{start}..{environment.get('PRE_COMMIT_TO_REF', '')}"
    if start := environment.get("CI_MERGE_REQUEST_DIFF_BASE_SHA"):
        return f"{start}..HEAD"
    if branch := environment.get("GITHUB_BASE_REF"):
        return f"origin/{branch}..HEAD"
    raise NfcError("name the commits to verify, as in origin/main..HEAD")


def _range_ends(revision: str) -> tuple[str, str] | None:
    ends = re.split(r"\.{2,3}", revision, maxsplit=1)
    return (ends[0] or "HEAD", ends[1] or "HEAD") if len(ends) == 2 else None


def _first_parent(store: Store, commit: Commit) -> str | None:
    if commit.parents and not store.has(commit.parents[0]):
        raise NfcError(
            f"this shallow clone lacks the parent of {commit.id[:9]}; run `git fetch --unshallow`"
        )
    return commit.parents[0] if commit.parents else None


def _head(store: Store) -> str | None:
    try:
        return commit_ids(store.top, "HEAD")[0]
    except GitError:
        return None


def _accepted(message: str) -> frozenset[str]:
    return frozenset(_TRAILER.findall(message))
