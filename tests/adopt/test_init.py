import json
import tomllib

import pytest
import yaml

from nfc_tools.adopt.hook_config import FILE_NAME, add_hooks
from nfc_tools.errors import NfcError
from nfc_tools.toolchain.compilers import find_nvcc

UNTIDY = "int   untidy( ) {return 1;}\n"


def settings(workspace):
    return tomllib.loads((workspace.root / "nfc.toml").read_text())


def test_a_plain_project_gets_its_include_folders_and_keeps_its_layout(workspace):
    workspace.write("src/a.cpp", '#include "shapes.h"\n#include <unistd.h>\n' + UNTIDY)
    workspace.write("include/shapes.h", "")
    workspace.write("windows/unistd.h", "#error a stand-in\n")
    workspace.write("third_party/lib/b.cpp", "not ours\n")
    workspace.write("generated.cpp", "not ours\n")
    workspace.write(".gitattributes", "generated.cpp linguist-generated\n")
    workspace.commit()
    assert workspace.nfc("init").returncode == 0
    assert settings(workspace)["include-dirs"] == ["include"]
    assert settings(workspace)["exclude"] == ["/generated.cpp", "/third_party/"]
    assert workspace.nfc("compile").returncode == workspace.nfc("format").returncode == 0
    assert workspace.git("diff") == ""


def test_in_a_tree_that_is_out_of_style_one_line_stays_one_line(workspace):
    workspace.write(".clang-format", "BasedOnStyle: LLVM\n")
    workspace.write("a.cpp", UNTIDY + "\nint x = 1;\n")
    workspace.commit()
    workspace.nfc("init")
    workspace.write("a.cpp", UNTIDY + "\nint x=2;\n")
    workspace.nfc("format")
    assert (workspace.root / "a.cpp").read_text() == UNTIDY + "\nint x = 2;\n"


def test_another_python_formatter_is_respected(workspace):
    workspace.write("pyproject.toml", '[tool.ruff.format]\nquote-style = "single"\n')
    workspace.write("a.py", "x = 1\n")
    assert "ruff format" in workspace.nfc("init").stdout
    assert settings(workspace)["format"]["exclude"] == ["*.py"]


def test_ruff_is_not_forced_on_a_project_that_never_chose_it(workspace):
    workspace.write("a.py", "import os\n")
    workspace.nfc("init")
    assert settings(workspace)["lint"] == {"exclude": ["*.py"]}
    (workspace.root / "nfc.toml").unlink()
    workspace.write("ruff.toml", "")
    workspace.nfc("init")
    assert "lint" not in settings(workspace)


def test_flags_are_read_from_setup_py_without_running_it(workspace):
    workspace.write("csrc/a.cu", "")
    workspace.write("csrc/b.cu", "")
    workspace.write(
        "setup.py",
        """
        open("ran", "w")
        CUDAExtension("a", ["csrc/a.cu"], extra_compile_args={"nvcc": ["-DFAST", "-UHALF"]})
        """,
    )
    workspace.nfc("init")
    assert settings(workspace)["overrides"] == [
        {"paths": ["/csrc/a.cu"], "defines": ["FAST"], "nvcc-flags": ["-UHALF"]}
    ]
    assert not (workspace.root / "ran").exists()


def test_a_cmake_project_is_told_how_to_write_its_flags(workspace):
    workspace.write("CMakeLists.txt", 'option(DEMO_CUDA_GRAPHS "" OFF)\noption(DEMO_CUDA "" OFF)\n')
    assert "cmake -B build -DDEMO_CUDA=ON" in workspace.nfc("init").stdout


def test_a_watched_build_adds_its_flags_to_existing_settings(workspace):
    workspace.write("pyproject.toml", '[tool.nfc]\nstd = "c++17"  # ours\n\n[tool.other]\nx = 1\n')
    workspace.write("src/a.cu", "#include <size.h>\nstatic_assert(SIZE == 3);\n")
    workspace.write("api/size.h", "")
    nvcc = find_nvcc(workspace.project()).command[0]
    workspace.write("src/Makefile", f"all:\n\t{nvcc} -ptx -I../api -DSIZE=3 -arch=sm_86 a.cu\n")
    for _ in range(2):
        assert workspace.nfc("init", "--build", "make -C src").returncode == 0
    text = (workspace.root / "pyproject.toml").read_text()
    assert "# ours" in text
    assert tomllib.loads(text)["tool"]["nfc"]["overrides"] == [
        {"paths": ["/src/"], "include-dirs": ["api"], "defines": ["SIZE=3"], "arch": ["sm_86"]}
    ]
    assert "compiled nothing" in workspace.nfc("init", "--build", "true").stderr


@pytest.mark.parametrize(
    "config",
    [
        b"repos:\n-   repo: meta\n    hooks:\n    -   id: identity  # why\n\n# Last.\nci: {}\n",
        b"\xef\xbb\xbf# \xc3\xa9\r\nrepos:\r\n  - repo: meta\r\n    hooks: [{id: identity}]",
        b"repos: []\nfail_fast: true\n",
    ],
)
def test_hooks_are_added_once_and_nothing_else_moves(workspace, config):
    file = workspace.write(FILE_NAME, config)
    assert (add_hooks(workspace.root), add_hooks(workspace.root)) == (True, False)
    hooks = yaml.safe_load(file.read_bytes())["repos"][-1]["hooks"]
    assert [hook["id"] for hook in hooks] == ["nfc-format", "nfc-lint"]
    lines = iter(file.read_bytes().splitlines())
    assert all(line.removesuffix(b" []") in lines for line in config.splitlines())
    assert file.read_bytes().count(b"\r") in (0, file.read_bytes().count(b"\n"))


def test_a_config_that_cannot_be_extended_is_left_alone(workspace):
    config = b"{repos: [{repo: meta, hooks: [{id: identity}]}]}\n"
    file = workspace.write(FILE_NAME, config)
    with pytest.raises(NfcError, match="id: nfc-lint"):
        add_hooks(workspace.root)
    assert file.read_bytes() == config


def test_doctor_names_versions_and_remedies(workspace):
    workspace.write("a.cu", "#include <paddle/extension.h>\n")
    lines = workspace.nfc("doctor").stdout.splitlines()
    assert any(line.startswith("nvcc") and "found" in line for line in lines)
    assert any(line.endswith("missing  pip install paddlepaddle") for line in lines)


def test_a_cmake_project_that_chooses_cuda_from_a_list_or_leaves_it_out(workspace):
    workspace.write("CMakeLists.txt", "set_property(CACHE BACKEND PROPERTY STRINGS cpu cuda hip)\n")
    kernel = workspace.write("a.cu", "")
    assert "-DBACKEND=cuda" in workspace.nfc("init").stdout
    entry = {"directory": str(workspace.root), "file": "b.cpp", "command": "c++ -Iinc -DCPU b.cpp"}
    workspace.write("build/compile_commands.json", json.dumps([entry]))
    options = workspace.project().build_options(kernel)
    assert (options.include_dirs, options.defines) == ((str(workspace.root / "inc"),), ())
