"""The host compiler's assembly as a `Program`. Every line outside debug data lands in some unit."""

import codecs
import os
import re
from collections import defaultdict

from nfc_tools.verify.program import HOLE, Program, Unit, without_hashes

_LABEL = re.compile(r"([\w.$]+):(.*)")
_SYMBOL = re.compile(r"(?<![\w.%@])[A-Za-z_.][\w.$]*")
_FILE = re.compile(r'(\d+)\s+(?:"((?:[^"\\]|\\.)*)"\s+)?"((?:[^"\\]|\\.)*)"')
_CONSTANT = re.compile(r"\.L(C\d+|CPI\d+_\d+|\.str(\.\d+)?)")
_NAMELESS = re.compile(r"\.L|_ZZ|_ZGVZ|.*\.\d+(\.cold)?$")
_ORDINARY_SECTION = re.compile(r"\.(text|rodata|data|bss|tdata|tbss|gcc_except_table|nv_fatbin)\b")
# The device code in the fat binary is compared as PTX.
_IGNORED_SECTION = re.compile(r"\.(debug|note\.GNU-stack|nv_fatbin)|__nv_relfatbin|__nv_module_id")
_ALIGNMENTS = (".align", ".p2align", ".balign")
_STRINGS = (".string", ".ascii", ".asciz")
_EXPORTS = (".globl", ".global", ".weak")
_ATTRIBUTES = (*_EXPORTS, ".local", ".hidden", ".protected", ".internal", ".type")
_DEFINITIONS = (".comm", ".lcomm", ".set", ".equ", ".weakref")
_IGNORED = (".size", ".ident", ".addrsig", ".addrsig_sym")
_REGISTRATION = re.compile(
    r"_ZL24__sti____cudaRegisterAllv|_ZL31__nv_cudaEntityRegisterCallbackPPv"
)
_EXIT = re.compile(r"\w+ exit(@PLT)?")
_LONGEST_STAND_IN = 12


def host_program(assembly: str) -> Program:
    reader = _Reader()
    for line in without_hashes(assembly).split("\n"):
        reader.read(line.strip())
    return reader.program()


