"""What a symbolic run knows of CUDA's intrinsics and of common libraries, by name."""

import re
from functools import partial, reduce

from nfc_tools.lint.analysis.algebra import apply, is_unset, truth
from nfc_tools.lint.analysis.events import Exit, Reach, Value, space_of
from nfc_tools.lint.analysis.groups import Groups
from nfc_tools.lint.analysis.layout import is_pointer
from nfc_tools.lint.analysis.operations import common_type, record_of
from nfc_tools.lint.analysis.shapes import DEVICE_ALLOCATORS
from nfc_tools.lint.analysis.state import Argument, Cell, Place
from nfc_tools.lint.analysis.terms import (
    DATA,
    ONE,
    RUNTIME,
    THREAD,
    ZERO,
    add,
    constant,
    fresh,
    make,
    multiply,
    remembered,
    subtract,
)
from nfc_tools.source.model import (
    FLOAT,
    INT,
    LONG,
    UNKNOWN,
    Assembly,
    Call,
    Function,
    FunctionName,
    Node,
    Type,
)

_BARRIERS: dict[str, Reach] = {
    **dict.fromkeys(("__syncthreads", "__syncthreads_or", "__syncthreads_and"), "block"),
    "__syncthreads_count": "block",
    "__syncwarp": "warp",
    **dict.fromkeys(("__threadfence", "__threadfence_system"), "fence"),
}
_WARP_EXCHANGE = re.compile(r"__(?:shfl\w*|ballot\w*|any\w*|all\w*|match_\w+|reduce_\w+_sync)")
_ATOMIC = re.compile(r"(?:gpu|unsafe|Cuda)?[aA]tomic[A-Z]\w*")
_MATH = {
    **dict.fromkeys(("min", "fmin", "fminf", "umin", "llmin", "__hmin", "MIN"), "min"),
    **dict.fromkeys(("max", "fmax", "fmaxf", "umax", "llmax", "__hmax", "MAX"), "max"),
    **dict.fromkeys(("abs", "fabs", "fabsf", "__habs"), "abs"),
    **dict.fromkeys(("exp", "expf", "__expf", "exp2", "exp2f", "hexp"), "exp"),
    **dict.fromkeys(("log", "logf", "__logf"), "log"),
    **dict.fromkeys(("ceil", "ceilf"), "ceil"),
    **dict.fromkeys(("__popc", "__ffs", "__clz"), "popcount"),
}
_CONVERSION = re.compile(
    r"__(?:half|bfloat16|float)2(?:float|half|bfloat16)(?:_r\w)?|__float_as_u?int|__u?int_as_float"
)
_ROUNDING = re.compile(
    r"ceil_?div|div_?up|div_?round_?up|cdiv|ATenCeilDiv|(?P<up>(?:round|align)_?up)", re.IGNORECASE
)
_ASSERTION = re.compile(r"assert|[A-Z0-9_]*(?:ASSERT|CHECK|ENFORCE)[A-Z0-9_]*")
_RELATIONS = {"EQ": "==", "NE": "!=", "LT": "<", "LE": "<=", "GT": ">", "GE": ">="}
_ABORT = re.compile(
    r"_?exit|terminate|__trap|__builtin_(?:trap|unreachable)|\w*(?:abort|THROW)|AT_ERROR"
)
_MAY_SYNCHRONISE = re.compile(
    r"sync(?<!DependencySync)|barrier|wait|arrive|block_?reduce", re.IGNORECASE
)
_MAKE_VECTOR = re.compile(r"make_((?:u?(?:int|short|char|longlong)|float|double)[234])")
_PASS_ON = ("__builtin_expect", "__builtin_assume_aligned", "forward", "move", "raw_pointer_cast")
_BY_VALUE = re.compile(r"__\w+|make_\w+|[a-z]+f")
_INTEGER_LIMIT = re.compile(
    r"numeric_limits<\s*(?:std::)?(?P<unsigned>unsigned ?|u)?"
    r"(?:int(?:(?P<bits>\d+)_t)?|(?P<long>(?:long ?)+|size_t)|(?P<short>short))?\s*>"
)
_SIZE_METHODS = ("size", "numel", "stride", "nbytes")


