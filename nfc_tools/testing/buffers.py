"""The arrays of one call as buffers. Arrays that overlap must overlap on the device too."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from nfc_tools.executor.messages import Buffer, Reference


@dataclass
class _Piece:
    name: str
    # The array's own memory.
    data: NDArray[np.uint8]
    on_host: bool
    is_written: bool
    references: list[Reference] = field(default_factory=list)

    @property
    def start(self) -> int:
        return int(self.data.ctypes.data)


class Buffers:
    """Until `gather` has run, a reference names an array, not a buffer."""

    def __init__(self) -> None:
        self._pieces: list[_Piece] = []
        self._places: dict[int, tuple[int, int]] = {}

    def add(
        self,
        name: str,
        array: NDArray[Any],
        *,
        on_host: bool,
        is_written: bool = False,
        references: list[Reference] | None = None,
    ) -> int:
        data = array.reshape(-1).view(np.uint8)
        self._pieces.append(_Piece(name, data, on_host, is_written, references or []))
        return len(self._pieces) - 1

    def gather(self) -> list[Buffer]:
        groups: list[list[_Piece]] = []
        end = 0
        pieces = sorted(enumerate(self._pieces), key=lambda each: (each[1].on_host, each[1].start))
        for number, piece in pieces:
            if not groups or piece.start >= end or piece.on_host != groups[-1][0].on_host:
                groups.append([])
                end = 0
            groups[-1].append(piece)
            end = max(end, piece.start + piece.data.size)
            self._places[number] = (len(groups) - 1, piece.start - groups[-1][0].start)
        return [self._buffer(group) for group in groups]

    def resolved(self, references: list[Reference]) -> list[Reference]:
        places = (self._places[each.buffer] for each in references)
        return [
            replace(each, buffer=buffer, distance=distance)
            for each, (buffer, distance) in zip(references, places, strict=True)
        ]

    def copy_back(self, contents: list[bytes | None]) -> None:
        for number, piece in enumerate(self._pieces):
            buffer, offset = self._places[number]
            content = contents[buffer]
            if piece.is_written and content is not None:
                returned = np.frombuffer(content, np.uint8, piece.data.size, offset)
                if piece.data.flags.writeable:
                    piece.data[:] = returned
                elif not np.array_equal(piece.data, returned):
                    raise TypeError(f"`{piece.name}` is read-only, and the call wrote to it")

    def _buffer(self, group: list[_Piece]) -> Buffer:
        first = group[0]
        content = bytearray(max(each.start + each.data.size for each in group) - first.start)
        for piece in group:
            offset = piece.start - first.start
            content[offset : offset + piece.data.size] = piece.data.data
        name = "argument " + " and ".join(dict.fromkeys(f"`{each.name}`" for each in group[:3]))
        # The executor knows a kernel's own names for its parameters.
        name = "" if first.name.startswith("#") and not first.on_host else name
        is_returned = any(each.is_written for each in group)
        references = self.resolved(first.references)
        return Buffer(
            name, bytes(content), first.on_host, first.start % 16, is_returned, references
        )
