UGLY = "int  a;\n"


def test_exit_status(workspace):
    workspace.write("a.cu", UGLY)
    assert workspace.nfc("format", "--check").returncode == 1
    assert workspace.nfc("format", "missing.cu", "a.cu").returncode == 2
    report = workspace.report("format", "--check")
    assert (report["exit"], report["stages"]["format"]["files"]) == (0, 1)


def test_the_diff_is_a_patch_that_git_applies(workspace):
    first = workspace.write("a b.cu", b"int  a; // caf\xe9\r\nint  b;")
    second = workspace.write("sub/c.py", "x  = 1\n")
    workspace.commit()
    done = workspace.nfc("format", "--diff", stdin=b"")
    assert (done.returncode, second.read_text()) == (1, "x  = 1\n")
    workspace.git("apply", workspace.write("../changes.patch", done.stdout))
    assert first.read_bytes() == b"int a; // caf\xe9\r\nint b;"
    assert second.read_text() == "x = 1\n"


def test_standard_input(workspace):
    workspace.write("sub/.clang-format", "PointerAlignment: Left")
    assert workspace.nfc("format", "-", stdin="int*a;\n").stdout == "int *a;\n"
    named = workspace.nfc("format", "--stdin-filename", "sub/new.cuh", stdin="int*a;\n")
    assert (named.returncode, named.stdout) == (0, "int* a;\n")
    assert workspace.nfc("format", "--check", "-", stdin=UGLY).returncode == 1


def test_an_editor_gets_its_buffer_back_after_a_refusal(workspace):
    done = workspace.nfc("format", "-", "--stdin-filename", "a.py", stdin="def f(:\n")
    assert (done.returncode, done.stdout) == (2, "def f(:\n")
    assert "a.py:1:7: syntax error" in done.stderr
