"""Constructor calls and braced lists in a symbolic run."""

from msgspec.structs import replace

from nfc_tools.lint.analysis.calls import SHARED_MEMORY, Calls, dynamic_shared
from nfc_tools.lint.analysis.events import Value
from nfc_tools.lint.analysis.operations import dim3
from nfc_tools.lint.analysis.overloads import only_fitting
from nfc_tools.lint.analysis.state import Argument, Slot
from nfc_tools.lint.analysis.terms import RUNTIME, ZERO, fresh, make
from nfc_tools.source.model import INT, Construct, Function, Record, Type, Variable


class Objects(Calls):
    def construct(self, node: Construct) -> Value:
        # Where clang cannot check `Params{a, b}`, it gives the braces as one untyped argument.
        inner = node.arguments[0] if len(node.arguments) == 1 and node.type.record else None
        if isinstance(inner, Construct) and inner.type.name == "void":
            node = replace(inner, type=node.type)
        kind, places = self.resolved(node.type), self.places_of(node.arguments)
        if places and (collective := self.collective(kind, places[0][1])):
            return collective
        if not places and SHARED_MEMORY.search(kind.name):
            return dynamic_shared()
        record = kind.record
        is_copy = len(places) == 1 and (record is None or record is places[0][1].type.record)
        constructor = None
        if record and not is_copy and kind.name != "dim3":
            constructor = node.constructor or only_fitting(record.constructors, len(places))
        constructor = constructor if constructor and self.can_run(constructor, node) else None
        arguments = self.arguments(places, constructor)
        values = [each.value for each in arguments]
        if is_copy and not node.designators:
            # Passing an object of a foreign class by value copies it.
            is_foreign = kind.kind == values[0].type.kind == "unknown" and "_ptr" not in kind.name
            is_foreign = is_foreign or kind.kind == "pointer"
            return self.convert(values[0], kind, node, "argument" if is_foreign else "cast")
        if kind.name == "dim3":
            return Value(
                dim3(*(self.convert(each, INT, node, "cast").term for each in values)), kind
            )
        if record and (constructor or not record.constructors):
            return self._initialised(node, kind, record, constructor, arguments)
        if not values and not record:
            return Value(ZERO, kind)
        terms = [value.term for value in values]
        self.escape(*terms)
        if kind.kind == "array" or kind.name in ("", "void"):
            return Value(make("list", *terms, flags=RUNTIME), kind)
        return Value(fresh("result", *terms, flags=RUNTIME), kind)

    def _initialised(
        self,
        node: Construct,
        kind: Type,
        record: Record,
        constructor: Function | None,
        arguments: list[Argument],
    ) -> Value:
        made = Variable(node.origin, "", kind, "local")
        self.values[made] = Value(fresh("result", flags=RUNTIME), kind)
        whole = Slot(made, (), kind)
        fields = () if constructor else node.designators or record.fields
        given = dict(zip(fields, arguments, strict=False))
        outer, self.receiver = self.receiver, whole
        for name, default in record.defaults.items():
            if name not in given:
                self.store(Slot(made, (name,), kind), self.evaluate(default), node)
        self.receiver = outer
        for name, (written, place, value) in given.items():
            # With its braces left out, an inner array or struct takes several of the values.
            field = record.fields.get(name)
            if field and field.is_reference:
                value = self.address_of(place)
                field = value.type
            if field is None or (
                field.kind in ("array", "record") and value.type.kind != field.kind
            ):
                self.overwrite(whole, *(each.value.term for each in arguments))
                break
            self.store(Slot(made, (name,), field), self.convert(value, field, written), node)
        if constructor:
            self.run_in_place(node, self.naming(node, constructor), constructor, whole, arguments)
        return Value(self.values.pop(made).term, kind)
