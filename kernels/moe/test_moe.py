"""Expert routing against the dense, one-hot definition in float64."""

import numpy as np
import pytest

from nfc_tools.testing import (
    CudaError,
    assert_close,
    bfloat16,
    load,
    misaligned,
    numeric_gradient,
    poisoned,
    random_normal,
)

kernels = load("moe.cu")

DTYPES = {np.float32: "NFC_FLOAT", np.float16: "NFC_HALF", bfloat16: "NFC_BFLOAT16"}
# (tokens, top_k, experts, capacity, width)
SHAPES = [
    (0, 2, 3, 2, 4),
    (5, 1, 2, 0, 4),
    (1, 1, 1, 1, 1),
    (40, 1, 5, 8, 16),
    (37, 2, 4, 18, 7),
    (5, 2, 3, 3, 1001),
]


def setup_module():
    kernels.nfc_set_multiprocessors(1)  # Small inputs then go round every grid-stride loop.


def assign(choices, experts, capacity):
    one_hot = choices.reshape(-1, 1) == np.arange(experts)
    places = ((one_hot.cumsum(0) - 1) * one_hot).sum(1)
    kept = one_hot.any(1) & (places < capacity)
    slots = np.where(kept, choices.ravel() * capacity + places, -1)
    owners = np.full(experts * capacity, -1)
    owners[slots[kept]] = np.flatnonzero(kept)
    return np.int32(slots).reshape(choices.shape), np.int32(owners)


def routing(slots, slot_count):
    """A [top_k, tokens, slot_count] array that is 1 where a choice holds a slot."""
    return np.float64(slots[..., None] == np.arange(slot_count))


def dispatch(token_rows, routes):
    return routes.sum(0).T @ np.float64(token_rows)


def combine(slot_rows, gates, routes):
    return (routes * gates[..., None]).sum(0) @ np.float64(slot_rows)


def make_inputs(shape, dtype):
    tokens, top_k, experts, capacity, width = shape
    choices = np.random.default_rng(1).integers(0, experts, (top_k, tokens), np.int32)
    token_rows = random_normal((tokens, width), dtype, seed=2)
    slot_rows = random_normal((experts * capacity, width), dtype, seed=3)
    gates = random_normal((top_k, tokens), seed=4)
    return token_rows, slot_rows, gates, *assign(choices, experts, capacity)


def run_backward(shape, token_rows, slot_rows, gates, slots, owners):
    """Each input's rows also serve as the gradient of the output of the same shape."""
    dtype = token_rows.dtype.type
    dtokens, dslots = poisoned(token_rows.shape, dtype), poisoned(slot_rows.shape, dtype)
    dgates = poisoned(gates.shape)
    kernels.nfc_moe_dispatch_backward(DTYPES[dtype], dtokens, slot_rows, slots, shape, None)
    kernels.nfc_moe_combine_backward(
        DTYPES[dtype], dslots, dgates, token_rows, slot_rows, gates, slots, owners, shape, None
    )
    return dtokens, dslots, dgates


@pytest.mark.parametrize("shape", [*SHAPES, (300, 2, 11, 47, 0), (257, 1, 2, 600, 0)], ids=str)
def test_assign(shape):
    tokens, top_k, experts, capacity, _ = shape
    choices = np.random.default_rng(5).integers(-1, experts + 1, (top_k, tokens), np.int32)
    slots, owners = poisoned(choices.shape, np.int32), poisoned(experts * capacity, np.int32)
    kernels.nfc_moe_assign(slots, owners, choices, shape, None)
    expected_slots, expected_owners = assign(choices, experts, capacity)
    assert_close(slots, expected_slots, name="slots")
    assert_close(owners, expected_owners, name="owners")


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("dtype", DTYPES)
def test_dispatch_and_combine(dtype, shape):
    token_rows, slot_rows, gates, slots, owners = make_inputs(shape, dtype)
    routes = routing(slots, len(owners))
    dispatched, combined = poisoned(slot_rows.shape, dtype), poisoned(token_rows.shape, dtype)
    kernels.nfc_moe_dispatch_forward(
        DTYPES[dtype], dispatched, misaligned(token_rows), owners, shape, None
    )
    kernels.nfc_moe_combine_forward(DTYPES[dtype], combined, slot_rows, gates, slots, shape, None)
    assert_close(dispatched, dispatch(token_rows, routes), tolerance=0, name="dispatched")
    assert_close(combined, combine(slot_rows, gates, routes), name="combined")

    dtokens, dslots, dgates = run_backward(shape, token_rows, slot_rows, gates, slots, owners)
    assert_close(dtokens, combine(slot_rows, np.ones_like(gates), routes), name="dtokens")
    assert_close(dslots, dispatch(token_rows, routes * gates[..., None]), name="dslots")
    assert_close(
        dgates, (routes @ np.float64(slot_rows) * np.float64(token_rows)).sum(-1), name="dgates"
    )


def test_gradients_match_finite_differences():
    shape = (5, 2, 3, 3, 3)
    tokens, rows, gates, slots, owners = inputs = make_inputs(shape, np.float32)
    routes = routing(slots, len(owners))
    dtokens, dslots, dgates = run_backward(shape, *inputs)
    assert_close(dtokens, numeric_gradient(lambda x: dispatch(x, routes), tokens, rows))
    assert_close(dslots, numeric_gradient(lambda x: combine(x, gates, routes), rows, tokens))
    assert_close(dgates, numeric_gradient(lambda x: combine(rows, x, routes), gates, tokens))


def test_bad_arguments_are_refused():
    ints, floats = np.zeros(4, np.int32), np.ones(4, np.float32)
    for shape in [
        (1, 3, 1, 1, 1),
        (1, 0, 1, 1, 1),
        (-1, 1, 1, 1, 1),
        (2**30, 2, 1, 1, 1),
        (1, 1, 2**16, 2**15, 1),
    ]:
        with pytest.raises(CudaError, match="cudaErrorInvalidValue"):
            kernels.nfc_moe_assign(ints.copy(), ints.copy(), ints, shape, None)
    with pytest.raises(CudaError, match="cudaErrorInvalidValue"):
        kernels.nfc_moe_combine_forward(0, poisoned(4), floats, None, ints, (1, 1, 1, 1, 4), None)
    with pytest.raises(CudaError, match="cudaErrorInvalidValue"):
        kernels.nfc_moe_dispatch_forward(0, poisoned(4), None, ints, (1, 1, 1, 1, 4), None)
