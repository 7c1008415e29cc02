"""Layer normalisation against a float64 reference."""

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

kernels = load("layer_norm.cu")

DTYPES = {np.float32: "NFC_FLOAT", np.float16: "NFC_HALF", bfloat16: "NFC_BFLOAT16"}
# Empty, odd, more rows than one grid, several slabs, a team of several warps, past the registers.
SHAPES = [(0, 5), (1, 3), (70, 7), (530, 16), (200, 300), (3, 1000), (5, 9001)]
COLUMN_SUM_SLABS = 128
EPSILON = 0.01


def setup_module():
    kernels.nfc_set_multiprocessors(1)  # Small inputs then go round every grid-stride loop.


def statistics(x, epsilon=EPSILON):
    x = np.float64(x)
    return x.mean(-1, keepdims=True), 1 / np.sqrt(x.var(-1, keepdims=True) + epsilon)


def layer_norm(x, gamma, beta):
    mean, rstd = statistics(x)
    return (np.float64(x) - mean) * rstd * np.float64(gamma) + np.float64(beta)


def layer_norm_gradients(dy, x, gamma):
    mean, rstd = statistics(x)
    dy, normalised = np.float64(dy), (np.float64(x) - mean) * rstd
    g = dy * np.float64(gamma)
    slope = (g * normalised).mean(-1, keepdims=True)
    dx = rstd * (g - g.mean(-1, keepdims=True) - normalised * slope)
    return dx, (dy * normalised).sum(0), dy.sum(0)


def make_inputs(shape, dtype, mean=3):
    x = random_normal(shape, dtype, seed=1, mean=mean, std=2)
    gamma = random_normal(shape[1], dtype, seed=2, mean=1)
    return x, gamma, random_normal(shape[1], dtype, seed=3), random_normal(shape, dtype, seed=4)


def run_forward(x, gamma, beta, place=np.asarray):
    y, mean, rstd = place(poisoned(x.shape, x.dtype)), poisoned((len(x), 1)), poisoned((len(x), 1))
    kernels.nfc_layer_norm_forward(
        DTYPES[x.dtype.type], y, mean, rstd, x, gamma, beta, *x.shape, EPSILON, None
    )
    return y, mean, rstd


def run_backward(dy, x, gamma, mean, rstd, place=np.asarray):
    cols = x.shape[1]
    gradients = place(poisoned(x.shape, x.dtype)), poisoned(cols), poisoned(cols)
    workspace = poisoned(2 * COLUMN_SUM_SLABS * cols)
    kernels.nfc_layer_norm_backward(
        DTYPES[x.dtype.type], *gradients, dy, x, gamma, mean, rstd, workspace, *x.shape, None
    )
    return gradients


def check(x, gamma, beta, dy, place=np.asarray, tolerance=None):
    y, *saved = run_forward(x, gamma, beta, place)
    results = [y, *saved, *run_backward(dy, x, gamma, *saved, place)]
    expected = [layer_norm(x, gamma, beta), *statistics(x), *layer_norm_gradients(dy, x, gamma)]
    names = ["y", "mean", "rstd", "dx", "dgamma", "dbeta"]
    for name, result, wanted in zip(names, results, expected, strict=True):
        assert_close(result, wanted, name=name, tolerance=tolerance)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("dtype", DTYPES)
def test_forward_and_backward(dtype, shape):
    check(*make_inputs(shape, dtype))


def test_misaligned():
    check(*map(misaligned, make_inputs((5, 64), np.float16)), place=misaligned)


def test_large_mean():
    # A float near 10,000 has steps of 0.001. E[x^2] - E[x]^2 would keep no digit of the variance.
    check(*make_inputs((4, 301), np.float32, mean=10_000), tolerance=2e-3)


def test_one_column_gives_beta():
    x, gamma, beta, dy = make_inputs((3, 1), np.float32)
    y, mean, rstd = run_forward(x, gamma, beta)
    assert_close(y, np.tile(beta, (3, 1)))
    assert_close(run_backward(dy, x, gamma, mean, rstd)[0], np.zeros((3, 1)), scale=1)


def test_no_columns():
    x, gamma, beta, dy = make_inputs((3, 0), np.float32)
    _, mean, rstd = run_forward(x, gamma, beta)
    run_backward(dy, x, gamma, mean, rstd)
    assert_close(mean, np.zeros((3, 1)))
    assert_close(rstd, np.full((3, 1), EPSILON**-0.5))


def test_statistics_are_optional():
    x, gamma, beta, _ = make_inputs((3, 9), np.float32)
    y = poisoned(x.shape)
    kernels.nfc_layer_norm_forward("NFC_FLOAT", y, None, None, x, gamma, beta, 3, 9, EPSILON, None)
    assert_close(y, layer_norm(x, gamma, beta))


def test_gradients_match_finite_differences():
    x, gamma, beta, dy = make_inputs((3, 7), np.float32)
    dx, dgamma, dbeta = run_backward(dy, x, gamma, *run_forward(x, gamma, beta)[1:])
    assert_close(dx, numeric_gradient(lambda x: layer_norm(x, gamma, beta), x, dy))
    assert_close(dgamma, numeric_gradient(lambda gamma: layer_norm(x, gamma, beta), gamma, dy))
    assert_close(dbeta, numeric_gradient(lambda beta: layer_norm(x, gamma, beta), beta, dy))


def test_bad_arguments_are_refused():
    x = np.ones(4, np.float32)
    for arguments in [(x, 1, 4, 0.0), (x, 1, 4, np.nan), (x, 1, -4, 1.0), (None, 1, 4, 1.0)]:
        with pytest.raises(CudaError, match="cudaErrorInvalidValue"):
            kernels.nfc_layer_norm_forward(0, poisoned(4), None, None, x, x, *arguments, None)
    with pytest.raises(CudaError, match="cudaErrorInvalidValue"):
        kernels.nfc_layer_norm_backward(0, *poisoned((3, 4)), x, x, x, x, x, None, 1, 4, None)
