import sys

import pytest

from nfc_tools.errors import MissingTool, NfcError
from nfc_tools.toolchain.compilers import find_nvcc


def test_the_setting_comes_before_cuda_home_and_that_before_path(workspace, monkeypatch):
    real = find_nvcc(workspace.project()).command[0]
    for folder in ("home", "chosen"):
        workspace.write(f"{folder}/bin/nvcc", f'#!/bin/sh\nexec "{real}" "$@"\n').chmod(0o755)
    monkeypatch.setenv("CUDA_HOME", str(workspace.root / "home"))
    assert find_nvcc(workspace.project()).command == (f"{workspace.root}/home/bin/nvcc",)
    workspace.write("nfc.toml", 'nvcc = "chosen/bin/nvcc"\n')
    assert find_nvcc(workspace.project()).command == (f"{workspace.root}/chosen/bin/nvcc",)


def test_a_wrong_setting_is_an_error_and_not_a_skip(workspace):
    workspace.write("nfc.toml", 'nvcc = "no/nvcc"\n')
    with pytest.raises(NfcError, match="setting `nvcc`") as raised:
        find_nvcc(workspace.project())
    assert not isinstance(raised.value, MissingTool)


def test_an_absent_nvcc_names_the_extra(workspace, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CUDA_HOME", raising=False)
    monkeypatch.setattr(sys, "path", [])
    with pytest.raises(MissingTool, match="`nvcc` extra"):
        find_nvcc(workspace.project())
