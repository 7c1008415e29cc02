"""What any macro of the project may do to the code around its use."""

from collections.abc import Iterable

from nfc_tools.source.macros import Definition
from nfc_tools.source.macros_lines import is_reporting
from nfc_tools.source.macros_scan import MacroScan
from nfc_tools.source.tokens import HASHES, PASTES, Words, closing, find_all, word_at
from nfc_tools.verify.notes import is_macro_name


class MacroFacts:
    def __init__(self, scan: MacroScan) -> None:
        self._scan = scan
        self._definitions: dict[bytes, list[Definition]] = {}

    def is_defined(self, name: bytes) -> bool:
        return self._scan.defines(name)

    def may_be_macro(self, name: bytes) -> bool:
        return self.is_defined(name) or is_macro_name(name)

    def expansions(self, words: Iterable[bytes]) -> list[Definition]:
        """Every definition that expanding these words may come to use."""
        seen: set[bytes] = set()
        found: list[Definition] = []
        while names := set(filter(self.is_defined, words)) - seen:
            seen |= names
            unread = names - self._definitions.keys()
            self._definitions.update({name: [] for name in unread})
            for definition in self._scan.definitions(unread):
                self._definitions.setdefault(definition.name, []).append(definition)
            fresh = [definition for name in names for definition in self._definitions[name]]
            found += fresh
            words = {word for definition in fresh for word in _free_words(definition)}
        return found

    def may_hide_statements(self, statement: Words) -> bool:
        """Whether a macro may make several statements, or an open `if`, of what looks like one."""
        if is_macro_name(statement[0]) and not self.is_defined(statement[0]):
            return statement[0] != b"assert"
        return any(
            not {b";", b"if", b"else", b"{", b"}"}.isdisjoint(_outside_blocks(each.body))
            for each in self.expansions(set(statement))
        )

    def entangled_names(self, words: Words, new_names: Iterable[bytes]) -> set[bytes]:
        """The names that a rename within `words` cannot safely give up or take."""
        names = {word for word in (*words, *new_names) if self.is_defined(word)}
        names |= {word for word in (*words, *new_names) if word.startswith(b"__")}
        names.update(word for each in self.expansions(set(words)) for word in _free_words(each))
        for index in find_all(words, set(filter(self.is_defined, words))):
            expansions = self.expansions([words[index]])
            if word_at(words, index + 1) == b"(" and any(map(_pastes_names, expansions)):
                names.update(words[index : closing(words, index + 1)])
        return names

    def may_drop_or_quote(self, name: bytes) -> bool:
        """Whether an edit of this macro's arguments may miss the code, or show only in text."""
        if not self.is_defined(name):
            return is_macro_name(name) and is_reporting(name)
        return any(
            not set(each.parameters or ()) <= set(each.body)
            or not HASHES.isdisjoint(each.body)
            or b"assert" in each.body
            or (each.parameters is None and not each.body)
            for each in self.expansions([name])
        )


def _free_words(definition: Definition) -> set[bytes]:
    return set(definition.body) - set(definition.parameters or ())


def _pastes_names(definition: Definition) -> bool:
    body = definition.body
    return any(word_at(body, index - 1) != b"," for index in find_all(body, PASTES))


def _outside_blocks(body: Words) -> Words:
    """Without the inside of `do { ... } while (0)`, which is one statement."""
    if tuple(body[:2]) == (b"do", b"{"):
        return body[closing(body, 1) + 1 :]
    return body
