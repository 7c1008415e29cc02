"""The functions and variables of one parsed file."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Literal

from nfc_tools.source.expressions import ExpressionLowering
from nfc_tools.source.model import (
    INT,
    UNKNOWN,
    Assign,
    Block,
    Construct,
    Definition,
    Expression,
    Function,
    Member,
    Name,
    Node,
    Number,
    Opaque,
    Record,
    Storage,
    This,
    Type,
    Unary,
    Variable,
    pointer_to,
)
from nfc_tools.source.native import Cursor, Kind, children_of, clang, load_tree, path_of
from nfc_tools.source.parser import PRELUDE_PATH, STUBS_PATH, Parse
from nfc_tools.source.records import NativeRecord
from nfc_tools.source.statements import StatementLowering
from nfc_tools.source.stubs import SEPARATOR
from nfc_tools.source.types import INVALID, Types

_FUNCTIONS = (
    *(Kind.FUNCTION, Kind.FUNCTION_TEMPLATE, Kind.METHOD),
    *(Kind.CONSTRUCTOR, Kind.DESTRUCTOR, Kind.CONVERSION),
)
_SCOPES = (
    *(Kind.NAMESPACE, Kind.LINKAGE, Kind.UNEXPOSED_DECLARATION, Kind.FRIEND, Kind.STRUCT),
    *(Kind.CLASS, Kind.UNION, Kind.CLASS_TEMPLATE, Kind.PARTIAL_SPECIALIZATION),
)
_VALUES = (Kind.VARIABLE, Kind.PARAMETER, Kind.TEMPLATE_VALUE, Kind.ENUMERATOR)


class Declarations(StatementLowering, ExpressionLowering):
    """Lowers declarations to the model as they are asked for."""

    def __init__(self, parsed: Parse, path: str) -> None:
        self.code = parsed.code
        self.types = Types(self._record)
        self._records: dict[int, Record] = {}
        self.effects: list[Node] = []
        self.doubtful: list[Cursor] = []
        self.rejected: dict[str, Variable] = {}
        self.parsed = parsed
        self.path = path
        self._functions: dict[int, Function] = {}
        self._variables: dict[int, Variable] = {}

    @cached_property
    def definitions(self) -> list[Cursor]:
        """The functions that the file itself defines."""
        return [
            cursor
            for cursor in _functions_in(self.parsed.unit.cursor, self.path)
            if clang.isCursorDefinition(cursor)
        ]

    def release(self) -> None:
        """Frees the model without the garbage collector, which takes several times as long."""
        for function in set(self._functions.values()):
            function.release()
        self.__dict__.clear()

    def _record(self, cursor: Cursor) -> Record:
        return self._records.setdefault(cursor.declaration, NativeRecord(self, cursor))

    def methods_named(self, name: str) -> tuple[Function, ...]:
        return tuple(dict.fromkeys(map(self.function, self._methods.get(name, ()))))

    @cached_property
    def _methods(self) -> dict[str, list[Cursor]]:
        by_name = defaultdict(list)
        for cursor in _functions_in(self.parsed.unit.cursor, None):
            if clang.getTemplateCursorKind(cursor) == Kind.METHOD or cursor.kind == Kind.METHOD:
                by_name[cursor.spelling].append(cursor)
        return by_name

    def function(self, cursor: Cursor) -> Function:
        """The function that `cursor` declares, or the template that it is an instance of."""
        known = self._functions.get(cursor.declaration)
        if known is None:
            written = _as_written(cursor)
            known = self._functions.get(written.declaration) or self._function(written)
            self._functions[cursor.declaration] = self._functions[written.declaration] = known
        return known

    def _function(self, cursor: Cursor) -> Function:
        marks = _annotations(children_of(cursor))
        side: Literal["kernel", "device", "host"] = (
            "kernel" if "kernel" in marks else "device" if "device" in marks else "host"
        )
        result = self.types.convert(clang.getCursorResultType(cursor))
        is_method = cursor.kind == Kind.METHOD
        owner = self._record(clang.getCursorSemanticParent(cursor)) if is_method else None
        return Function(
            cursor,
            cursor.spelling,
            side,
            result,
            lambda: self.define(load_tree(cursor)),
            is_template=cursor.kind == Kind.FUNCTION_TEMPLATE,
            owner=owner,
            most_threads=next((m.removeprefix("threads ") for m in marks if " " in m), ""),
        )

    def define(self, cursor: Cursor) -> Definition:
        first_effect, results = len(self.effects), self.results
        definition = Definition([], [], None, [])
        # A constructor's initialisers, each of which follows the name of its field.
        initial: list[Node] = []
        field = None
        for child in cursor.children:
            if field and child.is_expression:
                initial.append(self._field_initializer(field, child))
            field = child if child.kind == Kind.MEMBER_REFERENCE else None
            if child.kind == Kind.PARAMETER:
                definition.parameters.append(self.declare(child))
            elif child.kind == Kind.TEMPLATE_VALUE:
                definition.template_values.append(self.declare(child))
                definition.template_parameters += (definition.template_values[-1],)
            elif child.kind == Kind.TEMPLATE_TYPE:
                definition.template_parameters += (child.spelling,)
            elif child.kind in (Kind.COMPOUND, Kind.TRY):
                body = self.statement(child)
                definition.body = Block(child, [*initial, body]) if initial else body
        definition.effects = self.effects[first_effect:]
        definition.results, self.results = self.results - results, results
        return definition

    def _field_initializer(self, field: Cursor, written: Cursor) -> Node:
        kind = self.types.of(field)
        value = self._initial(written, kind)
        if kind.is_reference:
            named = (
                value.arguments[0] if isinstance(value, Construct) and value.arguments else value
            )
            kind, value = pointer_to(kind), Unary(written, "&", named)
        target = Member(field, This(field), field.spelling, kind)
        self.effects.append(Assign(written, "", target, value))
        return self.effects[-1]

    def decompose(self, cursor: Cursor) -> Node:
        """`auto [a, b] = whole`, as a variable for the whole and one for each of its fields."""
        kind, written = self.types.of(cursor), self.operands(cursor)
        whole = Variable(cursor, "", kind, "local", written[-1] if written else None)
        self.effects.append(whole)
        names = iter(kind.record.fields if kind.record else ())
        parts = [self.declare(each) for each in cursor.children if each.kind == cursor.kind]
        for part in parts:
            name, value = next(names, ""), Name(cursor, whole)
            part.initializer = (
                Member(cursor, value, name, part.type)
                if name
                else Opaque(part.origin, "", (value,))
            )
        return Block(cursor, [whole, *parts])

    def variable(self, cursor: Cursor) -> Variable | None:
        """What a name refers to, if that is a variable or an enumerator."""
        known = self._variables.get(cursor.declaration)
        if known is None and cursor.kind in _VALUES:
            known = self.declare(load_tree(cursor), is_local=False)
        return known

    def declare(self, cursor: Cursor, *, is_local: bool = True) -> Variable:
        if known := self._variables.get(cursor.declaration):
            return known
        is_rejected = clang.isInvalidDeclaration(cursor)
        kind = UNKNOWN if is_rejected else self.types.of(cursor)
        name = cursor.spelling.replace(SEPARATOR, "::")
        variable = Variable(cursor, name, kind, _storage(cursor, is_local))
        self._variables[cursor.declaration] = variable
        if is_local:
            self.effects.append(variable)
        variable.is_constant = kind.is_const or cursor.kind == Kind.ENUMERATOR
        if kind.is_const and kind.kind != "float" and cursor.kind == Kind.VARIABLE:
            variable.is_constexpr = "constexpr" in self.text(cursor).partition("=")[0]
        variable.is_aligned = any(child.kind == Kind.ALIGNED for child in cursor.children)
        if cursor.kind == Kind.ENUMERATOR and not cursor.children and not self._is_set(cursor):
            variable.initializer = Number(cursor, clang.getEnumConstantDeclValue(cursor), INT)
        elif is_local or path_of(cursor) != STUBS_PATH:
            self._initialize(variable, cursor)
        if is_rejected and is_local:
            self.rejected[name] = variable
            self.doubtful.append(cursor)
        return variable

    def _is_set(self, enumerator: Cursor) -> bool:
        """clang drops a value that it cannot work out, and counts on from the one before."""
        span = enumerator.span()
        return self.code.get(span.path, b"")[span.end : span.end + 40].lstrip().startswith(b"=")

    def _initialize(self, variable: Variable, cursor: Cursor) -> None:
        written = [child for child in cursor.children if child.is_expression]
        if cursor.kind == Kind.VARIABLE:
            has_initializer = clang.Cursor_getVarDeclInitializer(cursor).is_expression
        else:
            has_initializer = variable.type.kind in ("int", "bool", "float", "pointer")
        if written and has_initializer:
            variable.initializer = self._initial(written.pop(), variable.type)
        rank, element = 0, variable.type
        while element.kind == "array" and element.element:
            rank, element = rank + 1, element.element
        if 0 < rank <= len(written):
            variable.lengths = tuple(map(self.expression, written[: -rank - 1 : -1]))

    def _initial(self, written: Cursor, kind: Type) -> Expression:
        # Only the parenthesised arguments of a constructor in a template have no type.
        if written.kind == Kind.UNEXPOSED and clang.getCursorType(written).kind == INVALID:
            return Construct(written, kind, self.operands(written))
        value = self.expression(written)
        if isinstance(value, Construct) and written.kind == Kind.BRACED_LIST and kind.record:
            value.type = kind
        return value


def _storage(cursor: Cursor, is_local: bool) -> Storage:
    if cursor.kind == Kind.PARAMETER:
        return "parameter"
    if cursor.kind == Kind.TEMPLATE_VALUE:
        return "template"
    if "shared" in _annotations(cursor.children):
        return "shared"
    if is_local:
        return "global" if clang.Cursor_hasVarDeclGlobalStorage(cursor) == 1 else "local"
    return "foreign" if path_of(cursor) in (PRELUDE_PATH, STUBS_PATH) else "global"


def _annotations(children: list[Cursor]) -> list[str]:
    return [child.spelling for child in children if child.kind == Kind.ANNOTATION]


def _as_written(cursor: Cursor) -> Cursor:
    """The definition with a body: an explicit specialisation's own, or else its template's."""
    for _ in range(4):
        definition: Cursor = clang.getCursorDefinition(cursor)
        if definition.kind in _FUNCTIONS:
            return definition
        template = clang.getSpecializedCursorTemplate(cursor)
        if template.kind not in _FUNCTIONS:
            break
        cursor = template
    return cursor


def _functions_in(scope: Cursor, path: str | None) -> Iterator[Cursor]:
    for cursor in children_of(scope):
        is_function = cursor.kind in _FUNCTIONS
        if (is_function or cursor.kind in _SCOPES) and path in (None, path_of(cursor)):
            yield from (cursor,) if is_function else _functions_in(cursor, path)
