"""Settings under `[tool.nfc.format]`."""

from nfc_tools.project.sections.section import Section


class FormatSettings(Section, frozen=True, kw_only=True):
    # With no --since, format only the lines that differ from HEAD.
    changed_lines_only: bool = False
    # The project's own clang-format: a name on PATH, or a path from the root.
    clang_format: str = ""
