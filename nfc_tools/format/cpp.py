"""Formatting CUDA, C and C++: clang-format, repeated until it settles, each pass proven."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property

from nfc_tools.format.clang_format import command_for, run_pass
from nfc_tools.format.clang_style import ClangStyle
from nfc_tools.format.lines import followed, is_far
from nfc_tools.format.outcome import Formatted, LineRanges, Refused
from nfc_tools.source.macros import Macros
from nfc_tools.source.tokens import Tokens, lexed
from nfc_tools.source.tokens_alignment import Alignment
from nfc_tools.source.tokens_proof import Difference, differences

_MAX_PASSES = 6

_SWITCH_OFF = "put `// clang-format off` and `// clang-format on` around this code"

Extent = tuple[int, int]


def format_cpp(
    text: bytes,
    style: ClangStyle,
    ranges: LineRanges | None,
    macros: Callable[[], Macros],
    *,
    check_only: bool = False,
    passes: Mapping[bytes, bytes] | None = None,
    tokens: Mapping[bytes, Tokens] | None = None,
) -> Formatted:
    """With `check_only`, a result that differs from `text` may not be the final one.

    `passes` holds what clang-format is known to make of some whole texts, and `tokens` some
    texts that are lexed already.
    """
    formatter = _Formatter(text, style, macros, passes or {})
    formatter.lexed.update(tokens or {})
    result, ranges = formatter.step(text, ranges)
    gave_up_at = formatter.gave_up_at
    if result != text and not (check_only and is_far(text, result)):
        result = formatter.settle(result, ranges)
    remark = ""
    if gave_up_at:
        remark = (
            f"clang-format cannot parse the code at line {gave_up_at}, so that part is unchecked"
        )
    return Formatted(result, remark, formatter.used_macros)


class _Formatter:
    def __init__(
        self,
        original: bytes,
        style: ClangStyle,
        macros: Callable[[], Macros],
        passes: Mapping[bytes, bytes],
    ) -> None:
        self._text = original
        self._passes = passes
        self._style = style
        self._get_macros = macros
        self._command = command_for(style, original)
        self.lexed: dict[bytes, Tokens] = {}
        self.used_macros = False
        self.gave_up_at = 0

    @property
    def _original(self) -> Tokens:
        return self._tokens(self._text)

    def _tokens(self, text: bytes) -> Tokens:
        if wanted := [each for each in dict.fromkeys((self._text, text)) if each not in self.lexed]:
            self.lexed.update(zip(wanted, lexed(wanted), strict=True))
        return self.lexed[text]

    @cached_property
    def _macros(self) -> Macros:
        self.used_macros = True
        return self._get_macros()

    def step(self, text: bytes, ranges: LineRanges | None) -> tuple[bytes, LineRanges | None]:
        """One pass over the original or a proven result, which gives a proven result."""
        if text in self._passes:
            result, self.gave_up_at = self._passes[text], 0
        else:
            result, self.gave_up_at = run_pass(self._command, text, ranges)
        if result != text:
            result = self.proven(result)
        return result, ranges and followed(ranges, text, result)

    def settle(self, text: bytes, ranges: LineRanges | None, *, recheck: bool = True) -> bytes:
        """The text that further passes leave alone, with the original layout where none is."""
        history = [text]
        for _ in range(_MAX_PASSES):
            text, ranges = self.step(text, ranges)
            if text == history[-1]:
                return text
            history.append(text)
        result = self.proven(self._without_restless_parts(history[len(history) // 2 :]))
        if recheck and result != self._text:
            ranges = ranges and followed(ranges, text, result)
            again = _Formatter(result, self._style, self._get_macros, self._passes)
            text, ranges = again.step(result, ranges)
            if is_far(result, text) or again.settle(text, ranges, recheck=False) != result:
                position = self._first_restless_place(history[-2:])
                raise Refused("clang-format never settles on one layout", position, _SWITCH_OFF)
        return result

    def proven(self, text: bytes) -> bytes:
        """`text`, with the original's layout put back wherever the program depends on it."""
        new = self._tokens(text)
        alignment = Alignment(self._original, new)
        found = differences(alignment, self._macros)
        if found and all(each.is_local for each in found):
            spans = (alignment.paired(_whole_launch(self._original, each.old)) for each in found)
            extents = [(_extent(self._original, old), _extent(new, there)) for old, there in spans]
            new = Tokens(_restored(self._original.text, new.text, extents))
            found = differences(Alignment(self._original, new), self._macros)
        if found:
            raise self._refusal(next((each for each in found if not each.is_local), found[0]))
        return new.text

    def _refusal(self, difference: Difference) -> Refused:
        advice = _SWITCH_OFF
        if "line as data" in difference.reason:
            advice = "use a constant in place of the line number, or exclude this file"
        position = self._original.position(difference.old.start)
        return Refused(
            f"formatting would change the program: {difference.reason}", position, advice
        )

    def _without_restless_parts(self, texts: list[bytes]) -> bytes:
        alignments = [Alignment(self._original, self._tokens(text)) for text in texts]
        last = alignments[-1]
        extents = [
            (self._original.gap_extent(index), last.new.gap_extent(there))
            for index in self._restless_gaps(alignments)
            if (there := last.boundary(index)) is not None
        ]
        return _restored(self._original.text, last.new.text, extents)

    def _restless_gaps(self, alignments: list[Alignment]) -> Iterable[int]:
        for index in range(len(self._original) + 1):
            places = ((each.new, each.boundary(index)) for each in alignments)
            if len({tokens.gap(there) for tokens, there in places if there is not None}) > 1:
                yield index

    def _first_restless_place(self, texts: list[bytes]) -> tuple[int, int]:
        alignments = [Alignment(self._original, self._tokens(text)) for text in texts]
        return self._original.position(next(iter(self._restless_gaps(alignments)), 0))


def _whole_launch(tokens: Tokens, span: range) -> range:
    """Where clang-format splits `<<<`, it has misread all that follows, up to the `>>>`."""
    if tokens.words[span.start] == b"<<<":
        for index in range(span.start, len(tokens)):
            if tokens.words[index] in (b">>>", b";"):
                return range(max(span.start - 1, 0), min(index + 2, len(tokens)))
    return span


def _extent(tokens: Tokens, span: range) -> Extent:
    return tokens.starts[span.start], tokens.ends[span[-1]]


def _restored(old: bytes, new: bytes, extents: list[tuple[Extent, Extent]]) -> bytes:
    """`new`, with each of its extents replaced by the paired one of `old`."""
    pieces: list[bytes] = []
    old_end = new_end = 0
    for (old_start, old_stop), (new_start, new_stop) in sorted(extents):
        if new_stop >= new_end and old_stop >= old_end:
            pieces += new[new_end:new_start], old[max(old_start, old_end) : old_stop]
            old_end, new_end = old_stop, new_stop
    return b"".join([*pieces, new[new_end:]])
