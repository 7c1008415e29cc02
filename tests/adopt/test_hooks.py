"""Real commits, through real git and real pre-commit."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest
import yaml

CHECKOUT = Path(__file__).parents[2]
GOOD = "__global__ void k(float *p) {\n  p[threadIdx.x] = 0;\n  __syncthreads();\n}\n"
FAULTY = GOOD.replace("  __syncthreads", "  if (threadIdx.x < 3)\n    __syncthreads")


def with_init(workspace):
    workspace.nfc("init")


def with_published_hooks(workspace):
    """The published definitions, run with the nfc under test and not a fresh install."""
    hooks = yaml.safe_load((CHECKOUT / ".pre-commit-hooks.yaml").read_text())
    hooks = [{**hook, "language": "system", "additional_dependencies": []} for hook in hooks]
    config = {"repos": [{"repo": "local", "hooks": hooks}]}
    workspace.write(".pre-commit-config.yaml", yaml.safe_dump(config))


def with_plain_hooks(workspace):
    for name in ("pre-commit", "commit-msg"):
        shutil.copy(CHECKOUT / "hooks" / name, workspace.root / ".git/hooks")


def commit(workspace, message):
    done = subprocess.run(
        ["git", "commit", "--message", message], cwd=workspace.root, capture_output=True, text=True
    )
    return done.returncode, done.stdout + done.stderr


def set_up(workspace, adopt, monkeypatch):
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    monkeypatch.setenv("PRE_COMMIT_HOME", str(workspace.root.parent / "pre-commit"))
    workspace.write("-a k.cu", GOOD)
    workspace.commit()
    adopt(workspace)
    if adopt is not with_plain_hooks:
        workspace.commit()
        subprocess.run(["pre-commit", "install", "-tpre-commit", "-tcommit-msg"], check=True)


@pytest.mark.parametrize("adopt", [with_init, with_plain_hooks])
def test_what_is_staged_decides(workspace, adopt, monkeypatch):
    set_up(workspace, adopt, monkeypatch)
    workspace.write("-a k.cu", FAULTY)
    workspace.git("add", "--all")
    workspace.write("-a k.cu", GOOD)
    status, output = commit(workspace, "A fault")
    assert (status, "-a k.cu:4:5" in output, "barrier" in output) == (1, True, True)

    workspace.write("-a k.cu", GOOD.replace("0", "1"))
    workspace.git("add", "--all")
    workspace.write("-a k.cu", FAULTY)
    assert commit(workspace, "No fault")[0] == 0
    assert (workspace.root / "-a k.cu").read_text() == FAULTY


@pytest.mark.parametrize("adopt", [with_published_hooks, with_plain_hooks])
def test_a_false_claim_of_no_functional_change_is_stopped(workspace, adopt, monkeypatch):
    set_up(workspace, adopt, monkeypatch)
    workspace.write("-a k.cu", "// Clears.\n" + GOOD)
    workspace.git("add", "--all")
    assert commit(workspace, "[NFC] Comment")[0] == 0
    workspace.write("-a k.cu", GOOD.replace("0", "1"))
    workspace.git("add", "--all")
    status, output = commit(workspace, "[NFC] Tidy")
    assert (status, "changed" in output) == (1, True)
