"""What a loop changes, and how regularly, as far as its text shows."""

from collections.abc import Iterator

from nfc_tools.lint.analysis.terms import (
    remembered,
)
from nfc_tools.source import model
from nfc_tools.source.model import Expression, Function, Node, Variable

Changes = dict[Variable, list[Node]]


def fields_set(changes: list[Node]) -> list[str]:
    """The fields of a struct that a loop assigns, if that is all it does to it."""
    names = []
    for change in changes:
        target = change.target if isinstance(change, model.Assign) else None
        if not isinstance(target, model.Member) or not isinstance(target.base, model.Name):
            return []
        if target.base.variable.type.is_union or target.base.variable.type.element:
            return []
        names.append(target.name)
    return list(dict.fromkeys(names))


def root(target: Expression) -> tuple[Expression, bool]:
    """What a write changes a part of, and whether only a part. A pointer field ends the search."""
    is_indirect = False
    while isinstance(target, model.Member | model.Index | model.Unary | model.Cast):
        if is_indirect and isinstance(target, model.Member) and target.type.kind == "pointer":
            break
        inner = target.base if isinstance(target, model.Member | model.Index) else target.operand
        record = inner.variable.type.record if isinstance(inner, model.Name) else None
        if isinstance(target, model.Index) and record and record.is_view:
            break
        is_indirect |= not isinstance(target, model.Cast)
        target = inner
    return target, is_indirect


@remembered
def _changes_its_object(method: Function) -> bool:
    for effect in method.definition.effects:
        target = getattr(effect, "target", None) or getattr(effect, "receiver", None)
        if target and isinstance(root(target)[0], model.This):
            return True
    return False


def swaps(regular: list[Node]) -> Iterator[tuple[Variable, ...]]:
    """`swap(a, b)`, and `t = a; a = b; b = t`."""
    sources: dict[Variable, Variable] = {}
    for node in regular:
        if isinstance(node, model.Call) and _is_swap(node):
            names = [each.variable for each in node.arguments if isinstance(each, model.Name)]
            yield from [tuple(names)] * (len(names) == 2)
            continue
        target: Node | None = node
        value = node.initializer if isinstance(node, Variable) else None
        if isinstance(node, model.Assign) and not node.operator:
            target, value = getattr(node.target, "variable", None), node.value
        if isinstance(target, Variable) and isinstance(value, model.Name):
            sources[target] = value.variable
            other = sources.get(value.variable)
            if other and other is not target and sources.get(other) is target:
                yield target, other


def is_negation(node: Expression, variable: Variable) -> bool:
    is_not = isinstance(node, model.Unary) and node.operator == "!"
    return is_not and getattr(model.operands_of(node)[0], "variable", None) is variable


def _is_swap(call: model.Call) -> bool:
    return (
        isinstance(call.callee, model.FunctionName)
        and call.callee.name.rpartition("::")[2] == "swap"
    )


def targets(effect: Node) -> Iterator[Expression]:
    if isinstance(effect, model.Assign):
        yield effect.target
    elif isinstance(effect, model.Unary):
        yield effect.operand
    elif isinstance(effect, model.Assembly):
        yield from effect.outputs
    elif isinstance(effect, model.Call) and isinstance(effect.callee, model.FunctionName):
        if _is_swap(effect):
            yield from effect.arguments
            return
        for function in effect.callee.candidates:
            definition = function.definition
            for parameter, argument in zip(definition.parameters, effect.arguments, strict=False):
                if parameter.type.is_reference and not parameter.type.is_const:
                    yield argument
            if effect.receiver and _changes_its_object(function):
                yield effect.receiver


def on_every_trip(loop: model.Loop) -> list[Node]:
    """The declarations, assignments and calls that no condition holds back, in order."""
    found: list[Node] = []
    pending: list[Node | None] = [loop.step, loop.body, loop.condition]
    while pending:
        node = pending.pop()
        if isinstance(node, Variable | model.Assign | model.Call):
            found.append(node)
        if isinstance(node, model.Block) and not node.is_breakable:
            pending += reversed(node.statements)
        elif isinstance(node, Variable):
            pending.append(node.initializer)
        elif isinstance(node, model.If | model.Choice):
            pending.append(node.condition)
        elif isinstance(node, model.Name | model.Number):
            continue
        elif isinstance(node, Expression) and getattr(node, "operator", "") not in ("&&", "||"):
            pending += model.operands_of(node)
    return found


def parts(node: Expression) -> Iterator[Expression]:
    yield node
    for part in model.operands_of(node):
        yield from parts(part)


def is_fixed(node: Expression, changes: Changes) -> bool:
    return not any(
        isinstance(part, model.Name) and part.variable in changes for part in parts(node)
    )
