"""Loops in a symbolic run. The body is run once, for a trip whose number is a symbol."""

from collections import defaultdict
from collections.abc import Iterator

from nfc_tools.lint.analysis.algebra import apply
from nfc_tools.lint.analysis.calls import Calls
from nfc_tools.lint.analysis.events import Context, Repeat, Value
from nfc_tools.lint.analysis.memory import is_pointer
from nfc_tools.lint.analysis.state import Slot, Values
from nfc_tools.lint.analysis.terms import (
    ONE,
    RUNTIME,
    TRIP,
    ZERO,
    Term,
    add,
    constant,
    fresh,
    multiply,
    subtract,
)
from nfc_tools.source import model
from nfc_tools.source.model import Expression, Function, Node, Variable

Changes = dict[Variable, list[Node]]


class Loops(Calls):
    def loop(self, node: model.Loop) -> None:
        outer, flow = self.context, self.flow
        event = Repeat(node, outer, fresh("trip", flags=TRIP), ONE, [], {})
        changes: Changes = defaultdict(list)
        self._find_changes(node.effects, changes)
        carried = {
            variable: self.values[variable]
            for variable, causes in changes.items()
            if variable in self.values and variable not in causes and variable not in self.places
        }
        at_start: Values = {
            variable: self._on_trip(event, node, variable, changes)
            or Value(
                fresh("carried", first.term, event.counter, flags=RUNTIME | self.unsure), first.type
            )
            for variable, first in carried.items()
        }
        self.values.update(at_start)

        self.record(event)
        self.context = Context(outer.function, outer.guards, (*outer.loops, event), outer.calls)
        self.flow, since = event.body, len(self.departures)
        if node.condition:
            event.condition = self.test(node.condition)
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
            term = fresh("after", last.term, flags=RUNTIME | self.unsure, hides=TRIP)
            is_moved = last.term.op == "pointer" and is_pointer(first)
            if is_moved:
                term = self.advanced(
                    Value(last.term.args[0], last.type), Value(term, model.LONG)
                ).term
            self.values[variable] = Value(term, last.type)

    def _on_trip(
        self, event: Repeat, node: model.Loop, variable: Variable, changes: Changes
    ) -> Value | None:
        """The variable at the start of a trip, if every trip changes it in one simple way."""
        change, *others = changes[variable]
        first, trips = self.values[variable], event.counter
        if others or not isinstance(change, model.Assign) or change not in _on_every_trip(node):
            return None
        if first.type.kind in ("float", "record") or not isinstance(change.target, model.Name):
            return None
        operator, operand = change.operator, change.value
        if not operator and isinstance(operand, model.Binary):
            if getattr(operand.left, "variable", None) is variable:
                operator, operand = operand.operator, operand.right
            elif operand.operator == "-" and getattr(operand.right, "variable", None) is variable:
                operator, operand = "^", operand.left
        if not operator or not _is_fixed(operand, changes):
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
            for target in _targets(effect):
                if variable := self._variable_behind(target):
                    changes[variable].append(effect)
            if isinstance(effect, model.Call) and depth < 2:
                callee = getattr(effect.receiver or effect.callee, "variable", None)
                called = self.values[callee].term.label if callee in self.values else None
                if isinstance(called, Function):
                    self._find_changes(called.definition.effects, changes, depth + 1)

    def _variable_behind(self, target: Expression) -> Variable | None:
        """The variable that a write to `target` changes, unless the write goes to memory."""
        is_indirect = False
        while isinstance(target, model.Member | model.Index | model.Unary | model.Cast):
            is_indirect |= not isinstance(target, model.Cast)
            target = (
                target.base if isinstance(target, model.Member | model.Index) else target.operand
            )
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


def _geometric(operator: str, first: Term, amount: Term, trips: Term) -> Term | None:
    if operator == "^":
        return apply("^", first, multiply(amount, apply("%", trips, constant(2))))
    if operator in ("*", "/") and amount.value and amount.value.bit_count() == 1:
        operator, amount = "<<" if operator == "*" else ">>", constant(
            amount.value.bit_length() - 1
        )
    return apply(operator, first, multiply(amount, trips)) if operator in ("<<", ">>") else None


def _targets(effect: Node) -> Iterator[Expression]:
    if isinstance(effect, model.Assign):
        yield effect.target
    elif isinstance(effect, model.Unary):
        yield effect.operand
    elif isinstance(effect, model.Assembly):
        yield from effect.outputs
    elif isinstance(effect, model.Call) and isinstance(effect.callee, model.FunctionName):
        for function in effect.callee.candidates:
            definition = function.definition
            for parameter, argument in zip(definition.parameters, effect.arguments, strict=False):
                if parameter.type.is_reference and not parameter.type.is_const:
                    yield argument
            if effect.receiver and any(isinstance(e, model.Assign) for e in definition.effects):
                yield effect.receiver


def _on_every_trip(loop: model.Loop) -> list[Node]:
    found = list(loop.body.statements) if isinstance(loop.body, model.Block) else [loop.body]
    step = loop.step
    while isinstance(step, model.Binary) and step.operator == ",":
        found.append(step.right)
        step = step.left
    return [*found, step] if step else found


def _is_fixed(node: Expression, changes: Changes) -> bool:
    if isinstance(node, model.Name):
        return node.variable not in changes
    return all(_is_fixed(part, changes) for part in model.operands_of(node))
