"""Cross entropy against a float64 reference."""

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

kernels = load("cross_entropy.cu")

DTYPES = {np.float32: "NFC_FLOAT", np.float16: "NFC_HALF", bfloat16: "NFC_BFLOAT16"}
# Odd vocabularies put the rows at every alignment.
SHAPES = [(0, 5), (1, 2), (530, 7), (9, 64), (9, 1001), (5, 9001)]
PADDING = -100


def setup_module():
    kernels.nfc_set_multiprocessors(1)  # Small inputs then go round every grid-stride loop.


def log_softmax(logits):
    shifted = np.float64(logits) - np.float64(logits).max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def smoothed_targets(targets, vocab, smoothing):
    return np.where(np.arange(vocab) == targets[:, None], 1 - smoothing, smoothing / (vocab - 1))


def cross_entropy(logits, targets, smoothing, padding=PADDING):
    wanted = smoothed_targets(targets, logits.shape[1], smoothing)
    losses = -(wanted * np.where(wanted > 0, log_softmax(logits), 0)).sum(-1)
    return np.where(targets == padding, 0, losses)


def cross_entropy_gradient(dlosses, logits, targets, smoothing, padding=PADDING):
    error = np.exp(log_softmax(logits)) - smoothed_targets(targets, logits.shape[1], smoothing)
    return np.where(targets[:, None] == padding, 0, dlosses[:, None] * error)


def make_inputs(shape, dtype, mean=0):
    rows, vocab = shape
    targets = np.random.default_rng(1).integers(0, vocab, rows, np.int32)
    targets[1:2], targets[2:3], targets[3::4] = 0, vocab - 1, PADDING
    return random_normal(shape, dtype, seed=2, mean=mean), targets, random_normal(rows, seed=3)


def run(logits, targets, dlosses, smoothing, padding=PADDING, dlogits=None):
    dtype, options = DTYPES[logits.dtype.type], (*logits.shape, padding, smoothing, None)
    losses, log_sums = poisoned(len(logits)), poisoned(len(logits))
    dlogits = poisoned(logits.shape, logits.dtype) if dlogits is None else dlogits
    kernels.nfc_cross_entropy_forward(dtype, losses, log_sums, logits, targets, *options)
    kernels.nfc_cross_entropy_backward(dtype, dlogits, dlosses, logits, log_sums, targets, *options)
    assert np.isfinite(log_sums).all()
    return losses, dlogits


def check(results, logits, targets, dlosses, *options, tolerance=None):
    assert_close(results[0], cross_entropy(logits, targets, *options), name="losses")
    expected = cross_entropy_gradient(dlosses, logits, targets, *options)
    assert_close(results[1], expected, name="dlogits", tolerance=tolerance)


@pytest.mark.parametrize("smoothing", [0, 0.25])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("dtype", DTYPES)
def test_forward_and_backward(dtype, shape, smoothing):
    inputs = make_inputs(shape, dtype)
    check(run(*inputs, smoothing), *inputs, smoothing)


@pytest.mark.parametrize("mean", [-200, 200])
def test_large_logits(mean):
    inputs = make_inputs((6, 301), np.float32, mean)
    check(run(*inputs, 0.25), *inputs, 0.25, tolerance=1e-4)


def test_misaligned_and_in_place():
    logits, *rest = make_inputs((5, 64), np.float16)
    shifted = misaligned(logits)
    check(run(shifted, *rest, 0.25, dlogits=shifted), logits, *rest, 0.25)


def test_padding_may_be_a_word_and_its_logits_are_not_read():
    logits, _, dlosses = make_inputs((3, 9), np.float32)
    targets = np.int32([4, 0, 8])
    unread = np.where(targets[:, None] == 0, np.nan, logits)
    check(run(unread, targets, dlosses, 0.25, 0), logits, targets, dlosses, 0.25, 0)


def test_banned_words():
    logits, _, dlosses = make_inputs((2, 40), np.float32)
    logits[:, :21] = -np.inf
    targets = np.int32([21, 39])
    check(run(logits, targets, dlosses, 0), logits, targets, dlosses, 0)


def test_a_target_outside_the_vocabulary_gives_nan():
    logits, _, dlosses = make_inputs((2, 5), np.float32)
    losses, dlogits = run(logits, np.int32([-1, 5]), dlosses, 0, dlogits=np.zeros_like(logits))
    assert np.isnan(losses).all()
    assert np.isnan(dlogits).all()


def test_a_vocabulary_of_one():
    losses, dlogits = run(*make_inputs((3, 1), np.float32), 0.25)
    assert_close(losses, np.zeros(3), scale=0.1)
    assert_close(dlogits, np.zeros((3, 1)), scale=0.1)


def test_gradient_matches_finite_differences():
    logits, targets, dlosses = make_inputs((5, 7), np.float32)
    expected = numeric_gradient(lambda x: cross_entropy(x, targets, 0.25), logits, dlosses)
    assert_close(run(logits, targets, dlosses, 0.25)[1], expected)


def test_bad_arguments_are_refused():
    logits, targets, dlosses = make_inputs((2, 5), np.float32)
    for arguments in [
        (targets, 2, 5, 0, -0.1),
        (targets, 2, 5, 0, 1.5),
        (None, 2, 5, 0, 0.0),
        (targets, 2, -5, 0, 0.0),
    ]:
        with pytest.raises(CudaError, match="cudaErrorInvalidValue"):
            kernels.nfc_cross_entropy_forward(0, poisoned(2), poisoned(2), logits, *arguments, None)
        with pytest.raises(CudaError, match="cudaErrorInvalidValue"):
            kernels.nfc_cross_entropy_backward(
                0, poisoned(10), dlosses, logits, dlosses, *arguments, None
            )
