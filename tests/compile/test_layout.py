import pytest

HEADER = "#define TEXT(x) #x\nconstexpr int width=4;\n"
SOURCE = '#include "a.h"\nstatic_assert(width==4);\n'


def compile_again(workspace, name, old, new):
    workspace.write("a.h", HEADER)
    workspace.write("a.cpp", SOURCE)
    workspace.write(name, old)
    assert workspace.report("compile")["findings"] == []
    workspace.write(name, new)
    report = workspace.report("compile")
    return report["stages"]["compile"]["sources"][0]["cached"], report["exit"]


def test_a_layout_edit_reuses_the_compile(workspace):
    new = "// Widths.\n" + HEADER.replace("=", " =\n  ")
    assert compile_again(workspace, "a.h", HEADER, new) == (True, 0)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("static_assert(__LINE__ == 3);\n", "\nstatic_assert(__LINE__ == 3);\n"),
        ("static_assert(sizeof TEXT(a+b) == 4);\n", "static_assert(sizeof TEXT(a + b) == 4);\n"),
        ("#define F(x) x\nint F(a);\n", "#define F (x) x\nint F(a);\n"),
        ("int a = width;\n", "int a = widht;\n"),
    ],
)
def test_layout_that_matters_is_compiled_again(workspace, old, new):
    assert compile_again(workspace, "a.cpp", SOURCE + old, SOURCE + new) == (False, 1)


def test_nothing_is_reused_where_a_warning_could_see_layout(workspace):
    workspace.write("nfc.toml", 'host-flags = ["-Wall", "-Werror"]\n')
    code = "void f(int &a) {\n  if (a)\n    a++;\n%sa--;\n}\n"
    assert compile_again(workspace, "a.cpp", code % "  ", code % "    ") == (False, 1)
