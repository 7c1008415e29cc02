import pytest

from nfc_tools.errors import NfcError
from nfc_tools.project.project import Project
from nfc_tools.project.sections.build import BuildOptions


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("include_dir = []", "did you mean `include-dirs`"),
        ("[compile]\ntimout = 3", "did you mean `compile.timeout`"),
        ("[[overrides]]\npaths = []\ndefnes = []", "did you mean `overrides.defines`"),
        ('arch = "sm_80"', "bad setting `arch`: Expected `array`"),
        ("arch = [", "not valid TOML"),
    ],
)
def test_a_broken_setting_is_named(workspace, content, message):
    workspace.write("nfc.toml", content)
    with pytest.raises(NfcError, match=message):
        workspace.project()


def test_settings_are_found_above_and_read_as_windows_saves_them(workspace):
    workspace.write("pyproject.toml", b'\xef\xbb\xbf[tool.nfc]\r\nstd = "c++20"\r\n')
    workspace.write("sub/pyproject.toml", "[project]\n")
    project = Project.around(workspace.root / "sub")
    assert (project.root, project.settings.std) == (workspace.root, "c++20")


def test_options_stack_from_settings_to_the_command_line(workspace):
    workspace.write(
        "nfc.toml",
        """
        include-dirs = ["include"]
        defines = ["A=1", "B=1"]
        [[overrides]]
        paths = ["fast/"]
        defines = ["A=2"]
        arch = ["sm_90"]
        """,
    )
    project = workspace.project(given=BuildOptions(defines=("B=3",)))
    fast = project.build_options(workspace.root / "fast/a.cu")
    assert (fast.defines, fast.arch) == (("A=2", "B=3"), ("sm_90",))
    plain = project.build_options(workspace.root / "a.cu")
    assert (plain.defines, plain.include_dirs) == (("A=1", "B=3"), (f"{workspace.root}/include",))
