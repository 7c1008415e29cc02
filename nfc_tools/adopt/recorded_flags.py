"""Learning how sources are built by watching the project's own build run.

It reads the command lines of the build's processes, so it does not matter how the build finds its
compilers. A call that ends within a few milliseconds can be missed; none of nvcc's does.
"""

import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from nfc_tools.errors import NfcError
from nfc_tools.project.compile_commands import parse_command, sources_in
from nfc_tools.project.sections.build import BuildOptions

_COMPILER = re.compile(r"(.*-)?(nvcc|gcc|g\+\+|cc|c\+\+|clang|clang\+\+)(-[\d.]+)?")
_POLL_SECONDS = 0.002


def record_options(command: str, folder: Path) -> dict[Path, BuildOptions]:
    """`command` is the user's own shell command. A source built twice keeps its first flags."""
    recorded: dict[Path, BuildOptions] = {}
    with subprocess.Popen(command, shell=True, cwd=folder, stdout=sys.stderr) as build:
        top = psutil.Process(build.pid)
        while build.poll() is None:
            with suppress(psutil.Error):
                for process in (top, *top.children(recursive=True)):
                    with suppress(psutil.Error):
                        _note(process.cmdline(), Path(process.cwd()), recorded)
            with suppress(subprocess.TimeoutExpired):
                build.wait(_POLL_SECONDS)
    if not recorded:
        outcome = "failed before it compiled" if build.returncode else "compiled"
        raise NfcError(f"`{command}` {outcome} nothing; if the build is up to date, clean it first")
    if build.returncode:
        print(
            "The build failed. The flags of the compiles that it began are kept.", file=sys.stderr
        )
    return recorded


def _note(arguments: list[str], folder: Path, recorded: dict[Path, BuildOptions]) -> None:
    compiler = _COMPILER.fullmatch(Path(arguments[0]).name) if arguments else None
    # nvcc's own calls of the host compiler carry flags that the user never gave.
    if compiler is None or "-D__NVCC__" in arguments:
        return
    for source in sources_in(arguments, folder):
        if source not in recorded:
            recorded[source] = parse_command(arguments, folder, cuda=source.suffix.lower() == ".cu")
