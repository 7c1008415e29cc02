"""What a name says of how large a number gets, where the code shows nothing else."""

import re

from nfc_tools.lint.analysis.shapes import name_of, names_of
from nfc_tools.lint.analysis.terms import BLOCK, DATA, Term
from nfc_tools.lint.analysis.trace import Trace

_HEADS = "head|expert|beam"
_PARTS = f"{_HEADS}|group|split|partition|layer|top_?k"
_TILING = "thread|warp|tile|^[xyz]$"


def _any_of(*words: str) -> re.Pattern[str]:
    return re.compile("|".join(words), re.IGNORECASE)


# A head, an expert or the like, or one of its extents: a few hundred at most.
HEAD = _any_of(_HEADS, "rank|radius|^r$|rotary|rope")
# An index of which the tensors have few.
FEW_ROWS = _any_of(_HEADS, "channel")
# A count that fits any axis of a grid.
BATCH = _any_of(_PARTS, "batch|sample|chan|stream|^n(?:um)?_?seq|^bsz$")
# What the caller has chosen to suit the hardware, and not the data.
TILING = _any_of(_TILING, "block")

_FEW = _any_of(_PARTS, _TILING, r"channel_|tensors|^(?:block|grid)_?(?:size|[xyz])\d*$|^nh$")
_EXTENT = _any_of("dim|stride|len|head_?size")


def is_few(trace: Trace, size: Term) -> bool:
    """Whether a size's name says that it counts something of which models have few."""
    names = [name_of(size), *names_of(trace, [size])]
    if len(given := trace.parameter_names.get(size, "")) > 1:
        names.append(given)
    if size.flags & DATA:
        # The `x` of a pair from memory is no axis of the block.
        names = [each for each in names if len(each) > 1]
    # The number of a block's tile runs over the whole tensor.
    is_position = size.op == "block" or (
        size.flags & BLOCK and any("tile" in each for each in names)
    )
    return not is_position and any(_FEW.search(each) and not _EXTENT.search(each) for each in names)
