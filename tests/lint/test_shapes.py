"""Faults in the shapes that real code has, each beside its correction.

A case in `cases/shapes/` starts with `=== name rules`. `«faulty¦correct»` gives its two forms,
`//!` marks where the finding may lie, and `--- name` starts another file. A case with one form is
correct code that looks like a fault.
"""

import re
from collections import defaultdict
from pathlib import Path

import pytest

from nfc_tools.lint import stage
from nfc_tools.project.project import Project
from nfc_tools.project.selection import select

SHAPES = Path(__file__).with_name("cases") / "shapes"

RACE = """{0} //!
{head} __global__ void k({element}* x, int n) {{
  __shared__ {element} s[128];
  const int t = threadIdx.x;
  {{ {1} }} //!
  «¦__syncthreads();»
  x[t] = s[127 - t]; //!
}}
void run(float* x, int n) {{ k<<<1, 128>>>(x, n); }}
"""
GRID = """template <class T> __global__ void k(T* x, int n) {{
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] = 0;
}}
{0} //!
cudaError_t run(float* x, int n, cudaStream_t s) {{
  {1} //!
  return cudaGetLastError();
}}
"""


def idioms(name):
    """Each is a name, what stands ahead of the function, and a statement."""
    entries = (entry.split("\n") for entry in (SHAPES / name).read_text().strip().split("\n\n"))
    return [(title, "\n".join(before), statement) for title, *before, statement in entries]


def all_cases():
    files = ("pairs.txt", "checked-launchers.txt", "look-alikes.txt")
    text = "".join((SHAPES / name).read_text() for name in files)
    for name, rules, body in re.findall(r"^=== (\S+) (\S+)\n(.*?)(?=^=== |\Z)", text, re.M | re.S):
        yield name, (rules.split(","), body)
    for name, before, write in idioms("writes.txt"):
        yield name, (["shared-race"], RACE.format(before, write, head="", element="float"))
        generic = re.sub(r"\bfloat\b", "T", write)
        body = RACE.format(before, generic, head="template <class T>", element="T")
        yield f"{name}-in-template", (["shared-race"], body)
    for name, before, launch in idioms("launches.txt"):
        body = re.sub(r"\bGRID\b", "«n / 256¦(n + 255) / 256»", GRID.format(before, launch))
        yield name, (["truncated-grid"], body)


CASES = dict(all_cases())


@pytest.fixture(scope="module")
def findings(tmp_path_factory):
    """The default findings, by the folder of each form of each case."""
    root = tmp_path_factory.mktemp("shapes").resolve()
    for name, (_, body) in CASES.items():
        for form, choice in (("faulty", r"\1"), ("correct", r"\2")):
            text = re.sub(r"«(.*?)¦(.*?)»", choice, f"--- k.cu\n{body}", flags=re.S)
            for file, code in re.findall(r"^--- (\S+)\n(.*?)(?=^--- |\Z)", text, re.M | re.S):
                path = root / name / form / file
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(code)
    project = Project.around(root)
    result = stage.run(project, select(project, [root]))
    assert (result.problems, result.skipped) == ([], [])
    by_folder = defaultdict(list)
    for finding in result.findings:
        by_folder[Path(finding.path).relative_to(root).parts[:2]].append(finding)
    return by_folder


def is_marked(place):
    return "//!" in Path(place.path).read_text().split("\n")[place.line - 1]


@pytest.mark.parametrize("name", CASES)
def test_only_the_faulty_form_is_flagged(findings, name):
    wanted = [each for each in findings[name, "faulty"] if each.rule in CASES[name][0]]
    is_found = any(is_marked(place) for each in wanted for place in (each, *each.notes))
    assert is_found == ("«" in CASES[name][1])
    assert findings[name, "correct"] == []
