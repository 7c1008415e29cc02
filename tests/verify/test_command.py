"""What needs no compiler: kinds of file, shapes of history, the hook and the reports."""

import os
import sys

import pytest

CODE = "int f(int a) { return a + 1; }\n" + "int declared_one;\nint declared_two;\n"
LAYOUT = "// Adds one.\n" + CODE.replace("{ ", "{\n  ")
EDITED = CODE.replace("1", "2")


def verdicts(workspace, *arguments):
    report = workspace.report("verify", "--no-compile", *arguments)
    return report["exit"], {each["path"]: each["verdict"] for each in report["verdicts"]}


@pytest.mark.parametrize(
    "name, old, new, expected",
    [
        ("a.cu", CODE, LAYOUT, "same"),
        ("a.cu", CODE, "\ufeff" + CODE.replace("\n", "\r\n"), "same"),
        ("a.cu", CODE, EDITED, "unproven"),
        ("a.cu", CODE, None, "changed"),
        ("a.cu", CODE, "\0", "unproven"),
        ("a.py", "x = (u'a')\n", "# Why.\nx = 'a'\n", "same"),
        ("a.py", "@a\ndef f(): pass\n", "@b\ndef f(): pass\n", "changed"),
        ("a.py", "if a:\n  b\n  c\n", "if a:\n  b\nc\n", "changed"),
        ("a.py", "# coding: latin-1\nx = 'é'\n", "# One.\nx = 'é'\n", "changed"),
        ("a.py", "x = 1\n", "x = 1.0\n", "changed"),
        ("a.py", "x = f'{a=}'\n", "x = f'{a = }'\n", "changed"),
        ("a.py", "x = 1\n", "x = (\n", "changed"),
        ("a.py", "x = (\n", "x =  (\n", "unproven"),
        ("a.py", "import a, b\nimport c\n", "import c\nimport b\nimport a\n", "unproven"),
        ("a.py", "#!/bin/python2\n", "#!/bin/python3\n", "unproven"),
        ("docs/a.md", "one", "two", "same"),
        ("LICENSE", "one", None, "same"),
        ("CMakeLists.txt", "a()", "a( )", "unproven"),
    ],
)
def test_kinds_of_file(verify, name, old, new, expected):
    assert verify({name: old}, {name: new}, compiles=False)[name].verdict == expected


def test_python_edits_are_named(verify):
    old = 'class A:\n    def f(self):\n        """One."""\n        return 1\n'
    found = verify(
        {"a.py": old, "b.py": old},
        {"a.py": old.replace("One", "Two"), "b.py": old.replace("1", "2")},
    )
    assert (found["a.py"].verdict, found["a.py"].notes) == ("same", ("a docstring was edited",))
    assert "`A.f`" in found["b.py"].reason
    assert (found["b.py"].line, found["b.py"].detail) == (4, "- return 1\n+ return 2")


def test_prose_that_a_source_includes_is_code(verify):
    old = {"a.cu": 'auto text =\n#include "help.md"\n;', "help.md": '"one"'}
    assert verify(old, {"help.md": '"two"'}, compiles=False)["help.md"].verdict == "unproven"


def test_a_proof_says_what_shifted_and_what_it_could_not_resolve(verify):
    old = "void f() { assert(a); OTHER_CHECK(a+b); }"
    notes = verify({"a.cu": old}, {"a.cu": "\n" + old}, compiles=False)["a.cu"].notes
    assert "failure messages" in notes[0] and notes[1].endswith(": OTHER_CHECK")


def test_macros_come_from_the_revision_and_not_the_work_tree(workspace):
    workspace.write("m.h", "#define NAME(x) #x\n")
    workspace.write("a.cu", '#include "m.h"\nauto s = NAME(a+b);\n')
    workspace.commit()
    workspace.write("a.cu", '#include "m.h"\nauto s = NAME(a + b);\n')
    workspace.commit()
    workspace.write("m.h", "#define NAME(x) x\n")
    assert verdicts(workspace, "HEAD") == (1, {"a.cu": "unproven"})


def test_renames(verify):
    old = {"a.cu": CODE, "b.cu": "int b;\n", "m.py": "x = 1\n", "Makefile": "all: b.cu\n"}
    new = {
        "a.cu": None,
        "b.cu": None,
        "m.py": None,
        "x.cu": CODE,
        "y.cu": "int b;\n",
        "n.py": "x = 1\n",
    }
    found = verify(old, new, compiles=False)
    assert {path: each.verdict for path, each in found.items()} == {
        "x.cu": "same",
        "y.cu": "unproven",
        "n.py": "unproven",
    }


def test_modes_links_and_submodules_are_never_the_same(workspace):
    source = workspace.write("a.cu", CODE)
    first = workspace.commit()
    source.chmod(0o755)
    (workspace.root / "link.md").symlink_to("a.cu")
    workspace.git("add", "--all")
    workspace.git("update-index", "--add", "--cacheinfo", f"160000,{first},vendor")
    expected = dict.fromkeys(("a.cu", "link.md", "vendor"), "unproven")
    assert verdicts(workspace, "--staged") == (1, expected)


def test_a_change_cannot_exclude_itself(verify):
    found = verify(
        {"a.cu": CODE}, {"a.cu": EDITED, "nfc.toml": 'verify.exclude = ["*"]'}, compiles=False
    )
    assert set(found) == {"a.cu", "nfc.toml"}
    assert verify({}, {"a.cu": CODE}, compiles=False) == {}