class _Reader:
    def __init__(self) -> None:
        self._section = self._previous = ".text"
        self._stack: list[str] = []
        self._section_kinds: dict[str, str] = {}
        # By section: the unit that it is adding to, and lines that may yet open the next one.
        self._current: dict[str, str] = {}
        self._held: dict[str, list[str]] = defaultdict(list)
        self._bodies: dict[str, list[str]] = defaultdict(list)
        self._attributes: dict[str, set[str]] = defaultdict(set)
        self._anonymous: set[str] = set()
        self._files: dict[str, str] = {}
        self._places: dict[str, set[tuple[str, int]]] = defaultdict(set)

    def read(self, line: str) -> None:
        if not line or line.startswith(("#", "//")):
            return
        word, *others = line.split(None, 1)
        rest = "".join(others)
        if word == ".loc":
            file, number = rest.split()[:2]
            owner = self._current.get(self._section, "")
            self._places[owner].add((self._files.get(file, ""), int(number)))
        elif word == ".file":
            if found := _FILE.match(rest):
                path = os.path.join(found[2] or "", found[3]).encode("latin-1")
                self._files[found[1]] = os.fsdecode(codecs.escape_decode(path)[0])
        elif self._switches_section(word, rest) or word in _IGNORED:
            return
        elif word in _ATTRIBUTES:
            name, _, value = rest.partition(",")
            self._attributes[name.strip()].add(f"{word} {value.strip()}".strip())
        elif word in _DEFINITIONS:
            name, _, value = rest.partition(",")
            self._bodies[name.strip()].append(f"{word} {value.strip()}")
        elif _IGNORED_SECTION.match(self._section):
            return
        elif label := _LABEL.fullmatch(line):
            self._label(label[1])
            self.read(label[2].strip())
        elif word in _ALIGNMENTS:
            self._held[self._section].append(f"{word} {rest}")
        else:
            self._body().append(f"{word} {rest}")

    def _switches_section(self, word: str, rest: str) -> bool:
        if word in (".section", ".pushsection"):
            self._stack += [self._section] * (word == ".pushsection")
            name, *flags = (part.strip() for part in rest.split(","))
            # The rest of an ordinary section's name only repeats that of its symbol.
            ordinary = _ORDINARY_SECTION.match(name)
            self._section_kinds.setdefault(
                name, " ".join([ordinary[0] if ordinary else name, *flags[:2]])
            )
        elif word in (".text", ".data", ".bss"):
            name = word
        elif word == ".previous":
            name = self._previous
        elif word == ".popsection" and self._stack:
            name = self._stack.pop()
        else:
            return False
        self._previous, self._section = self._section, name
        return True

    def _label(self, name: str) -> None:
        is_inner = (name.startswith(".L") and not _CONSTANT.fullmatch(name)) or name.isdigit()
        if is_inner or (name in self._bodies):
            self._held[self._section].append(f"{name}:")
        else:
            self._open(name)

    def _open(self, name: str) -> None:
        self._current[self._section] = name
        self._bodies[name].append(
            f".section {self._section_kinds.get(self._section, self._section)}"
        )

    def _body(self) -> list[str]:
        if self._section not in self._current:
            self._anonymous.add(self._section)
            self._open(self._section)
        body = self._bodies[self._current[self._section]]
        body += self._held.pop(self._section, ())
        return body

    def program(self) -> Program:
        for section in list(self._held):
            if section in self._current:
                self._bodies[self._current[section]] += self._held.pop(section)
        owners = {name: name for name in self._bodies}
        for name, body in self._bodies.items():
            owners.update(
                {line[:-1]: name for line in body if line[-1] == ":" and line[:2] == ".L"}
            )
        used = {
            symbol
            for body in self._bodies.values()
            for line in body
            if ".L" in line and line[-1] != ":"
            for symbol in _SYMBOL.findall(line)
        }
        units = {name: self._unit(name, owners, used) for name in self._bodies}
        for name, unit in units.items():
            # nvcc's own code registers each kernel and variable under its name, in an order that
            # cannot matter. Those names are compared in the PTX.
            if _REGISTRATION.fullmatch(name):
                unit.lines, unit.references = [], []
            # An empty object, of which library headers hold many.
            unit.is_disposable |= unit.lines[-1:] == [".zero 1"]
        # Undefined symbols that are weak or hidden, which changes how they link.
        foreign = sorted(
            f"{name} {sorted(each)}"
            for name, each in self._attributes.items()
            if name not in units and any(".weak" in one for one in each)
        )
        units[".undefined"], owners[".undefined"] = Unit(foreign, [], is_root=True), ".undefined"
        lines = defaultdict(set)
        for name, places in self._places.items():
            for file, line in () if _stands_in_for_device_code(self._bodies[name]) else places:
                lines[file].add(line)
        return Program("host", units, owners, lines)

    def _unit(self, name: str, owners: dict[str, str], used: set[str]) -> Unit:
        attributes = self._attributes.get(name, set())
        is_anonymous = name in self._anonymous
        is_nameless = is_anonymous or bool(_NAMELESS.match(name))
        # A static variable of an inline function is exported, under its local name.
        is_root = not is_nameless and not attributes.isdisjoint(_EXPORTS)
        is_root |= is_anonymous and not _ORDINARY_SECTION.match(name)
        is_root |= self._bodies[name][0].startswith(".comm") and ".local" not in attributes
        is_literal = bool(_CONSTANT.fullmatch(name))
        unit = Unit(
            sorted(attributes), [], is_root, is_nameless, is_literal, is_disposable=is_literal
        )

        def link(match: re.Match[str]) -> str:
            if match[0] not in owners:
                return match[0]
            unit.references.append(match[0])
            return HOLE

        for line in self._bodies[name]:
            word, _, operands = line.partition(" ")
            if line[-1] == ":" and line[:2] == ".L":
                if line[:-1] in used:
                    unit.lines.append(_SYMBOL.sub(link, line))
            elif word in _STRINGS or word == ".section":
                unit.lines.append(line)
            else:
                unit.lines.append(f"{word} {_SYMBOL.sub(link, operands)}")
        return unit


def _stands_in_for_device_code(body: list[str]) -> bool:
    """nvcc gives the host a function that only exits, on the lines of each `__device__` one."""
    instructions = [line for line in body if not line.startswith(".")]
    return len(instructions) <= _LONGEST_STAND_IN and any(map(_EXIT.fullmatch, instructions))
