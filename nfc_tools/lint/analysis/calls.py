"""Calls in a symbolic run. A project's own helpers are run in place."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from itertools import chain, repeat

from nfc_tools.lint.analysis.algebra import is_unset, pointer
from nfc_tools.lint.analysis.events import Context, Exit, Invocation, Scope, Value
from nfc_tools.lint.analysis.instances import type_arguments, value_arguments
from nfc_tools.lint.analysis.layout import is_pointer
from nfc_tools.lint.analysis.library import Library, may_synchronise
from nfc_tools.lint.analysis.overloads import deduced, gives_place, is_pack, only_fitting, target_of
from nfc_tools.lint.analysis.state import Argument, Cell, Place, Slot
from nfc_tools.lint.analysis.terms import RUNTIME, ZERO, Term, flags_of, fresh, make
from nfc_tools.lint.analysis.trace import Trace
from nfc_tools.source import model
from nfc_tools.source.model import (
    UNKNOWN,
    Expression,
    Function,
    FunctionName,
    Node,
    Type,
    Variable,
)

# The usual wrapper that gives each instance of a template its own `extern __shared__` array.
SHARED_MEMORY = re.compile(r"\bSharedMem(?:ory)?<")

_WIDE_ARGUMENT = re.compile(r"<.*(?:64_t|long|size_t|ptrdiff|[iI]nde?x)")
_TEMPLATE_ARGUMENTS = re.compile(r"<[^<>()]*>")
_MAX_DEPTH = 32
_MAX_RESULTS = 12
# Past this many events, helpers count as code that may do anything.
_MAX_EVENTS = 15_000
# A longer host function is only run on its own.
_MAX_HOST_EFFECTS = 16


def template_values(term: Term) -> list[Value]:
    return [Value(argument, model.INT) for argument in term.args]


def dynamic_shared() -> Value:
    return Value(pointer(make("dynamic"), ZERO), Type("pointer", element=UNKNOWN))


class Calls(Library):
    def __init__(self, trace: Trace) -> None:
        super().__init__(trace)
        self.running = [trace.function]
        self.inlined: set[Function] = set()
        self._packs: dict[Term, list[Argument]] = {}

    def function_name(self, node: FunctionName) -> Value:
        values = [self.evaluate(each).term for each in node.template_values]
        return Value(make("function", *values, label=node), UNKNOWN)

    def lambda_value(self, node: model.Lambda) -> Value:
        return Value(make("lambda", label=node.function), UNKNOWN)

    def call(self, node: model.Call) -> Place:
        is_discarded = self.discarded is node
        callee, receiver = self._callee(node)
        name = callee.label.name if isinstance(callee.label, FunctionName) else ""
        if self.is_folding and (unknown := self._unknown_constant(node, callee)):
            return unknown
        if receiver and not node.arguments and SHARED_MEMORY.search(receiver.type.name):
            return dynamic_shared()
        places = self.places_of(node.arguments)
        function = target_of(callee, [place.type for _, place in places])
        if function and not receiver and (entry := self._table_entry(function, callee, places)):
            return entry
        runs = function if function and self.can_run(function, node) else None
        arguments = self.arguments(places, runs)
        context, values = self.context, [each.value for each in arguments]
        result: Place | None = None
        if receiver is None:
            result = self.intrinsic(node, name.rpartition("::")[2], values)
        if name.startswith("cudaLaunch"):
            self.launch_by_call(node, name, values)
        if result is None and runs:
            result = self.run_in_place(node, callee, runs, receiver, arguments)
        elif result is None:
            result = self._pass_over(node, callee, function, receiver, arguments)
        term = result.term if isinstance(result, Value) else ZERO
        self.record(
            Invocation(node, context, name, values, term, is_discarded, function, callee.args)
        )
        return result

    @abstractmethod
    def launch_by_call(self, node: model.Call, name: str, values: list[Value]) -> None: ...

    def run_method(
        self, node: Node, owner: Place, name: str, given: list[Argument]
    ) -> Place | None:
        record = owner.type.record
        method = only_fitting(record.methods(name), len(given)) if record else None
        if method is None or not self.can_run(method, node):
            return None
        return self.run_in_place(node, self.naming(node, method), method, owner, given)

    def naming(self, node: Node, *functions: Function) -> Term:
        return make("function", label=FunctionName(node.origin, functions[0].name, functions))

    def places_of(self, written: Sequence[Expression]) -> list[tuple[Expression, Place]]:
        """The arguments of a call, with a parameter pack spread out."""
        found: list[tuple[Expression, Place]] = []
        for node in written:
            is_pack = isinstance(node, model.Expansion)
            place = self.place(node.pattern if isinstance(node, model.Expansion) else node)
            pack = self._packs.get(self.load(place, node).term) if is_pack else None
            found += [(node, place)] if pack is None else [(node, each.value) for each in pack]
        return found

    def arguments(
        self, places: list[tuple[Expression, Place]], callee: Function | None
    ) -> list[Argument]:
        """What is bound to a reference is only read when the callee reads it."""
        parameters = callee.definition.parameters if callee else []
        found = []
        for position, (node, place) in enumerate(places):
            is_bound = position < len(parameters) and parameters[position].type.is_reference
            is_unread = is_bound and isinstance(place, Cell) and place.type.kind != "array"
            value = Value(ZERO, place.type) if is_unread else self.load(place, node)
            found.append(Argument(node, place, value))
        return found

    def _table_entry(
        self, function: Function, callee: Term, places: list[tuple[Expression, Place]]
    ) -> Value | None:
        """A long chain of cases says nothing about a key that is not known."""
        definition = function.definition
        if definition.results <= _MAX_RESULTS or may_synchronise(function):
            return None
        if any(each.type.element or each.type.is_reference for each in definition.parameters):
            return None
        key = (*callee.args, *(self.load(place, node).term for node, place in places))
        if all(term.value is not None for term in key):
            return None
        op = "call" if flags_of(key) else "template"
        return Value(make(op, *key, label=function.name), function.result)

    def _unknown_constant(self, node: model.Call, callee: Term) -> Value | None:
        """Tables of tile sizes are long, and say nothing until the template arguments are known."""
        terms = (*callee.args, *(self.evaluate(each).term for each in node.arguments))
        if not isinstance(callee.label, FunctionName) or not callee.label.candidates:
            return None
        if not any(term.op == "template" for term in terms):
            return None
        return Value(make("template", label=(callee.label.name, terms)), node.type)

    def _callee(self, node: model.Call) -> tuple[Term, Place | None]:
        if node.receiver is None:
            if isinstance(node.callee, FunctionName):
                return self.evaluate(node.callee).term, None
            called = self.place(node.callee)
            if called.type.record and (methods := called.type.record.methods("operator()")):
                return self.naming(node, *methods), called
            return self.load(called, node.callee).term, None
        receiver, callee = self.place(node.receiver), self.evaluate(node.callee).term
        if not isinstance(receiver, Cell):
            owner = self.load(receiver, node)
            if owner.term.op in ("lambda", "function"):
                return owner.term, None
            receiver = self.pointee(owner) if is_pointer(owner) else receiver
        named, kind = callee.label, receiver.type
        if isinstance(named, FunctionName) and named.is_by_name:
            # A foreign object's method is none of the project's, whatever its name.
            own = kind.record.methods(named.name) if kind.record else ()
            if own or ("::" in kind.name and kind.kind == "unknown" and not kind.record):
                callee = make("function", label=FunctionName(node.origin, named.name, own))
        return callee, receiver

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
            if isinstance(term.label, Function) and self.can_run(term.label, node):
                self.run_in_place(node, term, term.label, None, [])
        parameters = function.definition.parameters if function else []
        for parameter, argument in zip(parameters, arguments, strict=False):
            self.convert(argument.value, parameter.type, argument.node, "argument")
            if parameter.type.is_reference and not parameter.type.is_const:
                self.overwrite(argument.place)
        if isinstance(receiver, Slot) and is_unset(self.load(receiver, node).term):
            self.overwrite(receiver)
        named = callee.label if isinstance(callee.label, FunctionName) else None
        candidates = named.candidates if named else ()
        if self.trace.on_device and any(may_synchronise(each) for each in candidates):
            self.barrier(node, "unknown")
        name = named.name.rpartition("::")[2] if named else ""
        result = self.external(node, name, receiver, arguments)
        return result if node.type.kind == "unknown" else Value(result.term, node.type)

    def bind_template(self, function: Function, values: list[Value]) -> None:
        given: Iterable[Value | None] = chain(values, repeat(None))
        self._bind_values(dict(zip(function.definition.template_values, given, strict=False)))

    def _bind_values(self, arguments: dict[Variable, Value | None]) -> None:
        for parameter, given in arguments.items():
            value = Value(given.term, parameter.type) if given else self.unknown(parameter)
            self.values[parameter] = value
            self.bound_values = {**self.bound_values, parameter.name: value}

    def can_run(self, function: Function, call: Node) -> bool:
        if function.definition.body is None or function in self.running:
            return False
        effects = function.definition.effects
        is_short = len(effects) <= _MAX_HOST_EFFECTS and not any(map(_is_complete_launch, effects))
        if not (self.trace.on_device or function.name == "lambda" or is_short):
            return False
        if len(self.running) <= _MAX_DEPTH and len(self.trace.events) <= _MAX_EVENTS:
            return True
        if self.trace.on_device or function.name == "lambda":
            self.trace.unfollowed.append((*self.context.calls, call)[0])
        return False

    def run_in_place(
        self,
        node: Node,
        callee: Term,
        function: Function,
        receiver: Place | None,
        arguments: list[Argument],
    ) -> Place:
        definition = function.definition
        assert definition.body is not None
        saved = self.flow, self.receiver, self.instance, self.bound_types, self.bound_values
        outer = self.context
        if isinstance(callee.label, FunctionName):
            if function.is_template and _WIDE_ARGUMENT.search(self.trace.file.text(callee.label)):
                arguments = _of_open_width(definition.parameters, arguments)
            self._enter(callee, callee.label, function, [each.value for each in arguments])
            if receiver and receiver is not self.receiver:
                self._enter_class(receiver.type, saved[-2], saved[-1])
            self.receiver = receiver or (self.receiver if function.owner else None)
        self._bind(definition.parameters, arguments)
        scope = Scope(node, outer, "return", [])
        inside = outer.function if callee.op == "lambda" else function
        self.context = Context(inside, outer.guards, outer.loops, (*outer.calls, node))
        self.flow, since = scope.body, len(self.departures)
        self.running.append(function)
        self.inlined.add(function)
        self.execute(definition.body)
        result, kind = self.rejoin("return", since, outer), self.resolved(function.result)
        self.running.pop()
        self.flow, self.receiver, self.instance, self.bound_types, self.bound_values = saved
        if not all(isinstance(event, Exit) and event.kind == "return" for event in scope.body):
            self.flow.append(scope)
        if not self.is_reachable and self.trace.on_device:
            # A device function that only traps is a stub for an architecture that lacks it.
            self.is_reachable, self.context = True, outer
        for variable in definition.effects:
            if isinstance(variable, Variable):
                self.values.pop(variable, None)
        if result is None:
            return Value(fresh("result", flags=RUNTIME), kind)
        if not gives_place(function):
            return self.convert(result, kind, node, "argument")
        if result.term.op in ("pointer", "reference"):
            return self.pointee(result)
        return Value(fresh("result", result.term, flags=RUNTIME | self.unsure), kind)

    def _enter(
        self, callee: Term, named: FunctionName, function: Function, given: list[Value]
    ) -> None:
        """Sets the template arguments for a call."""
        self.bind_template(function, template_values(callee))
        types = tuple(value.type.name for value in given) if function.is_template else ()
        self.instance = (callee.args, named.template_types, types)
        if function.is_template:
            outer = self.bound_types
            handed_on = {name: outer[name] for name in named.template_types if name in outer}
            definition, name = function.definition, self._with_arguments(named)
            written = type_arguments(definition.template_parameters, name, outer)
            self.bound_types = handed_on | deduced(definition.parameters, given) | written

    def _with_arguments(self, named: FunctionName) -> str:
        """A call that clang has not resolved gives its whole text for the name."""
        text = self.trace.file.text(named)
        found = _TEMPLATE_ARGUMENTS.match(text, text.find(f"{named.name}<") + len(named.name))
        return found[0] if found else ""

    def _enter_class(self, kind: Type, types: dict[str, Type], values: dict[str, Value]) -> None:
        """Sets the arguments of a class template, from those of the caller."""
        if parameters := kind.record.template_parameters if kind.record else ():
            self._bind_values(value_arguments(parameters, kind.name, values))
            self.bound_types = self.bound_types | type_arguments(parameters, kind.name, types)

    def _bind(self, parameters: list[Variable], arguments: list[Argument]) -> None:
        for position, parameter in enumerate(parameters):
            self.places.pop(parameter, None)
            if is_pack(parameter):
                pack = fresh("result", flags=RUNTIME | self.unsure)
                self.values[parameter] = Value(pack, UNKNOWN)
                rest = self.arguments([each[:2] for each in arguments[position:]], None)
                self._packs[pack] = rest
            elif position >= len(arguments):
                default = parameter.initializer
                self.values[parameter] = (
                    self.evaluate(default) if default else self.unknown(parameter)
                )
            elif parameter.type.is_reference and not isinstance(arguments[position].place, Value):
                self.places[parameter] = arguments[position].place
            else:
                written, _, value = arguments[position]
                self.trace.parameter_names.setdefault(value.term, parameter.name)
                self.values[parameter] = self.convert(value, parameter.type, written, "argument")


def _of_open_width(parameters: list[Variable], arguments: list[Argument]) -> list[Argument]:
    """In `offset<int64_t>(row, width)`, the integers do not keep the types that they come with."""
    found = list(arguments)
    for position, (parameter, (node, _, value)) in enumerate(
        zip(parameters, arguments, strict=False)
    ):
        is_open = parameter.type.kind == "unknown" and not parameter.type.is_reference
        if is_open and value.type.kind == "int":
            converted = Value(value.term, parameter.type)
            found[position] = Argument(node, converted, converted)
    return found


def _is_complete_launch(effect: Node) -> bool:
    """Whether this is a launch for which a caller supplies neither the kernel nor the grid."""
    if not isinstance(effect, model.Launch) or not isinstance(effect.kernel, FunctionName):
        return False
    grid = effect.configuration[0] if effect.configuration else None
    return not isinstance(grid, model.Name) or grid.variable.storage != "parameter"
