"""Verdicts that need a compiler. Host code stands in wherever CUDA adds nothing but time."""

import pytest

KERNEL = """\
#include <cassert>
#include <cstdio>
#define CHECK(call) do { if ((call) != 0) printf("%s:%d %s", __FILE__, __LINE__, #call); } while (0)
namespace {
template <class T> __global__ void scale(T *x, int n) {
  __shared__ T tile[64];
  extern __shared__ char spare[];
  int i = threadIdx.x;
  assert(i < 64);
  tile[i] = x[i] + spare[i];
  __syncthreads();
  if (i < n) x[i] = tile[63 - i] * tile[63 - i];
#if __CUDA_ARCH__ >= 900
  x[0] = 1;
#endif
}
__global__ void other(float *x, int n) { x[n] = 2; }
}
void launch(float *x, int n, cudaStream_t stream) {
  scale<<<1, 64, 64, stream>>>(x, n);
  other<<<1, 1>>>(x, n);
  CHECK(cudaStreamSynchronize(stream));
#ifndef __CUDA_ARCH__
  x[0] = 3;
#endif
}
"""


def edited(text, *pairs):
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    return text


def test_renames_braces_and_sorted_includes_are_proven(verify):
    new = edited(
        KERNEL,
        *("#include <cassert>\n#include <cstdio>\n", "#include <cstdio>\n\n#include <cassert>\n"),
        *("tile", "cache", "spare", "extra", "stream", "queue"),
        *("int i", "int t", "(i <", "(t <", "i]", "t]"),
        *(
            "n) x[t] = cache[63 - t] * cache[63 - t];",
            "n) { x[t] = cache[63 - t] * cache[63 - t]; }",
        ),
    )
    verdict = verify({"a.cu": KERNEL}, {"a.cu": new})["a.cu"]
    assert (verdict.verdict, verdict.evidence) == ("same", "generated-code")
    assert "sm_" in verdict.reason and "no defines" in verdict.reason
    assert "failure messages" in verdict.notes[0]


def test_a_helper_may_be_extracted_and_kernels_moved(verify):
    first = "__global__ void a(float *x) { x[0] = x[1] * x[1] + 1; }\n"
    second = "static __global__ void b(float *x) { x[2] = 0; }\n"
    launch = "void go(float *x) { a<<<1, 1>>>(x); b<<<1, 1>>>(x); }\n"
    helper = "static __device__ float square(float v) {\n  return v * v + 1;\n}\n"
    new = helper + second + first.replace("x[1] * x[1] + 1", "square(x[1])") + launch
    assert verify({"a.cu": first + second + launch}, {"a.cu": new})["a.cu"].verdict == "same"


@pytest.mark.parametrize(
    "old, new, verdict, words",
    [
        ("  __syncthreads();\n", "", "changed", ["`scale<float>`", "- bar.sync"]),
        ("x[0] = 3", "x[0] = 4", "changed", ["host code", "`launch`"]),
        ("other<<<1, 1>>>", "scale<<<1, 1>>>", "changed", ["`launch`"]),
        ("tile[64]", "tile[128]", "changed", ["shared bytes 256 -> 512"]),
        ("x[0] = 1", "x[0] = 2", "unproven", ["inactive `#if`"]),
        ("x[n] = 2", "x[n] = missing", "changed", ["no longer compiles", "missing"]),
    ],
)
def test_edits_of_a_kernel_file(verify, old, new, verdict, words):
    found = verify({"a.cu": KERNEL}, {"a.cu": edited(KERNEL, old, new)})["a.cu"]
    assert found.verdict == verdict
    assert all(word in found.reason + found.detail for word in words), found


@pytest.mark.parametrize(
    "unused",
    [
        "__device__ int f(int x) { return x + 1; }",
        "__host__ __device__ int f(int x) {\n"
        "#ifdef __CUDA_ARCH__\n  x += 1;\n#endif\n  return x;\n}",
    ],
)
def test_device_code_that_no_kernel_calls_is_unproven(verify, unused):
    assert (
        verify({"a.cu": unused}, {"a.cu": unused.replace("1", "2")})["a.cu"].verdict == "unproven"
    )


