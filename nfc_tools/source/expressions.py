"""From libclang's expressions to the model's."""

import re
from collections.abc import Callable

from msgspec.structs import replace

from nfc_tools.source import model
from nfc_tools.source.lowering import Lowering
from nfc_tools.source.model import INT, UNKNOWN, Expression, FunctionName, Number, Opaque
from nfc_tools.source.native import Cursor, Kind, clang, constant_value
from nfc_tools.source.parser import LAUNCH_MARK
from nfc_tools.source.stubs import SEPARATOR
from nfc_tools.source.types import DEPENDENT

# In the order of CXBinaryOperatorKind and CXUnaryOperatorKind.
_BINARY = re.split(
    " ",
    "? .* ->* * / % + - << >> <=> < > <= >= == != & ^ | && || = *= /= %= += -= <<= >>= &= ^= |= ,",
)
_UNARY = re.split(" ", "? x++ x-- ++ -- & * + - ~ ! real imag + co_await")
_ASSIGNMENTS = frozenset(_BINARY[_BINARY.index("=") : -1])
_CALLABLE = (Kind.FUNCTION, Kind.FUNCTION_TEMPLATE, Kind.METHOD)
_LAST_NAME = re.compile(r"(?:\.|->|::)\s*(?:template\s+)?(\w+)\s*(?:<.*>)?$", re.DOTALL)
_INSTANCE = re.compile(r"[\w:\s]+<[^(){}]*>")
_OPERATOR = re.compile(r"operator(\W+)")
_GIVES_REFERENCE = re.compile(r"[^{]*->(?![^{]*const)[^{]*&\s*\{")
_TO_REFERENCE = re.compile(r"(?:\w+_cast\s*<|\()[^()]*?(?:&\s*[>)]|\(&\))")
_PLACES = (Kind.NAME, Kind.SUBSCRIPT, Kind.MEMBER, Kind.UNARY)
_MAX_LIST = 64


