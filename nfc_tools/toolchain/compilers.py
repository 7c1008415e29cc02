"""Finding nvcc and the host compiler, and telling one installation from another."""

import os
import re
import shlex
import shutil
import sys
from operator import attrgetter
from pathlib import Path

from msgspec import Struct

from nfc_tools.errors import MissingTool, NfcError
from nfc_tools.project.cache import digest
from nfc_tools.project.project import Project
from nfc_tools.toolchain import process

INSTALL_NVCC = "install the `nvcc` extra (pip install '.[nvcc]' in nfc's checkout)"
INSTALL_HOST_COMPILER = "install g++ or clang++ (on Debian and Ubuntu: apt install g++)"

_PROBE_SECONDS = 60
_SAMPLE_BYTES = 2**16
# The variables that change what a compiler does, besides those that start with NVCC_.
_INFLUENTIAL = {
    *("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "COMPILER_PATH"),
    *("GCC_EXEC_PREFIX", "SOURCE_DATE_EPOCH", "SDKROOT", "CCC_OVERRIDE_OPTIONS"),
    *("INCLUDES", "SYSTEM_INCLUDES", "LIBRARIES", "CUDAFE_FLAGS", "PTXAS_FLAGS", "NVVM_FLAGS"),
}


class HostCompiler(Struct, frozen=True):
    path: str
    version: str
    # Differs between any two installations that could give different results.
    identity: str

    @property
    def is_clang(self) -> bool:
        return "clang" in self.version

    @property
    def major(self) -> int:
        number = re.search(r" (\d+)\.\d+", re.sub(r"\(.*?\)", "", self.version))
        return int(number[1]) if number else 0


class Nvcc(Struct, frozen=True):
    # The program, followed by the option that chooses its host compiler, if one is chosen.
    command: tuple[str, ...]
    version: str
    identity: str
    host: HostCompiler
    include_dirs: tuple[str, ...]

    @property
    def major(self) -> str:
        return self.version.partition(".")[0]


def find_host_compiler(project: Project) -> HostCompiler:
    if project.settings.host_compiler:
        return _host_compiler(program_of_setting(project, "host-compiler"))
    # CXX may start with a launcher, as in "ccache g++", or end with flags.
    named = [word for word in os.environ.get("CXX", "").split() if not word.startswith("-")][-1:]
    for name in named or ("g++", "c++", "clang++"):
        if path := shutil.which(name):
            return _host_compiler(os.path.abspath(path))
    if named:
        raise MissingTool(f"CXX names `{named[0]}`, which was not found")
    raise MissingTool(f"no C++ compiler was found; {INSTALL_HOST_COMPILER}")


def find_nvcc(project: Project) -> Nvcc:
    command: tuple[str, ...] = (_nvcc_path(project),)
    host_name = os.environ.get("CUDAHOSTCXX", "")
    if project.settings.host_compiler:
        host_name = program_of_setting(project, "host-compiler")
    if host_name:
        command += ("-ccbin", shell_safe(host_name, "the host compiler's path"))
    elif not os.environ.get("NVCC_CCBIN") and not shutil.which("gcc"):
        raise MissingTool(f"nvcc needs a host compiler; {INSTALL_HOST_COMPILER}")

    # The file on PATH may be a wrapper, so nvcc itself is asked what it would run.
    plan = _probe(*command, "--dryrun", "-E", "-x", "cu", os.devnull)
    variables = dict(re.findall(r"^#\$ (\w+)=(.*)$", plan, re.MULTILINE))
    preprocess = re.search(r"^#\$ (.*-D__CUDACC_VER_MAJOR__.*)$", plan, re.MULTILINE)
    if not preprocess or "_HERE_" not in variables:
        raise NfcError(f"{command[0]} does not answer as nvcc does")
    version = ".".join(re.findall(r"-D__CUDACC_VER_(?:MAJOR|MINOR|BUILD)__=(\d+)", preprocess[1]))
    host_program = shlex.split(preprocess[1])[0]
    host = _host_compiler(shutil.which(host_program, path=variables.get("PATH")) or host_program)

    bin_dir = variables["_HERE_"]
    programs = [command[0], f"{variables.get('CICC_PATH', bin_dir)}/cicc"]
    programs += [f"{bin_dir}/{name}" for name in ("nvcc", "nvcc.profile", "cudafe++", "ptxas")]
    includes = shlex.split(
        f"{variables.get('INCLUDES', '')} {variables.get('SYSTEM_INCLUDES', '')}"
    )
    return Nvcc(
        command,
        version,
        digest(version, host.identity, *map(program_sample, programs)),
        host,
        tuple(os.path.normpath(each.removeprefix("-I")) for each in includes if "/" in each),
    )


def environment() -> dict[str, str]:
    """The environment of a compiler, whose messages must be the English ones that we parse."""
    return {**os.environ, "LC_ALL": "C", "GCC_COLORS": ""}


def influential_variables() -> list[tuple[str, str]]:
    return sorted(
        (name, value)
        for name, value in os.environ.items()
        if name in _INFLUENTIAL or name.startswith("NVCC_")
    )


def is_shell_safe(text: str) -> bool:
    """Whether nvcc, which pastes its arguments into shell commands, can be given `text`."""
    return not re.search(r"""[$`\\"';&|<>(){}*?!#\x00-\x1f]""", text)


def shell_safe(text: str, what: str) -> str:
    if not is_shell_safe(text):
        raise NfcError(f"{what} `{text}` is refused: nvcc would let a shell interpret part of it")
    return text


def _nvcc_path(project: Project) -> str:
    if project.settings.nvcc:
        return program_of_setting(project, "nvcc")
    home = os.environ.get("CUDA_HOME")
    for name in (f"{home}/bin/nvcc" if home else "nvcc", "nvcc"):
        if path := shutil.which(name):
            return os.path.abspath(path)
    # Only beside nfc itself: a folder in the repository must not get to supply a program.
    for site in sys.path:
        if site.endswith("-packages") and (
            wheels := sorted(Path(site).glob("nvidia/cu*/bin/nvcc"))
        ):
            return str(wheels[-1])
    raise MissingTool(f"nvcc was not found in CUDA_HOME or on PATH; {INSTALL_NVCC}")


def program_of_setting(project: Project, setting: str) -> str:
    name: str = os.path.expanduser(attrgetter(setting.replace("-", "_"))(project.settings))
    path = shutil.which(str(project.root / name) if os.sep in name else name)
    if path is None:
        raise NfcError(f"the setting `{setting}` names `{name}`, which is not a program here")
    return os.path.abspath(path)


def _host_compiler(path: str) -> HostCompiler:
    banner = _probe(path, "--version")
    return HostCompiler(path, banner.partition("\n")[0], digest(banner, program_sample(path)))


def _probe(*command: str) -> str:
    done = process.run(command, env=environment(), timeout=_PROBE_SECONDS)
    output = os.fsdecode(done.stdout + done.stderr)
    if done.returncode != 0:
        complaints = [line for line in output.splitlines() if not line.startswith("#$")]
        raise NfcError(f"{command[0]} does not work: {' '.join(complaints[-3:]) or 'no message'}")
    return output


def program_sample(program: str) -> bytes:
    """The size and both ends of a file: all of a script, and the build id of a binary.

    Unlike a time stamp, this survives a fresh install in CI.
    """
    if not os.path.isfile(program):
        return b""
    with open(program, "rb") as file:
        head = file.read(_SAMPLE_BYTES)
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - _SAMPLE_BYTES))
        return b"%d %b %b" % (size, head, file.read())
