"""The flags of a project's own build, from compile_commands.json or from a watched command."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import msgspec

from nfc_tools.errors import NfcError
from nfc_tools.project.sections.build import BuildOptions

_SOURCE = re.compile(r"\.(cu|c|cc|cpp|cxx)$", re.IGNORECASE)
_SPELLINGS = {
    "--include-path": "-I",
    "--define-macro": "-D",
    "--undefine-macro": "-U",
    "--system-include": "-isystem",
    "--pre-include": "-include",
    "--std": "-std",
    "--gpu-architecture": "-arch",
    "--generate-code": "-gencode",
    "--compiler-options": "-Xcompiler",
    "--ptxas-options": "-Xptxas",
    "--options-file": "-optf",
    "--maxrregcount": "-maxrregcount",
    "--diag-suppress": "-diag-suppress",
    "--relocatable-device-code": "-rdc",
    "--default-stream": "-default-stream",
    "--Werror": "-Werror",
}
# Their value may be the next argument.
_WITH_VALUE = {
    *_SPELLINGS.values(),
    *("-o", "-x", "-MF", "-MT", "-MQ", "-ccbin", "--compiler-bindir", "-Xlinker", "-Xcudafe"),
    *("-Xclang", "-Xfatbin", "-iquote", "--threads", "-t", "-code", "--dependency-output"),
}
# Only flags that bear on what compiles are taken: none that writes a file or names a program.
_HOST_FLAG = re.compile(
    r"-(O\w*|w|pthread|pedantic(-errors)?|W(?![alp]$)[\w=+-]*|m[\w=.+-]+"
    r"|f(?!plugin|pass-plugin|diagnostics|color|profile|dump|opt-info|mod|deps)[\w=+-]+)"
)
_NVCC_FLAG = re.compile(
    r"--?(O\d|w|G|lineinfo|use_fast_math|(expt-)?(relaxed-constexpr|extended-lambda)|restrict"
    r"|(ftz|prec-div|prec-sqrt|fmad|static-global-template-stub)=\w+|allow-unsupported-compiler"
    r"|Wno-deprecated-gpu-targets|extra-device-vectorization)"
)
_NVCC_VALUED = {"-maxrregcount", "-diag-suppress", "-rdc", "-default-stream", "-Werror"}
_TOOL_FLAG = re.compile(r"--?(O\d|diag_suppress=\w+|maxrregcount=\d+|warn-[\w-]+|Werror|dlcm=\w+)")
_DEEPEST_OPTIONS_FILE = 8


class _Entry(msgspec.Struct):
    directory: str
    file: str
    arguments: list[str] = msgspec.field(default_factory=list)
    command: str = ""


class CompileCommands:
    def __init__(self, file: Path) -> None:
        self.file = file
        try:
            text = file.read_text(encoding="utf-8-sig")
            entries = msgspec.json.decode(text, type=list[_Entry])
        except (OSError, ValueError, msgspec.DecodeError) as error:
            raise NfcError(f"{file} is not a compile database: {error}") from None
        self._entries = {
            Path(os.path.realpath(file.parent / entry.directory / entry.file)): entry
            for entry in reversed(entries)
        }
        self._options: dict[Path, BuildOptions] = {}

    def lists(self, path: Path) -> bool:
        return path.resolve() in self._entries

    def options(self, path: Path) -> BuildOptions | None:
        """A file that is not listed, as a header or a new kernel is not, borrows a neighbour's."""
        is_cuda = _is_cuda(path)
        if listed := path.resolve() if self.lists(path) else self._neighbour(path, is_cuda):
            return self._options_of(listed)
        # A build that was configured without CUDA still shows where the headers are.
        if is_cuda and (listed := self._neighbour(path, is_cuda=False)):
            return BuildOptions(include_dirs=self._options_of(listed).include_dirs)
        return None

    def _options_of(self, listed: Path) -> BuildOptions:
        if listed not in self._options:
            entry = self._entries[listed]
            arguments = entry.arguments or _split(entry.command, self.file)
            folder = self.file.parent / entry.directory
            self._options[listed] = parse_command(arguments, folder, cuda=_is_cuda(listed))
        return self._options[listed]

    def _neighbour(self, path: Path, is_cuda: bool) -> Path | None:
        nearest = (self._first_below.get((folder, is_cuda)) for folder in path.parents)
        return next(filter(None, nearest), None)

    @cached_property
    def _first_below(self) -> dict[tuple[Path, bool], Path]:
        return {
            (folder, _is_cuda(listed)): listed
            for listed in reversed(self._entries)
            for folder in listed.parents
        }


