"""Python values as the bytes of C++ arguments. One that does not fit its type is refused."""

import numbers
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nfc_tools.executor.messages import Argument, Reference
from nfc_tools.testing.buffers import Buffers
from nfc_tools.testing.convention import codes_of, leaves
from nfc_tools.testing.foreign import dtype_named, untensored
from nfc_tools.testing.signatures import CType


class Placed(NamedTuple):
    value: Any
    on_host: bool


class Pointer(int):
    """An address that a function returned, and that may be passed on to another."""


def host(value: Any) -> Placed:
    """Marks an array, or a list, as one for host code to read or write."""
    return Placed(value, True)


def device(value: Any) -> Placed:
    """Marks a list as one for kernels to read."""
    return Placed(value, False)


class Encoder:
    def __init__(self, *, is_kernel: bool, has_device: bool) -> None:
        self.buffers = Buffers()
        self._is_kernel = is_kernel
        self._has_device = has_device

    def argument(self, name: str, kind: CType, value: Any) -> Argument:
        if not kind.is_trivial and not self._is_kernel:
            kind = CType("reference", kind.name, 8, target=kind)
        content, references = bytearray(kind.size), list[Reference]()
        self._write(name, kind, value, content, 0, references)
        if kind.dtype and not kind.dtype.startswith(("float", "bfloat")) and not self._is_kernel:
            # A register holds a narrow integer extended.
            whole = int(np.frombuffer(content, dtype_named(kind.dtype))[0])
            content = bytearray((whole % 2**64).to_bytes(8, "little"))
        return Argument(bytes(content), codes_of(kind), references)

    def _write(
        self, name: str, kind: CType, value: Any, into: bytearray, at: int, found: list[Reference]
    ) -> None:
        value = untensored(value)
        if kind.kind in ("number", "enum"):
            into[at : at + kind.size] = _number(name, kind, value)
        elif kind.kind == "pointer" and (value is None or isinstance(value, Pointer)):
            into[at : at + 8] = (value or 0).to_bytes(8, "little")
        elif kind.kind in ("pointer", "reference"):
            found.append(Reference(at, self._pointee(name, kind, value), 0))
        elif kind.kind == "struct":
            for field, item in _field_values(name, kind, value):
                self._write(
                    f"{name}.{field.name}", field.type, item, into, at + field.offset, found
                )
        elif kind.kind == "array" and kind.target and isinstance(value, list | tuple | np.ndarray):
            if len(value) * kind.target.size > kind.size:
                raise _refusal(name, kind, f"{len(value)} items")
            for index, item in enumerate(value):
                place = at + index * kind.target.size
                self._write(f"{name}[{index}]", kind.target, item, into, place, found)
        else:
            raise _refusal(name, kind, _described(value))

    def _pointee(self, name: str, kind: CType, value: Any) -> int:
        target = kind.target
        assert target is not None
        value, on_host = value if isinstance(value, Placed) else (value, None)
        if isinstance(array := untensored(value), np.ndarray):
            if not _holds(target, array):
                raise _refusal(name, kind, _described(array))
            if not array.flags.c_contiguous:
                remedy = "np.ascontiguousarray of it, or a tensor's .contiguous()"
                raise TypeError(f"`{name}` is not C-contiguous; pass {remedy}")
            if on_host is None:
                on_host = kind.kind == "reference" or not self._has_device
            return self.buffers.add(name, array, on_host=on_host, is_written=not target.is_const)
        if kind.kind == "reference" or isinstance(value, Mapping):
            value = [value]
        elif isinstance(value, str | bytes) and target.name == "char":
            value = np.frombuffer(os.fsencode(value) + b"\0", dtype_named(target.dtype)).tolist()
        if not isinstance(value, list | tuple) or not target.size:
            raise _refusal(name, kind, _described(value))
        content, references = bytearray(len(value) * target.size), list[Reference]()
        for index, item in enumerate(value):
            self._write(f"{name}[{index}]", target, item, content, index * target.size, references)
        on_host = not self._is_kernel if on_host is None else on_host
        table = np.frombuffer(content, np.uint8).copy()
        return self.buffers.add(name, table, on_host=on_host, references=references)


