"""The report as people read it. It is always styled; `typer.echo` strips that for a pipe."""

from collections.abc import Iterator

from typer import style

from nfc_tools.report.excerpt import Excerpts
from nfc_tools.report.finding import Finding
from nfc_tools.report.result import Report, StageResult, Table
from nfc_tools.report.wording import printable, remark_line, short_path, skip_lines, stage_summary

COLOURS = {
    "error": "red",
    "failed": "red",
    "warning": "yellow",
    "skipped": "yellow",
    "advice": "cyan",
    "note": "cyan",
    "help": "green",
    "passed": "green",
}


def render(report: Report) -> str:
    excerpts = Excerpts()
    paragraphs = [list(_finding(finding, excerpts)) for finding in report.findings]
    paragraphs += [list(_table(table)) for stage in report.stages for table in stage.tables]
    paragraphs.append([labelled("skipped", line) for line in skip_lines(report.all_skipped)])
    # Several stages can trip over one file for one reason.
    problems = dict.fromkeys(report.all_problems)
    paragraphs.append([labelled("error", remark_line(problem)) for problem in problems])
    paragraphs.append([_summary(stage) for stage in report.stages])
    return "\n".join("".join(f"{line}\n" for line in lines) for lines in paragraphs if lines)


def labelled(label: str, message: str) -> str:
    """`label: message`, with further lines indented so that none passes for a line of ours."""
    body = "\n    ".join(printable(line) for line in message.splitlines())
    return f"{style(label, fg=COLOURS[label], bold=True)}: {body}"


def _finding(finding: Finding, excerpts: Excerpts) -> Iterator[str]:
    rule = style(f"[{printable(finding.rule)}]", dim=True)
    yield f"{_place(*finding.place)}: {labelled(finding.severity, finding.message)} {rule}"
    excerpt = excerpts.at(*finding.place, finding.end_column)
    yield from _excerpt(excerpt, finding.line, COLOURS[finding.severity])
    for line in finding.detail.splitlines():
        yield f"    {printable(line)}".rstrip()
    for note in finding.notes:
        yield f"  {_place(note.path, note.line, note.column)}: {labelled('note', note.message)}"
        yield from _excerpt(excerpts.at(note.path, note.line, note.column), note.line, "cyan")
    if finding.help:
        yield f"  {labelled('help', finding.help)}"


def _place(path: str, line: int, column: int) -> str:
    return style(f"{printable(short_path(path))}:{line}:{column}", bold=True)


def _excerpt(excerpt: tuple[str, str] | None, line: int, colour: str) -> Iterator[str]:
    if excerpt:
        source, underline = excerpt
        yield style(f"{line:>6} | ", dim=True) + source
        yield style(f"{'':>6} | ", dim=True) + style(underline, fg=colour, bold=True)


def _table(table: Table) -> Iterator[str]:
    from rich.cells import cell_len

    rows = [[printable(str(cell)) for cell in row] for row in (table.columns, *table.rows)]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    numeric = [
        any(isinstance(row[index], int) for row in table.rows) for index in range(len(widths))
    ]
    yield style(printable(short_path(table.title)), bold=True)
    for row in rows:
        cells = []
        for cell, width, is_number in zip(row, widths, numeric, strict=True):
            padding = " " * (width - cell_len(cell))
            cells.append(padding + cell if is_number else cell + padding)
        line = "  " + "  ".join(cells).rstrip()
        yield style(line, dim=True) if row is rows[0] else line


def _summary(stage: StageResult) -> str:
    status = style(f"{stage.status:<7}", fg=COLOURS[stage.status], bold=True)
    seconds = "" if stage.status == "skipped" else style(f" ({stage.seconds:.1f} s)", dim=True)
    return f"{stage.name:<7}  {status}  {printable(stage_summary(stage))}{seconds}"
