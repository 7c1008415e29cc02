"""The cpu_adam kernel beside torch.optim.Adam, on the same tensors and as many threads.

    python benchmarks/cpu_adam.py

It needs PyTorch and a C++ compiler, and not nfc.
"""

import ctypes
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch

SOURCE = Path(__file__).resolve().parents[1] / "kernels" / "cpu_adam" / "cpu_adam.cpp"
STEPS = 9
MODELS = {
    "1 tensor of 10 thousand": [10_000],
    "1 tensor of 1 million": [1_000_000],
    "1 tensor of 30 million": [30_000_000],
    "4 GPT-2 blocks (48 tensors, 28 million)": [
        768 * n for n in (1, 1, 2304, 3, 768, 1, 1, 1, 3072, 4, 3072, 1)
    ]
    * 4,
}


class Options(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_double) for name in ("rate", "beta1", "beta2", "eps", "decay", "scale")),
        ("step", ctypes.c_int64),
        ("decoupled", ctypes.c_bool),
    )


class CpuAdam:
    """torch.optim.Adam's default settings, run by the kernel."""

    def __init__(self, library: ctypes.CDLL, weights: list[torch.Tensor]) -> None:
        self.update = library.nfc_cpu_adam
        self.update.argtypes = [*[ctypes.c_void_p] * 4, ctypes.c_int64, Options, ctypes.c_int]
        self.tensors = [(w, w.grad, torch.zeros_like(w), torch.zeros_like(w)) for w in weights]
        self.options = Options(1e-3, 0.9, 0.999, 1e-8, 0, 1, 0, False)

    def step(self) -> None:
        self.options.step += 1
        for tensors in self.tensors:
            pointers = [tensor.data_ptr() for tensor in tensors]
            if self.update(*pointers, tensors[0].numel(), self.options, torch.get_num_threads()):
                raise RuntimeError("cpu_adam refused its arguments")


def build(folder: str) -> ctypes.CDLL:
    library = f"{folder}/cpu_adam.so"
    flags = ["-std=c++17", "-O2", "-shared", "-fPIC", "-pthread"]
    subprocess.run([os.environ.get("CXX", "g++"), *flags, SOURCE, "-o", library], check=True)
    return ctypes.CDLL(library)


def make_weights(sizes: list[int]) -> list[torch.Tensor]:
    torch.manual_seed(0)
    weights = [torch.randn(size) for size in sizes]
    for weight in weights:
        weight.grad = torch.randn_like(weight)
    return weights


def median_milliseconds(step: Callable[[], object]) -> float:
    time.sleep(0.2)  # Lets PyTorch's idle threads stop spinning.
    seconds = []
    for _ in range(STEPS):
        start = time.perf_counter()
        step()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds) * 1e3


def main() -> None:
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads, median of {STEPS} steps")
    with tempfile.TemporaryDirectory() as folder:
        library = build(folder)
    for name, sizes in MODELS.items():
        weights, theirs = make_weights(sizes), make_weights(sizes)
        ours = median_milliseconds(CpuAdam(library, weights).step)
        default = median_milliseconds(torch.optim.Adam(theirs).step)
        torch.testing.assert_close(weights, theirs)
        fused = median_milliseconds(torch.optim.Adam(theirs, fused=True).step)
        print(
            f"{name}: {ours:.3f} ms; torch.optim.Adam {default:.3f} ms ({default / ours:.1f}x); "
            f"with fused=True {fused:.3f} ms ({fused / ours:.1f}x)"
        )


if __name__ == "__main__":
    main()
