import os
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

KERNEL = """
template <typename T>
__global__ void swap_halves(T *data) {
  __shared__ T tile[64];
  tile[threadIdx.x] = data[threadIdx.x];
  __syncthreads();
  data[threadIdx.x] = tile[threadIdx.x ^ 32];
}
template __global__ void swap_halves<float>(float *);
"""


def rules(report):
    return [(each["path"], each["line"], each["rule"]) for each in report["findings"]]


def compiled(report):
    return sorted(each["path"] for each in report["stages"]["compile"]["sources"])


def test_shows_each_kernel_for_each_architecture(workspace):
    workspace.write("a.cu", KERNEL)
    report = workspace.report("compile", "--arch", "sm_80", "--arch=90")
    kernels = report["stages"]["compile"]["kernels"]
    assert [(each["name"], each["arch"], each["shared_memory"]) for each in kernels] == [
        ("swap_halves<float>", "sm_80", 256),
        ("swap_halves<float>", "sm_90", 256),
    ]
    assert all(each["registers"] > 0 for each in kernels)
    assert report["exit"] == 0
    assert "swap_halves<float>" in workspace.nfc("compile", "--arch=sm_80,sm_90").stdout


def test_spills_are_counted_and_held_to_a_budget(workspace):
    workspace.write(
        "a.cu",
        """
        __global__ void hungry(float *p) {
          float v[64];
          for (int i = 0; i < 64; ++i) v[i] = p[i];
          __syncthreads();
          for (int i = 0; i < 64; ++i) p[i] = v[63 - i] * v[i];
        }
        """,
    )
    workspace.write(
        "nfc.toml",
        """
        nvcc-flags = ["-maxrregcount=24"]
        [[compile.budgets]]
        spills = 0
        registers = 8
        [[compile.budgets]]
        kernels = ["hung*"]
        registers = 64
        """,
    )
    report = workspace.report("compile")
    assert report["stages"]["compile"]["kernels"][0]["spill_stores"] > 0
    assert rules(report) == [("a.cu", 1, "resource-budget")]
    assert "bytes of spills" in report["findings"][0]["message"]


def test_an_error_on_the_host_side_alone_fails(workspace):
    workspace.write("a.cu", "#ifndef __CUDA_ARCH__\nint f() { /* 中 */ return missing; }\n#endif\n")
    report = workspace.report("compile")
    assert rules(report) == [("a.cu", 2, "compile-error")]
    assert (report["findings"][0]["column"], report["exit"]) == (26, 1)


def test_a_limit_of_ptxas_fails_at_the_kernel(workspace):
    workspace.write("a.cu", KERNEL.replace("[64]", "[64000]"))
    report = workspace.report("compile")
    assert rules(report) == [("a.cu", 2, "compile-error")]
    assert "swap_halves<float>" in report["findings"][0]["message"]


def test_a_warning_is_shown_and_does_not_fail(workspace):
    workspace.write("a.cu", "__global__ void k() {\n  int unused;\n}\n")
    report = workspace.report("compile")
    assert (rules(report), report["exit"]) == ([("a.cu", 2, "nvcc-177")], 0)


def test_an_error_inside_a_library_points_at_the_users_line(workspace):
    workspace.write("a.cpp", "#include <tuple>\n\nint n = std::get<2>(std::tuple<int>{1});\n")
    assert {place[:2] for place in rules(workspace.report("compile"))} == {("a.cpp", 3)}


def test_c_is_compiled_as_c(workspace):
    workspace.write("a.c", "int class = 1;\n")
    assert workspace.report("compile", "--std=c++17")["exit"] == 0


def test_a_header_selects_the_sources_that_include_it(workspace):
    workspace.write("include/inner.h", "int inner();\n")
    workspace.write("src/outer.h", '#include "inner.h"\n')
    workspace.write("src/user.cpp", b'\xef\xbb\xbf#include "outer.h"\r\n')
    workspace.write("src/other.cpp", "int other;\n")
    workspace.commit()
    assert compiled(workspace.report("compile", "-Iinclude", "include/inner.h")) == ["src/user.cpp"]
    (workspace.root / "include/inner.h").unlink()
    report = workspace.report("compile", "-Iinclude", "--since", "HEAD")
    assert (compiled(report), report["exit"]) == (["src/user.cpp"], 1)


def test_a_header_that_nothing_includes_is_not_called_compiled(workspace):
    workspace.write("alone.cuh", "not C++\n")
    stage = workspace.report("compile")["stages"]["compile"]
    assert (stage["status"], stage["skipped"][0]["path"]) == ("skipped", "alone.cuh")


def test_a_missing_header_is_reported_once_with_its_remedy(workspace):
    workspace.write("include/shapes.h", "")
    for name in "ab":
        workspace.write(f"{name}.cpp", '#include "shapes.h"\n')
    report = workspace.report("compile")
    assert rules(report) == [("a.cpp", 1, "missing-header")]
    assert "`include/`" in report["findings"][0]["help"]
    assert "b.cpp:1" in report["findings"][0]["detail"]


