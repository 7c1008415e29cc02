"""One safe, cached call of a compiler. Every stage that compiles goes through here."""

import copy
import math
import os
import re
import signal
import threading
import time
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from nfc_tools.errors import NfcError
from nfc_tools.project.cache import code_digest, digest
from nfc_tools.project.files import SourceFile
from nfc_tools.project.portable import portable, restored
from nfc_tools.project.project import Project
from nfc_tools.project.sections.build import BuildOptions
from nfc_tools.project.text import read_source
from nfc_tools.report.finding import Finding
from nfc_tools.toolchain import commands, compilers, process
from nfc_tools.toolchain.commands import Job
from nfc_tools.toolchain.compilers import HostCompiler, Nvcc
from nfc_tools.toolchain.dependencies import Dependencies, Snapshot, files_read, split_search_list
from nfc_tools.toolchain.diagnostics import FRONT_END, Diagnostics
from nfc_tools.toolchain.frameworks import Frameworks
from nfc_tools.toolchain.memory import GIB, MemoryBudget

_KILLED = re.compile(
    r"^(?!\s).*(\bKilled\b|died due to signal 9|out of memory|std::bad_alloc)", re.MULTILINE
)
_HEAVY_LIBRARIES = re.compile(r"(^|/)(torch|ATen|paddle|cutlass|cute)/")


class Build(Struct, frozen=True):
    # If not, `findings` holds at least one error.
    succeeded: bool
    findings: list[Finding]
    log: str
    # The content of the files that were asked for, by name.
    files: dict[str, bytes]
    # The source, and every header that it read.
    read: tuple[str, ...]
    # Names this result by all that went into it, so it can key what is derived from it. It is
    # empty where that could not be told, and then nothing derived may be cached.
    key: str = ""
    # What to look at to tell whether the result still holds. Set along with `key`.
    inputs: Dependencies | None = None
    from_cache: bool = False


class _Entry(Struct):
    build: bytes
    files: dict[str, bytes]


class OutOfTime(NfcError):
    def __init__(self) -> None:
        super().__init__("the time budget ran out")


class _Killed(NfcError):
    pass


