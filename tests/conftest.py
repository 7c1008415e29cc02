import json
import os
import subprocess
import sys
import textwrap

import pytest

from nfc_tools.project.project import Project


def pytest_configure(config):
    """Most of these tests are of the executor, and some of their kernels would hang a GPU."""
    if config.getoption("--nfc-backend") != "gpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


class Workspace:
    """An empty folder in which to use nfc as a user would."""

    def __init__(self, root):
        self.root = root

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            content = textwrap.dedent(content).lstrip("\n").encode()
        path.write_bytes(content)
        return path

    def nfc(self, *arguments, stdin=None, env=None):
        done = subprocess.run(
            [sys.executable, "-m", "nfc_tools", *map(str, arguments)],
            cwd=self.root,
            input=stdin,
            capture_output=True,
            env={**os.environ, **(env or {})},
            **({} if isinstance(stdin, bytes) else {"encoding": "utf-8", "errors": "replace"}),
        )
        assert "Traceback" not in str(done.stderr), done.stderr
        return done

    def report(self, command, *arguments, env=None):
        """The JSON report of a command, with its exit status under "exit"."""
        done = self.nfc(command, "--output-format=json", *arguments, env=env)
        assert done.stdout, done.stderr
        return {**json.loads(done.stdout), "exit": done.returncode}

    def git(self, *arguments):
        done = subprocess.run(["git", *arguments], cwd=self.root, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def commit(self, message="A commit"):
        """Commit everything, in a new repository if there is none, and return the commit's id."""
        if not (self.root / ".git").exists():
            self.git("init", "--quiet", "--initial-branch=main")
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", message)
        return self.git("rev-parse", "HEAD")

    def project(self, **options):
        return Project.around(self.root, **options)


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    """Tests share one cache that starts empty, and see none of the caller's git or CI settings."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("GIT_", "GITHUB_", "PRE_COMMIT")) or name == "CI":
                patch.delenv(name)
        patch.setenv("NFC_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        for role in ("AUTHOR", "COMMITTER"):
            patch.setenv(f"GIT_{role}_NAME", "nfc tests")
            patch.setenv(f"GIT_{role}_EMAIL", "tests@example.invalid")
        yield


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    root = (tmp_path / "project").resolve()
    root.mkdir()
    monkeypatch.chdir(root)
    return Workspace(root)
