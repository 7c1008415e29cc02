"""What the stage asks of the process that runs one test file, and what it gets back."""

from pathlib import Path

from msgspec import Struct

from nfc_tools.executor.messages import Options
from nfc_tools.project.cache import Cache
from nfc_tools.project.sections.build import BuildOptions
from nfc_tools.project.settings import Settings
from nfc_tools.report.finding import Finding
from nfc_tools.report.result import Remark
from nfc_tools.testing.coverage import Coverage
from nfc_tools.testing.inputs import Inputs


class Assignment(Struct):
    test: Path
    options: Options
    # pytest's -k.
    keywords: str
    records_calls: bool
    # The project.
    root: Path
    settings: Settings
    given: BuildOptions
    configuration: str
    cache: Cache
    jobs: int


class RecordedCall(Struct):
    """Digests of a call's arguments before it, and of its arrays and result after it."""

    test: str
    call: str
    inputs: str
    outputs: str


class Outcome(Struct):
    passed: int = 0
    failed: int = 0
    findings: list[Finding] = []
    problems: list[Remark] = []
    # One for each test that was skipped.
    skipped: list[Remark] = []
    missing_tool: str = ""
    coverage: Coverage | None = None
    calls: list[RecordedCall] = []
    # None if they could not all be followed.
    inputs: Inputs | None = None
    from_cache: bool = False