def test_every_configured_architecture_is_compared(verify):
    old = {"a.cu": KERNEL, "nfc.toml": 'arch = ["sm_80", "sm_90"]'}
    found = verify(old, {"a.cu": edited(KERNEL, "x[0] = 1", "x[0] = 2")})["a.cu"]
    assert found.verdict == "changed" and "sm_90" in found.reason


def test_constant_data_is_compared(verify):
    old = "__constant__ int table[] = {1, 2};\n__global__ void k(int *x) { x[0] = table[x[1]]; }\n"
    found = verify({"a.cu": old}, {"a.cu": old.replace("2}", "3}")})["a.cu"]
    assert found.verdict == "changed" and "`table`" in found.reason


USE = '#include "a.h"\nint use(int x) { return f(x); }\n'
F = "inline int f(int x) {\n  return x * 2;\n}\n"
TEMPLATE = "template <class T> T f(T x) {\n  T y = x;\n  return y * 2;\n}\n"
MACRO = "#define f(x) ((x) * 2)\n"

HEADER_EDITS = {
    "operator": (F, "* 2", "* 3", "changed"),
    "equal operation": (F, "x * 2", "x + x", "same"),
    "unused function": (F + "inline int g() { return 1; }\n", "1;", "2;", "unproven"),
    "unused macro": (F + "#define N 1\n", "N 1", "N 2", "unproven"),
    "unused constant": (F + "constexpr int n = 1;\n", "n = 1", "n = 2", "unproven"),
    "unused member": (F + "struct S { int a; };\n", "int a", "long a", "unproven"),
    "unused overload": (F + "inline int f(float x) { return 1; }\n", "1;", "2;", "unproven"),
    "used macro": (MACRO, "((x) * 2)", "(2 * (x))", "same"),
    "rename in a template": (TEMPLATE, "y", "value", "same"),
    "type in a template": (TEMPLATE, "T y", "int y", "unproven"),
    "generic lambda": (
        "inline int f(int x) {\n return [](auto y) { return y * 2; }(x);\n}\n",
        "y * 2",
        "int(y) * 2",
        "unproven",
    ),
    "uninstantiated template": (F + TEMPLATE.replace(" f", " g"), "y * 2", "y * 3", "unproven"),
    "constant that folds away": (
        "const int n = 4;\n" + F.replace("2", "(n > 1)"),
        "= 4",
        "= 5",
        "unproven",
    ),
    "default argument": (F.replace("int x", "int x = 1"), "= 1", "= 2", "unproven"),
    "condition": ("#if 1\n" + F + "#endif\n", "#if 1", "#if !defined(A)", "unproven"),
    "pragma": (F, "inline", "#pragma pack(1)\ninline", "unproven"),
    "guard": ("#ifndef A_H\n#define A_H\n" + F + "#endif\n", "A_H", "NEW_A_H", "same"),
}


@pytest.mark.parametrize("case", HEADER_EDITS)
def test_a_header_is_judged_through_its_includers(verify, case):
    header, old, new, expected = HEADER_EDITS[case]
    found = verify({"inc/a.h": header, "a.cpp": USE}, {"inc/a.h": edited(header, old, new)})
    assert found["inc/a.h"].verdict == expected, found


