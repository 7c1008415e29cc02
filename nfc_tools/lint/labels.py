"""The `/*name=*/` labels on arguments, and which of them are worth a parse."""

import re
from collections.abc import Iterable, Iterator

from nfc_tools.lint.analysis.terms import remembered
from nfc_tools.lint.rule import File
from nfc_tools.source.lexical import STRING

ARGUMENT_LABEL = re.compile(rb"/\*\s*([A-Za-z_]\w*)\s*=\s*\*/\s*")

_PUNCTUATION = re.compile(rb"[(){}\[\],<]|" + STRING)
# A function, or the class of a variable that is declared.
_CALLEE = re.compile(rb"\b(?!(?:return|else|new|throw|do)\b)\w+(?=(?: +\w+)?\s*\Z)")
_PARAMETER = rb"(?:[^,;()]*,){%d}[^,;()/]*[\w>][\s*&]+%b\s*[,)=]"
# No result type ends so.
_BEFORE_CALL = (b"(", b",", b"=", b";", b"{", b"}", b"->", b"return")
_BEFORE_CLASS = (b"class", b"struct", b"using")
_MAX_NAME = 200


class Signatures:
    """The declarations in some files, found in the text alone."""

    def __init__(self, contents: Iterable[bytes]) -> None:
        self._text = b"\n".join(contents)
        self._places: dict[bytes, list[re.Match[bytes]]] = {}

    def may_declare(self, callee: bytes) -> bool:
        for found in self._uses(callee):
            before = self._text[max(found.start() - _MAX_NAME, 0) : found.start()].rstrip()
            if not before.endswith(_BEFORE_CALL) if found[1] else before.endswith(_BEFORE_CLASS):
                return True
        return False

    def has_parameter(self, callee: bytes, position: int, name: bytes) -> bool:
        pattern = re.compile(_PARAMETER % (position, name))
        return any(each[1] and pattern.match(self._text, each.end()) for each in self._uses(callee))

    def _uses(self, name: bytes) -> list[re.Match[bytes]]:
        if name not in self._places:
            pattern = rb"%b(?<![\w.]%b)\b(\s*\()?" % (re.escape(name), re.escape(name))
            self._places[name] = list(re.finditer(pattern, self._text))
        return self._places[name]


@remembered
def signatures_of(file: File) -> Signatures:
    return Signatures(file.contents.values())


def labels_in_doubt(file: File) -> list[int]:
    """Where each label starts, unless the text alone shows that nothing can contradict it."""

    def is_settled(name: bytes, callee: bytes, position: int | None) -> bool:
        signatures = signatures_of(file)
        fits = position is not None and signatures.has_parameter(callee, position, name)
        return fits or not signatures.may_declare(callee)

    return [
        label.start()
        for label, callee, position in _labelled_calls(file)
        if not callee or not is_settled(label[1], callee, position)
    ]


def _labelled_calls(file: File) -> Iterator[tuple[re.Match[bytes], bytes, int | None]]:
    """Each label in parentheses, with the name ahead of them and its position, where those show."""
    # For each open bracket, where it is and the commas so far. Those after a `<` may be a type's.
    opened: list[tuple[int, int | None]] = []
    reached = 0
    for label in ARGUMENT_LABEL.finditer(file.content):
        code = file.code
        for token in _PUNCTUATION.finditer(code, reached, label.start()):
            if token[0] in b"({[":
                opened.append((token.start(), 0))
            elif opened and token[0] in b")}]":
                opened.pop()
            elif opened and token[0] in b",<":
                start, commas = opened[-1]
                opened[-1] = start, None if commas is None or token[0] == b"<" else commas + 1
        reached = label.start()
        start, commas = opened[-1] if opened else (0, None)
        if not code.startswith(b"{", start):
            callee = _CALLEE.search(code, max(start - _MAX_NAME, 0), start)
            yield label, callee[0] if callee else b"", commas
