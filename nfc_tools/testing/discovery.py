"""Which files are kernel tests, and which of them a selection bears on. None is imported here."""

import ast
import re
from pathlib import Path

from nfc_tools.project.files import SourceFile
from nfc_tools.project.project import Project
from nfc_tools.project.selection import Selection, located

_API = "nfc_tools.testing"
_LOADERS = ("load", "testing.load", f"{_API}.load")
_TEST_NAME = re.compile(r"test_.*\.py|.*_test\.py")
_SETTINGS = ("pyproject.toml", "nfc.toml", "compile_commands.json")


def kernel_tests(project: Project, selection: Selection) -> list[Path]:
    """Those that were selected, and those that load or import something that was."""
    chosen = {file.path for file in selection.files}
    everything = Selection(list(dict.fromkeys((*selection.files, *project.sources))))
    everything.shard = selection.shard
    files = everything.for_stage(project, project.settings.test)
    tests = [f.path for f in files if _TEST_NAME.fullmatch(f.path.name) and uses_api(f.path)]
    return [test for test in tests if test in chosen or _is_affected(project, selection, test)]


def uses_api(path: Path) -> bool:
    content = path.read_bytes()
    if b"nfc_tools" not in content:
        return False
    tree = _tree(path)
    # One that cannot be parsed is run, so that its error is reported.
    return (
        _API.encode() in content
        if tree is None
        else any(f"{name}.".startswith(f"{_API}.") for name in _imports(tree))
    )


def loaded_sources(test: Path) -> list[Path] | None:
    """What the test's calls of `load` name, or None if that cannot be told without running it."""
    tree = _tree(test)
    calls = [node for node in ast.walk(tree or ast.Pass()) if _is_load(node)]
    named = [argument for call in calls if isinstance(call, ast.Call) for argument in call.args]
    names = [each.value for each in named if isinstance(each, ast.Constant)]
    has_includes = b'#include "' in test.read_bytes()
    if not calls or len(names) < len(named) or has_includes:
        return None
    return [located(test.parent / str(name)) for name in names]


def related_conftests(test: Path, root: Path) -> list[Path]:
    """Those that use the API, or define a fixture that the test names. No other is imported."""
    folders = [each for each in reversed(test.parents) if each.is_relative_to(root)]
    wanted = set(re.findall(r"\w+", test.read_text(errors="replace")))
    related = []
    for conftest in (folder / "conftest.py" for folder in reversed(folders)):
        tree = _tree(conftest) if conftest.is_file() else None
        if tree and (uses_api(conftest) or wanted & _fixtures(tree)):
            related.append(conftest)
            wanted |= {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
    return related[::-1]


def _is_affected(project: Project, selection: Selection, test: Path) -> bool:
    changed = selection.changes.paths if selection.changes else ()
    if any(path.name in _SETTINGS for path in changed):
        return True
    imported = {part for name in _imports(_tree(test) or ast.Pass()) for part in name.split(".")}
    helpers = (file.path for file in selection.files if file.language == "python")
    conftests = related_conftests(test, project.root)
    if any(path.stem in imported or path in conftests for path in helpers):
        return True
    sources = loaded_sources(test)
    if sources is None:
        return any(file.language != "python" for file in selection.files)
    if any(path in changed for path in sources):
        return True
    unsharded = Selection(selection.files, selection.paths, selection.changes)
    present = [SourceFile(path, "cuda") for path in sources if path.is_file()]
    return bool(unsharded.affected(project, present))


def _tree(path: Path) -> ast.Module | None:
    try:
        return ast.parse(path.read_bytes())
    except (SyntaxError, ValueError, RecursionError):
        return None


def _imports(tree: ast.AST) -> list[str]:
    return [
        f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
        for node in ast.walk(tree)
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    ]


def _is_load(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and ast.unparse(node.func) in _LOADERS


def _fixtures(tree: ast.Module) -> set[str]:
    functions = (node for node in tree.body if isinstance(node, ast.FunctionDef))
    return {f.name for f in functions if any("fixture" in ast.unparse(d) for d in f.decorator_list)}
