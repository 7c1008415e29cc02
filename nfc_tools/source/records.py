"""The members of a class, read from libclang as they are asked for."""

from collections import defaultdict
from functools import cached_property

from nfc_tools.source.lowering import Lowering
from nfc_tools.source.model import Expression, Function, Record, Type, Variable
from nfc_tools.source.native import Cursor, Kind, children_of, clang, load_tree


class NativeRecord:
    def __init__(self, lowering: Lowering, cursor: Cursor) -> None:
        self._lowering = lowering
        self._cursor = cursor

    @cached_property
    def fields(self) -> dict[str, Type]:
        return {each.spelling: self._lowering.types.of(each) for each in self._children[Kind.FIELD]}

    @cached_property
    def defaults(self) -> dict[str, Expression]:
        found = {}
        for field in self._children[Kind.FIELD]:
            # An array's length and a bit-field's width are expressions too.
            if self.fields[field.spelling].kind in ("int", "bool", "float", "pointer"):
                written = self._lowering.operands(load_tree(field))
                if written and not clang.Cursor_isBitField(field):
                    found[field.spelling] = written[-1]
        return found

    @cached_property
    def members(self) -> tuple[str, ...]:
        return (*self.fields, *self._methods)

    @cached_property
    def constructors(self) -> tuple[Function, ...]:
        return tuple(map(self._lowering.function, self._children[Kind.CONSTRUCTOR]))

    @cached_property
    def is_view(self) -> bool:
        kinds = (each.kind for each in self.fields.values())
        return "operator[]" in self._methods and "pointer" in kinds

    @cached_property
    def bases(self) -> tuple[Record, ...]:
        """Without instances of templates, which may derive from each other without end."""
        kinds = map(self._lowering.types.of, self._children[Kind.BASE])
        return tuple(each.record for each in kinds if each.record and "<" not in each.name)

    @cached_property
    def is_aligned(self) -> bool:
        return bool(self._children[Kind.ALIGNED])

    @cached_property
    def template_parameters(self) -> tuple[Variable | str, ...]:
        if self._written.kind != Kind.CLASS_TEMPLATE:
            return ()
        kinds = (Kind.TEMPLATE_TYPE, Kind.TEMPLATE_VALUE)
        parameters = (each for each in children_of(self._written) if each.kind in kinds)
        return tuple(self._lowering.variable(each) or each.spelling for each in parameters)

    def methods(self, name: str) -> tuple[Function, ...]:
        return tuple(map(self._lowering.function, self._methods.get(name, ())))

    @cached_property
    def _methods(self) -> dict[str, list[Cursor]]:
        by_name = defaultdict(list)
        for cursor in self._children[Kind.METHOD]:
            by_name[cursor.spelling].append(cursor)
        return by_name

    @cached_property
    def _written(self) -> Cursor:
        """libclang shows no members of an implicit instance, so its template's serve."""
        template: Cursor = clang.getSpecializedCursorTemplate(self._cursor)
        return template if template.declaration and not children_of(self._cursor) else self._cursor

    @cached_property
    def _children(self) -> dict[int, list[Cursor]]:
        by_kind = defaultdict(list)
        for child in children_of(self._written):
            is_template = child.kind == Kind.FUNCTION_TEMPLATE
            by_kind[clang.getTemplateCursorKind(child) if is_template else child.kind].append(child)
        return by_kind
