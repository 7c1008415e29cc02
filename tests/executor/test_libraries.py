import math

import ml_dtypes
import numpy as np

from nfc_tools.testing import bfloat16, load

kernels = load("cases/libraries.cu")
X = np.random.default_rng(0).integers(1, 99, 64, np.int32)


def test_cooperative_groups():
    out = np.zeros((3, 64), np.int32)
    kernels.groups.launch(1, 64)(X, out)
    np.testing.assert_array_equal(out[0], np.repeat(X[::-1].reshape(4, 16).sum(1), 16))
    np.testing.assert_array_equal(out[1], X.reshape(4, 16).cumsum(1).ravel())
    np.testing.assert_array_equal(out[2, 1::2], np.repeat(X[1::2].reshape(2, 16).max(1), 16))


def test_a_barrier_in_shared_memory():
    out = np.zeros(64, np.int32)
    kernels.arrive_and_wait.launch(1, 64)(X, out)
    np.testing.assert_array_equal(out, 3 * X[::-1])


def test_mathematical_functions():
    x, out = (X / 32).astype(np.float32), np.zeros((15, 64))
    kernels.functions.launch(1, 64)(x, out)
    v = x.astype(float)
    erf, lgamma = np.vectorize(math.erf), np.vectorize(math.lgamma)
    single = [np.sin(1e6 * v), v**2.5, erf(v), np.log1p(v), 9 % v, lgamma(v + 2), np.arctan2(v, 2)]
    np.testing.assert_allclose(out[:7], single, rtol=1e-6, atol=1e-7)
    np.testing.assert_allclose(
        out[7:11], [np.cos(1e10 * v), np.exp(v), np.cbrt(v), np.tanh(v)], 1e-15
    )
    narrow = [
        (v * v + v, np.float16),
        (np.exp(v), np.float16),
        (3 * v, bfloat16),
        (v, ml_dtypes.float8_e4m3fn),
    ]
    np.testing.assert_array_equal(
        out[11:], [exact.astype(dtype).astype(float) for exact, dtype in narrow]
    )


def test_stmatrix_undoes_ldmatrix(workspace):
    workspace.write(
        "matrices.cu",
        """
        __managed__ int wrong;
        __global__ void kernel() {
          __shared__ __align__(16) unsigned rows[16][4];
          const unsigned lane = threadIdx.x, row = __cvta_generic_to_shared(rows[lane % 16]);
          unsigned first, second;
          asm volatile("stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [%0], {%1, %2};"
                       ::"r"(row), "r"(lane * 0x30001), "r"(~lane));
          __syncwarp();
          asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
                       : "=r"(first), "=r"(second) : "r"(row));
          atomicAdd(&wrong, first != lane * 0x30001 || second != ~lane);
        }
        int main() { kernel<<<1, 32>>>(); cudaDeviceSynchronize(); return 5 + wrong; }
        """,
    )
    assert workspace.nfc("run", "matrices.cu", "--arch=sm_90").returncode == 5
