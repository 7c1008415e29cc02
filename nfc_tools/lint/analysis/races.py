"""Races inside a block: accesses with no barrier between them, and two threads that collide."""

from collections import defaultdict
from collections.abc import Hashable

from msgspec import Struct
from msgspec.structs import replace

from nfc_tools.lint.analysis.algebra import conjuncts
from nfc_tools.lint.analysis.collisions import Collision, Collisions, Earlier
from nfc_tools.lint.analysis.events import (
    Access,
    Barrier,
    Branch,
    Event,
    Exit,
    Repeat,
    Scope,
    nested,
    region_of,
)
from nfc_tools.lint.analysis.ranges import Ranges
from nfc_tools.lint.analysis.shapes import name_of
from nfc_tools.lint.analysis.terms import THREAD, remembered
from nfc_tools.lint.analysis.trace import Trace
from nfc_tools.lint.rule import Fault, is_in_accessor

# The accesses that no barrier has followed yet. None stands for a point that is never reached.
Pending = dict[Access, Earlier]

_MAX_PENDING = 64
_VERBS = {"read": "reads", "write": "writes", "atomic": "updates"}


class Race(Struct):
    first: Access
    second: Access
    collision: Collision
    # The loop on whose next trip `second` happens, if it does.
    wrapped: Repeat | None

    def fault(self, missing: str, advice: str) -> Fault:
        """At the later access or, where both are in calls to helpers, at the later call."""
        first, second = self.first, self.second
        one, other = self.collision.threads
        verb, earlier_verb = _VERBS[second.mode], _VERBS[first.mode]
        name = name_of(region_of(second.base))
        memory = f"`{name}`" if name else "shared memory"
        when = " on the trip before" if self.wrapped else ""
        common = self.wrapped.context.calls if self.wrapped else first.context.calls
        calls = [call for call in second.context.calls if call not in common]
        earlier_calls = [call for call in first.context.calls if call not in second.context.calls]
        notes = [(first.node, f"thread {one} {earlier_verb} it here{when}")]
        notes += [(call, "in this call") for call in earlier_calls[:1]]
        notes += [(second.node, f"thread {other} {verb} it here")] if calls else []
        return Fault(
            calls[0] if calls else second.node,
            f"thread {other} {verb} {memory} where thread {one} {earlier_verb} it, "
            f"with {missing} in between",
            advice,
            tuple(notes),
            cause=self._cause(),
        )

    def _cause(self) -> Hashable:
        """A function takes warps to run in step, or a loop or a helper lacks one barrier."""
        if self.collision.is_within_warp:
            return self.second.context.function
        if self.wrapped:
            return self.wrapped.node, self.first.context.calls
        return None if is_in_accessor(self.first) else (self.first.node, self.second.node)


@remembered
def races_in(trace: Trace) -> list[Race]:
    """Those on shared memory."""
    return races_among(trace, {each for each in trace.all(Access) if each.space == "shared"})


def races_among(trace: Trace, watched: set[Access]) -> list[Race]:
    if not watched:
        return []
    search = _Search(trace, watched)
    search.follow(trace.flow, {}, adds=True)
    # One missing barrier leaves many pairs unordered, and the first of them is enough to show it.
    races, seen = [], set[object]()
    # The barrier that a race between warps needs also orders the lanes of each.
    barred = {
        each.second.node for each in search.races.values() if not each.collision.is_within_warp
    }
    for race in search.races.values():
        ends = {
            (race.first, race.collision.is_within_warp),
            (race.second, race.collision.is_within_warp),
        }
        if seen.isdisjoint(ends) and not (
            race.collision.is_within_warp and race.second.node in barred
        ):
            races.append(race)
        seen |= ends
    return races


