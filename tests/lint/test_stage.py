"""The lint command as people use it: selection, suppressions, fixes, Python and bad input."""

import os
import signal

import pytest

from nfc_tools.errors import NfcError
from nfc_tools.lint import engine, outcomes

KERNEL = "__global__ void clear(float* data) { data[threadIdx.x] = 0.f; }\n"
WRONG_STREAM = KERNEL + "void run(float* p, cudaStream_t s) {\n  clear<<<1, 32>>>(p);\n}\n"
DOUBLE = "__global__ void halve(float* data) { data[0] = data[0] * 0.5; }\n"


def places(result):
    return sorted((os.path.basename(each.path), each.line, each.rule) for each in result.findings)


def test_kernel_rules_and_ruff_share_one_report(workspace):
    workspace.write("a.cu", WRONG_STREAM)
    workspace.write("b.py", "import os\n")
    report = workspace.report("lint")
    assert report["exit"] == 1
    assert report["stages"]["lint"]["files"] == 2
    found = [(each["path"], each["line"], each["rule"]) for each in report["findings"]]
    assert found == [("a.cu", 3, "wrong-stream"), ("b.py", 1, "F401")]


def test_a_clean_file_passes(workspace):
    workspace.write("a.cu", KERNEL)
    done = workspace.nfc("lint")
    assert done.returncode == 0
    assert "1 file" in done.stdout


@pytest.mark.parametrize(
    ("options", "rules"),
    [
        ({}, {"wrong-stream", "F401"}),
        ({"select": ["wrong-stream"]}, {"wrong-stream"}),
        ({"select": ["F401"]}, {"F401"}),
        ({"select": ["default,double-arithmetic"]}, {"wrong-stream", "F401", "double-arithmetic"}),
        (
            {"select": ["all"], "ignore": ["unchecked-error", "F"]},
            {"wrong-stream", "double-arithmetic"},
        ),
        ({"ignore": ["wrong-stream"]}, {"F401"}),
    ],
)
def test_select_and_ignore(workspace, lint, options, rules):
    workspace.write("a.cu", WRONG_STREAM + DOUBLE)
    workspace.write("b.py", "import os\n")
    assert {each.rule for each in lint(**options).findings} == rules


def test_the_command_line_overrides_the_settings(workspace, lint):
    workspace.write("nfc.toml", '[lint]\nignore = ["wrong-stream"]\n')
    workspace.write("a.cu", WRONG_STREAM)
    assert not lint().findings
    assert lint(select=["wrong-stream"]).findings


def test_a_mistyped_rule_gets_a_suggestion(workspace, lint):
    with pytest.raises(NfcError, match="did you mean `shared-race`"):
        lint(select=["shared-rac"])


@pytest.mark.parametrize(
    "launch",
    [
        "clear<<<1, 32>>>(p);  // nfc: ignore[wrong-stream]",
        "clear<<<1, 32>>>(\n p);  /* nfc: ignore[wrong-stream] as the caller waits */",
        "// nfc: ignore[wrong-stream]\n// The caller waits.\nclear<<<1, 32>>>(p);",
        "clear<<<1, 32>>>(p);\n// nfc: ignore-file[wrong-stream]",
    ],
)
def test_suppression(workspace, lint, launch):
    workspace.write("a.cu", WRONG_STREAM.replace("clear<<<1, 32>>>(p);", launch))
    assert places(lint()) == []


def test_a_suppression_covers_one_statement_and_one_rule(workspace, lint):
    body = """
        // nfc: ignore[wrong-stream]
        clear<<<1, 32>>>(p);
        clear<<<2, 32>>>(p);  // nfc: ignore[shared-race]
        clear<<<3, 32>>>(p);  puts("// nfc: ignore[wrong-stream]");"""
    workspace.write("a.cu", WRONG_STREAM.replace("\n  clear<<<1, 32>>>(p);", body))
    expected = [(5, "unused-suppression"), (5, "wrong-stream"), (6, "wrong-stream")]
    assert [place[1:] for place in places(lint())] == expected


def test_a_suppression_in_a_header_may_be_for_a_file_that_is_not_linted(workspace, lint):
    workspace.write("h.cuh", "int x;  // nfc: ignore[shared-race]\n")
    workspace.write("a.cu", '#include "h.cuh"\n')
    assert places(lint("h.cuh")) == []
    assert places(lint()) == [("h.cuh", 1, "unused-suppression")]


