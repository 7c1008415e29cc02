"""What a launcher's own checks say that it will work for."""

from nfc_tools.lint.analysis.algebra import ORDERINGS, comparisons
from nfc_tools.lint.analysis.events import Event, Exit, KernelLaunch
from nfc_tools.lint.analysis.shapes import is_given, name_of, sizes_in
from nfc_tools.lint.analysis.terms import Term, remembered, walk
from nfc_tools.lint.analysis.trace import Trace
from nfc_tools.source.model import Variable

# A limit from here up is there for the width of an index.
_INDEX_LIMIT = 1 << 30


def is_validated(trace: Trace, event: Event, *terms: Term) -> bool:
    """Whether the code has checked that a size in the terms is positive, or vouches for them all.

    Code that checks its sizes promises to work for every size that passes.
    """
    sizes = sizes_in(*terms)
    if vouches(trace) and any(map(is_given, sizes)):
        return True
    tests = (guard for guard in event.context.guards if guard.op in ORDERINGS)
    return not sizes.isdisjoint(test.args[1] for test in tests if test.args[0].value in (0, 1))


@remembered
def vouches(trace: Trace) -> bool:
    """Whether the launcher starts by checking a size, and has a status to refuse any other with."""
    host = trace.runs.launchers.get(trace.launch, trace)
    if host.on_device or host.function.result.name != "cudaError":
        return False
    start = host.between(None, next(iter(host.all(KernelLaunch)), None))
    exits = (each for each in start if isinstance(each, Exit) and each.kind == "return")
    return any(map(_tests_size, comparisons(g for each in exits for g in each.context.guards[-1:])))


def _tests_size(test: Term) -> bool:
    size, limit = test.args if test.args[0].flags else test.args[::-1]
    is_flag = isinstance(size.label, Variable) and size.label.type.kind != "int"
    is_limit = limit.value == 0 or (test.op in ORDERINGS and not limit.flags)
    return is_limit and not is_flag and not is_status(test) and bool(size.flags)


def is_status(guard: Term) -> bool:
    """A call to the runtime that has succeeded says nothing of its arguments."""
    calls = [each for each in walk(guard, stop=("call",)) if each.op == "call"]
    return bool(calls) and all(name_of(each).startswith("cuda") for each in calls)


def is_capped_at_run_time(event: Event, *terms: Term) -> bool:
    """Whether a size in the terms is compared with a limit such as the device's own."""
    return bool(run_time_caps(event, *terms))


def run_time_caps(event: Event, *terms: Term) -> list[Term]:
    sizes = sizes_in(*terms)
    tests = (test for test in comparisons(event.context.guards) if test.op in ORDERINGS)
    return [test.args[1] for test in tests if test.args[1].flags and sizes & sizes_in(test.args[0])]


def fits_an_index(event: Event, sizes: set[Term], factors: int = 2) -> bool:
    """Whether a whole tensor, or a product of these and other sizes, is known to fit 32 bits."""
    for test in (guard for guard in event.context.guards if guard.op in ORDERINGS):
        numbers = (k for term in walk(test.args[1]) for k in term.parts.values())
        is_named = any(name_of(each) == "max" for each in walk(test.args[1]))
        if is_named or _INDEX_LIMIT <= max(numbers, default=0) <= _INDEX_LIMIT * 4:
            checked = sizes_in(test)
            is_whole = any(name_of(each) == "numel" for each in checked)
            count = max(map(len, test.args[0].parts), default=0) + len(sizes_in(test.args[1]))
            if is_whole or (sizes <= checked and max(count, len(checked)) >= factors):
                return True
    return False
