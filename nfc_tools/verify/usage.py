"""Which parts of a revision's text the compiler made use of."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, cached_property

from msgspec import Struct, field

from nfc_tools.verify.edits import Version
from nfc_tools.verify.outline import Branch, Item

_MANGLED_VARIABLE = re.compile(r"_Z(?:L|N.*?L?)?(\d+)(\w+?)E?")


class Coverage(Struct):
    """What some compiles reported, by path from the top of the repository."""

    read: set[str] = field(default_factory=set)
    lines: dict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    # The arms of `#if` that were compiled, each by the first token of its directive.
    arms: dict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    symbols: set[str] = field(default_factory=set)

    def add(self, other: "Coverage") -> None:
        self.read |= other.read
        self.symbols |= other.symbols
        for own, more in ((self.lines, other.lines), (self.arms, other.arms)):
            for path, numbers in more.items():
                own[path] |= numbers


class Usage:
    """One revision, with all that its compiles covered."""

    def __init__(
        self, coverage: Coverage, version: Callable[[str], Version], is_open: Callable[[str], bool]
    ) -> None:
        """`is_open` says whether code that was not compiled here could include a file."""
        self.coverage = coverage
        self.file = cache(lambda path: UsedFile(self, path, version(path), is_open(path)))

    def users(self, name: bytes) -> Iterator[tuple["UsedFile", Item, list[int]]]:
        """The items that mention a name, each with where it does."""
        for file in map(self.file, sorted(self.coverage.read)):
            tokens = file.version.tokens
            for item in file.version.outline.items if name in tokens.text else ():
                if places := [index for index in item.indices if tokens.words[index] == name]:
                    yield file, item, places

    def is_used(self, name: bytes) -> bool:
        """Whether the name is that of an emitted variable, or leads to some emitted code."""
        queue = [name]
        for current in queue:
            if current.decode(errors="replace") in self._variables:
                return True
            for file, item, places in self.users(current):
                if not any(map(file.is_active, places)):
                    continue
                names = file.version.outline.names(item)
                # A macro at the top level can expand to whole functions.
                is_call = item.kind == "declaration" and all(
                    map(file.version.facts.is_defined, names)
                )
                if (item.kind == "function" or is_call) and file.made_code(item.indices):
                    return True
                if current not in names:
                    queue += [each for each in names if each not in queue]
        return False

    @cached_property
    def _variables(self) -> set[str]:
        symbols = self.coverage.symbols
        mangled = filter(None, map(_MANGLED_VARIABLE.fullmatch, symbols))
        return symbols | {each[2] for each in mangled if len(each[2]) == int(each[1])}


class UsedFile:
    def __init__(self, usage: Usage, path: str, version: Version, is_open: bool) -> None:
        self.usage, self.path, self.version, self.is_open = usage, path, version, is_open

    @cached_property
    def inactive(self) -> list[Branch]:
        arms = self.usage.coverage.arms[self.path]
        return [each for each in self.version.outline.branches if each.directive.start not in arms]

    def is_active(self, index: int) -> bool:
        return not any(index in branch.span for branch in self.inactive)

    def made_code(self, indices: list[int]) -> bool:
        """Whether any line from the first of these tokens to the last gave rise to code."""
        first, last = (self.version.tokens.line(indices[end]) for end in (0, -1))
        return not self.usage.coverage.lines[self.path].isdisjoint(range(first, last + 1))