def test_fixes_settle_and_keep_the_files_bytes(workspace, lint):
    wide = (
        "__global__ void rows(float* p, int width) {  // nfc: ignore[warp-race]\n"
        "  const size_t at = blockIdx.x * width * 4;\n  p[at] = 0.f;\n}\n"
    )
    old = b"\xef\xbb\xbf// \xd6\xd0\r\n" + (WRONG_STREAM + wide).replace("\n", "\r\n").encode()
    source = workspace.write("a.cu", old)
    script = workspace.write("b.py", b"import os\r\n\r\nx = 1\r\n")
    result = lint(fix=True)
    assert (result.findings, result.summary) == ([], "4 fixed")
    assert source.read_bytes() == (
        old.replace(b"32>>>", b"32, 0, s>>>")
        .replace(b"  // nfc: ignore[warp-race]", b"")
        .replace(b"blockIdx.x *", b"static_cast<size_t>(blockIdx.x) *")
    )
    assert script.read_bytes() == b"\r\nx = 1\r\n"
    assert lint(fix=True).summary == ""


@pytest.mark.parametrize(
    "source",
    [
        WRONG_STREAM.replace("cudaStream_t s", "cudaStream_t s, cudaStream_t t"),
        "#define GO(p) clear<<<1, 32>>>(p)\n" + WRONG_STREAM.replace("clear<<<1, 32>>>", "GO"),
    ],
)
def test_an_uncertain_fix_is_not_applied(workspace, lint, source):
    path = workspace.write("a.cu", source)
    assert [each.rule for each in lint(fix=True).findings] == ["wrong-stream"]
    assert path.read_text() == source


def test_ruff_settings_cannot_make_a_check_write(workspace, lint):
    workspace.write("ruff.toml", "fix = true\n")
    script = workspace.write("b.py", "import os\n")
    assert places(lint()) == [("b.py", 1, "F401")]
    assert script.read_text() == "import os\n"
    assert not (workspace.root / ".ruff_cache").exists()


EXTENSION = """import torch
import fused
from typing import Optional


def run(x: Optional[int]):
    return fused.run(torch.ones(x))
"""


def test_python_with_no_ruff_settings_is_checked_for_faults_alone(workspace, lint, monkeypatch):
    personal = workspace.write("home/ruff/ruff.toml", "lint.select = ['I']\n")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(personal.parents[1]))
    workspace.write("pyproject.toml", "[tool.black]\n")
    script = workspace.write("a.py", EXTENSION)
    workspace.write("b.py", "print(undefined)\n")
    assert places(lint(fix=True)) == [("b.py", 1, "F821")]
    assert script.read_text() == EXTENSION
    assert places(lint("a.py", select=["default", "I"])) == [("a.py", 1, "I001")]


def test_ruff_settings_hold_for_the_files_below_them(workspace, lint):
    workspace.write("own/pyproject.toml", "[tool.ruff.lint]\nselect = ['I']\n")
    workspace.write("own/a.py", EXTENSION)
    workspace.write("b.py", EXTENSION)
    assert places(lint()) == [("a.py", 1, "I001")]


@pytest.mark.parametrize(
    ("line", "is_kept"),
    [
        ("import torch", True),
        ("import fused.ops", True),
        ("from . import _C", True),
        ("from fused import _C as ops", True),
        ("import os.path", False),
        ("import numpy as np", False),
        ("from torch import nn", False),
    ],
)
def test_fix_keeps_an_unused_import_that_may_load_a_library(workspace, lint, line, is_kept):
    script = workspace.write("a.py", f"{line}\n")
    assert places(lint(fix=True)) == [("a.py", 1, "F401")] * is_kept
    assert (line in script.read_text()) == is_kept


def test_statistics(workspace):
    workspace.write("a.cu", WRONG_STREAM + "#if 0\n" + DOUBLE + "#endif\n")
    stage = workspace.report("lint", "--statistics")["stages"]["lint"]
    assert stage["statistics"] == [{"rule": "wrong-stream", "severity": "warning", "count": 1}]
    counts = [stage[f"kernel_lines{part}"] for part in ("", "_read", "_inactive")]
    assert counts == [1, 1, 1]


