"""Operations over lists of tensors against float64 references."""

import numpy as np
import pytest

from nfc_tools.testing import (
    CudaError,
    assert_close,
    bfloat16,
    host,
    load,
    misaligned,
    poisoned,
    random_normal,
)

kernels = load("multi_tensor.cu")

DTYPES = {np.float32: "NFC_FLOAT", np.float16: "NFC_HALF", bfloat16: "NFC_BFLOAT16"}
# A chunk is 8192 elements, and a launch takes 64 tensors.
SIZES = [5, 0, 8193, 1, *range(2, 62), 0, 3, 8192, 70]
SGD = {
    "learning_rate": 0.5,
    "momentum": 0.75,
    "dampening": 0.0,
    "weight_decay": 0.125,
    "loss_scale": 4.0,
    "nesterov": False,
    "first_step": False,
}
ADAM = {
    "learning_rate": 0.5,
    "beta1": 0.8,
    "beta2": 0.95,
    "epsilon": 0.01,
    "weight_decay": 0.125,
    "loss_scale": 4.0,
    "step": 3,
    "decoupled": True,
}


def setup_module():
    kernels.nfc_set_multiprocessors(1)  # Small inputs then go round every grid-stride loop.


def sgd(w, gradient, buffer, options):
    step = g = gradient / options["loss_scale"] + options["weight_decay"] * w
    if momentum := options["momentum"]:
        buffer = g if options["first_step"] else momentum * buffer + (1 - options["dampening"]) * g
        step = g + momentum * buffer if options["nesterov"] else buffer
    return w - options["learning_rate"] * step, buffer


def adam(w, gradient, m, v, options):
    decays = [options["weight_decay"] * w, 0]
    outside, inside = decays if options["decoupled"] else reversed(decays)
    g = gradient / options["loss_scale"] + inside
    m = m + (1 - options["beta1"]) * (g - m)
    v = v + (1 - options["beta2"]) * (g * g - v)
    m_bias, v_bias = (1 - options[beta] ** options["step"] for beta in ("beta1", "beta2"))
    update = m / m_bias / (np.sqrt(v / v_bias) + options["epsilon"]) + outside
    return w - options["learning_rate"] * update, m, v


def lamb(w, gradient, m, v, options, sizes, max_norm):
    clip = max(1, np.linalg.norm(gradient) / options["loss_scale"] / max_norm)
    stepped, m, v = adam(w, gradient / clip, m, v, options | {"learning_rate": 1})
    update = w - stepped
    norms = zip(tensor_norms(w, sizes), tensor_norms(update, sizes), strict=True)
    trust = [of_w / of_update if of_w and of_update else 1 for of_w, of_update in norms]
    return w - options["learning_rate"] * np.repeat(trust, sizes) * update, m, v


def tensor_norms(flat, sizes):
    return np.array([np.linalg.norm(tensor) for tensor in np.split(flat, np.cumsum(sizes))[:-1]])


def tensors(sizes, dtype, seed):
    """Every third tensor is misaligned."""
    made = [random_normal(size, dtype, seed=1000 * seed + i) for i, size in enumerate(sizes)]
    return [misaligned(tensor) if i % 3 == 1 else tensor for i, tensor in enumerate(made)]


def extents(sizes):
    return host(np.array(sizes, np.int64)), len(sizes)


def workspace(sizes):
    return poisoned(kernels.nfc_multi_tensor_workspace_floats(*extents(sizes)))


class Model:
    """Weights, gradients and optimiser state. Narrow types get master weights if asked."""

    def __init__(self, dtype, masters, sizes=SIZES):
        self.weights, self.gradients = tensors(sizes, dtype, 1), tensors(sizes, dtype, 2)
        self.masters = tensors(sizes, np.float32, 3) if masters else None
        self.m = tensors(sizes, np.float32, 4)
        self.v = [np.abs(tensor) for tensor in tensors(sizes, np.float32, 5)]
        self.head = DTYPES[dtype], self.weights, self.masters, self.gradients

    def flat(self):
        lists = self.masters or self.weights, self.gradients, self.m, self.v
        return [np.float64(np.concatenate(each)) for each in lists]

    def check(self, w, m, v=None):
        for name, wanted in [("weights", w), ("masters", w), ("m", m), ("v", v)]:
            if getattr(self, name) and wanted is not None:
                assert_close(np.concatenate(getattr(self, name)), wanted, name=name)


MODELS = pytest.mark.parametrize(
    ("dtype", "masters"), [(np.float32, False), (np.float16, True), (bfloat16, False)]
)


