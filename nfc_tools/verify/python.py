"""Judging a Python file by its syntax tree. The code is parsed, and never run."""

import ast
import sys
import warnings
from collections.abc import Iterator
from itertools import zip_longest

from nfc_tools.report.verdicts import Verdict
from nfc_tools.source.tokens import plain_text

_SCOPES = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
_IMPORTS = (ast.Import, ast.ImportFrom)
_SHOWN_CHARACTERS = 160


def judge_python(path: str, old: bytes, new: bytes) -> Verdict:
    try:
        return _judge(path, old, new)
    except (RecursionError, MemoryError):
        return Verdict(path, "unproven", "none", "the code is nested too deeply to compare")


def _judge(path: str, old: bytes, new: bytes) -> Verdict:
    before, after = _parsed(old), _parsed(new)
    if isinstance(before, SyntaxError):
        version = ".".join(map(str, sys.version_info[:2]))
        reason = (
            f"Python {version} cannot parse the old side, at line {before.lineno}: {before.msg}"
        )
        return Verdict(path, "unproven", "none", reason)
    if isinstance(after, SyntaxError):
        reason = f"it no longer parses: {after.msg}"
        return Verdict(path, "changed", "compile-error", reason, line=after.lineno or 1)
    if _interpreter_line(old) != _interpreter_line(new):
        return Verdict(path, "unproven", "none", "the `#!` line differs")
    has_equal_docstrings = _take_docstrings(before) == _take_docstrings(after)
    if ast.dump(before) == ast.dump(after):
        notes = () if has_equal_docstrings else ("a docstring was edited",)
        return Verdict(path, "same", "tokens", "the syntax trees are equal", notes)
    scope, was, now = _first_difference(before, after, "")
    line = getattr(now or was, "lineno", 1)
    detail = "\n".join(f"{sign} {_shown(node)}" for sign, node in (("-", was), ("+", now)) if node)
    if _without_import_order(before) == _without_import_order(after):
        reason = "imports were reordered, and an import runs code"
        return Verdict(path, "unproven", "none", reason, detail=detail, line=line)
    reason = f"the syntax tree of {f'`{scope}`' if scope else 'the module'} differs"
    return Verdict(path, "changed", "tokens", reason, detail=detail, line=line)


def _parsed(content: bytes) -> ast.Module | SyntaxError:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(content)
    except SyntaxError as error:
        return error
    except ValueError as error:
        return SyntaxError(str(error))
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant):
            # The `u` of u"text" means nothing.
            node.kind = None
    return tree


def _interpreter_line(content: bytes) -> list[bytes]:
    return plain_text(content).partition(b"\n")[0].split() if content.startswith(b"#!") else []


def _take_docstrings(tree: ast.Module) -> list[str | None]:
    found = []
    for node in ast.walk(tree):
        if isinstance(node, _SCOPES):
            found.append(ast.get_docstring(node, clean=False))
            rest = node.body[found[-1] is not None :]
            node.body = [] if len(rest) == 1 and isinstance(rest[0], ast.Pass) else rest
    return found


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    kinds = (ast.stmt, ast.ExceptHandler, ast.match_case)
    return (child for child in ast.iter_child_nodes(node) if isinstance(child, kinds))


def _first_difference(
    old: ast.AST, new: ast.AST, scope: str
) -> tuple[str, ast.AST | None, ast.AST | None]:
    """The innermost statements that first differ, and the dotted name of what holds them."""
    if isinstance(new, _SCOPES) and not isinstance(new, ast.Module):
        scope = f"{scope}.{new.name}".lstrip(".")
    for was, now in zip_longest(_statements(old), _statements(new)):
        if was is None or now is None:
            return scope, was, now
        if ast.dump(was) != ast.dump(now):
            is_alike = _shown(was) == _shown(now) and any(_statements(now))
            return _first_difference(was, now, scope) if is_alike else (scope, was, now)
    return scope, old, new


def _shown(node: ast.AST) -> str:
    return ast.unparse(node).partition("\n")[0][:_SHOWN_CHARACTERS]


def _without_import_order(tree: ast.Module) -> tuple[str, list[str]]:
    """Takes the imports out of `tree`."""
    imports = []
    for node in list(ast.walk(tree)):
        for name, children in ast.iter_fields(node):
            if not isinstance(children, list):
                continue
            for child in children:
                if isinstance(child, _IMPORTS):
                    origin = getattr(child, "module", ""), getattr(child, "level", 0)
                    imports += [f"{origin} {ast.dump(alias)}" for alias in child.names]
            setattr(node, name, [child for child in children if not isinstance(child, _IMPORTS)])
    return ast.dump(tree), sorted(imports)