def test_rule_pages(workspace):
    assert "grid-limit" in workspace.nfc("rule").stdout
    assert "65,535" in workspace.nfc("rule", "grid-limit").stdout
    unknown = workspace.nfc("rule", "grid-limt")
    assert (unknown.returncode, "`grid-limit`" in unknown.stderr) == (2, True)


def test_results_are_cached_on_the_content_of_headers_too(workspace, lint, monkeypatch):
    workspace.write("include/size.h", "#define THREADS 256\n")
    workspace.write(
        "a.cu", '#include "size.h"\n' + KERNEL + "void f() { clear<<<1, THREADS>>>(0); }\n"
    )
    assert places(lint("a.cu")) == []
    with monkeypatch.context() as patch:
        patch.setattr(outcomes, "in_processes", None)
        assert places(lint("a.cu")) == []
    workspace.write("include/size.h", "#define THREADS 2048\n")
    assert places(lint("a.cu")) == [("a.cu", 3, "block-limit")]
    workspace.write("size.h", "#define THREADS 32\n")
    assert places(lint("a.cu")) == []


def test_columns_count_characters(workspace, lint):
    workspace.write("-é a.CU", WRONG_STREAM.replace("  clear<<<", "/*é*/ clear<<<"))
    [finding] = lint().findings
    assert (finding.line, finding.column) == (3, 7)


def test_a_hidden_character(workspace, lint):
    workspace.write("a.h", "int x;  // \u202e\n")
    assert places(lint()) == [("a.h", 1, "hidden-character")]


def test_bad_files_are_named_and_the_others_still_checked(workspace):
    workspace.write("a.cu", WRONG_STREAM)
    workspace.write("binary.cu", b"\0\1")
    workspace.write("broken.cu", KERNEL[:-2])
    workspace.write("broken.py", "def f(:\n")
    report = workspace.report("lint", ".", "missing.cu")
    assert report["exit"] == 2
    assert {(each["path"], each["rule"]) for each in report["findings"]} == {
        ("a.cu", "wrong-stream"),
        ("broken.cu", "syntax-error"),
        ("broken.py", "syntax-error"),
    }
    assert "binary file" in report["stages"]["lint"]["problems"][0]["message"]


def test_a_crash_in_libclang_loses_only_its_own_file(workspace, lint, monkeypatch):
    read = engine.read

    def crashing(request, *options):
        if request.path.endswith("crash.cu"):
            os.kill(os.getpid(), signal.SIGKILL)
        return read(request, *options)

    monkeypatch.setattr(engine, "read", crashing)
    workspace.write("crash.cu", KERNEL + "// Not in the cache.\n")
    workspace.write("b.cu", WRONG_STREAM)
    result = lint()
    assert (result.status, result.files, places(result)) == (
        "error",
        1,
        [("b.cu", 3, "wrong-stream")],
    )
    assert "crashed" in result.problems[0].message


ONE_CAUSE = """__global__ void k(float* a, float* b, int n) {
  for (int i = blockIdx.x; i < n; i += gridDim.x) {
    a += i;%s
    b += i;
  }
}
"""


def test_faults_of_one_cause_are_one_finding(workspace, lint):
    workspace.write("a.cu", ONE_CAUSE % "")
    [finding] = lint().findings
    assert [place.line for place in (finding, *finding.notes)] == [3, 4]


def test_a_known_fault_hides_no_other_of_the_same_cause(workspace, lint):
    workspace.write("a.cu", ONE_CAUSE % "  // nfc: ignore[grid-stride-loop]")
    assert [each.line for each in lint().findings] == [4]
    workspace.write("a.cu", ONE_CAUSE % "")
    assert [each.line for each in lint(is_for_baseline=True).findings] == [3, 4]
    workspace.write("nfc-baseline.json", '{"version": 1, "findings": []}')
    assert [each.line for each in lint().findings] == [3, 4]


def test_a_header_keeps_the_helpers_that_a_file_reaches_through_macros(workspace, lint):
    workspace.write(
        "a.cuh",
        "__device__ void unused() {\n#pragma unroll\n for (;;) {}\n#define SIZE 128\n}\n"
        "__device__ void put(float* s) { s[threadIdx.x] = threadIdx.x; }\n"
        "#define PUT(s) put(s)\n",
    )
    kernel = "__global__ void k(float* x) { __shared__ float s[SIZE]; PUT(s); *x = s[127]; }"
    workspace.write("a.cu", f'#include "a.cuh"\n{kernel}\n')
    assert places(lint("a.cu")) == [("a.cu", 2, "shared-race")]


