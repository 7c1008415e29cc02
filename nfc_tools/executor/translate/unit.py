"""What all the functions of one kernel share while it is translated, and what comes of it."""

import re
import zlib
from functools import cache, cached_property

from msgspec import Struct

from nfc_tools.executor.device.state import (
    DYNAMIC_SHARED_OFFSET,
    SHARED_BIAS,
    SHARED_BITS,
    SHARED_VARIABLES,
)
from nfc_tools.executor.dialect.compiler import Compiled
from nfc_tools.executor.translate.analysis import Analysis, closure
from nfc_tools.executor.translate.ir import Unsupported, Value
from nfc_tools.executor.translate.sites import Site, Sites
from nfc_tools.ptx.debug import Local, locals_by_frame
from nfc_tools.ptx.syntax import Function, Module, Variable

# What the driver sets aside in each block, where cooperative groups keep their large tiles.
RESERVED_SHARED = Variable("reserved", "shared", "b8", 1024)
# A file and a line.
LOCATION = re.compile(r"\.loc\s+(\d+)\s+([1-9]\d*)")
_TAKEN_ADDRESS = re.compile(r"\bmov\.\w+\s+[%\w]+,\s*([A-Za-z_$][\w$]*)\s*;")


class Mode(Struct, frozen=True):
    is_checked: bool = True
    counts_lines: bool = False


class Named(Struct, array_like=True):
    """A shared or local variable. Dynamic shared memory has size 0."""

    name: str
    size: int
    offset: int = 0


class Facts(Struct):
    """All that is needed to run a kernel's code, and to explain what it reports."""

    sites: list[Site] = []
    # The module's variables whose addresses the code expects, in order.
    symbols: list[str] = []
    shared: list[Named] = []
    static_shared: int = 0
    # For a local, the offset is the distance to its validity.
    locals: list[Named] = []
    # Reasons for a refusal, and names of functions that Python carries out.
    texts: list[str] = []
    # The file and line of each byte of coverage.
    lines: list[tuple[int, int]] = []
    # Whether the kernel itself is a library's, such as one of Thrust's.
    is_library: bool = False
    frame_size: int = 0
    is_recursive: bool = False
    # Whether a thread can wait for others, and whether results can depend on the order of blocks.
    waits: bool = False
    is_order_sensitive: bool = False
    runs_blocks: bool = False
    # Whether it has a fence or an atomic of system scope, by which it can work with the host.
    addresses_host: bool = False
    # How many barriers and shuffles the lockstep scheduler is to deal with.
    stretches: int = 0
    instructions: int = 0
    # A guess at the registers that it needs: the words that its functions keep at once.
    live_words: int = 0


class Source:
    """A module, with what is worth working out just once for all of its kernels."""

    def __init__(self, module: Module, user_files: frozenset[int], parts: list[Module]) -> None:
        """`parts` are the modules that it was linked from, which keep the debug sections."""
        self.parts = parts
        self.module = module
        self.user_files = user_files
        self.analyses: dict[object, Analysis] = {}

    def is_users(self, function: Function) -> bool:
        first = LOCATION.search(function.body or "")
        return first is None or int(first[1]) in self.user_files

    @cached_property
    def locals(self) -> dict[str, list[Local]]:
        return {name: each for part in self.parts for name, each in locals_by_frame(part).items()}

    @cached_property
    def pointed_to(self) -> list[Function]:
        """The functions that an indirect call can reach."""
        functions = self.module.functions
        names = [name for each in self.module.variables.values() for name in each.initializer]
        for function in functions.values():
            names += _TAKEN_ADDRESS.findall(function.body or "")
        found = (functions[name] for name in dict.fromkeys(names) if name in functions)
        return [each for each in found if each.body is not None and not each.is_kernel]


def function_address(name: str) -> int:
    """What stands for a function in a pointer: the same in every kernel, and no real address."""
    return 1 << 60 | zlib.crc32(name.encode()) << 8


def index_in(listed: list[str], text: str) -> int:
    if text not in listed:
        listed.append(text)
    return listed.index(text)


class Unit:
    def __init__(
        self, source: Source, kernel: Function, mode: Mode, natives: dict[str, Compiled]
    ) -> None:
        self.source = source
        self.kernel = kernel
        self.mode = mode
        self.natives = natives
        self.used_natives: dict[str, None] = {}
        self.sites = Sites()
        self.facts = Facts(sites=self.sites.all, is_library=not source.is_users(kernel))
        # Names in the order of first call, which numbers them; the kernel is first.
        self.functions = [kernel.name]
        self.calls: dict[int, set[int]] = {}
        self.definitions: list[str] = []
        self.specialises = False
        self.accesses = 0
        # For a checked kernel, whether its threads must give way when they poll.
        self.may_spin = False
        self.live_words: dict[int, int] = {}
        self.specialisations: dict[str, tuple[str, int]] = {}
        self.has_locals = False
        self.tries_stretches = False
        # Where each stretch after the first starts, by its number.
        self.resumptions: dict[int, int] = {}
        # Whether a thread uses its own record, so that a row of threads cannot share one.
        self.needs_own_thread = False
        self._tables: dict[bytes, Value] = {}
        self._lines: dict[tuple[int, int], int] = {}

    def shared_address(self, variable: Variable) -> int:
        number, offset = self._shared_variable(variable)
        return number + 1 << SHARED_BITS | SHARED_BIAS if self.mode.is_checked else offset

    def _shared_variable(self, variable: Variable) -> tuple[int, int]:
        """Its number and offset. All dynamic arrays are one, which lies after the others."""
        shared = self.facts.shared
        for number, known in enumerate(shared):
            if known.name == variable.name or known.size == variable.size == 0:
                return number, known.offset
        if len(shared) == SHARED_VARIABLES - 1:
            raise Unsupported(f"more than {len(shared)} shared variables in one kernel")
        if variable is not RESERVED_SHARED:
            align = variable.align or variable.size // max(variable.count, 1) or 1
            self.facts.static_shared = -(-self.facts.static_shared // align) * align + variable.size
        end = max((each.offset + each.size for each in shared if each.size), default=0)
        offset = (end + 15) // 16 * 16 if variable.size else DYNAMIC_SHARED_OFFSET
        shared.append(Named(variable.name, variable.size, offset))
        return len(shared) - 1, offset

    def specialised(self, function: object, how: int) -> str:
        name = getattr(function, "__name__", "")
        self.specialisations[f"{name}.{how}"] = name, how
        return f"{name}.{how}"

    def reaches(self, caller: int, callee: int) -> bool:
        return callee in closure([caller], self.calls)

    def deepest_live_words(self) -> int:
        """Along the heaviest chain of calls. Recursion is cut short."""

        @cache
        def below(number: int) -> int:
            started.add(number)
            callees = self.calls.get(number, set()) - started
            words = self.live_words[number] + max(map(below, callees), default=0)
            started.remove(number)
            return words

        started: set[int] = set()
        return below(0)

    def line_number(self, file: int, line: int) -> int:
        if (file, line) not in self._lines:
            self._lines[file, line] = len(self.facts.lines)
            self.facts.lines.append((file, line))
        return self._lines[file, line]

    def table(self, content: bytes) -> Value:
        """The address of constant data."""
        if content not in self._tables:
            name = f"@table{len(self._tables)}"
            text = "".join(f"\\{byte:02x}" for byte in content)
            self.definitions.append(
                f'{name} = private constant [{len(content)} x i8] c"{text}", align 8'
            )
            self._tables[content] = Value("i64", f"ptrtoint (ptr {name} to i64)")
        return self._tables[content]
