"""Which function a call means, where clang could not tell, and what its template is given."""

from collections.abc import Sequence

from nfc_tools.lint.analysis.events import Value
from nfc_tools.lint.analysis.terms import Term
from nfc_tools.source.model import (
    Function,
    FunctionName,
    Type,
    Variable,
)


def target_of(callee: Term, given: list[Type]) -> Function | None:
    """The overload that suits arguments of the `given` types best."""
    if isinstance(callee.label, Function):
        return callee.label
    if not isinstance(callee.label, FunctionName):
        return None
    fitting = [each for each in callee.label.candidates if _takes(each, len(given))]
    if len(fitting) > 1:
        fitting = [each for each in fitting if each.definition.body] or fitting
        # Specialisations of a class share their methods' names, and any of them may be meant.
        if len(fitting) > 1 and callee.label.is_by_name:
            return None
        wanted = len(callee.args)
        fitting.sort(key=lambda each: abs(len(each.definition.template_values) - wanted))
        fitting.sort(key=lambda each: mismatches(each, given))
    return fitting[0] if fitting else None


def gives_place(function: Function) -> bool:
    """Whether a call can be assigned to. Its run then returns an address."""
    return function.result.is_reference and not function.result.is_const


def deduced(parameters: list[Variable], given: Sequence[Value]) -> dict[str, Type]:
    """What pointer arguments show of a template's type parameters."""
    bound = {}
    for parameter, value in zip(parameters, given, strict=False):
        open_type, actual = parameter.type.element, value.type.element
        is_open = open_type and open_type.kind == "unknown" and open_type.name.isidentifier()
        if open_type and is_open and actual and actual.name and not actual.element:
            # An index type is the caller's choice, so only its size is taken.
            sized = Type("unknown", open_type.name, actual.size, actual.alignment)
            bound[open_type.name] = sized if actual.kind in ("int", "bool") else actual
    return bound


def only_fitting(functions: Sequence[Function], count: int) -> Function | None:
    """Of a method and its `const` twin, the one that can be assigned to."""
    fitting = [each for each in functions if _takes(each, count)]
    if len(fitting) == 2 and gives_place(fitting[0]) != gives_place(fitting[1]):
        return max(fitting, key=gives_place)
    return fitting[0] if len(fitting) == 1 else None


def mismatches(function: Function, given: list[Type]) -> int:
    count = 0
    for parameter, actual in zip(function.definition.parameters, given, strict=False):
        wanted = parameter.type
        while wanted.element and actual.element:
            wanted, actual = wanted.element, actual.element
        if "unknown" not in (wanted.kind, actual.kind):
            count += 2 * (wanted.kind != actual.kind) + (wanted.name != actual.name)
    return count


def is_pack(parameter: Variable) -> bool:
    return parameter.type.name.endswith("...")


def _takes(function: Function, count: int) -> bool:
    parameters = function.definition.parameters
    if count == len(parameters):
        return True
    required = sum(parameter.initializer is None for parameter in parameters)
    is_variadic = bool(parameters) and is_pack(parameters[-1])
    return required - is_variadic <= count and (count <= len(parameters) or is_variadic)
