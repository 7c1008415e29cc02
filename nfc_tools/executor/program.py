"""Building a whole program, and running it on the executor."""

from collections.abc import Sequence

from msgspec.structs import replace

from nfc_tools.errors import NfcError
from nfc_tools.executor.building import BuildFailed, Libraries, Plan, Unit
from nfc_tools.executor.child import Child, death
from nfc_tools.executor.messages import (
    AssertionSeen,
    CountRegisters,
    Ending,
    Launched,
    Load,
    Options,
    Prepare,
    RunMain,
)
from nfc_tools.project.files import SourceFile
from nfc_tools.project.project import Project
from nfc_tools.report.finding import Finding
from nfc_tools.report.result import Remark, StageResult
from nfc_tools.toolchain.builder import Build

_UNSET = "uninitialized-read"


def run(
    project: Project,
    sources: Sequence[SourceFile],
    arguments: Sequence[str],
    options: Options,
    *,
    output: int | None = None,
) -> StageResult:
    """`output` is a descriptor for the program's standard output, if not nfc's own."""
    result = StageResult("run", files=len(sources), warnings_fail=False)
    result.data = {"backend": "cpu-executor", "checked": options.is_checked, "exit_status": None}
    child = Child(options, project.cache, output=output)
    try:
        child.send(Prepare())
        libraries, plan = Libraries(project, options), Plan(
            tuple(map(Unit, sources)), is_program=True
        )
        image, builds = libraries.build(plan)
        if "main" not in image.functions:
            raise NfcError("no source defines main(); to run kernels alone, write a kernel test")
        child.send(Load(image))
        child.send(RunMain(image.key, [str(sources[0].path.with_suffix("")), *arguments]))
        notices = []
        for notice in child.notices():
            notices.append(notice)
            if isinstance(notice, CountRegisters):
                child.send(libraries.count_registers(plan))
        status = child.wait()
    except BuildFailed as failure:
        result.findings = failure.findings
        result.problems.append(Remark("", "the program does not compile, so it was not run"))
        return result
    finally:
        child.close()
    result.findings = [each for each in notices if isinstance(each, Finding)]
    if status == 0 and any(isinstance(each, AssertionSeen) for each in notices):
        result.findings = [each for each in result.findings if each.rule != "assertion"]
    if all(each.rule != _UNSET for each in result.findings):
        result.findings += _uses_before_setting(builds)
    launches = sum(isinstance(each, Launched) for each in notices)
    ending = next((each for each in notices if isinstance(each, Ending)), None)
    result.data |= {"launches": launches, "partial": ending is not None}
    result.summary = f"{launches:,} launch{'es' * (launches != 1)} on the CPU executor"
    result.summary += "" if options.is_checked else ", unchecked"
    if ending is None and status < 0:
        result.findings.append(death(status, (image.path, 1, 1)))
    elif ending is None:
        result.data["exit_status"] = status
        result.summary += f", the program's exit status was {status}" if status else ""
    elif ending.cause == "refused":
        result.problems.append(Remark(ending.path, ending.message))
    elif ending.cause == "limit":
        result.summary += ", a partial run"
        stop = f"the rest of the program: --max-launches allows {launches:,}, and it wanted more"
        result.skipped.append(Remark("", stop))
    return result


def _uses_before_setting(builds: list[Build]) -> list[Finding]:
    """Even with -G, nvcc folds away arithmetic on a plainly unset variable. But it does warn."""
    warnings = (finding for build in builds for finding in build.findings)
    return [replace(w, rule=_UNSET) for w in warnings if "before its value is set" in w.message]
