"""What all the kernel tests in one process share: the project, the builds and the child process."""

import atexit
import sys
import threading
import warnings
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from msgspec.structs import replace

from nfc_tools.errors import NfcError
from nfc_tools.executor.building import BuildFailed, Libraries, Plan
from nfc_tools.executor.child import Child, death
from nfc_tools.executor.messages import (
    Call,
    CountRegisters,
    Ending,
    Image,
    Lines,
    Load,
    Options,
    Prepare,
    Returned,
)
from nfc_tools.project.project import Project
from nfc_tools.report.finding import Finding
from nfc_tools.report.wording import short_path
from nfc_tools.testing import inputs
from nfc_tools.testing.choices import backend_name, options_for
from nfc_tools.testing.coverage import Coverage
from nfc_tools.testing.failures import KernelFault, KernelWarning

# How many lines of output go with a crash, such as the text of an exception.
_LAST_WORDS = 5


class Refused(NfcError):
    """The executor met something that it does not support."""

    def __init__(self, ending: Ending) -> None:
        super().__init__(f"{short_path(ending.path)}: {ending.message}".removeprefix(": "))
        self.ending = ending


class Session:
    def __init__(self, project: Project, options: Options) -> None:
        self.project, self.options = project, options
        self.coverage = Coverage()
        self.warnings: list[Finding] = []
        self.built: list[inputs.Built | None] = []
        self.calls = 0
        # Is told the name, the request and the answer of every call.
        self.observer: Callable[[str, Call, Returned], None] | None = None
        self._child: Child | None = None
        self._loaded: set[str] = set()
        self._plans: dict[str, Plan] = {}
        self._lock = threading.Lock()
        self._output = TemporaryFile(buffering=0)  # noqa: SIM115
        atexit.register(self.close)

    def build(self, plan: Plan) -> Image:
        if not self.options.on_gpu and any(unit.source.language == "cuda" for unit in plan.units):
            self._get_child().send(Prepare())
        # A new builder each time, since a test may write a source and then load it.
        self.project.forget_contents()
        libraries = Libraries(self.project, self.options)
        try:
            image, builds = libraries.build(plan)
        except BuildFailed as failure:
            self.built.append(None)
            raise KernelFault(failure.findings) from None
        self.built.append(inputs.built(libraries, plan, builds))
        self._plans[image.key] = plan
        return image

    def call(self, name: str, image: Image, call: Call) -> Returned:
        __tracebackhide__ = True
        with self._lock:
            self.calls += 1
            answer, findings = self._exchange(image, call)
        printed = "\n".join(self._relay_output().splitlines()[-_LAST_WORDS:])
        findings = [replace(f, detail=printed) if f.rule == "crash" else f for f in findings]
        if errors := [each for each in findings if each.severity == "error"]:
            raise KernelFault(errors)
        if isinstance(answer, Ending):
            raise Refused(answer)
        self.warnings += findings
        for finding in findings:
            warnings.warn(KernelWarning(finding), stacklevel=4)
        if self.observer:
            self.observer(name, call, answer)
        return answer

    def close(self) -> None:
        if self._child:
            self._child.close()
        self._child = None
        self._loaded.clear()

    def _get_child(self) -> Child:
        if self._child is None:
            self._child = Child(
                self.options, self.project.cache, output=self._output, errors=self._output
            )
        return self._child

    def _exchange(self, image: Image, call: Call) -> tuple[Returned | Ending, list[Finding]]:
        child, findings = self._get_child(), []
        if image.key not in self._loaded:
            self._loaded.add(image.key)
            child.send(Load(image))
        child.send(call)
        seconds = self.project.settings.test.timeout
        answer: Returned | Ending | None = None
        try:
            for notice in child.notices(seconds):
                if isinstance(notice, Finding):
                    findings.append(notice)
                elif isinstance(notice, Lines):
                    self.coverage.add(notice)
                elif isinstance(notice, CountRegisters):
                    libraries = Libraries(self.project, self.options)
                    child.send(libraries.count_registers(self._plans[notice.key]))
                elif isinstance(notice, Returned | Ending):
                    answer = notice
                    break
            else:
                findings.append(death(child.wait(), call.place))
        except TimeoutError:
            message = f"this call was stopped after {seconds:g} s"
            advice = "if it does need so long, raise the setting `test.timeout`"
            findings.append(Finding(*call.place, "hang", "error", message, advice))
        finally:
            # After an error a GPU's context may be unusable.
            if not isinstance(answer, Returned) or (
                self.options.on_gpu and answer.error_code >= 700
            ):
                self.close()
        return answer or Ending("fault"), findings

    def _relay_output(self) -> str:
        """What kernels and launchers print belongs to the test that is running now."""
        self._output.seek(0)
        text = self._output.read().decode(errors="replace")
        self._output.seek(0)
        self._output.truncate()
        sys.stdout.write(text)
        return text


# Under `nfc test` there is one, for the command's project. Otherwise each project has its own.
SESSIONS: dict[Path | None, Session] = {}


def _option(name: str) -> Any:
    """The API works without pytest too."""
    plugin = sys.modules.get("nfc_tools.testing.plugin")
    return plugin.option(name) if plugin else None


def session_for(folder: Path) -> Session:
    if None in SESSIONS:
        return SESSIONS[None]
    project = Project.around(folder)
    if project.root not in SESSIONS:
        options = options_for(project, _option("backend"), bool(_option("unchecked")))
        SESSIONS[project.root] = Session(project, options)
    return SESSIONS[project.root]


def backend() -> str:
    """Where kernels run: "gpu" or "cpu-executor"."""
    return backend_name(session_for(Path.cwd()).options)
