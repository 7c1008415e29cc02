"""Settings under `[tool.nfc.test]`."""

from nfc_tools.project.sections.section import Section


class TestSettings(Section, frozen=True, kw_only=True):
    pass
