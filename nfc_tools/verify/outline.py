"""A file cut into items (functions, declarations and directives), from its tokens alone.

Unlike a parse, this needs no headers, and it sees inactive code as well as active.
"""

from bisect import bisect_right
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from nfc_tools.source.tokens import (
    CLOSERS,
    OPENERS,
    Tokens,
    Words,
    closing,
    find_all,
    is_name,
    word_at,
)

OPENS_CONDITION = frozenset((b"if", b"ifdef", b"ifndef"))
CONTINUES_CONDITION = frozenset((b"elif", b"elifdef", b"elifndef", b"else"))
CONDITIONALS = OPENS_CONDITION | CONTINUES_CONDITION | {b"endif"}

CLASS_KEYS = frozenset((b"struct", b"class", b"union", b"enum"))
# A parenthesis after these does not make a function.
_ATTRIBUTES = frozenset(
    b"__attribute__ __launch_bounds__ __align__ alignas __declspec decltype noexcept throw"
    b" __cluster_dims__ __maxnreg__ requires sizeof".split()
)
_NOT_NAMES = CLASS_KEYS | frozenset(b"public private protected final const override".split())
_MAX_NESTING = 100

Kind = Literal["function", "declaration", "directive"]


class Branch(Struct, frozen=True):
    """One arm of an `#if`."""

    # The directives of all enclosing conditions, each as far as the arm that leads here.
    condition: tuple[bytes, ...]
    directive: range
    span: range


class Item(Struct, frozen=True):
    kind: Kind
    # Its tokens. A class does not own those of the functions that it defines.
    indices: list[int]
    # The heads of the namespaces and classes around it.
    scope: tuple[bytes, ...] = ()
    is_template: bool = False
    # For a function, the `{` of its body.
    body: int = 0


class Outline:
    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens
        self.branches = list(_branches(tokens))
        # The `#define` of an include guard, whose `#ifndef` counts as no condition.
        self.guard: int | None = None
        if self.branches and _is_guard(tokens, self.branches[-1]):
            self.guard = self.branches.pop().span.start
            self.branches = [replace(each, condition=each.condition[1:]) for each in self.branches]
        hidden = {index for directive in tokens.directives for index in directive}
        # Where each arm opens the same block, only the first one's brace may count.
        for branch in self.branches:
            if tokens.keyword(branch.directive) in CONTINUES_CONDITION:
                words = [tokens.words[index] for index in branch.span if index not in hidden]
                if sum(map(OPENERS.__contains__, words)) != sum(map(CLOSERS.__contains__, words)):
                    hidden.update(branch.span)
        self._code = [index for index in range(len(tokens)) if index not in hidden]
        self._words = [tokens.words[index] for index in self._code]
        self.items: list[Item] = []
        self._read_scope(0, len(self._words), (), is_template=False, keeps=None)
        self._add_directives()
        self.items.sort(key=lambda item: item.indices[0])

        self._bounds = [0]
        self._conditions: list[tuple[bytes, ...]] = [()]
        edges = [(each.span.start, 1, each.condition) for each in self.branches]
        edges += [(each.span.stop, 0, each.condition[:-1]) for each in self.branches]
        for index, _, condition in sorted(edges):
            self._bounds.append(index)
            self._conditions.append(condition)

    def condition(self, index: int) -> tuple[bytes, ...]:
        return self._conditions[bisect_right(self._bounds, index) - 1]

    def words(self, item: Item) -> list[bytes]:
        return [self.tokens.words[index] for index in item.indices]

    def names(self, item: Item) -> list[bytes]:
        """What other code would say to use this item."""
        words = self.words(item)
        if item.kind == "directive":
            return words[2:3] if word_at(words, 1) in (b"define", b"undef") else []
        if item.kind == "function":
            opening = _parameter_list(words, item.indices.index(item.body))
            return [words[opening - 1]] if opening else []
        return declared_names(words)

    def _read_scope(
        self,
        at: int,
        stop: int,
        scope: tuple[bytes, ...],
        is_template: bool,
        keeps: list[int] | None,
    ) -> None:
        """In a class, `keeps` takes all but the definitions of functions."""
        words = self._words
        while at < stop:
            start = at
            own: list[int] = []
            is_generic = is_template
            body = 0
            while at < stop and words[at] != b";" and not body:
                is_generic |= words[at] == b"template"
                if words[at] == b"{":
                    end = min(closing(words, at), stop)
                    head = words[start:at]
                    kind = _kind_of_block(head) if len(scope) < _MAX_NESTING else "value"
                    inner = (*scope, b" ".join(head))
                    if kind == "namespace":
                        self._read_scope(at + 1, end, inner, is_template, None)
                        at = end
                        own += self._extent(start, start + len(head) + 1)
                        own += self._extent(end, min(end + 1, stop))
                        start = at + 1
                        break
                    if kind == "class":
                        own += self._extent(start, at + 1)
                        self._read_scope(at + 1, end, inner, is_generic, own)
                        start = end
                    elif kind == "function" and word_at(words, end + 1) not in (b",", b"{"):
                        body = self._code[at]
                    at = end + (not body)
                else:
                    at = (closing(words, at) if words[at] in OPENERS else at) + 1
            at = min(at + 1, stop)
            own += self._extent(start, at)
            if body:
                is_generic |= _has_generic_parameter(words[start:at])
                self.items.append(Item("function", own, scope, is_generic, body))
            elif keeps is not None:
                keeps += own
            elif own:
                self.items.append(Item("declaration", own, scope, is_generic))

    def _extent(self, start: int, stop: int) -> list[int]:
        """With the directives that stand between these tokens."""
        return list(range(self._code[start], self._code[stop - 1] + 1)) if start < stop else []

    def _add_directives(self) -> None:
        owned = {index for item in self.items for index in item.indices}
        for directive in self.tokens.directives:
            if directive.start not in owned:
                self.items.append(Item("directive", list(directive)))
                owned.update(directive)
        if strays := [index for index in range(len(self.tokens)) if index not in owned]:
            self.items.append(Item("declaration", strays, is_template=True))


