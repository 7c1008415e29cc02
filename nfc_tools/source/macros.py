"""Which arguments of which macros become text, so that their spacing is data."""

import os
import re
import threading
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import lru_cache

from msgspec import Struct

from nfc_tools.source.tokens import (
    HASHES,
    PASTES,
    Tokens,
    Words,
    arguments,
    closing,
    enclosing,
    find_all,
    word_at,
)

LINE_NAMES = frozenset((b"__LINE__", b"__builtin_LINE"))
# A macro with such a name is taken to quote its arguments, unless the project defines it.
QUOTING_NAME = re.compile(
    rb"STRINGI[FZ]|^__stringify|^__X?STRING$|^(?:[A-Z0-9_]*_)?(?:XSTR|TO_?STRING|QUOTE)$|^STR$"
)
COMMON_QUOTING_NAMES = {
    b"BOOST_PP_STRINGIZE",
    b"C10_STRINGIZE",
    b"PYBIND11_TOSTRING",
    b"Py_STRINGIFY",
    b"__stringify",
}
# Deeper chains of macros are taken to do the worst.
MAX_DEPTH = 100


class Definition(Struct, frozen=True, array_like=True):
    name: bytes
    # None for a macro that takes no arguments. A variadic parameter goes by the name that it has
    # in the body.
    parameters: tuple[bytes, ...] | None
    is_variadic: bool
    body: tuple[bytes, ...]
    # The source file to which the definition is private, or "" if any file may see it.
    owner: str


class MacroTable(Struct, frozen=True):
    """All that a proof needs to know of a project's macros."""

    definitions: list[Definition]
    # The macros whose own bodies may end up in a string or a header's name.
    quoted_bodies: list[bytes]
    # The names of source files that another file includes.
    included_sources: list[str]
    # By function and position: whether a parameter that is given a line only feeds messages
    # (true) or is computed with (false). Absent where the project's code does not show.
    line_parameters: dict[tuple[bytes, int], bool] = {}


class Quoting(Struct, frozen=True):
    """The arguments that a macro quotes without evaluating them."""

    positions: frozenset[int] = frozenset()
    # From this position on, the arguments are quoted together with the commas between them.
    rest: int | None = None

    def __bool__(self) -> bool:
        return bool(self.positions) or self.rest is not None


_NOTHING = Quoting()
_EVERYTHING = Quoting(rest=0)


def parse_definition(tokens: Tokens, directive: range, owner: str = "") -> Definition | None:
    words = tokens.words[directive.start : directive.stop]
    if len(words) < 3 or words[1] != b"define":
        return None
    if word_at(words, 3) != b"(" or tokens.is_spaced(directive[3]):
        return Definition(words[2], None, False, tuple(words[3:]), owner)
    end = closing(words, 3)
    first_words = (words[each.start] for each in arguments(words, 3) if each)
    parameters = tuple(b"__VA_ARGS__" if word == b"..." else word for word in first_words)
    return Definition(
        words[2], parameters, words[end - 1] == b"...", tuple(words[end + 1 :]), owner
    )


def stem(name: bytes) -> bytes:
    """What is left of `STR_2` where pasting picks one of a numbered family."""
    return name.rstrip(b"0123456789")


def label(path: str | os.PathLike[str]) -> str:
    """A path as a table holds it: text that can be encoded, whatever bytes the name has."""
    return os.fsencode(path).decode("latin-1")


def is_source(path: str) -> bool:
    return path.lower().endswith((".c", ".cc", ".cpp", ".cxx", ".c++", ".cu"))


def is_private(path: str, included_names: Collection[str]) -> bool:
    """Whether a file is a source that no other includes."""
    return is_source(path) and os.path.basename(path) not in included_names