class Library(Groups):
    def intrinsic(self, node: Node, name: str, arguments: list[Value]) -> Value | None:
        """The result of a call whose meaning the name settles, whoever defines it."""
        terms = [argument.term for argument in arguments]
        if scope := _BARRIERS.get(name):
            self.barrier(node, scope, terms[0] if scope == "warp" and terms else None)
            return Value(fresh("result", flags=DATA | RUNTIME), INT)
        if _ABORT.fullmatch(name):
            self.record(Exit(node, self.context, "abort"), in_flow=True)
            self.is_reachable = False
            return Value(ZERO, UNKNOWN)
        if not arguments:
            return self._limit(node) if name == "max" else None
        first = arguments[0]
        if op := _MATH.get(name):
            if op in ("min", "max") and len(arguments) == 2:
                return Value(apply(op, *terms), common_type(first.type, arguments[1].type))
            if op in ("min", "max") and first.term.op == "list" and first.term.args:
                return Value(reduce(partial(apply, op), first.term.args), UNKNOWN)
            if op not in ("min", "max"):
                return Value(make(op, first.term), INT if op == "popcount" else first.type)
        if name == "clamp" and len(terms) == 3:
            return Value(apply("min", apply("max", *terms[:2]), terms[2]), first.type)
        if _WARP_EXCHANGE.fullmatch(name):
            has_mask = name.endswith("_sync") and len(arguments) > 1
            self.barrier(node, "shuffle", terms[0] if has_mask else None)
            value = arguments[has_mask]
            kind = value.type if name.startswith("__shfl") else INT
            return Value(self.exchanged(value.term, name), kind)
        if _ATOMIC.fullmatch(name) and is_pointer(first):
            target = self.pointee(first)
            if isinstance(target, Cell):
                self.access(target, "atomic", terms[-1], node)
                self.note_stored(target, make("reduce", terms[-1]))
            return Value(fresh("atomic", *terms, flags=DATA | RUNTIME | THREAD), target.type)
        if name in ("__fdividef", "__fdiv_rn", "__frcp_rn"):
            return self.arithmetic(node, "/", Value(first.term, FLOAT), arguments[-1])
        if name in ("fma", "fmaf", "__fmaf_rn", "__hfma") and len(terms) == 3:
            return Value(make("real+", make("real*", *terms[:2]), terms[2]), first.type)
        if name in ("__ldg", "__ldcs", "__ldcg", "__ldca", "__ldlu", "__ldcv"):
            return self.load(self.pointee(first), node)
        if name in ("__stcs", "__stcg", "__stwb", "__stwt"):
            self.store(self.pointee(first), arguments[-1], node)
            return first
        if name in ("__mul24", "__umul24") and len(terms) == 2:
            return Value(multiply(*terms), INT)
        if name in _PASS_ON and (len(terms) == 1 or name.startswith("__")):
            return first
        if name == "memcpy" and self.trace.on_device and len(terms) == 3 and terms[2].value:
            return self._copy(node, *arguments)
        if vector := _MAKE_VECTOR.fullmatch(name):
            return Value(record_of("xyzw", terms), Type("record", vector[1]))
        return Value(first.term, FLOAT) if _CONVERSION.fullmatch(name) else None

    def _limit(self, node: Node) -> Value | None:
        """The parser drops a foreign template's arguments, so the type is read from the text."""
        found = _INTEGER_LIMIT.search(self.trace.file.text(node))
        if not found:
            return None
        bits = int(found["bits"] or (64 if found["long"] else 16 if found["short"] else 32))
        is_signed = not found["unsigned"] and found["long"] != "size_t"
        return Value(constant(2 ** (bits - is_signed) - 1), LONG if bits > 32 else INT)

    def _copy(self, node: Node, target: Value, source: Value, size: Value) -> Value | None:
        to, origin = self.pointee(target), self.pointee(source)
        if not isinstance(to, Cell):
            return None
        if isinstance(origin, Cell) and not origin.field:
            origin = Cell(origin.address, UNKNOWN, size.term)
        self.store(
            Cell(to.address, UNKNOWN, to.size if to.field else size.term, to.field),
            self.load(origin, node),
            node,
        )
        return target

    def external(
        self, node: Node, name: str, receiver: Place | None, arguments: list[Argument]
    ) -> Value:
        """The result of a call to a function whose body is not run."""
        values = [argument.value for argument in arguments]
        terms = [value.term for value in values]
        owner = self.load(receiver, node) if receiver and not isinstance(receiver, Cell) else None
        if owner and owner.term.op == "collective":
            self.run_collective(node, owner, name, len(values))
        elif self.trace.on_device and (
            result := self.group_call(node, name, [owner, *values] if owner else values)
        ):
            return result
        elif name == "swap" and len(values) == 2 and not receiver:
            for argument, value in zip(arguments, reversed(values), strict=True):
                self.store(argument.place, value, argument.node)
            return values[0]
        elif len(values) == 2 and (found := _ROUNDING.fullmatch(name)):
            total = subtract(add(terms[0], terms[1]), ONE)
            count = self.arithmetic(node, "/", Value(total, values[0].type), values[1])
            return Value(multiply(count.term, terms[1]), count.type) if found["up"] else count
        elif values and _ASSERTION.fullmatch(name):
            relation = _RELATIONS.get(name[-2:]) if len(values) > 1 else None
            if relation or values[0].type.kind in ("bool", "int"):
                holds = apply(relation, *terms[:2]) if relation else truth(terms[0])
                self.assume(ONE if holds is ZERO else holds)
        elif self.trace.on_device and (_MAY_SYNCHRONISE.search(name) or _any_shared(values)):
            self.barrier(node, "unknown")
        if self.trace.on_device and not _BY_VALUE.fullmatch(name):
            # An unknown function may take an element by reference, or an object that points to one.
            self.escape(
                *terms, *(each.place.address for each in arguments if isinstance(each.place, Cell))
            )
        if owner:
            self.escape(owner.term)
            terms.insert(0, owner.term)
        elif isinstance(receiver, Cell):
            self.escape(receiver.address)
            terms.insert(0, receiver.address)
        is_size = receiver is not None and name in _SIZE_METHODS
        is_collective = owner is not None and owner.term.op == "collective"
        flags = RUNTIME * (not terms or receiver is not None) | self.unsure
        if receiver and receiver.type.name == "std::vector":
            name = f"std::vector::{name}"
        op = "reduce" if is_collective or "reduce" in name.lower() else "call"
        term = make(op, *terms, label=name, flags=flags, hides=THREAD * is_collective)
        for _, place, value in arguments:
            is_result = name in DEVICE_ALLOCATORS and value is values[0]
            if value.term.op in ("reference", "pointer") or is_result:
                self.overwrite(self.pointee(value), term)
            elif is_unset(value.term) and (receiver or not _BY_VALUE.fullmatch(name)):
                # An unknown function may take its outputs by reference.
                self.overwrite(place)
        return Value(term, LONG if is_size else UNKNOWN)


@remembered
def may_synchronise(function: Function, depth: int = 4) -> bool:
    """The summary of a helper that is not run: whether it may hold a barrier, at any depth."""
    for effect in function.definition.effects:
        if isinstance(effect, Assembly) and "bar" in effect.text:
            return True
        if isinstance(effect, Call) and isinstance(callee := effect.callee, FunctionName):
            is_named_so = _MAY_SYNCHRONISE.search(callee.name) and not _WARP_EXCHANGE.match(
                callee.name
            )
            others = (each for each in callee.candidates if each is not function)
            if is_named_so or any(not depth or may_synchronise(each, depth - 1) for each in others):
                return True
    return False


def _any_shared(values: list[Value]) -> bool:
    return any(v.term.op == "pointer" and space_of(v.term.args[0]) == "shared" for v in values)
