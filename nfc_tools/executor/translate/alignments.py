"""The alignment of vectors that unoptimised PTX moves element by element.

`*(float4 *)p = make_float4(...)` is four stores under -G. In an optimised build it is one, which
faults unless `p` is aligned. The type's alignment shows in the parameter that carries the value.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from nfc_tools.executor.translate.flow import Block, Flow
from nfc_tools.executor.translate.frame import FRAME_POINTERS
from nfc_tools.ptx.syntax import Address, Function, Instruction, Variable, bits_of

_WIDEST = 16


class _Piece(NamedTuple):
    parameter: Variable
    offset: int


class _Move(NamedTuple):
    instruction: Instruction
    address: Address
    piece: _Piece
    # Equal for the moves of one value: the opcode, the parameter, and where the value lies.
    whole: object


def add_alignments(function: Function, flow: Flow) -> None:
    """Put `aligned [address], width` before each such run of loads or stores."""
    declared = {each.name: each for each in (*function.parameters, *function.results)}
    pieces = _pieces(flow, declared | flow.variables)
    for block in flow.blocks if pieces else ():
        for whole, run in groupby(_moves(block, pieces), lambda move: move and move.whole):
            moves = [move for move in run if move]
            offsets = [move.piece.offset for move in moves]
            # Loads in rising order may be the user's own, as in `float2{p[0], p[1]}`.
            if not whole or len(moves) < 2 or 0 not in offsets:
                continue
            if moves[0].instruction.opcode == "st" or offsets != sorted(offsets):
                first = moves[offsets.index(0)]
                width = str(min(first.piece.parameter.align, _WIDEST))
                place = next(n for n, step in enumerate(block.steps) if step is first.instruction)
                block.steps.insert(place, Instruction("aligned", (), (first.address, width)))


def _pieces(flow: Flow, variables: dict[str, Variable]) -> dict[tuple[str, str], _Piece]:
    """For an opcode and a register, the part of a parameter that the register is taken for."""
    pieces: dict[tuple[str, str], _Piece] = {}
    for instruction in flow.instructions:
        match instruction:
            case Instruction("ld", ("param", *_, kind), (registers, Address(name, start))):
                opcode = "st"
            case Instruction("st", ("param", *_, kind), (Address(name, start), registers)):
                opcode = "ld"
            case Instruction("mov", _, (str(target), str(source))) if ("st", source) in pieces:
                pieces["st", target] = pieces["st", source]
                continue
            case _:
                continue
        parameter, size = variables.get(name), bits_of(kind) // 8
        if parameter and parameter.align > size:
            for index, each in enumerate(
                registers if isinstance(registers, tuple) else [registers]
            ):
                pieces[opcode, str(each)] = _Piece(parameter, start + index * size)
    return pieces


def _moves(block: Block, pieces: dict[tuple[str, str], _Piece]) -> Iterator[_Move | None]:
    """None for any other instruction, except one that only forms an address."""
    sums: dict[str, Address] = {}
    for instruction in block.instructions:
        match instruction:
            case Instruction("add", _, (str(total), str(base), str(step))) if step.isdigit():
                sums[total] = Address(base, int(step))
                continue
            case Instruction("ld", (_,), (str(register), Address() as address)) | Instruction(
                "st", (_,), (Address() as address, str(register))
            ) if (instruction.opcode, register) in pieces:
                piece, start = pieces[instruction.opcode, register], sums.get(address.base)
                start = start or Address(address.base)
                if start.base not in FRAME_POINTERS:
                    offset = start.offset + address.offset - piece.offset
                    whole = (instruction.opcode, piece.parameter.name, start.base, offset)
                    yield _Move(instruction, address, piece, whole)
                    continue
        yield None
