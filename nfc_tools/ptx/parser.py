"""The PTX parser. `parse` splits a module, and `parse_body` reads one function's statements."""

import codecs
import math
import os
import re
from functools import lru_cache

from nfc_tools.ptx.syntax import (
    Address,
    Directive,
    Function,
    Instruction,
    Label,
    Location,
    Module,
    Operand,
    PtxError,
    Scope,
    Statement,
    Variable,
    bits_of,
)

_STRING = r'"(?:[^"\\\n]|\\.)*"'
_NAME = r"[A-Za-z_$%][\w$]*"
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*.*?\*/", re.DOTALL)
_SECTION = re.compile(r"^\s?\.section\s+\.(\w+)\s*\{([^}]*)\}", re.MULTILINE)
_TOP_LEVEL = re.compile(
    rf"""\s*(?:
      \.file\s+(?P<number>\d+)\s+(?P<path>{_STRING})[^\n]*
    | \.(?P<directive>version|target|address_size)\b(?P<arguments>[^\n]*)
    | (?P<linkage>(?:\.\w+\s+)*?)\.(?P<kind>entry|func)\b\s*(?:\.attribute\s*\(.*?\)\s+)?
      (?:\((?P<results>[^)]*)\))?\s*(?P<name>{_NAME})\s*(?:\((?P<parameters>[^)]*)\))?
      (?P<tuning>(?:\.pragma[^;]*;|[^{{;])*)(?P<end>[{{;])
    | (?P<other>\.[^;]*);
    | \Z)""",
    re.VERBOSE,
)
_STATEMENT = re.compile(
    rf"""\s*(?:
      (?P<brace>[{{}}])
    | \.loc\s+(?P<location>[^\n]*)
    | (?P<label>{_NAME})\s*:(?!:)
    | (?P<other>[^;]*);
    | \Z)""",
    re.VERBOSE,
)
_INSTRUCTION = re.compile(r"(?:@\s*(!?\s*[\w%$]+)\s+)?([a-z][\w.:]*)(.*)", re.DOTALL)
_OPERAND = re.compile(r"\[[^\]]*\]|\{[^}]*\}|\([^)]*\)|[^,]+")
_DECLARATION = re.compile(r"((?:\s*\.(?:align\s+\w+|\w+(?:\([^)]*\))?))+)(.*)", re.DOTALL)
_DECLARATOR = re.compile(rf"\s*({_NAME})\s*(?:<(\d+)>)?((?:\s*\[\s*\w*\s*\])*)\s*")
_ADDRESS = re.compile(r"([^+-]+)((?:[+-]+\w+)*)")
_BRACE = re.compile(r"[{}]")
_SPACES = ("reg", "param", "local", "shared", "global", "const", "tex")


def parse(text: str) -> Module:
    module = Module(sections=dict(_SECTION.findall(text)))
    text = _COMMENT.sub(r"\1", _SECTION.sub("", text))
    position = 0
    while position < len(text):
        found = _match(_TOP_LEVEL, text, position)
        position = found.end()
        if found["path"]:
            path = codecs.escape_decode(os.fsencode(found["path"][1:-1]))[0]
            module.files[int(found["number"])] = os.fsdecode(path)
        elif found["directive"]:
            module.directives.append(Directive(found["directive"], found["arguments"].strip()))
        elif found["kind"]:
            body = None
            if found["end"] == "{":
                position = _end_of_body(text, position)
                body = text[found.end() : position - 1]
            if body is not None or found["name"] not in module.functions:
                module.functions[found["name"]] = _function(found, body)
        elif found["other"]:
            for each in _declarations(found["other"]):
                if isinstance(each, Variable):
                    module.variables[each.name] = each
                else:
                    module.directives.append(each)
    if not any(directive.name == "version" for directive in module.directives):
        raise PtxError("this is not PTX: it has no .version")
    return module


def parse_body(function: Function) -> list[Statement]:
    text = function.body or ""
    statements: list[Statement] = []
    position = 0
    while position < len(text):
        found = _match(_STATEMENT, text, position)
        position = found.end()
        if other := found["other"]:
            statements += _declarations(other) if other[0] == "." else [_instruction(other)]
        elif found["location"]:
            statements.append(_location(found["location"]))
        elif found["label"]:
            statements.append(Label(found["label"]))
        elif found["brace"]:
            statements.append(Scope(found["brace"] == "{"))
    return statements


