import re
from pathlib import Path

import pytest

CASES = Path(__file__).parent / "cases"
SOURCES = (CASES / "program.cu", CASES / "helper.cpp")
LINES = SOURCES[0].read_text().splitlines()


def test_runtime_calls(workspace):
    done = workspace.nfc("run", *SOURCES, "--", "runtime")
    assert (done.returncode, done.stdout) == (0, "")
    assert "which is not the start of a device buffer" in done.stderr
    assert "thread: [1,0,0] Assertion `threadIdx.x == 0` failed." in done.stderr


def test_arguments_output_and_status_pass_through(workspace):
    done = workspace.nfc("run", *SOURCES, "--", "echo", "--a $b")
    assert (done.returncode, done.stdout) == (7, "--a $b|6\n")
    assert "CPU executor" in done.stderr


def test_one_run_finds_each_fault(workspace):
    report = workspace.report("run", *SOURCES, "--", "faults")
    marks = (re.search(r"; (?:} )?// ([\w-]+)$", line) for line in LINES)
    expected = [(number, mark[1]) for number, mark in enumerate(marks, 1) if mark]
    assert [(each["line"], each["rule"]) for each in report["findings"]] == expected
    assert report["exit"] == 1


def test_a_limit_on_launches_gives_a_partial_run(workspace):
    report = workspace.report("run", *SOURCES, "--max-launches=3", "--", "loop")
    stage = report["stages"]["run"]
    assert (report["exit"], stage["launches"], stage["partial"]) == (0, 3, True)
    assert "partial" in stage["summary"]


@pytest.mark.parametrize(
    ("part", "name", "words"),
    [("texture", "`tex.", "tex1Dfetch"), ("graph", "`cudaGraphCreate`", "cudaGraphCreate")],
)
def test_what_is_unsupported_is_refused_by_name_and_line(workspace, part, name, words):
    done = workspace.nfc("run", *SOURCES, "--", part)
    line = next(number for number, text in enumerate(LINES, 1) if words in text)
    assert done.returncode == 2
    assert f"program.cu: line {line}: " in done.stderr
    assert name in done.stderr


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("absent.cu", None, "no such file"),
        ("library.cpp", "int f() { return 1; }", "no source defines main"),
        ("broken.cpp", "int main( {", "does not compile"),
    ],
)
def test_what_cannot_run_says_why(workspace, name, content, words):
    if content:
        workspace.write(name, content)
    done = workspace.nfc("run", name)
    assert done.returncode == 2
    assert words in done.stderr


def test_device_code_is_linked_across_files(workspace):
    workspace.write(
        "table.cu",
        """
        #include <cstdio>
        __device__ int table[2] = {4, 5};
        __device__ int look_up(int index) { return printf("at "), table[index]; }
        """,
    )
    workspace.write(
        "main.cu",
        """
        #include <cstdio>
        extern __device__ int table[2];
        __device__ int look_up(int);
        __global__ void kernel() { printf("%d\\n", table[0] + look_up(1 + threadIdx.x)); }
        int main() { kernel<<<1, 2>>>(); }
        """,
    )
    done = workspace.nfc("run", "main.cu", "table.cu")
    assert (done.returncode, done.stdout) == (1, "at 9\nat 4\n")
    assert re.search(r"table.cu:\d.* byte 8 of `table`", done.stderr)


def test_faults_that_a_program_would_pass_over(workspace):
    workspace.write(
        "quiet.cu",
        """
        #include <cassert>
        __global__ void kernel(float *x) {
          float total;
          total += 1;
          assert(x || total == 2);
        }
        int main() { kernel<<<1, 1>>>(nullptr); }
        """,
    )
    report = workspace.report("run", "quiet.cu")
    found = [(each["line"], each["rule"]) for each in report["findings"]]
    assert (report["exit"], found) == (1, [(4, "uninitialized-read"), (5, "assertion")])