def _branches(tokens: Tokens) -> Iterator[Branch]:
    open_arms: list[tuple[bytes, range]] = []
    for directive in tokens.directives:
        keyword = tokens.keyword(directive)
        earlier = b""
        if keyword in CONDITIONALS - OPENS_CONDITION and open_arms:
            condition = tuple(text for text, _ in open_arms)
            earlier, opening = open_arms.pop()
            yield Branch(condition, opening, range(opening.stop, directive.start))
        if keyword in CONDITIONALS - {b"endif"}:
            text = b" ".join(tokens.words[directive.start + 1 : directive.stop])
            open_arms.append((earlier + b"\n" + text, directive))


def _is_guard(tokens: Tokens, branch: Branch) -> bool:
    opening, first = branch.directive, branch.span.start
    # `#pragma once` may come first.
    is_whole = opening.start in (0, 3) and branch.span.stop + 2 == len(tokens)
    definition = [b"#", b"define", tokens.words[opening[-1]]]
    return (
        is_whole
        and tokens.keyword(opening) == b"ifndef"
        and tokens.words[first : first + 3] == definition
    )


def _kind_of_block(head: Words) -> Literal["namespace", "class", "function", "value"]:
    if b"namespace" in head or (word_at(head, len(head) - 2) == b"extern"):
        return "namespace"
    level = [head[index] for index in top_level(head)]
    if b"=" in level and b"operator" not in level:
        return "value"
    opening = _parameter_list(head, len(head))
    keys = [index for index in top_level(head) if head[index] in CLASS_KEYS]
    if opening and not (keys and keys[-1] > opening):
        return "function"
    return "class" if keys and b"enum" not in level else "value"


def _parameter_list(words: Words, stop: int) -> int:
    """The index of the `(` that follows a function's name, or 0."""
    found = 0
    for index in top_level(words[:stop]):
        if words[index] == b":" and found:
            break
        if words[index] == b"(" and index and words[index - 1] not in _ATTRIBUTES:
            found = index
    return found


def top_level(words: Words) -> Iterator[int]:
    """The indices outside all brackets, those of templates included, and of each opening one."""
    index = angles = 0
    while index < len(words):
        word = words[index]
        if word == b"<" and is_name(before := word_at(words, index - 1)) and before != b"operator":
            angles += 1
        elif angles and not word.strip(b">"):
            angles = max(angles - len(word), 0)
        elif word == b";" or not angles:
            angles = 0
            yield index
        index = (closing(words, index) if word in OPENERS else index) + 1


def declared_names(words: Words) -> list[bytes]:
    """The names that some declarations declare, and those of members and enumerators."""
    names = []
    in_value = False
    for index in top_level(words):
        word, after = words[index], word_at(words, index + 1)
        in_value = word == b"=" or (in_value and word not in (b",", b";"))
        if in_value:
            continue
        if word == b"{" and not CLASS_KEYS.isdisjoint(words[:index]):
            names += declared_names([*words[index + 1 : closing(words, index)], b";"])
        elif after in (b"=", b";", b",", b"[", b"{", b"(", b":") and is_name(word):
            names += [word] * (word not in _NOT_NAMES and word not in _ATTRIBUTES)
    return names


def _has_generic_parameter(words: Words) -> bool:
    """An `auto` parameter, of the function or of a lambda in it, makes a template."""
    body = words.index(b"{")
    for index in find_all(words, (b"(", b"<")):
        follows_capture = word_at(words, index - 1) == b"]"
        if words[index] == b"<":
            if follows_capture and word_at(words, index + 1) in (b"typename", b"class", b"int"):
                return True
        elif (follows_capture or index < body) and b"auto" in words[index : closing(words, index)]:
            return True
    return False
