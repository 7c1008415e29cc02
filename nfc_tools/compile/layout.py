"""Reusing a clean compile after edits that changed only layout and comments."""

import os
import re
from functools import cache
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from nfc_tools.project.cache import code_digest, digest
from nfc_tools.project.portable import portable, restored
from nfc_tools.project.project import Project
from nfc_tools.toolchain.builder import Build, Builder
from nfc_tools.toolchain.commands import Job
from nfc_tools.toolchain.compilers import influential_variables

# Flags that turn on warnings about indentation or comments, or make a warning fatal.
_SEES_LAYOUT = re.compile(r"-W(?!no-)|pedantic|promote_warnings|diag[-_](error|warn)")
# What compilers warn of by default even in a comment: bytes past ASCII, trigraphs, a loose line
# splice, a comment continued by one, and a comment inside a comment.
_WARNED_OF = re.compile(
    rb"[\x00-\x08\x0e-\x1f\x7f-\xff]+|\?\?|\\[ \t]+\r?\n|//[^\n]*\\\r?\n|\\\s*\Z"
    rb"|/\*(?:(?!\*/).)*?/\*",
    re.DOTALL,
)


class _Last(Struct):
    """The latest clean compile of a job, with the state of each file that bore on it."""

    build: Build
    digests: dict[str, str]


class LayoutReuse:
    def __init__(self, project: Project, builder: Builder) -> None:
        self._project = project
        self._builder = builder
        # Many sources share one edited header.
        self._is_layout_edit = cache(self._prove_layout_edit)

    def remember(self, job: Job, build: Build) -> None:
        store, root = self._project.cache, self._project.root
        if not (store.enabled and build.inputs and build.succeeded) or build.findings:
            return
        flags = (
            *job.options.nvcc_flags,
            *job.options.host_flags,
            *dict(influential_variables()).values(),
        )
        if any(map(_SEES_LAYOUT.search, flags)):
            return
        digests = self._builder.state(build.inputs)
        for path, state in digests.items():
            if path.startswith(f"{root}/") and "-packages/" not in path:
                content = _content(path)
                if digest(content) == state and store.get_bytes(state) is None:
                    store.put_bytes(state, content)
        store.put_bytes(self._key(job), portable(_Last(build, digests), root))

    def reused(self, job: Job) -> Build | None:
        last = restored(self._project.cache.get_bytes(self._key(job)), _Last, self._project.root)
        if last is None or last.build.inputs is None:
            return None
        now = self._builder.state(last.build.inputs)
        if now.keys() != last.digests.keys():
            return None
        edited = [(path, old) for path, old in last.digests.items() if now[path] != old]
        states = portable((now, edited), self._project.root)
        proof = digest(self._key(job), code_digest("source"), states)
        if self._project.cache.get_bytes(proof) is None:
            if not all(self._is_layout_edit(*edit) for edit in edited):
                return None
            self._project.cache.put_bytes(proof, b"")
        return replace(last.build, key="", from_cache=True)

    def _key(self, job: Job) -> str:
        return digest(self._builder.recipe(job), code_digest("compile"))

    def _prove_layout_edit(self, path: str, old_digest: str) -> bool:
        old, new = self._project.cache.get_bytes(old_digest), _content(path)
        if old is None or b"\0" in new or _WARNED_OF.findall(old) != _WARNED_OF.findall(new):
            return False
        from nfc_tools.source.macros_project import WorkTreeMacros
        from nfc_tools.source.tokens import Tokens
        from nfc_tools.source.tokens_alignment import Alignment
        from nfc_tools.source.tokens_proof import differences

        alignment = Alignment(Tokens(old), Tokens(new))
        if alignment.mismatch is not None:
            return False
        macros = WorkTreeMacros(self._project, {Path(path): new}).seen_by(Path(path))
        return not differences(alignment, macros)


def _content(path: str) -> bytes:
    return Path(path).read_bytes() if os.path.isfile(path) else b"\0"
