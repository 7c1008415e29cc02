"""What was edited in a file, item by item, and which edits cannot mean anything anywhere."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import cached_property

from msgspec import Struct

from nfc_tools.source.macros import Macros
from nfc_tools.source.tokens import Tokens, find_all
from nfc_tools.source.tokens_alignment import regrouping
from nfc_tools.source.tokens_proof import line_uses, text_spans
from nfc_tools.verify.macro_facts import MacroFacts
from nfc_tools.verify.outline import Item, Outline
from nfc_tools.verify.renames import renamed_positions
from nfc_tools.verify.statements import controlled_statements

# A token, with all else that gives it its meaning.
Key = tuple[object, ...]


class Version:
    """One side of a file."""

    def __init__(self, tokens: Tokens, macros: Macros, facts: MacroFacts) -> None:
        self.tokens = tokens
        self.macros = macros
        self.facts = facts

    @cached_property
    def outline(self) -> Outline:
        return Outline(self.tokens)

    @cached_property
    def joined_words(self) -> bytes:
        return b" ".join(self.tokens.words)

    @cached_property
    def keys(self) -> list[Key]:
        tokens = self.tokens
        marks: dict[int, list[object]] = defaultdict(list)
        # How often each macro has been defined so far, which a move can change.
        definitions: dict[bytes, list[int]] = defaultdict(list)
        for directive in tokens.directives:
            marks[directive.start].append("directive")
            marks[directive[-1]].append("end")
            if tokens.keyword(directive) in (b"define", b"undef") and len(directive) > 2:
                definitions[tokens.words[directive[2]]].append(directive[2])
        for index in find_all(tokens.words, definitions):
            if len(places := definitions[tokens.words[index]]) > 1 or index < places[0]:
                marks[index].append(bisect_left(places, index))
        for span, _ in text_spans(tokens, self.macros):
            for index in span:
                marks[index].append(index > span.start and tokens.is_spaced(index))
        for use in line_uses(tokens, self.macros):
            if use.is_data:
                marks[use.span.start] += (tokens.line(use.span[end]) for end in (0, -1))
        return [
            (word, self.outline.condition(index), *marks.get(index, ()))
            for index, word in enumerate(tokens.words)
        ]

    def code(self, item: Item) -> list[int]:
        """The item's tokens outside directives."""
        if not any(self.tokens.words[index] == b"#" for index in item.indices):
            return item.indices
        return [index for index in item.indices if not self.tokens.directive_at(index)]

    def signature(self, item: Item) -> Key:
        """Equal for an item that has at most moved."""
        pragmas = 0 if item.kind == "directive" else bisect_left(self._pragmas, item.indices[0])
        return item.scope, pragmas, *map(self.keys.__getitem__, item.indices)

    @cached_property
    def _pragmas(self) -> list[int]:
        """Those, such as `pack`, that hold for all that follows them."""
        directives = (item for item in self.outline.items if item.kind == "directive")
        return [
            item.indices[0]
            for item in directives
            if self.outline.words(item)[1:2] == [b"pragma"]
            and self.outline.words(item)[2:] != [b"once"]
        ]

    def with_braces(self, item: Item) -> tuple[list[Key], list[int]]:
        """The keys of an item, as if all optional braces were written, and the token of each."""
        added_before: Counter[int] = Counter()
        added_after: Counter[int] = Counter()
        code = self.code(item) if item.kind == "function" else []
        words = [self.tokens.words[index] for index in code]
        for span in controlled_statements(words):
            statement = words[span.start : span.stop]
            if span and statement[0] != b"{" and not self.facts.may_hide_statements(statement):
                added_before[code[span.start]] += 1
                added_after[code[span[-1]]] += 1
        keys: list[Key] = []
        indices = []
        for index in item.indices:
            condition = self.outline.condition(index)
            keys += [(b"{", condition)] * added_before[index]
            keys += [self.keys[index], *[(b"}", condition)] * added_after[index]]
            indices += [index] * (1 + added_before[index] + added_after[index])
        return keys, indices


class Edit(Struct, frozen=True):
    """An item that was added, removed or changed."""

    old: Item | None
    new: Item | None
    # The tokens of each side where the meaning may differ; for an insertion, the next token.
    # Renames, optional braces and regrouped literals are not among them.
    hunks: list[tuple[range, range]]


