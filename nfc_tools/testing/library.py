"""Loading sources, and calling what is in them."""

import operator
import os
import re
import sys
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from nfc_tools.executor.building import Plan, Unit
from nfc_tools.executor.messages import Argument, Call, Image, Place, Shape
from nfc_tools.project.cache import code_digest, digest
from nfc_tools.project.files import SourceFile
from nfc_tools.project.sections.build import BuildOptions
from nfc_tools.project.selection import located
from nfc_tools.testing.arguments import Encoder, decode
from nfc_tools.testing.convention import codes_of
from nfc_tools.testing.failures import CudaError, KernelFault
from nfc_tools.testing.names import Names
from nfc_tools.testing.session import Session, session_for
from nfc_tools.testing.signatures import DebugInformation, Signature

PathLike = str | os.PathLike[str]
Extents = int | Sequence[int]
_MISUSES = {
    ("cudaErrorMissingConfiguration", False): "is a kernel; call its .launch(grid, block)",
    ("cudaErrorInvalidDeviceFunction", True): "is no kernel; call it without .launch",
}
_TORCH_TENSOR = re.compile(r"\bat::Tensor\b")
_EMPTY = Path(__file__).with_name("empty.cu")


def load(
    *sources: PathLike,
    code: str = "",
    instances: Sequence[str] = (),
    include: Sequence[PathLike] = (),
    define: Sequence[str] = (),
    flags: Sequence[str] = (),
) -> "Library":
    """Paths are relative to the calling file. Nothing is built until a function is called."""
    if any(isinstance(each, str) for each in (instances, include, define, flags)):
        raise TypeError("`instances`, `include`, `define` and `flags` each take a list")
    if not sources and not code:
        raise TypeError("load() needs a source or some code")
    caller = _callers_place()
    folder = Path(caller[0]).parent
    paths = [located(folder / source) for source in sources] or [_EMPTY]
    folders = [str(folder / each) for each in include] + [str(folder)] * bool(code)
    more = BuildOptions(include_dirs=tuple(folders), defines=tuple(define), nvcc_flags=tuple(flags))
    if not any(path.suffix.lower() in (".cu", ".cuh") for path in paths):
        more = replace(more, host_flags=tuple(flags))
    appended = _at_its_own_lines(code, caller) if code else ""
    return Library(folder, paths, more, appended + "".join(_instance(n, caller) for n in instances))


class Library:
    def __init__(self, folder: Path, paths: list[Path], more: BuildOptions, appended: str) -> None:
        self._folder, self._paths, self._more, self._appended = folder, paths, more, appended
        self._functions: dict[str, Function] = {}

    def __getitem__(self, name: str) -> "Function":
        return self._functions.setdefault(name, Function(name, partial(self._resolve, name)))

    def __getattr__(self, name: str) -> "Function":
        # pytest probes a module's objects for attributes of these kinds.
        if name.startswith(("_", "pytest")):
            raise AttributeError(name)
        return self[name]

    @cached_property
    def _built(self) -> "_Built | KernelFault":
        """A failure is kept too, so that each test does not wait for the compiler again."""
        try:
            return self._build("")
        except KernelFault as failure:
            return failure

    def _build(self, extra: str) -> "_Built":
        session = session_for(self._folder)
        units: list[Unit] = []
        for path in self._paths:
            if not path.is_file():
                raise FileNotFoundError(f"load() names {path}, which does not exist")
            known = session.project.classify(path)
            language = known.language if known and not known.is_header else "cuda"
            units.append(Unit(SourceFile(path, language), "" if units else self._appended + extra))
        has_device = any(unit.source.language == "cuda" for unit in units)
        return _Built(session, session.build(Plan(tuple(units), self._more)), has_device)

    def _resolve(self, name: str, place: Place) -> tuple["_Built", dict[int, str]]:
        __tracebackhide__ = True
        built = self._built
        if isinstance(built, KernelFault):
            raise KernelFault(built.findings)
        if found := built.names.find(name):
            return built, found
        # An instance that the source does not make, or an inline function that it does not use.
        try:
            wider = self._build(_instance(name, place))
        except KernelFault as failure:
            if "<" in name:
                raise
            hint = "".join(f"; did you mean `{each}`?" for each in built.names.similar(name))
            reason = hint or f": {failure.findings[0].message}"
            raise AttributeError(
                f"{self._paths[0].name} has no function `{name}`{reason}"
            ) from None
        fresh = wider.image.functions.keys() - built.image.functions.keys()
        # Default or computed template arguments make the instance's full name another.
        among = Names({symbol: wider.image.functions[symbol] for symbol in fresh})
        base = name.partition("<")[0]
        return wider, wider.names.find(name) or among.find(base) or wider.names.find(base)