def decode(kind: CType, content: bytes) -> Any:
    """A function's result as a Python value."""
    if kind.kind in ("number", "enum"):
        return np.frombuffer(content, dtype_named(kind.dtype), 1)[0].item()
    if kind.kind == "struct":
        return {field.name: decode(field.type, content[field.offset :]) for field in kind.fields}
    if kind.kind == "array" and kind.target:
        return [decode(kind.target, content[at:]) for at in range(0, kind.size, kind.target.size)]
    if kind.kind in ("pointer", "reference"):
        return Pointer(int.from_bytes(content[:8], "little")) or None
    return None


def _number(name: str, kind: CType, value: Any) -> bytes:
    dtype = dtype_named(kind.dtype)
    is_scalar = isinstance(value, np.generic | np.ndarray) and value.ndim == 0
    number = value.item() if is_scalar else value
    if isinstance(number, str):
        number = kind.enumerators.get(number)
    if dtype.kind in "iub":
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        fits = isinstance(number, numbers.Integral) and low <= int(number) <= high
    else:
        fits = isinstance(number, numbers.Real)
    if not fits:
        raise _refusal(name, kind, _described(value))
    return np.array(number, dtype).tobytes()


def _field_values(name: str, kind: CType, value: Any) -> list[tuple[Any, Any]]:
    names = [field.name for field in kind.fields]
    if isinstance(value, np.void) and value.dtype.names:
        value = [value[field] for field in value.dtype.names]
    if isinstance(value, tuple | list) and len(value) == len(names):
        return list(zip(kind.fields, value, strict=True))
    if isinstance(value, Mapping) and value.keys() <= set(names):
        given = [field for field in kind.fields if field.name in value]
        # The members of a union share an offset, and one of them is enough.
        if {field.offset for field in given} == {field.offset for field in kind.fields}:
            return [(field, value[field.name]) for field in given]
    raise TypeError(
        f"`{name}` is a {kind.name}, whose fields are ({', '.join(names)}); got {value!r}"
    )


def _holds(kind: CType, array: NDArray[Any]) -> bool:
    if array.dtype.hasobject or not array.dtype.isnative:
        return False
    if kind.kind == "void":
        return True
    scalars = list(leaves(kind))
    if not scalars or not all(leaf.dtype for _, leaf in scalars):
        return False
    if array.dtype.names:
        wanted = [(offset, dtype_named(leaf.dtype)) for offset, leaf in scalars]
        return array.dtype.itemsize == kind.size and _scalars_of(array.dtype, 0) == wanted
    if kind.name in ("char", "unsigned char", "byte") and array.dtype.itemsize == 1:
        return array.dtype.kind in "buS" or array.dtype == dtype_named(kind.dtype)
    return all(
        array.dtype.name == leaf.dtype
        or (leaf.kind == "enum" and array.dtype.kind in "iu" and array.dtype.itemsize == leaf.size)
        for _, leaf in scalars
    )


def _scalars_of(dtype: np.dtype[Any], offset: int) -> list[tuple[int, np.dtype[Any]]]:
    if dtype.fields:
        parts = [(field[0], field[1]) for field in dtype.fields.values()]
    elif dtype.subdtype:
        parts = [(dtype.base, at) for at in range(0, dtype.itemsize, dtype.base.itemsize)]
    else:
        return [(offset, dtype)]
    return [scalar for part, at in parts for scalar in _scalars_of(part, offset + at)]


def _described(value: Any) -> str:
    return f"an array of {value.dtype}" if isinstance(value, np.ndarray) else repr(value)[:60]


def _refusal(name: str, kind: CType, given: str) -> TypeError:
    return TypeError(f"`{name}` is {kind.name}, and cannot take {given}")
