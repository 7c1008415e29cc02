"""Infers the shapes of NumPy expressions from their syntax trees. Nothing is ever evaluated."""

import ast
import warnings
from itertools import zip_longest

# An extent is a number, or the name that stands for one.
Extent = int | str
Shape = tuple[Extent, ...]

_MODULES = ("np", "numpy", "torch")
_FROM_EXTENTS = ("rand", "randn", "zeros", "ones", "empty", "full", "random", "standard_normal")
_KEEP_SHAPE = [
    "exp",
    "log",
    "sqrt",
    "tanh",
    "abs",
    "sign",
    "square",
    "copy",
    "astype",
    "clip",
    "sigmoid",
    "relu",
    "zeros_like",
    "ones_like",
    "empty_like",
]
_ELEMENTWISE = ("maximum", "minimum", "add", "subtract", "multiply", "divide")
_REDUCTIONS = ("sum", "mean", "max", "min", "var", "std")
_MAX_LENGTH = 400


class Mismatch(Exception):
    pass


def show(shape: Shape) -> str:
    return f"({', '.join(map(str, shape))}{',' * (len(shape) == 1)})"


class Formulas:
    """The arrays of one example. None stands for a shape that is not known."""

    def __init__(self) -> None:
        self.shapes: dict[str, Shape | None] = {}
        self._numbers: dict[str, int] = {}

    def assign(self, name: str, formula: str) -> Shape | None:
        shape = None
        try:
            with warnings.catch_warnings(action="ignore"):
                node = ast.parse(formula.strip()[:_MAX_LENGTH], mode="eval").body
            if isinstance(node, ast.Constant) and isinstance(node.value, int):
                self._numbers[name] = node.value
            shape = self._shape(node)
        except (SyntaxError, ValueError):
            pass
        finally:
            self.shapes[name] = shape
        return shape

    @staticmethod
    def differ(first: Shape, second: Shape) -> bool:
        """Two names are different extents, but a name may stand for any number."""
        return len(first) != len(second) or any(
            a != b and type(a) is type(b) for a, b in zip(first, second, strict=True)
        )

    def _shape(self, node: ast.expr) -> Shape | None:
        match node:
            case ast.Constant(int() | float()):
                return ()
            case ast.Name(name):
                return self.shapes.get(name)
            case ast.UnaryOp(operand=operand):
                return self._shape(operand)
            case ast.Attribute(array, "T"):
                shape = self._shape(array)
                return shape and shape[::-1]
            case ast.BinOp(left, ast.MatMult(), right):
                return self._product(self._shape(left), self._shape(right))
            case ast.BinOp(left, _, right) | ast.Compare(left, _, [right]):
                return self._broadcast(self._shape(left), self._shape(right))
            case ast.Call(ast.Attribute(owner, name), arguments, keywords):
                is_function = ast.unparse(owner).partition(".")[0] in _MODULES
                named = {keyword.arg: keyword.value for keyword in keywords}
                return self._call(name, arguments if is_function else [owner, *arguments], named)
        return None

    def _call(
        self, name: str, arguments: list[ast.expr], named: dict[str | None, ast.expr]
    ) -> Shape | None:
        if not arguments:
            return None
        if name in _FROM_EXTENTS:
            is_listed = name.startswith("rand") or isinstance(arguments[-1], ast.Constant)
            return self._extents(arguments if is_listed and name != "full" else arguments[:1])
        if name == "reshape":
            return self._extents(arguments[1:])
        first, *others = map(self._shape, arguments)
        if first is None or name in _KEEP_SHAPE:
            return first
        if name in ("dot", "matmul", "mm") and others:
            is_matrix = name != "dot" or len(others[0] or ()) < 3
            return self._product(first, others[0]) if is_matrix else None
        if name in _ELEMENTWISE and others:
            return self._broadcast(first, others[0])
        if name in ("transpose", "t") and not others:
            return first[::-1]
        if name == "outer" and others and len(first) == len(others[0] or ()) == 1:
            return first + (others[0] or ())
        return _reduced(first, arguments[1:], named) if name in _REDUCTIONS else None

    def _extents(self, nodes: list[ast.expr]) -> Shape | None:
        extents: list[Extent] = []
        for node in nodes:
            match node:
                case ast.Starred(ast.Attribute(array, "shape")) | ast.Attribute(array, "shape"):
                    return self._shape(array) if len(nodes) == 1 else None
                case ast.Tuple(items) | ast.List(items):
                    return self._extents(items)
                case ast.Constant(int(number)):
                    extents.append(number)
                case ast.Name(name):
                    extents.append(self._numbers.get(name, name))
                case _:
                    return None
        return tuple(extents)

    def _product(self, left: Shape | None, right: Shape | None) -> Shape | None:
        if not left or not right:
            return None
        inner = right[-2:-1] or right
        if self.differ(left[-1:], inner):
            raise Mismatch(f"a matrix of shape {show(left)} cannot multiply one of {show(right)}")
        batch = self._broadcast(left[:-2], right[:-2]) or ()
        return batch + left[-2:-1] + (right[-1:] if len(right) > 1 else ())

    def _broadcast(self, left: Shape | None, right: Shape | None) -> Shape | None:
        if left is None or right is None:
            return None
        pairs = list(zip_longest(left[::-1], right[::-1], fillvalue=1))[::-1]
        if any(1 not in pair and self.differ(pair[:1], pair[1:]) for pair in pairs):
            raise Mismatch(f"the shapes {show(left)} and {show(right)} do not broadcast")
        return tuple(second if first == 1 else first for first, second in pairs)


def _reduced(shape: Shape, rest: list[ast.expr], named: dict[str | None, ast.expr]) -> Shape | None:
    written = rest[0] if rest else named.get("axis") or named.get("dim")
    keeps = named.get("keepdims") or named.get("keepdim")
    axis = ast.literal_eval(written) if written else tuple(range(len(shape)))
    axes = axis if isinstance(axis, tuple) else (axis,)
    if not all(isinstance(each, int) and -len(shape) <= each < len(shape) for each in axes):
        return None
    dropped = {each % len(shape) for each in axes}
    if keeps and ast.literal_eval(keeps):
        return tuple(1 if index in dropped else extent for index, extent in enumerate(shape))
    return tuple(extent for index, extent in enumerate(shape) if index not in dropped)
