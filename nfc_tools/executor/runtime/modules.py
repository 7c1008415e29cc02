"""The device code of one source file: its variables, and its kernels, translated when launched."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from nfc_tools.executor import machine
from nfc_tools.executor.machine import Effort, Linker
from nfc_tools.executor.messages import Image, Place
from nfc_tools.executor.runtime import system
from nfc_tools.executor.runtime.memory import Allocation, Kind, Memory
from nfc_tools.executor.translate.context import literal_bits, parameter_offsets
from nfc_tools.executor.translate.entries import ENTRY
from nfc_tools.executor.translate.kernel import Translation, translate
from nfc_tools.executor.translate.sites import Site, is_user_file
from nfc_tools.executor.translate.unit import LOCATION, Facts, Mode, Source, function_address
from nfc_tools.project.cache import Cache, digest
from nfc_tools.ptx.debug import parameter_names
from nfc_tools.ptx.linking import linked
from nfc_tools.ptx.syntax import Variable, bits_of
from nfc_tools.toolchain.demangle import demangle, kernel_name

_PTX_ENTRY = 1
# An address, or with a mask such as `0xFF00(...)` some bytes of one.
_ADDRESS = re.compile(r"(?:(0x\w+)\()?(?:generic\()?([A-Za-z_$][\w$]*)\)?(?:\+(-?\d+))?\)?")


def ptx_in(wrapper: int) -> bytes:
    """The text in an uncompressed fat binary, given the wrapper that nvcc registers."""
    header = system.word(wrapper + 8)
    header_size, size = system.get(header + 6, "=HQ")
    entry, end = header + header_size, header + header_size + size
    while entry < end:
        kind, _, entry_size, payload_size = system.get(entry, "=HHIQ")
        if kind == _PTX_ENTRY:
            return system.read(entry + entry_size, payload_size).rstrip(b"\0")
        entry += entry_size + payload_size
    return b""


def variable_name(symbol: str) -> str:
    return re.sub(r"^.*\)(?: const)?::|_INTERNAL_\w+::", "", demangle(symbol))


class Module:
    def __init__(self, text: bytes, image: Image, memory: Memory) -> None:
        self.image = image
        self._texts = [text]
        self._memory = memory
        self._variables: dict[str, Allocation] = {}

    def add(self, text: bytes) -> None:
        self._texts.append(text)
        vars(self).pop("source", None)

    @cached_property
    def key(self) -> str:
        return digest(*self._texts, sorted(self.source.user_files), machine.identity())

    @cached_property
    def source(self) -> Source:
        parsed, parts = linked([os.fsdecode(text) for text in self._texts])
        folders = self.image.library_folders
        users = (number for number, path in parsed.files.items() if is_user_file(path, folders))
        return Source(parsed, frozenset(users), parts)

    def path(self, file: int) -> str:
        return os.path.abspath(self.source.module.files.get(file, self.image.path))

    def place(self, site: Site) -> Place:
        return self.path(site.file), max(site.line, 1), max(site.column, 1)

    def by_file(self, lines: list[tuple[int, int]]) -> dict[str, list[int]]:
        grouped = defaultdict(list)
        for file, line in lines:
            if file in self.source.user_files:
                grouped[self.path(file)].append(line)
        return grouped

    def all_lines(self) -> list[tuple[int, int]]:
        bodies = (each.body or "" for each in self.source.module.functions.values())
        found = {pair for body in bodies for pair in LOCATION.findall(body)}
        return [(int(file), int(line)) for file, line in found]

    def variable(self, symbol: str, size: int = 0) -> Allocation:
        """`size` serves for one that the host names and the compiler found unused."""
        known = self._variables.get(symbol)
        if known is None or known.freed is not None:
            declared = self.source.module.variables.get(symbol)
            declared = declared or Variable(symbol, "global", "b8", size)
            kind: Kind = "constant" if declared.space == "const" else "variable"
            kind = "managed" if "attribute(.managed)" in declared.qualifiers else kind
            name = f"`{variable_name(symbol)}`"
            known = self._memory.allocate(kind, declared.size, name=name, is_set=True)
            self._variables[symbol] = known
            values = (self._initial(each, declared.type) for each in declared.initializer)
            system.write(known.region.data, b"".join(values))
        return known

    def _initial(self, text: str, ptx_type: str) -> bytes:
        bits = bits_of(ptx_type)
        if found := _ADDRESS.fullmatch(text):
            mask, name, offset = found.groups()
            is_function = name in self.source.module.functions
            value = function_address(name) if is_function else self.variable(name).base
            value += int(offset or 0)
            value >>= int(mask, 16).bit_length() - 8 if mask else 0
        else:
            value = literal_bits(text, ptx_type)
        return (value % (1 << bits)).to_bytes(bits // 8, "little")


@dataclass
class Code:
    facts: Facts
    entry: int
    effort: Effort


@dataclass
class Kernel:
    module: Module
    symbol: str
    # Set by cudaFuncSetAttribute.
    dynamic_shared_limit: int | None = None
    code: Code | None = None
    seconds_run: float = 0.0
    lines_run: set[int] = field(default_factory=set)

    @property
    def name(self) -> str:
        name = kernel_name(self.symbol)
        return name if len(name) <= 100 else f"{name.partition('<')[0]}<...>"

    @cached_property
    def parameters(self) -> tuple[list[tuple[int, int]], int]:
        """Each one's offset and size, and the size of them all."""
        function = self.module.source.module.functions[self.symbol]
        offsets, total = parameter_offsets(function)
        return [(offsets[each.name], each.size) for each in function.parameters], total

    @cached_property
    def parameter_labels(self) -> list[str]:
        found = (parameter_names(part, self.symbol) for part in self.module.source.parts)
        names, count = max(found, key=len), len(self.parameters[0])
        names = names if len(names) == count else [""] * count
        return [f"`{name}`" if name else f"argument {n}" for n, name in enumerate(names, 1)]

    def directive(self, name: str) -> tuple[int, ...]:
        directives = self.module.source.module.functions[self.symbol].directives
        found = next((each.arguments for each in directives if each.name == name), "")
        return tuple(map(int, re.findall(r"\d+", found)))


class Translator:
    def __init__(self, mode: Mode, cache: Cache) -> None:
        self._mode = mode
        self._cache = cache

    @cached_property
    def linker(self) -> Linker:
        return Linker(self._cache)

    def code_of(self, kernel: Kernel) -> Code:
        if kernel.code is None:
            is_ready = self._cache.get_bytes(self._key(kernel, Effort.FULL)) is not None
            effort = Effort.FULL if is_ready or not self._mode.is_checked else Effort.QUICK
            return self.prepare(kernel, effort)
        return kernel.code

    def prepare(self, kernel: Kernel, effort: Effort) -> Code:
        key = self._key(kernel, effort)
        translation = self._cache.get(key, Translation)
        if translation is None:
            natives = self.linker.support.functions
            translation = translate(
                kernel.module.source, kernel.symbol, self._mode, effort, natives
            )
            self._cache.put(key, translation)
        kernel.code = Code(translation.facts, self.linker.load(translation.code, ENTRY), effort)
        return kernel.code

    def _key(self, kernel: Kernel, effort: Effort) -> str:
        return digest("kernel", kernel.module.key, kernel.symbol, self._mode, effort)
