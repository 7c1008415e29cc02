import random
import shutil
import time

import pytest

from nfc_tools.errors import NfcError
from nfc_tools.project.project import Project
from nfc_tools.project.sections.build import BuildOptions
from nfc_tools.toolchain.builder import Builder


def build(root, name, flags=("-c",), *, use_cache=True, keep=(), **given):
    # A file stamped in the same tick as the run's start may have been edited during it.
    time.sleep(0.01)
    project = Project.around(root, use_cache=use_cache, given=BuildOptions(**given))
    return Builder(project).build(project.classify(root / name), flags, keep=keep)


def test_names_and_defines_never_run(workspace):
    attack = "$(touch ran) `touch ran`; touch ran, 'é' \\ #"
    workspace.write(f"{attack}/{attack}.cu", "#include <values.h>\nVALUE\n")
    workspace.write(f"include {attack}/values.h", "found_header\n")
    value = 'f("$(touch ran)", "`touch ran`\\"\\\\", \'"\', $x)'
    result = build(
        workspace.root,
        f"{attack}/{attack}.cu",
        ("-E",),
        keep=["output"],
        include_dirs=(f"include {attack}",),
        defines=(f"VALUE={value}",),
    )
    assert result.succeeded
    assert value.encode() in result.files["output"]
    assert b"found_header" in result.files["output"]
    assert not list(workspace.root.parent.rglob("ran"))


@pytest.mark.parametrize("flag", ["-Xcompiler=-O2;touch ran", "-Xptxas=$(touch ran)", "-optf=f"])
def test_flags_that_could_run_or_hide_something_are_refused(workspace, flag):
    workspace.write("a.cu", "")
    with pytest.raises(NfcError, match="flag"):
        build(workspace.root, "a.cu", nvcc_flags=(flag,))
    assert not (workspace.root / "ran").exists()


def test_the_cache_follows_a_header_that_only_the_host_side_reads(workspace):
    workspace.write("a.cu", '#ifndef __CUDA_ARCH__\n#include "host side.h"\n#endif\n')
    workspace.write("host side.h", "int fine;\n")
    assert not build(workspace.root, "a.cu").from_cache
    assert build(workspace.root, "a.cu").from_cache
    workspace.write("host side.h", "int broken = ;\n")
    assert not build(workspace.root, "a.cu").succeeded


def test_the_cache_follows_the_compilers_environment(workspace, monkeypatch):
    workspace.write("a.cu", "#ifdef BROKEN\n#error no\n#endif\n")
    assert build(workspace.root, "a.cu").succeeded
    monkeypatch.setenv("NVCC_APPEND_FLAGS", "-DBROKEN")
    assert not build(workspace.root, "a.cu").succeeded


def test_the_cache_hits_in_a_checkout_at_another_path(workspace, tmp_path):
    workspace.write("a.cpp", '#include "moved.h"\n')
    workspace.write("moved.h", "#warning careful\n")
    build(workspace.root, "a.cpp")
    elsewhere = shutil.copytree(workspace.root, tmp_path.resolve() / "elsewhere")
    result = build(elsewhere, "a.cpp")
    assert result.from_cache
    assert result.findings[0].path == str(elsewhere / "moved.h")


def test_a_header_edited_during_the_compile_is_not_cached(workspace, monkeypatch):
    workspace.write("a.cpp", '#include "a.h"\n')
    workspace.write("a.h", "")
    script = '#!/bin/sh\ng++ "$@" || exit\n[ "$1" = --version ] || echo "#error no" > a.h\n'
    workspace.write("cxx", script).chmod(0o755)
    monkeypatch.setenv("CXX", "./cxx")
    assert build(workspace.root, "a.cpp").succeeded
    assert not build(workspace.root, "a.cpp").succeeded


def test_cached_results_equal_fresh_ones_under_random_edits(workspace, monkeypatch):
    workspace.write(
        "src/a.cpp",
        """
        #include "quoted.h"
        #include <sub/angled.h>
        #define PROBED "probed.h"
        #if __has_include(PROBED)
        #warning probed
        #endif
        #include NAMED
        #ifdef NEWER
        #warning newer
        #endif
        """,
    )
    names = ("quoted.h", "sub/angled.h", "named.h")
    for name in names:
        workspace.write(f"last/{name}", "")
    monkeypatch.setenv("CXX", "./cxx")
    given = {"include_dirs": ("first", "last"), "defines": ('NAMED="named.h"',)}
    chance = random.Random(1)
    hits = 0
    for step in range(60):
        if step % 20 == 0:
            flag = "-DNEWER" if step == 20 else ""
            workspace.write("cxx", f'#!/bin/sh\nexec g++ "$@" {flag}\n').chmod(0o755)
        path = f"{chance.choice(['src', 'first'])}/{chance.choice([*names, 'probed.h'])}"
        if chance.random() < 0.5:
            workspace.write(path, f"#warning version {chance.randrange(2)}\n")
        else:
            (workspace.root / path).unlink(missing_ok=True)
        cached = build(workspace.root, "src/a.cpp", **given)
        fresh = build(workspace.root, "src/a.cpp", use_cache=False, **given)
        assert (cached.succeeded, cached.findings) == (fresh.succeeded, fresh.findings)
        hits += cached.from_cache
    assert hits >= 10
