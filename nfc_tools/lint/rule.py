"""What a rule is.

A rule is one module of `rules/`, named as the rule is. Its docstring is its page, with examples
that the tests run. It defines `check(trace)`, or `check_file(file)`, or both, which yield `Fault`s.
"""

import os
import re
from collections.abc import Hashable
from functools import cache, cached_property
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from msgspec import Struct

from nfc_tools.report.finding import Severity
from nfc_tools.source.lexical import comments, without_comments
from nfc_tools.source.model import Function, Node, Span

if TYPE_CHECKING:
    from nfc_tools.lint.analysis.events import Event

_CUDA = re.compile(
    rb"__(?:global|device|shared)__|<<<\s*[\w({]|threadIdx|cuda[A-Z]\w+\(|CUDAStream"
)
_MAX_QUOTE = 60
_ACCESSOR_EFFECTS = 4


class Edit(Struct, frozen=True):
    start: int
    end: int
    text: str


class Fault(Struct, frozen=True):
    at: Node | Span
    message: str
    help: str = ""
    notes: tuple[tuple[Node | Span, str], ...] = ()
    severity: Severity = "warning"
    # Only an edit that is certain to be right, in the file that `at` is in.
    fix: Edit | None = None
    # A rule's faults of one cause are shown as one finding, with a note on each of the others.
    cause: Hashable = None


class File:
    """A file that is linted."""

    def __init__(self, path: str, contents: dict[str, bytes], is_cuda: bool) -> None:
        self.path = path
        # The file itself, and the project's headers that it may include.
        self.contents = contents
        self.content = contents[path]
        self.has_cuda = is_cuda or bool(_CUDA.search(self.content) and _CUDA.search(self.code))
        # Of a file with no CUDA, only those that label an argument.
        self.functions: list[Function] = []
        self.is_read_whole = True

    @cached_property
    def code(self) -> bytes:
        return without_comments(self.content)

    @cached_property
    def comments(self) -> list[Span]:
        return [Span(self.path, start, end) for start, end in comments(self.content)]

    def text(self, at: Node | Function | Span) -> str:
        """The source of `at`, without comments."""
        span = span_of(at)
        code = without_comments(self.contents.get(span.path, b""))
        return code[span.start : span.end].decode(errors="replace")

    def quote(self, at: Node) -> str:
        text = re.sub(r"\s+", " ", self.text(at))
        return f"`{text if len(text) <= _MAX_QUOTE else text[: _MAX_QUOTE - 3] + '...'}`"


def span_of(at: Node | Function | Span) -> Span:
    return at if isinstance(at, Span) else at.origin.span()


def called_from(event: "Event") -> tuple[tuple[Node, str], ...]:
    """A note on the call that leads to an event in a helper."""
    return tuple((call, "called from here") for call in event.context.calls[:1])


def is_in_accessor(event: "Event") -> bool:
    context = event.context
    return bool(context.calls) and len(context.function.definition.effects) <= _ACCESSOR_EFFECTS


def site(event: "Event") -> Node:
    """Where an event belongs: an accessor or a header's helper only does as its caller says."""
    places = [*event.context.calls, event.node]
    if is_in_accessor(event):
        places.pop()
    # Not the file being linted: each that includes a kernel must name the same place.
    own = span_of(places[0]).path
    return next(each for each in reversed(places) if span_of(each).path == own)


@cache
def rule_names() -> tuple[str, ...]:
    files = os.listdir(os.path.join(os.path.dirname(__file__), "rules"))
    modules = (name[:-3] for name in files if name.endswith(".py") and not name.startswith("_"))
    return tuple(sorted(name.replace("_", "-") for name in modules))


def load(name: str) -> ModuleType:
    return import_module(f"nfc_tools.lint.rules.{name.replace('-', '_')}")
