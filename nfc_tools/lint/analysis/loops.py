"""Loops in a symbolic run. The body is run once, for a trip whose number is a symbol."""

from collections import defaultdict
from collections.abc import Iterator

from nfc_tools.lint.analysis.algebra import apply, field, pointer, with_field
from nfc_tools.lint.analysis.events import Context, Repeat, Value, space_of
from nfc_tools.lint.analysis.launches import Launches
from nfc_tools.lint.analysis.memory import is_pointer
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
    remembered,
    subtract,
)
from nfc_tools.source import limits, model
from nfc_tools.source.model import Expression, Function, Node, Variable

Changes = dict[Variable, list[Node]]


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
        regular = _on_every_trip(node) if carried else []
        swapped = self._swapped(regular, changes, event.counter)
        at_start: Values = {
            variable: swapped.get(variable)
            or self._on_trip(event, regular, variable, changes)
            or Value(
                self._carried(first.term, _fields_set(changes[variable]), event.counter), first.type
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
            term = self._after(last.term)
            if names := _fields_set(changes[variable]):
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

    def _after(self, last: Term) -> Term:
        return fresh("after", last, flags=RUNTIME | self.unsure, hides=TRIP)

    def _went_on(self, test: Expression, trips: Term) -> Term | None:
        """What the test of a `do` loop says of every trip but the first."""
        if any(isinstance(part, model.Assign | model.Call) for part in _parts(test)):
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
        for pair in _swaps(regular):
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
        elif not operator and _is_negation(operand, variable):
            operator, operand = "^", model.Number(operand.origin, 1, model.INT)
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
        target, is_indirect = _root(target)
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


def _fields_set(changes: list[Node]) -> list[str]:
    """The fields of a struct that a loop assigns, if that is all it does to it."""
    names = []
    for change in changes:
        target = change.target if isinstance(change, model.Assign) else None
        if not isinstance(target, model.Member) or not isinstance(target.base, model.Name):
            return []
        if target.base.variable.type.is_union or target.base.variable.type.element:
            return []
        names.append(target.name)
    return list(dict.fromkeys(names))


def _root(target: Expression) -> tuple[Expression, bool]:
    """What a write changes a part of, and whether only a part. A pointer field ends the search."""
    is_indirect = False
    while isinstance(target, model.Member | model.Index | model.Unary | model.Cast):
        if is_indirect and isinstance(target, model.Member) and target.type.kind == "pointer":
            break
        inner = target.base if isinstance(target, model.Member | model.Index) else target.operand
        record = inner.variable.type.record if isinstance(inner, model.Name) else None
        if isinstance(target, model.Index) and record and record.is_view:
            break
        is_indirect |= not isinstance(target, model.Cast)
        target = inner
    return target, is_indirect


@remembered
def _changes_its_object(method: Function) -> bool:
    for effect in method.definition.effects:
        target = getattr(effect, "target", None) or getattr(effect, "receiver", None)
        if target and isinstance(_root(target)[0], model.This):
            return True
    return False


def _swaps(regular: list[Node]) -> Iterator[tuple[Variable, ...]]:
    """`swap(a, b)`, and `t = a; a = b; b = t`."""
    sources: dict[Variable, Variable] = {}
    for node in regular:
        if isinstance(node, model.Call) and _is_swap(node):
            names = [each.variable for each in node.arguments if isinstance(each, model.Name)]
            yield from [tuple(names)] * (len(names) == 2)
            continue
        target: Node | None = node
        value = node.initializer if isinstance(node, Variable) else None
        if isinstance(node, model.Assign) and not node.operator:
            target, value = getattr(node.target, "variable", None), node.value
        if isinstance(target, Variable) and isinstance(value, model.Name):
            sources[target] = value.variable
            other = sources.get(value.variable)
            if other and other is not target and sources.get(other) is target:
                yield target, other


def _is_negation(node: Expression, variable: Variable) -> bool:
    is_not = isinstance(node, model.Unary) and node.operator == "!"
    return is_not and getattr(model.operands_of(node)[0], "variable", None) is variable


def _is_swap(call: model.Call) -> bool:
    return (
        isinstance(call.callee, model.FunctionName)
        and call.callee.name.rpartition("::")[2] == "swap"
    )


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
        if _is_swap(effect):
            yield from effect.arguments
            return
        for function in effect.callee.candidates:
            definition = function.definition
            for parameter, argument in zip(definition.parameters, effect.arguments, strict=False):
                if parameter.type.is_reference and not parameter.type.is_const:
                    yield argument
            if effect.receiver and _changes_its_object(function):
                yield effect.receiver


def _on_every_trip(loop: model.Loop) -> list[Node]:
    """The declarations, assignments and calls that no condition holds back, in order."""
    found: list[Node] = []
    pending: list[Node | None] = [loop.step, loop.body, loop.condition]
    while pending:
        node = pending.pop()
        if isinstance(node, Variable | model.Assign | model.Call):
            found.append(node)
        if isinstance(node, model.Block) and not node.is_breakable:
            pending += reversed(node.statements)
        elif isinstance(node, Variable):
            pending.append(node.initializer)
        elif isinstance(node, model.If | model.Choice):
            pending.append(node.condition)
        elif isinstance(node, model.Name | model.Number):
            continue
        elif isinstance(node, Expression) and getattr(node, "operator", "") not in ("&&", "||"):
            pending += model.operands_of(node)
    return found


def _parts(node: Expression) -> Iterator[Expression]:
    yield node
    for part in model.operands_of(node):
        yield from _parts(part)


def _is_fixed(node: Expression, changes: Changes) -> bool:
    return not any(
        isinstance(part, model.Name) and part.variable in changes for part in _parts(node)
    )