def test_another_vendors_source_is_not_built_here(workspace):
    workspace.write("good.cpp", "int good;\n")
    workspace.write("port.cpp", "#include <sycl/sycl.hpp>\n")
    report = workspace.report("compile")
    assert report["exit"] == 0
    assert "not built here" in report["stages"]["compile"]["skipped"][0]["message"]


def test_each_configuration_is_compiled(workspace):
    workspace.write("a.cpp", 'static_assert(BITS == 32, "too narrow");\n')
    workspace.write(
        "nfc.toml",
        'configurations.fp32.defines = ["BITS=32"]\nconfigurations.bf16.defines = ["BITS=16"]\n',
    )
    report = workspace.report("compile")
    assert [each["detail"] for each in report["findings"]] == ["in configuration bf16"]
    assert workspace.report("compile", "--configuration", "fp32")["exit"] == 0
    assert workspace.nfc("compile", "--configuration", "fp8").returncode == 2


def test_shards_cover_each_source_once(workspace):
    names = [workspace.write(f"{index}.cpp", '#include "a.h"\n').name for index in range(6)]
    workspace.write("a.h", "")
    shards = [compiled(workspace.report("compile", "a.h", f"--shard={k}/2")) for k in (1, 2)]
    assert sorted(shards[0] + shards[1]) == names
    assert all(shards)


def test_a_time_budget_reports_what_it_left(workspace):
    workspace.write("a.cpp", "int budgeted;\n")
    stage = workspace.report("compile", "--time-budget=0")["stages"]["compile"]
    assert stage["status"] == "skipped"
    assert "time budget" in stage["skipped"][0]["message"]


def test_bad_files_do_not_keep_the_others_from_being_compiled(workspace):
    workspace.write("binary.cpp", b"\x7fELF\0\0")
    workspace.write("good.cpp", "int good;\n")
    report = workspace.report("compile", "binary.cpp", "gone.cu", "good.cpp")
    assert (compiled(report), report["exit"]) == (["good.cpp"], 2)
    assert report["problems"][0]["path"] == "gone.cu"
    assert "binary" in report["stages"]["compile"]["problems"][0]["message"]


def test_a_bad_architecture_is_no_fault_of_the_code(workspace):
    workspace.write("a.cu", KERNEL)
    for arch, message in (("sm_13", "Unsupported gpu architecture"), ("ampere", "sm_80")):
        done = workspace.nfc("compile", "--arch", arch)
        assert done.returncode == 2
        assert message in done.stdout


@pytest.fixture
def stuck_compiler(workspace):
    """A compiler that answers probes, and otherwise leaves a child that never ends."""
    script = workspace.write(
        "cxx",
        f"""
        #!/bin/sh
        [ "$1" = --version ] && exec {shutil.which("g++")} --version
        sleep 600 &
        echo $! > pid.tmp && mv pid.tmp pid
        wait
        """,
    )
    script.chmod(0o755)
    workspace.write("a.cpp", "")

    def child_ended():
        try:
            child = psutil.Process(int((workspace.root / "pid").read_text()))
            return child.status() == psutil.STATUS_ZOMBIE or not psutil.wait_procs([child], 5)[1]
        except psutil.NoSuchProcess:
            return True

    return child_ended


def test_a_time_out_stops_the_compiler_and_its_children(workspace, stuck_compiler):
    workspace.write("nfc.toml", "compile.timeout = 1\n")
    done = workspace.nfc("compile", env={"CXX": "./cxx"})
    assert (done.returncode, "compile.timeout" in done.stdout) == (2, True)
    assert stuck_compiler()


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_nothing_behind(workspace, stuck_compiler, tmp_path, sent):
    (tmp_path / "temp").mkdir()
    nfc = subprocess.Popen(
        [sys.executable, "-m", "nfc_tools", "compile"],
        env={**os.environ, "CXX": "./cxx", "TMPDIR": str(tmp_path / "temp")},
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not (workspace.root / "pid").exists() and nfc.poll() is None:
        time.sleep(0.02)
    nfc.send_signal(sent)
    assert (nfc.communicate()[1].strip(), nfc.returncode) == ("nfc: interrupted", 130)
    assert stuck_compiler()
    assert not list((tmp_path / "temp").iterdir())


def test_a_killed_compiler_is_explained(workspace):
    workspace.write("a.cpp", "")
    workspace.write("cxx", '#!/bin/sh\n[ "$1" = --version ] || kill -9 $$\n').chmod(0o755)
    done = workspace.nfc("compile", env={"CXX": "./cxx"})
    assert (done.returncode, "memory" in done.stdout) == (2, True)


def test_since_shows_how_resources_moved(workspace):
    workspace.write("include/tile.h", "constexpr int TILE = 64;\n")
    workspace.write("a.cu", '#include "tile.h"\n' + KERNEL.replace("[64]", "[TILE]"))
    workspace.commit()
    workspace.write("include/tile.h", "constexpr int TILE = 128;\n")
    moves = workspace.report("compile", "-Iinclude", "--since=HEAD")["stages"]["compile"]["moves"]
    assert [(each["resource"], each["before"], each["after"]) for each in moves] == [
        ("shared_memory", 256, 512)
    ]
