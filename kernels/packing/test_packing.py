"""Packing against a plain Python reference, over seeded random records."""

import errno
import itertools

import numpy as np
import pytest

from nfc_tools.testing import CudaError, assert_close, host, load, misaligned, poisoned

kernels = load("packing.cu", "plan.cpp")

PAD_ID, PAD_LABEL = 7, -100


def setup_module():
    kernels.nfc_set_multiprocessors(1)  # Small inputs then go round every grid-stride loop.


def plan(lengths, max_tokens, group_size=None):
    """The records of each pack. With no group size the strategy is plain."""
    kept = [record for record, length in enumerate(lengths) if length <= max_tokens]
    packs, first_open = [], 0
    for arrival, record in enumerate(kept):
        if group_size is None:
            first_open = max(len(packs) - 1, 0)
        elif arrival % group_size == 0:
            first_open = len(packs)
        used = [sum(lengths[member] for member in pack) for pack in packs[first_open:]]
        if used and min(used) + lengths[record] <= max_tokens:
            packs[first_open + used.index(min(used))].append(record)
        else:
            packs.append([record])
    return packs


def run_plan(lengths, max_tokens, group_size=None):
    count = poisoned(1, np.int64)
    order, starts = poisoned(len(lengths), np.int64), poisoned(len(lengths) + 1, np.int64)
    arrays = map(host, (count, order, starts, np.array(lengths, np.int64)))
    strategy = "NFC_PACK_PLAIN" if group_size is None else "NFC_PACK_GREEDY"
    assert kernels.nfc_pack_plan(*arrays, len(lengths), max_tokens, strategy, group_size or 0) == 0
    return order, starts[: count.item() + 1]


def members(order, starts):
    return [order[start:end].tolist() for start, end in itertools.pairwise(starts)]


@pytest.mark.parametrize(
    ("lengths", "group_size", "expected"),
    [
        ([6, 7, 4, 3], None, [[6], [7], [4, 3]]),
        ([6, 7, 4, 3], 500, [[6, 4], [7, 3]]),
        ([6, 6, 2, 3], 500, [[6, 2], [6, 3]]),
        ([6, 7, 4, 3], 2, [[6], [7], [4, 3]]),
        ([11, 10, 0], 500, [[10, 0]]),
        ([], 500, []),
    ],
)
def test_worked_examples(lengths, group_size, expected):
    packs = members(*run_plan(lengths, 10, group_size))
    assert [[lengths[record] for record in pack] for pack in packs] == expected


@pytest.mark.parametrize("group_size", [None, 1, 7, 500])
def test_random_plans(group_size):
    rng = np.random.default_rng(1)
    for records in [*rng.integers(0, 60, 30), 1100]:
        max_tokens = int(rng.integers(1, 20))
        lengths = rng.integers(0, max_tokens + 3, records)
        order, starts = run_plan(lengths, max_tokens, group_size)
        assert members(order, starts) == plan(lengths, max_tokens, group_size)
        assert order[starts[-1] :].tolist() == np.flatnonzero(lengths > max_tokens).tolist()
        assert sorted(order) == list(range(records))


