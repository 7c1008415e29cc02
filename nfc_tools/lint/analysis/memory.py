"""Addresses, loads and stores in a symbolic run."""

import re
from collections import Counter
from functools import reduce

from msgspec.structs import replace

from nfc_tools.lint.analysis.algebra import (
    apply,
    base_of,
    field,
    is_unset,
    pointer,
    select,
    settled,
    with_field,
)
from nfc_tools.lint.analysis.events import (
    Access,
    Mode,
    Subscript,
    Value,
    region_of,
    space_of,
)
from nfc_tools.lint.analysis.layout import (
    SCALARS,
    Array,
    is_pointer,
    length_of,
    size_of,
)
from nfc_tools.lint.analysis.shapes import is_allocated
from nfc_tools.lint.analysis.state import Argument, Cell, Place, Slot
from nfc_tools.lint.analysis.terms import (
    DATA,
    RUNTIME,
    UNSURE,
    ZERO,
    Term,
    constant,
    exact_quotient,
    fresh,
    make,
    multiply,
    walk,
)
from nfc_tools.lint.analysis.trace import Trace
from nfc_tools.lint.analysis.variables import Variables
from nfc_tools.source import model
from nfc_tools.source.model import UNKNOWN, Expression, Node, Type, Variable, pointer_to

# Keeps apart the array members of neighbouring structs whose size is not known.
_STRUCT_SPACING = 4096


