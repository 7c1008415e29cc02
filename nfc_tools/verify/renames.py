"""Telling the rename of a local variable or a parameter from any other change of a name."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from nfc_tools.source.tokens import CLOSERS, OPENERS, Words, closing, enclosing, is_name, word_at
from nfc_tools.verify.statements import CONTROLS, statement_end

_NO_TYPES = frozenset(
    b"return else do case goto new delete throw sizeof co_return using namespace operator not and"
    b" or xor const volatile static constexpr __shared__ __restrict__ struct enum union".split()
)
_QUALIFIERS = frozenset(b"* & && ... const volatile __restrict__ __restrict".split())
_AFTER_DECLARED = frozenset(b"= ; , ) [ { ( : > >>".split())
_KEYWORDS = frozenset(
    b"void bool char short int long float double signed unsigned auto true false nullptr this"
    b" const volatile break continue".split()
)


def renamed_positions(
    words: Words, changes: Sequence[tuple[int, bytes]], unsafe: Collection[bytes]
) -> set[int]:
    """Of `changes`, each a position in `words` with its new name, those that only rename.

    That is so where a declaration changes together with every use in its scope, to a name that the
    scope did not use. `unsafe` holds the names that a macro defines, quotes, pastes or mentions.
    """
    groups = defaultdict(list)
    for index, name in changes:
        groups[words[index], name].append(index)
    proven: set[int] = set()
    for (old, new), indices in groups.items():
        if not all(
            is_name(each) and each not in unsafe and each not in _KEYWORDS for each in (old, new)
        ):
            continue
        remaining = sorted(indices)
        while remaining and (scope := _scope_of_declaration(words, remaining[0])):
            inside = [index for index in remaining if index in scope]
            if inside == _uses(words, scope, old) and not _uses(words, scope, new):
                proven.update(inside)
            remaining = remaining[len(inside) :]
    return proven


def _uses(words: Words, scope: range, name: bytes) -> list[int]:
    members = (b".", b"->", b"::")
    return [at for at in scope if words[at] == name and word_at(words, at - 1) not in members]


def _scope_of_declaration(words: Words, index: int) -> range | None:
    """From a declared name to the end of its scope; None if nothing is declared here."""
    if word_at(words, index + 1) not in _AFTER_DECLARED:
        return None
    opening = enclosing(words, index, across_statements=True)
    if opening is None:
        # Outside all brackets, only the parameters of a template are local.
        is_parameter = words[0] == b"template" and _is_template_parameter(words, index)
        return range(index, len(words)) if is_parameter else None
    if words[opening] == b"[" or not _is_declared(words, index, opening):
        return None
    end = closing(words, opening)
    if words[opening] == b"{":
        return range(index, min(end, len(words)))
    keyword = opening - 1 - (word_at(words, opening - 1) == b"constexpr")
    if word_at(words, keyword) in CONTROLS:
        has_value = words[index + 1] in (b"=", b":", b"{")
        return range(index, min(statement_end(words, keyword), len(words))) if has_value else None
    if enclosing(words, opening, across_statements=True) is None:
        return range(index, len(words))
    if word_at(words, opening - 1) in (b"]", b"catch") and b"{" in words[end : end + 12]:
        return range(index, min(closing(words, words.index(b"{", end)), len(words)))
    return None


def _is_template_parameter(words: Words, index: int) -> bool:
    is_in_list = not any(word in (b">", b">>") for word in words[:index])
    return (
        is_in_list
        and words[index + 1] in (b",", b">", b"=")
        and (is_name(words[index - 1]) or words[index - 1] == b"...")
    )


def _is_declared(words: Words, index: int, opening: int) -> bool:
    """Whether only a type, or a type and earlier declarators, stands before the name."""
    start = index - 1
    while words[start] in _QUALIFIERS:
        start -= 1
    if words[start] == b"," and (words[opening] == b"{" or word_at(words, opening - 1) == b"for"):
        return _continues_declaration(words, start, opening)
    last = words[start]
    if last in _NO_TYPES or not (is_name(last) or not last.strip(b">")):
        return False
    angles = 0
    for word in reversed(words[opening : start + 1]):
        if not word.strip(b">"):
            angles += len(word)
        elif word == b"<":
            angles -= 1
        elif angles > 0 and word not in (b";", b"{", b"}", b"&&", b"||", b"?", b"="):
            continue
        elif word == b"extern":
            return b"__shared__" in words[max(index - 12, opening) : index]
        elif word in (b";", b"{", b"}", b"(", b")", b":") or (
            word == b"," and words[opening] == b"("
        ):
            return angles == 0 and (word != b":" or words[index + 1] == b"=")
        elif word in (b"return", b"throw") or not (
            is_name(word) or word in _QUALIFIERS or word == b"::" or word.isdigit()
        ):
            return False
    return False


def _continues_declaration(words: Words, comma: int, opening: int) -> bool:
    """As in `int a = 1, b`: the statement's first declarator must be one."""
    start, depth = comma, 0
    while start > opening and (depth or words[start] != b";"):
        depth += (words[start] in CLOSERS) - (words[start] in OPENERS)
        start -= 1
    for index in range(start + 2, comma):
        if words[index + 1] in (b"=", b",", b"[", b"{", b"("):
            return (
                is_name(words[index])
                and words[index - 1] != b","
                and _is_declared(words, index, opening)
            )
    return False
