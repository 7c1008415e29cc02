import codecs
import os
import subprocess
import sys

import pytest

from nfc_tools.format import batch, stage
from nfc_tools.format.clang_style import _pinned_program
from nfc_tools.project.selection import select

UGLY = "__global__ void k(float*x){x[0]=1;}\n"
TIDY = "__global__ void k(float *x) { x[0] = 1; }\n"


def run(workspace, *, since=None, **options):
    project = workspace.project()
    return stage.run(project, select(project, [], since), **options)


def formatted(workspace, content, name="a.cu"):
    """The file after `format`, which `format --check` must then pass."""
    path = workspace.write(name, content)
    result = run(workspace, write=True)
    assert result.status == "passed", result
    assert run(workspace).status == "passed"
    return path.read_bytes() if isinstance(content, bytes) else path.read_text()


def use_formatter(workspace, change):
    """Have the project use a clang-format whose output `text` goes through `change`."""
    script = workspace.write(
        "tool/clang-format",
        f"""
        #!{sys.executable} -S
        import subprocess, sys
        text = subprocess.run([{_pinned_program()!r}, *sys.argv[1:]], stdout=-1).stdout.decode()
        sys.stdout.write({change})
        """,
    )
    script.chmod(0o755)
    workspace.write("nfc.toml", '[format]\nclang-format = "tool/clang-format"')


def test_check_reports_the_first_change_and_writes_nothing(workspace):
    path = workspace.write("a.cu", "int a;\n" + UGLY)
    result = run(workspace)
    assert [(each.rule, each.line, each.column) for each in result.findings] == [
        ("unformatted", 2, 24)
    ]
    assert path.read_text() == "int a;\n" + UGLY


def test_the_projects_style_applies_and_the_cache_follows_it(workspace):
    code = "void f() {\n  a();\n  b();\n}\n"
    workspace.write(".clang-format", "IndentWidth: 2")
    workspace.write("sub/.clang-format", "BasedOnStyle: InheritParentConfig")
    assert formatted(workspace, code, "sub/a.c") == code
    workspace.write(".clang-format", "IndentWidth: 8")
    assert formatted(workspace, code, "sub/a.c") == code.replace("  ", " " * 8)


def test_many_files_come_out_as_each_would_alone(workspace):
    workspace.write("Sub é/.clang-format", "IndentWidth: 7")
    code = "#define Q(x) #x\r\nvoid f() { a(Q(a+b)); b(); }\r\n"
    names = ("a.cu", "Sub é/a.c", "Sub é/a.h")
    alone = [formatted(workspace, code.encode(), name) for name in names]
    copies = [
        [
            workspace.write(name.replace("a.", f"{n}."), f"{code}int n{n};".encode())
            for name in names
        ]
        for n in range(4)
    ]
    assert run(workspace, write=True).summary == "12 reformatted"
    for n, paths in enumerate(copies):
        assert [path.read_bytes() for path in paths] == [text + b"int n%d;" % n for text in alone]


def test_no_option_moves_or_adds_code(workspace):
    workspace.write(
        ".clang-format",
        """
        BasedOnStyle: Google
        InsertBraces: true
        QualifierAlignment: Right
        RemoveSemicolon: true
        RemoveParentheses: ReturnStatement
        EnumTrailingComma: Insert
        IntegerLiteralSeparator: {Decimal: 3}
        NumericLiteralCase: {HexDigit: Upper}
        """,
    )
    code = (
        '#include "z.h"\n#include <cuda_fp16.h>\n#include <cooperative_groups.h>\n'
        "using z::b;\nusing a::b;\nenum E { A, B };\n"
        'auto s = R"cc(int  a ;)cc";\n'
        "int f(const int a) {\n  if (a) return (0xff + 1000000);\n};\n"
    )
    assert formatted(workspace, code) == code


