"""The GPU back end. With no GPU, a call gets as far as the real runtime's refusal.

On hardware: pytest --nfc-backend gpu tests/testing/test_gpu.py
"""

from contextlib import nullcontext

import numpy as np
import pytest

from nfc_tools.executor.messages import Options
from nfc_tools.testing import CudaError, load, session
from nfc_tools.toolchain.gpu import gpu_arch

ARCH = gpu_arch() or 90


@pytest.fixture
def result_of(workspace, monkeypatch):
    def check(library, expected):
        on_gpu = session.Session(workspace.project(), Options(ARCH))
        refusal = pytest.raises(CudaError, match=r"cudaError(InsufficientDriver|NoDevice)")
        out = np.zeros(1, np.int32)
        # Undone at once, or pytest's summary would say that a refused call ran on a GPU.
        with monkeypatch.context() as patch, nullcontext() if gpu_arch() else refusal:
            patch.setitem(session.SESSIONS, None, on_gpu)
            library().kernel.launch(1, 128)(out)
            assert out[0] == expected
        on_gpu.close()

    return check


def test_the_code_is_built_for_the_gpu_and_not_for_the_projects_arch(workspace, result_of):
    workspace.write("nfc.toml", 'arch = ["sm_75"]')
    code = f"""
        __global__ void kernel(int* out) {{
        #ifdef __CUDA_ARCH__
          static_assert(__CUDA_ARCH__ == {ARCH}0);
          atomicAdd(out, 1);
        #endif
        }}"""
    result_of(lambda: load(code=code), 128)


@pytest.mark.skipif(ARCH != 90, reason="only sm_90a has wgmma")
def test_features_of_one_architecture_are_kept(workspace, result_of):
    workspace.write("nfc.toml", 'arch = ["sm_80", "sm_90a"]')
    code = (
        '__global__ void kernel(int* out) { asm("wgmma.fence.sync.aligned;"); atomicAdd(out, 2); }'
    )
    result_of(lambda: load(code=code), 256)


@pytest.mark.parametrize("flags", [[], ["--relocatable-device-code=true"]])
def test_device_code_is_linked_across_files(workspace, result_of, flags):
    user = "__device__ int step();\n__global__ void kernel(int* out) { atomicAdd(out, step()); }"
    sources = [
        workspace.write("user.cu", user),
        workspace.write("step.cu", "__device__ int step() { return 3; }"),
    ]
    result_of(lambda: load(*sources, flags=flags), 384)
