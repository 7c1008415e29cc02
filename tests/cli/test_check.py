import shutil

import pytest

KERNEL = """
__global__ void reverse(float *data) {
  __shared__ float tile[64];
  tile[threadIdx.x] = data[threadIdx.x];
  __syncthreads();
  data[threadIdx.x] = tile[63 - threadIdx.x];
}
"""
TEST = """
import numpy as np
from nfc_tools.testing import assert_close, load


def test_reverse():
    data = np.arange(64, dtype=np.float32)
    load("reverse.cu").reverse.launch(1, 64)(data)
    assert_close(data, np.arange(64.0)[::-1])
"""


def statuses(report):
    return {name: stage["status"] for name, stage in report["stages"].items()}


@pytest.fixture
def project(workspace):
    workspace.write("reverse.cu", KERNEL)
    workspace.write("test_reverse.py", TEST)
    return workspace


def test_all_four_stages_pass_and_then_catch_a_removed_barrier(project):
    report = project.report("check")
    assert statuses(report) == dict.fromkeys(("format", "lint", "compile", "test"), "passed")
    assert report["exit"] == 0

    project.write("reverse.cu", KERNEL.replace("  __syncthreads();\n", ""))
    report = project.report("check")
    race = next(each for each in report["findings"] if each["rule"] == "data-race")
    assert {race["line"], race["notes"][0]["line"]} == {3, 4}
    assert (statuses(report)["test"], report["exit"]) == ("failed", 1)


def test_fix_leaves_nothing_to_fix(workspace):
    script = workspace.write("a.py", "import os\nx=1\n")
    source = workspace.write("a.cpp", "int   x;\n")
    assert workspace.nfc("check").returncode == 1
    assert workspace.nfc("check", "--fix").returncode == workspace.nfc("check").returncode == 0
    assert (script.read_text(), source.read_text()) == ("x = 1\n", "int x;\n")


def test_a_missing_toolkit_is_a_skip_unless_strict_or_asked_for(project, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(shutil.which("git"))
    bare = {"PATH": str(tmp_path / "bin"), "CUDA_HOME": ""}
    report = project.report("check", env=bare)
    assert list(statuses(report).values()) == ["passed", "passed", "skipped", "skipped"]
    assert "nvcc" in report["stages"]["compile"]["reason"]
    assert report["exit"] == 0
    assert project.nfc("check", "--strict", env=bare).returncode == 2
    assert project.nfc("check", env={**bare, "CI": "true"}).returncode == 2
    assert project.nfc("compile", env=bare).returncode == 2


def test_bad_input_costs_only_itself(workspace):
    workspace.write("binary.cpp", b"\0\1\2")
    workspace.write("syntax.py", "def f(:\n")
    workspace.write("untidy.cpp", "int   x;\n")
    done = workspace.nfc("check", ".", "gone.cu")
    assert done.returncode == 2
    for expected in ("binary file", "syntax.py:1", "untidy.cpp:1", "gone.cu: No such file"):
        assert expected in done.stdout
    assert "\x1b" not in done.stdout


def test_a_broken_setting_stops_with_its_name(workspace):
    workspace.write("nfc.toml", "exclud = []\n")
    done = workspace.nfc("check")
    assert (done.returncode, "did you mean `exclude`" in done.stderr) == (2, True)


def test_files_as_people_save_them_give_the_same_findings(workspace):
    faulty = b"__global__ void k() {\n  if (threadIdx.x < 3)\n    __syncthreads(); // %b\n}\n"
    variants = {
        "clean.cu": faulty % b"plain",
        "crlf.cu": (faulty % b"plain").replace(b"\n", b"\r\n"),
        "bom.cu": b"\xef\xbb\xbf" + faulty % b"plain",
        "gbk.cu": faulty % "同步".encode("gbk"),
        "unended.cu": (faulty % b"plain").rstrip(),
        "-é name.CU": faulty % "é".encode("latin-1"),
    }
    for name, content in variants.items():
        workspace.write(name, content)
    report = workspace.report("check", *variants)
    found = {(each["path"], each["line"], each["column"]) for each in report["findings"]}
    assert found == {(name, 3, 5) for name in variants}
    assert list(statuses(report).values()) == ["passed", "failed", "passed", "skipped"]


def test_a_report_can_go_to_a_file_and_a_job_summary(workspace):
    workspace.write("a.py", "import os\n")
    summary = workspace.root / "summary.md"
    arguments = ("lint", "--output-format=github", "--output-file=out/report.txt")
    done = workspace.nfc(*arguments, env={"GITHUB_STEP_SUMMARY": str(summary)})
    assert done.stdout.startswith("a.py:1:8:")
    assert " file=a.py,line=1,col=8," in (workspace.root / "out/report.txt").read_text()
    assert "| lint | failed |" in summary.read_text()


def test_a_stage_with_nothing_to_check_has_not_passed(workspace):
    report = workspace.report("check")
    assert (set(statuses(report).values()), report["exit"]) == ({"skipped"}, 0)
