"""Copies of structs that may have padding, which is undefined and rightly so.

Unoptimised PTX copies a struct as a run of loads and then a run of stores. If its alignment is 8,
the words go in pairs, and a whole word may be padding. If it is under 4, the pieces are so small
that any may be. A large struct is copied by a loop of one block, which no user's loop is.
"""

from itertools import groupby

from msgspec.structs import replace

from nfc_tools.executor.translate.flow import Flow
from nfc_tools.ptx.syntax import Address, Instruction


def mark_padded_copies(flow: Flow) -> None:
    """Their stores get the modifier `padded`."""
    for index, block in enumerate(flow.blocks):
        loaded: set[object] = set()
        steps = [(n, step) for n, step in enumerate(block.steps) if isinstance(step, Instruction)]
        moves = (pair for pair in steps if pair[1].opcode != "add")
        for name, group in groupby(moves, lambda pair: pair[1].name):
            run = list(group)
            stores = [store for _, store in run if name.startswith("st.u")]
            is_copy = bool(stores) and all(store.operands[1] in loaded for store in stores)
            if is_copy and (index in block.successors or _may_be_padded(name, stores)):
                for place, store in run:
                    block.steps[place] = replace(store, modifiers=("padded", *store.modifiers))
            loaded = {load.operands[0] for _, load in run if load.opcode == "ld"}


def _may_be_padded(name: str, stores: list[Instruction]) -> bool:
    match name, [store.operands[0] for store in stores]:
        case "st.u8" | "st.u16", [_, _, *_]:
            return True
        # Words that are fields of their own are all stored from one base.
        case "st.u32", [Address(first_base), _, Address(third_base, 4), _, *_]:
            return first_base != third_base
    return False
