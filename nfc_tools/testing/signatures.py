"""The types of a compiled function's parameters, from its library's debug information."""

import io
from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct

Kind = Literal["void", "number", "enum", "pointer", "reference", "struct", "array", "opaque"]
_ENCODINGS = {2: "bool", 4: "float", 5: "int", 6: "int", 7: "uint", 8: "uint", 16: "uint"}
# Classes that are numbers to their users, with NumPy's names for them.
_NUMBER_CLASSES = {
    **dict.fromkeys(("__half", "__half_raw", "Half"), "float16"),
    **dict.fromkeys(("__nv_bfloat16", "__nv_bfloat16_raw", "BFloat16"), "bfloat16"),
    **dict.fromkeys(("__nv_fp8_e4m3", "Float8_e4m3fn"), "float8_e4m3fn"),
    **dict.fromkeys(("__nv_fp8_e5m2", "Float8_e5m2"), "float8_e5m2"),
}
_QUALIFIERS = ("typedef", "const_type", "volatile_type", "restrict_type")
_AGGREGATES = ("structure_type", "class_type", "union_type")
_DEEPEST_POINTER = 4


class CType(Struct):
    kind: Kind
    name: str
    size: int = 0
    # For a number or an enumeration, NumPy's name for it.
    dtype: str = ""
    is_const: bool = False
    # What a pointer points to, or an array holds.
    target: "CType | None" = None
    fields: "list[Field]" = []
    enumerators: dict[str, int] = {}
    # A float that the calling convention takes for one, unlike a class such as `__half`.
    is_builtin: bool = False
    # With a copy constructor or destructor of its own, it is passed by address.
    is_trivial: bool = True


class Field(Struct):
    name: str
    type: CType
    offset: int = 0


class Signature(Struct):
    result: CType
    parameters: list[Field]


class DebugInformation:
    def __init__(self, library: bytes) -> None:
        from elftools.elf.elffile import ELFFile

        self._dwarf: Any = ELFFile(io.BytesIO(library)).get_dwarf_info(
            relocate_dwarf_sections=False
        )
        self._unread = self._definitions()
        self._read: dict[int, Any] = {}

    def signature(self, address: int) -> Signature | None:
        while address not in self._read:
            entry = next(self._unread, None)
            if entry is None:
                return None
            self._read.setdefault(_value(entry, "low_pc"), entry)
        function = self._read[address]
        parameters = [
            Field(_parameter_name(each, number), _type(_inherited(each, "type"), 0))
            for number, each in enumerate(_parameters(function), 1)
        ]
        return Signature(_type(_inherited(function, "type"), 0), parameters)

    def _definitions(self) -> Iterator[Any]:
        # GCC puts each definition at the top level, and Clang within its namespace.
        scopes = [unit.get_top_DIE() for unit in self._dwarf.iter_CUs()]
        for scope in scopes:
            for entry in scope.iter_children():
                if _tag(entry) == "namespace":
                    scopes.append(entry)
                elif _tag(entry) == "subprogram" and "DW_AT_low_pc" in entry.attributes:
                    yield entry


def _tag(entry: Any) -> str:
    return str(entry.tag).removeprefix("DW_TAG_")


def _value(entry: Any, name: str, default: Any = None) -> Any:
    found = entry.attributes.get(f"DW_AT_{name}")
    return default if found is None else found.value


def _holder(entry: Any, name: str) -> Any:
    """The entry that has the attribute: a definition leaves much to its declaration."""
    while entry is not None and f"DW_AT_{name}" not in entry.attributes:
        links = [f"DW_AT_{link}" for link in ("abstract_origin", "specification")]
        link = next((each for each in links if each in entry.attributes), None)
        entry = entry.get_DIE_from_attribute(link) if link else None
    return entry


def _inherited(entry: Any, name: str) -> Any:
    holder = _holder(entry, name)
    return holder and holder.get_DIE_from_attribute(f"DW_AT_{name}")


def _name(entry: Any) -> str:
    holder = _holder(entry, "name")
    return str(_value(holder, "name").decode(errors="replace")) if holder else ""


