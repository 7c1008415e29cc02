"""`nfc test` as users run it. The rows of the table of testing pitfalls are among these."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

SOURCE = """
__global__ void normalise_kernel(const float *x, float *y) {
  __shared__ float s[64];
  s[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  float total = 0;
  for (int i = 0; i < 64; ++i)
    total += s[i];
  if (total == 0)
    total = 1;
  y[threadIdx.x] = s[threadIdx.x] / total / 1000;
}
"""
TEST = """
import numpy as np
from nfc_tools.testing import assert_close, load, poisoned

kernels = load("normalise.cu")

def test_normalise():
    x, y = np.linspace(1, 2, 64, dtype=np.float32), poisoned(64, np.float32)
    kernels.normalise_kernel.launch(1, 64)(x, y)
    assert_close(y, x / x.sum() / 1000)
"""
HOST_TEST = """
import os, pathlib
from nfc_tools.testing import load

def test_value():
    expected = int(pathlib.Path("expected.txt").read_text()) + int(os.environ.get("MORE", 0))
    assert load("value.cpp").value() == expected
"""


@pytest.fixture
def project(workspace):
    workspace.write("normalise.cu", SOURCE)
    workspace.write("test_normalise.py", TEST)
    return workspace


@pytest.fixture
def host_project(workspace):
    workspace.write("value.h", "#define VALUE 1\n")
    workspace.write("value.cpp", '#include "value.h"\nint value() { return VALUE; }\n')
    workspace.write("expected.txt", "1")
    workspace.write("test_value.py", HOST_TEST)
    return workspace


def test_a_pass_names_its_back_end_and_counts_lines(project):
    report = project.report("test", "--cov")
    stage = report["stages"]["test"]
    assert (report["exit"], stage["backend"], stage["tests"]["passed"]) == (0, "cpu-executor", 1)
    assert "CPU executor" in stage["summary"]
    assert stage["coverage"][0]["missed"] == [9]
    lcov = (project.root / "lcov.info").read_text().splitlines()
    assert {"SF:normalise.cu", "DA:7,1", "DA:9,0", "end_of_record"} <= set(lcov)
    assert project.report("test", "--unchecked")["stages"]["test"]["checked"] is False


def test_a_removed_barrier_names_both_lines(project):
    project.write("normalise.cu", SOURCE.replace("__syncthreads();", ""))
    report = project.report("test")
    (finding,) = report["findings"]
    assert (report["exit"], finding["rule"], finding["path"]) == (1, "data-race", "normalise.cu")
    assert {finding["line"], finding["notes"][0]["line"]} == {3, 7}


@pytest.mark.parametrize("statement", ["y[threadIdx.x] = 0;", ""], ids=["zeros", "nothing"])
def test_a_kernel_that_does_no_work_fails_however_small_the_answer(project, statement):
    project.write("normalise.cu", re.sub(r"y\[threadIdx.*", statement, SOURCE))
    (finding,) = project.report("test")["findings"]
    assert (finding["rule"], finding["path"], finding["line"]) == (
        "test-failure",
        "test_normalise.py",
        9,
    )
    assert "[" in finding["detail"], "the worst elements are shown"


def test_unrelated_tests_are_never_imported(host_project):
    trap = "open('imported', 'w')\n# from nfc_tools.testing import load\n"
    host_project.write("test_other.py", trap)
    host_project.write("conftest.py", trap)
    host_project.write("pytest.ini", "[pytest]\naddopts = -p missing_plugin\n")
    assert host_project.report("test")["exit"] == 0
    (host_project.root / "test_value.py").unlink()
    stage = host_project.report("test")["stages"]["test"]
    assert (stage["status"], stage["reason"][:15]) == ("skipped", "no kernel tests")
    assert not (host_project.root / "imported").exists()


def test_a_conftest_whose_fixture_is_needed_is_used(workspace):
    workspace.write("conftest.py", "import pytest\n@pytest.fixture\ndef size(): return 3\n")
    workspace.write("a/test_a.py", "import nfc_tools.testing\ndef test_a(size): assert size == 3\n")
    assert workspace.report("test")["stages"]["test"]["tests"]["passed"] == 1


def test_broken_tests_are_findings_and_the_rest_still_run(workspace):
    workspace.write("test_syntax.py", "import nfc_tools.testing\n\ndef (:\n")
    workspace.write("test_crash.py", "import nfc_tools.testing, ctypes\nctypes.string_at(1)\n")
    workspace.write("test_fine.py", "import nfc_tools.testing\ndef test_it(): assert True\n")
    report = workspace.report("test")
    found = [(each["path"], each["line"], each["rule"]) for each in report["findings"]]
    assert found == [("test_crash.py", 1, "crash"), ("test_syntax.py", 3, "test-failure")]
    assert report["stages"]["test"]["tests"]["passed"] == 1


def test_a_pass_is_remembered_until_anything_it_read_changes(host_project):
    def run(**env):
        report = host_project.report("test", env=env)
        return report["exit"], report["stages"]["test"]["cached_files"]

    assert [run(), run(), run(MORE="1")] == [(0, 0), (0, 1), (1, 0)]
    for name, changed in (("value.h", "#define VALUE 2\n"), ("expected.txt", "2")):
        original = (host_project.root / name).read_text()
        host_project.write(name, changed)
        assert run() == (1, 0)
        host_project.write(name, original)
    assert run() == (0, 1)


def test_a_change_selects_the_tests_that_depend_on_it(host_project):
    host_project.write("other.cpp", "int other;\n")
    host_project.commit()
    host_project.write("other.cpp", "int another;\n")
    assert host_project.report("test", "--since=HEAD")["stages"]["test"]["status"] == "skipped"
    host_project.write("value.h", "#define VALUE 2\n")
    assert host_project.report("test", "--since=HEAD")["exit"] == 1
    assert host_project.report("test", "value.h")["exit"] == 1


def test_a_missing_gpu_is_an_error_when_asked_for(host_project):
    done = host_project.nfc("test", "--backend=gpu", env={"CUDA_VISIBLE_DEVICES": ""})
    assert done.returncode == 2
    assert "no NVIDIA GPU" in done.stderr + done.stdout


def test_the_plugin_is_inert_until_a_kernel_runs(host_project):
    heavy = "{'numpy', 'llvmlite', 'msgspec', 'nfc_tools.testing.session'}"
    host_project.write(
        "test_plain.py", f"import sys\ndef test_it(): assert not {heavy} & set(sys.modules)"
    )
    command = [
        sys.executable,
        "-m",
        "pytest",
        "--disable-plugin-autoload",
        "-pnfc_tools.testing.plugin",
    ]
    plain, kernel = (
        subprocess.run([*command, name], capture_output=True, text=True)
        for name in ("test_plain.py", "test_value.py")
    )
    assert (plain.returncode, kernel.returncode) == (0, 0)
    assert "nfc: " not in plain.stdout
    assert "nfc: kernel tests ran on the" in kernel.stdout


def test_the_manuals_example_passes(workspace):
    manual = (Path(__file__).parents[2] / "docs" / "testing.md").read_text()
    workspace.write("scale.cu", re.search(r"```cpp\n(.*?)```", manual, re.DOTALL)[1])
    workspace.write("test_scale.py", re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1])
    report = workspace.report("test")
    assert (report["findings"], report["stages"]["test"]["tests"]["passed"]) == ([], 2)
