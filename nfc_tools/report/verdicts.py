"""What `verify` says of each file, as text and as Markdown for a pull request."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Literal

from msgspec import Struct
from typer import style

from nfc_tools.report.finding import Finding
from nfc_tools.report.result import Report
from nfc_tools.report.wording import count, printable, remark_line, short_path

_COLOURS = {"same": "green", "accepted": "cyan", "unproven": "yellow", "changed": "red"}
# With more files than this, those that are plainly the same are only counted.
_LISTED_FILES = 10
# GitHub refuses a comment of more than 65,536 characters.
_MARKDOWN_LIMIT = 60_000


class Verdict(Struct, frozen=True):
    path: str
    verdict: Literal["same", "changed", "unproven"]
    # "tokens" (for Python, the syntax tree), "generated-code", "prose", "compile-error" or "none".
    evidence: str
    reason: str = ""
    # What a reader should know beside the verdict, such as that failure messages shifted.
    notes: tuple[str, ...] = ()
    # Preformatted lines: tokens, a code diff, registers or a compiler's error.
    detail: str = ""
    line: int = 1
    # A reviewer took this unproven file on trust.
    accepted: bool = False
    commit: str = ""
    # What was compared: a commit with its subject, a range, the index or the work tree.
    title: str = ""

    @property
    def label(self) -> str:
        return "accepted" if self.accepted else self.verdict

    @property
    def passes(self) -> bool:
        return self.verdict == "same" or self.accepted

    @property
    def explanation(self) -> str:
        return f"not proven: {self.reason}" if self.accepted else self.reason

    def as_finding(self) -> Finding:
        message = f"{self.verdict}: {self.reason}" + (f" (in {self.title})" if self.commit else "")
        detail = "\n".join(filter(None, (self.detail, *self.notes)))
        return Finding(self.path, self.line, 1, self.verdict, "error", message, detail=detail)


def tally(verdicts: Sequence[Verdict]) -> str:
    """Such as "34 same (33 by tokens, 1 by generated code), 1 changed"."""
    labels = Counter(each.label for each in verdicts)
    proofs = Counter(each.evidence for each in verdicts if each.verdict == "same")
    parts = {label: f"{labels[label]:,} {label}" for label in _COLOURS if labels[label]}
    if proofs:
        ways = (f"{number:,} {_way(evidence)}" for evidence, number in proofs.most_common())
        parts["same"] += f" ({', '.join(ways)})"
    return ", ".join(parts.values())


def _way(evidence: str) -> str:
    return "prose" if evidence == "prose" else f"by {evidence.replace('-', ' ')}"


def as_text(verdicts: Sequence[Verdict]) -> str:
    is_long = len(verdicts) > _LISTED_FILES
    shown: list[Verdict] = []
    counted: list[Verdict] = []
    for each in verdicts:
        is_plain = is_long and each.verdict == "same" and each.evidence != "generated-code"
        (counted if is_plain else shown).append(each)
    lines = []
    for title, group in groupby(shown, lambda each: each.title):
        lines.append(style(printable(title), bold=True))
        lines += [line for verdict in group for line in _text_lines(verdict)]
        lines.append("")
    lines += [f"note: {printable(note)}" for note in _pooled_notes(counted)]
    return "".join(f"{line}\n" for line in lines)


def _pooled_notes(verdicts: Sequence[Verdict]) -> Iterator[str]:
    """Each kind of note once. What follows a colon is a list of names."""
    files: Counter[str] = Counter()
    names: dict[str, set[str]] = defaultdict(set)
    for note in (note for verdict in verdicts for note in verdict.notes):
        kind, _, listed = note.partition(": ")
        files[kind] += 1
        names[kind].update(filter(None, listed.split(", ")))
    for kind, number in files.items():
        yield f"in {count(number, 'file')}, {kind}: {', '.join(sorted(names[kind]))}".rstrip(": ")


def _text_lines(verdict: Verdict) -> Iterator[str]:
    label = style(f"{verdict.label:<8}", fg=_COLOURS[verdict.label], bold=True)
    yield f"  {label}  {printable(f'{_place(verdict)}: {verdict.explanation}')}"
    for line in (*verdict.detail.splitlines(), *(f"note: {note}" for note in verdict.notes)):
        yield f"{'':<12}{printable(line)}".rstrip()


def _place(verdict: Verdict) -> str:
    return short_path(verdict.path) + (f":{verdict.line}" if verdict.line > 1 else "")


def as_markdown(verdicts: Sequence[Verdict], report: Report) -> str:
    from nfc_tools.report.markdown import escaped

    outcome = "not proven" if report.exit_status else "no functional change"
    if not report.exit_status and any(each.accepted for each in verdicts):
        outcome = "passed, with files accepted without proof"
    summary = f"{count(len(verdicts), 'file')}: {tally(verdicts)}." if verdicts else ""
    blocks = [
        f"### nfc verify: {outcome if verdicts or report.exit_status else 'nothing to verify'}",
        summary,
    ]
    remarks = [*report.all_problems, *report.all_skipped]
    blocks.append("\n".join(f"- {escaped(remark_line(remark))}" for remark in remarks))
    blocks += [_markdown_entry(each) for each in verdicts if each.verdict != "same"]
    if proven := [each for each in verdicts if each.verdict == "same"]:
        blocks.append(f"<details><summary>{count(len(proven), 'file')} proven</summary>")
        blocks += map(_markdown_entry, proven)
    kept, size = [], 0
    for block in filter(None, blocks):
        if (size := size + len(block) + 2) > _MARKDOWN_LIMIT:
            kept.append("The rest is left out for length.")
            break
        kept.append(block)
    kept += ["</details>"] * any(block.startswith("<details>") for block in kept)
    return "\n\n".join(kept) + "\n"


def _markdown_entry(verdict: Verdict) -> str:
    from nfc_tools.report.markdown import escaped

    where = f" ({escaped(verdict.title)})" if verdict.commit else ""
    lines = [
        f"- **{verdict.label}** {escaped(_place(verdict))}{where}: {escaped(verdict.explanation)}"
    ]
    lines += [f"  - {escaped(note)}" for note in verdict.notes]
    if verdict.detail:
        # No line of the code can close a fence that is longer than all its runs of backticks.
        fence = "`" * max(3, verdict.detail.count("`") + 1)
        code = (fence + "diff", *map(printable, verdict.detail.splitlines()), fence)
        lines += ["", *(f"  {line}" for line in code)]
    return "\n".join(lines)
