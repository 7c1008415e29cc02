"""What a symbolic run knows of CUDA's intrinsics and of common libraries, by name."""

import re
from functools import reduce

from nfc_tools.lint.analysis.algebra import apply, field, truth
from nfc_tools.lint.analysis.events import Barrier, Exit, Reach, Value, space_of
from nfc_tools.lint.analysis.memory import is_pointer
from nfc_tools.lint.analysis.operations import Operations, common_type
from nfc_tools.lint.analysis.sampling import WARP_SIZE
from nfc_tools.lint.analysis.state import Argument, Cell, Place
from nfc_tools.lint.analysis.terms import (
    DATA,
    ONE,
    RUNTIME,
    THREAD,
    UNSURE,
    ZERO,
    Term,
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
_CONVERSION = re.compile(r"__(?:half|bfloat16|float)2(?:float|half|bfloat16)(?:_r\w)?")
_CEILING_DIVISION = re.compile(r"ceil_?div|div_?up|div_?round_?up|cdiv|ATenCeilDiv", re.IGNORECASE)
_ASSERTION = re.compile(r"assert|[A-Z0-9_]*(?:ASSERT|CHECK|ENFORCE)[A-Z0-9_]*")
_RELATIONS = {"EQ": "==", "NE": "!=", "LT": "<", "LE": "<=", "GT": ">", "GE": ">="}
_ABORT = re.compile(
    r"_?exit|terminate|__trap|__builtin_(?:trap|unreachable)|\w*(?:abort|THROW)|AT_ERROR"
)
_MAY_SYNCHRONISE = re.compile(
    r"sync(?<!DependencySync)|barrier|wait|arrive|block_?reduce", re.IGNORECASE
)
_BLOCK_ALGORITHMS = ("Reduce", "Scan", "Sort", "Exchange", "Histogram", "Discontinuity")
_BY_VALUE = re.compile(r"__\w+|make_\w+|[a-z]+f")
_SIZE_METHODS = ("size", "numel", "stride", "nbytes")
_GROUPS: dict[str, Reach] = {
    "this_thread_block": "block",
    "this_grid": "grid",
    "tiled_partition": "warp",
}
_GROUP_TYPES: dict[str, Reach] = {
    "thread_block": "block",
    "grid_group": "grid",
    "thread_block_tile": "warp",
}


class Library(Operations):
    thread: Term
    block: Term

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
            return None
        first = arguments[0]
        if op := _MATH.get(name):
            if op in ("min", "max") and len(arguments) == 2:
                return Value(apply(op, *terms), common_type(first.type, arguments[1].type))
            if op not in ("min", "max"):
                return Value(make(op, first.term), INT if op == "popcount" else first.type)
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
            return Value(fresh("atomic", *terms, flags=DATA | RUNTIME | THREAD), target.type)
        if name in ("__fdividef", "__fdiv_rn", "__frcp_rn"):
            return self.arithmetic(node, "/", Value(first.term, FLOAT), arguments[-1])
        if name in ("__ldg", "__ldcs", "__ldcg", "__ldca", "__ldlu", "__ldcv"):
            return self.load(self.pointee(first), node)
        if name in ("__stcs", "__stcg", "__stwb", "__stwt"):
            self.store(self.pointee(first), arguments[-1], node)
            return first
        return Value(first.term, FLOAT) if _CONVERSION.fullmatch(name) else None

    def external(
        self, node: Node, name: str, receiver: Place | None, arguments: list[Argument]
    ) -> Value:
        """The result of a call to a function whose body is not run."""
        values = [argument.value for argument in arguments]
        terms = [value.term for value in values]
        owner = self.load(receiver, node) if receiver and not isinstance(receiver, Cell) else None
        if owner and owner.term.op == "collective":
            self._run_collective(node, owner)
        elif result := self._group_call(node, name, [owner, *values] if owner else values):
            return result
        elif len(values) == 2 and _CEILING_DIVISION.fullmatch(name):
            total = subtract(add(terms[0], terms[1]), ONE)
            return self.arithmetic(node, "/", Value(total, values[0].type), values[1])
        elif values and _ASSERTION.fullmatch(name):
            relation = _RELATIONS.get(name[-2:]) if len(values) > 1 else None
            if relation or values[0].type.kind in ("bool", "int"):
                holds = apply(relation, *terms[:2]) if relation else truth(terms[0])
                self.assume(ONE if holds is ZERO else holds)
        elif self.trace.on_device and (_MAY_SYNCHRONISE.search(name) or _any_shared(values)):
            self.barrier(node, "unknown")
        if owner:
            terms.insert(0, owner.term)
        elif isinstance(receiver, Cell):
            terms.insert(0, receiver.address)
        is_size = receiver is not None and name in _SIZE_METHODS
        is_collective = owner is not None and owner.term.op == "collective"
        flags = RUNTIME * (not terms or receiver is not None) | self.unsure
        if receiver and receiver.type.name == "std::vector":
            name = f"std::vector::{name}"
        op = "reduce" if is_collective or "reduce" in name.lower() else "call"
        term = make(op, *terms, label=name, flags=flags, hides=THREAD * is_collective)
        for _, place, value in arguments:
            if value.term.op in ("reference", "pointer"):
                self.overwrite(self.pointee(value), term)
            elif value.term.op == "undefined" and (receiver or not _BY_VALUE.fullmatch(name)):
                # An unknown function may take its outputs by reference.
                self.overwrite(place)
        return Value(term, LONG if is_size else UNKNOWN)

    def barrier(self, node: Node, scope: Reach, mask: Term | None = None) -> None:
        self.record(Barrier(node, self.context, scope, mask), in_flow=True)

    def exchanged(self, term: Term, name: str) -> Term:
        """A value from other lanes. Most exchanges end with all lanes agreeing."""
        is_broadcast = name == "__shfl_sync" and not term.flags & DATA
        return fresh("exchange", term, flags=DATA | RUNTIME | UNSURE * is_broadcast, hides=THREAD)

    def collective(self, kind: Type, storage: Place) -> Value | None:
        """An object of CUB's that is made from its shared `TempStorage`."""
        if not isinstance(storage, Cell) or space_of(storage.address.args[0]) != "shared":
            return None
        if "cub::" not in kind.name and "Storage" not in storage.type.name:
            return None
        is_block = "Block" in kind.name and kind.name.endswith(_BLOCK_ALGORITHMS)
        # Loads and stores use their storage only when they transpose.
        is_block |= "Block" in kind.name and b"_TRANSPOSE" in self.trace.file.code
        scope = "block" if is_block else "warp" if "Warp" in kind.name else "unknown"
        return Value(make("collective", self.address_of(storage).term, label=scope), kind)

    def _run_collective(self, node: Node, owner: Value) -> None:
        """CUB's block algorithms write their storage, synchronise, and read it."""
        storage = Cell(owner.term.args[0], UNKNOWN, ONE)
        if owner.term.label == "block":
            self.access(storage, "write", ZERO, node).is_collective = True
        self.barrier(node, "warp" if owner.term.label == "warp" else "unknown")
        if owner.term.label == "block":
            self.access(storage, "read", ZERO, node).is_collective = True

    def _group_call(self, node: Node, name: str, values: list[Value]) -> Value | None:
        """Cooperative groups. A tile is taken to be a warp unless the source gives its size."""
        if not self.trace.on_device:
            return None
        if name in _GROUPS:
            return Value(make("group", label=name), UNKNOWN)
        if not values:
            return None
        group = values[0]
        type_name = group.type.name.rpartition("::")[2]
        scope = (
            _GROUPS[str(group.term.label)]
            if group.term.op == "group"
            else _GROUP_TYPES.get(type_name)
        )
        if scope is None:
            return None
        if name == "sync":
            self.barrier(node, scope)
            return group
        if name.startswith(("shfl", "reduce", "inclusive", "exclusive", "ballot", "any", "all")):
            self.barrier(node, "shuffle")
            operands = make("reduce", *(value.term for value in values[1:]))
            return Value(self.exchanged(operands, name), values[min(1, len(values) - 1)].type)
        threads = [field(self.thread, axis) for axis in "xyz"]
        extents = [field(self.block, axis) for axis in "xyz"]
        size = reduce(multiply, extents)
        rank = add(
            threads[0], multiply(extents[0], add(threads[1], multiply(extents[1], threads[2])))
        )
        warp = constant(WARP_SIZE)
        known = {
            "block": {"thread_rank": rank, "size": size, "num_threads": size},
            "warp": {
                "thread_rank": apply("%", rank, warp),
                "meta_group_rank": apply("/", rank, warp),
                "meta_group_size": apply("/", size, warp),
                **dict.fromkeys(("size", "num_threads"), warp),
            },
        }
        term = known.get(scope, {}).get(name)
        return Value(term, INT) if term else None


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
