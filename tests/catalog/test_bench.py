import pytest

from nfc_tools.catalog import bench
from nfc_tools.catalog.cases import CASES
from nfc_tools.catalog.families import families, named
from nfc_tools.testing import backend


def test_with_no_gpu_it_says_so(workspace):
    if backend() == "gpu":
        pytest.skip("this machine has a GPU")
    done = workspace.nfc("kernels", "bench")
    assert (done.returncode, done.stdout) == (2, "")
    assert "no GPU was found" in done.stderr


def test_every_family_with_a_kernel_has_a_case():
    with_kernels = {each.name for each in families() if (each.folder / f"{each.name}.cu").exists()}
    assert {case.family for case in CASES} == with_kernels


def test_cases_are_built_run_and_tabled():
    result = bench.measure(
        named(["bias_gelu", "launch"]), bench.Workload("float16", 64, 64, 1), None
    )
    names = [row[1] for row in result.tables[0].rows]
    assert names == ["device-to-device copy", "bias, GELU", "bias, GELU backward"]
    assert all(timing.microseconds >= 0 for timing in result.data["timings"])
    assert [skip.message.split()[0] for skip in result.skipped] == ["launch", "PyTorch"]


def test_the_table_compares_with_the_copy_and_with_pytorch():
    timings = [bench.Timing("", "copy", 100, 2000, None), bench.Timing("moe", "op", 50, 1700, 125)]
    assert bench.table(timings, bench.Workload()).rows[1] == (
        "moe",
        "op",
        50,
        1700,
        85,
        125,
        "2.50x",
    )
