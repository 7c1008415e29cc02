"""From libclang's statements to the model's."""

import re
from collections.abc import Callable

from nfc_tools.source import limits
from nfc_tools.source.lowering import Lowering
from nfc_tools.source.model import (
    INT,
    UNKNOWN,
    Assembly,
    Assign,
    Binary,
    Block,
    Expression,
    If,
    Index,
    Jump,
    Loop,
    Name,
    Node,
    Number,
    Opaque,
    Variable,
)
from nfc_tools.source.native import Cursor, Kind

# An arm of a `switch` is followed through this many others that it runs on into.
_MAX_RUNNING_ARMS = 8
_ASSEMBLY_OUTPUT = re.compile(r'"[=+]&?\w"\s*\(')


class StatementLowering(Lowering):
    def statement(self, cursor: Cursor) -> Node:
        if lower := _LOWERINGS.get(cursor.kind):
            return lower(self, cursor)
        return self.expression(cursor) if cursor.is_expression else self._block(cursor)

    def _block(self, cursor: Cursor) -> Node:
        if cursor.kind == Kind.COMPOUND:
            self.doubtful.append(cursor)
        return Block(cursor, self._statements(cursor.children))

    def _declaration(self, cursor: Cursor) -> Node:
        children = cursor.children
        if len(children) == 1 and children[0].kind in (Kind.VARIABLE, Kind.UNEXPOSED_DECLARATION):
            is_plain = children[0].kind == Kind.VARIABLE
            return self.declare(children[0]) if is_plain else self.decompose(children[0])
        return self._block(cursor)

    def _statements(self, cursors: list[Cursor]) -> list[Node]:
        return [
            self.statement(child)
            for child in cursors
            if child.kind == Kind.VARIABLE or Kind.UNEXPOSED <= child.kind <= Kind.LAST_STATEMENT
        ]

    def _after_declarations(self, cursor: Cursor) -> tuple[list[Node], list[Cursor]]:
        """Splits off what a statement such as `if (int n = f())` declares ahead of its test."""
        rest = list(cursor.children)
        declared = []
        while len(rest) > 2 and not rest[0].is_expression:
            declared.append(self.statement(rest.pop(0)))
        return declared, rest

    def _if(self, cursor: Cursor) -> Node:
        declared, rest = self._after_declarations(cursor)
        if len(rest) < 2:
            return self._block(cursor)
        branch = If(cursor, self.expression(rest[0]), *map(self.statement, rest[1:3]))
        return Block(cursor, [*declared, branch]) if declared else branch

    def _for(self, cursor: Cursor) -> Node:
        """libclang leaves out the empty parts of the header, so the others are told by form."""
        *header, body = cursor.children
        start = []
        if len(header) == 3 or (header and not header[0].is_expression):
            start = [self.statement(header.pop(0))]
        first_effect = len(self.effects)
        parts = [self.expression(part) for part in header if part.is_expression]
        if not start and parts and isinstance(parts[0], Assign) and not parts[0].operator:
            start, first_effect = [parts.pop(0)], first_effect + 1
        condition = parts.pop(0) if parts and not isinstance(parts[0], Assign) else None
        lowered = self.statement(body)
        loop = Loop(cursor, condition, lowered, parts[0] if parts else None, [])
        loop.effects = self.effects[first_effect:]
        return Block(cursor, [*start, loop])

    def _while(self, cursor: Cursor) -> Node:
        first_effect = len(self.effects)
        declared, (*test, body) = self._after_declarations(cursor)
        condition = self.expression(test[0]) if test else None
        loop = Loop(cursor, condition, self.statement(body), None, self.effects[first_effect:])
        return Block(cursor, [*declared, loop])

    def _do(self, cursor: Cursor) -> Node:
        first_effect = len(self.effects)
        body, condition = self.statement(cursor.children[0]), self.expression(cursor.children[-1])
        if isinstance(condition, Number) and not condition.value:
            return Block(cursor, [body], is_breakable=True)
        test = If(cursor, condition, Block(cursor, []), Jump(cursor, "break"))
        effects = self.effects[first_effect:]
        return Loop(cursor, None, Block(cursor, [body, test]), None, effects, condition)

    def _range_for(self, cursor: Cursor) -> Node:
        first_effect = len(self.effects)
        *header, body = cursor.children
        ranges = tuple(self.expression(part) for part in header if part.is_expression)
        items = [self.declare(part) for part in header if part.kind == Kind.VARIABLE]
        for item in items:
            item.initializer = Opaque(cursor, "", ranges)
        lowered = Block(cursor, [*items, self.statement(body)])
        loop = Loop(cursor, Opaque(cursor, "range"), lowered, None, self.effects[first_effect:])
        array = ranges[0] if len(ranges) == len(items) == 1 else None
        if not isinstance(array, Name) or len(array.variable.lengths) != 1:
            return loop
        counter = Variable(cursor, "", INT, "local", Number(cursor, 0, INT))
        position = Name(cursor, counter)
        items[0].initializer = Index(array.origin, array, position)
        loop.condition = Binary(cursor, "<", position, array.variable.lengths[0])
        loop.step = Assign(cursor, "+", position, Number(cursor, 1, INT))
        loop.effects.append(loop.step)
        return Block(cursor, [counter, loop])

    def _switch(self, cursor: Cursor) -> Node:
        """A chain of `if` statements, in which an arm runs on into the next unless it jumps."""
        declared, (*test, body) = self._after_declarations(cursor)
        chosen = Variable(cursor, "", UNKNOWN, "local", self.expression(test[0]) if test else None)
        self.doubtful += [body] * (body.kind == Kind.COMPOUND)
        arms: list[tuple[Expression | None, list[Node]]] = []
        running: list[list[Node]] = []
        for child in body.children:
            tests: list[Expression | None] = []
            while child.kind in (Kind.CASE, Kind.DEFAULT) and child.children:
                label = self.expression(child.children[0]) if child.kind == Kind.CASE else None
                tests.append(label and Binary(label.origin, "==", Name(cursor, chosen), label))
                child = child.children[-1]
            if tests:
                arms.append((_any_of(tests), []))
                running.append(arms[-1][1])
            if len(running) > _MAX_RUNNING_ARMS:
                running.pop(0).append(Jump(child, "abort"))
            statement = self.statement(child)
            for statements in running:
                statements.append(statement)
            running = [] if _ends_in_jump(statement) else running
        if len(arms) > limits.CHAIN:
            raise limits.TooDeep("the arms of a `switch`", limits.CHAIN)
        chain: Node | None = next((Block(cursor, arm) for test, arm in arms if not test), None)
        for matches, arm in reversed(arms):
            chain = If(matches.origin, matches, Block(cursor, arm), chain) if matches else chain
        return Block(cursor, [*declared, chosen, *filter(None, [chain])], is_breakable=True)

    def _return(self, cursor: Cursor) -> Node:
        self.results += bool(cursor.children)
        return Jump(cursor, "return", *self.operands(cursor)[:1])

    def _assembly(self, cursor: Cursor) -> Node:
        text, operands = self.text(cursor), self.operands(cursor)
        if not text.lstrip("_").startswith("asm"):
            text = ""
        outputs = len(_ASSEMBLY_OUTPUT.findall(text)) if text else len(operands)
        node = Assembly(cursor, text, operands[:outputs], operands[outputs:])
        self.effects.append(node)
        return node


