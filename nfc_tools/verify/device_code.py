"""A PTX module as a `Program`, with registers, labels and local names numbered by first use."""

import re
from collections import defaultdict

from nfc_tools.ptx import parser
from nfc_tools.ptx.syntax import (
    Address,
    Directive,
    Function,
    Instruction,
    Label,
    Location,
    Module,
    Operand,
    Scope,
    Variable,
)
from nfc_tools.verify.program import HOLE, Program, Unit, without_hashes

_NAME = re.compile(r"(?<![\w$.])[A-Za-z_$%][\w$]*")
_NAMELESS = re.compile(r"\$|_ZZ|_ZGVZ|__unnamed|__const|__T\d|__cuda_local")
_PRINTABLE = frozenset(map(str, (ord("\n"), *range(32, 127))))
_NUMBERED = re.compile(r"(.*?)(\d+)")


def device_program(ptx: str) -> Program:
    module = parser.parse(without_hashes(ptx))
    symbols = {*module.functions, *module.variables}
    lines: dict[str, set[int]] = defaultdict(set)
    header = [f".{each.name} {each.arguments}" for each in module.directives]
    units = {".module": _linked(header, symbols, Unit([], [], is_root=True))}
    for name, variable in module.variables.items():
        is_nameless = bool(_NAMELESS.match(name)) or variable.space == "shared"
        # Library headers hold many empty objects, which no other file can name.
        is_empty = "_INTERNAL_1" in name and variable.size == 1 and not variable.initializer
        unit = Unit(
            [], [], not (is_nameless or is_empty), is_nameless, is_literal=name.startswith("$str")
        )
        # All unsized shared arrays are one piece of memory, whatever their names.
        unit.is_literal |= variable.space == "shared" and "extern" in variable.qualifiers
        unit.is_disposable = unit.is_literal or is_empty
        units[name] = _linked([_declaration(variable, "")], symbols, unit)
    for name, function in module.functions.items():
        is_root = function.is_kernel or function.body is None or "visible" in function.linkage
        text = _FunctionText(function, module, lines).lines
        units[name] = _linked(text, symbols, Unit([], [], is_root))
    target = next((each.arguments for each in module.directives if each.name == "target"), "device")
    return Program(target, units, {name: name for name in units}, lines)


def _linked(lines: list[str], symbols: set[str], unit: Unit) -> Unit:
    def link(match: re.Match[str]) -> str:
        if match[0] not in symbols:
            return match[0]
        unit.references.append(match[0])
        return HOLE

    for line in lines:
        # A function may be named as an instruction is.
        opcode, space, operands = line.partition("\t")
        unit.lines.append(
            f"{opcode} {_NAME.sub(link, operands)}" if space else _NAME.sub(link, line)
        )
    return unit


def _declaration(variable: Variable, name: str) -> str:
    words = [*variable.qualifiers, variable.space, f"align {variable.align}", variable.type]
    text = f"{' '.join(f'.{word}' for word in words)} {name}[{variable.count}]"
    values = variable.initializer
    if variable.type == "b8" and values and _PRINTABLE.issuperset(values):
        # As text, for those who read a diff. No symbol is looked for before a tab.
        return f"{text} = {bytes(map(int, values)).decode()!r}\t"
    return f"{text} = {{{', '.join(values)}}}" if values else text


class _FunctionText:
    def __init__(self, function: Function, module: Module, places: dict[str, set[int]]) -> None:
        statements = parser.parse_body(function)
        self._names: dict[str, str] = {}
        # From each local name, or each family such as `%r<5>`, to the start of its new name.
        self._kinds = {each.name: "$L" for each in statements if isinstance(each, Label)}
        self._families: dict[str, str] = {}
        signature = (*function.results, *function.parameters)
        for each in (*signature, *statements):
            if isinstance(each, Variable):
                kind = f"%{each.type}_" if each.space == "reg" else f"%{each.space}"
                (self._families if each.numbered else self._kinds)[each.name] = kind

        kind = "entry" if function.is_kernel else f"func ({len(function.results)} results)"
        self.lines = [" ".join(f".{word}" for word in (*function.linkage, kind))]
        self.lines += [_declaration(each, self._renamed(each.name)) for each in signature]
        self.lines += [f".{each.name} {each.arguments}" for each in function.directives]
        for each in statements:
            if isinstance(each, Location):
                for file, line, _ in filter(None, ((each.file, each.line, 0), each.inlined_at)):
                    places[module.files.get(file, "")].add(line)
            elif isinstance(each, Instruction):
                guard = f"@{self._renamed(each.guard)} " if each.guard else ""
                operands = self._renamed(", ".join(map(_operand, each.operands)))
                self.lines.append(f"{guard}{each.name}\t{operands}")
            elif isinstance(each, Label):
                self.lines.append(f"{self._renamed(each.name)}:")
            elif isinstance(each, Scope):
                self.lines.append("{" if each.opens else "}")
            elif isinstance(each, Directive):
                self.lines.append(f".{each.name} {self._renamed(each.arguments)}")
            elif not each.numbered:
                self.lines.append(_declaration(each, self._renamed(each.name)))

    def _renamed(self, text: str) -> str:
        return _NAME.sub(self._new_name, text)

    def _new_name(self, match: re.Match[str]) -> str:
        name = match[0]
        if name not in self._names:
            numbered = _NUMBERED.fullmatch(name)
            kind = self._kinds.get(name) or (numbered and self._families.get(numbered[1]))
            if not kind:
                return name
            self._names[name] = f"{kind}{len(self._names)}"
        return self._names[name]


def _operand(operand: Operand) -> str:
    if isinstance(operand, Address):
        return f"[{operand.base}{operand.offset:+}]" if operand.offset else f"[{operand.base}]"
    return operand if isinstance(operand, str) else f"{{{', '.join(operand)}}}"