class _Built:
    def __init__(self, session: Session, image: Image, has_device: bool) -> None:
        self.session, self.image, self.has_device = session, image, has_device
        self.names = Names(image.functions)
        self._signatures: dict[int, Signature | None] = {}

    @cached_property
    def _debug(self) -> DebugInformation:
        return DebugInformation(self.image.content)

    def signature(self, offset: int) -> Signature | None:
        if offset not in self._signatures:
            cache = self.session.project.cache
            key = digest("signature", code_digest("testing"), self.image.key, offset)
            found = cache.get(key, Signature)
            if found is None and (found := self._debug.signature(offset)):
                cache.put(key, found)
            self._signatures[offset] = found
        return self._signatures[offset]


class Function:
    """A name in a library, which may stand for several overloads or instances."""

    def __init__(
        self, name: str, resolve: Callable[[Place], tuple[_Built, dict[int, str]]]
    ) -> None:
        self._name, self._resolve = name, resolve
        self._found: tuple[_Built, dict[int, str]] | None = None

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        __tracebackhide__ = True
        return self._run(None, *arguments, **named)

    def launch(self, grid: Extents, block: Extents, shared: int = 0) -> Callable[..., None]:
        """As `<<<grid, block, shared>>>`: call the result with the kernel's arguments."""
        return partial(self._run, Shape(_extents(grid), _extents(block), operator.index(shared)))

    def _run(self, shape: Shape | None, /, *arguments: Any, **named: Any) -> Any:
        __tracebackhide__ = True
        place = _callers_place()
        self._found = self._found or self._resolve(place)
        built, candidates = self._found
        fitting, refusals = [], []
        for offset, name in candidates.items():
            encoder = Encoder(is_kernel=shape is not None, has_device=built.has_device)
            signature = built.signature(offset)
            try:
                if signature is None:
                    raise TypeError("it has no debug information")
                encoded = _encoded(encoder, signature, arguments, named)
            except TypeError as refusal:
                refusals.append(f"{name}: {refusal}")
            else:
                fitting.append((offset, name, signature, encoder, encoded))
        if len(fitting) != 1:
            several = ", ".join(each[1] for each in fitting)
            raise TypeError(
                f"the arguments fit several: {several}" if fitting else "\n".join(refusals)
            )
        offset, name, signature, encoder, encoded = fitting[0]
        buffers, result = encoder.buffers.gather(), signature.result
        encoded = [replace(e, references=encoder.buffers.resolved(e.references)) for e in encoded]
        is_error = result.name == "cudaError"
        call = Call(
            built.image.key, offset, encoded, buffers, codes_of(result), is_error, shape, place
        )
        returned = built.session.call(name, built.image, call)
        encoder.buffers.copy_back(returned.buffers)
        if misuse := _MISUSES.get((returned.error_name, shape is not None)):
            raise TypeError(f"{name} {misuse}")
        if returned.error_code:
            raise CudaError(name, returned.error_code, returned.error_name)
        return decode(result, returned.result)


def _encoded(
    encoder: Encoder, signature: Signature, arguments: Sequence[Any], named: dict[str, Any]
) -> list[Argument]:
    names = [parameter.name for parameter in signature.parameters]
    kinds = (signature.result, *(parameter.type for parameter in signature.parameters))
    if any(_TORCH_TENSOR.search(kind.name) for kind in kinds):
        raise TypeError("an at::Tensor needs torch's CUDA runtime; launch the kernel itself")
    if len(arguments) > len(names) or named.keys() != set(names[len(arguments) :]):
        given = len(arguments) + len(named)
        raise TypeError(f"it takes {len(names)} arguments ({', '.join(names)}), and got {given}")
    if not signature.result.is_trivial:
        raise TypeError(f"it returns a {signature.result.name}; call it from `code` instead")
    values = [*arguments, *(named[name] for name in names[len(arguments) :])]
    return [
        encoder.argument(parameter.name, parameter.type, value)
        for parameter, value in zip(signature.parameters, values, strict=True)
    ]


def _extents(given: Extents) -> tuple[int, int, int]:
    numbers = [operator.index(each) for each in (given if isinstance(given, Sequence) else [given])]
    if not 1 <= len(numbers) <= 3 or not all(0 <= each < 2**32 for each in numbers):
        raise TypeError(f"{given!r} is not a dim3")
    x, y, z = (*numbers, 1, 1)[:3]
    return x, y, z


def _callers_place() -> Place:
    frame = sys._getframe()
    while frame.f_back and frame.f_globals is globals():
        frame = frame.f_back
    return os.path.abspath(frame.f_code.co_filename), frame.f_lineno, 1


def _line_directive(path: str, line: int) -> str:
    quoted = re.sub(r'["\\]', r"\\\g<0>", path)
    return f'\n#line {line} "{quoted}"\n'


def _at_its_own_lines(code: str, caller: Place) -> str:
    """So that a finding in inline code points into the test file."""
    path, line, _ = caller
    text = Path(path).read_text(errors="replace") if os.path.isfile(path) else ""
    start = text.find(code)
    return _line_directive(path, text.count("\n", 0, start) + 1 if start >= 0 else line) + code


def _instance(name: str, place: Place) -> str:
    return f"{_line_directive(*place[:2])}auto* nfc_instance_{digest(name)} = &{name};"
