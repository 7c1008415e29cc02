"""GELU of x + bias against a float64 reference."""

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

kernels = load("bias_gelu.cu")

DTYPES = {np.float32: "NFC_FLOAT", np.float16: "NFC_HALF", bfloat16: "NFC_BFLOAT16"}
SHAPES = [(0, 5), (3, 0), (1, 1), (70, 7), (9, 64), (130, 301)]
COLUMN_SUM_SLABS = 128


def setup_module():
    kernels.nfc_set_multiprocessors(1)  # Small inputs then go round every grid-stride loop.


def bias_gelu(x, bias):
    x = np.float64(x) + np.float64(bias)
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def bias_gelu_gradient(dy, x, bias):
    x = np.float64(x) + np.float64(bias)
    tanh = np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))
    inner_slope = np.sqrt(2 / np.pi) * (1 + 3 * 0.044715 * x**2)
    return np.float64(dy) * (1 + tanh + x * (1 - tanh**2) * inner_slope) / 2


def make_inputs(shape, dtype):
    bias = random_normal(shape[1], dtype, seed=2)
    return random_normal(shape, dtype, seed=1, std=2), bias, random_normal(shape, dtype, seed=3)


def run(x, bias, dy, y, dx):
    dtype, cols = DTYPES[x.dtype.type], x.shape[1]
    dbias, workspace = poisoned(cols), poisoned(COLUMN_SUM_SLABS * cols)
    kernels.nfc_bias_gelu_backward(dtype, dx, dbias, dy, x, bias, workspace, *x.shape, None)
    kernels.nfc_bias_gelu_forward(dtype, y, x, bias, *x.shape, None)
    return y, dx, dbias


def check(results, x, bias, dy):
    y, dx, dbias = results
    assert_close(y, bias_gelu(x, bias), name="y")
    assert_close(dx, bias_gelu_gradient(dy, x, bias), name="dx")
    assert_close(dbias, bias_gelu_gradient(dy, x, bias).sum(0), name="dbias")


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("dtype", DTYPES)
def test_forward_and_backward(dtype, shape):
    inputs = make_inputs(shape, dtype)
    check(run(*inputs, poisoned(shape, dtype), poisoned(shape, dtype)), *inputs)


def test_misaligned_and_in_place():
    inputs = make_inputs((5, 64), np.float16)
    x, bias, dy = map(misaligned, inputs)
    check(run(x, bias, dy, y=x, dx=dy), *inputs)


def test_extreme_inputs_stay_finite():
    x = np.float32([[-1e30, -100, -12, 0, 12, 100, 1e30]])
    y, dx, _ = run(
        x, np.zeros(7, np.float32), np.ones_like(x), poisoned(x.shape), poisoned(x.shape)
    )
    assert_close(y, np.maximum(x, 0), scale=1)
    assert_close(dx, [[0, 0, 0, 0.5, 1, 1, 1]])


def test_gradients_match_finite_differences():
    x, bias, dy = make_inputs((3, 7), np.float32)
    _, dx, dbias = run(x, bias, dy, poisoned(x.shape), poisoned(x.shape))
    assert_close(dx, numeric_gradient(lambda x: bias_gelu(x, bias), x, dy))
    assert_close(dbias, numeric_gradient(lambda bias: bias_gelu(x, bias), bias, dy))


def test_bad_arguments_are_refused():
    x, y = np.ones(4, np.float32), poisoned(4)
    for arguments in [(3, y, x, x, 1, 4), (0, y, x, None, 1, 4), (0, y, x, x, -1, 4)]:
        with pytest.raises(CudaError, match="cudaErrorInvalidValue"):
            kernels.nfc_bias_gelu_forward(*arguments, None)
    with pytest.raises(CudaError, match="cudaErrorInvalidValue"):
        kernels.nfc_bias_gelu_backward(0, y, poisoned(4), x, x, x, None, 1, 4, None)
