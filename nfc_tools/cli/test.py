import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from nfc_tools.cli import options
from nfc_tools.cli.session import open_selection, run_stage
from nfc_tools.errors import NfcError
from nfc_tools.project.project import Project
from nfc_tools.report.result import StageResult


class Backend(StrEnum):
    auto = "auto"
    cpu = "cpu"
    gpu = "gpu"


Unchecked = Annotated[
    bool, Option("--unchecked", help="Run optimised code on the CPU, on all cores, with no checks.")
]


@options.with_groups
def command(
    scope: options.Scope,
    build: options.Build,
    output: options.Output,
    keywords: Annotated[
        str, Option("-k", metavar="EXPRESSION", help="Only tests that match, as in pytest.")
    ] = "",
    backend: Annotated[
        Backend | None, Option(help="Where kernels run. By default, on a GPU if there is one.")
    ] = None,
    unchecked: Unchecked = False,
    cov: Annotated[
        bool, Option("--cov", help="Show which kernel lines ran, and write them as LCOV.")
    ] = False,
    cov_file: Annotated[
        Path | None, Option(metavar="FILE", help="The LCOV file, if not lcov.info. Implies --cov.")
    ] = None,
) -> None:
    """Run kernel tests: on a GPU if there is one, else on the CPU under race and memory checks.

    A kernel test is a pytest file that imports nfc_tools.testing. A source or header stands for
    the tests that load it.

    \b
    Examples:
      nfc test
      nfc test csrc/softmax.cu -k backward
      nfc test --cov
    """
    from nfc_tools.testing import stage
    from nfc_tools.testing.coverage import Coverage

    coverage = Coverage() if cov or cov_file else None
    if backend is Backend.gpu and (coverage or unchecked):
        raise NfcError("--cov and --unchecked are for the CPU executor; leave out --backend gpu")
    project, selection = open_selection(scope, build)

    def run(each: Project) -> StageResult:
        chosen = backend.value if backend else None
        result = stage.run(
            each,
            selection,
            backend=chosen,
            unchecked=unchecked,
            keywords=keywords,
            coverage=coverage,
        )
        if coverage and result.files:
            target = cov_file or Path("lcov.info")
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(os.fsencode(coverage.lcov(project.root)))
        return result

    run_stage(run, project, selection, output)
