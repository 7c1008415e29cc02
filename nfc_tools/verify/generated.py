"""The second step: judging the files whose tokens differ by the code that they compile to."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from nfc_tools.project.project import Project
from nfc_tools.project.revisions import Change, Revision
from nfc_tools.report.verdicts import Verdict
from nfc_tools.report.wording import count
from nfc_tools.source.macros import is_private, label
from nfc_tools.source.tokens import Tokens
from nfc_tools.toolchain.parallel import in_threads
from nfc_tools.verify import explanations, notes
from nfc_tools.verify.builds import Compilers, Result
from nfc_tools.verify.comparisons import Comparison
from nfc_tools.verify.edits import Edit, Version, edits_between
from nfc_tools.verify.macro_facts import MacroFacts
from nfc_tools.verify.outputs import compared_outputs, covering_tests
from nfc_tools.verify.plans import plans_for
from nfc_tools.verify.reach import doubts
from nfc_tools.verify.sources import Sources
from nfc_tools.verify.usage import Coverage, Usage

# For each edited file, what the first step found.
Pending = Mapping[Change, Verdict]


def judge_all(
    sources: Sources,
    trusted: Project,
    work: Sequence[tuple[Comparison, Pending]],
    *,
    runs_tests: bool = False,
) -> list[dict[Change, Verdict]]:
    """The compilers are those of `trusted`, whose settings come from no revision."""
    with TemporaryDirectory(prefix="nfc-") as scratch:
        plans = [
            list(plans_for(sources, comparison, list(pending), Path(scratch).resolve()))
            for comparison, pending in work
        ]
    _ = sources.table
    every_plan = [plan for each in plans for plan in each]
    compare = Compilers(sources, trusted).compare
    results = iter(in_threads(compare, every_plan, jobs=trusted.jobs, label="verify"))
    facts = MacroFacts(sources.scan)
    judges = (
        _Judge(sources, facts, comparison, pending, [next(results) for _ in each])
        for (comparison, pending), each in zip(work, plans, strict=True)
    )
    return [judge.verdicts(runs_tests) for judge in judges]


class _Judge:
    def __init__(
        self,
        sources: Sources,
        facts: MacroFacts,
        comparison: Comparison,
        pending: Pending,
        results: list[Result],
    ) -> None:
        self._sources, self._facts, self._comparison = sources, facts, comparison
        self._pending, self._results = pending, results
        coverages = Coverage(), Coverage()
        for result in results:
            for coverage, compiled in zip(coverages, (result.old, result.new), strict=True):
                if compiled and not compiled.error:
                    coverage.add(compiled.coverage)
        self._old, self._new = (
            Usage(coverage, partial(self._version, revision), partial(self._is_open, revision))
            for coverage, revision in zip(coverages, (comparison.old, comparison.new), strict=True)
        )

    def verdicts(self, runs_tests: bool) -> dict[Change, Verdict]:
        found = {}
        for change, first in self._pending.items():
            try:
                found[change] = self._judge(change, first)
            except RecursionError:
                found[change] = replace(first, reason="the code is nested too deeply to compare")
        compare = cache(partial(compared_outputs, self._sources, self._comparison))
        for change, verdict in found.items():
            if verdict.verdict != "same" and (tests := self._tests(change)):
                offer = (
                    f"--run-tests would run {', '.join(tests)} on both sides, and compare outputs"
                )
                found[change] = replace(verdict, notes=(compare(tests) if runs_tests else offer,))
        return found

    def _tests(self, change: Change) -> tuple[str, ...]:
        """Those that load a source which holds the edit, and which compiles on both sides."""
        results = (each for each in self._results if each.targets and _involves(each, change))
        return tuple(covering_tests(self._comparison.new, {each.plan.new.path for each in results}))

    def _judge(self, change: Change, first: Verdict) -> Verdict:
        results = [result for result in self._results if _involves(result, change)]
        if not results:
            return replace(
                first, reason=f"{first.reason}, and no compiled source includes this file"
            )
        broken = (
            each
            for each in results
            if each.new and each.new.error and each.old and not each.old.error
        )
        if result := next(broken, None):
            return self._blamed(change, result, self._new_error(result, first))
        if result := next((each for each in results if each.mismatches), None):
            reason, detail = explanations.difference(result)
            if result.plan.name != change.path:
                reason += f", in {result.plan.name}"
            detail = "\n".join(filter(None, (first.detail, detail)))
            changed = replace(
                first, verdict="changed", evidence="generated-code", reason=reason, detail=detail
            )
            return self._blamed(change, result, changed)
        for result in results:
            if result.trouble:
                return replace(
                    first,
                    reason=f"{result.plan.name} could not be compiled: {result.trouble}",
                )
            if result.old and (error := result.old.error):
                sides = "either side" if result.new and result.new.error else "the old side"
                reason = f"{result.plan.name} does not compile on {sides}"
                return replace(
                    first, reason=reason, detail=f"{error.path}:{error.line}: {error.message}"
                )
        return self._of_equal_code(change, first, results)

    def _new_error(self, result: Result, first: Verdict) -> Verdict:
        assert result.new and result.new.error
        error = result.new.error
        detail = "\n".join(
            filter(None, (first.detail, f"@@ {error.path}:{error.line}: error: {error.message}"))
        )
        subject = (
            "it" if self._sources.absolute(result.plan.name) == first.path else result.plan.name
        )
        reason = f"{subject} no longer compiles"
        return replace(
            first, verdict="changed", evidence="compile-error", reason=reason, detail=detail
        )

    def _blamed(self, change: Change, result: Result, changed: Verdict) -> Verdict:
        """A file that only had names or braces edited is not at fault while another may be."""
        suspects = [
            each
            for each in self._pending
            if _involves(result, each) and self._may_mean_something(each)
        ]
        if not suspects or change in suspects:
            return changed
        reason = f"it is compiled together with {suspects[0].path}, which changed"
        return replace(self._pending[change], reason=reason)

    def _may_mean_something(self, change: Change) -> bool:
        edits = self._edits(change)
        return not edits or any(edit.hunks for edit in edits)

    def _of_equal_code(self, change: Change, first: Verdict, results: list[Result]) -> Verdict:
        old, new = self._old.file(change.old_path), self._new.file(change.path)
        for side, entry in ((old, change.old), (new, change.new)):
            if entry and side.path not in side.usage.coverage.read:
                return replace(first, reason="no compiled configuration includes this file")
        if doubt := next(doubts(old, new, self._edits(change)), None):
            return replace(
                first,
                reason=doubt.reason,
                line=doubt.line,
                detail=first.detail * (doubt.line == first.line),
            )
        paths = dict.fromkeys(result.plan.new.path for result in results)
        reason = f"the generated code is equal {explanations.scope(results)}"
        if list(paths) != [change.path]:
            reason += (
                f", in {next(iter(paths)) if len(paths) == 1 else count(len(paths), 'source')}"
            )
        remarks = list(
            notes.of_layout(
                old.version.tokens, new.version.tokens, new.version.macros, self._sources.scan
            )
        )
        if change.path != change.old_path:
            remarks.insert(0, f"renamed from {change.old_path}")
        if (left_out := results[0].plan.left_out) and list(paths) != [change.path]:
            remarks.append(f"not compiled, as the settings say: {count(left_out, 'includer')}")
        dropped = dict.fromkeys(
            flag
            for each in results
            for side in (each.plan.old, each.plan.new)
            for flag in side.dropped_flags
        )
        if dropped:
            remarks.append(
                f"compiled without flags that are not on the allow-list: {' '.join(dropped)}"
            )
        return Verdict(first.path, "same", "generated-code", reason, tuple(remarks))

    def _edits(self, change: Change) -> list[Edit]:
        return edits_between(
            self._old.file(change.old_path).version, self._new.file(change.path).version
        )

    def _version(self, revision: Revision, path: str) -> Version:
        entry = revision.files.get(path)
        tokens = self._sources.tokens(entry) if entry and entry.is_file else Tokens(b"")
        return Version(tokens, self._sources.macros(path), self._facts)

    def _is_open(self, revision: Revision, path: str) -> bool:
        """A kernel test can launch any instance of a template in the source that it loads."""
        is_shared = not is_private(label(path), self._sources.table.included_sources)
        return is_shared or bool(covering_tests(revision, [path]))


def _involves(result: Result, change: Change) -> bool:
    sides = (
        (result.plan.old, result.old, change.old_path),
        (result.plan.new, result.new, change.path),
    )
    return any(
        (
            path in compiled.coverage.read
            if compiled and not compiled.error
            else path in (side.path, *side.headers)
        )
        for side, compiled, path in sides
    )
