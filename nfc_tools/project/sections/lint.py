"""Settings under `[tool.nfc.lint]`."""

from nfc_tools.project.sections.section import Section


class LintSettings(Section, frozen=True, kw_only=True):
    # Rule names, ruff codes, "default" or "all". Empty is "default".
    select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
