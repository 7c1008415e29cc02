import re
import warnings
from pathlib import Path

import numpy as np
import pytest

from nfc_tools.testing import KernelFault, KernelWarning, load

SOURCE = Path(__file__).parent / "cases" / "checks.cu"
kernels = load(SOURCE)


def expectations():
    """Each kernel's marked lines. Those of a helper above it count as its own."""
    expected, marked = {}, set()
    name = None
    for number, line in enumerate(SOURCE.read_text().splitlines(), 1):
        if found := re.match(r"__global__ void (\w+)", line):
            name = found[1]
        if found := re.search(r"// expect ([\w-]+)", line):
            marked.add((found[1], number))
        if name and line.endswith("}") and not line.startswith(" "):
            expected[name], marked, name = marked, set(), None
    return expected


def findings_of(name):
    out = np.zeros(256, np.int32)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", KernelWarning)
        try:
            kernels[name].launch(2, 64)(out)
        except KernelFault as fault:
            return fault.findings
    return [warning.message.finding for warning in caught]


@pytest.mark.parametrize(("name", "expected"), expectations().items())
def test_finds_just_the_marked_lines(name, expected):
    findings = findings_of(name)
    found = {(finding.rule, finding.line) for finding in findings}
    found |= {(each.rule, each.notes[0].line) for each in findings if each.rule == "data-race"}
    assert found == expected
    assert all(finding.path == str(SOURCE) for finding in findings)
    assert len(findings) <= 1, "a fault is one finding, however many threads meet it"


@pytest.mark.parametrize(
    ("name", "words"),
    [
        (
            "past_the_end",
            "thread 63 of block 1 writes 4 bytes at byte 1,024 of the buffer behind `out`",
        ),
        ("into_the_next_shared_array", "byte 256 of shared `first`, which has 256 bytes"),
        ("past_a_local_array", "byte 5 of local `name`, which has 5 bytes"),
        ("between_blocks", "with the write by thread 0 of block 0"),
    ],
)
def test_names_the_thread_and_the_variable(name, words):
    assert words in findings_of(name)[0].message


def test_runs_repeat():
    assert findings_of("missing_barrier") == findings_of("missing_barrier")


def test_synchronised_idioms_give_their_results():
    results = {}
    for name in ("spin_lock", "last_block", "waits_for_a_later_block", "compare_and_swap_loop"):
        results[name] = np.zeros(256, np.int32)
        kernels[name].launch(2, 64)(results[name])
    assert results["spin_lock"][1] == 128
    assert list(results["last_block"][129:193]) == list(range(0, 128, 2))
    assert results["waits_for_a_later_block"][2] == 5
    assert results["compare_and_swap_loop"][0] == 256
