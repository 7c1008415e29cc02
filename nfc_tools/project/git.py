"""What git knows of the work tree: its files, and what changed since a revision."""

import codecs
import os
import re
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from nfc_tools.errors import NfcError

_HUNK = re.compile(rb"^@@ -\S+ \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
# Git quotes an odd name as C does, and ends one that has a space with a tab.
_NEW_NAME = re.compile(rb'^\+\+\+ (?:"b/(.*)"|b/(.*?)|/dev/null)\t?$', re.MULTILINE)
_BARE_PATCH = (
    "--unified=0",
    "--inter-hunk-context=0",
    "--text",
    "--src-prefix=a/",
    "--dst-prefix=b/",
)
_PATHS_A_CALL = 300


class GitError(NfcError):
    pass


def git(folder: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    """The output of a git command that only reads. Paths in `arguments` are never patterns."""
    command = ["git", "--literal-pathspecs", "--no-optional-locks"]
    # Without this, `git diff` rewrites the index whenever it finds a stale time stamp.
    command += ["-c", "diff.autoRefreshIndex=false", *arguments]
    try:
        done = subprocess.run(command, cwd=folder, input=stdin, capture_output=True, env=_environ())
    except FileNotFoundError:
        raise GitError("git is not installed, or not on PATH") from None
    if done.returncode != 0:
        complaint = done.stderr.decode(errors="replace").strip().removeprefix("fatal: ")
        raise GitError(f"git {arguments[0]} failed: {complaint}")
    return done.stdout


def _environ() -> dict[str, str]:
    """The environment with the paths that git gives its hooks made good for any folder."""
    environ = dict(os.environ)
    if "GIT_DIR" in environ:
        environ.setdefault("GIT_WORK_TREE", ".")
    for name in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"):
        if name in environ:
            environ[name] = os.path.abspath(environ[name])
    return environ


def top_level(folder: Path) -> Path | None:
    """The top of the work tree that holds `folder`, if there is one."""
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)


def listed_files(folder: Path) -> list[str]:
    """The files below `folder` that git tracks or would offer to, and its submodules' folders."""
    return _paths(folder, git(folder, "ls-files", "-z", "-co", "--exclude-standard"))


def commit_ids(folder: Path, *revisions: str) -> list[str]:
    if top_level(folder) is None:
        name = revisions[0]
        raise GitError(f"`{name}` names a revision, but {folder} is not in a git repository")
    # Git takes one name a line, and repeats the name where it has no answer.
    names = (revision.replace("\n", " ") for revision in revisions)
    asked = os.fsencode("".join(f"{name}^{{commit}}\n" for name in names))
    try:
        answers = git(folder, "cat-file", "--batch-check=%(objectname)", stdin=asked).split(b"\n")
    except GitError as error:
        raise GitError(f"cannot look up `{'` and `'.join(revisions)}`: {error}") from None
    for revision, answer in zip(revisions, answers, strict=False):
        if not answer.isalnum():
            advice = "if the clone is shallow, fetch more history"
            raise GitError(f"git knows no commit `{revision}` here; {advice}")
    return [answer.decode() for answer in answers[:-1]]


def fork_point(folder: Path, one: str, other: str) -> tuple[str, str, str | None]:
    """The ids of two commits, and of the latest that both stem from, if git has one."""
    both = f"{one}^{{commit}}...{other}^{{commit}}"
    found: list[str] = []
    with suppress(GitError):
        found = git(folder, "rev-parse", "--revs-only", "--end-of-options", both).decode().split()
    if len(found) < 3 or not found[2].startswith("^"):
        # This names a commit that is unknown.
        first, second = commit_ids(folder, one, other)
        return first, second, None
    return found[1], found[0], found[2][1:]


class Changes:
    """How the work tree differs from the commit where it branched off `revision`."""

    def __init__(self, folder: Path, revision: str) -> None:
        try:
            named, _, base = fork_point(folder, revision, "HEAD")
        except GitError:
            # A new branch has no commit yet.
            [named], base = commit_ids(folder, revision), None
        self.top = top_level(folder) or folder
        # A shallow clone can hold both commits without the history that joins them.
        self.base = base or named
        self._old_paths: dict[Path, Path] = {}
        untracked = git(self.top, "ls-files", "-z", "--others", "--exclude-standard")
        self._new = set(map(Path, _paths(self.top, untracked)))
        # Edited, added and deleted files, and both names of a renamed one.
        self.paths = set(self._new)
        # Unlike --name-status, --numstat compares content where only a time stamp differs.
        fields = iter(self._diff("--numstat", "-z").split(b"\0")[:-1])
        for field in fields:
            if name := field.split(b"\t", 2)[2]:
                self.paths.add(self.top / os.fsdecode(name))
            else:
                old, new = (self.top / os.fsdecode(next(fields)) for _ in range(2))
                self._old_paths[new] = old
                self.paths |= {old, new}

    def old_path(self, path: Path) -> Path:
        return self._old_paths.get(path, path)

    def lines(self, paths: Sequence[Path]) -> dict[Path, list[tuple[int, int]]]:
        """The first and last line of each added or edited run, in the files that git has."""
        found: dict[Path, list[tuple[int, int]]] = {
            path: [] for path in paths if path not in self._new
        }
        known = list(found)
        for start in range(0, len(known), _PATHS_A_CALL):
            batch = known[start : start + _PATHS_A_CALL]
            names = {str(name) for path in batch for name in (path, self.old_path(path))}
            patch = self._diff(*_BARE_PATCH, "--", *names)
            for section in patch.split(b"\ndiff --git "):
                # The first such line is the header: an added line can look like one too.
                if name := _NEW_NAME.search(section):
                    spelled = codecs.escape_decode(name[1])[0] if name[1] else name[2]
                    hunks = [(int(at), int(size or 1)) for at, size in _HUNK.findall(section)]
                    runs = [(first, first + size - 1) for first, size in hunks if size]
                    found[self.top / os.fsdecode(spelled or b"")] = runs
        return {path: found[path] for path in known}

    def _diff(self, *arguments: str) -> bytes:
        plain = ("--no-ext-diff", "--no-textconv", "--no-color", "--no-relative", "--find-renames")
        return git(self.top, "diff", *plain, self.base, *arguments)


def _paths(folder: Path, listing: bytes) -> list[str]:
    top = os.path.join(folder, "")
    return [top + name for name in dict.fromkeys(os.fsdecode(listing).split("\0")) if name]
