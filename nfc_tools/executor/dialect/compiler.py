"""From a native function's Python source to LLVM's language."""

import ast
import inspect
import struct
from typing import Any, NamedTuple, get_args, get_type_hints

from msgspec import Struct

from nfc_tools.executor.dialect.marks import NATIVES, Native
from nfc_tools.executor.dialect.records import layout, size_of

_INTEGER_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.FloorDiv: "udiv",
    ast.Mod: "urem",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.LShift: "shl",
    ast.RShift: "lshr",
}
_FLOAT_OPERATORS = {ast.Add: "fadd", ast.Sub: "fsub", ast.Mult: "fmul", ast.Div: "fdiv"}
_ORDERINGS = {ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"}
_EQUALITIES = {ast.Eq: "eq", ast.Is: "eq", ast.NotEq: "ne", ast.IsNot: "ne"}


class Compiled(Struct, frozen=True):
    result: str
    parameters: tuple[str, ...]
    # From the result type to the closing brace.
    definition: str
    is_inline: bool
    callees: tuple[str, ...]


class _Value(NamedTuple):
    text: str
    kind: Any = int

    @property
    def typed(self) -> str:
        return f"{_machine_type(self.kind)} {self.text}"


def symbol(name: str) -> str:
    return f"nfc.{name}"


def compile_native(native: Native) -> Compiled:
    hints = get_type_hints(native.function)
    result = _machine_type(hints.pop("return"))
    body, callees = native.instructions, tuple[str, ...]()
    if not body:
        function = _Function(native, hints, result)
        body, callees = function.text(), tuple(function.callees)
    parameters = ", ".join(f"{_machine_type(kind)} %{name}" for name, kind in hints.items())
    header = f"{result} @{symbol(native.function.__name__)}({parameters})"
    definition = f"{header} {native.inlining} noredzone nounwind {{\n{body}\n}}"
    types = tuple(map(_machine_type, hints.values()))
    return Compiled(result, types, definition, native.inlining == "alwaysinline", callees)


def _machine_type(kind: Any) -> str:
    return "void" if kind is type(None) else "double" if kind is float else "i64"


class _Function:
    def __init__(self, native: Native, parameters: dict[str, Any], result: str) -> None:
        self._globals = native.function.__globals__
        self._result = result
        self._lines: list[str] = []
        self._variables: dict[str, Any] = {}
        self._loops: list[tuple[str, str]] = []
        self._labels = 0
        self._rare_labels: set[str] = set()
        self.callees: dict[str, None] = {}
        for name, kind in parameters.items():
            self._assign(ast.Name(name), _Value(f"%{name}", kind))
        definition = ast.parse(inspect.getsource(native.function)).body[0]
        assert isinstance(definition, ast.FunctionDef)
        self._run(definition.body)

    def text(self) -> str:
        slots = [f"%{name}.slot = alloca i64" for name in self._variables]
        end = "ret void" if self._result == "void" else "unreachable"
        return "\n".join((*slots, *self._lines, end))

    def _emit(self, instruction: str, kind: Any = int) -> _Value:
        name = f"%t.{len(self._lines)}"
        self._lines.append(f"{name} = {instruction}")
        return _Value(name, kind)

    def _new_labels(self, count: int) -> list[str]:
        self._labels += count
        return [f"b.{number}" for number in range(self._labels - count, self._labels)]

    def _jump(self, target: str, then_start: str = "") -> None:
        self._lines += [f"br label %{target}", f"{then_start or self._new_labels(1)[0]}:"]

    def _run(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self._statement(statement)

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(ast.Constant()) | ast.Pass():
                pass
            case ast.Expr(call):
                self._value(call)
            case ast.Assign([target], value):
                self._assign(target, self._value(value))
            case ast.AugAssign(target, operator, value):
                self._assign(target, self._value(ast.BinOp(target, operator, value)))
            case ast.Return(value):
                returned = self._value(value).typed if value else "void"
                self._lines += [f"ret {returned}", f"{self._new_labels(1)[0]}:"]
            case ast.If(test, body, otherwise):
                yes, no, end = self._new_labels(3)
                self._branch(test, yes, no, yes)
                self._run(body)
                self._jump(end, no)
                self._run(otherwise)
                self._jump(end, end)
            case ast.While(test, body, []):
                self._loop(test, body, [])
            case ast.For(ast.Name() as counter, ast.Call(ast.Name("range"), [limit]), body, []):
                self._assign(counter, _Value("0"))
                step = ast.AugAssign(counter, ast.Add(), ast.Constant(1))
                self._loop(ast.Compare(counter, [ast.Lt()], [limit]), body, [step])
            case ast.Continue() | ast.Break():
                self._jump(self._loops[-1][isinstance(node, ast.Break)])
            case _:
                raise SyntaxError(f"not native: {ast.unparse(node)}")

    def _loop(self, test: ast.expr, body: list[ast.stmt], step: list[ast.stmt]) -> None:
        top, inside, again, end = self._new_labels(4)
        self._jump(top, top)
        self._branch(test, inside, end, inside)
        self._loops.append((again, end))
        self._run(body)
        self._loops.pop()
        self._jump(again, again)
        self._run(step)
        self._jump(top, end)

    def _branch(self, test: ast.expr, yes: str, no: str, then_start: str) -> None:
        match test:
            case ast.UnaryOp(ast.Not(), operand):
                self._branch(operand, no, yes, then_start)
            case ast.Call(ast.Name("rarely"), [operand]):
                self._rare_labels.add(yes)
                self._branch(operand, yes, no, then_start)
            case ast.BoolOp(operator, [*leading, last]):
                for operand in leading:
                    (more,) = self._new_labels(1)
                    targets = (more, no) if isinstance(operator, ast.And) else (yes, more)
                    self._branch(operand, *targets, more)
                self._branch(last, yes, no, then_start)
            case _:
                truth = self._emit(f"icmp ne {self._value(test).typed}, 0").text
                jump = f"br i1 {truth}, label %{yes}, label %{no}"
                if self._rare_labels & {yes, no}:
                    weights = (1 if each in self._rare_labels else 1000 for each in (yes, no))
                    jump += ', !prof !{{!"branch_weights", i32 {}, i32 {}}}'.format(*weights)
                self._lines += [jump, f"{then_start}:"]

    def _assign(self, target: ast.expr, value: _Value) -> None:
        if isinstance(target, ast.Name):
            self._variables.setdefault(target.id, value.kind)
            pointer = f"%{target.id}.slot"
        else:
            pointer = self._emit(f"inttoptr {self._place(target)[0].typed} to ptr").text
        self._lines.append(f"store {value.typed}, ptr {pointer}")

    def _place(self, node: ast.expr) -> tuple[_Value, bool]:
        """The address of a field or an element, and whether that address is itself the value."""
        if isinstance(node, ast.Attribute):
            record = self._value(node.value)
            if node.attr == "address":
                return _Value(record.text), True
            offset, kind, is_inline = layout(record.kind)[node.attr]
            return self._emit(f"add {record.typed}, {offset}", kind), is_inline
        assert isinstance(node, ast.Subscript)
        array = self._value(node.value)
        (element,) = get_args(array.kind)
        distance = self._emit(f"mul {self._value(node.slice).typed}, {size_of(element)}")
        return self._emit(f"add {array.typed}, {distance.text}", element), element is not int

    def _value(self, node: ast.expr) -> _Value:
        match node:
            case ast.Name(name) if name in self._variables:
                kind = self._variables[name]
                return self._emit(f"load {_machine_type(kind)}, ptr %{name}.slot", kind)
            case ast.Name(name):
                return _constant(self._globals[name])
            case ast.Constant(constant):
                return _constant(constant)
            case ast.Attribute() | ast.Subscript():
                place, is_value = self._place(node)
                if is_value:
                    return place
                pointer = self._emit(f"inttoptr {place.typed} to ptr")
                return self._emit(f"load i64, ptr {pointer.text}", place.kind)
            case ast.BinOp(left, operator, right):
                first, second = self._value(left), self._value(right)
                names: Any = _FLOAT_OPERATORS if first.kind is float else _INTEGER_OPERATORS
                kind = float if first.kind is float else int
                return self._emit(f"{names[type(operator)]} {first.typed}, {second.text}", kind)
            case ast.UnaryOp(ast.Invert(), operand):
                return self._emit(f"xor {self._value(operand).typed}, -1")
            case ast.Compare(left, [comparison], [right]):
                return self._compare(self._value(left), type(comparison), self._value(right))
            case ast.UnaryOp(ast.Not()) | ast.BoolOp():
                return self._choice(node, ast.Constant(1), ast.Constant(0))
            case ast.IfExp(test, body, otherwise):
                return self._choice(test, body, otherwise)
            case ast.Call(function, arguments, []):
                return self._call(function, arguments)
        raise SyntaxError(f"not native: {ast.unparse(node)}")

    def _compare(self, left: _Value, comparison: Any, right: _Value) -> _Value:
        if left.kind is float:
            relation = {**_ORDERINGS, **_EQUALITIES}[comparison]
            test = "fcmp une" if relation == "ne" else f"fcmp o{relation}"
        else:
            test = f"icmp {_EQUALITIES.get(comparison) or 'u' + _ORDERINGS[comparison]}"
        truth = self._emit(f"{test} {left.typed}, {right.text}")
        return self._emit(f"zext i1 {truth.text} to i64")

    def _choice(self, test: ast.expr, body: ast.expr, otherwise: ast.expr) -> _Value:
        result = ast.Name(f"choice.{len(self._lines)}.{len(self._variables)}")
        self._statement(
            ast.If(test, [ast.Assign([result], body)], [ast.Assign([result], otherwise)])
        )
        return self._value(result)

    def _call(self, function: ast.expr, arguments: list[ast.expr]) -> _Value:
        match function, arguments:
            case ast.Attribute(ast.Name(record), "at"), [address]:
                return _Value(self._value(address).text, self._globals[record])
            case ast.Name("size_of"), [ast.Name(record)]:
                return _constant(size_of(self._globals[record]))
            case ast.Name("address_of"), [ast.Name(name)]:
                self.callees[name] = None
                return _Value(f"ptrtoint (ptr @{symbol(name)} to i64)")
            case ast.Name("float"), [number]:
                return self._emit(f"sitofp {self._value(number).typed} to double", float)
            case ast.Name("min" | "max" as name), [_, _]:
                callee, kind = f"llvm.u{name}.i64", int
            case ast.Name(name), _:
                self.callees[name] = None
                callee, kind = symbol(name), get_type_hints(NATIVES[name].function)["return"]
            case _:
                raise SyntaxError(f"not native: {ast.unparse(function)}")
        values = ", ".join(self._value(argument).typed for argument in arguments)
        call = f"call {_machine_type(kind)} @{callee}({values})"
        if _machine_type(kind) == "void":
            self._lines.append(call)
            return _Value("")
        return self._emit(call, kind)


def _constant(value: Any) -> _Value:
    if isinstance(value, float):
        return _Value(f"0x{struct.pack('>d', value).hex()}", float)
    return _Value(str(int(value) % 2**64))