class Macros:
    """The macros that one file may see. Where a name has several definitions, the worst counts."""

    def __init__(self, table: MacroTable, owner: str | None) -> None:
        """With no `owner`, all count: a header may rely on what any source defines before it."""
        self.quoted_bodies = frozenset(table.quoted_bodies)
        self.line_parameters = table.line_parameters
        self.names: dict[bytes, list[Definition]] = defaultdict(list)
        for definition in table.definitions:
            if owner is None or definition.owner in ("", owner):
                self.names[definition.name].append(definition)
        self._families: dict[bytes, list[bytes]] = defaultdict(list)
        for name in self.names:
            if stem(name) not in self.names:
                self._families[stem(name)].append(name)
        self._quoting: dict[bytes, Quoting] = {b"_Pragma": _EVERYTHING}
        self._candidates = {*self.names, *self._families, *COMMON_QUOTING_NAMES, b"_Pragma"}
        self._depth = 0

    def quoting(self, name: bytes) -> Quoting:
        if name not in self._quoting:
            if self._depth > MAX_DEPTH:
                return _EVERYTHING
            # A macro does not expand inside itself.
            self._quoting[name] = _NOTHING
            self._depth += 1
            self._quoting[name] = self._work_out(name)
            self._depth -= 1
        return self._quoting[name]

    def quoted_spans(self, words: Words) -> Iterator[range]:
        """The runs of `words` that some macro turns into text and nothing else."""
        quoting_names = self._quoting_names(words)
        for index in find_all(words, quoting_names) if quoting_names else ():
            if word_at(words, index - 1) in (b"define", b"undef", b"ifdef", b"ifndef"):
                continue
            if word_at(words, index + 1) == b"(":
                yield from _quoted_arguments(words, index + 1, self.quoting(words[index]))
            elif (opening := enclosing(words, index)) is not None and words[opening] == b"(":
                # The macro is handed to another, which may apply it to any other argument.
                yield from _quoted_arguments(words, opening, _EVERYTHING)

    def _quoting_names(self, words: Words) -> set[bytes]:
        present = set(words)
        known = present & self._candidates
        known.update(filter(QUOTING_NAME.search, filter(bytes.isupper, present)))
        return set(filter(self.quoting, known))

    def _work_out(self, name: bytes) -> Quoting:
        if name in self._families:
            return _EVERYTHING if any(map(self.quoting, self._families[name])) else _NOTHING
        if name not in self.names:
            return _EVERYTHING if QUOTING_NAME.search(name) else _NOTHING
        each = [self._quoting_of(definition) for definition in self.names[name]]
        rest = min((one.rest for one in each if one.rest is not None), default=None)
        return Quoting(frozenset().union(*(one.positions for one in each)), rest)

    def _quoting_of(self, definition: Definition) -> Quoting:
        body, parameters = definition.body, definition.parameters or ()
        quoted = {index for span in self.quoted_spans(body) for index in span}
        for index in find_all(body, self._quoting_names(body) - set(parameters)):
            if word_at(body, index + 1) != b"(":
                # The call is completed elsewhere, with arguments that cannot be told from here.
                opening = enclosing(body, index)
                if opening is None or body[opening] != b"(" or PASTES.intersection(body):
                    return _EVERYTHING
            elif definition.is_variadic:
                # Several arguments in one can reach any parameter of the callee.
                call = range(index, closing(body, index + 1))
                quoted.update(at for at in call if body[at] == parameters[-1])
        for index in find_all(body, HASHES):
            quoted.add(index + 1)
            if body[index + 1 : index + 3] == (b"__VA_OPT__", b"("):
                quoted.update(range(index, closing(body, index + 2)))
        positions = set()
        for position, parameter in enumerate(parameters):
            uses = set(find_all(body, (parameter,)))
            if uses & quoted and not any(_is_evaluated(body, use) for use in uses - quoted):
                positions.add(position)
        last_position = len(parameters) - 1
        if definition.is_variadic and last_position in positions:
            return Quoting(frozenset(positions - {last_position}), last_position)
        return Quoting(frozenset(positions))


class MacroViews:
    """The `Macros` of each file. Most files see the same ones, and share the answers."""

    def __init__(self, table: MacroTable) -> None:
        self._included = frozenset(table.included_sources)
        self._owners = {definition.owner for definition in table.definitions}
        # A `Macros` works its answers out in place, so each thread has its own.
        self._view = lru_cache(32)(lambda viewer, _thread: Macros(table, viewer))

    def seen_by(self, path: str | os.PathLike[str]) -> Macros:
        viewer: str | None = label(path)
        if not is_private(label(path), self._included):
            viewer = None
        elif viewer not in self._owners:
            viewer = ""
        return self._view(viewer, threading.get_ident())


def _is_evaluated(body: Words, index: int) -> bool:
    before, after = word_at(body, index - 1), word_at(body, index + 1)
    # `, ## __VA_ARGS__` only drops a comma.
    is_pasted = after in PASTES or (before in PASTES and word_at(body, index - 2) != b",")
    return not is_pasted


def _quoted_arguments(words: Words, opening: int, quoting: Quoting) -> Iterator[range]:
    found = arguments(words, opening)
    yield from (found[position] for position in quoting.positions if position < len(found))
    if quoting.rest is not None and quoting.rest < len(found):
        stop = found[-1].stop
        # In `PICK(2)(a + b)`, what is quoted may be a later list.
        while quoting.rest == 0 and word_at(words, stop + 1) == b"(":
            stop = closing(words, stop + 1)
        yield range(found[quoting.rest].start, stop)
