"""LLVM: from its language to object code, and from object code into this process."""

import ctypes
from enum import IntEnum
from functools import cache
from importlib import import_module
from typing import Any

import llvmlite
import llvmlite.binding as llvm
from msgspec import Struct

from nfc_tools.executor.dialect.compiler import Compiled, compile_native, symbol
from nfc_tools.executor.dialect.marks import NATIVES
from nfc_tools.project.cache import Cache, code_digest, digest

_NATIVE_MODULES = ("bitfields", "copies", "numbers", "scheduler", "transfers")
# Those that Python calls, or hands to the scheduler.
_EXPORTS = ("launch", "resume", "record_span", "coverage_of")


class Effort(IntEnum):
    """Most launches in tests are over before an optimiser would be."""

    QUICK = 0
    FULL = 2


class Support(Struct):
    """The native functions, compiled."""

    functions: dict[str, Compiled]
    code: bytes


@cache
def identity() -> str:
    """All that object code depends on, apart from the PTX."""
    processor = (llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())
    return digest(code_digest("executor", "ptx"), llvmlite.__version__, processor)


@cache
def _target(effort: Effort) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=llvm.get_host_cpu_name(),
        features=llvm.get_host_cpu_features().flatten(),
        opt=int(effort),
        reloc="pic",
        codemodel="small",
    )


def compile_module(text: str, effort: Effort, *, vectorize: bool = False) -> bytes:
    target = _target(effort)
    module = llvm.parse_assembly(text, llvm.create_context())
    module.triple, module.data_layout = target.triple, str(target.target_data)
    module.verify()
    if effort is Effort.FULL:
        tuning = llvm.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_vectorization = tuning.loop_unrolling = vectorize
        builder = llvm.create_pass_builder(target, tuning)
        builder.getModulePassManager().run(module, builder)
    # Among checks, strength reduction makes more loop counters than there are registers.
    llvm.set_option("nfc", f"-disable-lsr={not vectorize}")
    code: bytes = target.emit_object(module)
    return code


def support(store: Cache) -> Support:
    key = digest("support", identity())
    if found := store.get(key, Support):
        return found
    for name in _NATIVE_MODULES:
        import_module(f"nfc_tools.executor.device.{name}")
    functions = {name: compile_native(native) for name, native in NATIVES.items()}
    text = "\n".join(f"define {function.definition}" for function in functions.values())
    made = Support(functions, compile_module(text, Effort.FULL))
    store.put(key, made)
    return made


class Linker:
    """Loads object code. A symbol that is missing raises here, and never crashes a kernel."""

    def __init__(self, store: Cache) -> None:
        self.support = support(store)
        # LLVM turns some operations into calls of the C library's.
        ctypes.CDLL("libm.so.6", ctypes.RTLD_GLOBAL)
        self._engine = llvm.create_lljit_compiler(_target(Effort.FULL), use_jit_link=True)
        self._loaded: list[Any] = []
        self._natives = self._link(self.support.code, [*map(symbol, _EXPORTS)], "")

    def native(self, name: str) -> int:
        return int(self._natives[symbol(name)])

    def load(self, code: bytes, name: str) -> int:
        return int(self._link(code, [name], "library0")[name])

    def _link(self, code: bytes, exports: list[str], needs: str) -> Any:
        library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        if needs:
            library.add_jit_library(needs)
        for name in exports:
            library.export_symbol(name)
        self._loaded.append(library.link(self._engine, f"library{len(self._loaded)}"))
        return self._loaded[-1]
