"""A division that rounds down sizes the grid, so the last elements get no thread.

The rule warns where the kernel tests its index, and so expects a partial tile, and where the
launcher checks the size but not its divisibility. It also finds a quotient that can be rounded down
to zero and is then divided by, a block's share that is rounded down, and a grid that counts on
larger tiles than the kernel takes. A divisibility check, or code for the remainder, settles the
matter. Other truncating divisions are advice.

Wrong:

```cuda
__global__ void fill(float* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = 1.f;
}
void launch(float* out, int n) {
  fill<<<n / 256, 256>>>(out, n);  // <- here
}
```

Right:

```cuda
__global__ void fill(float* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = 1.f;
}
void launch(float* out, int n) {
  fill<<<(n + 255) / 256, 256>>>(out, n);
}
```
"""

import re
from collections.abc import Iterator

from nfc_tools.lint.analysis.algebra import ORDERINGS, comparisons
from nfc_tools.lint.analysis.events import Branch, Division, Event, Invocation, KernelLaunch, Repeat
from nfc_tools.lint.analysis.layout import SCALARS
from nfc_tools.lint.analysis.naming import is_few
from nfc_tools.lint.analysis.promises import is_validated
from nfc_tools.lint.analysis.shapes import (
    DEVICE_ALLOCATORS,
    is_divisibility_known,
    name_of,
    names_of,
    rounded_up,
    scale_within,
    sizes_in,
    where_written,
)
from nfc_tools.lint.analysis.terms import (
    BLOCK,
    DATA,
    ONE,
    RUNTIME,
    TRIP,
    UNSURE,
    Term,
    add,
    atoms_of,
    axis_of,
    walk,
)
from nfc_tools.lint.analysis.trace import Trace
from nfc_tools.lint.rule import Fault
from nfc_tools.source.model import Node

_PROCESSORS = re.compile(r"n_?sms?|.*(?:sm_?count|num_?sms?|ProcessorCount)", re.IGNORECASE)
_ELEMENT_WIDTH = re.compile(r"type|bits|bytes|elem", re.IGNORECASE)
_MIN_BUDGET = 32
_ROUND_UP = "round up, as in `(n + d - 1) / d`, or check that the size is divisible"


def check(trace: Trace) -> Iterator[Fault]:
    if trace.on_device:
        return
    for launch in trace.all(KernelLaunch):
        for floor in (floor for extent in launch.grid for floor in _floors(extent)):
            yield from _truncated(trace, launch, floor)
        yield from _short_tiles(trace, launch)
        yield from _short_shares(trace, launch)
        yield from _empty_axes(trace, launch)
    yield from _short_buffers(trace)
    grids = set(walk(*(extent for launch in trace.all(KernelLaunch) for extent in launch.grid)))
    for division in trace.all(Division):
        divisor = division.divisor.term
        is_promised = divisor in grids and is_validated(trace, division, divisor)
        quotient = _floor_to_zero(trace, divisor, is_promised)
        if (
            quotient
            and not _is_tested(division, quotient)
            and _can_be_zero(trace, division, quotient)
        ):
            yield Fault(
                (*division.context.calls, division.node)[0],
                "this divides by a quotient that is rounded down, and can be zero",
                "round the quotient up, or clamp it to at least 1",
                _at_division(trace, quotient),
            )


def _truncated(trace: Trace, launch: KernelLaunch, floor: Term) -> Iterator[Fault]:
    runs = trace.kernel_traces(launch)
    is_promised = is_validated(trace, launch, floor.args[0])
    if _has_remainder_handled(trace, launch, floor) or _is_output_length(runs, launch, floor):
        return
    if not any(run.strided_loops for run in runs):
        harm = "a remainder gets no thread"
    elif (
        is_promised
        and _can_be_zero(trace, launch, floor)
        and all(each.op not in ("max", "select") for each in walk(*launch.grid))
    ):
        harm = "a small input gets no block"
    else:
        return
    guards = (g for run in runs for access in run.global_accesses for g in access.context.guards)
    is_guarded = any(
        test.args[0].flags & BLOCK > test.args[1].flags & BLOCK for test in comparisons(guards)
    )
    is_by_block = (floor.args[1] in launch.block and is_guarded) or rounded_up(floor.args[0])
    is_likely = is_promised or is_by_block or _expects_remainder(trace, launch, floor)
    yield Fault(
        launch.node,
        f"the grid comes from a division that rounds down, so {harm}",
        _ROUND_UP,
        _at_division(trace, floor),
        severity="warning" if is_likely else "advice",
        cause=(trace, floor),
    )