# (records, longest, max_tokens): more packs than blocks, and more records in a pack than threads.
@pytest.mark.parametrize(
    "case", [(0, 5, 4), (1, 1, 1), (60, 12, 10), (25, 20, 32), (600, 2, 300)], ids=str
)
def test_fill_and_mask(case):
    records, longest, max_tokens = case
    rng = np.random.default_rng(2)
    lengths = rng.integers(0, longest + 1, records)
    record_starts = np.concatenate([[0], lengths.cumsum()])
    ids, labels = rng.integers(10, 1000, (2, lengths.sum()), np.int32)
    order, starts = run_plan(lengths, max_tokens, 500)
    packs = members(order, starts)

    out = {
        name: poisoned((len(packs), max_tokens), np.int32)
        for name in ["ids", "labels", "positions"]
    }
    out["cumulative"] = poisoned(starts[-1] + len(packs), np.int32)
    sizes = {
        "packs": len(packs),
        "max_tokens": max_tokens,
        "pad_id": PAD_ID,
        "pad_label": PAD_LABEL,
    }
    kernels.nfc_pack_fill(out | sizes, ids, labels, record_starts, order, starts, None)
    visible = poisoned((len(packs), max_tokens, max_tokens), np.uint8)
    kernels.nfc_pack_mask(visible, out["positions"], len(packs), max_tokens, None)

    cumulative = []
    for index, pack in enumerate(packs):
        positions = np.concatenate([np.arange(lengths[record]) for record in pack])
        tokens = np.repeat(record_starts[pack], lengths[pack]) + positions
        spare = max_tokens - len(tokens)
        assert_close(out["ids"][index], [*ids[tokens], *[PAD_ID] * spare], name="ids")
        assert_close(out["labels"][index], [*labels[tokens], *[PAD_LABEL] * spare], name="labels")
        assert_close(out["positions"][index], [*positions, *[0] * spare], name="positions")
        owner = np.array([*np.repeat(pack, lengths[pack]), *range(-spare, 0)])
        assert_close(visible[index], np.tril(owner[:, None] == owner), name="visible")
        cumulative += [0, *lengths[pack].cumsum()]
    assert_close(out["cumulative"], cumulative, name="cumulative")


@pytest.mark.parametrize(
    "shape",
    [(0, 3, 4), (3, 0, 4), (1, 1, 1), (7, 9, 8), (5, 4, 48), (256, 2, 19), (300, 8, 4)],
    ids=str,
)
def test_remove_and_restore_padding(shape):
    batch, max_length, item_bytes = shape
    rng = np.random.default_rng(3)
    padded = rng.integers(1, 256, shape, np.uint8)
    lengths = rng.integers(-1, max_length + 2, batch, np.int32)
    kept = np.arange(max_length) < lengths[:, None]

    packed = poisoned((kept.sum(), item_bytes), np.uint8)
    offsets, cumulative = poisoned(len(packed), np.int32), poisoned(batch + 1, np.int32)
    kernels.nfc_remove_padding(packed, offsets, cumulative, padded, lengths, *shape, None)
    assert_close(packed, padded[kept], name="packed")
    assert_close(offsets, np.flatnonzero(kept) - np.arange(len(packed)), name="offsets")
    assert_close(cumulative, [0, *kept.sum(1).cumsum()], name="cumulative")

    for filler in [None, rng.integers(1, 256, item_bytes, np.uint8)]:
        restored = misaligned(poisoned(shape, np.uint8))
        kernels.nfc_restore_padding(restored, packed, cumulative, filler, *shape, None)
        assert_close(restored, np.where(kept[..., None], padded, 0 if filler is None else filler))


def test_bad_arguments_are_refused():
    outputs = [host(poisoned(2, np.int64)) for _ in range(3)]
    for length, *options in [(-1, 4, 0, 1), (1, -4, 0, 1), (1, 4, 2, 1), (1, 4, 1, 0)]:
        assert (
            kernels.nfc_pack_plan(*outputs, host(np.int64([length])), 1, *options) == errno.EINVAL
        )
    ints = np.zeros(4, np.int32)
    for function, arguments in [
        (
            kernels.nfc_pack_fill,
            ((ints, ints, ints, ints, 1, 4, 0, 0), ints, ints, None, None, None),
        ),
        (kernels.nfc_pack_mask, (None, ints, 1, 2)),
        (kernels.nfc_remove_padding, (ints, ints, ints, ints, ints, 2**16, 2**15, 4)),
        (kernels.nfc_restore_padding, (ints, ints, ints, None, 1, 1, 0)),
    ]:
        with pytest.raises(CudaError, match="cudaErrorInvalidValue"):
            function(*arguments, None)
