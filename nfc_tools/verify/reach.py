"""Equal generated code proves an edit only if the compiler made use of all that was edited."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator

from msgspec import Struct

from nfc_tools.project.text import decode
from nfc_tools.source.tokens import CLOSERS, OPENERS, closing, enclosing, word_at
from nfc_tools.source.tokens_proof import INCLUDES, renumberings
from nfc_tools.verify.edits import Edit, Version
from nfc_tools.verify.outline import CLASS_KEYS, CONDITIONALS, Branch, Item
from nfc_tools.verify.statements import regions
from nfc_tools.verify.usage import Usage, UsedFile

# Their whole effect shows in the code, or they have none.
_PLAIN_PRAGMAS = (b"unroll", b"once", b"nv_diag_suppress", b"nv_diag_default")


class Doubt(Struct, frozen=True):
    reason: str
    line: int


def doubts(old: UsedFile, new: UsedFile, edits: list[Edit]) -> Iterator[Doubt]:
    """Why equal code does not prove these edits. Lines are those of the side in doubt."""
    for file, other in ((new, old), (old, new)):
        for directive in renumberings(file.version.tokens):
            yield Doubt(
                "`#line` hides which lines made code", file.version.tokens.line(directive[0])
            )
        yield from _in_conditions(file, other)
    for edit in edits:
        for at, (file, other, item) in ((1, (new, old, edit.new)), (0, (old, new, edit.old))):
            if item is not None:
                hunks = [hunk[at] for hunk in edit.hunks]
                line = file.version.tokens.line(hunks[0].start if hunks else item.indices[0])
                yield from (
                    Doubt(each, line) for each in _EditedItem(file, other, item, hunks).doubts()
                )
        if edit.old and edit.new and edit.hunks:
            line = new.version.tokens.line(edit.hunks[0][1].start)
            yield from (Doubt(each, line) for each in _of_pair(old, edit.old, new, edit.new, edit))


def _in_conditions(file: UsedFile, other: UsedFile) -> Iterator[Doubt]:
    def content(owner: UsedFile, branch: Branch) -> object:
        return branch.condition, tuple(owner.version.keys[branch.span.start : branch.span.stop])

    line = file.version.tokens.line
    conditions = Counter(branch.condition for branch in other.version.outline.branches)
    for branch in file.version.outline.branches:
        conditions[branch.condition] -= 1
        if conditions[branch.condition] < 0:
            reason = "an `#if` was edited, which matters to configurations that were not compiled"
            yield Doubt(reason, line(branch.directive.start))
    contents = Counter(content(other, branch) for branch in other.inactive)
    for branch in file.inactive:
        contents[content(file, branch)] -= 1
        if contents[content(file, branch)] < 0:
            reason = "the edit lies in an inactive `#if`, which no compiled configuration reaches"
            yield Doubt(reason, line(branch.directive.start))


class _EditedItem:
    """One side of an edit. With no hunks, only names or braces differ."""

    def __init__(self, file: UsedFile, other: UsedFile, item: Item, hunks: list[range]) -> None:
        self._file, self._other, self._item, self._hunks = file, other, item, hunks
        self._version, self._tokens = file.version, file.version.tokens
        self._names = file.version.outline.names(item)
        self._title = f"`{decode(self._names[0])}`" if self._names else "the edited code"

    def doubts(self) -> Iterator[str]:
        file, item = self._file, self._item
        if item.indices[0] == self._version.outline.guard:
            return
        if item.kind == "function" and not file.made_code(item.indices):
            # A function that is folded into a constant leaves no line behind.
            if self._hunks or not any(map(file.usage.is_used, self._names)):
                yield self._unreached()
        elif not self._hunks:
            return
        elif item.kind == "directive" and not self._names:
            yield from self._of_directive(
                range(item.indices[0], item.indices[-1] + 1), CONDITIONALS
            )
        else:
            yield from self._of_code()

    def _unreached(self) -> str:
        if self._item.is_template:
            return f"{self._title} is a template of which no compiled source makes code"
        return f"no compiled configuration makes code of {self._title}"

    def _of_directive(self, directive: range, allowed: frozenset[bytes]) -> Iterator[str]:
        keyword = self._tokens.keyword(directive)
        is_plain = (
            keyword == b"pragma" and word_at(self._tokens.words, directive[1] + 1) in _PLAIN_PRAGMAS
        )
        if keyword not in INCLUDES | allowed and not is_plain:
            yield f"a `#{decode(keyword)}` was edited, whose effect the code may not show"

    def _of_code(self) -> Iterator[str]:
        file, item, title = self._file, self._item, self._title
        is_template = _is_template(self._version, item)
        if is_template and file.is_open:
            yield (
                f"{title} is a template whose types or operations changed, "
                "and other code could instantiate it differently"
            )
        if any(branch.span and branch.directive.start in item.indices for branch in file.inactive):
            yield f"{title} holds an inactive `#if`, with which the edit was not compiled"
        for hunk in self._hunks if item.kind != "directive" else ():
            for directive in set(filter(None, map(self._tokens.directive_at, hunk))):
                yield from self._of_directive(directive, frozenset())
            yield from self._in_macro_arguments(hunk)
        if item.kind != "function":
            yield from self._of_declaration()
            return
        if not all(map(self._made_code_around, self._hunks)):
            yield f"the edited part of {title} makes no code in any compiled configuration"
        if is_template or self._hunks[0].start < item.body:
            yield from _in_users(file.usage, self._names, must_make_code=False)

    def _in_macro_arguments(self, hunk: range) -> Iterator[str]:
        words = self._tokens.words
        for index in self._item.indices:
            if word_at(words, index + 1) != b"(" or index >= hunk.stop:
                continue
            stop = closing(words, index + 1) + 1
            if hunk.start < stop and self._version.facts.may_drop_or_quote(words[index]):
                has_only_moved = b" ".join(words[index:stop]) in self._other.version.joined_words
                if not has_only_moved:
                    yield f"an argument was edited that `{decode(words[index])}` may drop or quote"

    def _made_code_around(self, hunk: range) -> bool:
        """Whether each innermost block or branch that the hunk touches made some code."""
        code = self._version.code(self._item)
        words = [self._tokens.words[index] for index in code]
        whole = range(len(words))
        inner = [each for each in regions(words) if each and code[each.start] > self._item.body]
        # An arm for `__CUDA_ARCH__` is active, yet unused if only the host calls the function.
        for branch in self._version.outline.branches:
            if branch.directive.start in self._item.indices:
                inner.append(
                    range(
                        *(bisect_left(code, end) for end in (branch.span.start, branch.span.stop))
                    )
                )
        touched = (at for at, index in enumerate(code) if index in hunk)
        spans = {
            min((each for each in inner if at in each), key=len, default=whole) for at in touched
        }
        for span in spans:
            # All that a macro's arguments make is put down to the line of the macro.
            opening: int | None = span.start
            while opening and (opening := enclosing(words, opening, across_statements=True)):
                if words[opening] == b"(" and self._version.facts.may_be_macro(words[opening - 1]):
                    span = range(opening - 1, closing(words, opening) + 1)
            if not self._file.made_code(code[span.start : span.stop]):
                return False
        return True

    def _of_declaration(self) -> Iterator[str]:
        file, names = self._file, self._names
        if not names and file.is_open:
            yield "a declaration was edited that other code could depend on"
        # Of a type, its own name and those of the members on the edited lines.
        lines = {self._tokens.line(index) for hunk in self._hunks for index in hunk}
        edited = {
            self._tokens.words[at] for at in self._item.indices if self._tokens.line(at) in lines
        }
        for name in (*names[:1], *edited.intersection(names)):
            if not file.usage.is_used(name):
                yield f"no compiled configuration uses `{decode(name)}`"
        yield from _in_users(file.usage, names, must_make_code=file.is_open)


def _is_template(version: Version, item: Item) -> bool:
    head = [version.tokens.words[index] for index in item.indices if index < item.body]
    return item.is_template or any(
        b"template" in each.body for each in version.facts.expansions(head)
    )


def _in_users(usage: Usage, names: list[bytes], *, must_make_code: bool) -> Iterator[str]:
    """An edited declaration is an edit of all the code that uses it."""
    queue = list(names)
    for name in queue:
        edited = f"`{decode(name)}` is affected, and"
        for file, item, places in usage.users(name):
            tokens = file.version.tokens
            own_names = file.version.outline.names(item)
            directives = filter(None, map(tokens.directive_at, places))
            if not all(map(file.is_active, places)):
                yield f"{edited} code in an inactive `#if` uses it"
            elif any(tokens.keyword(each) in CONDITIONALS for each in directives):
                yield f"{edited} an `#if` tests it"
            elif name in own_names:
                continue
            elif item.is_template and file.is_open:
                yield f"{edited} a template uses it that other code could instantiate differently"
            elif item.kind != "function" or item.is_template:
                queue += [each for each in own_names if each not in queue]
            elif must_make_code and not file.made_code(item.indices):
                yield f"{edited} a function uses it that makes no code here"


def _of_pair(old: UsedFile, was: Item, new: UsedFile, now: Item, edit: Edit) -> Iterator[str]:
    conditions = {
        file.version.outline.condition(index)
        for hunks in edit.hunks
        for file, hunk in zip((old, new), hunks, strict=True)
        for index in hunk
    }
    if len(conditions) > 1:
        yield "the edit spans an `#if`, so other configurations may differ"
    if not new.is_open or now.indices[0] == new.version.outline.guard:
        return
    words = new.version.outline.words(now)
    is_type = b"typedef" in words or (b"{" in words and not CLASS_KEYS.isdisjoint(words))
    if now.kind == "declaration" and is_type:
        yield "a type was edited that other code could use"
    if _values(old.version, was) != _values(new.version, now):
        yield "a constant or a default argument was edited that other code could use"


def _values(version: Version, item: Item) -> list[bytes]:
    """The values that a declaration or a macro gives, or the default arguments of a function."""
    words = [version.tokens.words[at] for at in item.indices if not item.body or at < item.body]
    found = []
    is_value = (
        item.kind == "directive" and len(words) > 3 and version.tokens.is_spaced(item.indices[3])
    )
    if item.kind == "directive":
        found = [
            word for word in words[3:] if is_value or word[:1].isdigit() or word.endswith(b'"')
        ]
        words = []
    depth = 0
    for word in words:
        if is_value:
            depth += (word in OPENERS) - (word in CLOSERS)
            is_value = depth > 0 or (depth == 0 and word not in (b",", b";"))
        elif word == b"=":
            is_value, depth = True, 0
        if is_value or word[:1].isdigit():
            found.append(word)
    return [word for word in found if word not in (b"(", b")")]