def _short_tiles(trace: Trace, launch: KernelLaunch) -> Iterator[Fault]:
    """The grid counts on each block for more elements than the kernel gives it."""
    runs = [run for run in trace.started_by(launch) if not run.strided_loops]
    for axis, rounding in zip("xyz", map(rounded_up, launch.grid), strict=True):
        if not runs or not rounding or not (tile := rounding[1].value) or not rounding[0].flags:
            continue
        guards = {guard for access in runs[0].global_accesses for guard in access.context.guards}
        tests = [
            each
            for each in comparisons(guards)
            if each.flags & BLOCK and sizes_in(each) & sizes_in(rounding[0])
        ]
        steps = {
            (
                test.args[0].parts.get((atom,))
                if test.args[1] is rounding[0] and atom.op == "block"
                else None
            )
            for test in tests
            for atom in walk(test)
            if atom.op == "grid_size" or (atom.op == "block" and axis_of(atom)[0] == axis)
        }
        is_plain = not any(
            test.args[0].flags & (UNSURE | DATA) or sizes_in(test.args[0]) for test in tests
        )
        if is_plain and len(steps) == 1 and 0 < (step := steps.pop() or 0) < tile:
            message = f"the grid has a block for every {tile} elements, but a block takes {step}"
            yield Fault(launch.node, message, "divide by the number that one block takes")


def _short_shares(trace: Trace, launch: KernelLaunch) -> Iterator[Fault]:
    """Each block is told to take the size over the number of blocks, and none takes the rest."""
    shares = (each.term for each in launch.arguments if each.term.op == "/")
    for share in (each for each in shares if each.args[1] in launch.grid and each in _floors(each)):
        runs = trace.started_by(launch)
        tests = [each.condition for run in runs for each in run.all(Branch)]
        has_last_block = any(
            test.flags & BLOCK and not sizes_in(test) for test in comparisons(tests)
        )
        is_open = runs and not has_last_block and is_validated(trace, launch, share.args[0])
        if is_open and not _has_remainder_handled(trace, launch, share):
            message = "each block's share is rounded down, so a remainder gets no block"
            yield Fault(launch.node, message, _ROUND_UP, _at_division(trace, share))


def _empty_axes(trace: Trace, launch: KernelLaunch) -> Iterator[Fault]:
    """A budget of blocks is shared out among more rows than it has blocks."""
    for extent in (each for each in launch.grid if each.op == "/" and each.args[0].value):
        is_open = is_validated(trace, launch, extent) and _floor_to_zero(trace, extent, False)
        if is_open and _can_be_zero(trace, launch, extent):
            message = "an extent of the grid is rounded down, and can be zero"
            yield Fault(launch.node, message, _ROUND_UP, _at_division(trace, extent))


def _at_division(trace: Trace, floor: Term) -> tuple[tuple[Node, str], ...]:
    place = where_written(trace, floor)
    return ((place, "the division"),) if place else ()


def _short_buffers(trace: Trace) -> Iterator[Fault]:
    """A slot for each block is counted by rounding down, and the blocks by rounding up."""
    rounded = {rounded_up(launch.grid[0]): launch for launch in trace.all(KernelLaunch)}
    for call in trace.all(Invocation) if rounded else ():
        size = (
            call.arguments[1].term if call.name in DEVICE_ALLOCATORS and call.arguments[1:] else ONE
        )
        for floor in (each for each in atoms_of(size) if each.op == "/" and len(size.parts) == 1):
            launch = rounded.get((floor.args[0], floor.args[1]))
            if launch and not is_divisibility_known(launch.context.guards, floor):
                message = "this size is rounded down, but the number of blocks is rounded up"
                yield Fault(call.node, message, "round up here too", ((launch.node, "the launch"),))


def _can_be_zero(trace: Trace, event: Event, quotient: Term) -> bool:
    is_divisible = is_divisibility_known(event.context.guards, quotient.args[0])
    return not is_divisible and trace.ranges(event).of(quotient)[0] < 1


