"""A launch can ask for more than 48 KiB of shared memory without opting in.

Past 48 KiB, static and dynamic together, a kernel needs `cudaFuncSetAttribute` with
`cudaFuncAttributeMaxDynamicSharedMemorySize`. The rule warns of a size that passes the launcher's
own checks and is still too large, and of a test for the opt-in that leaves out the static part. It
is advice where the launcher checks nothing. A size that grows with the block size is not reported.

Wrong:

```cuda
__global__ void stage(float* data, int width);
void launch(float* data, int width) {
  assert(width <= 16384);
  stage<<<1, 128, width * sizeof(float)>>>(data, width);  // <- here
}
```

Right:

```cuda
__global__ void stage(float* data, int width);
void launch(float* data, int width) {
  assert(width <= 8192);
  stage<<<1, 128, width * sizeof(float)>>>(data, width);
}
```
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from math import inf

from msgspec.structs import replace

from nfc_tools.lint.analysis.algebra import all_of, conjuncts, negate
from nfc_tools.lint.analysis.events import Declared, Invocation, KernelLaunch
from nfc_tools.lint.analysis.naming import HEAD, TILING
from nfc_tools.lint.analysis.promises import is_validated, run_time_caps, vouches
from nfc_tools.lint.analysis.ranges import Ranges
from nfc_tools.lint.analysis.shapes import name_of, sizes_in, where_set
from nfc_tools.lint.analysis.terms import RUNTIME, Term, remembered, walk
from nfc_tools.lint.analysis.trace import Runs, Trace
from nfc_tools.lint.analysis.trials import Setting, Trial, Unknown
from nfc_tools.lint.rule import Fault

_LIMIT = 48 * 1024
_OPT_IN = "MaxDynamicSharedMemorySize"
_WORKED_OUT = re.compile(r"smem|shmem|shared|bytes|^k$", re.IGNORECASE)


def check(trace: Trace) -> Iterator[Fault]:
    for launch in trace.all(KernelLaunch):
        if len(launch.configuration) < 3:
            continue
        dynamic = launch.configuration[2].term
        guards = _without_opt_in(trace, launch)
        if guards is None or not (dynamic.value or dynamic.flags & RUNTIME):
            continue
        static = _static_bytes(trace, launch)
        most = Ranges(guards).most(dynamic)
        if most + static <= _LIMIT:
            continue
        is_reached = dynamic.value or (most < inf and _passes_checks(trace, launch, guards, static))
        if not is_reached and not _grows_with_data(trace, launch, dynamic):
            continue
        if most <= _LIMIT:
            message = f"with the kernel's {static:,} static bytes, shared memory can pass 48 KiB"
        else:
            message = "the dynamic shared memory of this launch can pass 48 KiB"
        # The most that a template argument can be is only a guess.
        is_limit_known = most < inf and all(term.op != "template" for term in walk(dynamic))
        yield Fault(
            launch.node,
            f"{message} without an opt-in",
            f"check the size, or raise the limit with cudaFuncAttribute{_OPT_IN}",
            where_set(trace, {dynamic: "the size"} if dynamic.flags else {}),
            severity=(
                "warning" if is_limit_known or is_validated(trace, launch, dynamic) else "advice"
            ),
        )


def _without_opt_in(trace: Trace, launch: KernelLaunch) -> tuple[Term, ...] | None:
    """What holds on the paths that reach the launch with no opt-in, or None if none does."""
    guards = launch.context.guards
    sizes = sizes_in(launch.configuration[2].term)
    opt_ins = _opt_ins(trace.runs)
    for run, call in (*opt_ins.get(launch.name, ()), *opt_ins.get(None, ())):
        # A caller's run holds a copy of this function's own opt-in.
        is_copy = run is not trace and call.context.function is launch.context.function
        if is_copy or _is_other_instance(call.arguments[0].term, launch):
            continue
        conditions = [guard for guard in call.context.guards if guard not in guards]
        is_by_size = conditions and all(sizes & sizes_in(each) for each in conditions)
        if run is not trace or not is_by_size:
            return None
        guards += conjuncts(negate(all_of(conditions)))
    return guards


def _is_other_instance(kernel: Term, launch: KernelLaunch) -> bool:
    """Each instance of a template is a kernel of its own."""
    values = kernel.args if kernel.op == "function" else ()
    pairs = zip(values, (each.term for each in launch.template_values), strict=False)
    return any(None not in (one.value, other.value) and one is not other for one, other in pairs)


@remembered
def _opt_ins(runs: Runs) -> dict[str | None, list[tuple[Trace, Invocation]]]:
    """By the kernel's name, or under None where a variable holds the kernel."""
    found = defaultdict(list)
    for run, call in (each for calls in runs.calls.values() for each in calls):
        terms = [argument.term for argument in call.arguments]
        kernel = name_of(terms[0]) if terms and terms[0].op == "function" else None
        is_helper = kernel and re.search("smem|shared", call.name, re.IGNORECASE)
        if is_helper or any(name_of(term).endswith(_OPT_IN) for term in terms):
            found[kernel].append((run, call))
    return found


def _passes_checks(
    trace: Trace, launch: KernelLaunch, guards: tuple[Term, ...], static: int
) -> bool:
    """Whether the largest sizes that the launcher vouches for take too much."""
    if not vouches(trace):
        return False
    dynamic = launch.configuration[2].term
    without_opt_in = replace(launch, context=replace(launch.context, guards=guards))
    with suppress(Unknown):
        sizes = Setting(trace, without_opt_in, dynamic).choose({}, others=_LIMIT)
        return Trial(sizes).value(dynamic) + static > _LIMIT
    return False


def _grows_with_data(trace: Trace, launch: KernelLaunch, dynamic: Term) -> bool:
    sizes = {
        size
        for size in sizes_in(dynamic) - sizes_in(*launch.block)
        if size.op != "call" or size.label in ("size", "numel")
        if not _WORKED_OUT.search(name_of(size))
    }
    # A loop may have shrunk a factor until the size fits.
    if any(size.op == "after" and len(size.args) == 1 for size in sizes):
        return False
    # The most that a kernel may opt in to is no limit for one that does not.
    caps = (map(name_of, walk(cap)) for cap in run_time_caps(launch, *sizes))
    is_capped = any(not any(name.endswith("Optin") for name in names) for names in caps)
    clamps = (term for term in walk(dynamic) if term.op == "min")
    if is_capped or any(all(each.value is None for each in term.args) for term in clamps):
        return False
    small = (HEAD, TILING)
    extents = {size for size in sizes if not any(each.search(name_of(size)) for each in small)}
    passed = sizes_in(*(value.term for value in launch.arguments))
    return is_validated(trace, launch, *sizes) or bool(extents & passed)


def _static_bytes(trace: Trace, launch: KernelLaunch) -> int:
    arrays = {
        event.base: event.size.value or 0
        for run in trace.kernel_traces(launch)[:1]
        for event in run.all(Declared)
        if event.base and event.base.op == "shared" and event.size
    }
    return sum(arrays.values())
