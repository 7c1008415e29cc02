"""Calls and launches in a symbolic run. A project's own helpers are run in place."""

import re
from collections import Counter
from itertools import chain, repeat

from nfc_tools.lint.analysis.algebra import conjuncts, field, negate, pointer, with_field
from nfc_tools.lint.analysis.events import (
    Context,
    Dim3,
    Exit,
    Invocation,
    KernelLaunch,
    Scope,
    Value,
)
from nfc_tools.lint.analysis.library import Library, may_synchronise
from nfc_tools.lint.analysis.memory import is_pointer
from nfc_tools.lint.analysis.operations import dim3
from nfc_tools.lint.analysis.state import Argument, Cell, Place
from nfc_tools.lint.analysis.terms import RUNTIME, ZERO, Term, fresh, make
from nfc_tools.lint.analysis.trace import Trace
from nfc_tools.source import model
from nfc_tools.source.model import UNKNOWN, Function, FunctionName, Node, Span, Type, Variable

# The usual wrapper that gives each instance of a template its own `extern __shared__` array.
_SHARED_MEMORY = re.compile(r"\bSharedMem(?:ory)?<")
_DIM3 = Type("record", "dim3")
# Nested dispatch macros copy one launch hundreds of times.
_MAX_COPIES = 8
_MAX_DEPTH = 10
# Past this many events, helpers count as code that may do anything.
_MAX_EVENTS = 15_000
# A longer host function is only run on its own.
_MAX_HOST_EFFECTS = 16
_MAX_DEVICE_EFFECTS = 1000


def template_values(term: Term) -> list[Value]:
    return [Value(argument, model.INT) for argument in term.args]


