"""The API for kernel tests. docs/testing.md is its manual."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ml_dtypes import bfloat16

    from nfc_tools.testing.arguments import device, host
    from nfc_tools.testing.compare import (
        assert_close,
        misaligned,
        numeric_gradient,
        poisoned,
        random_normal,
    )
    from nfc_tools.testing.failures import CudaError, KernelFault, KernelWarning
    from nfc_tools.testing.library import Function, Library, load
    from nfc_tools.testing.session import backend

__all__ = [
    "CudaError",
    "Function",
    "KernelFault",
    "KernelWarning",
    "Library",
    "assert_close",
    "backend",
    "bfloat16",
    "device",
    "host",
    "load",
    "misaligned",
    "numeric_gradient",
    "poisoned",
    "random_normal",
]
_HOMES = ("failures", "compare", "arguments", "session", "library")


def __getattr__(name: str) -> Any:
    """Loaded on first use: the stage and the pytest plugin live here too, and need no NumPy."""
    if name == "bfloat16":
        return import_module("ml_dtypes").bfloat16
    if name in __all__:
        modules = (import_module(f"{__name__}.{home}") for home in _HOMES)
        return next(getattr(module, name) for module in modules if hasattr(module, name))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
