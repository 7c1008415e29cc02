"""What a call of a kernel can raise."""

import re

from nfc_tools.report import text
from nfc_tools.report.finding import Finding
from nfc_tools.report.result import Report, StageResult


def _rendered(findings: list[Finding]) -> str:
    whole = re.sub(
        r"\x1b\[[\d;]*m", "", text.render(Report([StageResult("test", findings=findings)]))
    )
    # The last paragraph is the summary of a stage.
    return whole.strip().rpartition("\n\n")[0]


class KernelFault(AssertionError):
    """The code did not compile, crashed, or failed one of the executor's checks."""

    def __init__(self, findings: list[Finding]) -> None:
        super().__init__(findings)
        self.findings = findings
        self.rules = {finding.rule for finding in findings}

    def __str__(self) -> str:
        return _rendered(self.findings)


class KernelWarning(UserWarning):
    """A finding that fails no test."""

    def __init__(self, finding: Finding | str) -> None:
        """xdist rebuilds a warning from its text."""
        super().__init__(finding if isinstance(finding, str) else _rendered([finding]))
        self.finding = finding


class CudaError(RuntimeError):
    def __init__(self, function: str, code: int, name: str) -> None:
        super().__init__(function, code, name)
        self.function, self.code, self.name = function, code, name

    def __str__(self) -> str:
        return f"{self.function} gave {self.name} ({self.code})"
