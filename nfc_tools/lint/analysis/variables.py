"""Declarations in a symbolic run: the first value of a variable, or its place in memory."""

import re

from nfc_tools.lint.analysis.algebra import pointer
from nfc_tools.lint.analysis.events import (
    Declared,
    Value,
)
from nfc_tools.lint.analysis.layout import (
    SCALARS,
    Array,
    size_of,
    with_lengths,
)
from nfc_tools.lint.analysis.state import Cell, State
from nfc_tools.lint.analysis.terms import (
    RUNTIME,
    UNSURE,
    ZERO,
    Term,
    fresh,
    make,
)
from nfc_tools.lint.analysis.trace import Trace
from nfc_tools.source import model
from nfc_tools.source.model import UNKNOWN, Expression, Variable

_TYPE_PARAMETER = re.compile(r"[A-Z]|(?:acc|scalar)_t")


class Variables(State):
    def __init__(self, trace: Trace) -> None:
        super().__init__(trace)
        # `threadIdx` and its like, by name.
        self.builtins: dict[str, Term] = {}

    def unknown(self, variable: Variable) -> Value:
        if variable.storage == "foreign" and variable.name in self.builtins:
            return Value(self.builtins[variable.name], variable.type)
        if variable.storage == "template" or (
            variable.storage == "foreign" and variable.type.is_const
        ):
            # By name, as a template mostly hands its parameter to one of the same name.
            return Value(make("template", label=variable.name), variable.type)
        is_helper = self.trace.on_device and self.trace.function.side != "kernel"
        flags = RUNTIME | (UNSURE if is_helper and variable.type.kind != "pointer" else 0)
        return Value(make("symbol", label=variable, flags=flags), self.resolved(variable.type))

    def declare(self, variable: Variable) -> None:
        kind, initializer = self.resolved(variable.type), variable.initializer
        if variable.storage == "shared" or kind.kind == "array":
            self._allocate(variable)
            return
        if kind.is_reference and initializer:
            self.places[variable] = self.place(initializer)
            return
        if variable.storage != "local" and not kind.is_const:
            value = self.unknown(variable)
        elif self._is_bare_struct(variable):
            value = Value(make("undefined", label=variable, flags=RUNTIME), kind)
        elif initializer:
            value = self._initial_value(variable, initializer)
        elif not kind.is_const and (kind.kind in SCALARS or _TYPE_PARAMETER.fullmatch(kind.name)):
            value = Value(make("undefined", label=variable, flags=RUNTIME), kind)
        elif kind.record:
            value = self.construct(model.Construct(variable.origin, kind, ()))
        else:
            value = Value(fresh("result", flags=RUNTIME), kind)
        self.values[variable] = value
        self.record(Declared(variable, self.context, variable, value))

    def _is_bare_struct(self, variable: Variable) -> bool:
        """A struct of numbers that is declared with no initialiser."""
        kind, initializer = variable.type, variable.initializer
        if not self.trace.on_device or kind.is_union or not kind.record:
            return False
        if initializer and (not isinstance(initializer, model.Construct) or initializer.arguments):
            return False
        fields = kind.record.fields.values()
        is_plain = all(
            (each.element if each.kind == "array" and each.element else each).kind in SCALARS
            for each in fields
        )
        is_set = kind.record.constructors or kind.record.defaults or not kind.record.fields
        return is_plain and not is_set and self.trace.file.text(variable).endswith(variable.name)

    def _initial_value(self, variable: Variable, initializer: Expression) -> Value:
        was_folding = self.is_folding
        self.is_folding = was_folding or variable.is_constexpr
        value = self.convert(self.evaluate(initializer), self.resolved(variable.type), initializer)
        self.is_folding = was_folding
        if variable.is_constexpr and value.term.flags:
            return Value(make("template", label=value.term), value.type)
        return value

    def declare_outer(self, variable: Variable) -> None:
        """Gives a value to a variable that is declared outside the code that has been run."""
        self.values[variable] = self.unknown(variable)
        if variable.storage == "shared" or variable.type.kind == "array":
            self._allocate(variable)
        elif (
            variable.storage in ("global", "foreign")
            and variable.initializer
            and variable.is_constant
        ):
            with self.unrecorded():
                self.values[variable] = self._initial_value(variable, variable.initializer)
        elif variable.storage == "global" and self.trace.on_device and not variable.is_constant:
            self._allocate(variable)

    def _allocate(self, variable: Variable) -> None:
        kind = with_lengths(
            self.resolved(variable.type), [self.evaluate(each).term for each in variable.lengths]
        )
        is_open = kind.kind == "array" and not kind.length and not isinstance(kind, Array)
        if variable.storage == "shared":
            # Every `extern __shared__` array starts at the same address.
            base = make("dynamic") if is_open else make("shared", label=(variable, self.instance))
        elif variable.storage == "local":
            base = make("local", label=(variable, self.instance))
            contents = make("undefined", label=variable, flags=RUNTIME)
            if variable.initializer:
                contents = self.evaluate(variable.initializer).term
            self.values[base] = Value(contents, UNKNOWN)
        else:
            base = make("symbol", label=variable)
        cell = self.places[variable] = Cell(pointer(base, ZERO), kind, size_of(kind))
        size = None if is_open else cell.size
        self.record(Declared(variable, self.context, variable, Value(base, kind), base, size))
