"""Linking users' objects into a library whose unresolved calls lead to Python."""

import os
import re
from pathlib import Path
from tempfile import TemporaryDirectory

from nfc_tools.errors import NfcError
from nfc_tools.executor import forwarding
from nfc_tools.project.sections.build import BuildOptions
from nfc_tools.toolchain import compilers, process

# Behind TORCH_LIBRARY. They run on loading, and would call a torch that is not there.
_REGISTRARS = re.compile(r" [TtWw] (_ZN5torch6detail16TorchLibraryInit[CD]\w+)")
_LINKER_FLAG = re.compile(r"-[lL].+|-fopenmp|-pthread")
_NVIDIA_LIBRARY = re.compile(r"-l(cu|nv|nccl).*")
# Given a format, nm does not load the linker's plugins, which would take most of its time.
_LIST_SYMBOLS = ("nm", "--target=elf64-little")
_REAL_RUNTIME = ("-lcudadevrt", "-lcudart_static", "-ldl", "-lrt")
# What a test itself calls.
_ALWAYS_LINKED = ["cudaMalloc", "cudaFree", "cudaMemcpy", "cudaLaunchKernel"]
_ALWAYS_LINKED += ["cudaDeviceSynchronize", "cudaGetLastError", "cudaGetErrorName"]


def link(
    compiler: str, objects: list[bytes], flags: list[str], *, has_cuda: bool, runtime: str
) -> tuple[bytes, dict[str, int]]:
    """The library, and its functions' offsets. `runtime` is the real libcudart's path, if wanted.

    It is linked once to learn what stays unresolved, and again with a forwarder for just that.
    """
    always = _ALWAYS_LINKED if has_cuda else []
    if runtime:
        flags, always = [*flags, *(f"-Wl,-u,{name}" for name in always)], []
        flags += [f"-L{os.path.dirname(runtime) or '.'}", *_REAL_RUNTIME]
    with TemporaryDirectory(prefix="nfc-") as name:
        folder = Path(name)
        names = _written(objects, folder)
        # With nothing exported, libraries in one process share no variable by accident.
        (folder / "exports").write_text("{ local: *; };")
        command = [compiler, "-shared", "-pthread", "-o", "library", *names]
        command += ["-Wl,--version-script=exports", *flags]
        output_of(command, folder)
        listing = output_of([*_LIST_SYMBOLS, "library"], folder)
        unresolved = re.findall(r" U ([^@\s]+)$", listing, re.MULTILINE)
        silenced = _REGISTRARS.findall(listing)
        provided = _provided_by(flags, folder)
        unresolved = sorted({*unresolved, *always} - provided)
        (folder / "forwarder.c").write_text(forwarding.forwarder(unresolved, silenced))
        output_of([*command, "-fPIC", "-w", "-x", "c", "forwarder.c"], folder)
        listing = output_of([*_LIST_SYMBOLS, "library"], folder)
        found = re.findall(r"^(\w+) [TtWw] (\S+)$", listing, re.MULTILINE)
        return (folder / "library").read_bytes(), {symbol: int(at, 16) for at, symbol in found}


def is_relocatable(content: bytes) -> bool:
    """Whether the object was compiled for a later `device_link`, by whichever spelling of -rdc."""
    return b"__cudaRegisterLinkedBinary" in content


def device_link(nvcc: list[str], objects: list[bytes]) -> bytes:
    """The object that joins their device code for a GPU. The executor joins PTX itself."""
    with TemporaryDirectory(prefix="nfc-") as name:
        folder = Path(name)
        names = _written(objects, folder)
        output_of([*nvcc, "-dlink", "-Xcompiler=-fPIC", *names, "-o", "joined.o"], folder)
        return (folder / "joined.o").read_bytes()


def _written(objects: list[bytes], folder: Path) -> list[str]:
    names = [f"{index}.o" for index in range(len(objects))]
    for name, content in zip(names, objects, strict=True):
        (folder / name).write_bytes(content)
    return names


def _provided_by(flags: list[str], folder: Path) -> set[str]:
    """What the user's own shared libraries define. Those of the system carry versions."""
    if not any(flag.startswith("-l") for flag in flags):
        return set()
    paths = re.findall(r"=> (/.*) \(0x", output_of(["ldd", "./library"], folder))
    listing = output_of([*_LIST_SYMBOLS, "--dynamic", "--defined-only", *paths], folder)
    return set(re.findall(r" \w ([^@\s]+)", listing))


def output_of(command: list[str], folder: Path, stdin: bytes = b"") -> str:
    done = process.run(command, cwd=folder, stdin=stdin, env=compilers.environment())
    if done.returncode != 0:
        complaint = "\n".join(done.stderr.decode(errors="replace").splitlines()[:6])
        raise NfcError(f"{Path(command[0]).name} failed: {complaint}")
    return os.fsdecode(done.stdout)


def linker_flags(options: BuildOptions, on_gpu: bool) -> list[str]:
    words = [word for flag in options.nvcc_flags for word in re.split(r"^-Xcompiler=|,", flag)]
    flags = [each for each in (*words, *options.host_flags) if _LINKER_FLAG.fullmatch(each)]
    flags = [each for each in flags if each != "-lineinfo"]
    flags += [f"-Wl,-rpath,{each[2:]}" for each in flags if each.startswith("-L")]
    return [each for each in flags if on_gpu or not _NVIDIA_LIBRARY.fullmatch(each)]