def test_the_work_tree_and_the_index_are_read_and_not_touched(workspace):
    source, stale = workspace.write("a é.cu", CODE), workspace.write("stale.cu", CODE)
    workspace.commit()
    source.write_text(LAYOUT)
    workspace.git("add", "--all")
    source.write_text(EDITED)
    os.utime(stale, (1, 1))
    workspace.write("new.cu", "int n;\n")

    def state():
        return {
            path: (path.read_bytes(), path.stat().st_mtime_ns)
            for path in workspace.root.rglob("*")
            if path.is_file()
        }

    before = state()
    assert verdicts(workspace, "--staged") == (0, {"a é.cu": "same"})
    report = workspace.report("verify")
    assert {each["path"]: each["verdict"] for each in report["verdicts"]} == {
        "a é.cu": "changed",
        "new.cu": "changed",
    }
    assert state() == before


def test_ranges_merges_and_root_commits(workspace):
    source = workspace.write("a.cu", CODE)
    root = workspace.commit()
    workspace.git("switch", "--quiet", "--create", "topic")
    for text in (EDITED, LAYOUT):
        source.write_text(text)
        workspace.commit()
    workspace.git("switch", "--quiet", "main")
    workspace.write("other.cu", CODE)
    workspace.commit()
    assert verdicts(workspace, root) == (1, {"a.cu": "changed"})
    assert verdicts(workspace, "main..topic") == (0, {"a.cu": "same"})
    assert verdicts(workspace, "main..topic", "--each") == (1, {"a.cu": "unproven"})
    workspace.git("merge", "--quiet", "--no-edit", "topic")
    assert verdicts(workspace, "HEAD") == (0, {"a.cu": "same"})
    for bad in ("nonsense", f"HEAD..{root}"):
        assert workspace.nfc("verify", bad).returncode == 2


def test_shallow_clones_and_worktrees(workspace):
    source = workspace.write("a.cu", CODE)
    workspace.commit()
    source.write_text(LAYOUT)
    workspace.commit()
    origin = workspace.root
    workspace.git("clone", "--quiet", "--depth=1", f"file://{origin}", "../shallow")
    workspace.git("worktree", "add", "--quiet", "--detach", "../linked")
    workspace.root = origin.parent / "shallow"
    done = workspace.nfc("verify", "HEAD")
    assert done.returncode == 2 and "shallow" in done.stderr
    workspace.root = origin.parent / "linked"
    assert verdicts(workspace, "HEAD") == (0, {"a.cu": "same"})


def test_a_trailer_accepts_an_unproven_file_but_not_a_changed_one(workspace):
    script, module = workspace.write("Makefile", "a"), workspace.write("a.py", "x = 1\n")
    base = workspace.commit()
    script.write_text("b")
    workspace.commit("[NFC] Tidy\n\nNFC-Accept: Makefile")
    done = workspace.nfc("verify", "HEAD")
    assert done.returncode == 0 and "accepted  Makefile: not proven" in done.stdout
    script.write_text("c")
    module.write_text("x = 2\n")
    workspace.commit("[NFC] More\n\nNFC-Accept: a.py")
    report = workspace.report("verify", f"{base}..HEAD")
    assert (report["exit"], [each["accepted"] for each in report["verdicts"]]) == (1, [False] * 2)


def test_ci_verifies_exactly_the_claims_and_writes_a_summary(workspace):
    module = workspace.write("a<b>.py", "x = 1\n")
    base = workspace.commit()
    commits = []
    for text, message in (
        ("x = 2", "Add nfc\n\nNot NFC."),
        ("x =  2", "[NFC] Space"),
        ("x = '```'", "Tidy @all (NFC)"),
    ):
        module.write_text(text)
        commits.append(workspace.commit(message))
    summary = workspace.root.parent / "summary.md"
    report = workspace.report("verify", "--claimed", f"{base}..HEAD", "--summary", summary)
    assert [(each["commit"], each["verdict"]) for each in report["verdicts"]] == [
        (commits[1], "same"),
        (commits[2], "changed"),
    ]
    text = summary.read_text()
    assert "**changed**" in text and "````diff" in text
    assert "<b>" not in text and "@all" not in text
    workspace.write("nfc.toml", 'verify.subject-pattern = "Space"')
    assert workspace.report("verify", "--claimed", f"{base}..HEAD")["exit"] == 0


def test_the_commit_msg_hook_stops_a_false_claim(workspace):
    module = workspace.write("a.py", "x = 1\n")
    workspace.commit()
    hook = f'#!/bin/sh\nexec {sys.executable} -m nfc_tools verify --commit-msg "$1"\n'
    workspace.write(".git/hooks/commit-msg", hook).chmod(0o755)
    module.write_text("x = 2\n")
    with pytest.raises(AssertionError, match="changed"):
        workspace.git("commit", "--all", "--message", "[NFC] Tidy")
    workspace.git("commit", "--all", "--message", "Raise x")
    with pytest.raises(AssertionError, match="changed"):
        workspace.git("commit", "--amend", "--message", "[NFC] Tidy")
    module.write_text("x  = 2\n")
    workspace.git("commit", "--all", "--message", "[NFC] Tidy")


def test_python_judged_on_other_cores_gets_the_same_verdicts(workspace):
    names = [f"m{index}.py" for index in range(7)]
    for name in names:
        workspace.write(name, "x = 1\n" * 2000)
    workspace.commit()
    for index, name in enumerate(names):
        workspace.write(name, "x=1\n" * 1999 + f"x={1 + index % 2}\n")
    alone, shared = (workspace.report("verify", f"--jobs={jobs}")["verdicts"] for jobs in (1, 4))
    assert shared == alone
    assert [each["verdict"] for each in shared] == ["same", "changed"] * 3 + ["same"]
