"""Softmax against a float64 reference."""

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

kernels = load("softmax.cu")

DTYPES = {np.float32: "NFC_FLOAT", np.float16: "NFC_HALF", bfloat16: "NFC_BFLOAT16"}
# Empty, single, odd, more rows than one grid, a team of several warps, and past the registers.
SHAPES = [(0, 5), (3, 0), (1, 1), (70, 7), (530, 16), (5, 129), (3, 1000), (5, 9001)]


def setup_module():
    kernels.nfc_set_multiprocessors(1)  # Small inputs then go round every grid-stride loop.


def softmax(x, scale=1.0, visible=True, bias=0.0):
    scores = np.where(visible, scale * np.float64(x) + np.float64(bias), -np.inf)
    largest = scores.max(-1, keepdims=True, initial=-np.inf)
    weights = np.exp(scores - np.where(np.isinf(largest), 0, largest))
    sums = weights.sum(-1, keepdims=True)
    return weights / np.where(sums == 0, 1, sums)


def softmax_gradient(dy, y, scale):
    dy, y = np.float64(dy), np.float64(y)
    return scale * y * (dy - (dy * y).sum(-1, keepdims=True))


def causal_mask(queries, keys):
    return np.tri(queries, keys, keys - queries, dtype=bool)


def run_forward(x, scale, y=None):
    y = poisoned(x.shape, x.dtype) if y is None else y
    kernels.nfc_softmax_forward(DTYPES[x.dtype.type], y, x, *x.shape, scale, None)
    return y


def run_masked(x, scale, visible=None, bias=None, causal=False):
    y = poisoned(x.shape, x.dtype)
    mask = bias if visible is None else visible
    extents = (1, 1) if mask is None else (mask.shape[0], mask.shape[2])
    kernels.nfc_masked_softmax_forward(
        DTYPES[x.dtype.type], y, x, visible, bias, *x.shape, *extents, causal, scale, None
    )
    return y


def run_backward(dy, y, scale, dx=None):
    dx = poisoned(y.shape, y.dtype) if dx is None else dx
    kernels.nfc_softmax_backward(DTYPES[y.dtype.type], dx, dy, y, *y.shape, scale, None)
    return dx


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("dtype", DTYPES)
def test_forward_and_backward(dtype, shape):
    x = random_normal(shape, dtype, seed=1, std=2)
    y = run_forward(x, 0.5)
    assert_close(y, softmax(x, 0.5), name="y")
    dy = random_normal(shape, dtype, seed=2, mean=1)
    assert_close(run_backward(dy, y, 0.5), softmax_gradient(dy, y, 0.5), name="dx")


@pytest.mark.parametrize("mean", [-1000, 1000])
def test_large_scores_neither_overflow_nor_vanish(mean):
    x = random_normal((3, 301), seed=3, mean=mean)
    x[0, 299] += 200
    assert_close(run_forward(x, 1.0), softmax(x), scale=1e-3)


def test_huge_scores_pick_the_largest():
    x = random_normal((3, 21), seed=3, std=1e20)
    assert_close(run_forward(x, 0.3), x == x.max(1, keepdims=True))


def test_misaligned_and_in_place():
    x = random_normal((5, 64), np.float16, seed=4)
    y = misaligned(x)
    assert_close(run_forward(y, -2.0, y), softmax(x, -2.0), name="y")
    dy = random_normal(x.shape, np.float16, seed=5)
    dx = misaligned(dy)
    assert_close(run_backward(dx, y, -2.0, dx), softmax_gradient(dy, y, -2.0), scale=0.01)


@pytest.mark.parametrize("extents", [(2, 5), (1, 5), (2, 1), (1, 1)], ids=str)
@pytest.mark.parametrize("dtype", DTYPES)
def test_masks_broadcast_and_combine(dtype, extents):
    x = random_normal((2, 3, 5, 24), dtype, seed=6)
    bias = random_normal((extents[0], 1, extents[1], 24), dtype, seed=7)
    visible = np.uint8(random_normal(bias.shape, seed=8) > -0.5) * 3
    assert_close(run_masked(x, 0.5, visible=visible), softmax(x, 0.5, visible))
    assert_close(run_masked(x, 0.5, bias=bias), softmax(x, 0.5, bias=bias))
    both = softmax(x, 0.5, visible * causal_mask(5, 24), bias)
    assert_close(run_masked(x, 0.5, visible, bias, causal=True), both)


@pytest.mark.parametrize(
    "shape", [(2, 2, 37, 37), (1, 2, 3, 70), (1, 1, 9, 4), (1, 1, 6, 4102)], ids=str
)
def test_causal(shape):
    x = random_normal(shape, seed=9)
    visible = causal_mask(*shape[2:])
    expected = softmax(x, 0.25, visible)
    x[..., ~visible] = np.nan
    y = run_masked(x, 0.25, causal=True)
    assert_close(y, expected)
    assert not y[..., ~visible].any()


def test_fully_masked_rows_give_zeros():
    x = random_normal((1, 1, 3, 11), seed=10)
    visible, bias = np.ones(x.shape, np.uint8), np.zeros(x.shape, np.float32)
    visible[0, 0, 0], bias[0, 0, 1] = 0, -np.inf
    y = run_masked(x, 1.0, visible, bias)[0, 0]
    assert_close(y[:2], np.zeros((2, 11)))
    assert_close(y[2], softmax(x[0, 0, 2]))


def test_nan_reaches_its_own_row_only():
    x = random_normal((2, 9), seed=11)
    x[0, 4] = np.nan
    y = run_forward(x, 1.0)
    assert np.isnan(y[0]).all()
    assert_close(y[1], softmax(x[1]))


def test_gradient_matches_finite_differences():
    x, dy = random_normal((1, 2, 3, 5), seed=12), random_normal((1, 2, 3, 5), seed=13)
    y = run_masked(x, 0.7, causal=True)
    expected = numeric_gradient(lambda x: softmax(x, 0.7, causal_mask(3, 5)), x, dy)
    assert_close(run_backward(dy.reshape(6, 5), y.reshape(6, 5), 0.7), expected.reshape(6, 5))


def test_bad_arguments_are_refused():
    x, y = np.ones((2, 4), np.float32), poisoned((2, 4))
    for arguments in [
        (3, y, x, 2, 4, 1.0),
        (0, y, x, -2, 4, 1.0),
        (0, y, None, 2, 4, 1.0),
        (0, y, x, 2, 4, np.inf),
        (0, y, x, 2**40, 2**40, 1.0),
    ]:
        with pytest.raises(CudaError, match="cudaErrorInvalidValue"):
            kernels.nfc_softmax_forward(*arguments, None)
    for extents in [(2, 1), (1, 3)]:
        with pytest.raises(CudaError, match="cudaErrorInvalidValue"):
            kernels.nfc_masked_softmax_forward(
                0, y, x, None, x, 1, 1, 2, 4, *extents, False, 1.0, None
            )
    with pytest.raises(CudaError, match="cudaErrorInvalidValue"):
        kernels.nfc_softmax_backward(0, y, x, None, 2, 4, 1.0, None)
    assert np.isnan(y).all()
