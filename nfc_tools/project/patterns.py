"""Matching paths against the patterns in settings, which are written as in .gitignore."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path

from nfc_tools.errors import NfcError


def matches(patterns: tuple[str, ...], path: Path, root: Path) -> bool:
    return bool(patterns) and _matcher(patterns)(os.path.relpath(path, root))


@cache
def _matcher(patterns: tuple[str, ...]) -> Callable[[str], bool]:
    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines(patterns).match_file
    except ValueError as error:
        raise NfcError(f"bad path pattern in the settings: {error}") from None
