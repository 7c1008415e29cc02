"""The table of runtime functions, and how C code comes to call them."""

import ctypes
import re
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, TypeVar, get_args, get_type_hints

from nfc_tools.executor.messages import Ending
from nfc_tools.executor.runtime import system
from nfc_tools.executor.runtime.device import Device
from nfc_tools.executor.runtime.status import Failure, Status
from nfc_tools.toolchain.demangle import kernel_name

F = TypeVar("F", bound=Callable[..., Any])
# A parameter that is a plain `int` in Python is a pointer or a size_t in C.
Int = Annotated[int, ctypes.c_int]
Queue = int | None

_VARIANT = re.compile(r"(_v\d)?(_ptsz|_ptds)?$|(?<=__cudaRegisterLinkedBinary).*")
_NVIDIAS = re.compile(r"_*(cu[A-Z]|cuda|cublas|cudnn|cufft|curand|cusolver|cusparse|nccl|nv)")
_FRAMEWORKS = re.compile(r"\b(at|c10|torch|paddle|phi)::")


class _Entry(NamedTuple):
    function: Callable[..., int | None]
    survives_errors: bool


_TABLE: dict[str, _Entry] = {}


def api(names: str, *, survives_errors: bool = False) -> Callable[[F], F]:
    """The function takes the device, then as many of the C arguments as it needs.

    It succeeds by returning, and fails by raising `Failure`. Unless it `survives_errors`, it is not
    called once a kernel has failed. A last parameter of the type `Queue` is the stream of the
    function's "Async" form, and is None in its other form.
    """

    def enter(function: F) -> F:
        _TABLE.update(dict.fromkeys(names.split(), _Entry(function, survives_errors)))
        return function

    return enter


def give(address: int, layout: str, *values: float | bytes) -> None:
    """Write through a result pointer."""
    if not address:
        raise Failure(Status.INVALID_VALUE)
    system.put(address, layout, *values)


def callback(device: Device, symbol: str) -> Any:
    """A C function for the symbol. One that is unknown is refused, but only when it is called."""

    def refuse(device: Device) -> None:
        name = kernel_name(symbol)
        if _NVIDIAS.match(name):
            device.refuse(f"`{name}`")
        if _FRAMEWORKS.search(name):
            device.refuse(
                f"`{name}`, which needs the framework's runtime; launch the kernel itself"
            )
        path, line, _ = device.traces.here()
        advice = "add the source that does or, in a test, define it in `code`"
        if name.startswith("omp_"):
            advice = "add -Xcompiler=-fopenmp to the setting `nvcc-flags`"
        message = f"line {line}: `{name}` is called, and no source defines it; {advice}"
        device.channel.end(Ending("refused", message, path))

    function, survives_errors = _TABLE.get(_VARIANT.sub("", symbol), _Entry(refuse, True))

    def call(*arguments: object) -> int:
        # ctypes would print an exception, and let the program go on with a made-up result.
        try:
            with device.lock:
                if device.sticky_error and not survives_errors:
                    return device.sticky_error
                return function(device, *arguments) or 0
        except Failure as failure:
            device.thread.last_error = failure.status
            return failure.status
        except BaseException:
            device.channel.fail()

    hints = get_type_hints(function, include_extras=True)
    given = [kind for name, kind in hints.items() if name not in ("device", "return")]
    kinds = [_c_type(kind) for kind in given if kind != Queue or "Async" in symbol]
    return ctypes.CFUNCTYPE(ctypes.c_uint64, *kinds)(call)


def _c_type(annotation: Any) -> Any:
    if annotation in (int, Queue):
        return ctypes.c_uint64
    return get_args(annotation)[1] if get_args(annotation) else annotation