def _any_of(tests: list[Expression | None]) -> Expression | None:
    """None stands for `default`, which takes in the labels beside it."""
    if len(tests) == 1:
        return tests[0]
    first, second = _any_of(tests[: len(tests) // 2]), _any_of(tests[len(tests) // 2 :])
    return first and second and Binary(first.origin, "||", first, second)


def _ends_in_jump(statement: Node) -> bool:
    if isinstance(statement, Block) and statement.statements and not statement.is_breakable:
        return _ends_in_jump(statement.statements[-1])
    return isinstance(statement, Jump)


_LOWERINGS: dict[int, Callable[[StatementLowering, Cursor], Node]] = {
    Kind.VARIABLE: lambda lowering, cursor: lowering.declare(cursor),
    Kind.DECLARATION: StatementLowering._declaration,
    Kind.IF: StatementLowering._if,
    Kind.FOR: StatementLowering._for,
    Kind.WHILE: StatementLowering._while,
    Kind.DO: StatementLowering._do,
    Kind.RANGE_FOR: StatementLowering._range_for,
    Kind.SWITCH: StatementLowering._switch,
    Kind.RETURN: StatementLowering._return,
    Kind.ASM: StatementLowering._assembly,
    Kind.TRY: lambda lowering, cursor: lowering.statement(cursor.children[0]),
    Kind.BREAK: lambda _, cursor: Jump(cursor, "break"),
    Kind.CONTINUE: lambda _, cursor: Jump(cursor, "continue"),
    # Where a `goto` leads is not followed, so nothing is concluded about the path after it.
    Kind.GOTO: lambda _, cursor: Jump(cursor, "abort"),
    Kind.THROW: lambda _, cursor: Jump(cursor, "abort"),
}
