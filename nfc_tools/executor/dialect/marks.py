"""The decorators that make a Python function a native one."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


class Native(NamedTuple):
    function: Callable[..., Any]
    inlining: Literal["alwaysinline", "noinline", "cold noinline", ""]
    # LLVM instructions that stand for the Python body. Parameters keep their names.
    instructions: str = ""


NATIVES: dict[str, Native] = {}


def native(function: F) -> F:
    return _registered(function, Native(function, ""))


def inline(function: F) -> F:
    """Native, and copied into its callers, optimised kernels among them."""
    return _registered(function, Native(function, "alwaysinline"))


def cold(function: F) -> F:
    """Native, and seldom reached."""
    return _registered(function, Native(function, "cold noinline"))


def primitive(*instructions: str) -> Callable[[F], F]:
    """Native, with a body in LLVM's own language."""
    body = "\n".join(instructions)
    return lambda function: _registered(function, Native(function, "alwaysinline", body))


def _registered(function: F, entry: Native) -> F:
    assert function.__name__ not in NATIVES, f"two native functions named {function.__name__}"
    NATIVES[function.__name__] = entry
    return function
