"""Expressions in a symbolic run, with C++'s conversions between integer widths."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from nfc_tools.lint.analysis import algebra
from nfc_tools.lint.analysis.algebra import apply, negate, truth, with_field
from nfc_tools.lint.analysis.events import (
    Division,
    How,
    Narrowing,
    Product,
    Promotion,
    Reinterpretation,
    TruthTest,
    Update,
    Value,
)
from nfc_tools.lint.analysis.layout import is_pointer, size_of
from nfc_tools.lint.analysis.memory import Memory
from nfc_tools.lint.analysis.state import Slot, either
from nfc_tools.lint.analysis.terms import (
    ONE,
    RUNTIME,
    ZERO,
    Term,
    constant,
    exact_quotient,
    make,
    subtract,
)
from nfc_tools.source import model
from nfc_tools.source.model import BOOL, INT, LONG, UNKNOWN, Node, Type

_COMPARISONS = frozenset(("<", "<=", ">", ">=", "==", "!="))
# A member of a class, or a variable template.
_CONSTANT = re.compile(r"[\w:\s]*(?:::\s*\w+|<.*>(?:\s*::\s*\w+)*)", re.DOTALL)
_INTEGERS = ("int", "bool")


def dim3(*extents: Term) -> Term:
    return record_of("xyz", (*extents, ONE, ONE, ONE))


def record_of(names: Iterable[str], values: Iterable[Term]) -> Term:
    record = make("record")
    for name, value in zip(names, values, strict=False):
        record = with_field(record, name, value)
    return record


def common_type(left: Type, right: Type) -> Type:
    """C++'s usual arithmetic conversions, as far as the types are known."""
    if left.kind in _INTEGERS and right.kind in _INTEGERS:
        wider = left if left.size >= right.size else right
        return wider if wider.size >= 4 else INT
    if "float" in (left.kind, right.kind):
        return max(left, right, key=lambda each: (each.kind == "float", each.size))
    for each in (left, right):
        if each.kind == "record" or (each.kind == "int" and each.size == 8):
            return each
    return UNKNOWN


