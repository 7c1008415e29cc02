"""Which rules are on, from the settings and from `--select` and `--ignore`."""

import re
from collections.abc import Sequence

from nfc_tools.errors import NfcError
from nfc_tools.lint.rule import rule_names
from nfc_tools.project.sections.lint import LintSettings
from nfc_tools.report.finding import Finding

# "default" is every rule without its advice, and ruff as the project has set it up.
_DEFAULT, _WITH_ADVICE = "default", ("advice", "all", "ALL")
_RUFF_CODE = re.compile(r"[A-Z]+[0-9]*")


class Choice:
    def __init__(
        self, settings: LintSettings, select: Sequence[str], ignore: Sequence[str]
    ) -> None:
        asked = _names(select)
        selected = asked or _names(settings.select) or [_DEFAULT]
        # A rule that is asked for on the command line overrides the settings.
        ignored = [
            *_names(ignore),
            *(name for name in _names(settings.ignore) if name not in asked),
        ]
        everything = not set(selected).isdisjoint(_WITH_ADVICE)
        self._has_default = everything or _DEFAULT in selected
        self._with_advice = set(rule_names() if everything else selected) - set(ignored)
        if not set(ignored).isdisjoint(_WITH_ADVICE):
            self._with_advice = set()
        self._on = set(rule_names() if self._has_default else selected) - set(ignored)
        self._ruff_selected = list(filter(_is_ruff_code, selected))
        self._ruff_ignored = list(filter(_is_ruff_code, ignored))

    def is_on(self, rule: str) -> bool:
        return rule in self._on

    def gives_advice(self, rule: str) -> bool:
        return rule in self._with_advice

    def shows(self, finding: Finding) -> bool:
        return (self.gives_advice if finding.severity == "advice" else self.is_on)(finding.rule)

    @property
    def ruff_options(self) -> list[str] | None:
        """None if nothing of ruff's is selected."""
        if not self._has_default and not self._ruff_selected:
            return None
        select = "--extend-select" if self._has_default else "--select"
        return [
            *(f"{select}={code}" for code in self._ruff_selected),
            *(f"--ignore={code}" for code in self._ruff_ignored),
        ]


def unknown_rule(name: str) -> str:
    from difflib import get_close_matches

    close = get_close_matches(name, rule_names(), n=1)
    hint = f"did you mean `{close[0]}`?" if close else "`nfc rule` lists the rules"
    return f"there is no rule `{name}`; {hint}"


def _is_ruff_code(name: str) -> bool:
    return name not in _WITH_ADVICE and bool(_RUFF_CODE.fullmatch(name))


def _names(given: Sequence[str]) -> list[str]:
    names = [name for each in given for name in each.replace(",", " ").split()]
    for name in names:
        if name not in (_DEFAULT, *_WITH_ADVICE, *rule_names()) and not _is_ruff_code(name):
            raise NfcError(unknown_rule(name))
    return names
