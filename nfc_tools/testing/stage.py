"""Running the kernel tests that a selection bears on, each file in a process of its own."""

import os
import pickle
import signal
import sys
from collections import Counter
from pathlib import Path

from msgspec.structs import replace

from nfc_tools.errors import MissingTool
from nfc_tools.executor.building import Libraries
from nfc_tools.executor.child import python_module
from nfc_tools.executor.messages import Options, identity
from nfc_tools.project.cache import code_digest, digest
from nfc_tools.project.project import Project
from nfc_tools.project.selection import Selection
from nfc_tools.report.finding import Finding
from nfc_tools.report.result import Remark, StageResult
from nfc_tools.report.wording import count
from nfc_tools.testing.choices import backend_in_words, backend_name, options_for, require_extra
from nfc_tools.testing.coverage import Coverage
from nfc_tools.testing.discovery import kernel_tests, related_conftests
from nfc_tools.testing.outcome import Assignment, Outcome
from nfc_tools.toolchain import process
from nfc_tools.toolchain.parallel import in_threads


def run(
    project: Project,
    selection: Selection,
    *,
    backend: str | None = None,
    unchecked: bool = False,
    keywords: str = "",
    coverage: Coverage | None = None,
) -> StageResult:
    """The lines that run are added to `coverage`, if it is given."""
    result = StageResult("test", warnings_fail=False)
    tests = kernel_tests(project, selection)
    if not tests:
        result.skip_reason = (
            "no kernel tests (test_*.py that import nfc_tools.testing) for these files"
        )
        return result
    require_extra()
    options = options_for(project, backend, unchecked, coverage is not None)
    outcomes = run_files(project, tests, options, keywords=keywords)
    for outcome in outcomes:
        result.findings += outcome.findings
        result.problems += outcome.problems
        reasons = Counter(outcome.skipped).items()
        result.skipped += [
            Remark(why.path, f"{count(n, 'test')}: {why.message}") for why, n in reasons
        ]
        if coverage and outcome.coverage:
            coverage.merge(outcome.coverage)
    result.findings = list({identity(each): each for each in reversed(result.findings)}.values())
    result.problems = list(dict.fromkeys(result.problems))
    missing = next((each.missing_tool for each in outcomes if each.missing_tool), "")
    if missing and not result.findings and not result.problems:
        raise MissingTool(missing)
    result.skipped += [Remark("", missing)] * bool(missing)
    _summarise(result, outcomes, options)
    if coverage:
        result.tables.append(coverage.table())
        result.summary += f", {coverage.share} of kernel lines run"
        result.data["coverage"] = coverage.by_file()
    return result


def run_files(
    project: Project,
    tests: list[Path],
    options: Options,
    *,
    keywords: str = "",
    records_calls: bool = False,
) -> list[Outcome]:
    """A pass on the executor is remembered. What a GPU does is not."""
    libraries, states = Libraries(project, options), dict[str, str]()
    context = (project.root, project.settings, project.given, project.configuration)
    code = code_digest("executor", "project", "ptx", "testing", "toolchain")
    python = (sys.executable, sys.version, os.environ.get("PYTHONPATH"), os.getcwd())

    def key_of(test: Path) -> str:
        conftests = related_conftests(test, project.root)
        return digest(code, python, context, options, keywords, records_calls, test, conftests)

    def remembered(test: Path) -> Outcome | None:
        known = project.cache.get(key_of(test), Outcome)
        if known and known.inputs and known.inputs.are_unchanged(libraries, states):
            return replace(known, from_cache=True)
        return None

    def fresh(test: Path) -> Outcome:
        jobs = max(project.jobs // len(pending), 1)
        work = Assignment(test, options, keywords, records_calls, *context, project.cache, jobs)
        outcome = _in_own_process(work)
        is_pass = not (outcome.failed or outcome.problems or outcome.missing_tool)
        if is_pass and outcome.inputs and not options.on_gpu:
            project.cache.put(key_of(test), outcome)
        return outcome

    outcomes = {test: outcome for test in tests if (outcome := remembered(test))}
    pending = [test for test in tests if test not in outcomes]
    # The longest start first, so that no core is left alone with one at the end.
    pending.sort(key=lambda test: -test.stat().st_size)
    outcomes |= zip(
        pending, in_threads(fresh, pending, jobs=project.jobs, label="test"), strict=True
    )
    return [outcomes[test] for test in tests]


def _in_own_process(work: Assignment) -> Outcome:
    from tempfile import TemporaryDirectory

    with TemporaryDirectory(prefix="nfc-") as scratch:
        command, environment = python_module("nfc_tools.testing.runner", scratch)
        environment = {k: v for k, v in environment.items() if not k.startswith("PYTEST_")}
        # Threads for NumPy's small products would only take cores from the other test files.
        environment = {"OPENBLAS_NUM_THREADS": "1", **environment, "TMPDIR": scratch}
        done = process.run(command, stdin=pickle.dumps(work), env=environment)
        if (answer := Path(scratch, "outcome")).exists():
            outcome: Outcome = pickle.loads(answer.read_bytes())
            return outcome
    if done.returncode < 0:
        message = f"the tests crashed Python: {signal.strsignal(-done.returncode)}"
        return Outcome(
            failed=1, findings=[Finding(str(work.test), 1, 1, "crash", "error", message)]
        )
    complaint = "\n".join(done.stderr.decode(errors="replace").strip().splitlines()[-8:])
    return Outcome(problems=[Remark(str(work.test), f"the tests did not finish: {complaint}")])


def _summarise(result: StageResult, outcomes: list[Outcome], options: Options) -> None:
    passed, failed = sum(each.passed for each in outcomes), sum(each.failed for each in outcomes)
    skipped, cached = (
        sum(len(each.skipped) for each in outcomes),
        sum(each.from_cache for each in outcomes),
    )
    result.files = len(outcomes)
    tally = f"{count(passed, 'test')} passed" + (f" and {failed:,} failed" if failed else "")
    result.summary = f"{tally} {backend_in_words(options)}"
    if cached:
        result.summary += f", {count(cached, 'file')} unchanged since passing"
    result.data = {
        "backend": backend_name(options),
        "checked": options.is_checked and not options.on_gpu,
        "tests": {"passed": passed, "failed": failed, "skipped": skipped},
        "cached_files": cached,
    }
    if not passed and not failed:
        result.skip_reason = "every test was skipped" if skipped else "no test was selected"