QUOTE = "#define Q(x) #x\n"
SOURCE_EDITS = {
    "quoted spacing": (QUOTE + "auto s = Q(a+b);", "a+b", "a + b", "changed"),
    "quoted name": (QUOTE + "auto f(int a) { return Q(a); }", "a)", "b)", "changed"),
    "name as a key": (
        "void put(const char *, int);\n#define PUT(x) put(#x, x)\nvoid f(int a) { PUT(a); }",
        "a)",
        "b)",
        "changed",
    ),
    "line as data": ("int f() { return __LINE__; }", "int", "\nint", "changed"),
    "time stamp": ("auto f(int q) { return __TIME__ + q; }", "q", "n", "same"),
    "exported name": ("int f() { return 1; }", "f()", "g()", "changed"),
    "linkage": (
        "int f() { return 1; }\nint g() { return f(); }",
        "int f",
        "static int f",
        "changed",
    ),
    "static name": ("static int n;\nint f() { return ++n; }", " n;", " calls;", "changed"),
    "renamed static": ("static int zz;\nint f() { return ++zz; }", "zz", "calls", "same"),
    "swapped statics": (
        "static int a, b;\nint f() { return ++a; }\n"
        "int g() { return ++b; }\nint h() { return a; }",
        "return a",
        "return b",
        "changed",
    ),
    "order of initialisers": (
        "int g(int);\nstatic int a = g(1);\nstatic int b = g(2);",
        "a = g(1);\nstatic int b = g(2)",
        "b = g(2);\nstatic int a = g(1)",
        "changed",
    ),
    "caught type": (
        "void g();\nvoid f() { try { g(); } catch (int) {} }",
        "(int)",
        "(long)",
        "changed",
    ),
    "kept string": ('static const char v[] __attribute__((used)) = "1";', '"1"', '"2"', "changed"),
    "named constant": (
        "int f(int x) {\n return x * 4;\n}",
        "int f(int x) {\n return x * 4",
        "const int n = 4;\nint f(int x) {\n return x * n",
        "same",
    ),
    "private template": (TEMPLATE + "int g(int x) { return f(x); }", "y * 2", "y + y", "same"),
    "dead branch": (
        "#define DEBUG 0\nint f(int x) {\n if (DEBUG)\n  x = 1;\n return x;\n}",
        "= 1",
        "= 2",
        "unproven",
    ),
    "discarded branch": (
        "template <int N> int f(int x) {\n if constexpr (N) {\n  x = 1;\n }\n return x * x;\n}\n"
        "int g(int x) { return f<0>(x); }",
        "= 1",
        "= 2",
        "unproven",
    ),
    "dropped argument": (
        "#define TRACE(x)\nint f(int x) { TRACE(x + 1); return x; }",
        "+ 1",
        "+ 2",
        "unproven",
    ),
    "assertion that is off": (
        "#define NDEBUG\n#include <assert.h>\nint f(int x) { assert(x > 1); return x; }",
        "> 1",
        "> 2",
        "unproven",
    ),
    "assertion": (
        "#include <assert.h>\nint f(int x) { assert(x > 1); return x; }",
        "> 1",
        "> 2",
        "changed",
    ),
    "use in inactive code": (
        "int f(int x) {\n int n = 1;\n#ifdef A\n x += n;\n#endif\n return x;\n}",
        "= 1",
        "= 2",
        "unproven",
    ),
    "constant of inactive code": (
        "const int n = 2;\nint f(int x) { return x + (n > 1); }\n"
        "#ifdef A\nint g() { return n; }\n#endif",
        "= 2",
        "= 3",
        "unproven",
    ),
    "statement moved into a condition": (
        "int f(int x) {\n#ifndef A\n x++;\n#endif\n x *= 3;\n return x;\n}",
        "#endif\n x *= 3;",
        " x *= 3;\n#endif",
        "unproven",
    ),
    "parallel pragma": (
        "void f(int *x) {\n for (int i = 0; i < 9; i++) x[i] = 0;\n}",
        " for",
        "#pragma omp parallel for\n for",
        "unproven",
    ),
    "broken on both sides": ("int f(int a) { return a + z; }", "a", "b", "unproven"),
    "mended": ("int f(int a) { return z; }", "z", "a", "unproven"),
}


@pytest.mark.parametrize("case", SOURCE_EDITS)
def test_edits_of_a_source(verify, case):
    source, old, new, expected = SOURCE_EDITS[case]
    found = verify({"a.cpp": source + "\n"}, {"a.cpp": edited(source, old, new) + "\n"})
    assert found["a.cpp"].verdict == expected, found


