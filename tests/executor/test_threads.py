import numpy as np
import pytest

from nfc_tools.executor.messages import Options
from nfc_tools.project.project import Project
from nfc_tools.testing import bfloat16, load, session

X = np.random.default_rng(0).integers(-4, 4, 64, np.int32)
LANES = np.arange(64)


@pytest.fixture(scope="module", params=[True, False], ids=["checked", "unchecked"])
def kernels(request, tmp_path_factory):
    project = Project.around(tmp_path_factory.mktemp("project"))
    session.SESSIONS[None] = session.Session(project, Options(is_checked=request.param))
    yield load("cases/threads.cu")
    session.SESSIONS.pop(None).close()


def by_warp(function):
    return np.concatenate([np.broadcast_to(function(warp), 32) for warp in X.reshape(2, 32)])


def mask(truths):
    return np.packbits(truths, axis=-1, bitorder="little").view(np.int32)[..., 0]


def test_warp_operations(kernels):
    out = np.zeros((12, 64), np.int32)
    kernels.warp_operations.launch(1, 64)(X, out)
    expected = [
        X[LANES // 8 * 8 + 5],
        X[np.where(LANES % 32 >= 3, LANES - 3, LANES)],
        X[np.where(LANES % 16 < 13, LANES + 3, LANES)],
        X[LANES ^ 9],
        by_warp(lambda warp: mask(warp > 0)),
        by_warp(lambda warp: (warp > -4).all() + 2 * (warp > 2).any()),
        by_warp(lambda warp: mask(warp[:, None] == warp)),
        np.zeros(64),
        by_warp(np.min),
        by_warp(np.sum),
        np.where(LANES % 3, 0, np.repeat(mask(LANES.reshape(2, 32) % 3 == 0), 32)),
        np.full(64, (X > 0).sum()),
    ]
    np.testing.assert_array_equal(out, expected)


def test_teams_that_diverge(kernels):
    out, values = np.zeros(48, np.int32), X.copy()
    kernels.uneven_teams.launch(1, (16, 4))(X, out)
    for step in range(7):
        values = np.where(step < LANES // 8, values + values[LANES ^ 1 + step], values)
    np.testing.assert_array_equal(out, (values + values[8 * (7 - (LANES ^ 8) // 8)])[:48])


def test_atomics(kernels):
    whole, real, half = np.zeros(5, np.int32), np.zeros(1, np.float32), np.zeros(2, np.float16)
    kernels.atomics.launch(3, 64)(whole, real, half)
    assert whole.tolist() == [3 * LANES.sum(), -58, np.bitwise_xor.reduce(LANES**2), 2, 8]
    assert (real.tolist(), half.tolist()) == ([96], [0, 48])


def test_recursion_function_pointers_and_initialised_variables(kernels):
    out = np.zeros(64, np.int32)
    kernels.calls.launch(1, 64)(out)
    fibonacci = np.array([0, 1, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89])
    np.testing.assert_array_equal(
        out - 20, np.where(LANES < 32, fibonacci[LANES % 12], (LANES ^ 1) % 12)
    )


@pytest.mark.parametrize(
    ("inputs", "outputs", "m", "n"),
    [
        (np.float16, np.float32, 16, 16),
        (np.float16, np.float16, 32, 8),
        (bfloat16, np.float32, 8, 32),
        (np.int8, np.int32, 16, 16),
    ],
)
def test_wmma(kernels, inputs, outputs, m, n):
    a, b, c = (
        np.random.default_rng(1).integers(-5, 5, each) for each in ((m, 16), (n, 16), (m, n))
    )
    b, actual = b[::-1] // 2, c.astype(outputs)
    kernels.fragments.launch(1, 32)(a.astype(inputs), b.astype(inputs), actual)
    np.testing.assert_array_equal(actual, 2 * (a @ b.T + c))


def test_async_copy_ldmatrix_and_mma(kernels):
    random = np.random.default_rng(2)
    a, b = (random.integers(-9, 9, shape).astype(np.float16) for shape in ((16, 16), (15, 8)))
    c = np.zeros((16, 8), np.float32)
    kernels.tile_product.launch(1, 32)(a, b, c)
    np.testing.assert_array_equal(c, a[:, :15] @ b)
