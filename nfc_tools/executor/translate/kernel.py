"""Translating a kernel and the functions that it calls into one LLVM module."""

from msgspec import Struct

from nfc_tools.executor import machine
from nfc_tools.executor.dialect.compiler import Compiled, symbol
from nfc_tools.executor.instructions.calls import signature
from nfc_tools.executor.instructions.control import end_block
from nfc_tools.executor.instructions.table import translate_instruction
from nfc_tools.executor.machine import Effort
from nfc_tools.executor.translate.context import Context
from nfc_tools.executor.translate.entries import ATTRIBUTES, row_entry, thread_entry
from nfc_tools.executor.translate.ir import ACCESS_GROUP, AREA, INVARIANT, Value
from nfc_tools.executor.translate.spinning import may_spin
from nfc_tools.executor.translate.unit import Facts, Mode, Source, Unit
from nfc_tools.ptx.syntax import Function, Location

# Past this many accesses, copying the checks into each costs more time than it saves.
_MOST_INLINED_ACCESSES = 60


class Translation(Struct):
    facts: Facts
    code: bytes


def translate(
    source: Source, name: str, mode: Mode, effort: Effort, natives: dict[str, Compiled]
) -> Translation:
    for tries_stretches in (False,) if mode.is_checked else (True, False):
        unit = Unit(source, source.module.functions[name], mode, natives)
        unit.tries_stretches, facts = tries_stretches, unit.facts
        unit.specialises = effort is Effort.FULL
        unit.may_spin = mode.is_checked and may_spin(unit)
        # The list grows as calls are met.
        for function_name in unit.functions:
            unit.definitions.append(_function(unit, source.module.functions[function_name]))
        needs_stack = facts.waits or unit.needs_own_thread or (facts.stretches and unit.has_locals)
        facts.runs_blocks = (tries_stretches or mode.is_checked) and not needs_stack
        if facts.runs_blocks or not facts.stretches:
            break
    facts.live_words = unit.deepest_live_words()
    unit.definitions.append(row_entry(unit) if facts.runs_blocks else thread_entry(unit))
    text = "\n".join(unit.definitions)
    accesses = sum(text.count(f"@{alias}(") for alias in unit.specialisations)
    text += _specialisations(
        unit, "noinline" if accesses > _MOST_INLINED_ACCESSES else "alwaysinline"
    )
    text += _natives(unit, inlines=effort is Effort.FULL)
    text += f"\n{INVARIANT} = !{{}}\n{ACCESS_GROUP} = distinct !{{}}\n"
    return Translation(facts, machine.compile_module(text, effort, vectorize=not mode.is_checked))


def _function(unit: Unit, function: Function) -> str:
    context = Context(unit, function)
    code = context.code
    passed = () if function.is_kernel else (*function.results, *function.parameters)
    for index, parameter in enumerate(passed):
        context.frame.borrow(parameter, Value("ptr", f"%p{index}"))
    start = len(code.lines)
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
    unit.live_words[context.number] = context.analysis.most_live + context.frame.local_size // 4
    unit.has_locals |= context.frame.has_locals
    header = f"@f{context.number}({signature(len(passed))})"
    if function.is_kernel:
        header = f"@f0({signature(0)}, ptr noalias {AREA.text}, i8 %stretch) alwaysinline"
        cases = (f"i8 {number}, label %b{index}" for number, index in unit.resumptions.items())
        code.lines[start] = f"switch i8 %stretch, label %b0 [{' '.join(cases)}]"
    opening = f"define internal void {header} {ATTRIBUTES} {{"
    return "\n".join((opening, *code.prologue, *code.lines, "}"))


def _count_line(context: Context, location: Location, counted: set[int]) -> None:
    number = context.unit.line_number(location.file, location.line)
    if number not in counted:
        counted.add(number)
        counter = context.code.offset(context.worker_field("coverage", "ptr"), number)
        context.code.store(Value("i8", "1"), counter)


def _specialisations(unit: Unit, inlining: str) -> str:
    texts = []
    for alias, (name, how) in unit.specialisations.items():
        native = unit.natives[name]
        parameters = [f"i64 %a{index}" for index in range(len(native.parameters))]
        arguments = ", ".join((*parameters[:2], f"i64 {how}", *parameters[3:]))
        call = f"call {native.result} @{symbol(name)}({arguments})"
        body = f"{call}\nret void" if native.result == "void" else f"%r = {call}\nret i64 %r"
        header = f"{native.result} @{alias}({', '.join(parameters)}) {inlining} {ATTRIBUTES}"
        texts.append(f"\ndefine internal {header} {{\n{body}\n}}")
    return "".join(texts)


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
