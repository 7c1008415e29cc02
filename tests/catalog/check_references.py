"""The kernel tests' NumPy references against PyTorch on the CPU, in float64.

PyTorch is no dependency of nfc, so the default run does not collect this file. With it installed:

    pytest tests/catalog/check_references.py
"""

import runpy
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from nfc_tools.catalog.bench import Workload, time_torch
from nfc_tools.catalog.cases import CASES, COPY
from nfc_tools.catalog.families import shipped_folder
from nfc_tools.testing import assert_close, random_normal


def reference(family):
    return SimpleNamespace(**runpy.run_path(shipped_folder() / family / f"test_{family}.py"))


def normals(*shapes):
    return [random_normal(shape, np.float64, seed=seed) for seed, shape in enumerate(shapes)]


def autograd(function, inputs, upstream):
    """The function's value, and then the gradient of each input."""
    leaves = [torch.tensor(each, requires_grad=True) for each in inputs]
    value = function(*leaves)
    return [value.detach(), *torch.autograd.grad(value, leaves, torch.tensor(upstream))]


def agree(ours, theirs, tolerance=1e-10):
    for mine, wanted in zip(ours, theirs, strict=True):
        assert_close(np.float64(mine), np.asarray(wanted), tolerance=tolerance)


def test_softmax():
    ours, (x, bias, dy) = reference("softmax"), normals((4, 6), (4, 6), (4, 6))
    hidden = ~torch.ones(4, 6, dtype=torch.bool).tril(2)
    y = ours.softmax(x, 0.3, ours.causal_mask(4, 6), bias)
    theirs = autograd(
        lambda x: (0.3 * x + torch.tensor(bias)).masked_fill(hidden, -np.inf).softmax(1), [x], dy
    )
    agree([y, ours.softmax_gradient(dy, y, 0.3)], theirs)


def test_layer_norm():
    ours, (x, gamma, beta, dy) = reference("layer_norm"), normals((4, 6), 6, 6, (4, 6))
    theirs = autograd(
        lambda x, *rest: F.layer_norm(x, (6,), *rest, ours.EPSILON), [x, gamma, beta], dy
    )
    agree([ours.layer_norm(x, gamma, beta), *ours.layer_norm_gradients(dy, x, gamma)], theirs)


def test_bias_gelu():
    ours, (x, bias, dy) = reference("bias_gelu"), normals((4, 6), 6, (4, 6))
    dx = ours.bias_gelu_gradient(dy, x, bias)
    theirs = autograd(lambda x, bias: F.gelu(x + bias, approximate="tanh"), [x, bias], dy)
    agree([ours.bias_gelu(x, bias), dx, dx.sum(0)], theirs)


@pytest.mark.parametrize(
    ("name", "activate"),
    [("NFC_IDENTITY", torch.clone), ("NFC_RELU", F.relu), ("NFC_GELU", torch.nn.GELU("tanh"))],
)
def test_dropout(name, activate):
    ours, (x, bias, residual, dy) = reference("dropout"), normals((4, 6), 6, (4, 6), (4, 6))
    torch.manual_seed(0)
    mask = F.dropout(torch.ones(4, 6, dtype=torch.float64), 0.25).numpy() > 0
    torch.manual_seed(0)
    theirs = autograd(
        lambda x: F.dropout(activate(x + torch.tensor(bias)), 0.25) + torch.tensor(residual),
        [x],
        dy,
    )
    y = ours.dropout(x, bias, residual, mask, name, 0.25)
    agree([y, ours.dropout_gradient(dy, x, bias, mask, name, 0.25)], theirs, tolerance=1e-7)


@pytest.mark.parametrize("smoothing", [0, 0.25])
def test_cross_entropy(smoothing):
    ours, (logits, dlosses) = reference("cross_entropy"), normals((4, 6), 4)
    targets = np.array([0, 5, ours.PADDING, 2])
    # PyTorch spreads its smoothing over all 6 words, the target included.
    options = {"reduction": "none", "label_smoothing": smoothing * 6 / 5}
    theirs = autograd(
        lambda x: F.cross_entropy(x, torch.tensor(targets), **options), [logits], dlosses
    )
    dlogits = ours.cross_entropy_gradient(dlosses, logits, targets, smoothing)
    agree([ours.cross_entropy(logits, targets, smoothing), dlogits], theirs)


