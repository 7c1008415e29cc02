"""A function's statements, read and analysed once for all the kernels that call it."""

from nfc_tools.executor.translate.alignments import add_alignments
from nfc_tools.executor.translate.analysis import Analysis
from nfc_tools.executor.translate.choices import add_doubts
from nfc_tools.executor.translate.flow import Flow
from nfc_tools.executor.translate.padding import mark_padded_copies
from nfc_tools.executor.translate.stretches import in_stretches
from nfc_tools.executor.translate.unit import Unit
from nfc_tools.ptx import parser
from nfc_tools.ptx.syntax import Function


def analysed(unit: Unit, function: Function) -> Analysis:
    is_cut = unit.tries_stretches and function.is_kernel
    # In a library's own kernel, the doubts would only ever be about its unused items.
    has_doubts = unit.mode.is_checked and not unit.facts.is_library
    key = (function.name, is_cut, has_doubts)
    if key not in unit.source.analyses:
        statements = parser.parse_body(function)
        flow = Flow(in_stretches(function, statements) if is_cut else statements)
        if unit.mode.is_checked:
            add_alignments(function, flow)
            mark_padded_copies(flow)
        if has_doubts:
            add_doubts(flow, unit.source.user_files)
        parameters = (each.name for each in function.parameters if function.is_kernel)
        unit.source.analyses[key] = Analysis(flow, parameters)
    return unit.source.analyses[key]
