"""Batched matrix products against a float64 reference."""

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

kernels = load("mul_mat.cu")

DTYPES = {np.float32: "NFC_FLOAT", np.float16: "NFC_HALF", bfloat16: "NFC_BFLOAT16"}
# (m, n, p, a_outer, a_inner, b_outer, b_inner). Tiles are 128 x 128, and 16 or 32 deep.
SHAPES = [
    (1, 1, 1, 1, 1, 1, 1),
    (0, 3, 5, 1, 1, 1, 1),
    (3, 0, 5, 1, 1, 1, 1),
    (3, 5, 0, 1, 1, 1, 1),
    (3, 5, 2, 1, 1, 0, 2),
    (3, 5, 2, 0, 0, 0, 0),
    (7, 5, 3, 2, 3, 4, 9),
    (24, 64, 40, 1, 1, 1, 1),
    (136, 131, 129, 1, 1, 1, 1),
    (9, 8, 130, 1, 2, 1, 2),
]


def setup_module():
    kernels.nfc_set_multiprocessors(1)  # Small inputs then go round every grid-stride loop.


def spread(a, batches):
    """A copy of its A for each batch of B."""
    for axis in (0, 1):
        a = np.repeat(a, batches[axis] // max(a.shape[axis], 1), axis)
    return np.float64(a)


def mul_mat(a, b):
    return np.float64(b) @ spread(a, b.shape).swapaxes(2, 3)


def mul_mat_gradients(dc, a, b):
    each = np.float64(dc).swapaxes(2, 3) @ np.float64(b)
    outer, inner = (b.shape[axis] // max(a.shape[axis], 1) for axis in (0, 1))
    da = each.reshape(a.shape[0], outer, a.shape[1], inner, *a.shape[2:]).sum((1, 3))
    return da, np.float64(dc) @ spread(a, b.shape)


def make_inputs(shape, dtype):
    m, n, p, *batches = shape
    a = random_normal((*batches[:2], m, n), dtype, seed=1)
    b = random_normal((*batches[2:], p, n), dtype, seed=2)
    return a, b, random_normal((*batches[2:], p, m), dtype, seed=3)


def run(shape, a, b, dc, place=np.asarray):
    dtype = DTYPES[a.dtype.type]
    c, da, db = (place(poisoned(like.shape, like.dtype)) for like in (dc, a, b))
    kernels.nfc_mul_mat_forward(dtype, c, a, b, shape, None)
    kernels.nfc_mul_mat_backward_a(dtype, da, dc, b, shape, None)
    kernels.nfc_mul_mat_backward_b(dtype, db, dc, a, shape, None)
    return c, da, db


def check(shape, dtype, place):
    a, b, dc = map(place, make_inputs(shape, dtype))
    c, da, db = run(shape, a, b, dc, place)
    expected_da, expected_db = mul_mat_gradients(dc, a, b)
    assert_close(c, mul_mat(a, b), name="c")
    assert_close(da, expected_da, name="da")
    assert_close(db, expected_db, name="db")


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("dtype", DTYPES)
def test_products(dtype, shape):
    check(shape, dtype, np.asarray)


@pytest.mark.parametrize("dtype", DTYPES)
def test_misaligned(dtype):
    check((16, 40, 8, 1, 1, 1, 1), dtype, misaligned)


def test_gradients_match_finite_differences():
    shape = (3, 4, 2, 1, 2, 2, 4)
    a, b, dc = make_inputs(shape, np.float32)
    _, da, db = run(shape, a, b, dc)
    assert_close(da, numeric_gradient(lambda a: mul_mat(a, b), a, dc))
    assert_close(db, numeric_gradient(lambda b: mul_mat(a, b), b, dc))


def test_bad_arguments_are_refused():
    x, y = np.ones(8, np.float32), poisoned(8)
    shapes = [
        (1, 1, 1, 2, 1, 3, 1),
        (1, 1, 1, 1, 2, 1, 3),
        (1, 1, 1, 0, 1, 1, 1),
        (1, -1, 1, 1, 1, 1, 1),
    ]
    for name in ["forward", "backward_a", "backward_b"]:
        for arguments in [(x, None, (1,) * 7), *((x, x, shape) for shape in shapes)]:
            with pytest.raises(CudaError, match="cudaErrorInvalidValue"):
                kernels[f"nfc_mul_mat_{name}"]("NFC_FLOAT", y, *arguments, None)