class Memory(Variables):
    def __init__(self, trace: Trace) -> None:
        super().__init__(trace)
        self._stores: Counter[Term] = Counter()
        self._last_stored: dict[Term, Term] = {}
        self._this = Variable(trace.function.origin, "this", UNKNOWN, "parameter")
        # The types of pointers that are kept in fields, which a class template does not give.
        self._held: dict[Term, Type] = {}
        # The axes of the block that the code looks at.
        self.axes_used: set[str] = set()

    def place(self, node: Expression) -> Place:
        if isinstance(node, model.Name):
            variable = node.variable
            if variable not in self.values and variable not in self.places:
                self.declare_outer(variable)
            return self.places.get(variable) or Slot(variable, (), self.values[variable].type)
        if isinstance(node, model.Index):
            return self._element(node)
        if isinstance(node, model.Member):
            return self._member(node)
        if isinstance(node, model.Unary) and node.operator == "*":
            if isinstance(node.operand, model.This):
                return self.place(node.operand)
            return self.pointee(self.evaluate(node.operand))
        if isinstance(node, model.This):
            return self.receiver or Slot(self._this, (), UNKNOWN)
        if isinstance(node, model.Cast) and node.type.is_reference:
            inner = self.place(node.operand)
            if isinstance(inner, Cell):
                address = self.convert(
                    self.address_of(inner), pointer_to(self.resolved(node.type)), node, "cast"
                )
                return self.pointee(address)
            return inner
        if isinstance(node, model.Call):
            return self.call(node)
        return self.evaluate(node)

    def axes_named(self) -> list[str]:
        """The axes that the running function may take from a copy of `threadIdx`."""
        return re.findall(r"\.([yz])\b", self.trace.file.text(self.context.function))

    def load(self, place: Place, node: Node) -> Value:
        if isinstance(place, Value):
            return place
        if isinstance(place, Slot):
            value = self.values.get(place.variable) or self.unknown(place.variable)
            if value.term.op == "select":
                value = replace(value, term=settled(value.term, self.context.guards))
            if not place.path:
                return value
            term, element = reduce(field, place.path, value.term), place.type.element
            is_open = element and not element.size
            return Value(term, self._held.get(term, place.type) if is_open else place.type)
        if place.type.kind == "array":
            return Value(self._array_address(place), place.type)
        if not self.trace.on_device and (known := self.values.get(_key_of(place))):
            return Value(known.term, place.type)
        base, offset = place.address.args
        region = region_of(base)
        if region.op == "local":
            contents = self.values.get(region)
            whole = contents.term if contents else ZERO
            term = _listed(whole, place) or make("element", whole, offset, flags=DATA | self.unsure)
        else:
            # Other threads write shared memory, so it may differ on every trip of a loop.
            is_changing = region.op in ("shared", "dynamic") or place.type.is_volatile
            trips = [loop.counter for loop in self.context.loops[-1:] if is_changing]
            label = (self._stores[region], place.field)
            term = make("load", place.address, *trips, label=label, flags=DATA | RUNTIME)
            if region in self._last_stored:
                self.trace.stored[term] = self._last_stored[region]
        self.access(place, "read", term, node)
        return Value(term, place.type)

    def store(self, place: Place, value: Value, node: Node) -> None:
        if isinstance(place, Cell):
            if value.type.element:
                self.escape(value.term)
            region = region_of(place.address.args[0])
            self.note_stored(place, value.term)
            if not self.trace.on_device:
                self.values.pop(_key_of(place), None)
            if region.op == "local":
                self.values[region] = Value(value.term, UNKNOWN)
            self.access(place, "write", value.term, node)
        elif isinstance(place, Slot):
            if place.path:
                if value.type.element and value.type.element.size:
                    self._held[value.term] = pointer_to(value.type.element)
                old = self.values.get(place.variable) or self.unknown(place.variable)
                value = Value(_updated(old.term, place.path, value.term), old.type)
            self.values[place.variable] = value
        else:
            # Such as a reference to one of two places.
            self.escape(*(each.args[0] for each in walk(place.term) if each.op == "load"))

    def note_stored(self, cell: Cell, value: Term) -> None:
        region = region_of(cell.address.args[0])
        self._stores[region] += 1
        self._last_stored[region] = value

    def access(self, cell: Cell, mode: Mode, value: Term, node: Node) -> Access:
        base, offset = cell.address.args
        space = space_of(base)
        if base.op not in ("symbol", "shared", "dynamic", "local", "member"):
            self.escape(base)
        event = Access(
            node, self.context, mode, space, base, offset, cell.size, cell.type, cell.field, value
        )
        self.record(event, in_flow=space != "local")
        return event

    def overwrite(self, place: Place, *sources: Term) -> None:
        """Something that the analysis cannot see into may have written `place`."""
        term = fresh("result", *sources, flags=RUNTIME | self.unsure)
        if isinstance(place, Slot):
            self.store(place, Value(term, place.type), place.variable)
        elif isinstance(place, Cell):
            self.escape(place.address)
            if not self.trace.on_device and is_allocated(term):
                self.values[_key_of(place)] = Value(term, place.type)
            if (region := region_of(place.address.args[0])).op == "local":
                self.values[region] = Value(term, UNKNOWN)

    def escape(self, *terms: Term) -> None:
        """The arrays that these point into may be written in ways that are not seen."""
        if self.trace.on_device:
            found = walk(*terms, stop=("load", "sum"))
            self.trace.escaped.update(each for each in found if each.op in ("shared", "dynamic"))

    def pointee(self, address: Value) -> Place:
        kind = address.type.element or UNKNOWN
        base = base_of(address.term)
        if base.op == "reference":
            assert isinstance(base.label, tuple)
            variable, path = base.label
            is_whole = base is address.term and (
                bool(path) or kind.size == self.resolved(variable.type).size
            )
            old = self.values.get(variable)
            if not is_whole and old and "[]" not in path and is_unset(old.term):
                # Such a pointer runs on into the other fields.
                self.values[variable] = Value(make("result", old.term), old.type)
            return Slot(variable, path if is_whole else (*path, "[]"), kind)
        if base.op == "scalar":
            whole, size = base.args
            return Cell(pointer(whole, address.term.args[1]), kind, size, str(base.label))
        return Cell(pointer(address.term, ZERO), kind, size_of(kind))

    def address_of(self, place: Place) -> Value:
        if isinstance(place, Cell) and place.field and place.type.kind in SCALARS:
            base, offset = place.address.args
            term = pointer(make("scalar", base, place.size, label=place.field), offset)
        elif isinstance(place, Cell):
            term = self._array_address(place)
        elif isinstance(place, Slot):
            term = make("reference", label=(place.variable, place.path))
        else:
            term = make("address", place.term)
        return Value(term, pointer_to(place.type))

    def advanced(self, address: Value, count: Value) -> Value:
        """`address + count`."""
        element = address.type.element or UNKNOWN
        term = pointer(address.term, multiply(count.term, size_of(element)))
        for product in count.products:
            product.offsets = term.args[0]
        if count.narrowing:
            count.narrowing.offsets = term.args[0]
        return Value(term, address.type if address.type.kind == "pointer" else pointer_to(element))

    def _element(self, node: model.Index) -> Place:
        owner = self.place(node.base)
        index = self.evaluate(node.index)
        if owner.type.record and owner.type.record.is_view:
            given = [Argument(node.index, index, index)]
            if element := self.run_method(node, owner, "operator[]", given):
                return element
        if isinstance(owner, Cell) and owner.type.kind in ("unknown", "record"):
            if not owner.field or space_of(owner.address.args[0]) != "shared":
                return Cell(owner.address, UNKNOWN, owner.size, f"{owner.field}[]")
            owner = Cell(owner.address, Type("array", element=UNKNOWN), owner.size, owner.field)
        address = self.load(owner, node.base)
        if isinstance(owner, Slot) and address.term.op != "pointer":
            # A foreign vector takes the type of the number that it is made from.
            if address.type.kind == "float":
                return Slot(owner.variable, (*owner.path, "[]"), UNKNOWN)
            # An array inside a local struct, or a class with `operator[]`.
            is_inside = address.type.kind in ("array", "record") or (
                address.type.kind == "unknown" and owner.variable.storage == "local"
            )
            if is_inside and (owner.variable.storage == "local" or address.type.kind == "record"):
                return Slot(owner.variable, (*owner.path, "[]"), address.type.element or UNKNOWN)
        kind = address.type
        if (
            isinstance(owner, Cell)
            and kind.kind == "array"
            and (kind.length or isinstance(kind, Array))
        ):
            base = address.term.args[0]
            is_outermost = isinstance(node.base, model.Name)
            self.record(
                Subscript(node, self.context, base, index.term, length_of(kind), is_outermost)
            )
        return self.pointee(self.advanced(address, index))

    def _member(self, node: model.Member) -> Place:
        owner, kind = self.place(node.base), self.resolved(node.type)
        is_foreign = isinstance(owner, Slot) and owner.variable.storage == "foreign"
        if isinstance(owner, Slot) and is_foreign and owner.variable.name in self.builtins:
            if owner.variable.name in ("threadIdx", "blockDim"):
                self.axes_used.add(node.name)
            return Value(field(self.builtins[owner.variable.name], node.name), kind)
        if owner.type.element or not isinstance(owner, Cell):
            value = self.load(owner, node.base)
            if is_pointer(value):
                owner = self.pointee(value)
        if kind.kind == "unknown" and owner.type.record:
            kind = self.resolved(owner.type.record.fields.get(node.name, kind))
        elif kind.kind == "unknown" and owner.type.name == "dim3":
            kind = model.INT
        if isinstance(owner, Slot):
            return Slot(owner.variable, (*owner.path, node.name), kind)
        if isinstance(owner, Value):
            return Value(field(owner.term, node.name), kind)
        name = owner.field if owner.type.is_union else f"{owner.field}.{node.name}"
        return Cell(owner.address, kind, owner.size, name)

    def _array_address(self, cell: Cell) -> Term:
        if not cell.field:
            return cell.address
        base, offset = cell.address.args
        if cell.size.value is None and space_of(base) == "shared":
            offset = multiply(offset, constant(_STRUCT_SPACING))
        return pointer(make("member", base, label=cell.field), offset)


def _key_of(cell: Cell) -> Term:
    """Under which the host remembers an allocation that it makes through its caller's pointer."""
    return make("cell", cell.address, label=cell.field)


def _listed(contents: Term, cell: Cell) -> Term | None:
    """An element of a table of two pointers, which is how double buffers are often kept."""
    if contents.op != "list" or len(contents.args) != 2 or cell.type.kind != "pointer":
        return None
    index = exact_quotient(cell.address.args[1], cell.size)
    chosen = index and select(apply("==", index, ZERO), *contents.args)
    return chosen if chosen and chosen.op != "select" else None


def _updated(record: Term, path: tuple[str, ...], value: Term) -> Term:
    if not path:
        return value
    if path[0] == "[]":
        value = make("element", value, flags=DATA | UNSURE)
        # Which fields that sets is not known.
        return with_field(make("result", record) if is_unset(record) else record, "[]", value)
    return with_field(record, path[0], _updated(field(record, path[0]), path[1:], value))
