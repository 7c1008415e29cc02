"""The one type in which every stage says that something is wrong."""

from typing import Literal

from msgspec import Struct

Severity = Literal["error", "warning", "advice"]


class Note(Struct, frozen=True):
    """A second place that explains a finding."""

    path: str
    line: int
    column: int
    message: str


class Finding(Struct, frozen=True):
    """A fault at a place.

    Paths are absolute, and renderers shorten them. Lines and columns count from 1; a column counts
    characters, not bytes, and never the byte order mark. A place that is not known is 1.
    """

    path: str
    line: int
    column: int
    rule: str
    severity: Severity
    message: str
    help: str = ""
    notes: tuple[Note, ...] = ()
    # One past the last character to underline. With 0, the word at `column` is underlined.
    end_column: int = 0
    # Preformatted lines that belong to the message, such as a table of wrong elements.
    detail: str = ""

    @property
    def place(self) -> tuple[str, int, int]:
        return self.path, self.line, self.column

    @property
    def explanation(self) -> str:
        """The message, detail and help as one text, for formats that have one field."""
        return "\n".join(part for part in (self.message, self.detail, self.help) if part)