def test_a_byte_order_mark_does_not_hide_the_first_include(workspace):
    workspace.write("m.inc", "#define Q(x) #x\n")
    code = codecs.BOM_UTF8 + b'#include "m.inc"\n#include "a.h"\nauto s = Q(a+b);\n'
    assert formatted(workspace, code) == code


def test_launch_chevrons_stay_whole(workspace):
    # clang-format takes this launch for a template, and would write `< < <`.
    launch = "k<1024><<<n, d, d.x > WARP ? 32 * sizeof(float2) : 0, s>>>("
    code = f"void f() {{\n      {launch}x);\n  k<<<1,2>>>(x);\n}}\n"
    assert formatted(workspace, code) == f"void f() {{\n  {launch}x);\n  k<<<1, 2>>>(x);\n}}\n"


def test_a_quoted_argument_keeps_its_spacing_while_the_rest_is_formatted(workspace):
    workspace.write("inc/m.h", "#define NAME(x) #x\n#define CHECK(x) ((x) ? 0 : fail(#x))\n")
    code = '#include "m.h"\nauto  s=NAME(a+b);\nint t=CHECK(a+b);\n'
    assert formatted(workspace, code) == (
        '#include "m.h"\nauto s = NAME(a+b);\nint t = CHECK(a + b);\n'
    )
    workspace.write("inc/m.h", "#define NAME(x) x\n")
    assert [each.path.rpartition("/")[2] for each in run(workspace).findings] == ["a.cu"]


def test_a_line_number_used_as_data_is_refused_with_its_place(workspace):
    code = "int a; int b;\nint  seed = __LINE__;\n"
    path, other = workspace.write("a.cu", code), workspace.write("b.cu", UGLY)
    result = run(workspace, write=True)
    assert [(each.rule, each.line, each.column) for each in result.findings] == [
        ("format-refused", 2, 13)
    ]
    assert (result.status, path.read_text(), other.read_text()) == ("error", code, TIDY)


def test_a_formatter_that_changes_a_token_is_refused(workspace):
    use_formatter(workspace, "text.replace('= 1', '= 2')")
    path = workspace.write("a.cu", UGLY)
    assert [each.rule for each in run(workspace, write=True).findings] == ["format-refused"]
    assert path.read_text() == UGLY


@pytest.mark.parametrize(
    "change",
    [
        "text.replace('tick', 'X').replace('tock', 'tick').replace('X', 'tock')",
        "text.replace('tick', 'tick!')",
    ],
    ids=["cycle", "growth"],
)
def test_what_never_settles_is_left_as_it_was(workspace, change):
    use_formatter(workspace, change)
    assert formatted(workspace, "// tick\n" + UGLY) == "// tick\n" + TIDY


def test_a_header_with_inline_ptx_is_not_taken_for_objective_c(workspace):
    workspace.write(".clang-format", "Language: Cpp\nBasedOnStyle: LLVM")
    code = (
        'void f(int*p){asm volatile("ld.u32 %[v], [%[p]];" : [v] "=r"(v) : [p] "l"(p));\n'
        'asm volatile("membar.gl;":::"memory");}\n'
    )
    assert '  asm volatile("membar.gl;" ::: "memory");\n' in formatted(workspace, code, "a.h")


def test_long_strings_are_split_with_proof(workspace):
    assert '"\n' in formatted(workspace, f'auto s = "{"word " * 40}";\n')


@pytest.mark.parametrize("style", ["LLVM", "Google", "Mozilla", "WebKit", "GNU", "Microsoft"])
def test_what_stock_clang_format_left_clean_stays_clean(workspace, style):
    workspace.write(".clang-format", f"BasedOnStyle: {style}")
    code = (
        '#include <b>\n#include "a.h"\n#define Q(x) #x\nnamespace n {\nusing b::x; using a::x;\n'
        f'auto s = Q(a+b) "{"word " * 40}";\n{UGLY}}}\n'
    )
    paths = [workspace.write(name, code) for name in ("a.cu", "a.h", "b.c")]
    for _ in range(2):
        subprocess.run([_pinned_program(), "-i", *paths], check=True)
    assert run(workspace).findings == []


