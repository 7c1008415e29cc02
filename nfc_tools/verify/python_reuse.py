"""Parsing a Python file's old side without the functions that its new side holds verbatim."""

import ast
from collections.abc import Iterator

_STAND_IN = "_nfc_verbatim_"


def parsed_beside(old: bytes, new: bytes, new_tree: ast.Module) -> ast.Module | None:
    """The tree of `old`, which shares nodes with `new_tree`. None if it needs a whole parse.

    Each such function is replaced by a name, indented as it was. Where the parser takes that name
    for a statement of its own, it would have taken the function for one, and read it the same.
    Both texts have plain line ends.
    """
    # The first two lines can name the encoding.
    if _STAND_IN.encode() in old or (
        _head(old) != _head(new) and b"coding" in _head(old) + _head(new)
    ):
        return None
    lines = new.split(b"\n")
    shared: dict[str, ast.stmt] = {}
    pieces: list[bytes] = []
    done = 0
    for body, index in _places(new_tree):
        node = body[index]
        if not isinstance(node, ast.FunctionDef):
            continue
        first = node.decorator_list[0].lineno if node.decorator_list else node.lineno
        own = lines[first - 1 : node.end_lineno]
        is_whole = own[0][node.col_offset :].startswith((b"def", b"@"))
        if not is_whole or own[0][: node.col_offset].strip() or own[-1].endswith(b"\\"):
            continue
        text = b"\n" + b"\n".join(own) + b"\n"
        start = old.find(text, done)
        if start > 0 and old[start - 1 : start] != b"\\":
            shared[name := f"{_STAND_IN}{len(shared)}"] = node
            pieces += old[done : start + 1], own[0][: node.col_offset], name.encode()
            done = start + len(text) - 1
    try:
        tree = ast.parse(b"".join([*pieces, old[done:]]))
    except (SyntaxError, ValueError):
        return None
    for body, index in _places(tree):
        if isinstance(node := body[index], ast.Expr) and isinstance(node.value, ast.Name):
            body[index] = shared.pop(node.value.id, node)
    return None if shared else tree


def _places(scope: ast.Module | ast.ClassDef) -> Iterator[tuple[list[ast.stmt], int]]:
    """The statements of a module and of its classes."""
    for index, node in enumerate(scope.body):
        yield from _places(node) if isinstance(node, ast.ClassDef) else [(scope.body, index)]


def _head(text: bytes) -> bytes:
    return b"\n".join(text.split(b"\n", 2)[:2])
