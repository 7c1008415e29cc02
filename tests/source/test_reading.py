"""Code that needs missing headers is still read, and what is not read is said to be."""

import pytest

from nfc_tools.source import model
from nfc_tools.source.parser import Request
from nfc_tools.source.reading import read

LAUNCH = "k<<<n, 32>>>(n);"
BODIES = {
    "torch": f"at::Tensor y = x.contiguous(); auto* p = y.data_ptr<float>(); {LAUNCH}",
    "dispatch": f'AT_DISPATCH_ALL_TYPES(x.type(), "k", [&] {{ scalar_t v = 0; {LAUNCH} }});',
    "paddle": f'PD_DISPATCH_FLOATING_TYPES(x.type(), "k", ([&] {{ data_t* p; {LAUNCH} }}));',
    "lambda": f"auto run = [=](int m) {{ {LAUNCH} return unknown(m); }}; run(n);",
    "device lambda": f"apply([=] __device__(int i) {{ return ::max(i, 0); }}); {LAUNCH}",
    "lambda macro": f"apply([=] LIBRARY_DEVICE(int i) {{ return i; }}); {LAUNCH}",
    "irange": f"for (const auto i : c10::irange(x.size(0))) {{ {LAUNCH} }}",
    "spaced template": f"std::vector <void*> arrays; if (lib::least < n && n > 1) {LAUNCH}",
    "containers": f"std::map<int, std::vector<int>> m; for (auto& each : m) {{ {LAUNCH} }}",
    "namespace": f"phi::DenseTensor t; using T = typename lib::Traits<4>::type; T v; {LAUNCH}",
    "loop macro": f"CUDA_KERNEL_LOOP(i, n) {{ {LAUNCH} }}",
    "constant": f"float tile[TILE_SIZE]; switch (n) {{ case kFirst: {LAUNCH} }}",
    "spaced chevrons": "k << <n, 32 >> > (n);",
    "template arguments": "k<std::pair<int, int>><<<dim3(n >> 1), 32>>>(n);",
    "assembly": f'float f; asm("mov.f32 %0, %1;" : "=f"(f) : "l"(x)); {LAUNCH}',
    "rare cursors": f"auto [a, b] = std::tie(n, n); static_assert(requires {{ 1; }}); {LAUNCH}",
}


def reading_of(source):
    return read(
        Request("/project/a.cu", {"/project/a.cu": source.encode()}), [["-D__CUDA_ARCH__=900"]]
    )


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_a_launch_survives(body):
    source = f"#include <missing.h>\nvoid run(torch::Tensor x, int n) {{ {body} }}"
    with reading_of(source) as reading:
        [function] = reading.functions
        launches = [each for each in function.definition.effects if isinstance(each, model.Launch)]
        assert [len(launch.configuration) for launch in launches] == [2]
        assert (reading.unread, reading.syntax_errors) == ([], [])


def test_a_class_of_the_project_may_have_a_name_like_the_toolkits():
    source = f"""namespace own {{ struct cublasTable {{}}; }}
    using namespace own;
    void run(int n) {{ cublasTable* table = new cublasTable(); delete table; {LAUNCH} }}"""
    with reading_of(source) as reading:
        assert reading.unread == []


def test_an_unknown_type_is_not_taken_for_int():
    with reading_of("__global__ void k(index_t a, long b) {}") as reading:
        kinds = [each.type.kind for each in reading.functions[0].definition.parameters]
        assert kinds == ["unknown", "int"]


def test_unknown_macros_ahead_of_a_function():
    source = "LAUNCH_BOUNDS_1(256) __global__ void k() {}\nHOSTDEVICE inline int f() { return 1; }"
    with reading_of(source) as reading:
        assert [(each.name, each.side) for each in reading.functions] == [
            ("k", "kernel"),
            ("f", "device"),
        ]


def test_a_kernel_that_is_lost_whole_counts_as_unread():
    with reading_of("@ ( __global__ void k() {\n  int x;\n}\n") as reading:
        assert reading.unread_kernel_lines == reading.kernel_lines == 3


def test_what_a_broken_declaration_swallows_counts_as_unread():
    source = "__global__ void k(int* p) {\n  int a b\n  p[0] = 1;\n  p[1] = 2;\n}\n"
    with reading_of(source) as reading:
        [(start, end)] = reading.unread
        assert source[start:end].split() == ["b", "p[0]", "=", "1;"]
