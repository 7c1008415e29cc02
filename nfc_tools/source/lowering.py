"""What the three parts of the lowering from cursors to the model ask of each other."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from nfc_tools.source.model import Definition, Expression, Function, Node, Variable
from nfc_tools.source.native import Cursor
from nfc_tools.source.types import Types


class Lowering(ABC):
    code: Mapping[str, bytes]
    types: Types
    # Every node so far that may change a variable, in order. Loops and functions keep a slice.
    effects: list[Node]
    # The latest local variable of each name whose declaration clang rejected. Most are `auto`.
    rejected: dict[str, Variable]
    # The blocks and the rejected variables so far, which is where clang may have dropped code.
    doubtful: list[Cursor]
    # How many `return` statements with a value there were so far.
    results = 0

    @abstractmethod
    def expression(self, cursor: Cursor) -> Expression: ...

    @abstractmethod
    def statement(self, cursor: Cursor) -> Node: ...

    @abstractmethod
    def declare(self, cursor: Cursor, *, is_local: bool = True) -> Variable: ...

    @abstractmethod
    def decompose(self, cursor: Cursor) -> Node: ...

    @abstractmethod
    def define(self, cursor: Cursor) -> Definition: ...

    @abstractmethod
    def variable(self, cursor: Cursor) -> Variable | None: ...

    @abstractmethod
    def function(self, cursor: Cursor) -> Function: ...

    @abstractmethod
    def methods_named(self, name: str) -> tuple[Function, ...]: ...

    def operands(self, cursor: Cursor) -> tuple[Expression, ...]:
        return tuple([self.expression(child) for child in cursor.children if child.is_expression])

    def text(self, cursor: Cursor) -> str:
        span = cursor.span()
        return self.code.get(span.path, b"")[span.start : span.end].decode("latin-1")
