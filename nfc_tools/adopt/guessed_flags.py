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
    inherited: list[str] = []
    for script in project.sources:
        tree = _build_script(script.path) if script.language == "python" else None
        if tree is None:
            continue
        calls = [
            node
            for node in ast.walk(tree)
            if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("Extension")
        ]
        described = [(call, named) for call in calls if (named := _named(call, sources))]
        if not described and (named := _named(tree, sources)):
            flags = dict.fromkeys(named, _flags(tree)) | flags
        elif not described and calls:
            # It builds extensions whose sources are named elsewhere, as a base class does.
            inherited += _flags(tree)
        for call, named in described:
            flags = dict.fromkeys(named, _flags(call)) | flags
    return {
        path: [*own, *inherited] if path.suffix.lower() == ".cu" else own
        for path, own in flags.items()
    }


def _build_script(path: Path) -> ast.AST | None:
    try:
        content = read_source(path)
        return ast.parse(content) if b"nvcc" in content else None
    except (Unreadable, SyntaxError, ValueError, RecursionError):
        return None


def _named(node: ast.AST, sources: list[SourceFile]) -> list[Path]:
    names = tuple(f"/{text}" for text in _strings(node) if "." in text)
    return [source.path for source in sources if str(source.path).endswith(names)]


def _flags(node: ast.AST) -> list[str]:
    return list(dict.fromkeys(filter(_UNCONDITIONAL_FLAG.fullmatch, _strings(node))))


def _strings(node: ast.AST) -> list[str]:
    constants = [each.value for each in ast.walk(node) if isinstance(each, ast.Constant)]
    return [value for value in constants if isinstance(value, str)]
