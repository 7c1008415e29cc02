"""Fused dropout against a float64 reference, and its mask against Philox in NumPy."""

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

kernels = load("dropout.cu")

DTYPES = {np.float32: "NFC_FLOAT", np.float16: "NFC_HALF", bfloat16: "NFC_BFLOAT16"}
SHAPES = [(0, 5), (3, 0), (1, 1), (70, 7), (9, 64), (130, 301)]
ACTIVATIONS = {
    "NFC_IDENTITY": lambda x: x,
    "NFC_RELU": lambda x: np.maximum(x, 0),
    "NFC_GELU": lambda x: x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))),
}
COLUMN_SUM_SLABS = 128
SEED, OFFSET = 0x0123456789ABCDEF, 0xFEDCBA9876543210


def setup_module():
    kernels.nfc_set_multiprocessors(1)  # Small inputs then go round every grid-stride loop.


def philox(seed, low, high):
    low, high = np.broadcast_arrays(np.uint64(low), np.uint64(high))
    a, b, c, d = low % 2**32, low >> 32, high % 2**32, high >> 32
    for round_ in range(10):
        key0, key1 = seed + round_ * 0x9E3779B9, (seed >> 32) + round_ * 0xBB67AE85
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        a, c = (second >> 32) ^ b ^ (key0 % 2**32), (first >> 32) ^ d ^ (key1 % 2**32)
        b, d = second % 2**32, first % 2**32
    return np.stack([a, b, c, d], -1)


def uniforms(shape):
    rows, counters = shape[0], -(-shape[1] // 4)
    words = philox(SEED, np.arange(rows * counters), OFFSET).reshape(rows, 4 * counters)
    return ((words[:, : shape[1]] >> 8) + 1) / 2**24


def dropout(x, bias, residual, mask, activation, p):
    return ACTIVATIONS[activation](np.float64(x) + np.float64(bias)) * mask / (1 - p) + np.float64(
        residual
    )


def dropout_gradient(dy, x, bias, mask, activation, p):
    # Each output depends on one input, so one central difference gives every slope.
    activate, x = ACTIVATIONS[activation], np.float64(x) + np.float64(bias)
    slope = (activate(x + 1e-8) - activate(x - 1e-8)) / 2e-8
    if activation == "NFC_RELU":
        slope = x > 0
    return np.float64(dy) * slope * mask / (1 - p)


def run_forward(x, bias=None, residual=None, activation="NFC_IDENTITY", p=0.25, y=None):
    y, mask = poisoned(x.shape, x.dtype) if y is None else y, poisoned(x.shape, np.uint8)
    kernels.nfc_dropout_forward(
        DTYPES[x.dtype.type],
        y,
        mask,
        x,
        bias,
        residual,
        *x.shape,
        activation,
        p,
        SEED,
        OFFSET,
        None,
    )
    return y, mask


def run_backward(dy, mask, x, bias, activation, p):
    cols = dy.shape[1]
    dx, dbias = poisoned(dy.shape, dy.dtype), poisoned(cols)
    workspace = poisoned(COLUMN_SUM_SLABS * cols)
    kernels.nfc_dropout_backward(
        DTYPES[dy.dtype.type],
        dx,
        dbias,
        dy,
        mask,
        x,
        bias,
        workspace,
        *dy.shape,
        activation,
        p,
        None,
    )
    return dx, dbias


def test_reference_philox_gives_the_published_answers():
    # The known-answer vectors of the Random123 library.
    assert philox(0, [0], 0).tolist() == [[0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]]
    digits_of_pi = philox(0x299F31D0A4093822, [0x85A308D3243F6A88], 0x0370734413198A2E)
    assert digits_of_pi.tolist() == [[0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1]]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("dtype", DTYPES)
def test_plain(dtype, shape):
    x, dy = random_normal(shape, dtype, seed=1), random_normal(shape, dtype, seed=2)
    y, mask = run_forward(x)
    assert_close(mask, uniforms(shape) > 0.25, name="mask")
    assert_close(y, dropout(x, 0, 0, mask, "NFC_IDENTITY", 0.25), name="y")
    dx = misaligned(dy)
    kernels.nfc_dropout_backward(
        DTYPES[dtype], dx, None, dx, mask, None, None, None, *shape, "NFC_IDENTITY", 0.25, None
    )
    assert_close(dx, dropout_gradient(dy, x, 0, mask, "NFC_IDENTITY", 0.25), name="dx")


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_fused(dtype, activation):
    x, residual, dy = random_normal((3, 70, 44), dtype, seed=3)
    bias = random_normal(44, dtype, seed=4)
    x[0] = -bias  # ReLU has a slope of 0 at 0.
    y, mask = run_forward(x, bias, residual, activation, 0.375)
    assert_close(mask, uniforms(x.shape) > 0.375, name="mask")
    assert_close(y, dropout(x, bias, residual, mask, activation, 0.375), name="y")
    dx, dbias = run_backward(dy, mask, x, bias, activation, 0.375)
    expected = dropout_gradient(dy, x, bias, mask, activation, 0.375)
    assert_close(dx, expected, name="dx")
    assert_close(dbias, expected.sum(0), name="dbias")


def test_mask_is_the_same_at_any_launch_shape_and_alignment():
    x = np.ones((40, 512), np.float32)
    _, narrow = run_forward(x)
    kernels.nfc_set_multiprocessors(0)
    shifted = misaligned(x)
    _, wide = run_forward(shifted, y=shifted)
    setup_module()
    assert_close(wide, narrow)
    assert abs(narrow.mean() - 0.75) < 0.01


def test_a_uniform_equal_to_p_is_dropped():
    x, uniform = np.ones((1, 1), np.float32), uniforms((1, 1)).item()
    assert run_forward(x, p=uniform)[1].item() == 0
    assert run_forward(x, p=uniform - 2**-24)[1].item() == 1


def test_p_of_zero_and_one():
    x = random_normal((3, 50), seed=5)
    assert_close(run_forward(x, p=0)[0], x, tolerance=0)
    y, mask = run_forward(x * np.inf, p=1)
    assert_close(y, np.zeros(x.shape))
    assert_close(
        run_backward(x * np.inf, mask, None, None, "NFC_IDENTITY", 1)[0], np.zeros(x.shape)
    )


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_gradients_match_finite_differences(activation):
    (x, dy), bias = random_normal((2, 3, 7), seed=6), random_normal(7, seed=7)
    _, mask = run_forward(x, bias, None, activation)
    dx, dbias = run_backward(dy, mask, x, bias, activation, 0.25)
    assert_close(dx, numeric_gradient(lambda x: dropout(x, bias, 0, mask, activation, 0.25), x, dy))
    assert_close(
        dbias, numeric_gradient(lambda b: dropout(x, b, 0, mask, activation, 0.25), bias, dy)
    )


def test_bad_arguments_are_refused():
    x = np.ones((1, 4), np.float32)
    for options in [{"p": -0.1}, {"p": 1.1}, {"p": np.nan}, {"activation": 3}]:
        with pytest.raises(CudaError, match="cudaErrorInvalidValue"):
            run_forward(x, **options)
    with pytest.raises(CudaError, match="cudaErrorInvalidValue"):
        run_backward(x, np.ones(4, np.uint8), None, None, "NFC_RELU", 0.5)
