"""The warp-wide parts of `mma`, `wmma` and `ldmatrix`.

Each lane's `value` is the address of its operands. Its `selector` is the address of a table, made
when the kernel was translated, of where each lane's elements lie.
"""

from typing import Annotated

from nfc_tools.executor.device.state import ALL, Warp
from nfc_tools.executor.dialect.marks import native
from nfc_tools.executor.dialect.primitives import (
    as_double,
    clear,
    double_bits,
    load16,
    load64,
    lowest_bit,
    store16,
    store64,
)
from nfc_tools.executor.dialect.records import Array, Record

# The most elements that any one matrix of an instruction has.
TILE_CAPACITY = 1024


class Product(Record):
    """D = A B + C. A lane's operands are doubles: its elements of A, of B, and of C."""

    rows: int
    columns: int
    depth: int
    inputs: int
    outputs: int
    # For each lane and element, 16 bits: its place among A, B and C, each of them by rows.
    places: Annotated[Array[int], 0]


@native
def multiply_tiles(warp: Warp, lanes: int) -> None:
    """Undefined bits are followed by element: a lane's `offered_undefined` has a bit for each."""
    leader = warp.threads[lowest_bit(lanes)]
    shape = Product.at(leader.selector)
    count = shape.inputs + shape.outputs
    tiles = leader.worker.tiles
    undefined_rows = 0
    undefined_columns = 0
    clear(tiles.address, 8 * 3 * TILE_CAPACITY if lanes != (1 << 32) - 1 else 0)
    for lane in range(32):
        thread = warp.threads[lane]
        for element in range(count if lanes >> lane & 1 else 0):
            place = load16(shape.places.address + 2 * (lane * count + element))
            tiles[place] = load64(thread.value + 8 * element)
            if thread.offered_undefined >> element & 1 and place < TILE_CAPACITY:
                undefined_rows |= 1 << place // shape.depth
            elif thread.offered_undefined >> element & 1 and place < 2 * TILE_CAPACITY:
                undefined_columns |= 1 << (place - TILE_CAPACITY) % shape.columns
    accumulate_product(tiles.address, shape.rows, shape.columns, shape.depth)
    for lane in range(32):
        thread = warp.threads[lane]
        undefined = thread.offered_undefined >> shape.inputs
        for element in range(shape.outputs if lanes >> lane & 1 else 0):
            place = load16(shape.places.address + 2 * (lane * count + shape.inputs + element))
            store64(thread.value + 8 * (shape.inputs + element), tiles[place])
            if undefined_rows | undefined_columns:
                row = (place - 2 * TILE_CAPACITY) // shape.columns
                column = (place - 2 * TILE_CAPACITY) % shape.columns
                undefined |= ((undefined_rows >> row | undefined_columns >> column) & 1) << element
        if lanes >> lane & 1:
            thread.undefined = undefined


@native
def accumulate_product(tiles: int, rows: int, columns: int, depth: int) -> None:
    for row in range(rows):
        sums = tiles + 8 * (2 * TILE_CAPACITY + row * columns)
        for step in range(depth):
            left = as_double(load64(tiles + 8 * (row * depth + step)))
            rights = tiles + 8 * (TILE_CAPACITY + step * columns)
            for column in range(columns):
                product = left * as_double(load64(rights + 8 * column))
                total = as_double(load64(sums + 8 * column)) + product
                store64(sums + 8 * column, double_bits(total))


class Exchange(Record):
    """16-bit elements that change lanes. A lane's operands are the fields of `Parcel`."""

    count: int
    # For each lane and element received, 16 bits: the giving lane times 8, plus its element.
    sources: Annotated[Array[int], 0]


class Parcel(Record):
    given: Annotated[Array[int], 2]
    given_undefined: Annotated[Array[int], 2]
    received: Annotated[Array[int], 2]
    received_undefined: Annotated[Array[int], 2]


@native
def exchange_rows(warp: Warp, lanes: int) -> None:
    exchange = Exchange.at(warp.threads[lowest_bit(lanes)].selector)
    for lane in range(32):
        thread = warp.threads[lane]
        parcel = Parcel.at(thread.value)
        for element in range(exchange.count if lanes >> lane & 1 else 0):
            source = load16(exchange.sources.address + 2 * (lane * exchange.count + element))
            value = 0
            undefined = ALL
            if lanes >> (source >> 3) & 1:
                giver = warp.threads[source >> 3]
                value = load16(Parcel.at(giver.value).given.address + 2 * (source & 7))
                undefined = load16(
                    Parcel.at(giver.value).given_undefined.address + 2 * (source & 7)
                )
                if undefined:
                    thread.origin_site = giver.origin_site
                    thread.origin_address = giver.origin_address
            store16(parcel.received.address + 2 * element, value)
            store16(parcel.received_undefined.address + 2 * element, undefined)
