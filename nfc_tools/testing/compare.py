"""Make a kernel's inputs and outputs, and compare its results with a reference.

The comparison is built so that a kernel that does nothing cannot pass: outputs start poisoned,
NaN equals nothing, and the tolerance follows the size of the data rather than a fixed floor.
"""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from nfc_tools.testing.foreign import untensored

Array = NDArray[Any]
Shape = int | Sequence[int]

POISON_BYTE = 0xA5
WORST_SHOWN = 5
VECTOR_BYTES = 16

# Wide types accumulate in themselves, so they need room for the errors of a long sum. Narrow
# types accumulate in float and round once, so two units in the last place are enough.
WIDE_TOLERANCES = {"float32": 2e-5, "float64": 1e-11}
NARROW_ULPS = 2


def poisoned(shape: Shape, dtype: DTypeLike = np.float32) -> Array:
    """Return an output array that fails `assert_close` wherever the kernel does not write.

    It holds NaN, or the byte 0xA5 repeated if the type has no NaN.
    """
    array = np.empty(shape, dtype)
    array.reshape(-1).view(np.uint8).fill(POISON_BYTE)
    if _is_float(array.dtype):
        array.fill(np.nan)
    return array


def random_normal(
    shape: Shape, dtype: DTypeLike = np.float32, *, seed: int, mean: float = 0, std: float = 1
) -> Array:
    """Return seeded normal samples, rounded to `dtype`."""
    return np.random.default_rng(seed).normal(mean, std, shape).astype(dtype)


def misaligned(array: Array) -> Array:
    """Return a copy that starts one element past a 16-byte boundary, as a slice of a tensor may."""
    array = untensored(array)
    storage = np.zeros(array.nbytes + VECTOR_BYTES, np.uint8)
    start = (array.itemsize - storage.ctypes.data) % VECTOR_BYTES
    copy: Array = storage[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def numeric_gradient(
    function: Callable[[Array], ArrayLike], at: ArrayLike, upstream: ArrayLike = 1.0
) -> Array:
    """Return the gradient of sum(upstream * function(x)) at `at`, by central differences.

    `function` gets float64 and is called twice for each element, so keep `at` small.
    """
    point = np.array(untensored(at), np.float64)
    weights = np.asarray(untensored(upstream), np.float64)
    gradient = np.empty_like(point)
    for index in np.ndindex(point.shape):
        centre = float(point[index])
        step = 1e-6 * max(1.0, abs(centre))
        point[index] = centre + step
        above = np.array(function(point), np.float64)
        point[index] = centre - step
        below = np.array(function(point), np.float64)
        point[index] = centre
        gradient[index] = np.sum(weights * (above - below)) / (2 * step)
    return gradient


def assert_close(
    actual: ArrayLike,
    expected: ArrayLike,
    *,
    tolerance: float | None = None,
    scale: float | None = None,
    name: str = "result",
) -> None:
    """Fail unless |actual - expected| <= tolerance * (|expected| + scale) everywhere.

    `tolerance` defaults to what the type of `actual` can hold. `scale` defaults to the median
    magnitude of the nonzero expected values, which a few huge values cannot inflate; give it when
    the result is a small difference of large terms. Shapes must be equal, infinities and integers
    must match exactly, and NaN on either side fails.
    """
    __tracebackhide__ = True
    actual, expected = np.asarray(untensored(actual)), np.asarray(untensored(expected))
    if tolerance is not None and not 0 <= tolerance < 0.5:
        raise ValueError(f"tolerance must be in [0, 0.5), or zeros would pass; got {tolerance}")
    if scale is not None and not 0 <= scale < np.inf:
        raise ValueError(f"scale must be finite and not negative; got {scale}")
    if actual.shape != expected.shape:
        raise AssertionError(f"{name} has shape {actual.shape}, expected {expected.shape}")
    if "c" in (actual.dtype.kind, expected.dtype.kind):
        assert_close(actual.real, expected.real, tolerance=tolerance, scale=scale, name=name)
        assert_close(actual.imag, expected.imag, tolerance=tolerance, scale=scale, name=name)
        return

    if actual.dtype == np.bool_:
        actual = actual.view(np.uint8)  # As a bool, poison would read as True.
    got, wanted = actual.astype(np.float64), expected.astype(np.float64)
    with np.errstate(invalid="ignore", over="ignore"):
        error = np.abs(got - wanted)
    if _is_float(actual.dtype):
        allowed = _allowed_error(wanted, actual.dtype, tolerance, scale)
        wrong = ~((got == wanted) | (error <= allowed))
    else:
        allowed = np.zeros(actual.shape)
        wrong = actual != expected
    if wrong.any():
        raise AssertionError(_describe(name, actual, expected, wrong, error, allowed))


def _is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" or dtype.name.startswith(("bfloat", "float"))


def _allowed_error(
    wanted: Array, dtype: np.dtype[Any], tolerance: float | None, scale: float | None
) -> Array:
    limits = (np if dtype.type.__module__ == "numpy" else import_module("ml_dtypes")).finfo(dtype)
    if tolerance is None:
        narrow = min(NARROW_ULPS * float(limits.eps), 0.25)
        tolerance = WIDE_TOLERANCES.get(dtype.name, narrow)
    magnitude = np.where(np.isfinite(wanted), np.abs(wanted), 0.0)
    if scale is None:
        nonzero = magnitude[magnitude > 0]
        scale = float(np.median(nonzero)) if nonzero.size else 0.0
    # Below the normal range, rounding alone is off by up to half of the smallest step.
    rounding = float(limits.smallest_subnormal) / 2 if tolerance else 0.0
    return np.asarray(tolerance * magnitude + tolerance * scale + rounding)


def _describe(
    name: str, actual: Array, expected: Array, wrong: Array, error: Array, allowed: Array
) -> str:
    lines = [f"{name}: {wrong.sum()} of {wrong.size} {actual.dtype} elements are wrong"]
    if nans := int(np.isnan(actual.astype(np.float64)).sum()):
        lines.append(f"{nans} are NaN: never written, if the output was poisoned")
    if np.isnan(expected.astype(np.float64)).any():
        lines.append("the reference holds NaN, which never passes")
    if not actual.any():
        lines.append("every element is zero")

    places = np.flatnonzero(wrong)
    with np.errstate(all="ignore"):
        excess = np.nan_to_num(np.ravel(error / allowed)[places], nan=np.inf, posinf=np.inf)
    worst_first = np.lexsort((-np.ravel(error)[places], -excess))
    lines.append("worst elements:")
    for place in places[worst_first[:WORST_SHOWN]]:
        index = np.unravel_index(place, actual.shape)
        lines.append(
            f"  {[int(axis) for axis in index]}: got {_show(actual[index])}, "
            f"expected {_show(expected[index])} "
            f"(off by {error[index]:.3g}, allowed {allowed[index]:.3g})"
        )
    return "\n".join(lines)


def _show(value: Any) -> str:
    return f"{float(value):.9g}" if _is_float(value.dtype) else str(value)
