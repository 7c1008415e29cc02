"""What formatting one file comes to."""

from collections.abc import Callable, Mapping
from pathlib import Path

from msgspec import Struct

from nfc_tools.errors import NfcError
from nfc_tools.report.verdicts import Verdict

LineRanges = tuple[tuple[int, int], ...]
# Gives a verdict on the new content of each file.
Prover = Callable[[Mapping[Path, bytes]], Mapping[Path, Verdict]]


class Refused(NfcError):
    """No result could be proven. The place is in the file as it stands."""

    def __init__(self, reason: str, position: tuple[int, int] = (1, 1), help: str = "") -> None:
        super().__init__(reason)
        self.position = position
        self.help = help


class Outcome(Struct, frozen=True, omit_defaults=True):
    """With no field set, the file is formatted already."""

    # Where the first change falls or, with `refusal`, where the proof failed.
    position: tuple[int, int] | None = None
    refusal: str = ""
    help: str = ""
    # What the formatter left alone, and why.
    remark: str = ""
    # Whether another set of macros could give another outcome.
    used_macros: bool = False
    # The new content, if it was asked for and differs.
    content: bytes | None = None
    is_reordered: bool = False

    @property
    def changes(self) -> bool:
        return self.position is not None and not self.refusal


class Formatted(Struct, frozen=True):
    """A formatter's result, with line feeds for line ends and with no byte order mark."""

    text: bytes
    remark: str = ""
    used_macros: bool = False
