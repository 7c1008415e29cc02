"""Where `__LINE__` goes: into a failure message, which may shift, or into the program's data."""

import re
from collections.abc import Callable, Iterator
from enum import IntEnum

from msgspec import Struct

from nfc_tools.source.macros import LINE_NAMES, MAX_DEPTH, Definition, Macros
from nfc_tools.source.tokens import (
    HASHES,
    PASTES,
    Words,
    arguments,
    closing,
    enclosing,
    find_all,
    is_name,
    is_string,
    word_at,
)

_PART_OF_NAME = re.compile(rb"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_REPORTING = re.compile(
    rb"\w*(?:check|assert|error|exception|log(?:ger|ging)?)(?<!analog)(?<!catalog)(?<!prolog)"
    rb"(?<!epilog)|[fvd]?printf?|println|f?puts|c?err|cout|abort|fail(?:ed|ure)?|fatal|panic|die"
    rb"|warn(?:ing)?|debug|trace|report|throw|raise|expect|enforce|verify|chk|errchk|safe"
    rb"|assertion|unreachable"
)
_DERIVES_VALUE = re.compile(
    rb"\w*(?:hash|seed|sum)|key|u?id|rand\w*|mix|uniq\w*|crc|fnv|tag|slot|index|make|pair|tuple"
    rb"|register|record|insert|emplace|push|store|add|set"
)
_COMPARES = re.compile(rb"eq|ne|lt|le|gt|ge|equals?")
_BUILDS_TEXT = re.compile(rb"(?:to_?)?string|sn?printf(?:_s)?|format|str|static_cast|int", re.I)
_FILE_NAMES = frozenset((b"__FILE__", b"__FILE_NAME__", b"__func__", b"__FUNCTION__", b"file"))
_ARITHMETIC = frozenset(b"+ - * / % ^ & | += ^= |=".split())
_DIRECTIVES = frozenset(
    b"if ifdef ifndef elif elifdef elifndef else endif define undef include pragma line".split()
)
_STATEMENT_ENDS = frozenset((b";", b"{", b"}"))


class Use(IntEnum):
    """What a name does with the line on which it stands, from the least harm to the most."""

    NONE = 0
    MESSAGE = 1
    # It stands for the line, as `__LINE__` does, so its surroundings decide.
    VALUE = 2
    DATA = 3


class LineUse(Struct, frozen=True):
    # The name, and its arguments if it has any: compilers differ on which line of a call counts.
    span: range
    is_data: bool


def is_reporting(name: bytes) -> bool:
    """Whether a function or macro is named as those that check, fail or log are."""
    return _has_part(name, _REPORTING)


def _has_part(name: bytes, pattern: re.Pattern[bytes]) -> bool:
    return any(pattern.fullmatch(part.lower()) for part in _PART_OF_NAME.findall(name))


