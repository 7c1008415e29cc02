"""Decides which functions of a file are run, and with which launches."""

import re
from collections import defaultdict
from collections.abc import Iterator

from nfc_tools.lint.analysis.events import KernelLaunch, Trace
from nfc_tools.lint.analysis.interpreter import Interpreter
from nfc_tools.lint.rule import File
from nfc_tools.source.model import Function

# A dispatch table launches one kernel in dozens of shapes. The first and the last are run.
_MAX_LAUNCHES = 2


def traces_of(file: File) -> list[Trace]:
    traces = list(_runs(file))
    for trace in traces:
        trace.siblings = traces
    return traces


def _runs(file: File) -> Iterator[Trace]:
    """Host code first, since it supplies the launches; then helpers that no kernel has run."""
    functions = file.functions
    launches: dict[Function, dict[object, KernelLaunch]] = defaultdict(dict)
    for function in functions:
        if function.side == "host":
            trace = Interpreter(Trace(file, function, None), "xyz").run()
            for launch in trace.all(KernelLaunch):
                if launch.kernel:
                    launches[launch.kernel].setdefault(_shape(launch), launch)
            yield trace
    inlined: set[Function] = set()
    kernels = [function for function in functions if function.side == "kernel"]
    helpers = [function for function in reversed(functions) if function.side == "device"]
    for function in (*kernels, *helpers):
        if function in inlined:
            continue
        known: list[KernelLaunch | None] = list(launches[function].values())
        chosen = known if len(known) <= _MAX_LAUNCHES else [known[0], known[-1]]
        for each in chosen or [None]:
            interpreter = Interpreter(Trace(file, function, each), _axes(function, file.code))
            yield interpreter.run()
            inlined |= interpreter.inlined


def _shape(launch: KernelLaunch) -> object:
    return launch.block, launch.grid, tuple(value.term for value in launch.template_values)


def _axes(function: Function, code: bytes) -> str:
    """Code that never mentions an axis of the block is not launched along it."""
    span = function.origin.span()
    mentioned = re.findall(rb"(?:threadIdx|blockDim)\.([yz])", code[span.start : span.end])
    return "x" + b"".join(mentioned).decode()
