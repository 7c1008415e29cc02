"""The kernel model: functions as small typed trees, which is all that lint rules see of C++.

Templates are kept as written, so a type may be unknown. Implicit conversions are left out.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Literal, Protocol

from msgspec import Struct
from msgspec.structs import astuple


class Span(Struct, frozen=True):
    """Byte offsets into a file. Code from a macro's body lies where the macro is used."""

    path: str
    start: int
    end: int


class Origin(Protocol):
    """Where a node came from. Few nodes are ever asked, so the answer is worked out late."""

    def span(self) -> Span: ...


class Record(Protocol):
    """A class or a class template. Few are looked into, so each answer is worked out late."""

    @property
    def fields(self) -> dict[str, "Type"]: ...

    @property
    def defaults(self) -> dict[str, "Expression"]:
        """The fields' initialisers."""

    @property
    def members(self) -> tuple[str, ...]:
        """The names of the fields and the methods."""

    @property
    def constructors(self) -> tuple["Function", ...]: ...

    @property
    def is_view(self) -> bool:
        """Whether it holds a pointer, and has an `operator[]`."""

    @property
    def bases(self) -> tuple["Record", ...]: ...

    @property
    def is_aligned(self) -> bool:
        """Whether it is declared with `alignas`."""

    @property
    def template_parameters(self) -> tuple["Variable | str", ...]:
        """Those of its primary template, with a name for each type."""

    def methods(self, name: str) -> tuple["Function", ...]: ...


class Type(Struct, frozen=True):
    kind: Literal["bool", "int", "float", "pointer", "array", "record", "unknown"]
    name: str = ""
    # In bytes, or 0 where it depends on a template argument or a missing header.
    size: int = 0
    alignment: int = 0
    element: "Type | None" = None
    # The length of an array, or 0 where it is not a plain number.
    length: int = 0
    is_const: bool = False
    is_volatile: bool = False
    is_reference: bool = False
    is_union: bool = False
    # Also set for an instance of a class template that depends on a template argument.
    record: Record | None = None


UNKNOWN = Type("unknown")
BOOL = Type("bool", "bool", 1, 1)
INT = Type("int", "int", 4, 4)
LONG = Type("int", "long", 8, 8)
FLOAT = Type("float", "float", 4, 4)


def pointer_to(element: Type) -> Type:
    return Type("pointer", "", 8, 8, element)


# "foreign" is a name from the toolkit or from a header that is not in the project.
Storage = Literal["local", "parameter", "template", "shared", "global", "foreign"]


class Node(Struct, eq=False):
    origin: Origin


class Expression(Node, eq=False):
    pass


class Variable(Node, eq=False):
    name: str
    type: Type
    storage: Storage
    initializer: Expression | None = None
    # An array's lengths as written, outermost first.
    lengths: tuple[Expression, ...] = ()
    is_aligned: bool = False
    # Declared `const`, or an enumerator.
    is_constant: bool = False
    is_constexpr: bool = False


class Definition(Struct):
    parameters: list[Variable]
    template_values: list[Variable]
    # None for a function that is only declared.
    body: "Node | None"
    # The declarations, assignments, calls and the like anywhere in the body.
    effects: list[Node]
    # How many `return` statements give a value.
    results: int = 0
    # Its template's values and the names of its types, in order.
    template_parameters: tuple[Variable | str, ...] = ()


class Function:
    def __init__(
        self,
        origin: Origin,
        name: str,
        side: Literal["kernel", "device", "host"],
        result: Type,
        lower: Callable[[], Definition],
        *,
        is_template: bool = False,
        owner: Record | None = None,
        most_threads: str = "",
    ) -> None:
        self.origin = origin
        self.name = name
        self.side = side
        self.result = result
        self.is_template = is_template
        # The class of a method.
        self.owner = owner
        # The first argument of `__launch_bounds__`, with its macros expanded.
        self.most_threads = most_threads
        self._lower = lower

    @cached_property
    def definition(self) -> Definition:
        """Lowered on first use, since most functions of most headers are never called."""
        return self._lower()

    def release(self) -> None:
        """Breaks the cycles through this function, so that its tree is freed at once."""
        self.__dict__.clear()


class Number(Expression, eq=False):
    value: int | float
    type: Type


class Name(Expression, eq=False):
    variable: Variable


class This(Expression, eq=False):
    pass


class FunctionName(Expression, eq=False):
    name: str
    candidates: tuple[Function, ...] = ()
    template_values: tuple[Expression, ...] = ()
    template_types: tuple[str, ...] = ()
    # Whether the class is not known, so that the candidates are all the methods of this name.
    is_by_name: bool = False


class Opaque(Expression, eq=False):
    """A value of which only the operands are known. With none, `text` identifies it."""

    text: str
    operands: tuple[Expression, ...] = ()


class Member(Expression, eq=False):
    """Both `base.name` and `base->name`."""

    base: Expression
    name: str
    type: Type


class Index(Expression, eq=False):
    base: Expression
    index: Expression


class Unary(Expression, eq=False):
    operator: str
    operand: Expression


class Binary(Expression, eq=False):
    operator: str
    left: Expression
    right: Expression


class Assign(Expression, eq=False):
    """`target operator= value`, where the operator may be empty. `i++` is `i += 1`."""

    operator: str
    target: Expression
    value: Expression
    is_postfix: bool = False


class Choice(Expression, eq=False):
    condition: Expression
    then: Expression
    otherwise: Expression


class Cast(Expression, eq=False):
    type: Type
    operand: Expression


class SizeOf(Expression, eq=False):
    type_name: str


class Construct(Expression, eq=False):
    """A constructor call or a braced list."""

    type: Type
    arguments: tuple[Expression, ...]
    # As in `{.x = 1}`.
    designators: tuple[str, ...] = ()
    constructor: Function | None = None


class Call(Expression, eq=False):
    # A `FunctionName`, unless an object is called.
    callee: Expression
    arguments: tuple[Expression, ...]
    type: Type
    receiver: Expression | None = None


class Launch(Expression, eq=False):
    kernel: Expression
    configuration: tuple[Expression, ...]
    arguments: tuple[Expression, ...]


class Expansion(Expression, eq=False):
    """`pattern...`"""

    pattern: Expression


class Lambda(Expression, eq=False):
    function: Function


class Block(Node, eq=False):
    """A statement is any node: an expression is evaluated, and a variable is declared."""

    statements: list[Node]
    # True of a `switch` and of `do { } while (0)`, which `break` leaves.
    is_breakable: bool = False


class If(Node, eq=False):
    condition: Expression
    then: Node
    otherwise: Node | None = None


class Loop(Node, eq=False):
    condition: Expression | None
    body: Node
    step: Expression | None
    # As in `Definition`, for the condition, the body and the step.
    effects: list[Node]
    # The test of a `do` loop, which also ends its body.
    again: Expression | None = None


class Jump(Node, eq=False):
    kind: Literal["return", "break", "continue", "abort"]
    value: Expression | None = None


class Assembly(Node, eq=False):
    # Empty where a macro hides it.
    text: str
    outputs: tuple[Expression, ...]
    inputs: tuple[Expression, ...]


def operands_of(node: Expression) -> list[Expression]:
    """The expressions directly inside `node`."""
    found: list[Expression] = []
    for each in astuple(node)[1:]:
        if isinstance(each, Expression):
            found.append(each)
        elif isinstance(each, tuple):
            found += [part for part in each if isinstance(part, Expression)]
    return found
