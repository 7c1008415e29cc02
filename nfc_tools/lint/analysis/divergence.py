"""Which branches, loops and early exits keep some threads from reaching each barrier or shuffle."""

from msgspec import Struct

from nfc_tools.lint.analysis.algebra import COMPARISONS, negate
from nfc_tools.lint.analysis.events import Barrier, Branch, Event, Exit, Repeat, Scope, nested
from nfc_tools.lint.analysis.terms import DATA, THREAD, UNSURE, Term, remembered, walk
from nfc_tools.lint.analysis.trace import Trace


class Fork(Struct, frozen=True):
    """A place where threads may part, by a condition that depends on threadIdx."""

    event: Branch | Repeat
    condition: Term
    # The jump by which some of them leave, if the barrier lies after the fork and not inside it.
    exit: Exit | None = None


@remembered
def forks_before(trace: Trace) -> list[tuple[Barrier, list[Fork]]]:
    found: list[tuple[Barrier, list[Fork]]] = []
    if trace.all(Barrier):
        own_pace = {loop for loop in trace.all(Repeat) if runs_at_own_pace(trace, loop)}
        _follow(trace.flow, [], found, own_pace)
    return [(barrier, forks) for barrier, forks in found if forks]


def runs_at_own_pace(trace: Trace, loop: Repeat) -> bool:
    """Whether a loop goes on by a value that each trip works out from the thread's own data."""
    for side in loop.condition.args if loop.condition.op in COMPARISONS else ():
        last = trace.next_trip.get(side) if side.op == "carried" else None
        if last and last.flags & DATA and last.flags & THREAD:
            return not any(
                term.op in ("exchange", "reduce", "result", "atomic") for term in walk(last)
            )
    return False


def _follow(
    events: list[Event],
    forks: list[Fork],
    found: list[tuple[Barrier, list[Fork]]],
    own_pace: set[Repeat],
) -> list[Fork]:
    """Returns a fork for each jump out of `events` that only some threads take."""
    left: list[Fork] = []
    for event in events:
        if isinstance(event, Barrier):
            found.append((event, forks + left))
        elif isinstance(event, Exit):
            # Those that left earlier in this arm are now joined by all the others.
            left = [each for each in left if not _is_same_way_out(each.exit, event)]
            inside = [fork for fork in forks if _is_left_by(fork, event)]
            left += [Fork(fork.event, fork.condition, event) for fork in inside[-1:]]
        elif isinstance(event, Branch):
            arms = ((event.then, event.condition), (event.otherwise, negate(event.condition)))
            is_fork = _depends_on_thread(event.condition) and not _is_paired(event)
            exits = [
                _follow(arm, forks + left + [Fork(event, holds)] * is_fork, found, own_pace)
                for arm, holds in arms
            ]
            left += exits[0] + exits[1]
        elif isinstance(event, Repeat):
            own = [Fork(event, event.condition)] * (
                _depends_on_thread(event.condition) or event in own_pace
            )
            start = len(found)
            jumps = _follow(event.body, forks + left + own, found, own_pace)
            # Threads that leave the loop also miss the barriers ahead of the jump, on later trips.
            for _, earlier in found[start:]:
                earlier += _by(jumps, "break")
            left += _by(jumps, "return")
        elif isinstance(event, Scope):
            jumps = _follow(event.body, forks + left, found, own_pace)
            left += [fork for fork in jumps if fork.exit and fork.exit.kind != event.left_by]
    return left


def _is_same_way_out(one: Exit | None, other: Exit) -> bool:
    return one is not None and (one.kind, one.context.calls) == (other.kind, other.context.calls)


def _is_left_by(fork: Fork, jump: Exit) -> bool:
    """Whether the fork lies inside the loop or the function that the jump leaves."""
    context = fork.event.context
    is_inside = jump.kind == "return" or (
        jump.kind != "abort" and context.loops == jump.context.loops
    )
    return is_inside and not fork.exit and context.calls == jump.context.calls


def _by(forks: list[Fork], kind: str) -> list[Fork]:
    return [fork for fork in forks if fork.exit and fork.exit.kind == kind]


def _depends_on_thread(condition: Term) -> bool:
    return condition.flags & (THREAD | UNSURE) == THREAD


def _is_paired(branch: Branch) -> bool:
    """Whether both arms have as many barriers, which is how warps are given different roles."""
    then, otherwise = (
        sum(isinstance(event, Barrier) and event.scope == "block" for event in nested(arm))
        for arm in (branch.then, branch.otherwise)
    )
    return then == otherwise > 0
