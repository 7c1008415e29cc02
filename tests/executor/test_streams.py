import re
from pathlib import Path

import pytest

from nfc_tools.testing import KernelFault, KernelWarning, load

SOURCE = Path(__file__).parent / "cases" / "streams.cu"
program = load(SOURCE)


def expectations():
    """A mark stands for its own line, or for the kernels' lines that it names."""
    named, expected, marks = {}, {}, None
    for number, line in enumerate(SOURCE.read_text().splitlines(), 1):
        if found := re.search(r"// ([A-Z]+)$", line):
            named[found[1]] = number
        if found := re.match(r"void (\w+)\(\)", line):
            marks = expected[found[1]] = set()
        if found := re.search(r"// expect ([\w-]+)(.*)", line):
            marks |= {(found[1], n) for n in [*map(named.get, found[2].split())] or [number]}
    return expected


@pytest.mark.parametrize(("name", "expected"), expectations().items())
def test_finds_just_the_marked_lines(name, expected, recwarn):
    findings = []
    try:
        program[name]()
    except KernelFault as fault:
        findings = fault.findings
    findings += [each.message.finding for each in recwarn if each.category is KernelWarning]
    places = [(each.rule, place.line) for each in findings for place in (each, *each.notes[:1])]
    assert set(places) == expected
    assert len(findings) <= 1
