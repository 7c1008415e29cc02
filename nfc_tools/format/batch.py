"""Formatting many files: each one's style, the cache, and the workers."""

from collections.abc import Mapping
from importlib import import_module
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from nfc_tools.errors import NfcError
from nfc_tools.format.clang_style import ClangStyle, ClangStyles
from nfc_tools.format.jobs import Job, do_together
from nfc_tools.format.lines import first_change, is_far
from nfc_tools.format.outcome import LineRanges, Outcome, Prover, Refused
from nfc_tools.format.python_style import PythonStyles
from nfc_tools.project.cache import code_digest, digest
from nfc_tools.project.files import SourceFile
from nfc_tools.project.project import Project
from nfc_tools.report.result import Remark
from nfc_tools.source.macros_project import WorkTreeMacros
from nfc_tools.source.tokens import plain_text
from nfc_tools.toolchain import parallel

# Below this, starting processes costs more than threads lose to the interpreter's lock.
_BYTES_WORTH_PROCESSES = 200_000
_FILES_WORTH_SHARED_CALLS = 8
_BYTES_A_GROUP = 40_000


class Batch:
    """Works out what formatting does to these files, and writes nothing."""

    def __init__(self, project: Project, contents: Mapping[SourceFile, bytes]) -> None:
        self._project = project
        self._contents = contents
        self._clang_styles, self._python_styles = ClangStyles(project), PythonStyles()
        cpp = {file.path: text for file, text in contents.items() if file.language != "python"}
        self._macros = WorkTreeMacros(project, cpp)
        self._ignored = self._clang_styles.ignored(list(cpp))
        self.skipped: list[Remark] = []
        self.problems: list[Remark] = []

    def run(self, ranges: Mapping[Path, LineRanges], wants_content: bool) -> dict[Path, Outcome]:
        """The outcome of each file that is not in `skipped`, or behind one of `problems`."""
        outcomes: dict[Path, Outcome] = {}
        keys: dict[Path, str] = {}
        to_do: list[Job] = []
        for file in self._contents:
            try:
                job = self._job(file, ranges.get(file.path), wants_content)
                if job is None:
                    continue
                keys[file.path] = self._key(job)
            except NfcError as error:
                if Remark("", str(error)) not in self.problems:
                    self.problems.append(Remark("", str(error)))
                continue
            cached = self._cached(job, keys[file.path])
            if cached is None or (cached.changes and wants_content):
                to_do.append(job)
            else:
                outcomes[file.path] = cached
        # The longest first, so that no worker is left with one at the end.
        to_do.sort(key=lambda job: -len(job.content))
        for job, outcome in zip(to_do, self._do_all(to_do), strict=True):
            if isinstance(outcome, Remark):
                self.problems += [outcome] if outcome not in self.problems else []
                continue
            outcomes[job.path] = outcome
            self._remember(job, keys[job.path], outcome)
        return outcomes

    def reorder(
        self, outcomes: dict[Path, Outcome], ranges: Mapping[Path, LineRanges], prove: Prover
    ) -> None:
        """Put the reordered content in the outcome of each file for which it is proven."""
        from nfc_tools.format.reorder import reordered

        def candidate(file: SourceFile) -> bytes | None:
            content = self._contents[file]
            style = self._clang_styles.of(file, content)
            try:
                return reordered(
                    file.path,
                    content,
                    style,
                    ranges.get(file.path),
                    self._macros.seen_by(file.path),
                )
            except Refused:
                return None

        files = [
            file
            for file in self._contents
            if file.language != "python"
            and file.path in outcomes
            and not outcomes[file.path].refusal
        ]
        texts = parallel.in_threads(candidate, files, jobs=self._project.jobs, label="reorder")
        moved = {file: text for file, text in zip(files, texts, strict=True) if text is not None}
        verdicts = prove({file.path: text for file, text in moved.items()}) if moved else {}
        for file, text in moved.items():
            if (verdict := verdicts[file.path]).verdict == "same":
                position = first_change(self._contents[file], text)
                outcomes[file.path] = Outcome(position, content=text, is_reordered=True)
            else:
                outcomes[file.path] = replace(
                    outcomes[file.path], remark=f"not reordered: {verdict.reason}"
                )

    def _job(self, file: SourceFile, ranges: LineRanges | None, wants_content: bool) -> Job | None:
        content = self._contents[file]
        if file.path in self._ignored:
            self.skipped.append(Remark(str(file.path), "listed in .clang-format-ignore"))
        elif file.language != "python":
            style = self._clang_styles.of(file, content)
            return Job(file.path, content, style, ranges, self._macros, wants_content)
        elif self._python_styles.is_excluded(file.path):
            self.skipped.append(Remark(str(file.path), "excluded by the settings of black"))
        else:
            python_style = self._python_styles.of(file.path)
            return Job(file.path, content, python_style, ranges, None, wants_content)
        return None

    def _do_all(self, jobs: list[Job]) -> list[Outcome | Remark]:
        changed = self._share_pass([(job, plain_text(job.content)) for job in jobs])
        self._share_pass(
            [(job, new) for job, old, new in changed if job.wants_content or not is_far(old, new)]
        )
        unsettled = [job for job in jobs if job.passes.get(text := plain_text(job.content)) != text]
        python_jobs = sum(job.macros is None for job in unsettled)
        is_large = sum(len(job.content) for job in unsettled) > _BYTES_WORTH_PROCESSES
        run = parallel.in_processes if is_large or python_jobs > 1 else parallel.in_threads
        # Loaded and worked out once here, and not once in each worker.
        if python_jobs:
            import_module("nfc_tools.format.python")
        if run is parallel.in_processes and len(unsettled) > python_jobs:
            self._prepare_proofs()
        outcomes = chain(
            *run(do_together, _grouped(unsettled), jobs=self._project.jobs, label="format")
        )
        by_path = {job.path: outcome for job, outcome in zip(unsettled, outcomes, strict=True)}
        return [by_path.get(job.path, Outcome()) for job in jobs]

    def _prepare_proofs(self) -> None:
        import_module("nfc_tools.format.cpp")
        self._macros.digest()

    def _share_pass(self, work: list[tuple[Job, bytes]]) -> list[tuple[Job, bytes, bytes]]:
        """Enters one pass over each text in its job, and returns the texts that it changed."""
        whole = [
            (job, job.style, text)
            for job, text in work
            if isinstance(job.style, ClangStyle) and job.ranges is None
        ]
        if len(whole) < _FILES_WORTH_SHARED_CALLS:
            return []
        from nfc_tools.format.shared_pass import shared_pass

        changed = []
        texts = [each[1:] for each in whole]
        for index, new in shared_pass(texts, self._project.jobs, self._prepare_proofs).items():
            job, _, old = whole[index]
            job.passes[old] = new
            changed += [(job, old, new)] if new != old else []
        return changed

    def _key(self, job: Job) -> str:
        if isinstance(job.style, ClangStyle):
            style = self._clang_styles.fingerprint(job.style)
        else:
            style = self._python_styles.fingerprint(job.style)
        return digest("format", code_digest("format", "source"), style, job.ranges, job.content)

    def _cached(self, job: Job, key: str) -> Outcome | None:
        entry = self._project.cache.get(key, tuple[Outcome, str])
        if entry is None or (entry[0].used_macros and entry[1] != self._macros_state(job)):
            return None
        return entry[0]

    def _remember(self, job: Job, key: str, outcome: Outcome) -> None:
        # A time-out or a crash may not happen again.
        if self._project.cache.enabled and not outcome.refusal.startswith("clang-format"):
            state = self._macros_state(job) if outcome.used_macros else ""
            self._project.cache.put(key, (replace(outcome, content=None), state))

    def _macros_state(self, job: Job) -> str:
        return digest(self._macros.digest(), str(job.path))


def _grouped(jobs: list[Job]) -> list[list[Job]]:
    """In order. Only jobs that wait for no program are worth doing together."""
    groups: list[list[Job]] = []
    room = 0
    for job in jobs:
        room -= len(job.content)
        if room < 0 or not job.passes:
            groups.append([])
            room = _BYTES_A_GROUP - len(job.content)
        groups[-1].append(job)
    return groups
