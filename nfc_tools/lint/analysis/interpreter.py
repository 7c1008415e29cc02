"""Runs one function on symbols."""

import re
from collections.abc import Callable
from typing import Any

from nfc_tools.lint.analysis.algebra import apply
from nfc_tools.lint.analysis.events import Declared, Dim3, Exit, KernelLaunch, Scope, Value
from nfc_tools.lint.analysis.layout import size_of
from nfc_tools.lint.analysis.loops import Loops
from nfc_tools.lint.analysis.operations import dim3
from nfc_tools.lint.analysis.overloads import deduced, gives_place
from nfc_tools.lint.analysis.sampling import WARP_SIZE
from nfc_tools.lint.analysis.state import Departure
from nfc_tools.lint.analysis.terms import BLOCK, ONE, RUNTIME, THREAD, ZERO, Term, constant, make
from nfc_tools.lint.analysis.trace import Trace
from nfc_tools.source import model
from nfc_tools.source.model import INT, LONG, Expression, Node, Type, Variable

_BLOCK_BARRIER = re.compile(r"\b(?:bar|barrier)(?:\.cta)?\.sync(?:\.aligned)?\s+0\s*;")
_LANE = re.compile(r'"\s*mov\.\w+\s+%0\s*,\s*%+laneid\s*;')
_SYNCHRONISES = re.compile(r"\bbar\.|barrier")


class Interpreter(Loops):
    def __init__(self, trace: Trace, axes: set[str]) -> None:
        """`axes` are those of threadIdx that may be other than 0 when the launch does not say."""
        super().__init__(trace)
        launch = trace.launch
        unknown = make("symbol", label="grid", flags=RUNTIME)
        grid = launch.grid if launch else (unknown,) * 3
        self.trace.block = block = _block_shape(launch, axes)
        sizes = (
            make("grid_size", label=each, flags=RUNTIME) for each in zip("xyz", grid, strict=True)
        )
        self.builtins = {
            "threadIdx": _indices("thread", block, THREAD),
            "blockDim": dim3(*block),
            "blockIdx": _indices("block", grid, BLOCK | RUNTIME),
            "gridDim": dim3(*sizes),
        }

    def run(self, limits: dict[int, int], instance: tuple[Term, ...] = ()) -> Trace:
        """`limits` holds the most that some arguments can be, by position.

        `instance` holds the template arguments of a function that is not launched.
        """
        trace = self.trace
        definition, launch = trace.function.definition, trace.launch
        if launch:
            self.bind_template(trace.function, launch.template_values)
            self.set_guards(launch.context.guards)
            if trace.function.is_template:
                self.bound_types = deduced(definition.parameters, launch.arguments)
        elif instance:
            self.bind_template(trace.function, [Value(each, INT) for each in instance])
        given = launch.arguments if launch else []
        for index, parameter in enumerate(definition.parameters):
            value = self.unknown(parameter)
            if index < len(given) and parameter.type.kind in ("int", "bool", "record"):
                value = Value(
                    _as_argument(given[index].term), parameter.type, (), given[index].narrowing
                )
            if index in limits:
                self.assume(apply("<=", value.term, constant(limits[index])))
            self.values[parameter] = value
            self.record(Declared(parameter, self.context, parameter, value))
        if definition.body:
            self.execute(definition.body)
        return trace

    def evaluate(self, node: Expression) -> Value:
        return _EXPRESSIONS[type(node)](self, node)

    def execute(self, node: Node) -> None:
        if run := _STATEMENTS.get(type(node)):
            run(self, node)
        elif isinstance(node, Expression):
            self.discarded = node
            self.evaluate(node)

    def _size(self, node: model.SizeOf) -> Value:
        return Value(size_of(self.resolved(Type("unknown", node.type_name))), LONG)

    def _block(self, node: model.Block) -> None:
        context, flow, since = self.context, self.flow, len(self.departures)
        if node.is_breakable:
            scope = Scope(node, context, "break", [])
            self.flow = scope.body
        for statement in node.statements:
            self.execute(statement)
            if not self.is_reachable:
                break
        if node.is_breakable:
            self.rejoin("break", since, context)
            self.flow = flow
            if scope.body:
                flow.append(scope)

    def _if(self, node: model.If) -> None:
        self.branch(
            node,
            self.test(node.condition),
            lambda: self.execute(node.then),
            lambda: self.execute(node.otherwise) if node.otherwise else None,
        )

    def _jump(self, node: model.Jump) -> None:
        result = None
        if node.value and len(self.running) > 1 and gives_place(self.running[-1]):
            result = self.address_of(self.place(node.value))
        elif node.value:
            result = self.evaluate(node.value)
        if result and len(self.running) == 1:
            self.convert(result, self.trace.function.result, node)
        self.record(Exit(node, self.context, node.kind), in_flow=True)
        self.departures.append(Departure(node.kind, self.context.guards, self.values, result))
        self.is_reachable = False

    def _assembly(self, node: model.Assembly) -> None:
        inputs = [self.evaluate(each) for each in node.inputs]
        for value in inputs:
            if value.term.op in ("pointer", "reference"):
                self.overwrite(self.pointee(value))
        for output in node.outputs:
            if _LANE.search(node.text):
                lane = apply("%", self.thread_rank(), constant(WARP_SIZE))
                self.store(self.place(output), Value(lane, INT), output)
            else:
                self.overwrite(self.place(output), *(value.term for value in inputs))
        if _BLOCK_BARRIER.search(node.text):
            self.barrier(node, "block")
        elif not node.text or _SYNCHRONISES.search(node.text):
            self.barrier(node, "unknown")
        elif ".sync" in node.text:
            self.barrier(node, "warp")


