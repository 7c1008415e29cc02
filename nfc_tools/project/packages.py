"""Finding what is installed in the user's Python environments, without importing or running it."""

import os
import shutil
import sys
import sysconfig
from pathlib import Path


def site_folders(root: Path) -> list[Path]:
    """Where packages may be: the active environment first, and nfc's own last.

    Under pre-commit or pipx, nfc has an environment to itself, which holds no framework.
    """
    prefixes = [os.environ.get(name, "") for name in ("VIRTUAL_ENV", "CONDA_PREFIX")]
    prefixes += [str(root / ".venv"), str(root / "venv")]
    for folder in os.get_exec_path():
        if shutil.which("python3", path=folder):
            prefixes.append(os.path.dirname(folder))
    sites = [Path(each) for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each]
    for prefix in dict.fromkeys(filter(None, prefixes)):
        sites += sorted(Path(prefix).glob("lib/python3*/*-packages"), reverse=True)
    sites += [Path(each) for each in sys.path if each.endswith("-packages")]
    return [site.absolute() for site in dict.fromkeys(sites)]


def installed(root: Path, pattern: str) -> list[Path]:
    """The matches of a pattern such as "torch/include", the best first."""
    return [
        path for site in site_folders(root) for path in sorted(site.glob(pattern), reverse=True)
    ]


def python_include_dir() -> str:
    return sysconfig.get_path("include")
