"""The function by which a scheduler enters a kernel."""

from nfc_tools.executor.device import blocks, lockstep
from nfc_tools.executor.device.state import Block, Thread, Worker
from nfc_tools.executor.translate.ir import (
    ACCESS_GROUP,
    AREA,
    THREAD,
    THREAD_X,
    Builder,
    integer,
)
from nfc_tools.executor.translate.registers import linear_index, own_element
from nfc_tools.executor.translate.unit import Unit

ENTRY = "entry"
ATTRIBUTES = 'nounwind noredzone "prefer-vector-width"="512"'


def thread_entry(unit: Unit) -> str:
    code = Builder(unit.natives, unit.used_natives)
    x = code.fixed(THREAD, Thread, "x", "i32")
    code.lines += [f"call void @f0({THREAD}, i64 0, {x}, ptr null, i8 0)", "ret void"]
    return _definition(f"void @{ENTRY}({THREAD})", code)


def row_entry(unit: Unit) -> str:
    """One loop for each stretch, in which the optimiser keeps just that stretch of the kernel."""
    stretches = (lockstep.FIRST_STRETCH, *unit.resumptions)
    code = Builder(unit.natives, unit.used_natives)
    area = code.fixed(code.fixed(THREAD, Thread, "block"), Block, "shared", "ptr")
    cases = " ".join(f"i64 {stretch}, label %s{stretch}" for stretch in stretches)
    code.lines.append(f"switch {code.fixed(THREAD, Thread, 'operation')}, label %s1 [{cases}]")
    for stretch in stretches:
        code.lines += [f"s{stretch}:", f"call void @row{stretch}({THREAD}, {area})", "ret void"]
    rows = (_row(unit, stretch) for stretch in stretches)
    return "\n".join((_definition(f"void @{ENTRY}({THREAD})", code), *rows))


def _row(unit: Unit, stretch: int) -> str:
    code = Builder(unit.natives, unit.used_natives)
    code.prologue.append("start:")
    width = code.fixed(code.fixed(THREAD, Thread, "worker"), Worker, "block_x", "i32")
    code.lines += ["br label %top", "top:", f"{THREAD_X.text} = phi i32 [0, %start], [%next, %on]"]
    if unit.mode.is_checked:
        # The threads take turns in one record, from which a fault's thread is read.
        code.store(linear_index(code), code.field(THREAD, Thread, "index"))
        code.native(blocks.begin_thread, THREAD)
    if unit.facts.stretches:
        turn = own_element(code, lockstep.TURNS, 1)
        is_due = code.compare("eq", code.load("i8", turn), stretch)
        code.lines += [f"br {is_due}, label %due, label %on", "due:"]
        for place in (turn, own_element(code, lockstep.STATES, 1)):
            code.store(integer(8, lockstep.EXITED), place)
    # Within a stretch threads are independent, unless they share a frame or use atomics.
    loop = f"!{100 + stretch}"
    is_independent = not (unit.mode.is_checked or unit.has_locals or unit.facts.is_order_sensitive)
    claim = f', !{{!"llvm.loop.parallel_accesses", {ACCESS_GROUP}}}' * is_independent
    code.lines += [
        f"call void @f0({THREAD}, i64 0, {THREAD_X}, {AREA}, i8 {stretch})",
        "br label %on",
        "on:",
        f"%next = add nuw nsw {THREAD_X}, 1",
        f"%more = icmp ult i32 %next, {width.text}",
        f"br i1 %more, label %top, label %end, !llvm.loop {loop}",
        "end:",
        "ret void",
    ]
    header = f"internal void @row{stretch}({THREAD}, ptr noalias {AREA.text}) noinline"
    once = '!{!"llvm.loop.interleave.count", i32 1}'
    return f"{_definition(header, code)}\n{loop} = distinct !{{{loop}, {once}{claim}}}"


def _definition(header: str, code: Builder) -> str:
    return "\n".join((f"define {header} {ATTRIBUTES} {{", *code.prologue, *code.lines, "}"))
