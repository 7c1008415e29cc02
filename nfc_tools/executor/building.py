"""From users' sources to one shared library, for the executor or for a GPU."""

import re
from functools import cached_property
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from nfc_tools.errors import MissingTool, NfcError
from nfc_tools.executor import forwarding, model
from nfc_tools.executor.linking import device_link, is_relocatable, link, linker_flags, output_of
from nfc_tools.executor.messages import Image, Options, Registers, Toolkit
from nfc_tools.project.cache import code_digest, digest
from nfc_tools.project.files import SourceFile
from nfc_tools.project.project import Project
from nfc_tools.project.sections.build import BuildOptions
from nfc_tools.report.finding import Finding
from nfc_tools.toolchain.architectures import Architecture, architecture
from nfc_tools.toolchain.builder import Build, Builder
from nfc_tools.toolchain.commands import Job, arch_flags
from nfc_tools.toolchain.parallel import in_threads
from nfc_tools.toolchain.resources import parse_resources

# Flags of the project's that would undo those chosen here.
_OVERRULED = re.compile(
    r"-O\w?|-G|-g|-lineinfo|--generate-line-info|--device-debug|--?dopt=.*|-Werror.*|-flto.*"
    r"|-(arch|code|gencode)=.*"
)
_RELOCATABLE = "-rdc=true"
_USES_OTHER_FILES = re.compile(
    "Unresolved extern function|treated as a static definition|requires separate compilation"
)


class Unit(Struct, frozen=True):
    source: SourceFile
    # Code that is compiled as if it stood at the end of the source.
    appended: str = ""


class Plan(Struct, frozen=True):
    units: tuple[Unit, ...]
    # On top of the project's own.
    more: BuildOptions = BuildOptions()
    is_program: bool = False


class BuildFailed(Exception):
    def __init__(self, findings: list[Finding]) -> None:
        self.findings = findings


class _NeedsDeviceLinking(Exception):
    pass