@pytest.mark.parametrize(
    "before, after",
    [
        (b"int  a;\r\nint b;int c;\r\n", b"int a;\r\nint b;\r\nint c;\r\n"),
        (b"int  a;\r\nint b;\nint  c;\r\nint  d;\n", b"int a;\r\nint b;\nint c;\r\nint d;\n"),
        (b"int  a;\rint b;\r", b"int a;\rint b;\r"),
        (b"\xef\xbb\xbfint  a;", b"\xef\xbb\xbfint a;"),
        (b"int  a; // \xd6\xd0\xce\xc4 caf\xe9\n", b"int a; // \xd6\xd0\xce\xc4 caf\xe9\n"),
        (b"", b""),
    ],
)
def test_line_ends_marks_and_foreign_bytes_are_kept(workspace, before, after):
    workspace.write(".clang-format", "LineEnding: LF")
    assert formatted(workspace, before) == after


def test_mode_and_symlink_are_kept(workspace):
    target = workspace.write("real/a.cu", UGLY)
    target.chmod(0o750)
    link = workspace.root / "link.cu"
    link.symlink_to(target)
    project = workspace.project()
    stage.run(project, select(project, [link]), write=True)
    assert (link.is_symlink(), target.read_text(), target.stat().st_mode & 0o777) == (
        True,
        TIDY,
        0o750,
    )


def test_a_file_edited_during_the_run_is_not_overwritten(workspace, monkeypatch):
    path = workspace.write("a.cu", UGLY + "int edited_meanwhile;\n")
    do = batch.do_together
    monkeypatch.setattr(batch, "do_together", lambda jobs: (path.write_text("mine"), do(jobs))[1])
    result = run(workspace, write=True)
    assert "edited during the run" in result.problems[0].message
    assert path.read_text() == "mine"


def test_ignored_files_are_left_and_said_to_be(workspace):
    workspace.write(".clang-format-ignore", "vendor/*\n*.cpp\n")
    ignored = workspace.write("vendor/v.cu", UGLY)
    assert formatted(workspace, UGLY) == TIDY
    assert ignored.read_text() == UGLY
    assert [each.path for each in run(workspace).skipped] == [str(ignored)]


def test_files_are_counted_and_settings_can_name_a_language(workspace):
    workspace.write("nfc.toml", '[languages]\n"include/*" = "cuda"')
    workspace.write("B.CUH", UGLY)
    assert formatted(workspace, UGLY, "include/atomic") == TIDY
    assert run(workspace).files == 2


def test_bad_files_and_styles_do_not_stop_the_others(workspace):
    workspace.write("binary.cu", b"\0\1")
    workspace.write("broken/.clang-format", "IndentWidht: 2")
    workspace.write("broken/a.cu", UGLY)
    workspace.write("syntax.py", "x = 1\ndef f(:\n")
    good = workspace.write("good.cu", UGLY)
    result = run(workspace, write=True)
    messages = " ".join(each.message for each in result.problems)
    assert "binary" in messages and "IndentWidht" in messages
    assert [(each.rule, each.line) for each in result.findings] == [("syntax-error", 2)]
    assert (result.files, good.read_text()) == (1, TIDY)


@pytest.mark.parametrize(
    "name, old, new, expected",
    [
        ("a.cu", "int  a;\n\nint  b;\n", "int  c;int d;\n", "int c;\nint d;\n"),
        ("a.py", "a  = 1\n\nb  = 2\n", "c  = 3;d=4\n", "c = 3\nd = 4\n"),
    ],
)
@pytest.mark.parametrize("by_setting", [False, True])
def test_only_changed_lines(workspace, name, old, new, expected, by_setting):
    workspace.write("nfc.toml", f"format.changed-lines-only = {str(by_setting).lower()}")
    since = None if by_setting else "HEAD"
    path, untouched = workspace.write(name, old), workspace.write("old.cu", UGLY)
    workspace.commit()
    path.write_text(old + "\n" + new)
    added = workspace.write("new.cu", UGLY)
    run(workspace, since=since, write=True)
    assert path.read_text() == old + "\n" + expected
    assert (untouched.read_text(), added.read_text()) == (UGLY, TIDY)
    assert run(workspace, since=since).status == "passed"


