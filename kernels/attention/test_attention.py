"""The attention layer against a float64 reference, and its gradients against finite differences."""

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

kernels = load(
    "attention.cu",
    "../dropout/dropout.cu",
    "../layer_norm/layer_norm.cu",
    "../mul_mat/mul_mat.cu",
    "../reduce/reduce.cu",
    "../softmax/softmax.cu",
    "../transform/transform.cu",
)

DTYPES = {np.float32: "NFC_FLOAT", np.float16: "NFC_HALF", bfloat16: "NFC_BFLOAT16"}
# The layer rounds after each of its steps, so the errors of a narrow type add up.
TOLERANCES = {np.float32: 1e-4, np.float16: 0.02, bfloat16: 0.15}
CONFIG = {
    "dtype": "NFC_FLOAT",
    "batch": 2,
    "tokens": 5,
    "heads": 3,
    "head_size": 4,
    "mask_queries": 1,
    "causal": False,
    "norm_first": True,
    "epsilon": 0.01,
    "score_dropout": 0.25,
    "output_dropout": 0.125,
    "seed": 11,
    "offset": 6,
}


def attention(x, weights, visible, keeps, config):
    """`keeps` holds the two dropout masks, each already scaled by 1 / (1 - p)."""
    x, w = np.float64(x), {name: np.float64(array) for name, array in weights.items()}
    batch, tokens, heads, size = (config[key] for key in ("batch", "tokens", "heads", "head_size"))

    def normalise(rows):
        spread = np.sqrt(rows.var(-1, keepdims=True) + config["epsilon"])
        return (rows - rows.mean(-1, keepdims=True)) / spread * w["gamma"] + w["beta"]

    qkv = (normalise(x) if config["norm_first"] else x) @ w["qkv_weight"].T + w["qkv_bias"]
    q, k, v = qkv.reshape(batch, tokens, 3, heads, size).transpose(2, 0, 3, 1, 4)
    scores = np.exp(q @ k.swapaxes(2, 3) / np.sqrt(size))
    scores = (
        scores
        * (1 if visible is None else visible[:, None])
        * (np.tri(tokens) if config["causal"] else 1)
    )
    probabilities = scores / np.maximum(scores.sum(-1, keepdims=True), 1e-300)
    context = ((probabilities * keeps[0].reshape(scores.shape)) @ v).swapaxes(1, 2).reshape(x.shape)
    y = (context @ w["out_weight"].T + w["out_bias"]) * keeps[1].reshape(x.shape) + x
    return y if config["norm_first"] else normalise(y)


def make_inputs(config, dtype):
    hidden = config["heads"] * config["head_size"]
    x, dy = random_normal((2, config["batch"], config["tokens"], hidden), dtype, seed=1)
    weights = {
        "qkv_weight": random_normal((3 * hidden, hidden), dtype, seed=2, std=hidden**-0.5),
        "qkv_bias": random_normal(3 * hidden, dtype, seed=3, std=0.5),
        "out_weight": random_normal((hidden, hidden), dtype, seed=4, std=hidden**-0.5),
        "out_bias": random_normal(hidden, dtype, seed=5),
        "gamma": random_normal(hidden, dtype, seed=6, mean=1, std=0.2),
        "beta": random_normal(hidden, dtype, seed=7, std=0.5),
    }
    return x, dy, weights


def dropout_keeps(config):
    """The dropout family's own masks, at the shapes and offsets that attention.h states."""
    rows, heads = config["batch"] * config["tokens"], config["heads"]
    uses = [
        ((rows * heads, config["tokens"]), "score_dropout"),
        ((rows, heads * config["head_size"]), "output_dropout"),
    ]
    keeps = []
    for offset, (shape, rate) in enumerate(uses, config["offset"]):
        keep, mask = np.ones(shape, np.float32), poisoned(shape, np.uint8)
        options = "NFC_IDENTITY", config[rate], config["seed"], offset, None
        kernels.nfc_dropout_forward("NFC_FLOAT", keep, mask, keep, None, None, *shape, *options)
        keeps.append(mask / (1 - config[rate]))
    return keeps


def buffer(size):
    return np.full(size, 0xFF, np.uint8)  # NaN in every type.


