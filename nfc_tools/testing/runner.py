"""Runs pytest on one kernel test file, for the stage. Its argument is a folder to work in."""

import os
import pickle
import sys
from collections import Counter
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest
from msgspec.structs import replace

from nfc_tools.errors import MissingTool, NfcError
from nfc_tools.executor.messages import Call, Returned, identity
from nfc_tools.project.cache import digest
from nfc_tools.project.project import Project
from nfc_tools.report.finding import Finding, Note
from nfc_tools.report.result import Remark
from nfc_tools.testing.discovery import related_conftests
from nfc_tools.testing.failures import KernelFault
from nfc_tools.testing.inputs import Watcher
from nfc_tools.testing.outcome import Assignment, Outcome, RecordedCall
from nfc_tools.testing.session import SESSIONS, Refused, Session

_MOST_DETAIL_LINES = 40


class Collector:
    """A pytest plugin. Many cases that fail at one place make one finding."""

    def __init__(self, test: Path) -> None:
        self.outcome = Outcome()
        self._test = test
        self._current = ""
        self._findings: dict[object, Finding] = {}
        self._repeats: Counter[object] = Counter()

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._current = nodeid.partition("::")[2]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.outcome.passed += report.when == "call" and report.passed
        self.pytest_collectreport(report)
        # pytest fails some tests with no exception, such as a strict xfail that passes.
        if report.failed and isinstance(report.longrepr, str):
            self._add(self._failure((report.location[1] or 0) + 1, report.longrepr))

    def pytest_collectreport(self, report: pytest.CollectReport | pytest.TestReport) -> None:
        if report.skipped:
            reason = (
                report.longrepr[2] if isinstance(report.longrepr, tuple) else "expected to fail"
            )
            self.outcome.skipped.append(Remark(str(self._test), reason.removeprefix("Skipped: ")))
        self.outcome.failed += report.failed

    def pytest_exception_interact(self, call: pytest.CallInfo[Any]) -> None:
        if call.excinfo:
            self.add_exception(call.excinfo.value)

    def add_exception(self, error: BaseException) -> None:
        if isinstance(error, pytest.Collector.CollectError) and error.__cause__:
            error = error.__cause__
        line = _line_in(self._test, error)
        if isinstance(error, KernelFault):
            note = Note(str(self._test), line, 1, f"in {self._current or 'this file'}")
            for finding in error.findings:
                is_there = (finding.path, finding.line) == (note.path, note.line)
                self._add(finding if is_there else replace(finding, notes=(*finding.notes, note)))
        elif isinstance(error, MissingTool):
            self.outcome.missing_tool = str(error)
        elif isinstance(error, Refused):
            self.outcome.problems.append(Remark(error.ending.path, error.ending.message))
        elif isinstance(error, NfcError):
            self.outcome.problems.append(Remark(str(self._test), str(error)))
        else:
            kind = "" if type(error) is AssertionError else f"{type(error).__name__}: "
            if isinstance(error, pytest.FixtureLookupError):
                error = LookupError(f"there is no fixture `{error.argname}`")
            self._add(self._failure(line, f"{kind}{error}"))

    def record(self, name: str, call: Call, returned: Returned) -> None:
        given = [each.content for each in call.arguments] + [each.content for each in call.buffers]
        results = digest(returned.result, returned.error_code, *returned.buffers)
        self.outcome.calls.append(RecordedCall(self._current, name, digest(*given), results))

    def finish(self, warnings: list[Finding]) -> Outcome:
        for key, finding in self._findings.items():
            if finding.rule == "test-failure" and self._repeats[key] > 1:
                more = f"{self._repeats[key] - 1} more failed at this line"
                finding = replace(finding, detail=f"{finding.detail}\n{more}".strip())
            self.outcome.findings.append(finding)
        self.outcome.findings += warnings
        self.outcome.problems = list(dict.fromkeys(self.outcome.problems))
        return self.outcome

    def _failure(self, line: int, text: str) -> Finding:
        first, *rest = text.strip().splitlines()[:_MOST_DETAIL_LINES] or ["assertion failed"]
        message = f"{self._current or 'loading the tests'} failed: {first}"
        source = self._test.read_bytes().splitlines()[line - 1 : line] or [b""]
        column = len(source[0]) - len(source[0].lstrip()) + 1
        return Finding(
            str(self._test), line, column, "test-failure", "error", message, detail="\n".join(rest)
        )

    def _add(self, finding: Finding) -> None:
        self._findings.setdefault(identity(finding), finding)
        self._repeats[identity(finding)] += 1


def _line_in(test: Path, error: BaseException) -> int:
    line = error.lineno or 1 if isinstance(error, SyntaxError) else 1
    entry = error.__traceback__
    while entry:
        line = entry.tb_lineno if entry.tb_frame.f_code.co_filename == str(test) else line
        entry = entry.tb_next
    return line


def _imported(conftest: Path) -> ModuleType:
    spec = spec_from_file_location(f"nfc_conftest_{digest(str(conftest))}", conftest)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _run(work: Assignment, scratch: Path) -> Outcome:
    project = Project(
        work.root,
        work.settings,
        work.cache,
        given=work.given,
        jobs=work.jobs,
        configuration=work.configuration,
    )
    collector, watcher = Collector(work.test), Watcher(work.test, str(scratch))
    session = SESSIONS[None] = Session(project, work.options)
    session.observer = collector.record if work.records_calls else None
    sys.dont_write_bytecode = True
    sys.path[:0] = [str(work.test.parent), str(work.root)]
    # The project's own pytest settings and plugins are for its other tests.
    arguments = ["-c", os.devnull, f"--rootdir={work.test.parent}", "--noconftest", "--tb=no"]
    arguments += ["-p", "no:cacheprovider", "--disable-plugin-autoload", "--import-mode=importlib"]
    arguments.append(f"--confcutdir={work.test.parent}")
    try:
        conftests = [_imported(each) for each in related_conftests(work.test, work.root)]
    except Exception as error:
        collector.add_exception(error)
        return collector.finish([])
    status = pytest.main([*arguments, "-k", work.keywords, str(work.test)], [*conftests, collector])
    session.close()
    outcome = collector.finish(session.warnings)
    is_explained = outcome.findings or outcome.problems or outcome.missing_tool
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED) and not is_explained:
        sys.exit(f"pytest ended with {pytest.ExitCode(status).name}")
    outcome.coverage = session.coverage
    outcome.inputs = watcher.result(session.built)
    return outcome


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    result = _run(pickle.load(sys.stdin.buffer), folder)
    (folder / "outcome").write_bytes(pickle.dumps(result))
