"""From what the rules found in each file to what is shown: selection, suppressions and fixes."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from nfc_tools.lint.choice import Choice
from nfc_tools.lint.outcome import Outcome
from nfc_tools.lint.rule import Edit, load
from nfc_tools.lint.suppressions import Suppression, Suppressions, suppressions_in
from nfc_tools.project.project import Project
from nfc_tools.project.selection import Selection
from nfc_tools.project.text import Unreadable, read_source
from nfc_tools.report.finding import Finding, Note

_BINDINGS, _UNUSED = "untested-binding", "unused-suppression"


def by_cause(findings: list[Finding], outcomes: Iterable[Outcome]) -> list[Finding]:
    """One finding for each cause. It comes after the suppressions, which are for one line each."""
    groups: dict[int, list[Finding]] = {id(finding): [finding] for finding in findings}
    for outcome in outcomes:
        first: dict[int, list[Finding]] = {}
        for finding, leader in zip(outcome.findings, outcome.leaders, strict=True):
            own = groups.get(id(finding))
            if own and (group := first.setdefault(leader, own)) is not own:
                group += groups.pop(id(finding))
    found = []
    for group in groups.values():
        head, *others = sorted(group, key=lambda each: (each.path, each.line))
        notes = (Note(each.path, each.line, each.column, "and here") for each in others)
        found.append(replace(head, notes=(*head.notes, *notes)))
    return found


class Review:
    def __init__(
        self, project: Project, selection: Selection, choice: Choice, outcomes: dict[Path, Outcome]
    ) -> None:
        self.outcomes = outcomes
        self.findings: list[Finding] = []
        self.fixes: dict[Path, list[Edit]] = defaultdict(list)
        self._project = project
        self._suppressions = cache(self._suppressions_of)
        self._used: set[tuple[str, Suppression, str]] = set()

        found = [finding for outcome in outcomes.values() for finding in outcome.findings]
        wants_bindings = choice.gives_advice(_BINDINGS) or selection.changes is not None
        if choice.is_on(_BINDINGS) and wants_bindings:
            found += load(_BINDINGS).check_project(project, list(outcomes), selection.changes)
        # A header's fault is met through each file that includes it, with other values each time.
        shown: dict[tuple[str, int, str], Finding] = {}
        for finding in sorted(found, key=lambda each: each.severity == "advice"):
            if (
                not self._is_silenced(finding)
                and choice.shows(finding)
                and self._is_wanted(finding)
            ):
                shown.setdefault((finding.path, finding.line, finding.rule), finding)
        self.findings = list(shown.values())
        for path, outcome in outcomes.items():
            for line, rule, edit in outcome.fixes:
                if (str(path), line, rule) in shown:
                    self.fixes[path].append(edit)
            if choice.is_on(_UNUSED) and outcome.suppressions:
                self._add_unused(path, outcome)

    def _is_silenced(self, finding: Finding) -> bool:
        silencing = {
            (path, suppression, finding.rule)
            for path in {finding.path, *(note.path for note in finding.notes)}
            for suppression in self._suppressions(path).of(finding, path)
        }
        self._used |= silencing
        return bool(silencing)

    def _is_wanted(self, finding: Finding) -> bool:
        """A header's fault is shown from the files that use it, unless it is excluded."""
        path, project = Path(finding.path), self._project
        excluded = (*project.settings.exclude, *project.settings.lint.exclude)
        return path in self.outcomes or (
            path.is_relative_to(project.root) and not project.matches(excluded, path)
        )

    def _suppressions_of(self, path: str) -> Suppressions:
        if outcome := self.outcomes.get(Path(path)):
            return Suppressions(outcome.suppressions)
        try:
            return Suppressions(suppressions_in(read_source(Path(path))))
        except Unreadable:
            return Suppressions([])

    def _add_unused(self, path: Path, outcome: Outcome) -> None:
        for suppression in outcome.suppressions:
            unused = [
                rule
                for rule in suppression.rules
                if (str(path), suppression, rule) not in self._used and rule != _BINDINGS
            ]
            is_empty = not suppression.rules
            if (unused or is_empty) and self._has_seen_all(path, outcome, suppression):
                finding, is_removable = load(_UNUSED).finding(str(path), suppression, unused)
                if _UNUSED not in suppression.rules and not self._is_silenced(finding):
                    self.findings.append(finding)
                    if is_removable and suppression.removal:
                        self.fixes[path].append(suppression.removal)

    def _has_seen_all(self, path: Path, outcome: Outcome, suppression: Suppression) -> bool:
        """Whether this run has checked all the code that the suppression could be there for."""
        first, last = suppression.covers or (0, 1 << 60)
        if any(start <= last and first <= end for start, end in outcome.unread + outcome.inactive):
            return False
        source = self._project.classify(path)
        if source is None or not source.is_header:
            return True
        others = [
            file.path
            for file in self._project.sources
            if file.language != "python" and file.path not in self.outcomes
        ]
        return not self._project.includes.includers({path}, others)
