"""Copying families into a project, in that project's style, and overwriting nothing."""

import os
from pathlib import Path

from msgspec import Struct
from ruff import find_ruff_bin

from nfc_tools.catalog.families import Family, shipped_folder, with_dependencies
from nfc_tools.errors import NfcError
from nfc_tools.format.stage import format_text
from nfc_tools.project.project import Project
from nfc_tools.report.wording import short_path
from nfc_tools.toolchain import process


class Copied(Struct):
    added: list[Path] = []
    # Already there, with the content that they would be given.
    present: list[Path] = []
    # Shared files that the project has a version of its own of.
    kept: list[Path] = []


def add(project: Project, chosen: list[Family], into: Path) -> Copied:
    """Adds every missing file or none. `into` is absolute."""
    own = [path for family in chosen for path in family.files]
    copied = Copied()
    missing: dict[Path, bytes] = {}
    for source in with_dependencies(own):
        target = into / source.relative_to(shipped_folder())
        shipped = source.read_bytes()
        styled = _styled(project, target, shipped)
        if not os.path.lexists(target):
            missing[target] = styled
        elif target.is_file() and target.read_bytes() in (shipped, styled):
            copied.present.append(target)
        elif target.is_file() and source not in own:
            copied.kept.append(target)
        else:
            raise NfcError(
                f"{short_path(str(target))} exists and differs from the shipped file, so nothing "
                "was added; move it away, or choose another folder with --into"
            )

    try:
        for target, content in missing.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("xb") as file:
                copied.added.append(target)
                file.write(content)
    except BaseException:
        for target in copied.added:
            target.unlink(missing_ok=True)
        raise
    return copied


def _styled(project: Project, target: Path, content: bytes) -> bytes:
    file = project.classify(target)
    if file is None:
        return content
    if file.language == "python":
        content = _with_imports_sorted(target, content)
    return format_text(project, file, content).content or content


def _with_imports_sorted(target: Path, content: bytes) -> bytes:
    """Where `nfc_tools` belongs among a test's imports depends on the project that holds it."""
    options = ["--no-cache", "--select=I", "--fix-only", f"--stdin-filename={target}"]
    done = process.run([find_ruff_bin(), "check", *options, "-"], stdin=content)
    return done.stdout if done.returncode == 0 and done.stdout else content
