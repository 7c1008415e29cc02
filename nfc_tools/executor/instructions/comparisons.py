"""Comparing and selecting."""

from nfc_tools.executor.instructions.formats import element_of, encode, is_float, numbers_in
from nfc_tools.executor.instructions.table import Operation, instruction
from nfc_tools.executor.translate.ir import Value, integer, like
from nfc_tools.executor.translate.registers import Tracked, undefined_bits
from nfc_tools.ptx.syntax import bits_of

_ORDERS = ("lt", "le", "gt", "ge")
_UNSIGNED = {"eq": "eq", "ne": "ne", "lo": "ult", "ls": "ule", "hi": "ugt", "hs": "uge"}
_UNSIGNED |= {order: f"u{order}" for order in _ORDERS}
_SIGNED = _UNSIGNED | {order: f"s{order}" for order in _ORDERS}
_FLOAT = {"num": "ord", "nan": "uno"}
_FLOAT |= {name: f"o{name}" for name in ("eq", "ne", *_ORDERS)}
_FLOAT |= {f"{name}u": f"u{name}" for name in ("eq", "ne", *_ORDERS)}
_COMBINATIONS = {"and": "and", "or": "or", "xor": "xor"}
_MODIFIERS = " ".join((*_UNSIGNED, *_FLOAT, *_COMBINATIONS, "ftz"))


def _comparisons(op: Operation) -> list[Value]:
    left, right = op.source(1), op.source(2)
    if not is_float(op.type):
        return [op.code.compare(op.choice(_SIGNED if op.is_signed else _UNSIGNED), left, right)]
    pairs = zip(numbers_in(op, left, op.type), numbers_in(op, right, op.type), strict=True)
    return [op.code.compare(op.choice(_FLOAT), *pair) for pair in pairs]


def _combined(op: Operation, truths: list[Value]) -> list[Value]:
    if operation := op.choice(_COMBINATIONS, ""):
        return [op.code.binary(operation, truth, op.source(3, "pred")) for truth in truths]
    return truths


@instruction("setp", _MODIFIERS)
def set_predicate(op: Operation) -> None:
    truths = _comparisons(op)
    if len(truths) < len(op.names(0)):
        truths.append(op.code.binary("xor", truths[0], 1))
    for part, truth in enumerate(_combined(op, truths)):
        op.result(truth, part)


@instruction("set", _MODIFIERS)
def set_value(op: Operation) -> None:
    code, target = op.code, op.types[0]
    truths = _combined(op, _comparisons(op))
    true = integer(bits_of(target) // len(truths), -1)
    if is_float(target):
        true = encode(code, like(Value("double", ""), 1.0), element_of(target))
    op.result(code.pack([code.select(truth, true, 0) for truth in truths]))


def _select(
    op: Operation, condition: Tracked, ptx_type: str, among: tuple[int, int] = (1, 2)
) -> None:
    code = op.code
    yes, no = (op.tracked(index, ptx_type) for index in among)
    bits = yes.value.bits
    undefined = condition.undefined
    if yes.undefined or no.undefined:
        marks = (undefined_bits(code, each.undefined, bits) for each in (yes, no))
        chosen = code.select(condition.value, *marks)
        undefined = code.binary("or", chosen, undefined_bits(code, undefined, bits))
    op.assign(Tracked(code.select(condition.value, yes.value, no.value), undefined))


@instruction("selp")
def select(op: Operation) -> None:
    _select(op, op.tracked(3, "pred"), op.type)


@instruction("doubt")
def doubt(op: Operation) -> None:
    """Not PTX: a copy that is undefined if the predicate is."""
    _select(op, op.tracked(2, "pred"), op.type, (1, 1))


@instruction("slct", "ftz")
def select_by_sign(op: Operation) -> None:
    value, undefined = op.tracked(3)
    if is_float(op.type):
        condition = op.code.compare("oge", numbers_in(op, value, op.type)[0], 0.0)
    else:
        condition = op.code.compare("sge", value, 0)
    flag = undefined and op.code.compare("ne", undefined, 0)
    _select(op, Tracked(condition, flag), op.types[0])