def test_a_header_that_nothing_includes_is_unproven(verify):
    assert verify({"a.h": F}, {"a.h": F.replace("x", "y")})["a.h"].verdict == "unproven"


def test_code_may_move_to_a_new_header_and_a_header_may_be_renamed(verify):
    found = verify({"a.cpp": F + USE.partition("\n")[2]}, {"a.h": F, "a.cpp": USE})
    assert {each.verdict for each in found.values()} == {"same"}
    found = verify({}, {"a.h": None, "b.h": F, "a.cpp": USE.replace("a.h", "b.h")})
    assert {each.verdict for each in found.values()} == {"same"}
    assert verify({}, {"b.h": None, "c.h": F})["c.h"].verdict == "changed"


def test_finding_headers_without_settings_hides_no_broken_include(verify):
    found = verify({"inc/a.h": F, "a.cpp": USE}, {"inc/a.h": None, "other/a.h": F})["other/a.h"]
    assert found.verdict == "unproven" and "include folder other" in found.reason


def test_each_side_has_its_own_settings_and_headers(verify):
    code = "#include <n.h>\nint f(int a) { return a * N * M; }\n"
    settings = 'include-dirs = ["inc"]\ndefines = ["M=2"]'
    old = {"a.cpp": code, "inc/n.h": "#define N 1\n", "nfc.toml": settings}
    found = verify(old, {"a.cpp": code.replace("a", "b"), "nfc.toml": settings.replace("2", "3")})
    assert (found["a.cpp"].verdict, found["nfc.toml"].verdict) == ("changed", "unproven")
    assert verify({}, {"inc/n.h": "#define N 5\n"})["inc/n.h"].verdict == "changed"


def test_every_named_configuration_is_compared(verify):
    code = "#ifdef WIDE\nlong f() { return 1; }\n#endif\n"
    settings = '[configurations]\nnarrow = {}\nwide = {defines = ["WIDE"]}'
    found = verify({"a.cpp": code, "nfc.toml": settings}, {"a.cpp": code.replace("1", "2")})
    assert found["a.cpp"].verdict == "changed" and "(wide)" in found["a.cpp"].reason


def test_a_revision_chooses_no_program(workspace, verify):
    mark = workspace.root.parent / "ran"
    workspace.write("tool", f"#!/bin/sh\ntouch {mark}\n").chmod(0o755)
    tool = workspace.root / "tool"
    settings = f"""
        nvcc = "{tool}"
        host-compiler = "{tool}"
        nvcc-flags = ["-ccbin", "{tool}", "-Xcompiler=-wrapper,{tool}"]
        host-flags = ["-wrapper", "{tool}", "-fplugin={tool}", "-B{workspace.root}"]
    """
    old = {
        "nfc.toml": settings,
        "a.cpp": F + "int g(int x) { return f(x); }",
        "b.cu": "int b(int x) { return x; }",
    }
    found = verify(old, {name: old[name].replace("x", "y") for name in ("a.cpp", "b.cu")})
    assert {each.verdict for each in found.values()} == {"same"}
    assert "-fplugin" in found["a.cpp"].notes[-1]
    assert not mark.exists()


def test_without_a_compiler_nothing_is_proven(verify, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    found = verify({"a.cpp": "int f(int a) { return a; }"}, {"a.cpp": "int f(int b) { return b; }"})
    assert found["a.cpp"].verdict == "unproven" and "no-such-compiler" in found["a.cpp"].reason


def test_empty_output_is_never_the_same(workspace, verify, monkeypatch):
    script = "#!/bin/sh\nfor last; do :; done\n"
    script += 'case "$1" in --version) echo 12.0;; *) : > "$last";; esac\n'
    compiler = workspace.write("../compiler", script)
    compiler.chmod(0o755)
    monkeypatch.setenv("CXX", str(compiler))
    found = verify({"a.cpp": "int f() { return 1; }"}, {"a.cpp": "int f() { return 2; }"})
    assert found["a.cpp"].verdict == "unproven" and "no code" in found["a.cpp"].reason
