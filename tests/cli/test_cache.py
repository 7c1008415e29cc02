"""No stage's cache may give a stale answer, whatever is edited between runs."""

import random
import shutil

from clang_format import get_executable

from nfc_tools.toolchain.compilers import find_host_compiler

FILES = {
    "src/kernel.cu": [
        '#include "limit.h"\n__global__ void k() {\n  if (LIMIT < 3)\n    __syncthreads();\n}\n',
        '#include "limit.h"\n__global__ void k() {  if (LIMIT < 3) __syncthreads(); }\n',
    ],
    "src/answer.cpp": [
        '#include "limit.h"\nint answer() { return VALUE + BONUS; }\n',
        '#include "limit.h"\n\nint answer() { return VALUE+BONUS; }\n',
        '#include "limit.h"\nint answer() { return VALUE - BONUS; }\n',
    ],
    "include/limit.h": [
        "#define LIMIT blockIdx.x\n#define VALUE 1\n",
        "#define LIMIT threadIdx.x\n#define VALUE 2\n",
    ],
    # When present, it shadows the one above.
    "src/limit.h": [None, "#define LIMIT threadIdx.x\n#define VALUE absent\n", None],
    "src/test_answer.py": [
        f"from nfc_tools.testing import load\n\n\ndef test_answer():\n"
        f'    assert load("answer.cpp").answer() == {expected}\n'
        for expected in (2, 3)
    ],
    ".clang-format": [None, "IndentWidth: 4\n"],
    "nfc.toml": [
        f'include-dirs = ["include"]\ndefines = ["BONUS={bonus}"]\ncompile.exclude = ["*.cu"]\n'
        f'format.clang-format = "tools/clang-format"\nlint.ignore = {ignored}\n'
        for bonus, ignored in ((1, []), (2, ["divergent-barrier"]))
    ],
}


def essence(report):
    findings = [(each["path"], each["line"], each["rule"]) for each in report["findings"]]
    return findings, {name: stage["status"] for name, stage in report["stages"].items()}


def test_cached_checks_equal_fresh_ones_under_random_edits(workspace):
    compiler = find_host_compiler(workspace.project()).path
    formatter = get_executable("clang-format")
    tools = {
        "tools/cxx": [f'#!/bin/sh\nexec {compiler} "$@" {flag}\n' for flag in ("", "-Dreturn=?")],
        "tools/clang-format": [
            f'#!/bin/sh\nexec {formatter} "$@"\n',
            f'#!/bin/sh\n{formatter} "$@" | {shutil.which("sed")} "s/ + /+/"\n',
        ],
    }
    versions = FILES | tools
    chosen = dict.fromkeys(versions, 0)

    def save(name):
        content = versions[name][chosen[name]]
        if content is None:
            (workspace.root / name).unlink(missing_ok=True)
        else:
            workspace.write(name, content).chmod(0o755 if name in tools else 0o644)

    def check(*arguments):
        return essence(workspace.report("check", *arguments, env={"CXX": "tools/cxx"}))

    for name in versions:
        save(name)
    start = check()
    assert set(start[1].values()) == {"passed"}

    # Each edit is made to a passing project, whose results are all in the cache.
    chance = random.Random(2)
    for name in chance.sample(sorted(versions), len(versions)):
        chosen[name] = 1 if name == "src/limit.h" else chance.randrange(1, len(versions[name]))
        save(name)
        assert check() == check("--no-cache") != start, name
        chosen[name] = 0
        save(name)
    assert check() == start