class Builder:
    """Threads may share one. It looks at each file once, so make a new one after an edit."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._snapshot = Snapshot()
        self._frameworks = Frameworks(project.root)
        self._memory = MemoryBudget()
        self._finding_tools = threading.Lock()

    def renewed(self, project: Project | None = None) -> "Builder":
        """One that looks at the files afresh, and shares these compilers and this memory budget."""
        with self._finding_tools:
            _ = self._nvcc_if_any
            builder = copy.copy(self)
        builder._project = project or self._project
        builder._snapshot = Snapshot()
        return builder

    @cached_property
    def nvcc(self) -> Nvcc:
        return compilers.find_nvcc(self._project)

    @cached_property
    def host(self) -> HostCompiler:
        return compilers.find_host_compiler(self._project)

    @cached_property
    def _nvcc_if_any(self) -> Nvcc | None:
        try:
            return self.nvcc
        except NfcError:
            return None

    @property
    def toolkit_include_dirs(self) -> tuple[str, ...]:
        return self._nvcc_if_any.include_dirs if self._nvcc_if_any else ()

    def build(
        self,
        source: SourceFile,
        flags: Sequence[str],
        *,
        options: BuildOptions | None = None,
        appended: str = "",
        keep: Sequence[str] = (),
    ) -> Build:
        """Compile a CUDA source with nvcc, or a C or C++ one with the host compiler.

        `flags` say what to make, and must be nfc's own: they are passed as they are. `options` are
        the project's for this source, unless given. `keep` holds patterns of the files wanted:
        "output" is the compiler's output, and nvcc also leaves its intermediates, such as "*.ptx".

        Faulty code gives a failed Build. NfcError, whose message leaves the path to the caller,
        means that the compiler could not judge it: absent, killed, timed out or badly set up.
        """
        job = self.job(source, flags, options=options, appended=appended, keep=keep)
        return self.cached(job) or self.run(job)

    def job(
        self,
        source: SourceFile,
        flags: Sequence[str],
        *,
        options: BuildOptions | None = None,
        appended: str = "",
        keep: Sequence[str] = (),
    ) -> Job:
        """What `build` would do, for a caller that takes `cached` and `run` as separate steps."""
        read_source(source.path)
        options = options or self._project.build_options(source.path)
        headers = self._project.includes.reach(source.path).unresolved
        with self._finding_tools:
            nvcc = self.nvcc if source.language == "cuda" else self._nvcc_if_any
            options = self._frameworks.completed(options, headers, nvcc.major if nvcc else "")
        return Job(source, options, tuple(flags), appended, tuple(keep))

    def cached(self, job: Job) -> Build | None:
        key = self._key(job)
        dependencies = restored(
            self._project.cache.get_bytes(key), Dependencies, self._project.root
        )
        if dependencies is None:
            return None
        entry = self._project.cache.get(self._result_key(key, dependencies), _Entry)
        build = restored(entry.build, Build, self._project.root) if entry else None
        return (
            replace(build, files=entry.files, inputs=dependencies, from_cache=True)
            if entry and build
            else None
        )

    def run(self, job: Job, *, deadline: float = math.inf) -> Build:
        """Raises OutOfTime if it is not done when `time.monotonic()` reaches `deadline`."""
        try:
            with self._memory.claim(self._expected_memory(job.source)):
                return self._run(job, deadline)
        except _Killed:
            with self._memory.claim(None):
                return self._run(job, deadline)

    def recipe(self, job: Job) -> str:
        """Stands for all that goes into a job, except the content of files."""
        with self._finding_tools:
            if job.source.language == "cuda":
                tools = (self.nvcc.identity, *self.nvcc.command[1:])
            else:
                tools = (self.host.identity,)
            toolkit = self.toolkit_include_dirs
        variables = compilers.influential_variables()
        # What a compiler makes has paths built in, so it is good for one checkout only.
        place = str(self._project.root) if job.keep else ""
        settled = portable((tools, toolkit, variables, job), self._project.root)
        return digest(code_digest("toolchain"), settled, place)

    def state(self, inputs: Dependencies) -> dict[str, str]:
        """The digest of each file that was read, and of each that exists and might have been."""
        return {path: self._snapshot.digest(path) for path in self._snapshot.present(inputs)}

    def _key(self, job: Job) -> str:
        return digest(self.recipe(job), self._snapshot.digest(str(job.source.path)))

    def _result_key(self, key: str, dependencies: Dependencies) -> str:
        state = list(self.state(dependencies).items())
        return digest(key, portable((dependencies.read, state), self._project.root))

    def _expected_memory(self, source: SourceFile) -> int:
        reach = self._project.includes.reach(source.path)
        names = (*reach.unresolved, *map(str, reach.headers))
        return 5 * GIB if any(map(_HEAVY_LIBRARIES.search, names)) else GIB

    def _run(self, job: Job, deadline: float) -> Build:
        from tempfile import TemporaryDirectory

        root = self._project.root
        key = self._key(job)
        with TemporaryDirectory(prefix="nfc-") as name:
            scratch = Path(name).resolve()
            if job.source.language == "cuda":
                command = commands.nvcc_command(self.nvcc, job, scratch)
            else:
                command = commands.host_command(self.host, job, self.toolkit_include_dirs, scratch)
            status, output = self._call(command, scratch, deadline)
            log, folders = split_search_list(output)
            findings = Diagnostics(job.source.path, root, scratch).parse(log)
            if status != 0 and all(finding.severity != "error" for finding in findings):
                raise _failure(status, log)
            headers = [os.path.join(root, path) for path in files_read(scratch)]
            files = {
                file.name: file.read_bytes() for each in job.keep for file in scratch.glob(each)
            }

        read = tuple(dict.fromkeys((str(job.source.path), *headers)))
        build = Build(status == 0, findings, log, files, read)
        if not (headers and folders and _is_repeatable(build, job)):
            return build
        mentioned = (*job.options.defines, job.appended)
        # A forced include is first looked for in the working folder.
        folders = [os.path.join(root, folder) for folder in (*folders, "")]
        dependencies = self._snapshot.dependencies(read, folders, mentioned)
        return build if dependencies is None else self._stored(build, key, dependencies)

    def _call(self, command: list[str], scratch: Path, deadline: float) -> tuple[int, str]:
        environment = {**compilers.environment(), "TMPDIR": str(scratch)}
        timeout = min(self._project.settings.compile.timeout, deadline - time.monotonic())
        if timeout <= 0:
            raise OutOfTime
        try:
            done = process.run(command, cwd=self._project.root, env=environment, timeout=timeout)
        except process.TimedOut as error:
            if time.monotonic() >= deadline:
                raise OutOfTime from None
            raise NfcError(f"{error}; the setting `compile.timeout` can allow more") from None
        return done.returncode, (done.stderr + done.stdout).decode(errors="replace")

    def _stored(self, build: Build, key: str, dependencies: Dependencies) -> Build:
        result_key = self._result_key(key, dependencies)
        if not self._snapshot.is_current(self._snapshot.present(dependencies)):
            return build
        root = self._project.root
        # A header named by its full path stays where it is when the checkout moves.
        if not build.files and any(name.startswith(f"{root}/") for name in dependencies.names):
            return build
        build = replace(build, key=result_key)
        entry = _Entry(portable(replace(build, files={}), root), build.files)
        self._project.cache.put(result_key, entry)
        self._project.cache.put_bytes(key, portable(dependencies, root))
        return replace(build, inputs=dependencies)


def _is_repeatable(build: Build, job: Job) -> bool:
    """Whether the result follows from the files that are known to have been read, and no others."""
    if any(commands.names_options_file(value) for _, value in compilers.influential_variables()):
        return False
    if build.succeeded:
        return True
    # A compiler that gives up may have met a full disk, or not have said all that it read. nvcc
    # has said so once its front end runs.
    if re.search(r"fatal error|catastrophic error|internal (compiler )?error", build.log):
        return False
    return job.source.language != "cuda" or any(
        found and found["kind"] == "error" for found in map(FRONT_END.match, build.log.split("\n"))
    )


def _failure(status: int, log: str) -> NfcError:
    if status in (-signal.SIGKILL, 128 + signal.SIGKILL) or _KILLED.search(log):
        return _Killed(
            "the compiler was killed even when run alone, most likely for lack of memory; "
            "give the machine more, or split the file"
        )
    lines = [" ".join(line.split()) for line in log.splitlines() if line.strip()]
    complaint = "\n".join(line for line in lines[-5:] if not line.startswith("ptxas info"))
    return NfcError(f"the compiler failed: {complaint or f'status {status}, with no message'}")
