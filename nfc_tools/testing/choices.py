"""Which back end runs the tests, and how."""

from importlib.util import find_spec

from nfc_tools.errors import MissingTool
from nfc_tools.executor.messages import Options
from nfc_tools.project.project import Project
from nfc_tools.toolchain.gpu import gpu_arch

_EXTRA = ("elftools", "llvmlite", "ml_dtypes", "numpy", "pytest")


def require_extra() -> None:
    if missing := [name for name in _EXTRA if find_spec(name) is None]:
        raise MissingTool(f"{missing[0]} is not installed; run: pip install 'nfc-tools[test]'")


def options_for(
    project: Project, backend: str | None = None, unchecked: bool = False, cov: bool = False
) -> Options:
    """Only the executor counts lines or has an unchecked mode, so asking for either chooses it."""
    chosen = backend or project.settings.test.backend
    if chosen == "gpu" and not gpu_arch():
        raise MissingTool("the GPU back end was asked for, and no NVIDIA GPU was found")
    wants_gpu = chosen == "gpu" or (chosen == "auto" and not (cov or unchecked))
    arch = gpu_arch() if wants_gpu else 0
    steps = project.settings.test.step_limit
    return Options(arch, not unchecked, cov, steps, jobs=project.jobs if unchecked else 1)


def backend_name(options: Options) -> str:
    return "gpu" if options.on_gpu else "cpu-executor"


def backend_in_words(options: Options) -> str:
    if options.on_gpu:
        return "on the GPU"
    return "on the CPU executor" + ("" if options.is_checked else ", unchecked")
