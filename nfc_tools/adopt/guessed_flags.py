"""Working out how sources are built from the repository's text, without running any of it."""

import ast
import glob
import os
import re
from pathlib import Path

from msgspec.structs import replace

from nfc_tools.project.compile_commands import parse_command
from nfc_tools.project.files import SourceFile
from nfc_tools.project.project import Project
from nfc_tools.project.sections.build import BuildOptions
from nfc_tools.project.text import Unreadable, read_source

_SYSTEM_FOLDERS = ("/usr/include", "/usr/include/*-linux-gnu", "/usr/include/c++/*")
# A standard or an architecture in a script is usually one of several, under some condition.
_UNCONDITIONAL_FLAG = re.compile(r"-[DU]\w+(=\w+)?|--expt-[\w-]+|--extended-lambda")


def guess_options(
    project: Project, sources: list[SourceFile]
) -> tuple[list[str], dict[Path, BuildOptions]]:
    """The include folders that all the sources can share, and each one's further options."""
    located = {source.path: _located_headers(project, source.path) for source in sources}
    folders = sorted({folder for headers in located.values() for folder in headers.values()})
    names = {name for headers in located.values() for name in headers}
    holders = [[each for each in folders if os.path.isfile(f"{each}/{name}")] for name in names]
    shared = [
        each for each in folders if all(found == [each] for found in holders if each in found)
    ]

    scripted = _scripted_flags(project, sources)
    guessed = {}
    for source in sources:
        flags = scripted.get(source.path, [])
        options = parse_command(["cc", *flags], project.root, cuda=source.language == "cuda")
        own = (folder for folder in located[source.path].values() if folder not in shared)
        guessed[source.path] = replace(
            options, host_flags=(), include_dirs=tuple(dict.fromkeys(own))
        )
    return shared, guessed


def is_system_header(name: str) -> bool:
    return any(glob.glob(f"{folder}/{glob.escape(name)}") for folder in _SYSTEM_FOLDERS)


def _located_headers(project: Project, source: Path) -> dict[str, str]:
    """The folder of each header that needs one, but none for a stand-in of a system header."""
    reach = project.includes.reach(source)
    wanted = dict.fromkeys(
        include.name
        for file in (source, *reach.headers)
        for include in project.includes.scan(file).includes
        if not (include.is_quoted and (file.parent / include.name).is_file())
    )
    return {
        name: folder
        for folder in reversed(reach.guessed_dirs)
        for name in wanted
        if os.path.isfile(f"{folder}/{name}") and not is_system_header(name)
    }


def _scripted_flags(project: Project, sources: list[SourceFile]) -> dict[Path, list[str]]:
    """The flags that stand beside a source's name in a Python build script."""
    flags: dict[Path, list[str]] = {}
    for script in project.sources:
        for strings in _extensions_in(script.path) if script.language == "python" else ():
            found = list(dict.fromkeys(filter(_UNCONDITIONAL_FLAG.fullmatch, strings)))
            names = tuple(f"/{text}" for text in strings if "." in text)
            for source in sources:
                if str(source.path).endswith(names):
                    flags.setdefault(source.path, found)
    return flags


def _extensions_in(script: Path) -> list[list[str]]:
    """The string literals of each `...Extension(...)` call, or else of the whole file."""
    try:
        content = read_source(script)
        tree = ast.parse(content) if b"nvcc" in content else ast.Module([], [])
    except (Unreadable, SyntaxError, ValueError, RecursionError):
        return []
    calls: list[ast.AST] = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("Extension")
    ]
    return [
        [
            node.value
            for node in ast.walk(unit)
            if isinstance(node, ast.Constant) and isinstance(node.value, str)
        ]
        for unit in calls or [tree]
    ]
