import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2

from nfc_tools.testing.compare import (
    assert_close,
    misaligned,
    numeric_gradient,
    poisoned,
    random_normal,
)

FLOATS = [np.float64, np.float32, np.float16, bfloat16]


@pytest.mark.parametrize("dtype", [*FLOATS, float8_e4m3fn, float8_e5m2])
@pytest.mark.parametrize("size", [1e-2, 1, 50])
def test_rounding_passes_and_zeros_fail(dtype, size):
    expected = random_normal(1000, np.float64, seed=0, std=size)
    assert_close(expected.astype(dtype), expected)
    with pytest.raises(AssertionError, match="every element is zero"):
        assert_close(np.zeros(1000, dtype), expected)


@pytest.mark.parametrize("dtype", FLOATS)
def test_zeros_fail_for_a_long_softmax_row(dtype):
    with pytest.raises(AssertionError):
        assert_close(np.zeros(100_000, dtype), np.full(100_000, 1e-5))


def test_huge_values_do_not_hide_errors_in_the_rest():
    expected = np.array([1.0, 2.0, 3.0, -1e30])
    with pytest.raises(AssertionError, match="1 of 4"):
        assert_close(np.float32([1, 2.01, 3, -1e30]), expected)


@pytest.mark.parametrize("dtype", [*FLOATS, np.int32, np.int64, np.uint8, np.bool_, np.complex64])
@pytest.mark.parametrize("value", [0, 1])
def test_poison_never_passes(dtype, value):
    with pytest.raises(AssertionError):
        assert_close(poisoned((2, 3), dtype), np.full((2, 3), value, dtype))


def test_nan_fails_even_against_nan():
    with pytest.raises(AssertionError, match="reference holds NaN"):
        assert_close(poisoned(()), np.nan)


def test_infinities_must_match():
    assert_close(np.float32([np.inf, -np.inf, 1]), [np.inf, -np.inf, 1])
    for actual, expected in [(np.inf, -np.inf), (3e38, np.inf), (np.inf, 3e38)]:
        with pytest.raises(AssertionError):
            assert_close(np.float32([actual]), [expected])


def test_integers_are_exact_beyond_float_precision():
    with pytest.raises(AssertionError, match=str(2**60 + 1)):
        assert_close(np.int64([2**60 + 1]), np.int64([2**60]))


def test_shapes_do_not_broadcast():
    assert_close(np.ones((0, 3)), np.ones((0, 3)))
    with pytest.raises(AssertionError, match=r"dx has shape \(3, 1\), expected \(3,\)"):
        assert_close(np.ones((3, 1)), np.ones(3), name="dx")


def test_failure_lists_the_worst_elements_first():
    actual = np.ones((4, 5), np.float32)
    actual[0, 1], actual[2, 3], actual[3, 4] = 1.5, 9, np.nan
    with pytest.raises(AssertionError) as failure:
        assert_close(actual, np.ones((4, 5)))
    worst = str(failure.value).splitlines()[-3:]
    assert [line.split(":")[0].strip() for line in worst] == ["[3, 4]", "[2, 3]", "[0, 1]"]
    assert "got 9, expected 1" in worst[1]


def test_scale_admits_cancellation():
    with pytest.raises(AssertionError):
        assert_close(np.float32([1e-7]), [0.0])
    assert_close(np.float32([1e-7]), [0.0], scale=1)


@pytest.mark.parametrize("options", [{"tolerance": 0.5}, {"tolerance": np.nan}, {"scale": np.inf}])
def test_limits_that_pass_anything_are_refused(options):
    with pytest.raises(ValueError, match="must be"):
        assert_close([1.0], [1.0], **options)


@pytest.mark.parametrize("dtype", [np.uint8, bfloat16, np.float32, np.int64])
def test_misaligned_copies_one_element_past_a_boundary(dtype):
    array = np.arange(15).reshape(3, 5).astype(dtype)
    copy = misaligned(array)
    assert copy.ctypes.data % 16 == array.itemsize
    assert copy.flags.c_contiguous
    assert np.array_equal(copy, array)


def test_numeric_gradient_matches_calculus():
    x, upstream = random_normal((2, 3), np.float64, seed=1), random_normal((2, 3), seed=2)
    assert_close(numeric_gradient(np.sin, x, upstream), np.cos(x) * upstream, tolerance=1e-7)
    assert_close(numeric_gradient(lambda same: same, x), np.ones((2, 3)), tolerance=1e-7)
