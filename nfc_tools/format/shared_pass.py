"""One pass of clang-format over many files, several to a call.

Starting the program costs as much as formatting a small file. A file that the first pass leaves
alone is done, so a formatted tree loads no lexer and reads no macros.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock

from msgspec.structs import replace

from nfc_tools.format.clang_format import call, command_for, has_too_many_readings
from nfc_tools.format.clang_style import ClangStyle
from nfc_tools.format.outcome import Refused
from nfc_tools.toolchain import parallel

_MOST_BYTES_A_CALL = 200_000
_CALLS_A_WORKER = 6

# A file's position among all of them, the place of its copy, and its text.
_Copy = tuple[int, Path, bytes]


def shared_pass(
    files: Sequence[tuple[ClangStyle, bytes]], jobs: int, on_change: Callable[[], None]
) -> dict[int, bytes]:
    """By position in `files`, each text after one pass. One that gave any trouble is left out.

    `on_change` is called when the first text has changed, while the other cores carry on.
    """
    first = Lock()

    def run(work: tuple[tuple[str, ...], list[_Copy]]) -> dict[int, bytes]:
        done = _run(work)
        has_changed = any(text != files[index][1] for index, text in done.items())
        if has_changed and first.acquire(blocking=False):
            on_change()
        return done

    limit = min(sum(len(text) for _, text in files) // (jobs * _CALLS_A_WORKER), _MOST_BYTES_A_CALL)
    with TemporaryDirectory(prefix="nfc-") as scratch:
        styles = dict.fromkeys(style for style, _ in files)
        folders = {
            style: _folder_for(style, Path(scratch, str(n))) for n, style in enumerate(styles)
        }
        chunks: dict[tuple[str, ...], list[list[_Copy]]] = defaultdict(list)
        filled: Counter[tuple[str, ...]] = Counter()
        for index, (style, text) in enumerate(files):
            if (folder := folders[style]) and not has_too_many_readings(text):
                group = chunks[command := tuple(command_for(style, text))]
                filled[command] += len(text)
                if not group or filled[command] > limit:
                    group.append([])
                    filled[command] = len(text)
                group[-1].append((index, folder / f"{index}{style.suffix}", text))
        work = [(command, chunk) for command, group in chunks.items() for chunk in group]
        work.sort(key=lambda each: -max(len(text) for _, _, text in each[1]))
        results = parallel.in_threads(run, work, jobs=jobs, label="format")
    return {index: text for result in results for index, text in result.items()}


def _folder_for(style: ClangStyle, folder: Path) -> Path | None:
    """A folder in which `style` holds, if this clang-format can be made to agree that it does."""
    folder.mkdir()
    # Or else one in a folder above could make clang-format pass over the copies in silence.
    (folder / ".clang-format-ignore").touch()
    if not style.folder:
        return folder
    parent = json.dumps(f"InheritParentConfig={style.folder}", ensure_ascii=False)
    (folder / ".clang-format").write_text(f"BasedOnStyle: {parent}\n", "utf-8", "replace")
    copy = replace(style, folder=str(folder))
    try:
        here, there = (call([*each.arguments(), "--dump-config"], b"") for each in (style, copy))
    except Refused:
        return None
    return folder if here == there else None


def _run(work: tuple[tuple[str, ...], list[_Copy]]) -> dict[int, bytes]:
    command, files = work
    try:
        for _, path, text in files:
            path.write_bytes(text)
        paths = (str(path) for _, path, _ in files)
        size = sum(len(text) for _, _, text in files)
        call([*command, "-i", "--fail-on-incomplete-format", *paths], b"", size=size)
        return {index: path.read_bytes() for index, path, _ in files}
    except (Refused, OSError):
        return {}
