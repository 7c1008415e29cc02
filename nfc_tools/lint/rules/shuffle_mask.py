"""The mask of a warp operation does not match the lanes that run it.

Every lane that calls `__shfl_sync`, `__ballot_sync` or `__syncwarp` must be in the mask, and every
lane in the mask must call it. Masks are followed through wrappers. A full mask in a loop whose
length differs between lanes is advice, since sizes are often multiples of 32.

Wrong:

```cuda
__global__ void fold(float* data) {
  float v = data[threadIdx.x];
  if (threadIdx.x < 16) v += __shfl_down_sync(0xffffffff, v, 16);  // <- here
  data[threadIdx.x] = v;
}
```

Right:

```cuda
__global__ void fold(float* data) {
  float v = data[threadIdx.x];
  float other = __shfl_down_sync(0xffffffff, v, 16);
  data[threadIdx.x] = threadIdx.x < 16 ? v + other : v;
}
```
"""

from collections.abc import Iterator

from nfc_tools.lint.analysis.algebra import CONDITIONS, ORDERINGS, comparisons
from nfc_tools.lint.analysis.divergence import Fork, forks_before
from nfc_tools.lint.analysis.events import Barrier, Branch, space_of
from nfc_tools.lint.analysis.sampling import EQUAL_UNKNOWNS, WARP_SIZE, Block, Sample
from nfc_tools.lint.analysis.shapes import has_unknown_constant, is_divisibility_known, is_exact
from nfc_tools.lint.analysis.terms import (
    ONE,
    RUNTIME,
    THREAD,
    TRIP,
    UNSURE,
    Term,
    atoms_of,
    axis_of,
    subtract,
    walk,
)
from nfc_tools.lint.analysis.trace import Trace
from nfc_tools.lint.rule import Fault, called_from

_ALL_LANES = 2**WARP_SIZE - 1
_HELP = "let the whole warp make the call, or take the mask from `__ballot_sync`"


def check(trace: Trace) -> Iterator[Fault]:
    forks = dict(forks_before(trace))
    for call in trace.all(Barrier):
        if call.mask and call.mask.op in CONDITIONS:
            yield Fault(
                call.node,
                "the mask is a condition",
                "the mask comes first",
                called_from(call),
                "error",
            )
        if call.mask is None or call.mask.value is None:
            continue
        mask = call.mask.value & _ALL_LANES
        if not mask:
            message = "the mask is 0, so it leaves out the lanes that make this call"
            yield Fault(call.node, message, _HELP, called_from(call), "error")
        elif mask != _ALL_LANES:
            yield from _lanes_outside(trace, call, mask)
        else:
            # A lane that has left the kernel is excused.
            inside = (fork for fork in forks.get(call, ()) if fork.exit is None)
            yield from (fault for fork in inside if (fault := _lanes_absent(trace, call, fork)))


def _lanes_outside(trace: Trace, call: Barrier, mask: int) -> Iterator[Fault]:
    guards = [guard for guard in call.context.guards if guard.flags & THREAD]
    # With no launch to say otherwise, a kernel's blocks hold a whole warp.
    is_whole = trace.function.side == "kernel" and trace.launch is None and trace.block[1] is ONE
    is_sure = not any(g.flags & UNSURE or has_unknown_constant(g) for g in call.context.guards)
    is_known = (trace.block[0].value or (is_whole and is_sure)) and all(map(_is_exact, guards))
    if is_known and (outside := [lane for lane in _lanes(trace, guards) if not mask >> lane & 1]):
        message = f"lane {outside[0]} makes this call, but is not in the mask {mask:#x}"
        yield Fault(call.node, message, _HELP, called_from(call))


def _lanes_absent(trace: Trace, call: Barrier, fork: Fork) -> Fault | None:
    condition = fork.condition
    if not trace.ranges(fork.event).varies(condition):
        return None
    if _is_exact(condition):
        is_shape_known = trace.block[0].value or trace.block[1].value == 1
        lanes = _lanes(trace, [condition]) if is_shape_known else []
        if len(lanes) in (0, len(_lanes(trace, []))):
            return None
        is_likely = True
    elif isinstance(fork.event, Branch) and _tests_own_element(condition):
        is_likely = True
    elif _tests_lane_against_size(condition):
        if is_divisibility_known(call.context.guards, condition):
            return None
        is_likely = isinstance(fork.event, Branch) and trace.launch is not None
    else:
        return None
    return Fault(
        call.node,
        "the mask names all 32 lanes, but only some of them get here",
        _HELP,
        ((fork.event.node, "this differs between the lanes of a warp"), *called_from(call)),
        "warning" if is_likely else "advice",
    )


def _is_exact(condition: Term) -> bool:
    return is_exact(condition) and not condition.flags & TRIP


def _tests_own_element(condition: Term) -> bool:
    """Whether each lane looks at a different element of global memory."""
    loads = (term for term in walk(condition, stop=("load", "exchange", "/")) if term.op == "load")
    addresses = (load.args[0].args for load in loads)
    offsets = (offset for base, offset in addresses if space_of(base) == "global")
    return any(
        atom.op == "thread" and axis_of(atom)[0] == "x"
        for offset in offsets
        for atom in atoms_of(offset)
    )


def _tests_lane_against_size(condition: Term) -> bool:
    for test in (each for each in comparisons([condition]) if each.op in ORDERINGS):
        has_size = any(side.flags & (THREAD | RUNTIME) == RUNTIME for side in test.args)
        alone = (atoms[0] for atoms in subtract(*test.args).parts if len(atoms) == 1)
        if has_size and any(atom.op == "thread" and axis_of(atom)[0] == "x" for atom in alone):
            return True
    return False


def _lanes(trace: Trace, guards: list[Term]) -> list[int]:
    """The lanes of the first warp for which the guards hold."""
    block = Block(trace, EQUAL_UNKNOWNS)
    sample = Sample(block, {})
    ranks = (block.rank(sample.threads[point]) for point in sample.where(guards))
    return [rank for rank in ranks if rank < WARP_SIZE]
