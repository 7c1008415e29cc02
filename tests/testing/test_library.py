from pathlib import Path

import numpy as np
import pytest

from nfc_tools.errors import NfcError
from nfc_tools.testing import (
    CudaError,
    KernelFault,
    assert_close,
    backend,
    bfloat16,
    host,
    load,
)

CODE = """
__global__ void inline_kernel(int *x) { x[threadIdx.x + 1] = 1; }
"""
api = load("cases/api.cu", code=CODE, instances=["scale_kernel<double, 3>"])


def line_of(path, words):
    return next(n for n, line in enumerate(Path(path).read_text().splitlines(), 1) if words in line)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, bfloat16])
def test_the_arguments_choose_an_instance(dtype):
    x, y = np.arange(40).astype(dtype), np.zeros(40, dtype)
    assert api.scale(x, y, stream=None, n=40) == 0
    assert y.tolist() == list(range(0, 80, 2))


def test_a_kernel_instance_by_name():
    x = np.arange(8.0)
    api["scale_kernel<double, 3>"].launch(grid=2, block=(4, 1))(x, x, 8)
    assert x.tolist() == list(range(0, 24, 3))


def test_an_instance_that_nothing_made_is_built():
    x = np.arange(4, dtype=np.int32)
    api["scale_kernel<int>"].launch(1, 4)(x, x, 4)
    assert x.tolist() == [0, 2, 4, 6]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (
            (np.zeros(4), np.zeros(4), 4, None),
            "`x` is const float., and cannot take an array of float64",
        ),
        ((None, None, 4), r"takes 4 arguments \(x, y, n, stream\), and got 3"),
        ((None, None, 2**31, None), "`n` is int, and cannot take 2147483648"),
        ((None, None, 1.5, None), "cannot take 1.5"),
        ((np.zeros((2, 2), np.float32).T, None, 4, None), "not C-contiguous"),
    ],
)
def test_wrong_arguments_are_refused(arguments, words):
    with pytest.raises(TypeError, match=words):
        api["ops::scale<float>"](*arguments)


def test_an_error_code_raises():
    with pytest.raises(CudaError, match="cudaErrorInvalidValue"):
        api["scale<half>"](None, None, -1, None)


def test_a_static_launcher_takes_a_functor():
    x = np.arange(3, dtype=np.float32)
    api.apply(x, 3, {"factor": 2, "offset": 1, "mode": "kSubtract"})
    assert x.tolist() == [-1, 1, 3]


def test_values_of_every_kind_cross_the_calling_convention():
    mixed = api.mix(-3, (1.0, 2.0, 10), 0.5, 0.25, True, "AB")
    assert mixed == {"a": 1.5, "b": 2.25, "c": 10 - 3 + 1 + ord("B")}


def test_lists_of_arrays():
    rows, out = [np.full(n, n, np.float32) for n in (1, 2)], np.zeros(3, np.float32)
    api.copy_rows(rows, host(np.array([1, 2], np.int32)), 2, out)
    assert out.tolist() == [1, 2, 2]
    api.gather_kernel.launch(1, 2)(rows[::-1], out)
    assert out.tolist() == [2, 1, 2]


def test_overlapping_arrays_share_a_buffer():
    x = np.arange(8, dtype=np.float32)
    with pytest.raises(KernelFault, match="data-race"):
        api.scale(x[:-1], x[1:], 7, None)


def test_a_cpu_tensor_stands_for_an_array():
    torch = pytest.importorskip("torch")
    x, y = torch.ones(2, requires_grad=True), torch.zeros(2)
    api.scale(x, y, torch.tensor(2), None)
    assert_close(y, 2 * x)
    assert_close(y.bfloat16(), [2, 2])
    with pytest.raises(TypeError, match=r"\.contiguous\(\)"):
        api.scale(torch.ones(4)[::2], y, 2, None)


def test_what_a_kernel_prints_goes_to_the_test(capsys):
    api.greet_kernel.launch(1, 1)()
    assert capsys.readouterr().out == f"hello  1.50 {2**40}%\n"


def test_a_finding_in_inline_code_points_into_the_test():
    with pytest.raises(KernelFault) as caught:
        api.inline_kernel.launch(1, 2)(np.zeros(2, np.int32))
    assert caught.value.findings[0].place[:2] == (__file__, line_of(__file__, "inline_kernel(int"))


def test_a_crash_is_a_finding_and_the_next_call_works():
    with pytest.raises(KernelFault, match="is device memory") as caught:
        api.read_on_the_host(np.ones(1, np.float32))
    (finding,) = caught.value.findings
    assert finding.line == line_of(finding.path, "// crashes")
    with pytest.raises(KernelFault, match="exited with status 3"):
        api.leave()
    assert api.read_on_the_host(host(np.ones(1, np.float32))) == 1


def test_an_unresolved_symbol_fails_only_when_called():
    with pytest.raises(NfcError, match=r"api.cu: line \d+: .*`defined_nowhere`"):
        api.call_what_is_missing()


def test_host_code_alone_and_a_misspelt_name(tmp_path):
    source = tmp_path / "fill é.cpp"
    source.write_bytes(
        b"\xef\xbb\xbf// \xb5\xc4\r\nvoid fill(int* x, int n) { while (n--) x[n] = N; }"
    )
    library, x = load(source, define=["N=7"]), np.zeros(3, np.int32)
    library.fill(x, 3)
    assert x.tolist() == [7, 7, 7]
    with pytest.raises(KernelFault, match="wrote outside argument `x`"):
        library.fill(x, 4)
    with pytest.raises(AttributeError, match="did you mean `fill`"):
        library.fil(x, 3)


def test_the_back_end_has_a_name():
    assert backend() in ("cpu-executor", "gpu")


def test_a_kernel_and_a_launcher_are_not_mixed_up():
    with pytest.raises(TypeError, match="is a kernel"):
        api.greet_kernel()
    with pytest.raises(TypeError, match="is no kernel"):
        api.leave.launch(1, 1)()


def test_an_extensions_registration_does_not_run_and_its_launcher_is_refused(tmp_path):
    source = tmp_path / "extension.cpp"
    source.write_text("""
        namespace at { struct Tensor { void* self; }; }
        namespace torch { void define(); }
        namespace torch::detail { struct TorchLibraryInit { TorchLibraryInit() { define(); } }; }
        static torch::detail::TorchLibraryInit registration;
        void launcher(const at::Tensor& x) {}
        int plain() { return 4; }
    """)
    extension = load(source)
    assert extension.plain() == 4
    with pytest.raises(TypeError, match="launcher: an at::Tensor needs torch's CUDA runtime"):
        extension.launcher(np.zeros(1))
