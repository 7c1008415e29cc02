"""All that a run of a test file looked at. While none of it has changed, a pass still holds."""

import os
import sys
import sysconfig
from pathlib import Path
from types import FrameType
from typing import Any

import msgspec
from msgspec import Struct

from nfc_tools.executor.building import Libraries, Plan
from nfc_tools.project.cache import digest
from nfc_tools.toolchain.builder import Build
from nfc_tools.toolchain.dependencies import Dependencies

_OWN_CODE = os.path.join(Path(__file__).parents[1], "")
_RUNNER = os.path.join(Path(__file__).parent, "runner.py")
_INSTALLED = ("<", *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")))
_UNFOLLOWED = ("subprocess.Popen", "os.system", "os.posix_spawn", "os.fork", "socket.connect")


class Built(Struct):
    # As JSON, since it holds paths.
    plan: bytes
    dependencies: list[Dependencies]
    state: str


class Inputs(Struct):
    files: dict[str, str] = {}
    variables: dict[str, str | None] = {}
    builds: list[Built] = []

    def are_unchanged(self, libraries: Libraries, states: dict[str, str]) -> bool:
        """`states` spares the files that all tests share a second look."""
        for path, state in self.files.items():
            if path not in states:
                states[path] = _state(path)
            if states[path] != state:
                return False
        if any(os.environ.get(name) != value for name, value in self.variables.items()):
            return False
        for built in self.builds:
            plan = msgspec.json.decode(
                built.plan, type=Plan, dec_hook=lambda kind, text: kind(text)
            )
            if not all(unit.source.path.is_file() for unit in plan.units):
                return False
            if _build_state(libraries, plan, built.dependencies) != built.state:
                return False
        return True


def built(libraries: Libraries, plan: Plan, builds: list[Build]) -> Built | None:
    dependencies = [build.inputs for build in builds if build.inputs]
    if len(dependencies) < len(builds):
        return None
    state = _build_state(libraries, plan, dependencies)
    return Built(msgspec.json.encode(plan, enc_hook=str), dependencies, state)


def _build_state(libraries: Libraries, plan: Plan, dependencies: list[Dependencies]) -> str:
    builder = libraries.builder
    return digest([*map(builder.recipe, libraries.jobs(plan))], [*map(builder.state, dependencies)])


def _state(path: str) -> str:
    try:
        if os.path.isdir(path):
            names = (name for name in os.listdir(path) if not name.startswith((".", "__pycache__")))
            return digest(sorted(names))
        if path.startswith(_INSTALLED) or not os.path.isfile(path):
            status = os.stat(path)
            return f"{status.st_size} {status.st_mtime_ns}"
        return digest(Path(path).read_bytes())
    except OSError:
        return ""


class Watcher:
    """Notes each file and variable as the tests first look at it, until the process ends."""

    def __init__(self, test: Path, scratch: str) -> None:
        self._inputs = Inputs()
        self._is_complete = True
        self._is_busy = False
        self._ignored = (scratch, "/proc/", "/sys/", "/dev/")
        self._note_file(test)
        sys.addaudithook(self._audit)
        # These two raise no audit event.
        look_up, stat = type(os.environ).__getitem__, os.stat

        def noting_look_up(environment: Any, name: str) -> Any:
            if environment is os.environ and self._is_the_tests_doing(needs_their_frame=True):
                self._note_variable(name)
            return look_up(environment, name)

        def noting_stat(path: Any, **options: Any) -> os.stat_result:
            if self._is_the_tests_doing(needs_their_frame=True):
                self._note_file(path)
            return stat(path, **options)

        type(os.environ).__getitem__ = noting_look_up  # type: ignore[method-assign]
        os.stat = noting_stat

    def result(self, builds: list[Built | None]) -> Inputs | None:
        for module in list(sys.modules.values()):
            self._note_file(vars(module).get("__file__") if hasattr(module, "__dict__") else None)
        self._inputs.builds = [each for each in builds if each]
        return self._inputs if self._is_complete and all(builds) else None

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("open", "os.listdir", "os.scandir", "ctypes.dlopen"):
            if self._is_the_tests_doing(needs_their_frame=False):
                self._note_file(arguments[0])
        elif event in _UNFOLLOWED and self._is_the_tests_doing(needs_their_frame=True):
            self._is_complete = False

    def _is_the_tests_doing(self, *, needs_their_frame: bool) -> bool:
        """What nfc does on their behalf is covered by the builds."""
        frame: FrameType | None = sys._getframe(2)
        while frame and not self._is_busy:
            file = frame.f_code.co_filename
            if file.startswith(_OWN_CODE):
                return file == _RUNNER and not needs_their_frame
            if not file.startswith(_INSTALLED):
                return True
            frame = frame.f_back
        return not self._is_busy and not needs_their_frame

    def _note_variable(self, name: str) -> None:
        if name != "TMPDIR" and not name.startswith("PYTEST_"):
            self._is_busy = True
            self._inputs.variables.setdefault(name, os.environ.get(name))
            self._is_busy = False

    def _note_file(self, named: Any) -> None:
        if not isinstance(named, str | bytes | os.PathLike):
            return
        path = os.path.abspath(os.fsdecode(named))
        is_new = path not in self._inputs.files and "__pycache__" not in path
        if is_new and not path.startswith(self._ignored):
            self._is_busy = True
            self._inputs.files[path] = _state(path)
            self._is_busy = False