def _parameter_name(entry: Any, number: int) -> str:
    """nvcc renames those of a kernel."""
    name = _name(entry)
    return name if name and not name.startswith("__cuda_") else f"#{number}"


def _parameters(function: Any) -> Iterator[Any]:
    for child in function.iter_children():
        if _tag(child) == "formal_parameter":
            yield child
        elif _tag(child) == "GNU_formal_parameter_pack":
            yield from _parameters(child)


def _type(entry: Any, depth: int) -> CType:
    if entry is None:
        return CType("void", "void")
    tag, name, size = _tag(entry), _name(entry), _value(entry, "byte_size", 0)
    if tag in _QUALIFIERS:
        inner = _type(_inherited(entry, "type"), depth)
        inner.is_const |= tag == "const_type"
        inner.name = inner.name or name
        return inner
    if tag in ("pointer_type", "reference_type", "rvalue_reference_type"):
        target = CType("opaque", "...")
        if depth < _DEEPEST_POINTER:
            target = _type(_inherited(entry, "type"), depth + 1)
        kind: Kind = "pointer" if tag == "pointer_type" else "reference"
        spelled = f"{'const ' * target.is_const}{target.name}{'*' if kind == 'pointer' else '&'}"
        return CType(kind, spelled, 8, target=target)
    if tag == "base_type" and size <= 8 and (family := _ENCODINGS.get(_value(entry, "encoding"))):
        dtype = family if family == "bool" else f"{family}{8 * size}"
        return CType("number", name, size, dtype, is_builtin=True)
    if tag == "enumeration_type":
        values = {_name(each): _value(each, "const_value") for each in entry.iter_children()}
        stored = _type(_inherited(entry, "type"), depth).dtype or f"int{8 * size}"
        return CType("enum", name, size, stored, enumerators=values)
    if tag == "array_type":
        return _array(entry, depth)
    if name in _NUMBER_CLASSES:
        return CType("number", name, size, _NUMBER_CLASSES[name])
    if name == "Tensor" and _name(entry.get_parent()) == "at":
        return CType("opaque", "at::Tensor", size)
    if tag in _AGGREGATES and not _value(entry, "declaration"):
        return _aggregate(entry, name, size, depth)
    return CType("opaque", name, size)


def _array(entry: Any, depth: int) -> CType:
    inner = _type(_inherited(entry, "type"), depth)
    for extent in reversed(list(entry.iter_children())):
        count = _value(extent, "count", _value(extent, "upper_bound", -1) + 1)
        inner = CType("array", f"{inner.name}[{count}]", count * inner.size, target=inner)
    return inner


def _aggregate(entry: Any, name: str, size: int, depth: int) -> CType:
    made = CType("struct", name, size)
    for child in entry.iter_children():
        offset = _value(child, "data_member_location", 0)
        if _tag(child) == "subprogram":
            made.is_trivial &= not _is_own_special_member(child, name)
        elif _tag(child) in ("member", "inheritance") and not _value(child, "declaration"):
            if _value(child, "bit_size") or not isinstance(offset, int):
                return CType("opaque", name, size)
            member = _type(_inherited(child, "type"), depth)
            made.is_trivial &= member.is_trivial
            # Base classes and anonymous members lend their fields.
            parts = [Field(_name(child), member)] if _name(child) else member.fields
            made.fields += [Field(each.name, each.type, offset + each.offset) for each in parts]
    return made


def _is_own_special_member(method: Any, owner: str) -> bool:
    if _value(method, "artificial") or _value(method, "defaulted") or _value(method, "deleted"):
        return False
    if _name(method) != owner.partition("<")[0]:
        return _name(method).startswith("~")
    kinds = [_inherited(each, "type") for each in _parameters(method)][1:]
    if len(kinds) != 1 or "reference" not in _tag(kinds[0]):
        return False
    copied = _inherited(kinds[0], "type")
    while _tag(copied) in _QUALIFIERS:
        copied = _inherited(copied, "type")
    return _name(copied) == owner
