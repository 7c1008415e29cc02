"""Loops in a symbolic run. The body is run once, for a trip whose number is a symbol."""

from collections import defaultdict

from nfc_tools.lint.analysis.algebra import apply, field, pointer, with_field
from nfc_tools.lint.analysis.changes import (
    Changes,
    fields_set,
    is_fixed,
    is_negation,
    on_every_trip,
    parts,
    root,
    swaps,
    targets,
)
from nfc_tools.lint.analysis.events import Context, Repeat, Value, space_of
from nfc_tools.lint.analysis.launches import Launches
from nfc_tools.lint.analysis.layout import is_pointer
from nfc_tools.lint.analysis.state import Slot, Values
from nfc_tools.lint.analysis.terms import (
    DATA,
    ONE,
    RUNTIME,
    TRIP,
    UNSURE,
    ZERO,
    Term,
    add,
    constant,
    fresh,
    multiply,
    subtract,
)
from nfc_tools.source import limits, model
from nfc_tools.source.model import Expression, Function, Node, Variable

# Puts the second of two arrays that are swapped so far past the first that they never meet.
_APART = 1 << 40


class Loops(Launches):
    def loop(self, node: model.Loop) -> None:
        outer, flow = self.context, self.flow
        if len(outer.loops) == limits.LOOPS:
            raise limits.TooDeep("loops", limits.LOOPS)
        event = Repeat(node, outer, fresh("trip", flags=TRIP), ONE, [], {})
        changes: Changes = defaultdict(list)
        self._find_changes(node.effects, changes)
        carried = {
            variable: self.values[variable]
            for variable, causes in changes.items()
            if variable in self.values and variable not in causes and variable not in self.places
        }
        regular = on_every_trip(node) if carried else []
        swapped = self._swapped(regular, changes, event.counter)
        at_start: Values = {
            variable: swapped.get(variable)
            or self._on_trip(event, regular, variable, changes)
            or Value(
                self._carried(first.term, fields_set(changes[variable]), event.counter), first.type
            )
            for variable, first in carried.items()
        }
        self.values.update(at_start)

        self.record(event)
        self.context = Context(outer.function, outer.guards, (*outer.loops, event), outer.calls)
        self.flow, since = event.body, len(self.departures)
        if node.condition:
            event.condition = self.test(node.condition)
        elif node.again and (went_on := self._went_on(node.again, event.counter)):
            self.assume(went_on)
        if event.condition is not ZERO:
            self.assume(event.condition)
            inside = self.context
            self.execute(node.body)
            self.rejoin("continue", since, inside)
            if node.step and self.is_reachable:
                self.evaluate(node.step)
            self.rejoin("break", since, inside)
        if not self.is_reachable:
            self.values = self.values.copy()
        self.context, self.flow, self.is_reachable = outer, flow, True
        if event.body:
            flow.append(event)

        for variable, first in carried.items():
            last = self.values.get(variable, first)
            self.trace.next_trip[at_start[variable].term] = last.term
            term = self._after(last.term, *_doubled_up_to(event, at_start[variable].term))
            if names := fields_set(changes[variable]):
                term = first.term
                for name in names:
                    term = with_field(term, name, self._after(field(last.term, name)))
            is_moved = last.term.op == "pointer" and is_pointer(first)
            if is_moved:
                term = self.advanced(
                    Value(last.term.args[0], last.type), Value(term, model.LONG)
                ).term
            self.values[variable] = Value(term, last.type)

    def _carried(self, first: Term, fields: list[str], trips: Term) -> Term:
        """What earlier trips have made of a value, or of just some of its fields."""
        if not fields:
            return fresh("carried", first, trips, flags=RUNTIME | self.unsure)
        for name in fields:
            first = with_field(first, name, self._carried(field(first, name), [], trips))
        return first

    def _after(self, last: Term, *limit: Term) -> Term:
        return fresh("after", last, *limit, flags=RUNTIME | self.unsure, hides=TRIP)

    def _went_on(self, test: Expression, trips: Term) -> Term | None:
        """What the test of a `do` loop says of every trip but the first."""
        if any(isinstance(part, model.Assign | model.Call) for part in parts(test)):
            return None
        with self.unrecorded():
            holds = self.test(test)
        return (
            None if holds.flags & (DATA | UNSURE) else apply("or", apply("==", trips, ZERO), holds)
        )

    def _swapped(self, regular: list[Node], changes: Changes, trips: Term) -> dict[Variable, Value]:
        """Two buffers, or their numbers, that change places on every trip."""
        found: dict[Variable, Value] = {}
        odd = apply("%", trips, constant(2))
        for pair in swaps(regular):
            if any(len(changes[each]) != 1 or each not in self.values for each in pair):
                continue
            one, other = (self.values[each] for each in pair)
            if one.type.kind == other.type.kind == "int":
                distance = subtract(other.term, one.term)
                ends = add(one.term, multiply(odd, distance)), add(
                    other.term, multiply(odd, distance), -1
                )
            elif (
                one.term.op == other.term.op == "pointer" and space_of(one.term.args[0]) == "shared"
            ):
                (base, start), (other_base, end) = one.term.args, other.term.args
                distance = subtract(end, start) if base is other_base else constant(_APART)
                moved = multiply(odd, distance)
                ends = pointer(one.term, moved), pointer(one.term, subtract(distance, moved))
            else:
                continue
            found |= {each: Value(term, one.type) for each, term in zip(pair, ends, strict=True)}
        return found

    def _on_trip(
        self, event: Repeat, regular: list[Node], variable: Variable, changes: Changes
    ) -> Value | None:
        """The variable at the start of a trip, if every trip changes it in one simple way."""
        change, *others = changes[variable]
        first, trips = self.values[variable], event.counter
        if others or not isinstance(change, model.Assign) or change not in regular:
            return None
        if first.type.kind in ("float", "record") or not isinstance(change.target, model.Name):
            return None
        operator, operand = change.operator, change.value
        if not operator and isinstance(operand, model.Binary):
            if getattr(operand.left, "variable", None) is variable:
                operator, operand = operand.operator, operand.right
            elif operand.operator == "-" and getattr(operand.right, "variable", None) is variable:
                operator, operand = "^", operand.left
        elif not operator and is_negation(operand, variable):
            operator, operand = "^", model.Number(operand.origin, 1, model.INT)
        if not operator or not is_fixed(operand, changes):
            return None
        with self.unrecorded():
            amount = self.evaluate(operand).term
        if operator in ("+", "-"):
            step = amount if operator == "+" else subtract(ZERO, amount)
            event.strides[variable] = first, step
            distance = multiply(step, trips)
            if is_pointer(first):
                return self.advanced(first, Value(distance, model.LONG))
            return Value(add(first.term, distance), first.type, first.products, first.narrowing)
        term = _geometric(operator, first.term, amount, trips)
        return Value(term, first.type) if term else None

    def _find_changes(self, effects: list[Node], changes: Changes, depth: int = 0) -> None:
        for effect in effects:
            if isinstance(effect, Variable):
                changes[effect].append(effect)
                continue
            for target in targets(effect):
                if variable := self._variable_behind(target):
                    changes[variable].append(effect)
            if isinstance(effect, model.Call) and depth < 2:
                callee = getattr(effect.receiver or effect.callee, "variable", None)
                called = self.values[callee].term.label if callee in self.values else None
                if isinstance(called, Function):
                    self._find_changes(called.definition.effects, changes, depth + 1)

    def _variable_behind(self, target: Expression) -> Variable | None:
        """The variable that a write to `target` changes, unless the write goes to memory."""
        target, is_indirect = root(target)
        if isinstance(target, model.This) and isinstance(self.receiver, Slot):
            return self.receiver.variable
        if not isinstance(target, model.Name):
            return None
        place = self.places.get(target.variable)
        variable = place.variable if isinstance(place, Slot) else target.variable
        value = self.values.get(variable)
        if value and is_indirect and value.term.op == "reference":
            slot = self.pointee(value)
            return slot.variable if isinstance(slot, Slot) else None
        # A struct that is passed by value is written through the pointers that it holds.
        holds_pointers = variable.storage == "parameter" and not target.variable.type.is_reference
        return None if value and is_indirect and (holds_pointers or is_pointer(value)) else variable


def _doubled_up_to(loop: Repeat, value: Term) -> tuple[Term, ...]:
    """The `n` of `while (p < n) p *= 2`, where `p` starts as a small power of two."""
    test = loop.condition
    is_doubled = value.op == "<<" and value.args[1] is loop.counter
    if not is_doubled or value.args[0].value not in (1, 2, 4, 8, 16, 32):
        return ()
    return test.args[1:] if test.op == "<" and test.args[0] is value else ()


def _geometric(operator: str, first: Term, amount: Term, trips: Term) -> Term | None:
    if operator == "^":
        return apply("^", first, multiply(amount, apply("%", trips, constant(2))))
    if operator in ("*", "/") and amount.value and amount.value.bit_count() == 1:
        operator, amount = "<<" if operator == "*" else ">>", constant(
            amount.value.bit_length() - 1
        )
    return apply(operator, first, multiply(amount, trips)) if operator in ("<<", ">>") else None
