"""Judging a Python file by its syntax tree. The code is parsed, and never run."""

import ast
import sys
import warnings
from codecs import BOM_UTF8
from itertools import zip_longest
from operator import eq

from nfc_tools.report.verdicts import Verdict
from nfc_tools.source.tokens import plain_text
from nfc_tools.verify.python_reuse import parsed_beside

_SCOPES = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
_IMPORTS = (ast.Import, ast.ImportFrom)
_SHOWN_CHARACTERS = 160


def judge_python(path: str, old: bytes, new: bytes) -> Verdict:
    try:
        return _judge(path, old, new)
    except (RecursionError, MemoryError):
        return Verdict(path, "unproven", "none", "the code is nested too deeply to compare")


def _judge(path: str, old: bytes, new: bytes) -> Verdict:
    after = _parsed(new)
    if verdict := _quick_proof(path, old, new, after):
        return verdict
    before = _parsed(old)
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
    trees = _Trees(old, new)
    if trees.are_equal(before, after):
        return _same(path, trees)
    scope, was, now = trees.first_difference(before, after, "")
    line = getattr(now or was, "lineno", 1)
    detail = "\n".join(f"{sign} {_shown(node)}" for sign, node in (("-", was), ("+", now)) if node)
    old_imports, new_imports = _take_imports(before), _take_imports(after)
    if old_imports == new_imports and trees.are_equal(before, after):
        reason = "imports were reordered, and an import runs code"
        return Verdict(path, "unproven", "none", reason, detail=detail, line=line)
    reason = f"the syntax tree of {f'`{scope}`' if scope else 'the module'} differs"
    return Verdict(path, "changed", "tokens", reason, detail=detail, line=line)


def _parsed(content: bytes) -> ast.Module | SyntaxError:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(content)
    except SyntaxError as error:
        return error
    except ValueError as error:
        return SyntaxError(str(error))


def _quick_proof(
    path: str, old: bytes, new: bytes, after: ast.Module | SyntaxError
) -> Verdict | None:
    """Its tree of the old side has wrong line numbers, so it can prove but not explain."""
    if isinstance(after, SyntaxError) or old.startswith(BOM_UTF8):
        return None
    with warnings.catch_warnings(action="ignore"):
        before = parsed_beside(plain_text(old), plain_text(new), after)
    trees = _Trees(old, new, knows_lines=False)
    is_same = _interpreter_line(old) == _interpreter_line(new) and trees.are_equal(before, after)
    return _same(path, trees) if is_same else None


def _same(path: str, trees: "_Trees") -> Verdict:
    notes = ("a docstring was edited",) * trees.has_edited_docstring
    return Verdict(path, "same", "tokens", "the syntax trees are equal", notes)


def _interpreter_line(content: bytes) -> list[bytes]:
    return plain_text(content).partition(b"\n")[0].split() if content.startswith(b"#!") else []


class _Trees:
    """Compares nodes of two files, without descending into statements whose text is equal."""

    def __init__(self, old: bytes, new: bytes, *, knows_lines: bool = True) -> None:
        self._lines = [plain_text(content).split(b"\n") for content in (old, new)]
        # Equal bytes are equal text only where no `coding` line could read them differently.
        heads = [[line for line in lines[:2] if b"coding" in line] for lines in self._lines]
        self._trusts_text = knows_lines and heads[0] == heads[1]
        self.has_edited_docstring = False

    def are_equal(self, old: object, new: object) -> bool:
        if old is new:
            return True
        if type(old) is not type(new):
            return False
        if isinstance(old, list) and isinstance(new, list):
            return len(old) == len(new) and all(map(self.are_equal, old, new))
        if not (isinstance(old, ast.AST) and isinstance(new, ast.AST)):
            return old == new
        if isinstance(old, ast.stmt) and isinstance(new, ast.stmt) and self._is_verbatim(old, new):
            return True
        if isinstance(old, _SCOPES) and isinstance(new, _SCOPES):
            docstrings = (ast.get_docstring(each, clean=False) for each in (old, new))
            self.has_edited_docstring |= len(set(docstrings)) > 1
        return all(self.are_equal(_field(old, name), _field(new, name)) for name in old._fields)

    def first_difference(
        self, old: ast.AST, new: ast.AST, scope: str
    ) -> tuple[str, ast.AST | None, ast.AST | None]:
        """The innermost statements that first differ, and the dotted name of what holds them."""
        if isinstance(new, _SCOPES) and not isinstance(new, ast.Module):
            scope = f"{scope}.{new.name}".lstrip(".")
        for was, now in zip_longest(_statements(old), _statements(new)):
            if was is None or now is None:
                return scope, was, now
            if not self.are_equal(was, now):
                is_alike = _shown(was) == _shown(now) and _statements(now)
                return self.first_difference(was, now, scope) if is_alike else (scope, was, now)
        return scope, old, new

    def _is_verbatim(self, old: ast.stmt, new: ast.stmt) -> bool:
        # Decorators stand before a definition's own lines.
        texts = (
            (node.col_offset, node.end_col_offset, lines[node.lineno - 1 : node.end_lineno])
            for node, lines in zip((old, new), self._lines, strict=True)
        )
        decorators = (getattr(node, "decorator_list", None) for node in (old, new))
        return self._trusts_text and eq(*texts) and self.are_equal(*decorators)


def _field(node: ast.AST, name: str) -> object:
    """Without a docstring, a `pass` that stands in for one, or the `u` of u"text"."""
    if name == "body" and isinstance(node, _SCOPES):
        rest = node.body[ast.get_docstring(node, clean=False) is not None :]
        return [] if len(rest) == 1 and isinstance(rest[0], ast.Pass) else rest
    return None if name == "kind" else getattr(node, name, None)


def _statements(node: ast.AST) -> list[ast.AST]:
    kinds = (ast.stmt, ast.ExceptHandler, ast.match_case)
    values = (_field(node, name) for name in node._fields)
    lists = (value for value in values if isinstance(value, list))
    return [child for children in lists for child in children if isinstance(child, kinds)]


def _shown(node: ast.AST) -> str:
    return ast.unparse(node).partition("\n")[0][:_SHOWN_CHARACTERS]


def _take_imports(tree: ast.Module) -> list[str]:
    """Each imported name, in no order. They are removed from `tree`."""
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
    return sorted(imports)