class LineUses:
    def __init__(
        self,
        macros: Macros,
        line_parameter: Callable[[tuple[bytes, int]], bool | None] | None = None,
    ) -> None:
        self._macros = macros
        self._line_parameter = line_parameter or macros.line_parameters.get
        self._uses = dict.fromkeys(LINE_NAMES, Use.VALUE)
        self._known = macros.names.keys() | LINE_NAMES
        self._depth = 0

    def in_words(self, words: Words) -> Iterator[LineUse]:
        known = self._known.intersection(words)
        names = set(filter(self.of_name, known))
        for index in find_all(words, names) if names else ():
            use = self.of_name(words[index])
            is_call = word_at(words, index + 1) == b"("
            stop = min(closing(words, index + 1) + 1, len(words)) if is_call else index + 1
            span = range(index, stop)
            is_data = use == Use.DATA or (use == Use.VALUE and not self.feeds_message(words, span))
            yield LineUse(span, is_data)

    def may_be_data(self, words: Words) -> bool:
        known = self._known.intersection(words)
        return any(self.of_name(name) > Use.MESSAGE for name in known)

    def of_name(self, name: bytes) -> Use:
        if name not in self._uses:
            if self._depth > MAX_DEPTH:
                return Use.DATA
            self._uses[name] = Use.NONE
            self._depth += 1
            definitions = self._macros.names.get(name, ())
            self._uses[name] = max(map(self._of_definition, definitions), default=Use.NONE)
            self._depth -= 1
        return self._uses[name]

    def _of_definition(self, definition: Definition) -> Use:
        body = definition.body
        uses = list(self.in_words(body))
        unsettled = [use.span for use in uses if use.is_data]
        if not unsettled:
            return Use.MESSAGE if uses else Use.NONE
        if any(self.of_name(body[span.start]) == Use.DATA for span in unsettled):
            return Use.DATA
        widened = [self._widened(body, span) for span in unsettled]
        if all(span == range(len(body)) for span in widened):
            return Use.VALUE
        if _FILE_NAMES.isdisjoint(body) or not all(_is_operand(body, span) for span in widened):
            return Use.DATA
        # The line travels with its file's name, as a place in the source does.
        if is_reporting(definition.name) or any(map(is_reporting, _callees(body))):
            return Use.MESSAGE
        return Use.DATA if definition.parameters or b";" in body else Use.VALUE

    def feeds_message(self, words: Words, span: range) -> bool:
        """Whether the value of `span` goes, as it is, into a check, a log or an exception."""
        spelled = self._spelled(words[span.start])
        span = self._widened(words, span)
        if not _is_operand(words, span):
            return False
        statement = _statement_around(words, span)
        before = words[statement.start : span.start]
        has_file = not _FILE_NAMES.isdisjoint(words[statement.start : statement.stop])
        if b"throw" in before or _is_in_thrown_braces(words, statement):
            return True
        if word_at(words, span.start - 1) == b"<<":
            has_text = has_file or any(map(is_string, words[statement.start : statement.stop]))
            is_stream = any(word in (b"cerr", b"cout", b"clog") for word in before)
            return is_stream or (has_text and (has_file or any(map(is_reporting, before))))
        opening = enclosing(words, span.start)
        if opening is None or words[opening] != b"(":
            return False
        callee = word_at(words, opening - 1)
        # There the built-in gives the caller's line, and `__LINE__` would give its own.
        is_callers = b"__builtin_LINE" in spelled and b"__LINE__" not in spelled
        if has_file and is_callers and _is_default_argument(words, span, callee):
            return True
        if _BUILDS_TEXT.fullmatch(callee):
            call = range(opening - 1, closing(words, opening) + 1)
            return has_file or self.feeds_message(words, call)
        position = sum(each.stop <= span.start for each in arguments(words, opening))
        if (is_message := self._line_parameter((callee, position))) is not None:
            return is_message
        if list(words[max(span.start - 2, 0) : span.start]) == [b"__FILE__", b","]:
            # Together they are a place in the source, unless the callee makes a value of them.
            return is_name(callee) and not _has_part(callee, _DERIVES_VALUE)
        # `log(x)` is also a logarithm, and what a check returns may be made of the line.
        is_discarded = word_at(words, opening - 2) in (b"", b")", b"else", b"::", *_STATEMENT_ENDS)
        is_discarded &= word_at(words, closing(words, opening) + 1) in (b"", b";", b"<<")
        has_text = has_file or b"__FILE__" in spelled
        has_text |= any(map(is_string, words[opening : statement.stop]))
        is_report = is_reporting(callee) and not _has_part(callee, _COMPARES)
        return is_name(callee) and is_report and (has_text or is_discarded)

    def of_parameter(self, body: Words, name: bytes) -> bool | None:
        """True if a function only reports this parameter, and False if it computes with it."""
        uses = [
            range(index, index + 1)
            for index in find_all(body, (name,))
            if word_at(body, index - 1) not in (b".", b"->") and word_at(body, index + 1) != b"="
        ]
        if all(self.feeds_message(body, use) for use in uses):
            return True
        return False if any(_is_computed_with(body, use) for use in uses) else None

    def _spelled(self, name: bytes) -> set[bytes]:
        """The name, and the words of its definitions."""
        return {name}.union(*(each.body for each in self._macros.names.get(name, ())))

    def _widened(self, words: Words, span: range) -> range:
        """With what only wraps the value: quoting, conversion to text, and literals beside it."""
        start, stop = span.start, span.stop
        while True:
            before, after = word_at(words, start - 1), word_at(words, stop)
            callee = word_at(words, start - 2)
            if is_string(before) or before in _FILE_NAMES or before in HASHES:
                start -= 1
            elif is_string(after) or after in _FILE_NAMES:
                stop += 1
            elif after in HASHES and word_at(words, stop + 1) not in _DIRECTIVES:
                stop += 2
            elif before == b"::":
                start -= 1 + is_name(callee)
            elif list(words[max(start - 3, 0) : start]) == [b"(", b"int", b")"]:
                start -= 3
            elif (before, after) != (b"(", b")"):
                return range(start, stop)
            elif self._macros.quoting(callee) or callee == b"to_string":
                start, stop = start - 2, stop + 1
            elif not is_name(callee) and callee not in (b")", b">", b"]"):
                start, stop = start - 1, stop + 1
            else:
                return range(start, stop)


def _is_operand(words: Words, span: range) -> bool:
    """Whether no arithmetic, comparison or pasting is done on the value."""
    before, after = word_at(words, span.start - 1), word_at(words, span.stop)
    if before in PASTES or after in PASTES:
        return False
    joins = (b"+",) if b"to_string" in words[span.start : span.stop] else ()
    return before in (b"", b"(", b"{", b",", b"<<", b"=", *joins) and after in (
        *(b"", b")", b"}", b",", b";", b"<<"),
        *joins,
    )


def _is_in_thrown_braces(words: Words, statement: range) -> bool:
    """As in `throw Error{...}`, whose braces are no block."""
    opening = statement.start - 1
    if word_at(words, opening) != b"{" or not is_name(word_at(words, opening - 1)):
        return False
    start = opening - 1
    while word_at(words, start - 1) == b"::" or word_at(words, start) == b"::":
        start -= 1
    return b"throw" in (word_at(words, start - 1), word_at(words, start))


def _is_default_argument(words: Words, span: range, callee: bytes) -> bool:
    """As in `void f(int line = __builtin_LINE())`."""
    kind, name, sign = (word_at(words, span.start - back) for back in (3, 2, 1))
    is_control = callee in (b"for", b"if", b"while", b"switch")
    return sign == b"=" and is_name(name) and is_name(kind) and not is_control


def _is_computed_with(words: Words, span: range) -> bool:
    before, after = word_at(words, span.start - 1), word_at(words, span.stop)
    return before in (b"[", b"return") or not _ARITHMETIC.isdisjoint((before, after))


def _statement_around(words: Words, span: range) -> range:
    start, stop = span.start, span.stop
    while start > 0 and words[start - 1] not in _STATEMENT_ENDS:
        start -= 1
    while stop < len(words) and words[stop] not in _STATEMENT_ENDS:
        stop += 1
    return range(start, stop)


def _callees(body: Words) -> Iterator[bytes]:
    return (word_at(body, index - 1) for index in find_all(body, (b"(",)))
