"""Adam on the host against a float64 reference."""

import errno

import numpy as np
import pytest

from nfc_tools.testing import assert_close, load, misaligned, random_normal

kernels = load("cpu_adam.cpp")

OPTIONS = {
    "learning_rate": 0.5,
    "beta1": 0.9,
    "beta2": 0.999,
    "epsilon": 0.01,
    "weight_decay": 0.1,
    "loss_scale": 8.0,
    "step": 1,
    "decoupled": False,
}


def adam(weights, gradients, m, v, options):
    beta1, beta2, step = options["beta1"], options["beta2"], options["step"]
    decay = options["weight_decay"] * np.float64(weights)
    g = np.float64(gradients) / options["loss_scale"] + (0 if options["decoupled"] else decay)
    m = beta1 * np.float64(m) + (1 - beta1) * g
    v = beta2 * np.float64(v) + (1 - beta2) * g**2
    update = m / (1 - beta1**step) / (np.sqrt(v / (1 - beta2**step)) + options["epsilon"])
    return (
        weights - options["learning_rate"] * (update + (decay if options["decoupled"] else 0)),
        m,
        v,
    )


def make_state(count):
    return [random_normal(count, seed=1), np.zeros(count, np.float32), np.zeros(count, np.float32)]


def run(state, gradients, options, threads):
    return kernels.nfc_cpu_adam(state[0], gradients, *state[1:], gradients.size, options, threads)


@pytest.mark.parametrize("count", [0, 1, 3, 4, 5, 1001, 200_003])
@pytest.mark.parametrize("decoupled", [False, True])
def test_several_steps(decoupled, count):
    state = [misaligned(array) for array in make_state(count)]
    for step in [1, 2, 3, 10_000]:
        options = OPTIONS | {"step": step, "decoupled": decoupled}
        gradients = random_normal(count, seed=step + 1, std=8)
        expected = adam(state[0], gradients, *state[1:], options)
        assert run(state, gradients, options, threads=0) == 0
        for name, result, wanted in zip(["weights", "m", "v"], state, expected, strict=True):
            assert_close(result, wanted, name=name)


@pytest.mark.parametrize("count", [6, 2001])
def test_nothing_is_written_past_the_end(count):
    state = make_state(count + 4)
    before = np.array(state)
    assert run(state, np.ones(count, np.float32), OPTIONS, threads=1) == 0
    assert_close(np.array(state)[:, count:], before[:, count:], tolerance=0)


@pytest.mark.parametrize("threads", [2, 3, 64])
def test_any_number_of_threads_gives_the_same_bits(threads):
    alone, shared, gradients = (
        make_state(270_001),
        make_state(270_001),
        random_normal(270_001, seed=2),
    )
    assert run(alone, gradients, OPTIONS, 1) == run(shared, gradients, OPTIONS, threads) == 0
    assert_close(shared, alone, tolerance=0)


@pytest.mark.parametrize(
    "change",
    [
        {"step": 0},
        {"beta1": 1},
        {"beta2": -0.1},
        {"loss_scale": 0},
        {"learning_rate": np.nan},
        {"epsilon": -1},
        {"weight_decay": -1},
    ],
    ids=str,
)
def test_bad_options_are_refused(change):
    state = make_state(4)
    assert run(state, np.ones(4, np.float32), OPTIONS | change, 1) == errno.EINVAL
    assert_close(state, make_state(4), tolerance=0)


def test_bad_arguments_are_refused():
    weights, m, v = make_state(4)
    for gradients, count, threads in [(None, 4, 1), (m, -1, 1), (m, 4, -1)]:
        assert (
            kernels.nfc_cpu_adam(weights, gradients, m, v, count, OPTIONS, threads) == errno.EINVAL
        )
