"""Settings under `[tool.nfc.verify]`."""

from nfc_tools.project.sections.section import Section


class VerifySettings(Section, frozen=True, kw_only=True):
    # A regular expression. A commit whose subject holds a match claims to change nothing.
    subject_pattern: str = r"\bNFCI?\b|(?i:[\[(]nfc[\])]|\bno functional changes?\b)"