class _Search:
    def __init__(self, trace: Trace, watched: set[Access]) -> None:
        self._watched = watched
        self.races: dict[object, Race] = {}
        self._synchronised = {
            loop
            for barrier in trace.all(Barrier)
            if barrier.scope not in ("shuffle", "fence")
            for loop in barrier.context.loops
        }
        self._collisions = Collisions(trace, self._synchronised)
        self._left: dict[str, list[Pending]] = defaultdict(list)

    def follow(self, events: list[Event], pending: Pending, *, adds: bool) -> Pending | None:
        """What is pending after `events`. Without `adds`, they are only checked against."""
        for event in events:
            after: Pending | None = pending
            if isinstance(event, Access):
                if event in self._watched:
                    self._check(event, pending)
                    after = _with(pending, event) if adds else pending
            elif isinstance(event, Barrier):
                after = _past(event, pending)
            elif isinstance(event, Exit):
                self._left[event.kind].append(pending)
                return None
            elif isinstance(event, Branch):
                after = self._branch(event, pending, adds)
            elif isinstance(event, Repeat):
                after = self._loop(event, pending, adds)
            elif isinstance(event, Scope):
                outer = self._left.pop(event.left_by, [])
                end = self.follow(event.body, pending, adds=adds)
                after = _joined(pending, [end, *self._left[event.left_by]])
                self._left[event.left_by] = outer
            if after is None:
                return None
            pending = after
        return pending

    def _branch(self, branch: Branch, pending: Pending, adds: bool) -> Pending | None:
        then = self.follow(branch.then, pending, adds=adds)
        # Some threads take one arm while others take the other.
        is_concurrent = branch.condition.flags & THREAD and not any(
            isinstance(event, Barrier) for event in nested([branch])
        )
        start = then if is_concurrent and then is not None else pending
        return _joined(pending, [then, self.follow(branch.otherwise, start, adds=adds)])

    def _loop(self, loop: Repeat, pending: Pending, adds: bool) -> Pending:
        outer = {kind: self._left.pop(kind, []) for kind in ("continue", "break")}
        end = self.follow(loop.body, pending, adds=adds)
        ends = [end or {}, *self._left["continue"]]
        around = {access: state for each in ends for access, state in each.items()}
        broken = {access: state for each in self._left["break"] for access, state in each.items()}
        if loop in self._synchronised:
            own = {
                access: state for access, state in around.items() if loop in access.context.loops
            }
            if adds and own and self._may_repeat(loop):
                wrapped = {access: replace(state, wrapped=loop) for access, state in own.items()}
                returns = len(self._left["return"])
                self.follow(loop.body, wrapped, adds=False)
                del self._left["return"][returns:]
            for access, state in own.items():
                around[access] = replace(state, finished=(*state.finished, loop))
        self._left.update(outer)
        return {**broken, **around}

    def _may_repeat(self, loop: Repeat) -> bool:
        return Ranges((*loop.context.guards, *conjuncts(loop.condition))).most(loop.counter) > 0

    def _check(self, second: Access, pending: Pending) -> None:
        for first, state in pending.items():
            if first.base is not second.base or first.mode == second.mode != "write":
                continue
            key = (first.node, first.context.calls, second.node, second.context.calls)
            if key not in self.races and (found := self._collisions.find(first, state, second)):
                self.races[key] = Race(first, second, found, state.wrapped)


def _with(pending: Pending, access: Access) -> Pending:
    """An access to the same place by the same threads stands in for an earlier one."""
    pattern = _pattern(access)
    kept = [each for each in pending.items() if _pattern(each[0]) != pattern]
    return {**dict(kept[-_MAX_PENDING:]), access: Earlier()}


def _pattern(access: Access) -> object:
    context = access.context
    return access.offset, access.base, access.mode, access.field, context.loops, context.guards


def _past(barrier: Barrier, pending: Pending) -> Pending:
    if barrier.scope == "fence":
        return pending
    if barrier.scope not in ("warp", "shuffle"):
        return {}
    # A shuffle orders no memory, but a value that a lane has read cannot change after it.
    return {
        access: (
            replace(state, is_warp_ordered=True)
            if barrier.scope == "warp" or access.mode == "read"
            else state
        )
        for access, state in pending.items()
    }


def _joined(before: Pending, paths: list[Pending | None]) -> Pending | None:
    """A barrier on any path counts for all: its condition is most likely why it is needed."""
    arrived = [path for path in paths if path is not None]
    if not arrived:
        return None
    joined: Pending = {}
    for path in arrived:
        for access, state in path.items():
            is_ordered = access in before and not all(access in other for other in arrived)
            if not is_ordered and (access not in joined or state.is_warp_ordered):
                joined[access] = state
    return joined
