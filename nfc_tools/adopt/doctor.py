"""Each tool that nfc can use: its version, or the command that supplies it."""

import os
import platform
import shutil
from collections.abc import Callable, Iterator
from importlib import metadata

from msgspec import Struct

from nfc_tools import __version__
from nfc_tools.adopt.guessed_flags import is_system_header
from nfc_tools.compile.headers import distribution_of
from nfc_tools.errors import MissingTool, NfcError
from nfc_tools.project import git
from nfc_tools.project.cache import default_folder
from nfc_tools.project.files import SourceFile
from nfc_tools.project.project import Project
from nfc_tools.project.sections.build import BuildOptions
from nfc_tools.toolchain import process
from nfc_tools.toolchain.compilers import find_host_compiler, find_nvcc
from nfc_tools.toolchain.frameworks import Frameworks

# What frameworks' own headers include. A CPU build has the former, and comes without these.
_INCLUDED_BY = {
    "ATen/cuda/": ("cublas_v2.h", "cusparse.h", "cusolverDn.h"),
    "paddle/": ("cublas_v2.h", "cusparse.h", "cusolverDn.h", "cudnn.h", "cufft.h", "curand.h"),
}


class Tool(Struct):
    name: str
    found: bool
    # The version and the place, or else the remedy.
    detail: str


def examine(project: Project) -> Iterator[Tool]:
    yield Tool("nfc", True, f"{__version__} on Python {platform.python_version()}")
    for name in ("clang-format", "black", "libclang", "ruff"):
        yield _distribution(name, "pip install --force-reinstall . in nfc's checkout")
    for name in ("llvmlite", "numpy", "pytest"):
        yield _distribution(
            name, "install the `test` extra (pip install '.[test]' in nfc's checkout)"
        )
    yield _probed("nvcc", lambda: f"{(nvcc := find_nvcc(project)).version} at {nvcc.command[0]}")
    yield _probed(
        "host compiler", lambda: f"{(cxx := find_host_compiler(project)).version} at {cxx.path}"
    )
    yield _probed("git", lambda: git.git(project.root, "--version").decode().split()[2])
    yield _probed("pre-commit", lambda: _ask("pip install pre-commit", "pre-commit", "--version"))
    yield _probed(
        "GPU", lambda: _ask("none is needed: tests run on the CPU executor", "nvidia-smi", "-L")
    )

    frameworks = Frameworks(project.root)
    for name, folder in (("torch", frameworks.torch), ("paddle", frameworks.paddle)):
        if folder:
            yield Tool(f"{name} headers", True, str(folder))
    sources = [file for file in project.sources if file.language != "python"]
    for name in missing_distributions(project, sources):
        yield Tool(f"{name} headers", False, f"pip install {name}")
    if project.compile_commands:
        yield Tool("build flags", True, str(project.compile_commands.file))
    yield Tool("cache", True, str(default_folder()))


def missing_distributions(project: Project, sources: list[SourceFile]) -> list[str]:
    """The Python distributions that would supply headers which `sources` include, and lack."""
    names = {name for file in sources for name in project.includes.reach(file.path).unresolved}
    for start, included in _INCLUDED_BY.items():
        names.update(included if any(name.startswith(start) for name in names) else ())
    wanted = {
        name: distribution for name in sorted(names) if (distribution := distribution_of(name))
    }
    if not wanted:
        return []
    try:
        nvcc = find_nvcc(project)
        folders, major = [*nvcc.include_dirs], nvcc.major
    except MissingTool:
        folders, major = [], "13"
    # Any argument that is not a folder is simply found to hold nothing.
    folders += Frameworks(project.root).completed(BuildOptions(), list(wanted), major).host_flags
    supplied = {
        distribution
        for name, distribution in wanted.items()
        if is_system_header(name) or any(os.path.isfile(f"{each}/{name}") for each in folders)
    }
    missing = set(wanted.values()) - supplied
    # torch brings its own pybind11.
    missing -= {"pybind11"} if "torch" in missing else set()
    return sorted(_for_release(name, major) for name in missing)


def _for_release(distribution: str, cuda_major: str) -> str:
    """Before CUDA 13, each of NVIDIA's wheels had the release in its name."""
    if cuda_major != "12" or not distribution.startswith("nvidia-"):
        return distribution
    return f"{distribution.removesuffix('-cu13')}-cu12"


def _distribution(name: str, remedy: str) -> Tool:
    try:
        return Tool(name, True, metadata.version(name))
    except metadata.PackageNotFoundError:
        return Tool(name, False, remedy)


def _probed(name: str, probe: Callable[[], str]) -> Tool:
    try:
        return Tool(name, True, probe())
    except NfcError as error:
        return Tool(name, False, str(error))


def _ask(remedy: str, *command: str) -> str:
    done = process.run(command, timeout=30) if shutil.which(command[0]) else None
    if done is None or done.returncode != 0:
        raise MissingTool(remedy)
    return "; ".join(done.stdout.decode(errors="replace").splitlines())
