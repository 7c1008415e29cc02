"""What a kernel can be launched with."""

import math

from nfc_tools.executor import model
from nfc_tools.executor.messages import Shape
from nfc_tools.executor.runtime.channel import Channel
from nfc_tools.executor.runtime.modules import Kernel, Translator
from nfc_tools.executor.runtime.status import Status
from nfc_tools.toolchain.demangle import demangle

# How far an optimiser, which unrolls loops and loads early, may exceed the guess at registers.
_REGISTER_GROWTH = 1.5


class Limits:
    def __init__(self, translator: Translator, channel: Channel) -> None:
        self._translator, self._channel = translator, channel
        self._registers: dict[str, dict[str, int]] = {}

    def static_shared(self, kernel: Kernel) -> int:
        return self._translator.code_of(kernel).facts.static_shared

    def dynamic_shared(self, kernel: Kernel) -> int:
        if kernel.dynamic_shared_limit is None:
            return model.SHARED_BY_DEFAULT - self.static_shared(kernel)
        return kernel.dynamic_shared_limit

    def registers(self, kernel: Kernel, threads: int = model.THREADS_PER_BLOCK) -> int:
        """They are counted, which is slow, only if they could be too many for such a block."""
        facts = self._translator.code_of(kernel).facts
        guess = _REGISTER_GROWTH * facts.live_words
        if (
            _bound(kernel)
            or facts.is_library
            or threads <= model.threads_with(min(int(guess), model.MOST_REGISTERS))
        ):
            return model.USUAL_REGISTERS
        key = kernel.module.image.key
        if key not in self._registers:
            self._registers[key] = self._channel.count_registers(key)
        return self._registers[key].get(demangle(kernel.symbol), model.USUAL_REGISTERS)

    def threads(self, kernel: Kernel) -> int:
        room = model.threads_with(self.registers(kernel))
        return _bound(kernel) or min(room, model.THREADS_PER_BLOCK)

    def resident_blocks(self, kernel: Kernel, threads: int, dynamic: int) -> int:
        """On one multiprocessor."""
        if threads > (_bound(kernel) or threads) or dynamic > self.dynamic_shared(kernel):
            return 0
        shared, registers = self.static_shared(kernel) + dynamic, self.registers(kernel, threads)
        return model.resident_blocks(kernel.module.image.arch, threads, shared, registers)

    def problem(
        self, kernel: Kernel, shape: Shape, is_cooperative: bool
    ) -> tuple[Status, str] | None:
        """The error that such a launch gives, and what it was launched with."""
        limits = (
            ("grid", shape.grid, model.GRID_LIMITS),
            ("block", shape.block, model.BLOCK_LIMITS),
        )
        for name, extents, highest in limits:
            for axis, extent, limit in zip("xyz", extents, highest, strict=True):
                if not 1 <= extent <= limit:
                    what = f"{name}.{axis} = {extent:,}, which must be from 1 to {limit:,}"
                    return Status.INVALID_CONFIGURATION, what
        threads, blocks = math.prod(shape.block), math.prod(shape.grid)
        if threads > model.THREADS_PER_BLOCK:
            what = f"{threads:,} threads a block, where the most is {model.THREADS_PER_BLOCK:,}"
            return Status.INVALID_CONFIGURATION, what
        if threads > (bound := _bound(kernel) or threads):
            return Status.INVALID_VALUE, f"{threads:,} threads, past its __launch_bounds__({bound})"
        registers = self.registers(kernel, threads)
        if threads > (room := model.threads_with(registers)):
            what = f"{threads:,} threads of {registers} registers each, where {room:,} fit"
            return Status.OUT_OF_RESOURCES, f"{what}; __launch_bounds__({threads}) would cap them"
        if shape.shared > (limit := self.dynamic_shared(kernel)):
            what = f"{shape.shared:,} bytes of dynamic shared memory, where it may have {limit:,}"
            return Status.INVALID_VALUE, f"{what}; cudaFuncSetAttribute can allow more"
        room = model.MULTIPROCESSORS * self.resident_blocks(kernel, threads, shape.shared)
        if is_cooperative and blocks > room:
            return Status.COOPERATIVE_TOO_LARGE, f"{blocks:,} blocks together, where {room:,} fit"
        return None


def _bound(kernel: Kernel) -> int:
    """The threads that its `__launch_bounds__` allow, or 0 if it has none."""
    return math.prod(kernel.directive("maxntid") or kernel.directive("reqntid") or (0,))
