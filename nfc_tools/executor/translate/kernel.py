"""Translating a kernel and the functions that it calls into one LLVM module."""

from msgspec import Struct

from nfc_tools.executor import machine
from nfc_tools.executor.device.state import Thread, Worker
from nfc_tools.executor.dialect.compiler import Compiled, symbol
from nfc_tools.executor.instructions import translate_instruction
from nfc_tools.executor.instructions.calls import signature
from nfc_tools.executor.instructions.control import end_block
from nfc_tools.executor.machine import Effort
from nfc_tools.executor.translate.context import Context
from nfc_tools.executor.translate.ir import ACCESS_GROUP, INVARIANT, THREAD, Builder, Value
from nfc_tools.executor.translate.unit import Facts, Mode, Source, Unit
from nfc_tools.ptx.syntax import Function, Location

ENTRY = "entry"
_ATTRIBUTES = 'nounwind noredzone "prefer-vector-width"="512"'
# Past this many calls of native functions, copying them in costs more time than it saves.
_MOST_INLINED_CALLS = 120


class Translation(Struct):
    facts: Facts
    code: bytes


def translate(
    source: Source, name: str, mode: Mode, effort: Effort, natives: dict[str, Compiled]
) -> Translation:
    unit = Unit(source, source.module.functions[name], mode, natives)
    # The list grows as calls are met.
    for function_name in unit.functions:
        unit.definitions.append(_function(unit, source.module.functions[function_name]))
    facts = unit.facts
    facts.runs_blocks = not (mode.is_checked or facts.waits or unit.needs_own_thread)
    unit.definitions.append(_entry(unit))
    text = "\n".join(unit.definitions)
    is_small = text.count(symbol("")) <= _MOST_INLINED_CALLS or not mode.is_checked
    text += _natives(unit, inlines=effort is Effort.FULL and is_small)
    text += f"\n{INVARIANT} = !{{}}\n{ACCESS_GROUP} = distinct !{{}}\n"
    return Translation(facts, machine.compile_module(text, effort, vectorize=not mode.is_checked))


def _function(unit: Unit, function: Function) -> str:
    context = Context(unit, function)
    code = context.code
    passed = () if function.is_kernel else (*function.results, *function.parameters)
    for index, parameter in enumerate(passed):
        context.frame.borrow(parameter, Value("ptr", f"%p{index}"))
    code.lines.append("br label %b0")
    for index, block in enumerate(context.flow.blocks):
        context.block, context.block_index = block, index
        code.lines.append(f"b{index}:")
        counted: set[int] = set()
        for step in block.steps:
            if isinstance(step, Location):
                context.move_to(step)
                if unit.mode.counts_lines and step.line and context.is_user_code:
                    _count_line(context, step, counted)
            elif step is not block.ending:
                context.position += 1
                translate_instruction(context, step)
        end_block(context)
    unit.facts.instructions += context.position
    # Unoptimised code keeps each value on the stack.
    unit.facts.frame_size += context.frame.size + 8 * len(code.lines)
    unit.has_locals |= context.frame.has_locals
    inlining = "alwaysinline" if function.is_kernel else ""
    header = f"define internal void @f{context.number}({signature(len(passed))})"
    return "\n".join((f"{header} {inlining} {_ATTRIBUTES} {{", *code.prologue, *code.lines, "}"))


def _count_line(context: Context, location: Location, counted: set[int]) -> None:
    number = context.unit.line_number(location.file, location.line)
    if number not in counted:
        counted.add(number)
        counter = context.code.offset(context.worker_field("coverage", "ptr"), number)
        context.code.store(Value("i8", "1"), counter)


def _entry(unit: Unit) -> str:
    code = Builder(unit.natives, unit.used_natives)
    if not unit.facts.runs_blocks:
        x = code.resize(code.fixed(THREAD, Thread, "x"), 32)
        code.lines += [f"call void @f0({THREAD}, i64 0, {x})", "ret void"]
        return "\n".join((f"define void @{ENTRY}({THREAD}) {_ATTRIBUTES} {{", *code.lines, "}"))
    width = code.resize(code.fixed(code.fixed(THREAD, Thread, "worker"), Worker, "block_x"), 32)
    # Threads that never synchronise are independent, unless the loop gives them one frame.
    independent = "" if unit.has_locals else ", !llvm.loop !2"
    setup = "\n".join(code.lines)
    return f"""define void @{ENTRY}({THREAD}) {_ATTRIBUTES} {{
start:
{setup}
br label %row
row:
%x = phi i32 [0, %start], [%next, %row]
call void @f0({THREAD}, i64 0, i32 %x)
%next = add nuw nsw i32 %x, 1
%more = icmp ult i32 %next, {width.text}
br i1 %more, label %row, label %end{independent}
end:
ret void
}}
!2 = distinct !{{!2, !{{!"llvm.loop.parallel_accesses", {ACCESS_GROUP}}}}}"""


def _natives(unit: Unit, *, inlines: bool) -> str:
    texts = []
    names = list(unit.used_natives)
    for name in names:
        native = unit.natives[name]
        if inlines and native.is_inline:
            texts.append(f"define internal {native.definition}")
            names += [callee for callee in native.callees if callee not in names]
        else:
            rarely = "cold" if " cold " in native.definition.partition("\n")[0] else ""
            parameters = ", ".join(native.parameters)
            texts.append(f"declare {native.result} @{symbol(name)}({parameters}) nounwind {rarely}")
    return "\n" + "\n".join(texts)
