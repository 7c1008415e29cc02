import ctypes
import json
import shutil
import subprocess

import pytest

from nfc_tools.catalog.families import families, named, shipped_folder, with_dependencies
from nfc_tools.errors import NfcError
from nfc_tools.toolchain.compilers import find_nvcc

NAMES = [
    "attention",
    "bias_gelu",
    "cpu_adam",
    "cross_entropy",
    "dropout",
    "launch",
    "layer_norm",
    "moe",
    "mul_mat",
    "multi_tensor",
    "packing",
    "paged_step",
    "reduce",
    "softmax",
    "transform",
]


def needs(name):
    files = with_dependencies(named([name])[0].files)
    return {str(path.relative_to(shipped_folder())) for path in files}


def test_list_shows_every_family_with_its_summary(workspace):
    lines = workspace.nfc("kernels", "list").stdout.splitlines()
    assert [line.split()[0] for line in lines] == NAMES
    assert "Softmax by row" in lines[NAMES.index("softmax")]
    listed = json.loads(workspace.nfc("kernels", "list", "--output-format=json").stdout)
    assert [family["name"] for family in listed["families"]] == NAMES


def test_every_family_has_a_test():
    assert all(family.folder / f"test_{family.name}.py" in family.files for family in families())


def test_a_family_needs_only_what_it_includes():
    assert needs("cpu_adam") == {
        "common/adam.h",
        "cpu_adam/cpu_adam.h",
        "cpu_adam/cpu_adam.cpp",
        "cpu_adam/test_cpu_adam.py",
    }
    assert {"reduce/rows.cuh", "launch/launch.h"} < needs("softmax")
    assert not {"reduce/reduce.cu", "reduce/test_reduce.py"} & needs("softmax")


def test_a_needed_header_brings_its_source_and_what_that_includes():
    assert {"mul_mat/mul_mat.cu", "mul_mat/tiles.cuh", "dropout/philox.cuh"} < needs("attention")


@pytest.mark.parametrize(
    ("name", "hint"), [("LayerNorm", "mean `layer_norm`"), ("../x", "list"), ("common", "list")]
)
def test_an_unknown_name_gets_a_hint(name, hint):
    with pytest.raises(NfcError, match=hint):
        named([name])


def test_the_headers_are_plain_c_and_can_be_included_together(workspace):
    includes = "".join(f'#include "{each.folder / each.name}.h"\n' for each in families())
    folders = [f"-isystem{folder}" for folder in find_nvcc(workspace.project()).include_dirs]
    flags = ["-std=c99", "-pedantic-errors", "-Wall", "-Werror", "-fsyntax-only", *folders]
    subprocess.run([shutil.which("gcc"), *flags, workspace.write("all.c", includes)], check=True)


def test_a_library_of_kernels_exports_the_cap_to_c_and_python(workspace):
    nvcc = find_nvcc(workspace.project())
    header = shipped_folder() / "launch" / "launch.h"
    include = f'#include "{header}"\n'
    caller = include + "int cap_from_c(void) { return nfc_get_multiprocessors(); }\n"
    sources = [workspace.write(name, include) for name in ("one.cpp", "two.cpp")]
    # NVIDIA's wheels keep libraries in lib, though their nvcc looks in lib64.
    flags = ["-O2", "-shared", "-Xcompiler=-fPIC", f"-L{nvcc.include_dirs[0]}/../lib"]
    library = workspace.root / "libkernels.so"
    command = [*nvcc.command, *flags, *sources, workspace.write("caller.c", caller), "-o", library]
    subprocess.run(command, check=True)
    loaded = ctypes.CDLL(library)
    assert loaded.nfc_set_multiprocessors(-1) != 0
    assert loaded.nfc_get_multiprocessors() == loaded.cap_from_c()
