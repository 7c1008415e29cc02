"""Runs every rule on one file. It runs in a worker, and its result is cached."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cache

from nfc_tools.lint.analysis.planning import runs_of
from nfc_tools.lint.analysis.terms import forget_terms
from nfc_tools.lint.analysis.trace import Trace
from nfc_tools.lint.labels import labels_in_doubt
from nfc_tools.lint.outcome import Job, Outcome, finding_for
from nfc_tools.lint.rule import Fault, File, load, rule_names, span_of
from nfc_tools.lint.suppressions import suppressions_in
from nfc_tools.project.cache import digest
from nfc_tools.project.text import Lines
from nfc_tools.source import limits
from nfc_tools.source.model import Span
from nfc_tools.source.native import ParseFailed
from nfc_tools.source.parser import Request
from nfc_tools.source.reading import Reading, functions_at, read

# Each level of an expression or a statement takes a few Python frames.
_RECURSION_LIMIT = 12 * limits.CHAIN
_MAX_GARBAGE = 500_000
_RULES = {name: load(name) for name in rule_names()}


def lint_file(job: Job) -> Outcome:
    _prepare_worker()
    try:
        return _lint(job)
    except ParseFailed:
        return crashed(job)
    except limits.TooDeep as error:
        return Outcome(problem=str(error))
    except RecursionError:
        return Outcome(problem=str(limits.TooDeep()))
    except Exception as error:
        # A fault of nfc's own on one file must not cost the results of the others.
        return Outcome(problem=f"made nfc fail with {error!r}; exclude it, and please report it")
    finally:
        forget_terms()
        if gc.get_count()[0] > _MAX_GARBAGE:
            gc.collect()


def crashed(job: Job) -> Outcome:
    """The outcome for a file that libclang did not survive."""
    if any(map(limits.overflows_parser, (job.content, *job.headers.values()))):
        return Outcome(problem=str(limits.TooDeep()))
    return Outcome(
        problem="libclang crashed on it, so it was not checked; exclude it, and please report it"
    )


@cache
def _prepare_worker() -> None:
    sys.setrecursionlimit(_RECURSION_LIMIT)
    # libclang prints a page on each crash that it survives. What matters is in the outcome.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    # A run makes objects by the million and drops none, so garbage is only collected after it.
    gc.disable()
    gc.freeze()


def _lint(job: Job) -> Outcome:
    path = job.path
    file = File(path, {**job.headers, path: job.content}, job.is_cuda)
    lines = cache(lambda name: Lines(file.contents[name]))
    outcome = Outcome(content_digest=digest(job.content), suppressions=suppressions_in(job.content))
    with ExitStack() as stack:
        reading = Reading([])
        request = Request(path, file.contents, job.flags)
        labels = labels_in_doubt(file)
        if file.has_cuda:
            reading = stack.enter_context(read(request, job.sides, labels))
            file.functions, file.is_read_whole = reading.functions, not reading.unread
        elif labels:
            file.functions = stack.enter_context(functions_at(request, labels))
        runs = runs_of(file)
        stack.callback(runs.release)
        unfollowed = (span_of(call) for trace in runs.traces for call in trace.unfollowed[:1])
        outcome.unfollowed = sorted(
            {lines(path).position(each.start)[0] for each in unfollowed if each.path == path}
        )
        seen = set()
        leaders: dict[object, int] = {}
        for name, fault in _faults(file, reading, runs.traces):
            span = span_of(fault.at)
            if span.path not in file.contents:
                continue
            line = lines(span.path).position(span.start)[0]
            # A line is run once for each caller, and may hold one fault several times over.
            key = (span.path, line, name, fault.severity)
            if key not in seen:
                seen.add(key)
                cause = key if fault.cause is None else (name, fault.severity, fault.cause)
                outcome.leaders.append(leaders.setdefault(cause, len(outcome.findings)))
                outcome.findings.append(finding_for(name, fault, lines, file.contents))
            if fault.fix and span.path == path:
                outcome.fixes.append((line, name, fault.fix))

    def line_range(start: int, end: int) -> tuple[int, int]:
        text = file.code[start:end]
        start, end = end - len(text.lstrip(b"{};\r\n\t ")), start + len(text.rstrip(b"}\r\n\t "))
        return lines(path).position(start)[0], lines(path).position(max(start, end))[0]

    outcome.unread = [line_range(*each) for each in reading.unread]
    outcome.inactive = [line_range(*each) for each in reading.inactive]
    outcome.kernel_lines = reading.kernel_lines
    outcome.unread_kernel_lines = reading.unread_kernel_lines
    outcome.inactive_kernel_lines = reading.inactive_kernel_lines
    return outcome


def _faults(file: File, reading: Reading, traces: list[Trace]) -> Iterator[tuple[str, Fault]]:
    for offset, message in sorted(reading.syntax_errors)[:1]:
        yield "syntax-error", _RULES["syntax-error"].fault(Span(file.path, offset, offset), message)
    for name, rule in _RULES.items():
        if hasattr(rule, "check_file"):
            yield from ((name, fault) for fault in rule.check_file(file))
    checks = [(name, rule.check) for name, rule in _RULES.items() if hasattr(rule, "check")]
    for trace in traces:
        for name, check in checks:
            for fault in check(trace):
                yield name, fault
