"""The command with which a CMake project writes compile_commands.json."""

import re
import shlex
import shutil
import sysconfig
from pathlib import Path

from nfc_tools.errors import MissingTool
from nfc_tools.project.project import Project
from nfc_tools.toolchain.compilers import find_nvcc

# A setting with a list of values, one of which is CUDA.
_CHOICE = re.compile(r"CACHE\s+(\w+)\s+PROPERTY\s+STRINGS\s[^)]*?\b(cuda|CUDA)\b")


def configure_command(project: Project, arch: str) -> str | None:
    """None if this is no CMake project, or if it has that file already."""
    script = project.root / "CMakeLists.txt"
    if project.compile_commands or not script.is_file():
        return None
    text = script.read_text(errors="replace")
    switches = re.findall(r"^\s*option\s*\(\s*(\w*_CUDA)\s", text, re.MULTILINE | re.IGNORECASE)
    values = dict.fromkeys(sorted(switches, key=len)[:1], "ON")
    values |= dict(_CHOICE.findall(text))
    # Left alone, many projects ask a GPU that may not be there, or build for every one.
    values["CMAKE_CUDA_ARCHITECTURES"] = arch.removeprefix("sm_")
    values["CMAKE_EXPORT_COMPILE_COMMANDS"] = "ON"
    if any(file.language == "cuda" for file in project.sources):
        values |= _toolkit_values(project)
    return shlex.join(["cmake", "-B", "build", *(f"-D{k}={value}" for k, value in values.items())])


def _toolkit_values(project: Project) -> dict[str, str]:
    """What makes CMake use the nvcc that nfc does."""
    try:
        nvcc = Path(find_nvcc(project).command[0])
    except MissingTool:
        # Where the step before this one installs it.
        nvcc = Path(sysconfig.get_path("platlib"), "nvidia/cu13/bin/nvcc")
    if str(nvcc) == shutil.which("nvcc"):
        return {}
    values = {"CMAKE_CUDA_COMPILER": str(nvcc)}
    if nvcc.match("nvidia/cu*/bin/nvcc"):
        # The wheels keep their libraries where nvcc does not look, and under no plain name.
        top = nvcc.parent.parent
        values["CUDAToolkit_ROOT"] = str(top)
        values["CMAKE_CUDA_FLAGS"] = f"-L{top}/lib"
        values["CUDA_CUDART"] = f"{top}/lib/libcudart.so.{top.name.removeprefix('cu')}"
    return values
