"""Which lines of device code the tests ran."""

import os
from itertools import groupby
from pathlib import Path

from msgspec import Struct

from nfc_tools.executor.messages import Lines
from nfc_tools.report.result import Table
from nfc_tools.report.wording import short_path


class Coverage(Struct):
    # For each file, each line that has code, and whether it ran.
    files: dict[str, dict[int, bool]] = {}

    def add(self, notice: Lines) -> None:
        marked = {
            path: dict.fromkeys(lines, notice.have_run) for path, lines in notice.lines.items()
        }
        self.merge(Coverage(marked))

    def merge(self, other: "Coverage") -> None:
        for path, lines in other.files.items():
            known = self.files.setdefault(path, {})
            known.update(
                {line: has_run or known.get(line, False) for line, has_run in lines.items()}
            )

    @property
    def share(self) -> str:
        return _share([has_run for lines in self.files.values() for has_run in lines.values()])

    def table(self) -> Table:
        rows: list[tuple[str | int, ...]] = [
            (short_path(path), len(lines), _share(list(lines.values())), _missed(lines))
            for path, lines in sorted(self.files.items())
        ]
        return Table("Kernel lines", ("file", "lines", "run", "not run"), rows)

    def by_file(self) -> list[dict[str, object]]:
        return [
            {"path": path, "lines": len(lines), "missed": sorted(n for n in lines if not lines[n])}
            for path, lines in sorted(self.files.items())
        ]

    def lcov(self, root: Path) -> str:
        """Lines are marked, not counted, so a line that ran has one hit."""
        records = []
        for path, lines in sorted(self.files.items()):
            records.append(f"SF:{os.path.relpath(path, root)}")
            records += [f"DA:{line},{has_run:d}" for line, has_run in sorted(lines.items())]
            records += [f"LF:{len(lines)}", f"LH:{sum(lines.values())}", "end_of_record"]
        return "".join(f"{record}\n" for record in records)


def _share(marks: list[bool]) -> str:
    """Rounded down, so that 100% means every line."""
    return f"{1000 * sum(marks) // max(len(marks), 1) / 10:g}%"


def _missed(lines: dict[int, bool]) -> str:
    runs = (list(run) for has_run, run in groupby(sorted(lines), lines.get) if not has_run)
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