def _block_shape(launch: KernelLaunch | None, axes: set[str]) -> Dim3:
    x, y, z = (
        (
            launch.block[index]
            if launch and not launch.block[index].flags
            else make("block_size", label=axis) if axis in axes else ONE
        )
        for index, axis in enumerate("xyz")
    )
    return x, y, z


def _indices(op: str, extents: Dim3, flags: int) -> Term:
    return dim3(
        *(
            ZERO if extent is ONE else make(op, label=(axis, extent), flags=flags)
            for axis, extent in zip("xyz", extents, strict=True)
        )
    )


def _as_argument(term: Term) -> Term:
    """What the host read from memory or worked out in a loop is one value to the whole grid."""
    if not term.flags & ~RUNTIME:
        return term
    if term.op == "with":
        return make("with", *map(_as_argument, term.args), label=term.label)
    return make("same", term, flags=RUNTIME, hides=-1)


_EXPRESSIONS: dict[type[Expression], Callable[[Interpreter, Any], Value]] = {
    model.Name: Interpreter.name,
    model.Number: Interpreter.number,
    model.Member: Interpreter.read,
    model.Index: Interpreter.read,
    model.This: lambda run, node: run.address_of(run.place(node)),
    model.Unary: Interpreter.unary,
    model.Binary: Interpreter.binary,
    model.Assign: Interpreter.assign,
    model.Choice: Interpreter.choice,
    model.Cast: Interpreter.cast,
    model.Opaque: Interpreter.opaque,
    model.SizeOf: Interpreter._size,
    model.Expansion: lambda run, node: run.evaluate(node.pattern),
    model.FunctionName: Interpreter.function_name,
    model.Lambda: Interpreter.lambda_value,
    model.Construct: Interpreter.construct,
    model.Call: lambda run, node: run.load(run.call(node), node),
    model.Launch: Interpreter.launch,
}
_STATEMENTS: dict[type[Node], Callable[[Interpreter, Any], None]] = {
    Variable: Interpreter.declare,
    model.Block: Interpreter._block,
    model.If: Interpreter._if,
    model.Loop: Interpreter.loop,
    model.Jump: Interpreter._jump,
    model.Assembly: Interpreter._assembly,
}
