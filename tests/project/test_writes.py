import errno
import os

import pytest

from nfc_tools.project.writes import NotWritten, replace_source


def test_keeps_mode_and_symlink(workspace):
    real = workspace.write("real.cu", b"old")
    real.chmod(0o750)
    link = workspace.root / "link.cu"
    link.symlink_to(real)
    replace_source(link, b"old", b"new")
    assert (link.is_symlink(), real.read_bytes(), real.stat().st_mode & 0o777) == (
        True,
        b"new",
        0o750,
    )


def test_an_edit_during_the_run_survives(workspace):
    file = workspace.write("a.cu", b"edited")
    with pytest.raises(NotWritten, match="edited during the run"):
        replace_source(file, b"old", b"new")
    assert (file.read_bytes(), os.listdir()) == (b"edited", ["a.cu"])


def test_a_full_disk_loses_nothing(workspace, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    file = workspace.write("a.cu", b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(NotWritten, match="No space"):
        replace_source(file, b"old", b"new")
    assert (file.read_bytes(), os.listdir()) == (b"old", ["a.cu"])


def test_another_run_that_made_the_same_change_is_no_conflict(workspace):
    file = workspace.write("a.cu", b"new")
    replace_source(file, b"old", b"new")
    assert (file.read_bytes(), os.listdir()) == (b"new", ["a.cu"])
