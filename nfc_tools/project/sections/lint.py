"""Settings under `[tool.nfc.lint]`."""

from nfc_tools.project.sections.section import Section


class LintSettings(Section, frozen=True, kw_only=True):
    pass
