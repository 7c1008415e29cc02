"""Finding, in all of a project's files, the macros through which layout can reach a program.

Every `#define` counts, whatever condition it stands under and whoever includes it, so the result
errs towards too much. The text is searched first, and only the few suspects are lexed.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable

from nfc_tools.project.cache import digest
from nfc_tools.source.macros import (
    COMMON_QUOTING_NAMES,
    LINE_NAMES,
    QUOTING_NAME,
    Definition,
    Macros,
    MacroTable,
    is_private,
    is_source,
    parse_definition,
    stem,
)
from nfc_tools.source.macros_calls import Questions, Search, line_parameters
from nfc_tools.source.tokens import SPLICE, Tokens, plain_text

_GAP = rb"(?:[ \t\f\v]|/\*.*?\*/)*+"
_LITERAL = rb"""R"([^\s()\\]{0,16})\(.*?\)\2"|"(?:\\.|[^"\\\n])*+"|'(?:\\.|[^'\\\n])*+'"""
_REST_OF_LINE = rb"(?:[^\n/\"'R]++|/\*.*?\*/|//[^\n]*+|" + _LITERAL + rb"|[^\n])*+"
# The look-ahead lets a definition in a comment overlap the real ones after it.
_DEFINE = re.compile(rb"#" + _GAP + rb"define\b" + _GAP + rb"(?=(" + _REST_OF_LINE + rb"))", re.S)
_INCLUDE = re.compile(
    rb"#" + _GAP + rb"include\w*" + _GAP + rb'(?:["<]([^">\n\0]+)|([^\n]*))', re.S
)
_WORD = re.compile(rb"[A-Za-z_$][\w$]*")
_QUOTE_OPERATOR = re.compile(rb"(?<!#)#(?!#)|%:")


class MacroScan:
    """Add each file, or each version of it, and then ask for the `table`."""

    def __init__(self) -> None:
        self._texts: list[bytes] = []
        self._directives: list[object] = []
        self._search = Search([])
        # By macro name: the text after `#define`, and the file that holds it.
        self._written: dict[bytes, set[tuple[bytes, str]]] = defaultdict(set)
        # As `label` spells them.
        self._included_names: set[str] = set()
        self._names_of_headers: set[bytes] = set()
        self._quoting_names: set[bytes] = set()

    def add(self, path: str, content: bytes) -> list[str]:
        """Take in one file, and return the names that it includes."""
        text = SPLICE.sub(b"", plain_text(content)).replace(b"%:define", b"#define")
        self._texts.append(text)
        defines, named = _DEFINE.findall(text), _INCLUDE.findall(text)
        self._directives.append((defines, named))
        for written, _ in defines:
            if name := _WORD.match(written):
                self._written[name[0]].add((written, path))
        includes = []
        for header, computed in named:
            if header:
                includes.append(os.fsdecode(header))
                self._included_names.add(header.rpartition(b"/")[2].decode("latin-1"))
            else:
                self._names_of_headers.update(_WORD.findall(computed))
        return includes

    def defines(self, name: bytes) -> bool:
        return name in self._written

    def definitions(self, names: Iterable[bytes]) -> list[Definition]:
        found = sorted(each for name in names for each in self._written.get(name, ()))
        unique = {
            self._definition(tokens, directive, path): None
            for (_, path), (tokens, directive) in zip(
                found, _lexed([written for written, _ in found]), strict=True
            )
        }
        return [each for each in unique if each is not None]

    def table(self) -> MacroTable:
        definitions = self.definitions(self._suspects())
        included = sorted(filter(is_source, self._included_names))
        macros = Macros(MacroTable(definitions, [], included), owner=None)
        self._search = Search(self._texts)
        bodies = sorted(self._quoted_bodies(macros))
        return MacroTable(definitions, bodies, included, line_parameters(macros, self._search))

    def footprints(self) -> tuple[Questions, list[str]]:
        """What `table` asked, and for each file a digest of all that it took from that file."""
        each = zip(self._directives, self._search.answers, strict=True)
        prints = [digest(directives, sorted(answers.items())) for directives, answers in each]
        return self._search.questions, prints

    @classmethod
    def footprint(cls, content: bytes, questions: Questions) -> str:
        """An edit that leaves a file's footprint as it was leaves the table as it was."""
        scan = cls()
        scan.add("", content)
        scan._search = Search(scan._texts)
        scan._search.repeat(questions)
        return scan.footprints()[1][0]

    def _definition(self, tokens: Tokens, directive: range, path: str) -> Definition | None:
        owner = path if is_private(path, self._included_names) else ""
        return parse_definition(tokens, directive, owner)

    def _suspects(self) -> set[bytes]:
        """The macros that hold a `#` or a line number, and all that mention those."""
        users = defaultdict(list)
        queue = [*LINE_NAMES, b"_Pragma"]
        for name, versions in self._written.items():
            text = b"\n".join(written for written, _ in versions)
            for word in set(_WORD.findall(text)):
                users[word].append(name)
            if _QUOTE_OPERATOR.search(text):
                queue.append(name)
        self._quoting_names = set(filter(QUOTING_NAME.search, users)) | COMMON_QUOTING_NAMES
        queue += self._quoting_names
        suspects = set(queue)
        for name in queue:
            fresh = {*users.get(name, ()), *users.get(stem(name), ())} - suspects
            suspects |= fresh
            queue += fresh
        return suspects

    def _quoted_bodies(self, macros: Macros) -> set[bytes]:
        """The macros that may be expanded and then quoted, as in `TO_STRING(VERSION)`."""
        known = {*macros.names, *self._quoting_names, b"_Pragma"}
        quoting = list(filter(macros.quoting, known))
        mentioned = set(self._names_of_headers)
        for words in self._search.calls_of(quoting):
            mentioned.update(words[index] for span in macros.quoted_spans(words) for index in span)
            # In `LIST(STR)`, it is the body of LIST that gets quoted.
            mentioned.update(name for name in words[:1] if name not in known)
        queue = [name for name in mentioned if name in self._written]
        bodies = set(queue)
        for name in queue:
            text = b"\n".join(written for written, _ in self._written[name])
            fresh = (set(_WORD.findall(text)) & self._written.keys()) - bodies
            bodies |= fresh
            queue += fresh
        return bodies


def _lexed(written: list[bytes]) -> list[tuple[Tokens, range]]:
    if not written:
        return []
    tokens = Tokens(b"".join(b"#define %b\n\n" % each for each in written))
    if len(tokens.directives) == len(written) or len(written) == 1:
        return [(tokens, directive) for directive in tokens.directives[: len(written)]]
    # One of them, met in a comment or a string, opens a comment that swallows others.
    middle = len(written) // 2
    return _lexed(written[:middle]) + _lexed(written[middle:])
