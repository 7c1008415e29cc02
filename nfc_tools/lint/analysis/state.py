"""The state of a symbolic run, how paths part and join, and what its parts ask of each other."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from nfc_tools.lint.analysis.algebra import all_of, apply, conjuncts, negate, select
from nfc_tools.lint.analysis.events import Branch, Context, Event, How, Value
from nfc_tools.lint.analysis.instances import as_vector
from nfc_tools.lint.analysis.terms import ONE, RUNTIME, UNSURE, ZERO, Term
from nfc_tools.lint.analysis.trace import Trace
from nfc_tools.source.model import Call, Construct, Expression, Node, Type, Variable

T = TypeVar("T")

_MAX_CONDITIONS = 8
_MANY_GUARDS = 64

# A local array has an entry too, under its base, that stands for all of its elements.
Values = dict[Variable | Term, Value]


class Slot(Struct):
    """A variable that is not in memory, or a member of one."""

    variable: Variable
    path: tuple[str, ...]
    type: Type


class Cell(Struct):
    """An object in memory, or the member `field` of it."""

    address: Term
    type: Type
    size: Term
    field: str = ""


Place = Slot | Cell | Value


class Argument(NamedTuple):
    node: Expression
    place: Place
    value: Value


class Departure(Struct):
    """A path that left by a jump, and joins the others where the jump leads."""

    kind: str
    guards: tuple[Term, ...]
    values: Values
    result: Value | None = None


class State(ABC):
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.context = Context(trace.function)
        self.values: Values = {}
        # Where each variable lives that is not a `Slot` of its own: references, and memory.
        self.places: dict[Variable, Place] = {}
        self.flow = trace.flow
        self.departures: list[Departure] = []
        self.is_reachable = True
        # What the host loses track of is still one value to all threads.
        self.unsure = UNSURE if trace.on_device else 0
        # Tells apart the static variables of two instances of a template.
        self.instance: tuple[object, ...] = ()
        self.receiver: Place | None = None
        # What the type parameters of the running template stand for, by name.
        self.bound_types: dict[str, Type] = {}
        # And its other parameters.
        self.bound_values: dict[str, Value] = {}
        # Whether the initialiser of a `constexpr` variable is being run.
        self.is_folding = False
        self.discarded: Node | None = None

    @abstractmethod
    def evaluate(self, node: Expression) -> Value: ...

    @abstractmethod
    def place(self, node: Expression) -> Place: ...

    @abstractmethod
    def execute(self, node: Node) -> None: ...

    @abstractmethod
    def convert(self, value: Value, target: Type, node: Node, how: How = "assignment") -> Value: ...

    @abstractmethod
    def call(self, node: Call) -> Place: ...

    @abstractmethod
    def construct(self, node: Construct) -> Value: ...

    @abstractmethod
    def run_method(
        self, node: Node, owner: Place, name: str, given: list[Argument]
    ) -> Place | None:
        """Runs a method of the owner's class, if just one fits."""

    def resolved(self, kind: Type) -> Type:
        if not self.bound_types and not self.bound_values:
            return kind
        if kind.element:
            element = self.resolved(kind.element)
            return kind if element is kind.element else replace(kind, element=element)
        bound = self.bound_types.get(kind.name) if kind.kind == "unknown" else None
        if bound is None:
            is_open = kind.record and not kind.size
            return as_vector(kind, self.bound_values, self.bound_types) if is_open else kind
        return replace(
            bound,
            is_const=kind.is_const,
            is_volatile=kind.is_volatile,
            is_reference=kind.is_reference,
        )

    def record(self, event: Event, *, in_flow: bool = False) -> None:
        self.trace.events.append(event)
        if in_flow:
            self.flow.append(event)

    def assume(self, condition: Term) -> None:
        self.set_guards(self.context.guards + conjuncts(condition))

    def set_guards(self, guards: tuple[Term, ...]) -> None:
        context = self.context
        self.context = Context(context.function, guards, context.loops, context.calls)

    @contextmanager
    def unrecorded(self) -> Iterator[None]:
        events, flow = self.trace.events, self.flow
        self.trace.events, self.flow = [], []
        yield
        self.trace.events, self.flow = events, flow

    def branch(
        self, node: Node, condition: Term, then: Callable[[], T], otherwise: Callable[[], T]
    ) -> tuple[T | None, T | None]:
        """Runs each arm that can be reached, and joins their states."""
        context, flow, before = self.context, self.flow, self.values
        opposite = negate(condition)
        if condition is ONE or condition in context.guards:
            return then(), None
        if condition is ZERO or opposite in context.guards:
            return None, otherwise()
        event = Branch(node, context, condition, [], [])
        self.record(event)
        results, survivors = [], []
        for holds, arm, events in (
            (condition, then, event.then),
            (opposite, otherwise, event.otherwise),
        ):
            self.context, self.flow, self.is_reachable = context, events, True
            self.values = before.copy() if arm is then else before
            self.assume(holds)
            known = len(self.context.guards)
            results.append(arm())
            if self.is_reachable:
                survivors.append((holds, self.context.guards[known:], self.values))
        self.context, self.flow, self.is_reachable = context, flow, bool(survivors)
        if event.then or event.otherwise:
            flow.append(event)
        if len(survivors) == 1:
            holds, learned, self.values = survivors[0]
            # A long run of special cases, each with its own exit, says next to nothing.
            is_one_of_many = (
                len(context.guards) > _MANY_GUARDS and holds.op == "!=" and holds.flags == RUNTIME
            )
            self.set_guards(context.guards + conjuncts(holds) * (not is_one_of_many) + learned)
        elif survivors:
            self._join(condition, survivors[0][2])
            for holds, learned, _ in survivors:
                if learned:
                    self.assume(apply("or", negate(holds), all_of(learned)))
        return results[0], results[1]

    def rejoin(self, kind: str, since: int, context: Context) -> Value | None:
        """Takes in the paths that left by `kind` since the departure numbered `since`."""
        later = self.departures[since:]
        self.departures[since:] = [each for each in later if each.kind != kind]
        arrivals = [each for each in later if each.kind == kind]
        if len(arrivals) + self.is_reachable == 1:
            # What an assertion on the only path established still holds.
            guards = arrivals[0].guards if arrivals else self.context.guards
        else:
            guards = context.guards
        result = None
        for arrival in reversed(arrivals):
            # The earlier exits are chosen first, so the guards that rule them out add nothing.
            condition = all_of(arrival.guards[len(context.guards) :][-_MAX_CONDITIONS:])
            if self.is_reachable:
                self._join(condition, arrival.values)
            else:
                self.values, self.is_reachable = arrival.values, True
            if arrival.result:
                result = either(condition, arrival.result, result) if result else arrival.result
        self.context = Context(context.function, guards, context.loops, context.calls)
        return result

    def _join(self, condition: Term, others: Values) -> None:
        values = self.values
        for key in [key for key, value in others.items() if values.get(key) is not value]:
            values[key] = (
                either(condition, others[key], values[key]) if key in values else others[key]
            )


def either(condition: Term, then: Value, otherwise: Value) -> Value:
    is_first = then.type.kind != "unknown" and then.type.size >= otherwise.type.size
    return Value(
        select(condition, then.term, otherwise.term),
        then.type if is_first or otherwise.term is ZERO else otherwise.type,
        (then.products + otherwise.products)[-8:],
        then.narrowing or otherwise.narrowing,
    )