def _floors(term: Term) -> Iterator[Term]:
    """The truncating divisions of runtime sizes that `term` grows with."""
    if rounding := rounded_up(term):
        yield from _floors(rounding[0])
    elif term.op == "/":
        numerator, divisor = term.args
        is_padded = () in numerator.parts or any(atom in numerator.args for atom in walk(divisor))
        is_padded = is_padded and not rounded_up(numerator)
        names = [name_of(size) for size in sizes_in(numerator)]
        is_hardware = any(_PROCESSORS.match(name) or "max" in name.lower() for name in names)
        if numerator.flags & RUNTIME and not is_padded and not is_hardware:
            yield term
    elif term.op == "select":
        # `blocks == 0 ? 1 : blocks`
        tested = (side for side in term.args[0].args if side in term.args[1:])
        yield from (floor for side in tested for floor in _floors(side))
    elif term.op == "max" and ONE in term.args:
        yield from _floors(term.args[term.args[0] is ONE])
    elif term.op in ("ceil", "truncate", "min") or (term.op == "sum" and len(term.parts) == 1):
        for atom in term.args:
            yield from _floors(atom)


def _has_remainder_handled(trace: Trace, launch: KernelLaunch, floor: Term) -> bool:
    if is_divisibility_known(launch.context.guards, floor.args[0]):
        return True
    others = (other for other in trace.all(KernelLaunch) if other is not launch)
    terms = [value.term for other in others for value in other.arguments]
    terms += [branch.condition for branch in trace.all(Branch)]
    for run in trace.started_by(launch):
        terms += [loop.condition for loop in run.all(Repeat)]
        tests = walk(*(branch.condition for branch in run.all(Branch)))
        terms += [each for each in tests if each.op == "%"]
    for term in walk(*terms):
        scaled = (atoms for atoms, k in term.parts.items() if len(atoms) > 1 or abs(k) > 1)
        is_rounded = not term.flags & BLOCK and any(floor in atoms for atoms in scaled)
        if is_rounded or (term.op == "%" and term.args[0] is floor.args[0]):
            return True
    return False


def _is_output_length(runs: list[Trace], launch: KernelLaunch, floor: Term) -> bool:
    """The kernel is given only the quotient, and writes that many numbers, as pooling does."""
    given = [each.term for each in launch.arguments]
    if floor not in given or floor.args[0] in given:
        return False
    writes = [each for run in runs for each in run.global_accesses if each.mode == "write"]
    return bool(writes) and all(
        write.type.kind in SCALARS
        and any(
            guard.op == "<"
            and guard.args[1] is floor
            and scale_within(write.offset, guard.args[0]) is write.size
            for guard in write.context.guards
        )
        for write in writes
    )


def _expects_remainder(trace: Trace, launch: KernelLaunch, floor: Term) -> bool:
    """Whether the kernel tests the last of the elements that share a thread or a block."""
    accesses = (access for run in trace.started_by(launch) for access in run.global_accesses)
    tests = comparisons(guard for access in accesses for guard in access.context.guards)
    indices = (test.args[0] for test in tests if test.op == "<" and test.args[1] is floor.args[0])
    return any(
        index.flags & BLOCK and (floor in launch.grid or () in index.parts or index.flags & TRIP)
        for index in indices
    )


def _floor_to_zero(trace: Trace, term: Term, is_promised: bool) -> Term | None:
    """A quotient that makes `term` zero: a budget over a count, or a size over the processors."""
    inputs: tuple[Term, ...] = ()
    if rounding := rounded_up(term):
        inputs = rounding[:1]
    elif term.op == "/":
        numerator, divisor = term.args
        is_shared_out = any(_PROCESSORS.match(name_of(size)) for size in sizes_in(divisor))
        is_count = (
            sizes_in(divisor) == {divisor}
            and not is_few(trace, divisor)
            and divisor.op in ("symbol", "field", "load")
        )
        is_width = any(map(_ELEMENT_WIDTH.search, (name_of(divisor), *names_of(trace, [divisor]))))
        is_budget = (numerator.value or 0) >= _MIN_BUDGET and is_count and not is_width
        if is_budget or ((is_shared_out or is_promised) and len(numerator.parts) == 1):
            return term
    elif term.op == "&" and (term.args[1].value or 0) < 0:
        inputs = (add(term.args[0], add(term.args[1], ONE)),)
    elif term.op == "select" and not any(arm.value for arm in term.args):
        inputs = term.args[1:]
    elif term.op == "min" or (term.op == "sum" and len(term.parts) == 1):
        inputs = term.args
    return next(filter(None, (_floor_to_zero(trace, each, is_promised) for each in inputs)), None)


def _is_tested(division: Division, floor: Term) -> bool:
    tests = (test for test in comparisons(division.context.guards) if test.op in (*ORDERINGS, "!="))
    subjects = {floor, division.divisor.term}
    # The ranges have weighed a limit on the divisor that is a number.
    return any(
        subjects & set(test.args) or (test.args[0] is floor.args[1] and test.args[1].value is None)
        for test in tests
    )
