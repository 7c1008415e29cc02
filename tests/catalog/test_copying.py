import pytest

from nfc_tools.catalog.families import shipped_folder


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_an_added_family_passes_check_in_an_empty_folder(workspace):
    done = workspace.nfc("kernels", "add", "bias_gelu")
    assert done.returncode == 0
    assert "added  kernels/bias_gelu/bias_gelu.cu" in done.stdout
    report = workspace.report("check")
    assert {name: stage["status"] for name, stage in report["stages"].items()} == dict.fromkeys(
        ["format", "lint", "compile", "test"], "passed"
    )


def test_copies_follow_the_style_of_the_project(workspace):
    workspace.write(".clang-format", "BasedOnStyle: Google\nIndentWidth: 4\n")
    workspace.write("pyproject.toml", "[tool.black]\nline-length = 79\n")
    assert workspace.nfc("kernels", "add", "cpu_adam", "--into", "my code/ops").returncode == 0
    assert workspace.report("format", "--check")["stages"]["format"]["status"] == "passed"
    copy = workspace.root / "my code/ops/cpu_adam/cpu_adam.cpp"
    assert copy.read_bytes() != (shipped_folder() / "cpu_adam/cpu_adam.cpp").read_bytes()


def test_adding_again_changes_nothing(workspace):
    workspace.nfc("kernels", "add", "cpu_adam")
    before = contents(workspace.root)
    done = workspace.nfc("kernels", "add", "cpu_adam", "cpu_adam")
    assert (done.returncode, contents(workspace.root)) == (0, before)
    assert done.stdout.startswith("0 files added, 4 already there")


def test_an_edited_shared_header_is_kept_and_reported(workspace):
    edited = workspace.write("kernels/common/adam.h", "// Mine.\n")
    done = workspace.nfc("kernels", "add", "cpu_adam")
    assert (done.returncode, edited.read_text()) == (0, "// Mine.\n")
    assert "kept   kernels/common/adam.h" in done.stdout
    assert (workspace.root / "kernels/cpu_adam/cpu_adam.cpp").exists()


@pytest.mark.parametrize(
    "obstacle", ["kernels/cpu_adam/test_cpu_adam.py", "kernels/common", "kernels"]
)
def test_a_file_in_the_way_stops_the_whole_copy(workspace, obstacle):
    workspace.write(obstacle, "mine = 1\n")
    before = contents(workspace.root)
    done = workspace.nfc("kernels", "add", "cpu_adam")
    assert (done.returncode, contents(workspace.root)) == (2, before)
    assert obstacle in done.stderr


def test_a_dangling_link_is_not_written_through(workspace):
    link = workspace.root / "kernels/common/adam.h"
    link.parent.mkdir(parents=True)
    link.symlink_to(workspace.root / "elsewhere.h")
    assert workspace.nfc("kernels", "add", "cpu_adam").returncode == 2
    assert contents(workspace.root) == {}


def test_one_unknown_name_adds_nothing(workspace):
    done = workspace.nfc("kernels", "add", "cpu_adam", "sofmax")
    assert (done.returncode, contents(workspace.root)) == (2, {})
    assert "did you mean `softmax`?" in done.stderr
