"""Decides which functions of a file are run, and with which launches."""

import re
from collections import defaultdict
from math import inf

from nfc_tools.lint.analysis.events import Invocation, KernelLaunch
from nfc_tools.lint.analysis.interpreter import Interpreter
from nfc_tools.lint.analysis.terms import Term, flags_of
from nfc_tools.lint.analysis.trace import Runs, Trace
from nfc_tools.lint.rule import File
from nfc_tools.source.model import Function, Launch

# A dispatch table launches one kernel in dozens of shapes. The first and the last two are run.
_MAX_LAUNCHES = 4
_MAX_HEADER_EFFECTS = 150


def runs_of(file: File) -> Runs:
    """Host code first, since it supplies the launches; then helpers that no kernel has run."""
    runs = Runs(file)
    if not file.has_cuda:
        return runs
    launches: dict[Function | None, dict[object, KernelLaunch]] = defaultdict(dict)
    # Callers mostly stand after what they call.
    for function in (each for each in reversed(file.functions) if each.side == "host"):
        limits = _checked_limits(function, runs.calls[function.name])
        for instance in [(), *_instances(function, runs.calls[function.name])]:
            trace = Interpreter(Trace(runs, function, None), set("xyz")).run(limits, instance)
            runs.add(trace)
            for launch in trace.all(KernelLaunch):
                if not instance or (launch.kernel and _is_small(launch.kernel)):
                    launches[launch.kernel].setdefault(_shape(launch), launch)
    inlined: set[Function] = set()
    kernels = [function for function in file.functions if function.side == "kernel"]
    own = set(kernels)
    kernels += [each for each in launches if each and each not in own and _is_small(each)]
    helpers = [function for function in reversed(file.functions) if function.side == "device"]
    for function in (each for each in (*kernels, *helpers) if each not in inlined):
        # A kernel's copy on another side of `__CUDA_ARCH__` borrows a launch from the first side.
        first = runs.kernels_named[function.name].get(function.origin.span(), function)
        borrowed = [*launches[first].values()][:1]
        known: list[KernelLaunch | None] = list(launches[function].values() or borrowed)
        for chosen in (known if len(known) <= _MAX_LAUNCHES else known[:2] + known[-2:]) or [None]:
            interpreter = _run_on_device(runs, function, chosen)
            runs.add(interpreter.trace)
            inlined |= interpreter.inlined
    return runs


def _checked_limits(function: Function, calls: list[tuple[Trace, Invocation]]) -> dict[int, int]:
    """By position, the most that every caller in the file lets an integer argument be.

    A constant is no check: it is what one caller, such as a test, happens to pass.
    """
    limits = {}
    for position, parameter in enumerate(function.definition.parameters if calls else ()):
        if parameter.type.kind == "int" and all(position < len(c.arguments) for _, c in calls):
            given = [(trace, call, call.arguments[position].term) for trace, call in calls]
            checked = [trace.ranges(call).most(term) for trace, call, term in given if term.flags]
            if checked and max(checked) < inf:
                limits[position] = int(max(*checked, *(term.value or 0 for *_, term in given)))
    return limits


def _instances(function: Function, calls: list[tuple[Trace, Invocation]]) -> list[tuple[Term, ...]]:
    """The largest template arguments that a launcher is called with, which strain limits most."""
    definition = function.definition
    if not definition.template_values or not any(
        isinstance(each, Launch) for each in definition.effects
    ):
        return []
    given = (call.template_values for _, call in calls if call.function is function)
    known = [
        values for values in given if values and all(each.value is not None for each in values)
    ]
    return [max(known, key=lambda values: [each.value or 0 for each in values])] if known else []


def _is_small(kernel: Function) -> bool:
    """A header's kernel is run again for each file that launches it, so only if that is cheap."""
    definition = kernel.definition
    has_body = kernel.side == "kernel" and definition.body is not None
    return has_body and len(definition.effects) <= _MAX_HEADER_EFFECTS


def _shape(launch: KernelLaunch) -> object:
    return launch.block, launch.grid, tuple(value.term for value in launch.template_values)


def _run_on_device(runs: Runs, function: Function, launch: KernelLaunch | None) -> Interpreter:
    """Code that never mentions an axis of the block is not launched along it."""
    axes = {"x", *re.findall(r"(?:threadIdx|blockDim)\.([yz])", runs.file.text(function))}
    while True:
        interpreter = Interpreter(Trace(runs, function, launch), axes)
        interpreter.run({})
        is_shape_known = launch is not None and not flags_of(launch.block)
        if is_shape_known or interpreter.axes_used <= axes:
            return interpreter
        axes = axes | interpreter.axes_used
