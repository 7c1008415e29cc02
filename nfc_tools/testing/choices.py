"""Which back end runs the tests, and how."""

import ctypes
from functools import cache
from importlib.util import find_spec

from nfc_tools.errors import MissingTool
from nfc_tools.executor.messages import Options
from nfc_tools.project.project import Project

_EXTRA = ("elftools", "llvmlite", "ml_dtypes", "numpy", "pytest")


def require_extra() -> None:
    if missing := [name for name in _EXTRA if find_spec(name) is None]:
        raise MissingTool(f"{missing[0]} is not installed; run: pip install 'nfc-tools[test]'")


@cache
def has_gpu() -> bool:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    return not driver.cuInit(0) and not driver.cuDeviceGetCount(ctypes.byref(count)) and bool(count)


def options_for(
    project: Project, backend: str | None = None, unchecked: bool = False, cov: bool = False
) -> Options:
    """Only the executor counts lines or has an unchecked mode, so asking for either chooses it."""
    chosen = backend or project.settings.test.backend
    if chosen == "gpu" and not has_gpu():
        raise MissingTool("the GPU back end was asked for, and no NVIDIA GPU was found")
    on_gpu = chosen == "gpu" or (chosen == "auto" and not (cov or unchecked) and has_gpu())
    steps = project.settings.test.step_limit
    return Options(on_gpu, not unchecked, cov, steps, jobs=project.jobs if unchecked else 1)


def backend_name(options: Options) -> str:
    return "gpu" if options.on_gpu else "cpu-executor"


def backend_in_words(options: Options) -> str:
    if options.on_gpu:
        return "on the GPU"
    return "on the CPU executor" + ("" if options.is_checked else ", unchecked")