class ExpressionLowering(Lowering):
    def expression(self, cursor: Cursor) -> Expression:
        return _LOWERINGS.get(cursor.kind, ExpressionLowering._opaque)(self, cursor)

    def _opaque(self, cursor: Cursor) -> Expression:
        operands = self.operands(cursor)
        if operands:
            return Opaque(cursor, "", operands)
        # libclang does not show the inside of a constant expression, as in `if constexpr`.
        kind = self.types.of(cursor)
        value = constant_value(cursor) if kind.kind in ("bool", "int") else None
        return Opaque(cursor, self.text(cursor)) if value is None else Number(cursor, value, kind)

    def _unexposed(self, cursor: Cursor) -> Expression:
        """An implicit conversion, or what clang kept of an expression that it could not check."""
        children = cursor.children
        if len(children) == 1 and clang.getCursorType(cursor).kind != DEPENDENT:
            return self.expression(children[0])
        operands = self.operands(cursor)
        if not operands:
            if variable := self.rejected.get(self.text(cursor)):
                return model.Name(cursor, variable)
            return self._opaque(cursor)
        first = operands[0]
        if isinstance(first, model.Name) and isinstance(first.variable.initializer, model.Lambda):
            return self._call_of(cursor, children[0], first, operands[1:])
        if len(operands) == 1 and not isinstance(first, model.Lambda):
            if isinstance(first, FunctionName):
                return self._call_of(cursor, children[0], first, ())
            if cursor.span().end <= children[-1].span().end:
                return first
            if member := _LAST_NAME.search(self.text(cursor)[-80:]):
                return model.Member(cursor, first, member[1], UNKNOWN)
        if isinstance(first, FunctionName | model.Lambda) or _is_method(first, children[0]):
            return self._call_of(cursor, children[0], first, operands[1:])
        return Opaque(cursor, "", operands)

    def _inner(self, cursor: Cursor) -> Expression:
        return self.expression(cursor.children[-1]) if cursor.children else self._opaque(cursor)

    def _number(self, cursor: Cursor) -> Expression:
        return Number(cursor, constant_value(cursor) or 0, self.types.of(cursor))

    def _name(self, cursor: Cursor) -> Expression:
        target = clang.getCursorReferenced(cursor)
        if variable := self.variable(target):
            return model.Name(cursor, variable)
        if target.kind in _CALLABLE:
            name, targets = target.spelling, [target]
        elif target.kind == Kind.OVERLOAD_SET:
            count = clang.getNumOverloadedDecls(target)
            name = target.spelling
            targets = [clang.getOverloadedDecl(target, index) for index in range(count)]
        else:
            return Opaque(cursor, self.text(cursor))
        candidates = tuple(self.function(each) for each in targets if each.kind in _CALLABLE)
        # A variable template is looked up like a set of overloads.
        if targets and not candidates:
            return Opaque(cursor, self.text(cursor))
        types = (child.spelling for child in cursor.children if child.kind == Kind.TYPE_REFERENCE)
        name = name.replace(SEPARATOR, "::")
        return FunctionName(cursor, name, candidates, self.operands(cursor), tuple(types))

    def _member(self, cursor: Cursor) -> Expression:
        target = clang.getCursorReferenced(cursor)
        if target.kind == Kind.VARIABLE and (variable := self.variable(target)):
            return model.Name(cursor, variable)
        name = cursor.spelling
        if not name and target.kind != Kind.FIELD:
            text = self.text(cursor)
            name = found[1] if (found := _LAST_NAME.search(text[-80:])) else text.partition("<")[0]
        operands = self.operands(cursor)
        base = operands[0] if operands else model.This(cursor)
        kind = self.types.of(cursor)
        if target.kind == Kind.FIELD and self.types.of(target).is_reference:
            # A reference in a struct is kept as the pointer that it is.
            held = model.Member(cursor, base, name, model.pointer_to(kind))
            return model.Unary(cursor, "*", held)
        return model.Member(cursor, base, name, kind)

    def _unary(self, cursor: Cursor) -> Expression:
        operator = _UNARY[clang.getCursorUnaryOperatorKind(cursor)]
        return self._operation(cursor, operator, self.operands(cursor))

    def _binary(self, cursor: Cursor) -> Expression:
        operator = _BINARY[clang.getCursorBinaryOperatorKind(cursor)]
        return self._operation(cursor, operator, self.operands(cursor))

    def _subscript(self, cursor: Cursor) -> Expression:
        return self._operation(cursor, "[]", self.operands(cursor))

    def _operation(
        self, cursor: Cursor, operator: str, operands: tuple[Expression, ...]
    ) -> Expression:
        node: Expression
        if operands and operator.endswith(("++", "--")):
            one = Number(cursor, 1, INT)
            node = model.Assign(cursor, operator[-1], operands[0], one, operator[0] == "x")
        elif len(operands) == 1:
            node = operands[0] if operator == "->" else model.Unary(cursor, operator, operands[0])
            if operator != "&":
                return node
        elif len(operands) != 2:
            return Opaque(cursor, "", operands) if operands else self._opaque(cursor)
        elif operator == "=" and (added := _added_to_itself(*operands)):
            node = model.Assign(cursor, "+", operands[0], added)
        elif operator in _ASSIGNMENTS:
            node = model.Assign(cursor, operator[:-1], operands[0], operands[1])
        elif operator == "[]":
            return model.Index(cursor, operands[0], operands[1])
        else:
            return model.Binary(cursor, operator, operands[0], operands[1])
        self.effects.append(node)
        return node

    def _choice(self, cursor: Cursor) -> Expression:
        operands = self.operands(cursor)
        if len(operands) != 3:
            return Opaque(cursor, "", operands)
        return model.Choice(cursor, *operands)

    def _cast(self, cursor: Cursor) -> Expression:
        kind, operand = self.types.of(cursor), self._inner(cursor)
        # An expression's type is never a reference, so that shows only in the text.
        is_place = cursor.children and cursor.children[-1].kind in _PLACES
        if is_place and kind.kind != "pointer" and _TO_REFERENCE.match(self.text(cursor)):
            kind = replace(kind, is_reference=True)
        return model.Cast(cursor, kind, operand)

    def _size(self, cursor: Cursor) -> Expression:
        value = constant_value(cursor)
        named = self.types.of(cursor.children[-1]) if cursor.children else None
        if value is None or (named and named.kind == "unknown"):
            return model.SizeOf(cursor, named.name if named else "")
        return Number(cursor, value, self.types.of(cursor))

    def _braced_list(self, cursor: Cursor) -> Expression:
        if len(cursor.children) > _MAX_LIST:
            return Opaque(cursor, "table")
        named = [
            child.children
            for child in cursor.children
            if len(child.children) > 1 and child.children[0].kind == Kind.MEMBER_REFERENCE
        ]
        if not named:
            return model.Construct(cursor, self.types.of(cursor), self.operands(cursor))
        values = tuple(self.expression(each[-1]) for each in named)
        names = tuple(each[0].spelling if len(each) == 2 else "" for each in named)
        return model.Construct(cursor, self.types.of(cursor), values, names)

    def _lambda(self, cursor: Cursor) -> Expression:
        definition = self.define(cursor)
        # libclang gives no lambda's result type.
        is_reference = _GIVES_REFERENCE.match(self.text(cursor))
        result = model.Type("unknown", is_reference=bool(is_reference))
        function = model.Function(cursor, "lambda", "host", result, lambda: definition)
        return model.Lambda(cursor, function)

    def _statement_expression(self, cursor: Cursor) -> Expression:
        """`({ a; b; })` is a lambda that returns `b`, and is called on the spot."""
        function = self._lambda(cursor)
        assert isinstance(function, model.Lambda)
        body = function.function.definition.body
        statements = body.statements if isinstance(body, model.Block) else []
        if statements and isinstance(last := statements[-1], Expression):
            statements[-1] = model.Jump(last.origin, "return", last)
        return self._recorded(model.Call(cursor, function, (), self.types.of(cursor)))

    def _new(self, cursor: Cursor) -> Expression:
        callee = FunctionName(cursor, "new")
        return model.Call(cursor, callee, self.operands(cursor), self.types.of(cursor))

    def _expansion(self, cursor: Cursor) -> Expression:
        return model.Expansion(cursor, self._inner(cursor))

    def _call(self, cursor: Cursor) -> Expression:
        # An argument that is left to its default has no children and no place.
        children = [
            child
            for child in cursor.children
            if child.is_expression
            and (child.children or child.kind != Kind.UNEXPOSED or child.span().path)
        ]
        if cursor.children and cursor.children[0].kind == Kind.TEMPLATE_REFERENCE:
            # libclang lists the `N` of `Tile<N>(x)` among the arguments.
            named = _INSTANCE.match(self.text(cursor))
            start = cursor.span().start + (named.end() if named else 0)
            children = [child for child in children if child.span().start >= start]
        operands = tuple(map(self.expression, children))
        target = clang.getCursorReferenced(cursor)
        is_unresolved = clang.isInvalid(target.kind) or target.kind == Kind.VARIABLE
        is_typed = clang.getCursorType(cursor).kind != DEPENDENT
        if target.kind == Kind.CONSTRUCTOR or not operands or (is_unresolved and is_typed):
            kind = self.types.of(cursor)
            is_own = target.kind == Kind.CONSTRUCTOR and kind.record and kind.record.constructors
            return model.Construct(
                cursor, kind, operands, (), self.function(target) if is_own else None
            )
        for position, callee in enumerate(operands[:2]):
            if isinstance(callee, FunctionName) and (found := _OPERATOR.fullmatch(callee.name)):
                rest = operands[:position] + operands[position + 1 :]
                if found[1] != "()":
                    return self._operation(cursor, found[1], rest)
                return self._recorded(model.Call(cursor, callee, rest[1:], UNKNOWN, rest[0]))
        if target.kind == Kind.CONVERSION and isinstance(operands[0], model.Member):
            return operands[0].base
        return self._call_of(cursor, children[0], operands[0], operands[1:])

    def _call_of(
        self, cursor: Cursor, written: Cursor, callee: Expression, arguments: tuple[Expression, ...]
    ) -> Expression:
        if isinstance(callee, model.Call) and len(callee.arguments) == 1:
            mark = callee.arguments[0]
            if isinstance(mark, model.Call) and getattr(mark.callee, "name", "") == LAUNCH_MARK:
                kernel = callee.callee
                return self._recorded(model.Launch(cursor, kernel, mark.arguments, arguments))
        receiver = None
        if isinstance(callee, model.Member):
            target = clang.getCursorReferenced(written)
            is_known = target.kind in _CALLABLE
            methods = (self.function(target),) if is_known else self.methods_named(callee.name)
            receiver, callee = callee.base, FunctionName(
                written, callee.name, methods, is_by_name=not is_known
            )
        elif isinstance(callee, Opaque) and (found := _LAST_NAME.search(callee.text)):
            callee = FunctionName(
                written, found[1], self.methods_named(found[1]), (), (callee.text,), True
            )
        call = model.Call(cursor, callee, arguments, self.types.of(cursor), receiver)
        return self._recorded(call)

    def _recorded(self, node: Expression) -> Expression:
        self.effects.append(node)
        return node


