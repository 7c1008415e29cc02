"""The report as JUnit XML: a suite for each stage, and a case for each thing that went wrong."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from nfc_tools.report.result import Report, StageResult, in_order
from nfc_tools.report.wording import explained, printable, short_path, stage_summary


def render(report: Report) -> str:
    stages = list(report.stages)
    if report.problems or report.skipped:
        stages.append(StageResult("paths", problems=report.problems, skipped=report.skipped))
    root = Element("testsuites", name="nfc")
    root.extend(_suite(stage) for stage in stages)
    indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + tostring(root, encoding="unicode") + "\n"


def _suite(stage: StageResult) -> Element:
    suite = Element("testsuite", name=stage.name, time=f"{stage.seconds:.3f}")

    def case(name: str) -> Element:
        return SubElement(suite, "testcase", classname=f"nfc.{stage.name}", name=printable(name))

    for finding in in_order(stage.findings):
        named = case(f"{short_path(finding.path)}:{finding.line}:{finding.column} {finding.rule}")
        if stage.fails_on(finding):
            outcome = SubElement(named, "failure", message=printable(finding.message))
        else:
            outcome = SubElement(named, "system-out")
        outcome.text = explained(finding)
    for tag, remarks in (("error", stage.problems), ("skipped", stage.skipped)):
        for remark in remarks:
            named = case(short_path(remark.path) or stage.name)
            SubElement(named, tag, message=printable(remark.message))
    if stage.status == "skipped":
        SubElement(case(stage.name), "skipped", message=printable(stage.skip_reason))
    elif stage.status == "passed":
        SubElement(case(stage.name), "system-out").text = printable(stage_summary(stage))

    suite.set("tests", str(len(suite)))
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    return suite
