"""What nfc and the child process that runs users' code say to each other."""

from typing import Literal

from msgspec import Struct

from nfc_tools.project.cache import Cache
from nfc_tools.report.finding import Finding

DEFAULT_STEP_LIMIT = 500_000_000
_PAIRED_RULES = ("data-race", "same-value-store")
Place = tuple[str, int, int]


class Options(Struct, frozen=True):
    # That of the GPU which runs the kernels, or 0 if the executor does.
    gpu_arch: int = 0
    is_checked: bool = True
    counts_lines: bool = False
    step_limit: int = DEFAULT_STEP_LIMIT
    max_launches: int | None = None
    jobs: int = 1

    @property
    def on_gpu(self) -> bool:
        return self.gpu_arch > 0


class Start(Struct):
    """The first message."""

    options: Options
    cache: Cache
    # Where the child keeps the libraries that it is sent.
    folder: str


class Toolkit(Struct, frozen=True):
    """What the stand-in must know of the toolkit that a library was built with."""

    version: int = 0
    # The path of the real libcudart.
    runtime: str = ""
    # The offset and size of each field of cudaDeviceProp, and under "" those of the whole.
    property_fields: dict[str, tuple[int, int]] = {}


class Image(Struct, frozen=True):
    """Users' sources, linked into one shared library."""

    key: str
    content: bytes
    # Each function's offset, by symbol.
    functions: dict[str, int]
    # The first source, for a fault that has no place of its own.
    path: str
    arch: int
    library_folders: tuple[str, ...]
    toolkit: Toolkit


class Reference(Struct, frozen=True):
    """At `offset` in some bytes there is to be the address of `buffer`, plus `distance`."""

    offset: int
    buffer: int
    distance: int


class Buffer(Struct):
    name: str
    content: bytes
    on_host: bool
    # The address modulo 16.
    misalignment: int = 0
    is_returned: bool = False
    references: list[Reference] = []


class Argument(Struct):
    content: bytes
    # How the calling convention sees it: `struct` codes, one for a scalar and none if it is empty.
    codes: str
    references: list[Reference] = []


class Shape(Struct, frozen=True):
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    shared: int = 0


class Prepare(Struct):
    """Kernels will come. The child gets ready for them while nvcc is still at work."""


class Load(Struct):
    image: Image


class Call(Struct):
    """Call a function or, given a shape, launch a kernel. The answer is `Returned`."""

    key: str
    offset: int
    arguments: list[Argument]
    buffers: list[Buffer]
    result_codes: str
    returns_error: bool
    shape: Shape | None
    # The caller's own place in Python.
    place: Place


class RunMain(Struct):
    """The answer is the exit of the process."""

    key: str
    arguments: list[str]


class Returned(Struct):
    result: bytes
    buffers: list[bytes | None]
    error_code: int = 0
    error_name: str = ""


class Ending(Struct):
    """The child is about to exit, for a reason that is not the program's own."""

    cause: Literal["refused", "fault", "limit"]
    message: str = ""
    path: str = ""


class Lines(Struct):
    """Lines of device code, by file, that exist or that have just run."""

    lines: dict[str, list[int]]
    have_run: bool


class Launched(Struct):
    pass


class AssertionSeen(Struct):
    """The program has asked for the text of cudaErrorAssert, so it knows of the failure."""


class CountRegisters(Struct):
    """The child waits for the answer, `Registers`."""

    key: str


class Registers(Struct):
    """What each kernel of a library takes in an optimised build, by its signature."""

    counts: dict[str, int]


Request = Start | Prepare | Load | Call | RunMain | Registers
Notice = Finding | Returned | Ending | Lines | Launched | AssertionSeen | CountRegisters


def identity(finding: Finding) -> object:
    """Equal for findings that are one fault: a race has a pair of lines, and any other has one."""
    others = finding.notes[:1] if finding.rule in _PAIRED_RULES else ()
    lines = {(finding.path, finding.line), *((note.path, note.line) for note in others)}
    return finding.rule, finding.severity, frozenset(lines)
