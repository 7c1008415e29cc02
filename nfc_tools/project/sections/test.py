"""Settings under `[tool.nfc.test]`."""

from typing import Annotated, Literal

from msgspec import Meta

from nfc_tools.project.sections.section import Section


class TestSettings(Section, frozen=True, kw_only=True):
    # With "auto", tests run on a GPU if there is one.
    backend: Literal["auto", "cpu", "gpu"] = "auto"
    # Turns of loops, with no block finishing, after which the CPU executor reports a hang.
    step_limit: Annotated[int, Meta(gt=0, le=2**62)] = 500_000_000
    # Seconds that one call of a test may take.
    timeout: Annotated[float, Meta(gt=0)] = 600
