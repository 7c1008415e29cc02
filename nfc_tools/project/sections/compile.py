"""Settings under `[tool.nfc.compile]`."""

from typing import Annotated

from msgspec import Meta

from nfc_tools.project.sections.section import Section


class CompileSettings(Section, frozen=True, kw_only=True):
    # Seconds that one call of a compiler may take.
    timeout: Annotated[float, Meta(gt=0, le=1e6)] = 1800
