"""Calls. Every parameter and result is passed as the address of the caller's copy."""

from nfc_tools.executor.device import access, events, scheduler, windows
from nfc_tools.executor.device.state import Thread
from nfc_tools.executor.instructions.table import Operation, instruction
from nfc_tools.executor.translate.context import CALLER_SITE, Context
from nfc_tools.executor.translate.frame import Slot
from nfc_tools.executor.translate.ir import THREAD, THREAD_X, Unsupported, integer
from nfc_tools.executor.translate.unit import function_address, index_in
from nfc_tools.toolchain.demangle import kernel_name

# The device's own library, which Python carries out.
SERVICES = ("vprintf", "__assertfail", "malloc", "free")


def signature(pointers: int) -> str:
    slots = (f"ptr %p{index}" for index in range(pointers))
    return ", ".join((str(THREAD), str(CALLER_SITE), str(THREAD_X), *slots))


@instruction("call", "uni")
def call(op: Operation) -> None:
    context = op.context
    position = next(n for n, operand in enumerate(op.operands) if isinstance(operand, str))
    (target,) = op.names(position)
    results = _slots(op, 0) if position else []
    arguments = _slots(op, position + 1) if position + 1 < len(op.operands) else []
    function = context.unit.source.module.functions.get(target)
    if function is None:
        _call_indirectly(op, target, results, arguments)
    elif function.body is not None:
        _call_function(context, target, [*results, *arguments])
    elif target in SERVICES:
        _call_service(context, target, results, arguments)
    elif target.startswith(("__cudaCDP", "cudaLaunchDevice", "cudaGetParameterBuffer")):
        raise Unsupported("dynamic parallelism: calls of the runtime from a kernel")
    else:
        raise Unsupported(f"the device function `{kernel_name(target)}`, which no source defines")


def _slots(op: Operation, index: int) -> list[Slot]:
    places = [op.context.frame.find(name) for name in op.names(index)]
    if not all(places):
        raise Unsupported("a call that passes registers")
    return [place[0] for place in places if place]


def _call_function(context: Context, name: str, slots: list[Slot]) -> None:
    code, unit = context.code, context.unit
    number = index_in(unit.functions, name)
    unit.calls.setdefault(context.number, set()).add(number)
    # The call that is met last in a cycle closes it.
    if number <= context.number and unit.reaches(number, context.number):
        frame = code.cast("ptrtoint", code.reserve(1), "i64")
        code.native(scheduler.check_stack, THREAD, frame, context.site)
        unit.facts.is_recursive = True
    pointers = (str(slot.pointer) for slot in slots)
    arguments = ", ".join((str(THREAD), str(context.site), str(THREAD_X), *pointers))
    code.lines.append(f"call void @f{number}({arguments})")


def _call_indirectly(
    op: Operation, target: str, results: list[Slot], arguments: list[Slot]
) -> None:
    code, context = op.code, op.context
    address, undefined = context.read(target, "u64")
    context.require_defined(undefined, access.USED_AS_ADDRESS)
    wanted = [slot.size for slot in (*results, *arguments)]
    fitting = [
        function.name
        for function in context.unit.source.pointed_to
        if [each.size for each in (*function.results, *function.parameters)] == wanted
    ]
    label = f"call{context.position}"
    cases = (f"i64 {function_address(name)}, label %{label}.{n}" for n, name in enumerate(fitting))
    code.lines.append(f"switch {address}, label %{label}.bad [{' '.join(cases)}]")
    for number, name in enumerate(fitting):
        code.lines.append(f"{label}.{number}:")
        _call_function(context, name, [*results, *arguments])
        code.lines.append(f"br label %{label}")
    code.lines.append(f"{label}.bad:")
    context.pause(events.BAD_CALL, address)
    code.lines += [f"br label %{label}", f"{label}:"]


def _call_service(context: Context, name: str, results: list[Slot], arguments: list[Slot]) -> None:
    code, unit = context.code, context.unit
    unit.needs_own_thread = True
    # Output and addresses must come in the same order on every run.
    unit.facts.is_order_sensitive |= name != "__assertfail"
    words = code.reserve(8 * len(arguments))
    for index, slot in enumerate(arguments):
        word = code.resize(code.load(f"i{8 * slot.size}", slot.pointer), 64)
        code.store(word, code.offset(words, 8 * index))
    listed = code.cast("ptrtoint", words, "i64")
    answer = context.pause(events.CALL, index_in(unit.facts.texts, name), listed)
    if name == "free":
        code.native(windows.after_free, code.fixed(THREAD, Thread, "worker"))
    for slot in results:
        code.store(code.resize(answer, 8 * slot.size), slot.pointer)
        if context.is_checked:
            code.store(integer(8 * slot.size, -1), code.offset(slot.pointer, slot.distance))
