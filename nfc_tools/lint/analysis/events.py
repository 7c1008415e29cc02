"""What a symbolic run of a function leaves for the rules."""

from typing import Literal

from msgspec import Struct

from nfc_tools.lint.analysis.terms import Term, axis_of, walk
from nfc_tools.source.model import Function, Node, Type, Variable

Space = Literal["shared", "local", "global"]
Mode = Literal["read", "write", "atomic"]
# "unknown" is code that may synchronise the block; "shuffle" orders no memory.
Reach = Literal["block", "grid", "warp", "unknown", "shuffle", "fence"]
# "operand" is one of C++'s usual arithmetic conversions.
How = Literal["cast", "argument", "assignment", "operand"]
Dim3 = tuple[Term, Term, Term]


class Value(Struct, eq=False):
    term: Term
    type: Type
    # The 32-bit multiplications that it was computed from.
    products: tuple["Product", ...] = ()
    # Where it, or what it was computed from, was cut from 64 bits to 32.
    narrowing: "Narrowing | None" = None
    # Whether it holds a 32-bit value that a cast made 64 bits wide.
    is_widened: bool = False


class Context(Struct, frozen=True, eq=False):
    """Where in a run something happens."""

    function: Function
    # The conditions that hold: of branches, loops, earlier exits, assertions and the launch.
    guards: tuple[Term, ...] = ()
    loops: tuple["Repeat", ...] = ()
    # The calls that lead here from the function that is run, outermost first.
    calls: tuple[Node, ...] = ()


class Event(Struct, eq=False):
    node: Node
    context: Context


class Access(Event, eq=False):
    mode: Mode
    space: Space
    base: Term
    # In bytes.
    offset: Term
    size: Term
    type: Type
    # The member of the element that is accessed, if only one is.
    field: str
    # What was read or written.
    value: Term
    # A CUB collective, in which all threads exchange values through the storage.
    is_collective: bool = False


class Subscript(Event, eq=False):
    """An index into an array of declared length."""

    base: Term
    index: Term
    length: Term
    is_outermost: bool


class Barrier(Event, eq=False):
    scope: Reach
    mask: Term | None = None


class Exit(Event, eq=False):
    kind: Literal["return", "break", "continue", "abort"]

    @property
    def ends_thread(self) -> bool:
        return self.kind == "return" and not self.context.calls


class Branch(Event, eq=False):
    condition: Term
    then: list[Event]
    otherwise: list[Event]


class Repeat(Event, eq=False):
    # Counts the trips from 0.
    counter: Term
    condition: Term
    body: list[Event]
    # The first value and the step of each variable that moves by the same amount on every trip.
    strides: dict[Variable, tuple[Value, Term]]

    @property
    def grid_axes(self) -> set[str]:
        """The axes along which the loop steps by the size of the grid."""
        steps = walk(*(step for _, step in self.strides.values()))
        return {axis_of(term)[0] for term in steps if term.op == "grid_size"}


class Scope(Event, eq=False):
    """An inlined call, which `return` leaves, or a `switch`, which `break` leaves."""

    left_by: Literal["return", "break"]
    body: list[Event]


class Product(Event, eq=False):
    left: Value
    right: Value
    term: Term
    size: int
    # Where the result, having been computed in 32 bits, is made 64 bits wide.
    widened_at: Node | None = None
    # The memory that the result is an offset into.
    offsets: Term | None = None
    is_divided: bool = False
    # Whether it is added to a product that has 64 bits.
    is_beside_wide: bool = False
    # Whether it is only the number of a row, which a 64-bit stride then multiplies.
    is_row: bool = False
    # Whether it was put in a 32-bit variable, and whether that then merely met a wider operand.
    is_kept: bool = False
    is_widened_by_chance: bool = False


class Narrowing(Event, eq=False):
    value: Value
    how: How
    # The memory that the result is an offset into.
    offsets: Term | None = None
    # Whether the result is compared with what it was cut from.
    is_checked: bool = False


class Division(Event, eq=False):
    dividend: Value
    divisor: Value


class Promotion(Event, eq=False):
    """Arithmetic on a float that a literal without `f` turns into arithmetic on doubles."""


class Reinterpretation(Event, eq=False):
    """A cast of a pointer to one of another element type."""

    source: Value
    target: Type


class TruthTest(Event, eq=False):
    """A sum or a product that is used as a condition, with no comparison."""

    term: Term


class Update(Event, eq=False):
    """A compound assignment to a variable."""

    variable: Variable
    amount: Term


class Invocation(Event, eq=False):
    """A call to a named function, inlined or not."""

    name: str
    arguments: list[Value]
    result: Term
    is_discarded: bool
    # Where the project declares it.
    function: Function | None
    template_values: tuple[Term, ...]


class KernelLaunch(Event, eq=False):
    kernel: Function | None
    name: str
    template_values: list[Value]
    # The grid, the block, and the shared bytes and the stream if given.
    configuration: list[Value]
    grid: Dim3
    block: Dim3
    arguments: list[Value]


class Declared(Event, eq=False):
    variable: Variable
    value: Value
    # For memory: the base of its addresses, and its size in bytes unless the launch sets that.
    base: Term | None = None
    size: Term | None = None


def nested(events: list[Event]) -> list[Event]:
    """The events of a flow, and those inside them, in order."""
    found = []
    for event in events:
        found.append(event)
        if isinstance(event, Branch):
            found += nested(event.then) + nested(event.otherwise)
        elif isinstance(event, Repeat | Scope):
            found += nested(event.body)
    return found


def region_of(base: Term) -> Term:
    """The variable or pointer that `base`, which may be a member of it, belongs to."""
    while base.op in ("member", "scalar"):
        base = base.args[0]
    return base


def space_of(base: Term) -> Space:
    op = region_of(base).op
    return "shared" if op in ("shared", "dynamic") else "local" if op == "local" else "global"