def edits_between(old: Version, new: Version) -> list[Edit]:
    removed, added = _unmatched(old, new), _unmatched(new, old)
    namesakes = defaultdict(list)
    for item in added:
        namesakes[_identity(new, item)].append(item)
    edits = []
    for item in removed:
        if candidates := namesakes[_identity(old, item)]:
            partner = candidates.pop(0)
            edits.append(Edit(item, partner, list(_hunks(old, item, new, partner))))
        else:
            edits.append(Edit(item, None, [(_whole(item), range(0))]))
    for items in namesakes.values():
        edits += [Edit(None, item, [(range(0), _whole(item))]) for item in items]
    return edits


def _unmatched(version: Version, other: Version) -> list[Item]:
    available = Counter(map(other.signature, other.outline.items))
    found = []
    for item in version.outline.items:
        signature = version.signature(item)
        available[signature] -= 1
        if available[signature] < 0:
            found.append(item)
    return found


def _identity(version: Version, item: Item) -> Key:
    names = version.outline.names(item)[:1]
    return item.kind, len(item.scope), *(names or version.outline.words(item)[:2])


def _whole(item: Item) -> range:
    return range(item.indices[0], item.indices[-1] + 1)


def _hunks(old: Version, was: Item, new: Version, now: Item) -> Iterator[tuple[range, range]]:
    if old.signature(was)[:2] != new.signature(now)[:2]:
        yield _whole(was), _whole(now)
        return
    (old_keys, old_indices), (new_keys, new_indices) = old.with_braces(was), new.with_braces(now)
    blocks = _differing(old_keys, new_keys)
    swaps = {
        old_indices[here]: new.tokens.words[new_indices[there]]
        for before, after in blocks
        if len(before) == len(after)
        for here, there in zip(before, after, strict=True)
        if old_keys[here][1:] == new_keys[there][1:] and old_keys[here] != new_keys[there]
    }
    renamed = _renamed(old, was, swaps) if was.kind != "directive" else set()
    for before, after in blocks:
        if len(before) == len(after) and all(
            old_keys[here] == new_keys[there]
            or (old_indices[here] in renamed and old_keys[here][0] not in (b"{", b"}"))
            for here, there in zip(before, after, strict=True)
        ):
            continue
        spans = _tokens_of(old_indices, before), _tokens_of(new_indices, after)
        if not (before and after and _is_regrouped(old, spans[0], new, spans[1])):
            yield spans


def _differing(old: Sequence[Key], new: Sequence[Key]) -> list[tuple[range, range]]:
    if len(old) == len(new):
        unequal = [index for index, key in enumerate(old) if key != new[index]]
        # Token by token is both quicker and truer for a rename.
        if all(_is_word(old[index]) and _is_word(new[index]) for index in unequal):
            return [(range(index, index + 1),) * 2 for index in unequal]
    opcodes = SequenceMatcher(None, old, new, autojunk=len(new) > 3000).get_opcodes()
    return [(range(*bounds[:2]), range(*bounds[2:])) for tag, *bounds in opcodes if tag != "equal"]


def _is_word(key: Key) -> bool:
    return isinstance(key[0], bytes) and key[0].replace(b"_", b"a").isalnum()


def _tokens_of(indices: list[int], span: range) -> range:
    first = indices[min(span.start, len(indices) - 1)]
    return range(first, indices[span[-1]] + 1 if span else first + 1)


def _is_regrouped(old: Version, before: range, new: Version, after: range) -> bool:
    found = regrouping(old.tokens, before.start, new.tokens, after.start)
    keys = (*old.keys[before.start : before.stop], *new.keys[after.start : after.stop])
    is_plain = len({key[1:] for key in keys}) == 1
    return (
        is_plain
        and found is not None
        and found.is_harmless
        and before.stop <= found.old.stop
        and after.stop <= found.new.stop
        and found.old.stop - before.stop == found.new.stop - after.stop
    )


def _renamed(version: Version, item: Item, swaps: dict[int, bytes]) -> set[int]:
    if not swaps:
        return set()
    code = version.code(item)
    words = [version.tokens.words[index] for index in code]
    if item.kind != "function" and b"{" in words:
        return set()
    unsafe = version.facts.entangled_names(words, set(swaps.values()))
    # Names that are quoted, and those in directives, which the scopes below do not cover.
    plain = {index for index in code if len(version.keys[index]) == 2}
    unsafe |= {version.tokens.words[index] for index in item.indices if index not in plain}
    changes = [(at, swaps[index]) for at, index in enumerate(code) if index in swaps]
    return {code[at] for at in renamed_positions(words, changes, unsafe)}
