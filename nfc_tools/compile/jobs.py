"""Choosing the sources to compile, and compiling them."""

import math
import sys
import time
from collections import defaultdict
from collections.abc import Sequence

from nfc_tools.compile.headers import foreign_sdk, needs_toolkit
from nfc_tools.compile.layout import LayoutReuse
from nfc_tools.errors import MissingTool, NfcError
from nfc_tools.project.files import SourceFile
from nfc_tools.project.project import Project
from nfc_tools.project.selection import Selection
from nfc_tools.report.result import Remark, StageResult
from nfc_tools.report.wording import count, short_path
from nfc_tools.toolchain.builder import Build, Builder, OutOfTime
from nfc_tools.toolchain.commands import Job
from nfc_tools.toolchain.parallel import in_threads

Outcome = Build | NfcError

OUT_OF_TIME = f"not compiled: {OutOfTime()}"

# With this many jobs for each core, users are told how many there are before they wait.
_LONG_QUEUE = 8


def chosen_sources(project: Project, selection: Selection) -> list[SourceFile]:
    """The selected sources, and those that include a selected header."""
    everything = Selection(list(dict.fromkeys((*selection.files, *project.sources))))
    candidates = [
        file
        for file in everything.for_stage(project, project.settings.compile)
        if file.language != "python" and not file.is_header
    ]
    return selection.affected(project, candidates)


def flags_for(source: SourceFile) -> tuple[str, ...]:
    return ("-c", "-Xptxas=-v") if source.language == "cuda" else ("-c",)


def built(
    project: Project,
    builder: Builder,
    selection: Selection,
    sources: list[SourceFile],
    result: StageResult,
    *,
    strict: bool = True,
    deadline: float = math.inf,
) -> dict[SourceFile, Build]:
    """The sources that a compiler could judge. `result` is told why it could not judge the rest."""
    database = project.compile_commands
    named = {file.path for file in selection.files}
    wanted = []
    # When time runs out, it is better spent on what was edited than on what includes it, and on
    # kernels than on host code.
    for source in sorted(
        sources, key=lambda each: (each.path not in named, each.language != "cuda")
    ):
        is_asked_for = source.language == "cuda" or source.path in selection.paths
        if database is None or is_asked_for or database.lists(source.path):
            wanted.append(source)
        else:
            reason = f"not built here: {short_path(str(database.file))} does not list it"
            result.skipped.append(Remark(str(source.path), reason))

    builds = {}
    lacking: dict[str, list[SourceFile]] = defaultdict(list)
    for source, outcome in _compile_all(project, builder, wanted, deadline).items():
        path = str(source.path)
        if isinstance(outcome, MissingTool):
            lacking[str(outcome)].append(source)
        elif isinstance(outcome, OutOfTime):
            result.skipped.append(Remark(path, OUT_OF_TIME))
        elif not isinstance(outcome, Build):
            result.problems.append(Remark(path, str(outcome)))
        elif sdk := foreign_sdk(project, source, outcome):
            result.skipped.append(Remark(path, f"not built here: it needs {sdk}"))
        else:
            builds[source] = outcome

    reasons = [f"{count(len(each), 'file')} not compiled: {why}" for why, each in lacking.items()]
    if strict:
        result.problems += [Remark("", reason) for reason in reasons]
    else:
        result.skipped += [Remark("", reason) for reason in reasons if builds]
        result.skip_reason = "; ".join(reasons)
    return builds


def _compile_all(
    project: Project, builder: Builder, sources: Sequence[SourceFile], deadline: float = math.inf
) -> dict[SourceFile, Outcome]:
    """With a `deadline`, jobs start in the order given, and those not done give OutOfTime."""
    outcomes: dict[SourceFile, Outcome] = {}
    queue: list[Job] = []
    layout = LayoutReuse(project, builder)
    for source in sources:
        try:
            job = builder.job(source, flags_for(source))
            if build := builder.cached(job) or layout.reused(job):
                outcomes[source] = build
            else:
                queue.append(job)
        except NfcError as error:
            outcomes[source] = error

    def attempt(job: Job) -> Outcome:
        try:
            build = builder.run(job, deadline=deadline)
            layout.remember(job, build)
            if any(map(needs_toolkit, build.findings)):
                # With no toolkit this raises, since the file is then not at fault.
                _ = builder.nvcc
        except NfcError as error:
            return error
        return build

    if deadline == math.inf:
        # The longest first, as far as size tells, so that no core is left with one at the end.
        queue.sort(key=lambda job: -job.source.path.stat().st_size)
    if len(queue) >= _LONG_QUEUE * project.jobs:
        _announce(len(queue), len(outcomes), project.jobs, deadline)
    results = in_threads(attempt, queue, jobs=project.jobs, label="compile")
    outcomes.update(zip((job.source for job in queue), results, strict=True))
    return {source: outcomes[source] for source in sources}


def _announce(queued: int, settled: int, jobs: int, deadline: float) -> None:
    limit = "--time-budget can limit the wait"
    if deadline < math.inf:
        limit = f"for at most {max(deadline - time.monotonic(), 0):.0f} s"
    total = count(queued + settled, "source")
    print(f"compiling {queued:,} of {total}, {jobs} at a time; {limit}", file=sys.stderr)
