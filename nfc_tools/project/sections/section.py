"""What all tables of settings have in common."""

from msgspec import Struct


class Strict(Struct, frozen=True, kw_only=True, rename="kebab", forbid_unknown_fields=True):
    """A table whose keys are spelled with hyphens, and in which an unknown key is an error."""


class Section(Strict, frozen=True, kw_only=True):
    # Patterns, as in .gitignore, of files that this stage leaves out.
    exclude: tuple[str, ...] = ()
