import json
import re
from xml.etree import ElementTree

import pytest

from nfc_tools.report import github, junit, markdown, sarif, text
from nfc_tools.report import json as json_report
from nfc_tools.report.finding import Finding, Note
from nfc_tools.report.result import Remark, Report, StageResult

HOSTILE = "a\n::error::b <img src=x> [c](d) @e | \x1b[2J\u202e\udcff 100%"


def plain(report):
    return re.sub(r"\x1b\[\d+m", "", text.render(report))


@pytest.fixture
def hostile(workspace):
    path = str(workspace.root / HOSTILE)
    note = Note(path, 1, 1, HOSTILE)
    finding = Finding(path, 1, 1, "rule", "error", HOSTILE, HOSTILE, (note,), detail=HOSTILE)
    remarks = [Remark(path, HOSTILE)]
    return Report([StageResult("lint", 1, [finding], remarks, remarks, summary=HOSTILE)], remarks)


def test_text_has_an_excerpt_an_underline_a_help_line_and_a_summary(workspace):
    path = str(workspace.write("a.cu", "\ufeff\t/* 中 */ wrong(1);\r\n".encode()))
    finding = Finding(path, 1, 10, "some-rule", "warning", "it is wrong", help="mend it")
    stages = [
        StageResult("lint", 1, [finding, finding]),
        StageResult("test", skip_reason="no tests"),
    ]
    assert plain(Report(stages)).splitlines() == [
        "a.cu:1:10: warning: it is wrong [some-rule]",
        "     1 |     /* 中 */ wrong(1);",
        "       |              ^^^^^",
        "  help: mend it",
        "",
        "lint     failed   1 file, 1 warning (0.0 s)",
        "test     skipped  no tests",
    ]


def test_text_passes_on_no_control_character(hostile):
    shown = plain(hostile)
    assert "[2J" in shown
    assert all(line.isprintable() and not line.startswith("::") for line in shown.splitlines())


def test_json_holds_the_text_whole(hostile):
    document = json.loads(json_report.render(hostile))
    assert document["findings"][0]["path"] == document["findings"][0]["message"] == HOSTILE
    assert document["stages"]["lint"]["status"] == "error"


def test_github_gets_one_command_for_each_item(hostile):
    lines = github.render(hostile).splitlines()
    assert [line.split()[0] for line in lines] == [
        "::error",
        "::warning",
        "::error",
        "::error",
        "::notice",
    ]
    assert "%3A%3Aerror%3A%3Ab" in lines[0]
    assert "100%25" in lines[0]


def test_junit_is_well_formed_and_counts(hostile):
    suite = ElementTree.fromstring(junit.render(hostile).encode())[0]
    assert [suite.get(name) for name in ("tests", "failures", "errors", "skipped")] == [*"3111"]
    assert "<img src=x>" in suite.find("testcase/failure").text


def test_sarif_has_no_link_and_a_valid_uri(hostile):
    run = json.loads(sarif.render(hostile))["runs"][0]
    result = run["results"][0]
    assert "\\[c\\](d)" in result["message"]["text"]
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"].startswith(
        "a%0A%3A"
    )
    assert not run["invocations"][0]["executionSuccessful"]


def test_markdown_has_no_markup_of_the_users(hostile):
    summary = markdown.render(hostile)
    assert "img src=x" in summary
    assert not any(markup in summary for markup in ("<img", "[c]", "@e", "\n::"))


@pytest.mark.parametrize(
    ("stage", "status", "exit_status"),
    [
        (StageResult("a"), "passed", 0),
        (StageResult("a", skip_reason="why"), "skipped", 0),
        (StageResult("a", findings=[Finding("a", 1, 1, "r", "warning", "m")]), "failed", 1),
        (StageResult("a", problems=[Remark("", "m")], skip_reason="why"), "error", 2),
    ],
)
def test_statuses(stage, status, exit_status):
    assert (stage.status, Report([stage]).exit_status) == (status, exit_status)


def test_many_files_skipped_for_one_reason_are_one_line_but_for_machines(workspace):
    skipped = [Remark(str(workspace.root / f"{index}.cu"), "not built here") for index in range(50)]
    report = Report([StageResult("compile", 1, skipped=[*skipped, Remark("b.cu", "unread")])])
    assert plain(report).splitlines()[:2] == [
        "skipped: 50 files, such as 0.cu and 1.cu: not built here",
        "skipped: b.cu: unread",
    ]
    assert len(json.loads(json_report.render(report))["stages"]["compile"]["skipped"]) == 51