def _added_to_itself(target: Expression, value: Expression) -> Expression | None:
    """The `n` of `p = p + n`."""
    if not isinstance(target, model.Name) or not isinstance(value, model.Binary):
        return None
    is_same = getattr(value.left, "variable", None) is target.variable
    return value.right if is_same and value.operator == "+" else None


def _is_method(node: Expression, cursor: Cursor) -> bool:
    return isinstance(node, model.Member) and clang.getCursorReferenced(cursor).kind in (
        *_CALLABLE,
        Kind.OVERLOAD_SET,
    )


_CASTS = (Kind.C_CAST, *range(Kind.STATIC_CAST, Kind.FUNCTIONAL_CAST + 1))
_NUMBERS = (Kind.INTEGER, Kind.REAL, Kind.CHARACTER, Kind.BOOLEAN, Kind.NULLPTR)
_LOWERINGS: dict[int, Callable[[ExpressionLowering, Cursor], Expression]] = {
    **dict.fromkeys(_CASTS, ExpressionLowering._cast),
    **dict.fromkeys(_NUMBERS, ExpressionLowering._number),
    Kind.UNEXPOSED: ExpressionLowering._unexposed,
    Kind.PARENTHESES: ExpressionLowering._inner,
    Kind.NAME: ExpressionLowering._name,
    Kind.MEMBER: ExpressionLowering._member,
    Kind.CALL: ExpressionLowering._call,
    Kind.UNARY: ExpressionLowering._unary,
    Kind.BINARY: ExpressionLowering._binary,
    Kind.COMPOUND_ASSIGN: ExpressionLowering._binary,
    Kind.SUBSCRIPT: ExpressionLowering._subscript,
    Kind.CONDITIONAL: ExpressionLowering._choice,
    Kind.SIZEOF: ExpressionLowering._size,
    Kind.BRACED_LIST: ExpressionLowering._braced_list,
    Kind.LAMBDA: ExpressionLowering._lambda,
    Kind.STATEMENT_EXPRESSION: ExpressionLowering._statement_expression,
    Kind.NEW: ExpressionLowering._new,
    Kind.PACK_EXPANSION: ExpressionLowering._expansion,
    Kind.STRING: lambda _, cursor: Opaque(cursor, "string"),
    Kind.THIS: lambda _, cursor: model.This(cursor),
}