def test_blacks_settings_apply(workspace):
    workspace.write(
        "pyproject.toml",
        "[tool.black]\nline-length = 20\nskip-string-normalization = true\n"
        'extend-exclude = "^/gen/"',
    )
    generated = workspace.write("gen/a.py", "x  = 1\n")
    code = "call('first', 'second')\n"
    assert formatted(workspace, code, "a.py") == "call(\n    'first',\n    'second',\n)\n"
    assert generated.read_text() == "x  = 1\n"


def test_a_bad_setting_of_black_is_named(workspace):
    workspace.write("pyproject.toml", '[tool.black]\nline-length = "wide"')
    workspace.write("a.py", "x = 1\n")
    assert "line-length" in run(workspace).problems[0].message


def test_python_keeps_its_encoding_and_line_ends(workspace):
    code = b"# coding: latin-1\r\nx  = 'caf\xe9'\r\n"
    assert formatted(workspace, code, "a.py") == b'# coding: latin-1\r\nx = "caf\xe9"\r\n'


def test_unchanged_files_load_no_formatter(workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("NFC_CACHE_DIR", str(tmp_path / "cache"))
    workspace.write("a.cu", "#define Q(x) #x\nauto s = Q(a+b);\n")
    workspace.write("b.cu", UGLY)
    workspace.write("a.py", "x = 1\n")
    command = [sys.executable, "-X", "importtime", "-m", "nfc_tools", "format", "--check"]
    cold, warm = (
        subprocess.run(command, capture_output=True, text=True, env=os.environ) for _ in range(2)
    )
    assert cold.returncode == warm.returncode == 1
    for module in ("black", "nfc_tools.source.tokens_lexer"):
        assert f" {module}\n" in cold.stderr
        assert f" {module}\n" not in warm.stderr


def test_conditionals_that_would_take_clang_format_forever_are_refused(workspace):
    workspace.write("deep.cu", "#if A\nint a;\n#else\n" * 40 + "#endif\n" * 40)
    for index in range(9):
        workspace.write(f"{index}.cu", "#if A\nint a;\n#else\n#endif\n" * 40)
    report = workspace.report("format", "--check")
    [finding] = report["findings"]
    assert (report["exit"], report["stages"]["format"]["files"]) == (2, 9)
    assert finding["path"] == "deep.cu" and "limit" in finding["message"]


@pytest.mark.parametrize(
    ("before", "after", "is_data"),
    [
        ("", "#define Q(x) #x\n", True),
        ("#define S(x) #x\n#define T(x) S(x)\n", "auto s = T(BODY);\n", True),
        ("#define S(x) #x\n#define T(x) S(x)\n", "auto s = 1;\n", False),
    ],
)
def test_an_edit_of_another_file_reaches_the_cached_macros(workspace, before, after, is_data):
    text = b"#define BODY a+b\nauto t = Q(a+b);\nint  c;\n"
    workspace.write("h.h", before)
    workspace.write("a.cu", text)
    assert "a+b" not in workspace.nfc("format", "-", stdin=text.decode()).stdout
    first = workspace.report("format", "--diff", "a.cu")
    workspace.write("h.h", before + after)
    cached, fresh = (workspace.report("format", "--diff", "a.cu", *o) for o in ([], ["--no-cache"]))
    diffs = [each["stages"]["format"]["diff"] for each in (first, cached, fresh)]
    assert diffs[1] == diffs[2]
    assert (diffs[0] != diffs[1]) == is_data