def test_mul_mat():
    ours, (a, b, dc) = reference("mul_mat"), normals((2, 3, 7, 5), (4, 9, 3, 5), (4, 9, 3, 7))
    theirs = autograd(
        lambda a, b: b @ a.repeat_interleave(2, 0).repeat_interleave(3, 1).mT, [a, b], dc
    )
    agree([ours.mul_mat(a, b), *ours.mul_mat_gradients(dc, a, b)], theirs)


def test_split_heads():
    merged, bias = normals((2, 5, 3, 4, 6), (3, 4, 6))
    parts = torch.tensor(merged + bias).flatten(2).chunk(3, -1)
    theirs = [part.unflatten(2, (4, 6)).transpose(1, 2) for part in parts]
    agree(reference("transform").split_heads(merged, bias), theirs)


@pytest.mark.parametrize("norm_first", [False, True])
@pytest.mark.parametrize("causal", [False, True])
def test_attention(causal, norm_first):
    ours = reference("attention")
    config = ours.CONFIG | {"causal": causal, "norm_first": norm_first}
    x, _, weights = ours.make_inputs(config, np.float64)
    visible = np.uint8([[[1, 1, 1, 1, 1]], [[1, 1, 1, 0, 0]]])
    y = ours.attention(x, weights, visible, [np.ones((30, 5)), np.ones((10, 12))], config)

    w, x = {name: torch.tensor(each) for name, each in weights.items()}, torch.tensor(x)
    layer = torch.nn.MultiheadAttention(12, 3, batch_first=True, dtype=torch.float64)
    names = ["in_proj_weight", "in_proj_bias", "out_proj.weight", "out_proj.bias"]
    layer.load_state_dict(dict(zip(names, w.values(), strict=False)))
    norm = (12,), w["gamma"], w["beta"], config["epsilon"]
    h = F.layer_norm(x, *norm) if norm_first else x
    future = torch.ones(5, 5, dtype=torch.bool).triu(1) if causal else None
    out = layer(h, h, h, key_padding_mask=torch.tensor(visible[:, 0] == 0), attn_mask=future)[0] + x
    agree([y], [(out if norm_first else F.layer_norm(out, *norm)).detach()])


def torch_steps(optimiser, w, gradients, loss_scale, **options):
    weights = torch.tensor(w)
    stepper = optimiser([weights], **options)
    for gradient in gradients:
        weights.grad = torch.tensor(gradient / loss_scale)
        stepper.step()
    return weights


@pytest.mark.parametrize("change", [{"dampening": 0.25}, {"nesterov": True}, {"momentum": 0.0}])
def test_sgd(change):
    ours, (w, *gradients) = reference("multi_tensor"), normals(9, 9, 9, 9)
    options, buffer = ours.SGD | change, None
    shared = {key: options[key] for key in ("momentum", "dampening", "weight_decay", "nesterov")}
    theirs = torch_steps(
        torch.optim.SGD, w, gradients, options["loss_scale"], lr=options["learning_rate"], **shared
    )
    for step, gradient in enumerate(gradients):
        w, buffer = ours.sgd(w, gradient, buffer, options | {"first_step": step == 0})
    agree([w], [theirs])


@pytest.mark.parametrize("optimiser", [torch.optim.Adam, torch.optim.AdamW])
@pytest.mark.parametrize("family", ["multi_tensor", "cpu_adam"])
def test_adam(family, optimiser):
    w, *gradients = normals(9, 9, 9, 9)
    theirs = torch_steps(
        optimiser, w, gradients, 4, lr=0.5, betas=(0.8, 0.95), eps=0.01, weight_decay=0.125
    )
    options = reference("multi_tensor").ADAM | {"decoupled": optimiser is torch.optim.AdamW}
    m = v = np.zeros(9)
    for step, gradient in enumerate(gradients, 1):
        w, m, v = reference(family).adam(w, gradient, m, v, options | {"step": step})
    agree([w], [theirs])


def test_tensor_norms():
    (flat,), sizes = normals(12), [5, 0, 7]
    theirs = [torch.linalg.vector_norm(each) for each in torch.tensor(flat).split(sizes)]
    agree(reference("multi_tensor").tensor_norms(flat, sizes), theirs)


@pytest.mark.parametrize(
    "case", [case for case in (COPY, *CASES) if case.eager], ids=lambda case: case.name
)
def test_the_eager_side_of_each_bench_case_runs(case):
    assert time_torch(case, Workload("bfloat16", 64, 128, 1), "cpu") > 0