@pytest.mark.parametrize("dtype", DTYPES)
def test_scale(dtype):
    inputs, outputs = tensors(SIZES, dtype, 1), [poisoned(size, dtype) for size in SIZES]
    flag = np.int32([0])
    kernels.nfc_multi_tensor_scale(DTYPES[dtype], outputs, flag, inputs, *extents(SIZES), 0.3, None)
    assert_close(np.concatenate(outputs), 0.3 * np.float64(np.concatenate(inputs)))
    assert flag == 0


@pytest.mark.parametrize(
    ("value", "before", "after"), [(np.inf, 0, 1), (np.nan, 0, 1), (3e38, 0, 0), (1, 1, 1)]
)
def test_scale_flags_non_finite_inputs(value, before, after):
    values, flag = tensors([3, 2100], np.float32, 1), np.int32([before])
    values[1][[1, 9]] = value
    kernels.nfc_multi_tensor_scale(0, values, flag, values, *extents([3, 2100]), 4.0, None)
    assert flag == after


@pytest.mark.parametrize("sizes", [SIZES, [0], [9 * 8192 + 1], [1] * 260], ids=len)
@pytest.mark.parametrize("dtype", DTYPES)
def test_l2_norm(dtype, sizes):
    inputs, total, norms = tensors(sizes, dtype, 1), poisoned(1), poisoned(len(sizes))
    kernels.nfc_multi_tensor_l2_norm(
        DTYPES[dtype], total, norms, inputs, *extents(sizes), workspace(sizes), None
    )
    flat = np.float64(np.concatenate(inputs))
    assert_close(norms, tensor_norms(flat, sizes), name="norms")
    assert_close(total, [np.linalg.norm(flat)], name="total")


def test_an_empty_list_has_a_norm_of_zero():
    total = poisoned(1)
    kernels.nfc_multi_tensor_l2_norm("NFC_FLOAT", total, None, None, None, 0, None, None)
    assert_close(total, [0.0])


@pytest.mark.parametrize(
    "change",
    [
        {"dampening": 0.25},
        {"dampening": 0.25, "first_step": True},
        {"nesterov": True},
        {"momentum": 0.0},
    ],
    ids=str,
)
@MODELS
def test_sgd(dtype, masters, change):
    model, options = Model(dtype, masters, SIZES[:6]), SGD | change
    expected = sgd(*model.flat()[:3], options)
    buffers = model.m if options["momentum"] else None
    kernels.nfc_multi_tensor_sgd(*model.head, buffers, *extents(SIZES[:6]), options, None)
    model.check(*expected)


@pytest.mark.parametrize("decoupled", [False, True])
@MODELS
def test_adam(dtype, masters, decoupled):
    model, options = Model(dtype, masters), ADAM | {"decoupled": decoupled}
    expected = adam(*model.flat(), options)
    kernels.nfc_multi_tensor_adam(*model.head, model.m, model.v, *extents(SIZES), options, None)
    model.check(*expected)


@pytest.mark.parametrize(
    ("max_norm", "change"),
    [(2.0, {}), (100.0, {"epsilon": 0, "weight_decay": 0})],
    ids=["clipped", "unclipped"],
)
@MODELS
def test_lamb(dtype, masters, max_norm, change):
    model, options = Model(dtype, masters), ADAM | change
    (model.masters or model.weights)[0][:] = 0  # No weight to compare the update with.
    model.gradients[5][:] = model.m[5][:] = 0  # No update, if there is no decay.
    expected = lamb(*model.flat(), options, SIZES, max_norm)
    norm = np.float32([np.linalg.norm(model.flat()[1])])
    kernels.nfc_multi_tensor_lamb(
        *model.head,
        model.m,
        model.v,
        *extents(SIZES),
        options,
        norm,
        max_norm,
        workspace(SIZES),
        None,
    )
    model.check(*expected)


def test_bad_arguments_are_refused():
    model, one = Model(np.float32, False, [4]), np.float32([1])
    before, state = model.flat(), (model.m, model.v, *extents([4]))
    assert kernels.nfc_multi_tensor_workspace_floats(*extents([-1])) == -1
    assert kernels.nfc_multi_tensor_workspace_floats(None, 1) == -1
    for name, arguments in [
        ("sgd", (None, *extents([4]), SGD)),
        ("sgd", (model.m, *extents([4]), SGD | {"nesterov": True, "dampening": 0.5})),
        ("adam", (model.m, None, *extents([4]), ADAM)),
        ("adam", (model.m, model.v, *extents([-4]), ADAM)),
        ("adam", (*state, ADAM | {"step": 0})),
        ("lamb", (*state, ADAM, one, 0.0, workspace([4]))),
        ("lamb", (*state, ADAM, None, 1.0, workspace([4]))),
    ]:
        with pytest.raises(CudaError, match="cudaErrorInvalidValue"):
            kernels[f"nfc_multi_tensor_{name}"](*model.head, *arguments, None)
    model.check(before[0], *before[2:])
