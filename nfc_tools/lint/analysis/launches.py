"""Kernel launches in a symbolic run, by chevrons or through the runtime's functions."""

from collections import Counter
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from nfc_tools.lint.analysis.algebra import base_of, conjuncts, field, negate, substitute
from nfc_tools.lint.analysis.calls import template_values
from nfc_tools.lint.analysis.events import Dim3, KernelLaunch, Value
from nfc_tools.lint.analysis.objects import Objects
from nfc_tools.lint.analysis.overloads import mismatches, target_of
from nfc_tools.lint.analysis.state import Slot
from nfc_tools.lint.analysis.terms import ZERO, Term, make
from nfc_tools.lint.analysis.trace import Trace
from nfc_tools.source import model
from nfc_tools.source.model import UNKNOWN, Function, FunctionName, Node, Span, Type

_DIM3 = Type("record", "dim3")
# Nested dispatch macros copy one launch hundreds of times.
_MAX_COPIES = 8
_MAX_CHOICES = 2
_CONFIGURATION = ("gridDim", "blockDim", "dynamicSmemBytes", "stream")


class Launches(Objects):
    def __init__(self, trace: Trace) -> None:
        super().__init__(trace)
        self._copies: Counter[Span] = Counter()

    def launch(self, node: model.Launch) -> Value:
        if self._is_wanted(node):
            callee = self.evaluate(node.kernel).term
            configuration = [self.evaluate(each) for each in node.configuration]
            arguments = self.arguments(self.places_of(node.arguments), None)
            given = [(each.node, each.value) for each in arguments]
            self._record_launch(node, callee, configuration, list(given))
        return Value(ZERO, UNKNOWN)

    def launch_by_call(self, node: model.Call, name: str, values: list[Value]) -> None:
        if name == "cudaLaunchKernelEx" and len(values) >= 2:
            settings = self._pointed_at(values[0].term, node)
            configuration = [Value(field(settings.term, each), UNKNOWN) for each in _CONFIGURATION]
            if configuration[3].term is field(ZERO, "stream"):
                configuration[3] = Value(ZERO, UNKNOWN)
            callee, arguments = values[1].term, values[2:]
        elif name in ("cudaLaunchKernel", "cudaLaunchCooperativeKernel") and len(values) >= 4:
            callee, configuration = values[0].term, [*values[1:3], *values[4:]]
            table = self.values.get(base_of(values[3].term))
            addresses = table.term.args if table and table.term.op == "list" else ()
            arguments = [self._pointed_at(each, node) for each in addresses]
        else:
            return
        if self._is_wanted(node):
            self._record_launch(node, callee, configuration, [(node, each) for each in arguments])

    def _pointed_at(self, address: Term, node: Node) -> Value:
        if address.op == "reference":
            assert isinstance(address.label, tuple)
            variable, path = address.label
            return self.load(Slot(variable, path, UNKNOWN), node)
        return Value(make("field", address, label="*"), UNKNOWN)

    def _is_wanted(self, node: Node) -> bool:
        place = node.origin.span()
        self._copies[place] += 1
        return self._copies[place] <= _MAX_COPIES

    def _record_launch(
        self, node: Node, callee: Term, configuration: list[Value], given: list[tuple[Node, Value]]
    ) -> None:
        context = self.context
        for chosen, conditions in self._choices(callee)[:_MAX_CHOICES]:
            self.set_guards(context.guards + conditions)
            self._record_kernel(node, chosen, configuration, given)
        self.context = context

    def _record_kernel(
        self, node: Node, callee: Term, configuration: list[Value], given: list[tuple[Node, Value]]
    ) -> None:
        arguments = [value for _, value in given]
        kernel = self._kernel(callee, [value.type for value in arguments])
        parameters = kernel.definition.parameters if kernel else []
        for index, (parameter, (written, value)) in enumerate(zip(parameters, given, strict=False)):
            converted = self.convert(value, parameter.type, written, "argument")
            is_widened = value.type.kind == "int" and value.type.size < converted.type.size
            arguments[index] = replace(converted, is_widened=True) if is_widened else converted
        if len(configuration) < 2:
            return
        grid, block = (self._extents(node, value) for value in configuration[:2])
        name = callee.label.name if isinstance(callee.label, FunctionName) else ""
        values = template_values(callee) if name else []
        launch = KernelLaunch(
            node, self.context, kernel, name, values, configuration, grid, block, arguments
        )
        for each in _by_block_size(launch):
            self.record(each)

    def _kernel(self, callee: Term, given: list[Type]) -> Function | None:
        """None where it is not known which of several kernels of one name is meant."""
        kernel = target_of(callee, given)
        twins = self.trace.runs.kernels_named.get(kernel.name, {}).values() if kernel else ()
        rivals = [each for each in twins if len(each.definition.parameters) == len(given)]
        if len(rivals) < 2:
            return kernel
        if any(each.element and each.element.kind == "unknown" for each in given):
            return None
        scores = sorted(
            (mismatches(each, given), each.is_template, at) for at, each in enumerate(rivals)
        )
        return None if scores[0][:2] == scores[1][:2] else rivals[scores[0][2]]

    def _choices(self, callee: Term) -> list[tuple[Term, tuple[Term, ...]]]:
        """The kernels that a pointer may name on this path, and the conditions for each."""
        found = []
        known = set(self.context.guards)
        passed: tuple[Term, ...] = ()
        while callee.op == "select":
            condition, then, callee = callee.args
            parts = (condition, *conjuncts(condition))
            if not any(known.issuperset(conjuncts(negate(part))) for part in parts):
                found += [(self._choices(then)[0][0], passed + conjuncts(condition))]
                if known.issuperset(conjuncts(condition)):
                    return found
                passed += conjuncts(negate(condition))
        return found if found and callee.op != "function" else [*found, (callee, passed)]

    def _extents(self, node: Node, value: Value) -> Dim3:
        term = self.convert(value, _DIM3, node).term
        return field(term, "x"), field(term, "y"), field(term, "z")


def _by_block_size(launch: KernelLaunch) -> list[KernelLaunch]:
    """A block size that is chosen from a few numbers gives a launch for each."""
    choice = launch.block[0]
    if choice.value is not None or not choice.flags or not _is_menu(choice):
        return [launch]
    condition, then, otherwise = choice.args
    found = []
    for holds, size in ((condition, then), (negate(condition), otherwise)):
        put = partial(substitute, replacements={choice: size}, depends_on=choice.flags)
        guards = (*launch.context.guards, *conjuncts(holds))
        if not any(negate(each) in guards for each in conjuncts(holds)):
            found += _by_block_size(_rewritten(launch, put, guards))
    return found


def _is_menu(size: Term, depth: int = 3) -> bool:
    is_choice = size.op == "select" and depth > 0
    return bool(size.value) or (
        is_choice and all(_is_menu(arm, depth - 1) for arm in size.args[1:])
    )


def _rewritten(
    launch: KernelLaunch, put: Callable[[Term], Term], guards: tuple[Term, ...]
) -> KernelLaunch:
    def values(given: list[Value]) -> list[Value]:
        return [replace(each, term=put(each.term)) for each in given]

    def extents(given: Dim3) -> Dim3:
        return put(given[0]), put(given[1]), put(given[2])

    return replace(
        launch,
        context=replace(launch.context, guards=guards),
        configuration=values(launch.configuration),
        grid=extents(launch.grid),
        block=extents(launch.block),
        arguments=values(launch.arguments),
    )
