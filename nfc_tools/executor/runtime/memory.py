"""Device memory.

Each buffer has a range of addresses to itself, far from any other and not used again for a long
time. In a checked run, host code cannot touch that range unless a GPU would let it.
"""

import ctypes
from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import Literal

from nfc_tools.executor import model
from nfc_tools.executor.device.state import GLOBAL_SLOTS, GRANULE_BITS, GRANULES, Region
from nfc_tools.executor.dialect.records import Array, size_of
from nfc_tools.executor.runtime import system
from nfc_tools.executor.runtime.traces import Trace

Kind = Literal["device", "managed", "pinned", "registered", "variable", "constant"]
_HOST_VISIBLE = ("managed", "pinned", "registered")
# Below this, a mapping of its own would waste more than it saves.
_SMALL = 64 << 10
_SHIFT_STEP, _MOST_SHIFT = 37 << 16, 8 << 20


@dataclass(eq=False)
class Allocation:
    kind: Kind
    base: int
    size: int
    # Such as "argument `x`". Empty for what the program allocated.
    name: str
    region: Region
    granules: range = range(0)
    made: Trace = ()
    freed: Trace | None = None
    # What holds its bytes: buffers of Python's, and mappings as an address and a size.
    buffers: list[object] = field(default_factory=list)
    mappings: list[tuple[int, int]] = field(default_factory=list)

    def holds(self, address: int, size: int) -> bool:
        return self.freed is None and self.base <= address <= self.base + self.size - size

    @property
    def can_be_guarded(self) -> bool:
        """Whether the host can touch it, and its pages hold nothing else."""
        return self.kind in ("managed", "pinned") and self.freed is None


class Memory:
    def __init__(self, is_checked: bool) -> None:
        self._is_checked = is_checked
        start = system.reserve(GRANULES + 1 << GRANULE_BITS, is_usable=False)
        self.arena = (start >> GRANULE_BITS) + 1 << GRANULE_BITS
        self.granules = system.reserve(4 * GRANULES)
        self.regions = Array(system.reserve(GRANULES * size_of(Region)), Region)
        self.registered: list[Allocation] = []
        self.floor_at = system.reserve(8)
        self.used = 0
        self._table = (ctypes.c_uint32 * GRANULES).from_address(self.granules)
        self._numbered: dict[int, Allocation] = {}
        self._next_granule = 0
        self._retired: dict[int, deque[int]] = defaultdict(deque)

    def allocate(
        self, kind: Kind, size: int, *, name: str = "", lead: int = 0, is_set: bool = False
    ) -> Allocation:
        """`lead` misaligns it. Unless `is_set`, its bytes are undefined. May raise MemoryError."""
        if size > model.MEMORY - self.used:
            raise MemoryError
        # The room on each side is at least the buffer's own size.
        span = (_MOST_SHIFT + lead + size >> GRANULE_BITS) + 1
        number, granules = self._take_granules(3 * span)
        # Shifted, so that an index that is out by a power of two does not hit another buffer.
        shift = number * _SHIFT_STEP % _MOST_SHIFT
        start = self.arena + (granules[span] << GRANULE_BITS) + shift
        made = Allocation(kind, start + lead, size, name, self.regions[number], granules)
        self._numbered[number] = made
        self._table[granules.start : granules.stop] = [number] * len(granules)
        if kind in _HOST_VISIBLE or not self._is_checked:
            data = system.reserve_dense(lead + size, at=start) + lead
        else:
            data = self._storage(made, size)
        self._describe(made, data, is_set)
        self.used += size
        return made

    def register(self, address: int, size: int) -> Allocation:
        number = len(self._numbered) + 1
        made = Allocation("registered", address, size, "", self.regions[number])
        self._numbered[number] = made
        self._describe(made, address, is_set=True)
        made.region.next = self.first_registered
        self.registered.append(made)
        return made

    @property
    def first_registered(self) -> Region:
        return self.registered[-1].region if self.registered else Region.at(0)

    def free(self, allocation: Allocation, trace: Trace = ()) -> None:
        allocation.freed = trace
        allocation.region.size = 0
        allocation.buffers.clear()
        while allocation.mappings:
            system.unreserve(*allocation.mappings.pop())
        if granules := allocation.granules:
            self.used -= allocation.size
            self._retired[len(granules)].append(self._table[granules.start])
            if allocation.kind in _HOST_VISIBLE or not self._is_checked:
                start = self.arena + (granules.start << GRANULE_BITS)
                system.reserve(len(granules) << GRANULE_BITS, at=start, is_usable=False)

    def live(self) -> list[Allocation]:
        return [each for each in self._numbered.values() if each.freed is None]

    def near(self, address: int) -> Allocation | None:
        """The buffer that the address was derived from, even if it is freed or overrun."""
        granule = address - self.arena >> GRANULE_BITS
        if 0 <= granule < GRANULES:
            return self._numbered.get(self._table[granule])
        return next((each for each in self.registered if each.holds(address, 1)), None)

    def is_on_device(self, address: int) -> bool:
        found = self.near(address)
        return found is not None and found.kind not in _HOST_VISIBLE

    def forget_accesses(self) -> None:
        for each in self.live():
            if each.region.records:
                ctypes.memset(each.region.records, 0, GLOBAL_SLOTS * each.region.slot_distance)

    def _take_granules(self, count: int) -> tuple[int, range]:
        if self._next_granule + count <= GRANULES:
            self._next_granule += count
            return len(self._numbered) + 1, range(self._next_granule - count, self._next_granule)
        fitting = [length for length, queue in self._retired.items() if queue and length >= count]
        if not fitting:
            raise MemoryError
        number = self._retired[min(fitting)].popleft()
        return number, self._numbered[number].granules

    def _describe(self, made: Allocation, data: int, is_set: bool) -> None:
        region = made.region
        region.base, region.size, region.data = made.base, made.size, data
        region.validity = region.records = 0
        region.floor_at = self.floor_at
        if self._is_checked and made.kind != "constant":
            region.slot_distance = (made.size + 127) // 64 * 128
            region.records = self._storage(made, GLOBAL_SLOTS * region.slot_distance)
            # What host code writes cannot be followed.
            if not is_set and made.kind not in _HOST_VISIBLE:
                region.validity = self._storage(made, made.size)

    @staticmethod
    def _storage(owner: Allocation, size: int) -> int:
        if size < _SMALL:
            buffer = ctypes.create_string_buffer(size + 1)
            owner.buffers.append(buffer)
            return ctypes.addressof(buffer)
        owner.mappings.append((system.reserve_dense(size), size))
        return owner.mappings[-1][0]
