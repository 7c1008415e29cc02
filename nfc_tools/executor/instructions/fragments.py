"""Which elements of a matrix each lane holds, as the PTX manual lays them out for `mma`.

The manual leaves `wmma` fragments opaque. Here they are tiled from the same pieces.
"""

from typing import Literal

Role = Literal["a", "b", "c"]


def fragment(
    role: Role, rows: int, columns: int, per_register: int, lane: int
) -> list[tuple[int, int]]:
    """The row and column of each of a lane's elements, in the order of its registers.

    A register of all the lanes holds a tile of 8 by 4 runs; a run lies along the summed axis of A
    and B, and along a row of C, where it is always 2 long.
    """
    group, member = divmod(lane, 4)
    run = 2 if role == "c" else per_register
    across, along = (columns, rows) if role == "b" else (rows, columns)
    places = [
        (8 * tile + group, 4 * run * step + run * member + index)
        for step in range(along // (4 * run))
        for tile in range(across // 8)
        for index in range(run)
    ]
    return [(second, first) for first, second in places] if role == "b" else places


def element_from_rows(matrix: int, lane: int, half: int, is_transposed: bool) -> tuple[int, int]:
    """For `ldmatrix`: the lane that gave the row's address, and the place within that row."""
    row, column = lane // 4, 2 * (lane % 4) + half
    if is_transposed:
        row, column = column, row
    return 8 * matrix + row, column
