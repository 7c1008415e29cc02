from pathlib import Path

import pytest

from nfc_tools.errors import NfcError
from nfc_tools.project.selection import select


def names(workspace, *paths, since=None):
    selection = select(workspace.project(), [Path(path) for path in paths], since)
    return [str(file.path.relative_to(workspace.root)) for file in selection.files]


@pytest.mark.parametrize("in_git", [False, True])
def test_finds_sources_however_they_are_named(workspace, in_git):
    wanted = ["-dash.cu", "UPPER.CU", "a b/é.cuh", "cuda/plain", "x.py"]
    for name in (*wanted, "notes.md", "env/lib/a.py", "env/pyvenv.cfg", "third_party/a.cu"):
        workspace.write(name, "")
    workspace.write("nfc.toml", 'exclude = ["third_party/"]\nlanguages = {"cuda/*" = "cuda"}\n')
    if in_git:
        workspace.commit()
    assert names(workspace) == wanted


def test_what_git_ignores_is_checked_only_when_named(workspace):
    workspace.write(".gitignore", "out/\n")
    workspace.write("out/a.cu", "")
    workspace.commit()
    assert (names(workspace), names(workspace, "out")) == ([], ["out/a.cu"])


def test_a_named_file_that_is_left_out_is_reported(workspace):
    workspace.write("notes.md", "")
    selection = select(workspace.project(), [Path("notes.md"), Path("gone.cu")])
    assert [Path(each.path).name for each in selection.skipped] == ["notes.md"]
    assert [Path(each.path).name for each in selection.problems] == ["gone.cu"]


def test_links_count_once_and_do_not_lead_out_of_the_project(workspace):
    (workspace.root / "link.cu").symlink_to(workspace.write("real.cu", ""))
    (workspace.root / "out.cu").symlink_to(workspace.write("../outside.cu", ""))
    assert (names(workspace), names(workspace, "out.cu")) == (["real.cu"], ["out.cu"])


def test_since_sees_this_branch_alone_and_leaves_the_index_be(workspace):
    lines = "".join(f"int v{index};\n" for index in range(9))
    for name in ("edited", "moved", "touched", "theirs"):
        workspace.write(f"{name}.cu", f"// {name}\n{lines}")
    workspace.commit()
    workspace.git("branch", "mine")
    workspace.write("theirs.cu", "")
    workspace.commit()
    workspace.git("switch", "--quiet", "mine")
    workspace.git("mv", "moved.cu", "re named.cu")
    workspace.write("re named.cu", f"// moved\n{lines}int last;\n")
    workspace.write("edited.cu", f"// edited\n{lines}".replace("v3", "w3"))
    workspace.write("new.cu", "")
    (workspace.root / "touched.cu").touch()
    index = (workspace.root / ".git/index").read_bytes()

    assert names(workspace, since="main") == ["edited.cu", "new.cu", "re named.cu"]
    changes = select(workspace.project(), [], "main").changes
    edited, renamed, new = (workspace.root / f"{each}.cu" for each in ("edited", "re named", "new"))
    assert changes.lines([edited, renamed, new]) == {edited: [(5, 5)], renamed: [(11, 11)]}
    assert (workspace.root / ".git/index").read_bytes() == index


def test_since_explains_a_revision_that_it_cannot_use(workspace):
    with pytest.raises(NfcError, match="not in a git repository"):
        names(workspace, since="HEAD")
    workspace.commit()
    with pytest.raises(NfcError, match="no commit `--output=x`"):
        names(workspace, since="--output=x")


def test_changed_lines_are_found_under_any_name_and_any_git_settings(workspace):
    odd = ("a b.cu", 'q"\\.cu', "é 中.cu", "-t\t.cu", "n\n.cu", "\udcff.cu", "b/b/c.cu")
    paths = [workspace.write(name, b"a\nb\n") for name in odd]
    workspace.commit()
    for path in paths:
        path.write_bytes(b"a\r\nb\n++ b/other.cu\n")
    for name in ("diff.noprefix", "diff.mnemonicPrefix", "core.quotePath"):
        for value in ("true", "false"):
            workspace.git("config", name, value)
            changes = select(workspace.project(), [], "HEAD").changes
            assert changes.lines(paths) == {path: [(1, 1), (3, 3)] for path in paths}