class Libraries:
    def __init__(self, project: Project, options: Options) -> None:
        self._project = project
        self._options = options
        self.builder = Builder(project)

    def jobs(self, plan: Plan) -> list[Job]:
        return [self._job(unit, plan) for unit in plan.units]

    def build(self, plan: Plan) -> tuple[Image, list[Build]]:
        project, jobs = self._project, self.jobs(plan)
        try:
            builds = in_threads(self._compile, jobs, jobs=project.jobs)
        except _NeedsDeviceLinking:
            return self.build(_relocatable(plan))
        errors = [each for build in builds for each in build.findings if each.severity == "error"]
        if errors:
            raise BuildFailed(errors)
        objects = [build.files["output"] for build in builds]
        flags = [flag for job in jobs for flag in linker_flags(job.options, self._options.on_gpu)]
        has_cuda = any(unit.source.language == "cuda" for unit in plan.units)
        key = digest("image", code_digest("executor"), self.builder.host.identity, flags, *objects)
        image = project.cache.get(key, Image)
        if image is None:
            runtime = self._toolkit.runtime if has_cuda and self._options.on_gpu else ""
            if runtime and any(map(is_relocatable, objects)):
                objects.append(
                    device_link([*self.builder.nvcc.command, *self._gpu_flags(plan)], objects)
                )
            compiler = self.builder.host.path
            content, functions = link(compiler, objects, flags, has_cuda=has_cuda, runtime=runtime)
            folders = self.builder.toolkit_include_dirs
            toolkit = self._toolkit if folders else Toolkit()
            path = str(plan.units[0].source.path)
            image = Image(key, content, functions, path, self._arch(plan), folders, toolkit)
            project.cache.put(key, image)
        return image, builds

    def count_registers(self, plan: Plan) -> Registers:
        """Only the optimiser can tell, so this costs another compiler call for each source."""
        arch = self._arch(plan)
        flags = ("-cubin", f"-arch=sm_{arch}", "-Xptxas=-v")
        jobs = [
            replace(job, flags=flags, keep=())
            for job in self.jobs(plan)
            if job.source.language == "cuda"
        ]
        try:
            builds = in_threads(self._compile, jobs, jobs=self._project.jobs)
        except _NeedsDeviceLinking:
            return self.count_registers(_relocatable(plan))
        if failed := next((build for build in builds if not build.succeeded), None):
            raise NfcError(f"the optimised build fails: {failed.findings[0].message}")
        found = [kernel for build in builds for kernel in parse_resources("", build)]
        # Of static kernels that share a signature, the smallest stands for all.
        found.sort(key=lambda kernel: -kernel.registers)
        return Registers({kernel.signature: kernel.registers for kernel in found})

    def _build_options(self, unit: Unit, plan: Plan) -> BuildOptions:
        return self._project.build_options(unit.source.path).extended(plan.more, self._project.root)

    def _named_archs(self, plan: Plan) -> list[Architecture]:
        options = [self._build_options(unit, plan) for unit in plan.units]
        names = [name for each in options for name in each.arch]
        return list(filter(None, map(architecture, names)))

    def _gpu_flags(self, plan: Plan) -> list[str]:
        """Not -arch=native, which hides the GPU from the cache and lacks such features as wgmma."""
        own = self._options.gpu_arch
        features = min(
            (
                each.features
                for each in self._named_archs(plan)
                if each.number == own and each.features
            ),
            default="",
        )
        return arch_flags(f"sm_{own}{features}")

    def _arch(self, plan: Plan) -> int:
        """The newest that the executor has and that is no newer than the project's newest."""
        numbers = [each.number for each in self._named_archs(plan)]
        newest, known = max(numbers, default=model.DEFAULT_ARCH), sorted(model.SHARED_OPT_IN)
        return max((arch for arch in known if arch <= newest), default=known[0])

    def _job(self, unit: Unit, plan: Plan) -> Job:
        # In a library for tests every function must stay callable, just as it was declared.
        host = ["-fPIC", "-O2", "-g1"] if plan.is_program else ["-fPIC", "-O0", "-g"]
        flags = [f"-Xcompiler={','.join(host)}"]
        if unit.source.language != "cuda":
            flags = host
        elif self._options.on_gpu:
            flags += self._gpu_flags(plan)
        else:
            # nvcc's optimiser erases faults. The machine code is unused, but ptxas checks limits.
            arch = self._arch(plan)
            flags += ["-G" if self._options.is_checked else "-lineinfo", "--no-compress"]
            flags += [f"-gencode=arch=compute_{arch},code={to}_{arch}" for to in ("sm", "compute")]
            flags.append("-Xptxas=-O0")
        options = self._build_options(unit, plan)
        options = replace(
            options,
            arch=(),
            nvcc_flags=_without_overruled(options.nvcc_flags),
            host_flags=_without_overruled(options.host_flags),
        )
        return self.builder.job(
            unit.source, ["-c", *flags], options=options, appended=unit.appended, keep=["output"]
        )

    def _compile(self, job: Job) -> Build:
        may_link = _RELOCATABLE not in job.options.nvcc_flags
        try:
            build = self.builder.cached(job) or self.builder.run(job)
        except MissingTool:
            raise
        except NfcError as error:
            if may_link and _USES_OTHER_FILES.search(str(error)):
                raise _NeedsDeviceLinking from None
            raise NfcError(f"{job.source.path.name}: {error}") from None
        if may_link and _USES_OTHER_FILES.search(build.log):
            raise _NeedsDeviceLinking
        return build

    @cached_property
    def _toolkit(self) -> Toolkit:
        nvcc = self.builder.nvcc
        key = digest("toolkit", nvcc.identity, nvcc.include_dirs, forwarding.layout_probe())
        if known := self._project.cache.get(key, Toolkit):
            return known
        command = [self.builder.host.path, *(f"-I{folder}" for folder in nvcc.include_dirs)]
        probe = forwarding.layout_probe().encode()
        assembly = output_of([*command, "-S", "-o", "-", "-x", "c", "-"], self._project.root, probe)
        found = re.findall(r"# nfc (\S+) (\d+) (\d+)", assembly)
        fields = {name: (int(first), int(second)) for name, first, second in found}
        version, size = fields.pop("=")
        homes = (Path(folder).resolve().parent for folder in nvcc.include_dirs)
        runtimes = (str(each) for home in homes for each in home.glob("lib*/**/libcudart.so*"))
        toolkit = Toolkit(version, next(runtimes, "libcudart.so"), fields | {"": (0, size)})
        self._project.cache.put(key, toolkit)
        return toolkit


def _relocatable(plan: Plan) -> Plan:
    return replace(plan, more=replace(plan.more, nvcc_flags=(*plan.more.nvcc_flags, _RELOCATABLE)))


def _without_overruled(flags: tuple[str, ...]) -> tuple[str, ...]:
    """A flag that follows one such as -Xptxas is that one's value, and stays."""
    kept: list[str] = []
    for previous, flag in zip(("", *flags), flags, strict=False):
        is_value = previous.startswith("-X") and "=" not in previous
        is_dropped = _OVERRULED.fullmatch(flag) or (previous == "-Werror" and flag[:1] != "-")
        if is_value or not is_dropped:
            kept.append(flag)
    return tuple(kept)