def test_a_kernel_that_a_macro_defines_is_read(workspace, lint):
    workspace.write(
        "a.h", "#define BODY { }\n#define KERNEL(name) __global__ void name(int& n) BODY\n"
    )
    workspace.write("a.cu", '#include "a.h"\nKERNEL(k)\n')
    assert [rule for *_, rule in places(lint("a.cu"))] == ["host-pointer"]


def test_unread_code_is_reported(workspace):
    source = """
        #include <other/library.h>
        __global__ void k(float* data) {
          data[0] = Tile::size;
          for each (x in data) @ data[1] = 2.f;
        }
        """
    workspace.write("a.cu", source)
    stage = workspace.report("lint")["stages"]["lint"]
    assert "line 4" in stage["skipped"][0]["message"]
    assert stage["kernel_lines_read"] < stage["kernel_lines"]
    assert "% of kernel code read" in stage["summary"]


def test_lint_needs_no_toolkit(workspace):
    workspace.write("a.cu", "#include <cuda_runtime.h>\n#include <vector>\n" + WRONG_STREAM)
    report = workspace.report("lint", env={"PATH": os.defpath, "CUDA_HOME": "/nonexistent"})
    assert [each["rule"] for each in report["findings"]] == ["wrong-stream"]


DIVERGENT = "if (threadIdx.x == 0) __syncthreads();"


@pytest.mark.parametrize("name", ["a.cuh", "a.hpp", "a.h", "a.inl", "a.cpp"])
def test_kernels_are_found_in_any_file(workspace, lint, name):
    workspace.write(name, f"template <class T> __global__ void k(T*) {{ {DIVERGENT} }}\n")
    assert places(lint()) == [(name, 1, "divergent-barrier")]


def test_both_sides_of_cuda_arch_are_read_without_duplicates(workspace, lint):
    lines = [DIVERGENT, "#if __CUDA_ARCH__ >= 800", DIVERGENT, "#else", DIVERGENT, "#endif"]
    workspace.write("a.cu", "\n".join(["__global__ void k() {", *lines, "}"]))
    assert [line for _, line, _ in places(lint())] == [2, 4, 6]


BY_ARCHITECTURE = f"""__global__ void k() {{
#if __CUDA_ARCH__ == 890
{DIVERGENT}
#elif defined(__CUDA_ARCH_FEAT_SM100_ALL)
{DIVERGENT}
#elif __CUDA_ARCH__ >= 1200
{DIVERGENT}
#elif __CUDA_ARCH__ == 860
{DIVERGENT}
#endif
}}
"""


@pytest.mark.parametrize(
    ("options", "lines", "left_out"),
    [
        ([], [3, 5, 7], "1 kernel line left out"),
        (["--arch=sm_86", "--arch=sm_100a"], [5, 9], "2 kernel lines left out"),
        (["--arch=sm_100"], [], "4 kernel lines left out"),
    ],
)
def test_code_for_other_architectures_is_read_or_counted(workspace, options, lines, left_out):
    workspace.write("a.cu", BY_ARCHITECTURE)
    report = workspace.report("lint", *options)
    assert [each["line"] for each in report["findings"]] == lines
    assert left_out in report["stages"]["lint"]["summary"]


@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_line_ends_hide_no_architecture(workspace, lint, line_end):
    (workspace.root / "a.cu").write_bytes(BY_ARCHITECTURE.replace("\n", line_end).encode())
    assert len(lint().findings) == 3


def test_a_headers_fault_is_reported_once(workspace, lint):
    workspace.write("h.cuh", f"__device__ inline void wait() {{ {DIVERGENT} }}\n")
    for name in "ab":
        workspace.write(f"{name}.cu", '#include "h.cuh"\n__global__ void k() { wait(); }\n')
    assert places(lint()) == [("h.cuh", 1, "divergent-barrier")]


def test_defines_and_nvcc_flags_in_the_settings(workspace, lint):
    workspace.write("nfc.toml", 'defines = ["FAST"]\nnvcc-flags = ["--use_fast_math", "-G"]\n')
    workspace.write("a.cu", f"#ifdef FAST\n__global__ void k() {{ {DIVERGENT} }}\n#endif\n")
    assert places(lint()) == [("a.cu", 2, "divergent-barrier")]