class Calls(Library):
    def __init__(self, trace: Trace) -> None:
        super().__init__(trace)
        self.running = [trace.function]
        self._copies: Counter[Span] = Counter()
        self.inlined: set[Function] = set()

    def function_name(self, node: FunctionName) -> Value:
        values = (self.evaluate(each).term for each in node.template_values)
        return Value(make("function", *values, label=node), UNKNOWN)

    def lambda_value(self, node: model.Lambda) -> Value:
        return Value(make("lambda", label=node.function), UNKNOWN)

    def construct(self, node: model.Construct) -> Value:
        kind = node.type
        places = [self.place(argument) for argument in node.arguments]
        if places and (collective := self.collective(kind, places[0])):
            return collective
        if not places and _SHARED_MEMORY.search(kind.name):
            return _dynamic_shared()
        values = [self.load(*each) for each in zip(places, node.arguments, strict=True)]
        if kind.name == "dim3" and (not values or values[0].type.name != "dim3"):
            extents = (self.convert(value, model.INT, node, "cast") for value in values)
            return Value(dim3(*(extent.term for extent in extents)), kind)
        if len(values) == 1 and (kind.kind != "record" or kind.name == values[0].type.name):
            return self.convert(values[0], kind, node, "cast")
        if not values and kind.kind != "record":
            return Value(ZERO, kind)
        if not node.fields:
            return Value(fresh("result", *(value.term for value in values), flags=RUNTIME), kind)
        term = make("record")
        for name, value in zip(node.fields, values, strict=False):
            term = with_field(term, name, value.term)
        return Value(term, kind)

    def call(self, node: model.Call) -> Value:
        is_discarded = self.discarded is node
        callee, receiver = self._callee(node)
        name = callee.label.name if isinstance(callee.label, FunctionName) else ""
        if self.is_folding and (unknown := self._unknown_constant(node, callee)):
            return unknown
        if receiver and not node.arguments and _SHARED_MEMORY.search(_type_name(node.receiver)):
            return _dynamic_shared()
        function = self._target(callee, len(node.arguments))
        runs = function if function and self._can_run(function) else None
        # What is bound to a reference is only read when the callee reads it.
        bound = [each.type.is_reference for each in runs.definition.parameters] if runs else []
        arguments = []
        for written, is_bound in zip(node.arguments, chain(bound, repeat(False)), strict=False):
            place = self.place(written)
            is_unread = is_bound and isinstance(place, Cell)
            value = Value(ZERO, place.type) if is_unread else self.load(place, written)
            arguments.append(Argument(written, place, value))
        context, values = self.context, [each.value for each in arguments]
        result = None if receiver else self.intrinsic(node, name.rpartition("::")[2], values)
        if result is None and runs:
            result = self._run(node, callee, runs, receiver, arguments)
        elif result is None:
            result = self._pass_over(node, callee, function, receiver, arguments)
        self.record(Invocation(node, context, name, values, result.term, is_discarded))
        return result

    def _unknown_constant(self, node: model.Call, callee: Term) -> Value | None:
        """Tables of tile sizes are long, and say nothing until the template arguments are known."""
        terms = (*callee.args, *(self.evaluate(each).term for each in node.arguments))
        if not isinstance(callee.label, FunctionName) or not callee.label.candidates:
            return None
        if not any(term.op == "template" for term in terms):
            return None
        return Value(make("template", label=(callee.label.name, terms)), node.type)

    def _callee(self, node: model.Call) -> tuple[Term, Place | None]:
        receiver = self.place(node.receiver) if node.receiver else None
        callee = self.evaluate(node.callee).term
        if receiver is None or isinstance(receiver, Cell):
            return callee, receiver
        owner = self.load(receiver, node)
        if owner.term.op in ("lambda", "function"):
            return owner.term, None
        # A foreign object's method is none of the project's, whatever its name.
        is_foreign = "::" in receiver.type.name and receiver.type.kind == "unknown"
        if is_foreign and isinstance(callee.label, FunctionName):
            callee = make("function", label=FunctionName(node.origin, callee.label.name))
        return callee, self.pointee(owner) if is_pointer(owner) else receiver

    def _pass_over(
        self,
        node: model.Call,
        callee: Term,
        function: Function | None,
        receiver: Place | None,
        arguments: list[Argument],
    ) -> Value:
        """A call whose body is not run. A lambda that it is given is run once."""
        for term in (argument.value.term for argument in arguments):
            if isinstance(term.label, Function) and self._can_run(term.label):
                self._run(node, term, term.label, None, [])
        parameters = function.definition.parameters if function else []
        for parameter, argument in zip(parameters, arguments, strict=False):
            self.convert(argument.value, parameter.type, argument.node, "argument")
            if parameter.type.is_reference and not parameter.type.is_const:
                self.overwrite(argument.place)
        named = callee.label if isinstance(callee.label, FunctionName) else None
        candidates = named.candidates if named else ()
        if self.trace.on_device and any(may_synchronise(each) for each in candidates):
            self.barrier(node, "unknown")
        name = named.name.rpartition("::")[2] if named else ""
        result = self.external(node, name, receiver, arguments)
        return result if node.type.kind == "unknown" else Value(result.term, node.type)

    def launch(self, node: model.Launch) -> Value:
        place = node.origin.span()
        self._copies[place] += 1
        if self._copies[place] > _MAX_COPIES:
            return Value(ZERO, UNKNOWN)
        callee = self.evaluate(node.kernel).term
        while callee.op == "select":
            # Of the kernels that a pointer may name, the first that the path here allows.
            condition, then, otherwise = callee.args
            known = set(self.context.guards)
            parts = (condition, *conjuncts(condition))
            is_ruled_out = any(known.issuperset(conjuncts(negate(part))) for part in parts)
            callee = otherwise if is_ruled_out else then
        configuration = [self.evaluate(each) for each in node.configuration]
        arguments = [self.evaluate(each) for each in node.arguments]
        kernel = self._target(callee, len(arguments))
        if kernel:
            for index, parameter in enumerate(kernel.definition.parameters[: len(arguments)]):
                written = node.arguments[index]
                arguments[index] = self.convert(
                    arguments[index], parameter.type, written, "argument"
                )
        if len(configuration) >= 2:
            grid, block = (self._extents(node, value) for value in configuration[:2])
            name = callee.label.name if isinstance(callee.label, FunctionName) else ""
            values = template_values(callee) if name else []
            self.record(
                KernelLaunch(
                    node, self.context, kernel, name, values, configuration, grid, block, arguments
                )
            )
        return Value(ZERO, UNKNOWN)

    def bind_template(self, function: Function, values: list[Value]) -> None:
        for index, parameter in enumerate(function.definition.template_values):
            if index < len(values):
                self.values[parameter] = Value(values[index].term, parameter.type)
            else:
                self.values[parameter] = self.unknown(parameter)

    def _extents(self, node: Node, value: Value) -> Dim3:
        term = self.convert(value, _DIM3, node).term
        return field(term, "x"), field(term, "y"), field(term, "z")

    def _target(self, callee: Term, count: int) -> Function | None:
        if isinstance(callee.label, Function):
            return callee.label
        if not isinstance(callee.label, FunctionName):
            return None
        fitting = [each for each in callee.label.candidates if _takes(each, count)]
        if len(fitting) > 1:
            fitting = [each for each in fitting if each.definition.body] or fitting
            # Specialisations of a class share their methods' names, and any of them may be meant.
            if len(fitting) > 1 and callee.label.is_by_name:
                return None
            wanted = len(callee.args)
            fitting.sort(key=lambda each: abs(len(each.definition.template_values) - wanted))
        return fitting[0] if fitting else None

    def _can_run(self, function: Function | None) -> bool:
        if function is None or function.definition.body is None or function in self.running:
            return False
        if len(self.running) > _MAX_DEPTH or len(self.trace.events) > _MAX_EVENTS:
            return False
        effects = function.definition.effects
        if self.trace.on_device or function.name == "lambda":
            return len(effects) <= _MAX_DEVICE_EFFECTS
        return len(effects) <= _MAX_HOST_EFFECTS and not any(
            isinstance(each, model.Launch) and isinstance(each.kernel, FunctionName)
            for each in effects
        )

    def _run(
        self,
        node: Node,
        callee: Term,
        function: Function,
        receiver: Place | None,
        arguments: list[Argument],
    ) -> Value:
        definition = function.definition
        assert definition.body is not None
        saved = self.flow, self.receiver, self.instance
        outer = self.context
        if isinstance(callee.label, FunctionName):
            self.bind_template(function, template_values(callee))
            types = tuple(value.type.name for *_, value in arguments if function.is_template)
            self.instance = (callee.args, callee.label.template_types, types)
            self.receiver = receiver
        self._bind(definition.parameters, arguments)
        scope = Scope(node, outer, "return", [])
        inside = outer.function if callee.op == "lambda" else function
        self.context = Context(inside, outer.guards, outer.loops, (*outer.calls, node))
        self.flow, since = scope.body, len(self.departures)
        self.running.append(function)
        self.inlined.add(function)
        self.execute(definition.body)
        result = self.rejoin("return", since, outer)
        self.running.pop()
        self.flow, self.receiver, self.instance = saved
        if not all(isinstance(event, Exit) and event.kind == "return" for event in scope.body):
            self.flow.append(scope)
        if not self.is_reachable and self.trace.on_device:
            # A device function that only traps is a stub for an architecture that lacks it.
            self.is_reachable, self.context = True, outer
        for variable in definition.effects:
            if isinstance(variable, Variable):
                self.values.pop(variable, None)
        if result is None:
            return Value(fresh("result", flags=RUNTIME), function.result)
        return self.convert(result, function.result, node, "argument")

    def _bind(self, parameters: list[model.Variable], arguments: list[Argument]) -> None:
        for parameter, (written, place, value) in zip(parameters, arguments, strict=False):
            self.places.pop(parameter, None)
            if parameter.type.is_reference and not isinstance(place, Value):
                self.places[parameter] = place
            else:
                self.values[parameter] = self.convert(value, parameter.type, written, "argument")
        for parameter in parameters[len(arguments) :]:
            self.places.pop(parameter, None)
            default = parameter.initializer
            self.values[parameter] = self.evaluate(default) if default else self.unknown(parameter)


def _dynamic_shared() -> Value:
    return Value(pointer(make("dynamic"), ZERO), Type("pointer", element=UNKNOWN))


def _type_name(node: model.Expression | None) -> str:
    return node.variable.type.name if isinstance(node, model.Name) else ""


def _takes(function: Function, count: int) -> bool:
    parameters = function.definition.parameters
    required = sum(parameter.initializer is None for parameter in parameters)
    is_variadic = bool(parameters) and parameters[-1].type.name.endswith("...")
    return required - is_variadic <= count and (count <= len(parameters) or is_variadic)