class Operations(Memory):
    def convert(self, value: Value, target: Type, node: Node, how: How = "assignment") -> Value:
        source, term = value.type, value.term
        if target.kind == "int":
            if source.kind == "int":
                return self._resized(value, target, node, how)
            if is_pointer(value):
                self.escape(term)
            if source.kind == "float" or is_pointer(value):
                term = make("truncate" if source.kind == "float" else "address", term)
        elif target.kind == "bool":
            term = self._truth(node, term)
        elif target.element:
            if how != "cast" and source.element and target.element.kind == "unknown":
                return value
            if how == "cast" and source.element and source.element.name != target.element.name:
                self.record(Reinterpretation(node, self.context, value, target.element))
        elif target.name == "dim3" and source.name != "dim3" and term.op != "with":
            term = dim3(*term.args) if term.op == "list" else dim3(term)
        elif term.op == "list" and target.record and not target.record.constructors:
            term = record_of(target.record.fields, term.args)
        elif target.kind == "unknown":
            is_deduced = target.name in ("", "auto") or how == "argument"
            is_wrapped = source.element and "::" in target.name
            if is_deduced or not (source.kind in _INTEGERS or is_wrapped or source is UNKNOWN):
                return value
        return Value(term, target)

    def _resized(self, value: Value, target: Type, node: Node, how: How) -> Value:
        before, term = value.type.size, value.term
        if before <= 4 < target.size:
            # `size_t wide = narrow;` shows more intent than a sum with something wider does.
            is_variable = how != "operand" and not isinstance(node, model.Binary)
            for product in value.products:
                if not product.widened_at:
                    product.widened_at = node
                    product.is_widened_by_chance = product.is_kept and not is_variable
            return Value(term, target, (), None, how == "cast")
        if before > 4 >= target.size and term.flags & RUNTIME:
            event = Narrowing(node, self.context, value, how)
            self.record(event)
            return Value(term, target, (), event)
        for product in value.products:
            product.is_kept = True
        return Value(term, target, value.products, value.narrowing, value.is_widened)

    def read(self, node: model.Expression) -> Value:
        return self.load(self.place(node), node)

    def name(self, node: model.Name) -> Value:
        variable = node.variable
        if variable.storage == "foreign" and variable.name in ("threadIdx", "blockDim"):
            self.axes_used.update(self.axes_named())
        value = None if variable in self.places else self.values.get(variable)
        return value if value and value.term.op != "select" else self.read(node)

    def number(self, node: model.Number) -> Value:
        if isinstance(node.value, int):
            return Value(constant(node.value), node.type)
        return Value(make("real", label=node.value), node.type)

    def opaque(self, node: model.Opaque) -> Value:
        if not node.operands and _CONSTANT.fullmatch(node.text):
            return Value(make("template", label=node.text), UNKNOWN)
        operands = [self.evaluate(operand).term for operand in node.operands]
        self.escape(*operands, *(each.args[0] for each in operands if each.op == "load"))
        # With no operands, it is a name or else an expression that clang did not keep.
        flags = RUNTIME | self.unsure * (bool(operands) or not node.text.isidentifier())
        return Value(make("result", *operands, label=node.text or node, flags=flags), UNKNOWN)

    def cast(self, node: model.Cast) -> Value:
        if node.type.is_reference:
            return self.read(node)
        if node.type.record and isinstance(node.operand, model.Construct):
            # In a template, the braces of `Span<T>{p}` have no type of their own.
            return self.construct(replace(node.operand, type=node.type))
        return self.convert(self.evaluate(node.operand), self.resolved(node.type), node, "cast")

    def unary(self, node: model.Unary) -> Value:
        if node.operator == "*":
            pointed = (
                self.values.get(node.operand.variable)
                if isinstance(node.operand, model.Name)
                else None
            )
            return pointed if pointed and pointed.term.op == "function" else self.read(node)
        if node.operator == "&":
            place = self.place(node.operand)
            is_function = isinstance(place, Value) and place.term.op == "function"
            return place if isinstance(place, Value) and is_function else self.address_of(place)
        value = self.evaluate(node.operand)
        if node.operator == "!":
            return Value(negate(truth(value.term)), BOOL)
        if node.operator in ("-", "~"):
            start = ZERO if node.operator == "-" else constant(-1)
            return Value(subtract(start, value.term), value.type, value.products)
        return value

    def test(self, node: model.Expression) -> Term:
        """The condition that an expression stands for."""
        return self._truth(node, self.evaluate(node).term)

    def _truth(self, node: Node, term: Term) -> Term:
        if isinstance(node, model.Binary) and node.operator in ("+", "*"):
            self.record(TruthTest(node, self.context, term))
        return truth(term)

    def choice(self, node: model.Choice) -> Value:
        condition = self.test(node.condition)
        then, otherwise = self.branch(
            node, condition, lambda: self.evaluate(node.then), lambda: self.evaluate(node.otherwise)
        )
        if then and otherwise:
            return either(condition, then, otherwise)
        return then or otherwise or Value(ZERO, UNKNOWN)

    def assign(self, node: model.Assign) -> Value:
        value = self.evaluate(node.value)
        target = self.place(node.target)
        old = value
        if node.operator:
            old = self.load(target, node.target)
            if isinstance(target, Slot) and not target.path and self.context.loops:
                self.record(Update(node, self.context, target.variable, value.term))
            if old.products and old.type.size < value.type.size:
                # The sum goes back into 32 bits, so nothing is widened.
                old = Value(old.term, old.type)
            value = self.arithmetic(node, node.operator, old, value)
        is_variable = isinstance(target, Slot) and not target.path
        kind = (
            self.resolved(target.variable.type)
            if isinstance(target, Slot) and is_variable
            else target.type
        )
        value = self.convert(value, kind, node.value)
        self.store(target, value, node.target)
        return old if node.is_postfix else value

    def binary(self, node: model.Binary) -> Value:
        if node.operator not in ("&&", "||"):
            left, right = self.evaluate(node.left), self.evaluate(node.right)
            return (
                right if node.operator == "," else self.arithmetic(node, node.operator, left, right)
            )
        first = self.test(node.left)
        goes_on = first if node.operator == "&&" else negate(first)
        if goes_on is ZERO:
            return Value(first, BOOL)
        context = self.context
        self.assume(goes_on)
        second = self.test(node.right)
        self.context, self.is_reachable = context, True
        return Value(apply("and" if node.operator == "&&" else "or", first, second), BOOL)

    def arithmetic(self, node: Node, operator: str, left: Value, right: Value) -> Value:
        if operator in ("+", "-") and (is_pointer(left) or is_pointer(right)):
            return self._pointer_arithmetic(operator, left, right)
        is_shift = operator in ("<<", ">>")
        kind = common_type(left.type, INT if is_shift else right.type)
        if operator in _COMPARISONS:
            if left.term is right.term and (cut := left.narrowing or right.narrowing):
                cut.is_checked = True
            term = apply(operator, left.term, right.term)
            self.trace.written.setdefault(term, node)
            return Value(term, BOOL)
        if operator in ("/", "%") and right.term.flags:
            self.record(Division(node, self.context, left, right))
        if kind.kind in ("float", "record"):
            if kind.size == 8 and {left.type.name, right.type.name} == {"float", "double"}:
                literal = left if left.type.name == "double" else right
                if literal.term.op == "real":
                    self.record(Promotion(node, self.context))
            return Value(make(f"real{operator}", left.term, right.term), kind)
        if operator in ("&", "|") and left.type.kind == right.type.kind == "bool":
            connective = "and" if operator == "&" else "or"
            return Value(apply(connective, truth(left.term), truth(right.term)), BOOL)
        term = apply(operator, left.term, right.term)
        if operator in ("/", ">>", "&"):
            self.trace.written.setdefault(term, node)
        if kind.kind != "int":
            return Value(term, kind)
        if kind.size == 8 and not is_shift:
            for narrow, wide in ((left, right), (right, left)):
                for product in narrow.products:
                    product.is_beside_wide |= max(map(len, wide.term.parts), default=0) > 1
                    product.is_beside_wide |= wide.term.op == "load" and operator == "+"
                    product.is_row |= operator == "*" and bool(wide.term.flags & RUNTIME)
            left, right = (self.convert(each, kind, node, "operand") for each in (left, right))
        # What is subtracted is no larger than what it is taken from.
        products = left.products + right.products * (operator != "-") if operator in "+-*" else ()
        if operator == "/":
            for product in left.products:
                product.is_divided = True
        elif term.flags and (operator == "*" or (operator == "<<" and right.term.value)):
            product = Product(node, self.context, left, right, term, kind.size)
            self.record(product)
            products = (*products[-7:], product) if kind.size == 4 else ()
        narrowing = left.narrowing or right.narrowing if operator in "+-" else None
        return Value(term, kind, products[-8:], narrowing, left.is_widened or right.is_widened)

    def _pointer_arithmetic(self, operator: str, left: Value, right: Value) -> Value:
        if is_pointer(left) and is_pointer(right):
            distance = subtract(
                *(algebra.pointer(each.term, ZERO).args[1] for each in (left, right))
            )
            count = exact_quotient(distance, size_of(left.type.element or UNKNOWN))
            return Value(make("distance", count or distance, flags=RUNTIME | self.unsure), LONG)
        address, steps = (left, right) if is_pointer(left) else (right, left)
        if operator == "-":
            steps = Value(subtract(ZERO, steps.term), steps.type, steps.products)
        return self.advanced(address, steps)