def test_a_binding_added_since_a_revision_needs_a_test(workspace):
    def module(*names):
        exports = "".join(f'  m.def("{name}", &{name});\n' for name in names)
        workspace.write("ops.cpp", f"PYBIND11_MODULE(ops, m) {{\n{exports}}}\n")

    def reported(*options):
        findings = workspace.report("lint", "ops.cpp", *options)["findings"]
        return [(each["line"], each["severity"]) for each in findings]

    module("old")
    workspace.write("layers.py", "class Norm:\n    def forward(self): return ops.wrapped()\n")
    workspace.write("tests/test_norm.py", "def test_norm(): Norm()\n")
    workspace.commit()
    module("old", "wrapped", "new")
    assert reported() == []
    assert reported("--since", "HEAD") == [(4, "warning")]
    assert reported("--select", "untested-binding") == [(2, "advice"), (4, "advice")]


def test_a_header_that_is_reached_through_a_parent_folder(workspace, lint):
    workspace.write("include/h.cuh", f"__device__ inline void wait() {{ {DIVERGENT} }}\n")
    workspace.write("src/a.cu", '#include "../include/h.cuh"\n__global__ void k() { wait(); }\n')
    assert places(lint("src/a.cu")) == [("h.cuh", 1, "divergent-barrier")]


def test_a_toolkit_on_the_include_path_is_not_parsed(workspace, lint):
    workspace.write("toolkit/cuda_runtime.h", "#define __global__ }\n")
    workspace.write("nfc.toml", 'include-dirs = ["toolkit"]\n')
    workspace.write("a.cu", "#include <cuda_runtime.h>\n" + WRONG_STREAM)
    assert places(lint("a.cu")) == [("a.cu", 4, "wrong-stream")]


def test_a_header_that_a_macro_names_is_never_stale(workspace, lint):
    source = (
        '#define SIZES "size.h"\n#include SIZES\n' + KERNEL + "void f() { clear<<<1, N>>>(0); }"
    )
    workspace.write("a.cu", source)
    for threads, count in ((32, 0), (2048, 1)):
        workspace.write("size.h", f"#define N {threads}\n")
        assert len(lint("a.cu").findings) == count


def test_a_launch_is_carried_into_a_kernel_in_a_header(workspace, lint):
    workspace.write("k.cuh", "__global__ void k() { __shared__ int s[64]; s[threadIdx.x] = 0; }\n")
    assert places(lint()) == []
    workspace.write("a.cu", '#include "k.cuh"\nvoid run() { k<<<1, 128>>>(); }\n')
    assert places(lint()) == [("k.cuh", 1, "array-overrun")]


def test_since_reaches_the_files_that_include_a_changed_header(workspace):
    workspace.write("size.h", "#define N 32\n")
    workspace.write("a.cu", '#include "size.h"\n' + KERNEL + "void f() { clear<<<1, N>>>(0); }\n")
    workspace.write("other.cu", WRONG_STREAM)
    workspace.commit()
    workspace.write("size.h", "#define N 2048\n")
    findings = workspace.report("lint", "--since", "HEAD")["findings"]
    assert [(each["path"], each["rule"]) for each in findings] == [("a.cu", "block-limit")]


def test_a_fault_in_a_headers_kernel_is_one_finding(workspace):
    workspace.write(
        "kernel.cuh",
        """
        __device__ void fetch(float (&to)[4], const float* from) {
          const float value = *from;
          to[0] = value; to[1] = 2 * value; to[2] = 3 * value; to[3] = 4 * value;
        }
        __global__ void kernel(float* out, const float* in, int n) {
          const int i = blockIdx.x * blockDim.x + threadIdx.x;
          float held[4];
          fetch(held, in + i);
          if (i < n) out[i] = held[0] + held[3];
        }
        """,
    )
    workspace.write(
        "user.cu",
        """
        #include "kernel.cuh"
        void run(float* out, float* in, int n) { kernel<<<(n + 63) / 64, 64>>>(out, in, n); }
        """,
    )
    [finding] = workspace.report("lint")["findings"]
    assert finding["rule"] == "missing-guard"
    assert {2, 8} <= {each["line"] for each in (finding, *finding["notes"])}
