"""A function's statements as basic blocks, with names made unique and guards made branches."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from nfc_tools.ptx.syntax import (
    Address,
    Directive,
    Instruction,
    Label,
    Location,
    Operand,
    Scope,
    Statement,
    Variable,
)

_NAME = re.compile(r"[\w$%]+")
_NUMBERED = re.compile(r"(.*?)(\d+)")
_ENDINGS = ("bra", "brx", "ret", "exit", "trap", "offer")


@dataclass
class Block:
    steps: list[Instruction | Location] = field(default_factory=list)
    # Indices of blocks: a branch's targets, and then the next block if control can fall through.
    successors: list[int] = field(default_factory=list)

    @property
    def instructions(self) -> list[Instruction]:
        return [step for step in self.steps if isinstance(step, Instruction)]

    @property
    def ending(self) -> Instruction | None:
        last = self.steps[-1] if self.steps else None
        return last if isinstance(last, Instruction) and last.opcode in _ENDINGS else None


class Flow:
    def __init__(self, statements: list[Statement]) -> None:
        self.variables: dict[str, Variable] = {}
        self.blocks = [Block()]
        self._labels: dict[str, int] = {}
        self._tables: dict[str, list[str]] = {}
        self._register_types: dict[str, str] = {}
        self._split(list(_unscoped(statements)))
        for index, block in enumerate(self.blocks):
            block.successors = self._successors(block, index)

    @property
    def instructions(self) -> list[Instruction]:
        return [each for block in self.blocks for each in block.instructions]

    def register_type(self, name: str) -> str:
        """The declared type, or "" if the name is no register."""
        if name not in self._register_types:
            declared = self.variables.get(name)
            if declared is None and (parts := _NUMBERED.fullmatch(name)):
                declared = self.variables.get(f"{parts[1]}<>")
                declared = declared if declared and int(parts[2]) < declared.numbered else None
            is_register = declared is not None and declared.space == "reg"
            self._register_types[name] = declared.type if declared and is_register else ""
        return self._register_types[name]

    def _split(self, statements: list[Statement]) -> None:
        statements = _without_idle_jumps(statements)
        label = ""
        for statement in statements:
            match statement:
                case Variable(name):
                    self.variables[f"{name}<>" if statement.numbered else name] = statement
                case Label(label):
                    self._start_block()
                    self._labels[label] = len(self.blocks) - 1
                case Directive("branchtargets", targets):
                    self._tables[label] = _NAME.findall(targets)
                case Location():
                    self.blocks[-1].steps.append(statement)
                case Instruction():
                    self._add(statement)

    def _start_block(self) -> None:
        if self.blocks[-1].steps or len(self.blocks) == 1:
            self.blocks.append(Block())

    def _add(self, instruction: Instruction) -> None:
        if instruction.guard and instruction.opcode != "bra":
            skip = f"skip#{len(self.blocks)}"
            opposite = f"!{instruction.guard}".removeprefix("!!")
            self._add(Instruction("bra", (), (skip,), opposite))
            self._add(replace(instruction, guard=""))
            self._start_block()
            self._labels[skip] = len(self.blocks) - 1
            return
        self.blocks[-1].steps.append(instruction)
        if instruction.opcode in _ENDINGS:
            self._start_block()

    def _successors(self, block: Block, index: int) -> list[int]:
        following = [index + 1] if index + 1 < len(self.blocks) else []
        match block.ending:
            case None | Instruction("offer"):
                return following
            case Instruction("bra", _, (str(target),), guard):
                return [self._labels[target], *(following if guard else ())]
            case Instruction("brx", _, (_, str(table))):
                return [self._labels[target] for target in self._tables[table]]
        return []


def _without_idle_jumps(statements: list[Statement]) -> list[Statement]:
    """Unoptimised PTX is full of jumps to the next line, and of labels that only debuggers use."""
    kept: list[Statement] = []
    for statement in statements:
        if isinstance(statement, Label):
            back = len(kept) - 1
            while back > 0 and isinstance(kept[back], Label | Location):
                back -= 1
            last = kept[back] if kept else None
            is_jump = isinstance(last, Instruction) and last.opcode == "bra" and not last.guard
            if isinstance(last, Instruction) and is_jump and last.operands == (statement.name,):
                del kept[back]
        kept.append(statement)
    targets: set[Operand] = set()
    for each in kept:
        if isinstance(each, Instruction) and each.opcode in ("bra", "brx"):
            targets.add(each.operands[-1])
        elif isinstance(each, Directive):
            targets.update(_NAME.findall(each.arguments))
    return [each for each in kept if not isinstance(each, Label) or each.name in targets]


def _unscoped(statements: list[Statement]) -> Iterator[Statement]:
    """What is declared within braces takes the position of its opening brace as a suffix."""
    declared: dict[int, list[str]] = {}
    opened: list[int] = []
    for position, statement in enumerate(statements):
        if isinstance(statement, Scope):
            opened = [*opened, position] if statement.opens else opened[:-1]
        elif opened and isinstance(statement, Label | Variable):
            declared.setdefault(opened[-1], []).extend(_names(statement))
    renamings: list[dict[str, str]] = [{}]
    for position, statement in enumerate(statements):
        names = renamings[-1]
        if isinstance(statement, Scope):
            fresh = {name: f"{name}${position}$" for name in declared.get(position, ())}
            renamings = [*renamings, names | fresh] if statement.opens else renamings[:-1]
        elif names and isinstance(statement, Instruction):
            operands = tuple(_renamed(operand, names) for operand in statement.operands)
            yield replace(statement, operands=operands, guard=_renamed_text(statement.guard, names))
        elif names and isinstance(statement, Variable):
            yield from (replace(statement, name=names[n], numbered=0) for n in _names(statement))
        elif names and isinstance(statement, Label):
            yield Label(names[statement.name])
        else:
            yield statement


def _names(declaration: Label | Variable) -> list[str]:
    if isinstance(declaration, Variable) and declaration.numbered:
        return [f"{declaration.name}{number}" for number in range(declaration.numbered)]
    return [declaration.name]


def _renamed(operand: Operand, names: dict[str, str]) -> Operand:
    if isinstance(operand, Address):
        return Address(names.get(operand.base, operand.base), operand.offset)
    if isinstance(operand, tuple):
        return tuple(names.get(each, each) for each in operand)
    return _renamed_text(operand, names)


def _renamed_text(text: str, names: dict[str, str]) -> str:
    if "!" in text or "|" in text:
        return _NAME.sub(lambda found: names.get(found[0], found[0]), text)
    return names.get(text, text)
