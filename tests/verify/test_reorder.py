def test_includes_are_sorted_only_where_the_code_stays_the_same(workspace):
    workspace.write(".clang-format", "BasedOnStyle: LLVM")
    workspace.write("z.h", "#define SCALE 2\n")
    workspace.write("a.h", "#ifndef SCALE\n#define SCALE 1\n#endif\nconst int scale = SCALE;\n")
    workspace.write("b.h", "const int twice = SCALE * 2;\n")
    files = {
        name: workspace.write(
            f"{name}.cpp", f"#include {first}\n#include {second}\nint  f() {{ return {value}; }}\n"
        )
        for name, first, second, value in (
            ("safe", "<cstdio>", "<cmath>", "1"),
            ("silent", '"z.h"', '"a.h"', "scale"),
            ("broken", '"z.h"', '"b.h"', "twice"),
        )
    }
    report = workspace.report("format", "--reorder")
    assert report["exit"] == 0
    assert (
        files["safe"].read_text() == "#include <cmath>\n#include <cstdio>\nint f() { return 1; }\n"
    )
    assert files["silent"].read_text().startswith('#include "z.h"\n#include "a.h"\nint f()')
    assert files["broken"].read_text().startswith('#include "z.h"\n#include "b.h"\nint f()')
    skipped = {each["path"]: each["message"] for each in report["stages"]["format"]["skipped"]}
    assert "differs in `f`" in skipped["silent.cpp"]
    assert "no longer compiles" in skipped["broken.cpp"]
    assert workspace.nfc("format", "--reorder", "--check").returncode == 0


def test_braces_are_inserted_in_a_header_through_its_includer(workspace):
    workspace.write(".clang-format", "InsertBraces: true")
    header = workspace.write(
        "a.h", "template <class T> T f(T x) {\n  if (x > 5)\n    x *= 3;\n  return x;\n}\n"
    )
    workspace.write("a.cpp", '#include "a.h"\nint g(int x) { return f(x); }\n')
    assert workspace.nfc("format", "--check").returncode == 0
    assert workspace.nfc("format", "--reorder", "--check").returncode == 1
    assert workspace.nfc("format", "--reorder").returncode == 0
    assert "if (x > 5) {" in header.read_text()
