"""A function is exported to Python, but no Python test uses it.

Exports are those of pybind11 (`m.def`), `TORCH_LIBRARY` and `PD_BUILD_OP`. A test uses one if it
names it, or names a Python function or class that does, at any depth. Names are matched as text,
and no code is run. A test is a file named `test_*.py` or `*_test.py`, or under `test/` or `tests/`.

It is a warning for a binding added since `--since`, and advice for the rest.

Advised against, with no test that calls `fused_scale`:

```cuda
PYBIND11_MODULE(ops, m) {
  m.def("fused_scale", &fused_scale);  // <- here
}
```
"""

import ast
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from nfc_tools.project import git
from nfc_tools.project.project import Project
from nfc_tools.project.text import Lines, Unreadable, read_source
from nfc_tools.report.finding import Finding
from nfc_tools.source.lexical import without_comments

_BINDS = re.compile(rb"PYBIND11_MODULE|TORCH_LIBRARY|PD_BUILD_OP|py(?:bind11)?::module")
_EXPORT = re.compile(
    rb'\w\s*\.def\s*\(\s*(?:TORCH_SELECTIVE_SCHEMA\s*\(\s*)?"(?:\w+::)?(?!__)(\w+)'
    rb"|PD_BUILD_OP\s*\(\s*(\w+)"
)
_TEST = re.compile(r"(?:^|/)(?:tests?/|test_[^/]*$|[^/]*_test\.py$|conftest\.py$)")


def check_project(
    project: Project, paths: list[Path], changes: git.Changes | None
) -> Iterator[Finding]:
    exports = [(path, *export) for path in paths for export in _exports(_content(path))]
    used = _used_by_tests(project) if exports else set()
    for path, name, line, column in exports:
        if name not in used:
            yield Finding(
                str(path),
                line,
                column,
                "untested-binding",
                "warning" if changes and not _was_exported(changes, name) else "advice",
                f"`{name}` is exported to Python, but no test uses it",
                "add a test that calls it, directly or through its wrapper",
            )


def _exports(content: bytes) -> Iterator[tuple[str, int, int]]:
    if _BINDS.search(content):
        lines = Lines(content)
        for found in _EXPORT.finditer(without_comments(content)):
            group = found.lastindex or 0
            yield found[group].decode(), *lines.position(found.start(group))


def _was_exported(changes: git.Changes, name: str) -> bool:
    """Whether a changed file exported the name before: moving a binding is not adding it."""
    for path in changes.paths:
        if path.suffix != ".py":
            try:
                old = git.git(
                    changes.top, "show", f"{changes.base}:{path.relative_to(changes.top)}"
                )
            except git.GitError:
                continue
            if any(name == each[0] for each in _exports(old)):
                return True
    return False


def _used_by_tests(project: Project) -> set[str]:
    pending: set[str] = set()
    mentions: dict[str, set[str]] = defaultdict(set)
    for path in (path for path in project.all_files if path.suffix == ".py"):
        try:
            with warnings.catch_warnings(action="ignore"):
                module = ast.parse(_content(path))
        except (SyntaxError, ValueError, RecursionError):
            continue
        if _TEST.search(path.relative_to(project.root).as_posix()):
            pending |= _names_in(module)
        else:
            for name, definition in _definitions(module.body):
                mentions[name] |= _names_in(definition)
    used: set[str] = set()
    while pending:
        used |= pending
        pending = {each for name in pending for each in mentions.get(name, ())} - used
    return used


def _definitions(statements: list[ast.stmt]) -> Iterator[tuple[str, ast.AST]]:
    for statement in statements:
        match statement:
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                yield name, statement
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                yield name, value or statement
            case ast.ImportFrom(names=aliases):
                yield from ((each.asname, ast.Name(each.name)) for each in aliases if each.asname)
            case ast.If() | ast.Try():
                yield from _definitions(statement.body + statement.orelse)


def _names_in(tree: ast.AST) -> set[str]:
    names = set()
    for node in ast.walk(tree):
        match node:
            case ast.Name(name) | ast.Attribute(attr=name) | ast.Constant(str(name)):
                names.add(name)
            case ast.alias(name, str()):
                names.add(name)
    return names


def _content(path: Path) -> bytes:
    try:
        return read_source(path)
    except Unreadable:
        return b""
