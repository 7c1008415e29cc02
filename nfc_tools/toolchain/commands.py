"""Command lines for the compilers, in which users' names and values stay data.

nvcc splits its arguments at commas, and pastes them into shell commands. So include folders go to
its host compiler in a file that neither reads, defines are escaped for both, a source with an odd
name is compiled through a stand-in that includes it, and any other flag that a shell would act on
is refused.
"""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import Struct

from nfc_tools.errors import NfcError
from nfc_tools.project.files import SourceFile
from nfc_tools.project.sections.build import BuildOptions
from nfc_tools.project.text import encode
from nfc_tools.toolchain.architectures import architecture
from nfc_tools.toolchain.compilers import HostCompiler, Nvcc, is_shell_safe, shell_safe

OUTPUT = "output"
DEPENDENCY_FILE = "output.d"

_DEFINE = re.compile(r"[A-Za-z_]\w*(\([\w\s,.]*\))?(=[^\r\n\0]*)?")
_OPTIONS_FILE = re.compile(r"(^|[\s,=])(@|-optf\b|--options-file\b)")


class Job(Struct, frozen=True):
    """One call of a compiler."""

    source: SourceFile
    options: BuildOptions
    # The caller's own flags, which say what to make: "-c", "-ptx", "-shared" and the like.
    flags: tuple[str, ...]
    # Code that is compiled as if it stood at the end of the source.
    appended: str = ""
    # Patterns of the files that the caller wants back.
    keep: tuple[str, ...] = ()


def nvcc_command(nvcc: Nvcc, job: Job, scratch: Path) -> list[str]:
    options = job.options
    if not _is_plain(scratch) or " " in str(scratch):
        raise NfcError(f"nvcc cannot work in {scratch.parent}; set TMPDIR to a plainer path")
    flags, defines, folder_flags = _sorted_out(options.nvcc_flags)
    host_arguments = scratch / "host-arguments"
    lines = [*_reporting_flags(nvcc.host), *_includes(options.include_dirs), *folder_flags]
    host_arguments.write_bytes(b"\n".join(re.sub(rb"(\W)", rb"\\\1", encode(x)) for x in lines))
    return [
        *nvcc.command,
        # The kept preprocessor output names each file that either side of __CUDA_ARCH__ read.
        *("--keep", "--keep-dir", str(scratch), f"-Xcompiler=@{host_arguments}"),
        *(f"-D{_for_nvcc(define)}" for define in _checked((*options.defines, *defines))),
        *_standard(options.std),
        *(flag for arch in options.arch for flag in arch_flags(arch)),
        *(shell_safe(flag, "the flag") for flag in flags),
        *job.flags,
        *("-x", "cu", _entry_file(job, scratch, _is_plain(job.source.path))),
        *("-o", str(scratch / OUTPUT)),
    ]


def host_command(host: HostCompiler, job: Job, toolkit: Sequence[str], scratch: Path) -> list[str]:
    """`toolkit` holds the include folders that nvcc would add, were it given this source."""
    options = job.options
    is_c = job.source.language == "c"
    return [
        host.path,
        *_reporting_flags(host),
        *_includes(options.include_dirs),
        *(f"-D{define}" for define in _checked(options.defines)),
        *(_standard(options.std) if is_c != ("++" in options.std) else ()),
        *_without_options_files(options.host_flags),
        *_includes(toolkit),
        *job.flags,
        *("-MD", "-MF", str(scratch / DEPENDENCY_FILE), "-MT", OUTPUT),
        *("-x", job.source.language, _entry_file(job, scratch, True)),
        *("-o", str(scratch / OUTPUT)),
    ]


def arch_flags(arch: str) -> list[str]:
    if arch in ("native", "all", "all-major"):
        return [f"-arch={arch}"]
    parsed = architecture(arch)
    if not parsed:
        raise NfcError(f"`{arch}` is not a GPU architecture; write one as sm_80")
    target = f"{parsed.number}{parsed.features}"
    return [f"-gencode=arch=compute_{target},code={parsed.kind}_{target}"]


def names_options_file(flag: str) -> bool:
    return bool(_OPTIONS_FILE.search(flag))


def _reporting_flags(host: HostCompiler) -> list[str]:
    """Makes the compiler list the folders it searches, and count columns in bytes."""
    counts_cells = not host.is_clang and host.major >= 11
    return ["-Wp,-v", *(["-fdiagnostics-column-unit=byte"] if counts_cells else [])]


def _includes(folders: Iterable[str]) -> list[str]:
    return [f"-I{folder}" for folder in folders]


def _standard(std: str) -> list[str]:
    if std and not re.fullmatch(r"(c|gnu)(\+\+)?\d\w", std):
        raise NfcError(f"`{std}` is not a language standard; write one as c++17")
    return [f"-std={std}"] if std else []


def _checked(defines: Sequence[str]) -> Sequence[str]:
    for define in defines:
        if not _DEFINE.fullmatch(define):
            raise NfcError(f"`{define}` is not a define; write NAME or NAME=VALUE, on one line")
    return defines


def _for_nvcc(define: str) -> str:
    # nvcc puts the define in double quotes, and itself escapes only those for the shell.
    for_shell = re.sub(r"([\\$`])", r"\\\1", define)
    return re.sub(r'([\\,"])', r"\\\1", for_shell)


def _sorted_out(all_flags: Sequence[str]) -> tuple[list[str], list[str], list[str]]:
    """Among nvcc's flags: those of no special kind, the defines, and those that name folders."""
    flags, defines, folder_flags = [], [], []
    remaining = iter(_without_options_files(all_flags))
    for flag in remaining:
        if flag.startswith("-D"):
            defines.append(flag[2:] or next(remaining, ""))
        elif folder := re.fullmatch(r"(-I|-isystem|-idirafter)=?(.*)", flag, re.DOTALL):
            folder_flags += [folder[1], folder[2] or next(remaining, "")]
        elif flag.startswith("-X") and "=" not in flag:
            flags += [flag, next(remaining, "")]
        else:
            flags.append(flag)
    return flags, defines, folder_flags


def _without_options_files(flags: Sequence[str]) -> Sequence[str]:
    for flag in filter(names_options_file, flags):
        raise NfcError(f"the flag `{flag}` hides flags in a file; list them in the settings")
    return flags


def _is_plain(path: Path) -> bool:
    return all(is_shell_safe(name) and "," not in name for name in (str(path), str(path.resolve())))


def _entry_file(job: Job, scratch: Path, may_be_named: bool) -> str:
    """The file to name on the command line: the source, or one that includes it."""
    if may_be_named and not job.appended:
        return str(job.source.path)
    name = os.fsencode(job.source.path)
    if re.search(rb'["\r\n]', name):
        raise NfcError("a path with a double quote or a line break cannot be compiled; rename it")
    stem = re.sub(r"[^\w-]", "_", job.source.path.stem, flags=re.ASCII)
    entry = scratch / f"{stem}.cu"
    entry.write_bytes(b'#include "%b"\n%b\n' % (name, encode(job.appended)))
    return str(entry)
