"""Each rule on the examples of its page, on marked fixtures, and on faulty and corrected pairs."""

import csv
import re
import shutil
from collections import defaultdict
from pathlib import Path

import pytest

from nfc_tools.lint import pages, stage
from nfc_tools.lint.rule import load, rule_names
from nfc_tools.project.project import Project
from nfc_tools.project.selection import select

CASES = Path(__file__).with_name("cases")
with (CASES / "pairs/expected.tsv").open() as table:
    PAIRS = list(csv.DictReader(table, delimiter="\t"))
EXAMPLES = {
    f"{name}.{index}.cu": (name, heading, code)
    for name in rule_names()
    for index, (heading, code) in enumerate(
        re.findall(r"^(\w+)[^\n]*:\n\n```cuda\n(.*?)```", load(name).__doc__, re.M | re.S)
    )
}


def marked(code, pattern):
    lines = enumerate(code.splitlines(), start=1)
    return [(number, found[1]) for number, line in lines if (found := re.search(pattern, line))]


@pytest.fixture(scope="module")
def findings(tmp_path_factory):
    """By file name, from one run over every example and fixture."""
    root = tmp_path_factory.mktemp("rules").resolve()
    shutil.copytree(CASES, root, dirs_exist_ok=True)
    for name, (_, _, code) in EXAMPLES.items():
        (root / name).write_text(code)
    project = Project.around(root)
    result = stage.run(project, select(project, [root]), select=["all"])
    assert not result.problems
    assert [Path(each.path).name for each in result.skipped] == ["syntax-error.0.cu"]
    by_file = defaultdict(list)
    for finding in result.findings:
        by_file[Path(finding.path).name].append(finding)
    return by_file


def by_default(found):
    return sorted((each.line, each.rule) for each in found if each.severity != "advice")


@pytest.mark.parametrize("file", EXAMPLES)
def test_example_on_the_page(findings, file):
    rule, heading, code = EXAMPLES[file]
    expected = [(line, rule) for line, _ in marked(code, "(<- here)")]
    assert bool(expected) == (heading != "Right")
    assert [(each.line, rule) for each in findings[file] if each.rule == rule] == expected
    assert by_default(findings[file]) == (expected if heading == "Wrong" else [])


@pytest.mark.parametrize("path", sorted(CASES.glob("*.cu")), ids=lambda path: path.name)
def test_marked_fixture(findings, path):
    assert by_default(findings[path.name]) == marked(path.read_text(), r"// expect: (\S+)")


@pytest.mark.parametrize("pair", PAIRS, ids=lambda pair: pair["case"])
def test_pair(findings, pair):
    lines = [line for line, _ in by_default(findings[f"{pair['case']}.bad.cu"])]
    assert lines
    assert all(int(pair["first_line"]) <= line <= int(pair["last_line"]) for line in lines)
    assert by_default(findings[f"{pair['case']}.good.cu"]) == []


def test_a_race_shows_both_lines_and_two_threads(findings):
    [race] = [each for each in findings["route_rows.bad.cu"] if each.rule == "shared-race"]
    assert (race.line, race.notes[0].line) == (13, 10)
    assert len(set(re.findall(r"thread (\d+)", race.message))) == 2


def test_every_rule_has_an_example():
    assert {rule for rule, _, _ in EXAMPLES.values()} == set(rule_names())


def test_the_manual_is_up_to_date():
    """Renew it with `nfc rule --all > docs/rules.md`."""
    assert (Path(__file__).parents[2] / "docs/rules.md").read_text() == pages.manual()


def test_files_as_people_save_them(findings, workspace, lint):
    """A byte order mark, CRLF, comments that are not UTF-8, and no final newline."""
    sources = {path.name: path.read_text() for path in CASES.glob("*.cu")}
    sources |= {name: code for name, (_, _, code) in EXAMPLES.items()}
    for name, code in sources.items():
        saved = code.rstrip().encode().replace(b"\n", b"\r\n").replace(b"expect", b"\xd6\xd0")
        workspace.write(name, b"\xef\xbb\xbf" + saved)
    found = lint().findings
    for name in sources:
        own = [each for each in found if Path(each.path).name == name]
        assert by_default(own) == by_default(findings[name]), name
