"""Settings under `[tool.nfc.verify]`."""

from nfc_tools.project.sections.section import Strict


class VerifySettings(Strict, frozen=True, kw_only=True):
    pass
