"""Host memory is used where device memory is needed.

The rule finds a kernel that takes a reference, which is the address of the caller's variable; a
launch that passes the address of a host variable, a host array or memory from `malloc` or `new`; a
`cudaMemset` of a pointer's own address; and a copy whose direction contradicts its pointers.

Wrong:

```cuda
__global__ void count(int* total) { atomicAdd(total, 1); }
void launch() {
  int total = 0;
  count<<<1, 128>>>(&total);  // <- here
}
```

Right:

```cuda
__global__ void count(int* total) { atomicAdd(total, 1); }
void launch() {
  int* total;
  cudaMalloc(&total, sizeof(int));
  cudaMemset(total, 0, sizeof(int));
  count<<<1, 128>>>(total);
}
```
"""

import re
from collections.abc import Iterator

from nfc_tools.lint.analysis.algebra import base_of
from nfc_tools.lint.analysis.events import Invocation, KernelLaunch, Value
from nfc_tools.lint.analysis.shapes import DEVICE_ALLOCATORS, fields_of, is_allocated, name_of
from nfc_tools.lint.analysis.trace import Trace
from nfc_tools.lint.rule import Fault
from nfc_tools.source.model import UNKNOWN

# With the number of arguments, which tells a function from an allocator's method of the same name.
_HOST_ALLOCATORS = (("malloc", 1), ("calloc", 2), ("std::vector::data", 1))
_HOST_CONTAINERS = ("std::vector", "std::array", "thrust::host_vector")
_PINNING = ("cudaMallocHost", "cudaHostAlloc")
_ROLES = ("destination", "source")
# The sides of the destination and of the source, by the value of cudaMemcpyKind.
_SIDES = {1: ("device", "host"), 2: ("host", "device"), 3: ("device", "device")}


def check(trace: Trace) -> Iterator[Fault]:
    if trace.function.side == "kernel":
        yield from _references(trace)
    elif not trace.on_device and all(c.name != "cudaHostRegister" for c in trace.all(Invocation)):
        for launch in trace.all(KernelLaunch):
            for position, argument in enumerate(launch.arguments, start=1):
                if "host" in map(_side, (argument, *_pointers_in(trace, launch, argument))):
                    message = f"argument {position} of this launch points to host memory"
                    yield Fault(launch.node, message, "copy it to memory from `cudaMalloc`")
        yield from _copies(trace)


def _pointers_in(trace: Trace, launch: KernelLaunch, value: Value) -> list[Value]:
    """A kernel may leave alone some pointers of a large struct, but hardly one to a local array."""
    fields = [each for each in fields_of(value) if each.type.kind == "pointer"]
    runs = trace.started_by(launch) if fields else ()
    used = {access.base for run in runs for access in run.global_accesses}
    return [
        each for each in fields if each.term.op in ("pointer", "reference") or each.term in used
    ]


def _references(trace: Trace) -> Iterator[Fault]:
    # A reference to an object in device memory is passed as `*pointer`.
    arguments = trace.file.text(trace.launch.node).rpartition(">>>")[2] if trace.launch else ""
    for parameter in trace.function.definition.parameters:
        if parameter.type.is_reference and not re.search(r"[(,]\s*\*", arguments):
            message = f"`{parameter.name}` is a reference, so the kernel gets a host address"
            yield Fault(parameter, message, "take it by value, or as a device pointer")


def _copies(trace: Trace) -> Iterator[Fault]:
    launched = {value.term for launch in trace.all(KernelLaunch) for value in launch.arguments}
    # Where `cudaMalloc` puts the pointer that it makes.
    allocations = (each for each in trace.all(Invocation) if each.name in DEVICE_ALLOCATORS)
    results = {
        value.term
        for call in allocations
        for value in call.arguments[:1]
        if value.term.op == "symbol"
    }
    for call in trace.all(Invocation):
        if call.name in ("cudaMemset", "cudaMemsetAsync"):
            sides: tuple[str, ...] = ("device",)
        elif call.name in ("cudaMemcpy", "cudaMemcpyAsync") and len(call.arguments) > 3:
            sides = _SIDES.get(call.arguments[3].term.value or 0, ())
        else:
            continue
        for role, wanted, value in zip(_ROLES, sides, call.arguments, strict=False):
            is_given_to_kernel = value.term.op in ("symbol", "field") and value.term in launched
            side = _side(value) or ("device" if is_given_to_kernel else wanted)
            if value.term in results or (len(sides) > 1 and _is_pinned(value)):
                side = "host"
            if side != wanted:
                message = f"the {role} is {side} memory, but `{call.name}` needs {wanted} memory"
                yield Fault(call.node, message, "check the direction, and any `&` on a pointer")


def _is_pinned(value: Value) -> bool:
    """A kernel can reach such memory, but to a copy it is on the host."""
    return is_allocated(base_of(value.term), by=_PINNING)


def _side(value: Value) -> str:
    """Where a pointer points, if that is known."""
    base = base_of(value.term)
    if base.op == "local" or (
        base.op == "call" and (base.label, len(base.args)) in _HOST_ALLOCATORS
    ):
        return "host"
    if base.op == "call" and base.label in ("data", "data_ptr") and base.args:
        return "host" if name_of(base.args[0]) in ("sizes", "strides", "cpu") else ""
    # A class may have an `operator new` that gives managed memory.
    if base.op == "call" and base.label == "new":
        return "host" if value.type.element and not value.type.element.record else ""
    if base.op == "reference":
        assert isinstance(base.label, tuple)
        variable, path = base.label
        is_own = variable.storage != "global" and not variable.type.is_reference
        if path:
            is_element = path == ("[]",) and variable.type.name in _HOST_CONTAINERS
            # Even in managed memory, a member's own address is hardly ever the array that is meant.
            is_of_pointer = "[]" not in path and (value.type.element or UNKNOWN).kind == "pointer"
            is_member = is_own and "[]" not in path and variable.type.kind == "record"
            return "host" if is_element or is_member or is_of_pointer else ""
        return "host" if is_own and variable.type.kind != "unknown" else ""
    return "device" if is_allocated(base) else ""
