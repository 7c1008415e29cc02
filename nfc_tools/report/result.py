"""What a stage returns, and how the stages add up to an exit status."""

from typing import Any, Literal

from msgspec import Struct

from nfc_tools.report.finding import Finding

Status = Literal["passed", "failed", "skipped", "error"]


class Remark(Struct, frozen=True):
    """Something to say of a whole file or, with an empty path, of the whole stage."""

    path: str
    message: str


class Table(Struct, frozen=True):
    """Figures for people to read. A title that is a path is shown shortened."""

    title: str
    columns: tuple[str, ...]
    rows: list[tuple[str | int, ...]]


class StageResult(Struct):
    name: str
    # How many files were checked, without those in `problems` and `skipped`.
    files: int = 0
    findings: list[Finding] = []
    # Work that could not be done, which makes the status `error`.
    problems: list[Remark] = []
    # Work that was left out for a stated reason. It is shown, and changes no status.
    skipped: list[Remark] = []
    # Why the whole stage did not run.
    skip_reason: str = ""
    # What the stage's summary line says after the file count, such as "2 reformatted".
    summary: str = ""
    tables: list[Table] = []
    # Further fields of the stage's JSON object. A string under a key named "path" is shortened.
    data: dict[str, Any] = {}
    seconds: float = 0.0
    # False where only errors fail the stage: a compiler's warning is no failed build.
    warnings_fail: bool = True

    @property
    def status(self) -> Status:
        if self.problems:
            return "error"
        if any(self.fails_on(finding) for finding in self.findings):
            return "failed"
        return "skipped" if self.skip_reason else "passed"

    def fails_on(self, finding: Finding) -> bool:
        return self.warnings_fail or finding.severity == "error"


class Report(Struct):
    stages: list[StageResult]
    # Faults of the request itself, such as a path that does not exist.
    problems: list[Remark] = []
    # Paths that were asked for and that no stage takes.
    skipped: list[Remark] = []
    # Further top-level fields of the JSON object, as in `StageResult.data`.
    data: dict[str, Any] = {}

    @property
    def findings(self) -> list[Finding]:
        return [finding for stage in self.stages for finding in in_order(stage.findings)]

    @property
    def all_problems(self) -> list[Remark]:
        return [*self.problems, *(problem for stage in self.stages for problem in stage.problems)]

    @property
    def all_skipped(self) -> list[Remark]:
        return [*self.skipped, *(skip for stage in self.stages for skip in stage.skipped)]

    @property
    def exit_status(self) -> int:
        if self.all_problems:
            return 2
        return int(any(stage.status == "failed" for stage in self.stages))


def in_order(findings: list[Finding]) -> list[Finding]:
    """Sorted by place, and each once: a header's fault is met through all that include it."""
    unique = {(each.place, each.rule, each.message): each for each in reversed(findings)}
    return [unique[key] for key in sorted(unique)]