def run(x, dy, weights, visible, config):
    saved = buffer(kernels.nfc_attention_saved_bytes(config))
    scratch_bytes = kernels.nfc_attention_scratch_bytes(config)
    y, dx = poisoned(x.shape, x.dtype), poisoned(x.shape, x.dtype)
    gradients = {
        name: poisoned(w.shape, w.dtype if w.ndim == 2 else np.float32)
        for name, w in weights.items()
    }
    kernels.nfc_attention_forward(
        y, saved, buffer(scratch_bytes), x, visible, weights, config, None
    )
    kernels.nfc_attention_backward(
        dx, gradients, buffer(scratch_bytes), dy, saved, x, weights, config, None
    )
    return y, dx, gradients


def check(config, dtype, visible):
    config = config | {"dtype": DTYPES[dtype]}
    x, dy, weights = make_inputs(config, dtype)
    y, dx, gradients = run(x, dy, weights, visible, config)
    keeps, tolerance = dropout_keeps(config), TOLERANCES[dtype]

    def layer(x=x, **changed):
        return attention(x, weights | changed, visible, keeps, config)

    assert_close(y, layer(), tolerance=tolerance, name="y")
    assert_close(dx, numeric_gradient(layer, x, dy), tolerance=tolerance, name="dx")
    for name, gradient in gradients.items():
        expected = numeric_gradient(lambda w, name=name: layer(**{name: w}), weights[name], dy)
        # A key's bias moves all of a query's scores alike, so its gradient is a sum that cancels.
        scale = np.abs(expected).mean()
        assert_close(gradient, expected, tolerance=tolerance, scale=scale, name=name)


@pytest.mark.parametrize("norm_first", [True, False])
@pytest.mark.parametrize("dtype", DTYPES)
def test_padded_keys(dtype, norm_first):
    visible = np.uint8([[[1, 1, 1, 1, 1]], [[1, 1, 1, 0, 0]]])
    check(CONFIG | {"norm_first": norm_first}, dtype, visible)


def test_causal_with_odd_sizes_and_no_dropout():
    change = {
        "causal": True,
        "tokens": 7,
        "heads": 1,
        "head_size": 5,
        "score_dropout": 0,
        "output_dropout": 0,
    }
    check(CONFIG | change, np.float32, None)


def test_a_mask_for_each_query_that_may_hide_every_key():
    visible = np.uint8(random_normal((2, 5, 5), seed=8) > -0.5)
    visible[1, 2] = 0
    check(CONFIG | {"mask_queries": 5}, np.float32, visible)


def test_more_rows_than_one_slab():
    check(CONFIG | {"batch": 3, "tokens": 23, "heads": 2, "head_size": 2}, np.float32, None)


@pytest.mark.parametrize("change", [{"batch": 0}, {"tokens": 0}], ids=str)
def test_no_tokens_give_zero_gradients(change):
    config = CONFIG | change
    for name, gradient in run(*make_inputs(config, np.float32), None, config)[2].items():
        assert_close(gradient, np.zeros(gradient.shape), name=name)


@pytest.mark.parametrize(
    "change",
    [
        {"heads": 0},
        {"tokens": -1},
        {"mask_queries": 2},
        {"output_dropout": 2},
        {"epsilon": 0},
        {"dtype": 3},
    ],
    ids=str,
)
def test_a_bad_configuration_is_refused(change):
    x, _, weights = make_inputs(CONFIG, np.float32)
    assert kernels.nfc_attention_saved_bytes(CONFIG | change) == -1
    assert kernels.nfc_attention_scratch_bytes(CONFIG | change) == -1
    with pytest.raises(CudaError, match="cudaErrorInvalidValue"):
        kernels.nfc_attention_forward(
            x.copy(), buffer(16), buffer(16), x, None, weights, CONFIG | change, None
        )


def test_a_misaligned_buffer_or_a_missing_weight_is_refused():
    x, _, weights = make_inputs(CONFIG, np.float32)
    for saved, change in [(misaligned(buffer(16)), {}), (buffer(16), {"beta": None})]:
        with pytest.raises(CudaError, match="cudaErrorInvalidValue"):
            kernels.nfc_attention_forward(
                x.copy(), saved, buffer(16), x, None, weights | change, CONFIG, None
            )