def integer(literal: str) -> int:
    """The value of an integer literal, in any of C's bases."""
    digits = literal.removesuffix("U")
    try:
        return int(digits, 8) if re.fullmatch(r"-?0\d+", digits) else int(digits, 0)
    except ValueError:
        raise PtxError(f"`{literal}` is not a PTX integer") from None


def _match(pattern: re.Pattern[str], text: str, position: int) -> re.Match[str]:
    found = pattern.match(text, position)
    if found is None:
        raise PtxError(f"cannot read the PTX at `{text[position : position + 80].strip()}`")
    return found


def _end_of_body(text: str, start: int) -> int:
    depth = 1
    for brace in _BRACE.finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return brace.end()
    raise PtxError("the PTX ends within a function")


def _function(found: re.Match[str], body: str | None) -> Function:
    tuning = re.findall(r"\.(\w+)([^.]*)", found["tuning"])
    return Function(
        name=found["name"],
        is_kernel=found["kind"] == "entry",
        parameters=_parameters(found["parameters"]),
        results=_parameters(found["results"]),
        linkage=tuple(re.findall(r"\w+", found["linkage"])),
        directives=tuple(Directive(name, arguments.strip()) for name, arguments in tuning),
        body=body,
    )


def _parameters(text: str | None) -> tuple[Variable, ...]:
    parts = filter(None, map(str.strip, (text or "").split(",")))
    return tuple(
        each for part in parts for each in _declarations(part) if isinstance(each, Variable)
    )


def _location(text: str) -> Location:
    file, line, column = map(int, re.findall(r"\d+", text)[:3])
    caller = re.search(r"inlined_at\s+(\d+)\s+(\d+)\s+(\d+)", text)
    inlined_at = (int(caller[1]), int(caller[2]), int(caller[3])) if caller else None
    return Location(file, line, column, inlined_at)


@lru_cache(4096)
def _declarations(text: str) -> tuple[Variable | Directive, ...]:
    found = _match(_DECLARATION, text, 0)
    words = re.findall(r"\.(align\s+\w+|\w+(?:\([^)]*\))?)", found[1])
    space = next((word for word in words if word in _SPACES), None)
    kind = next((word for word in words if bits_of(word)), None)
    if space is None or kind is None:
        return (Directive(words[0], text[len(words[0]) + 1 :].strip()),)
    words.remove(space)
    words.remove(kind)
    # After `.ptr`, an alignment is that of the memory pointed to.
    own = words[: words.index("ptr")] if "ptr" in words else words
    aligns = [word for word in own if word.startswith("align")]
    lanes = math.prod(int(word[1:]) for word in words if word in ("v2", "v4"))
    names, _, values = found[2].partition("=")
    initializer = tuple(re.findall(r"[^\s,{}]+", values))
    variables = []
    for declarator in names.split(","):
        parts = _DECLARATOR.fullmatch(declarator)
        if parts is None:
            raise PtxError(f"cannot read the PTX declaration `{text[:80]}`")
        extents = [integer(each or "0") for each in re.findall(r"\[\s*(\w*)", parts[3])]
        variables.append(
            Variable(
                name=parts[1],
                space=space,
                type=kind,
                count=lanes * math.prod(extents) or len(initializer),
                is_array=bool(extents),
                align=integer(aligns[0].split()[1]) if aligns else 0,
                numbered=int(parts[2] or 0),
                initializer=initializer,
                qualifiers=tuple(word for word in words if word not in aligns),
            )
        )
    return tuple(variables)


def _instruction(text: str) -> Instruction:
    guard, name, rest = _match(_INSTRUCTION, text, 0).groups()
    opcode, *modifiers = name.split(".")
    operands = tuple(map(_operand, _OPERAND.findall("".join(rest.split()))))
    return Instruction(opcode, tuple(modifiers), operands, (guard or "").replace(" ", ""))


def _operand(text: str) -> Operand:
    inner = text[1:-1]
    if text[0] == "{" or (text[0] == "(" and text[-1] == ")"):
        return tuple(inner.split(",")) if inner else ()
    # The brackets of a texture or tensor operand hold a list, which stays text.
    if text[0] != "[" or "," in text:
        return text
    base, terms = _match(_ADDRESS, inner, 0).groups()
    offsets = re.findall(r"([+-]+)(\w+)", terms)
    return Address(base, sum(integer(term) * (-1) ** signs.count("-") for signs, term in offsets))