def sources_in(arguments: Sequence[str], folder: Path) -> list[Path]:
    """The sources that a compiler's command line names."""
    names = [flag for flag, value in _flags(arguments[1:], folder, cuda=True) if value is None]
    paths = [folder / name for name in names if _SOURCE.search(name) and not name.startswith("-")]
    return [path.resolve() for path in paths if path.is_file()]


def parse_command(arguments: Sequence[str], folder: Path, *, cuda: bool) -> BuildOptions:
    """The options in a compiler's command line, which ran in `folder`."""
    folders, defines, archs, flags, std = [], [], [], [], ""
    for flag, value in _flags(arguments[1:], folder, cuda=cuda):
        if value is None:
            if cuda and _NVCC_FLAG.fullmatch(flag):
                flags.append(flag)
            elif _HOST_FLAG.fullmatch(flag) and not flag.startswith("-forward-unknown"):
                flags.append(f"-Xcompiler={flag}" if cuda else flag)
        elif flag in ("-I", "-iquote"):
            folders.append(os.path.abspath(folder / value))
        elif flag in ("-isystem", "-include"):
            is_here = flag == "-isystem" or (folder / value).exists()
            flags += [flag, os.path.abspath(folder / value) if is_here else value]
        elif flag == "-D":
            defines.append(value)
        elif flag == "-U":
            defines = [each for each in defines if each.partition("=")[0] != value]
            flags.append(f"-U{value}")
        elif flag == "-std":
            std = value
        elif cuda and flag in ("-arch", "-gencode"):
            archs += _architectures(value)
        elif cuda and flag in _NVCC_VALUED and re.fullmatch(r"[\w,-]+", value):
            flags.append(f"{flag}={value}")
        elif cuda and flag in ("-Xcompiler", "-Xptxas", "-Xcudafe"):
            allowed = _HOST_FLAG if flag == "-Xcompiler" else _TOOL_FLAG
            parts = re.split(r"""[\s,"']+""", value)
            flags += [f"{flag}={part}" for part in parts if allowed.fullmatch(part)]
            defines += [part[2:] for part in parts if part.startswith("-D")]
    return BuildOptions(
        include_dirs=tuple(dict.fromkeys(folders)),
        defines=tuple(defines),
        std=std,
        arch=tuple(dict.fromkeys(archs)),
        nvcc_flags=tuple(flags) if cuda else (),
        host_flags=() if cuda else tuple(flags),
    )


def _flags(
    arguments: Sequence[str], folder: Path, *, cuda: bool, depth: int = 0
) -> Iterator[tuple[str, str | None]]:
    """Each flag in its short spelling, with its value, and with options files read in."""
    remaining = iter(arguments)
    for argument in remaining:
        name, equals, joined = argument.partition("=")
        name = _SPELLINGS.get(name, name)
        if name in _WITH_VALUE and (cuda or name != "-Werror"):
            flag, value = name, joined if equals else next(remaining, "")
        elif attached := re.fullmatch(r"(-[IDU]|-isystem|@)(.+)", argument, re.DOTALL):
            flag, value = attached[1], attached[2]
        else:
            yield argument, None
            continue
        # For nvcc, a comma separates values unless it is quoted or escaped.
        is_list = cuda and flag in ("-I", "-D", "-U", "-isystem", "-include", "-optf")
        values = re.findall(r'(?:"[^"]*"|\\.|[^,])+', value) if is_list else [value]
        for each in values:
            if flag in ("-optf", "@"):
                yield from _flags(_read(folder / each, depth), folder, cuda=cuda, depth=depth + 1)
            else:
                yield flag, each.replace("\\,", ",") if is_list else each


def _read(options_file: Path, depth: int) -> list[str]:
    if depth > _DEEPEST_OPTIONS_FILE:
        raise NfcError(f"the options file {options_file} includes itself")
    try:
        return _split(os.fsdecode(options_file.read_bytes()), options_file)
    except OSError as error:
        advice = "configure the build again"
        raise NfcError(f"cannot read {options_file}: {error.strerror}; {advice}") from None


def _split(command: str, origin: Path) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError as error:
        raise NfcError(f"{origin} holds a broken command line: {error}") from None


def _architectures(value: str) -> list[str]:
    # PTX alone would skip ptxas, and so its limits and its figures.
    found = re.findall(r"(?:sm|compute)_(\d+[af]?)", value.partition("code=")[2] or value)
    return [f"sm_{number}" for number in found]


def _is_cuda(path: Path) -> bool:
    return path.suffix.lower() in (".cu", ".cuh")
