"""The instructions on bits that are easier to state with branches and loops."""

from nfc_tools.executor.device.state import ALL, ALL_LANES
from nfc_tools.executor.dialect.marks import inline, native


@inline
def low_bits(count: int) -> int:
    return ALL if count >= 64 else (1 << count) - 1


@inline
def extract(value: int, start: int, length: int, is_signed: int) -> int:
    """A signed value comes extended to 64 bits."""
    start &= 255
    length &= 255
    if not length:
        return 0
    field = value >> start & low_bits(length) if start < 64 else 0
    if is_signed and value >> min(start + length - 1, 63) & 1:
        field |= ~low_bits(min(length, 64 - min(start, 64)))
    return field


@inline
def insert(field: int, into: int, start: int, length: int) -> int:
    start &= 255
    if start >= 64:
        return into
    mask = low_bits(length & 255) << start
    return into & ~mask | field << start & mask


@inline
def permute(source: int, selectors: int) -> int:
    result = 0
    for place in range(4):
        selector = selectors >> 4 * place
        byte = source >> 8 * (selector & 7) & 255
        result |= ((byte >> 7) * 255 if selector & 8 else byte) << 8 * place
    return result


@native
def find_nth(mask: int, position: int, offset: int) -> int:
    if not offset:
        return position if position < 32 and mask >> position & 1 else ALL_LANES
    step = ALL if offset >> 63 else 1
    while position < 32:
        if mask >> position & 1:
            offset -= step
            if not offset:
                return position
        position += step
    return ALL_LANES
