"""Settings under `[tool.nfc.format]`."""

from nfc_tools.project.sections.section import Section


class FormatSettings(Section, frozen=True, kw_only=True):
    pass
