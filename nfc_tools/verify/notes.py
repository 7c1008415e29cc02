"""What a proof says beside its verdict: what shifted, what it took on trust, and what differs."""

from collections.abc import Iterator

from nfc_tools.source.macros import Macros
from nfc_tools.source.macros_lines import is_reporting
from nfc_tools.source.macros_scan import MacroScan
from nfc_tools.source.tokens import Tokens, closing, find_all, is_name, word_at
from nfc_tools.source.tokens_proof import line_uses, spelling

_CONTEXT_TOKENS = 12
_SHOWN_TOKENS = 30


def is_macro_name(word: bytes) -> bool:
    """By convention, for macros whose definitions are out of sight."""
    return word == b"assert" or (word.isupper() and len(word) > 2 and is_name(word))


def macro_calls(tokens: Tokens, macros: Macros) -> Iterator[tuple[bytes, range]]:
    """The name and the arguments of each call of what may be a macro."""
    words = tokens.words
    present = set(words)
    names = present & macros.names.keys()
    names.update(filter(is_macro_name, (b"assert", *filter(bytes.isupper, present))))
    for index in find_all(words, names):
        if word_at(words, index + 1) == b"(" and word_at(words, index - 1) != b"define":
            yield words[index], range(index + 2, closing(words, index + 1))


def of_layout(old: Tokens, new: Tokens, macros: Macros, scan: MacroScan) -> tuple[str, ...]:
    calls = [
        {
            (name, side.line(span.start - 2), spelling(side, span))
            for name, span in macro_calls(side, macros)
        }
        for side in (old, new)
    ]
    moved = {name for name, _, _ in calls[0] ^ calls[1]}
    lines = [[side.line(use.span.start) for use in line_uses(side, macros)] for side in (old, new)]
    notes = []
    if lines[0] != lines[1] or any(name in macros.names or is_reporting(name) for name in moved):
        notes.append("failure messages may have shifted, in line numbers or quoted text")
    unknown = sorted(name.decode(errors="replace") for name in moved if not scan.defines(name))
    if unknown := [name for name in unknown if name != "assert"]:
        names = ", ".join(unknown)
        notes.append(f"unresolved macros, taken to use layout for messages alone: {names}")
    return tuple(notes)


def token_diff(old: Tokens, before: range, new: Tokens, after: range) -> str:
    return f"- {_excerpt(old, before)}\n+ {_excerpt(new, after)}"


def _excerpt(tokens: Tokens, span: range) -> str:
    """The tokens, with a few more of their line."""
    start = min(span.start, len(tokens))
    stop = min(max(span.stop, start + 1), start + _SHOWN_TOKENS, len(tokens))
    first, last = start, stop
    while first > max(start - _CONTEXT_TOKENS, 0) and tokens.line(first - 1) == tokens.line(start):
        first -= 1
    while last < min(stop + _CONTEXT_TOKENS, len(tokens)) and tokens.line(last) == tokens.line(
        stop - 1
    ):
        last += 1
    return spelling(tokens, range(first, last)).decode(errors="replace").partition("\n")[0][:200]
