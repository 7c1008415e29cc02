"""Looking at a repository, writing the settings that it needs, and saying what to do next."""

import os
import shlex
from importlib import metadata
from pathlib import Path

from msgspec import Struct

from nfc_tools.adopt import hook_config, settings_file
from nfc_tools.adopt.cmake import configure_command
from nfc_tools.adopt.doctor import missing_distributions
from nfc_tools.adopt.guessed_flags import guess_options
from nfc_tools.adopt.recorded_flags import record_options
from nfc_tools.adopt.style import choose_style
from nfc_tools.adopt.vendored import vendored_patterns
from nfc_tools.errors import MissingTool, NfcError
from nfc_tools.project import git
from nfc_tools.project.files import SourceFile
from nfc_tools.project.project import Project
from nfc_tools.project.settings import SETTINGS_FILES, parse_settings
from nfc_tools.report.wording import count, short_path
from nfc_tools.toolchain.compilers import find_nvcc

# The oldest architecture with bfloat16, which kernels for machine learning take for granted.
_USUAL_ARCH = "sm_80"
# With the other steps, this keeps adoption within five minutes. A source can take one by itself.
_BASELINE_SECONDS = 180
_FEW_SOURCES_A_CORE = 3


class Step(Struct):
    command: str
    purpose: str


class Outcome(Struct):
    done: list[str] = []
    steps: list[Step] = []
    problems: list[str] = []


def init(project: Project, build_command: str | None = None) -> Outcome:
    outcome = Outcome()
    existing = _settings_file(project.root)
    exclude = () if existing else tuple(vendored_patterns(project))
    files = [file for file in project.sources if not project.matches(exclude, file.path)]
    sources = [file for file in files if file.language != "python" and not file.is_header]
    paths = [source.path for source in sources]

    recorded = record_options(build_command, Path.cwd()) if build_command else {}
    if recorded:
        seen = count(len(recorded.keys() & paths), "source")
        outcome.done.append(f"Recorded the flags of {seen} from the build.")
    cmake = None if recorded else _cmake_step(project)
    if existing is None:
        has_database = cmake is not None or (project.compile_commands and not recorded)
        unrecorded = [source for source in sources if source.path not in recorded]
        folders, options = guess_options(project, [] if has_database else unrecorded)
        has_cuda = any(source.language == "cuda" for source in sources)
        style = choose_style(project, files)
        settings = {
            "exclude": list(exclude),
            "arch": [_USUAL_ARCH] if has_cuda and not has_database else [],
            "include-dirs": [os.path.relpath(folder, project.root) for folder in folders],
            "format": {"exclude": style.exclude, "changed-lines-only": style.changed_lines_only},
            "lint": {"exclude": style.lint_exclude},
            "overrides": settings_file.overrides_for(project.root, options | recorded, paths),
        }
        file = project.root / SETTINGS_FILES[0]
        settings_file.create(file, settings, ["Settings for nfc.", *style.reasons])
        outcome.done += [f"Wrote {short_path(str(file))}.", *style.reasons]
        if unrecorded and not has_database and not recorded:
            outcome.done.append("Flags are guessed; `nfc init --build COMMAND` records exact ones.")
        if exclude:
            outcome.done.append(f"Left out other people's code: {', '.join(exclude)}")
    elif recorded:
        settings_file.add_overrides(
            existing, settings_file.overrides_for(project.root, recorded, paths)
        )
        outcome.done.append(f"Added them to {short_path(str(existing))}.")
    else:
        outcome.done.append(f"Kept the settings in {short_path(str(existing))}.")

    outcome.steps += _supplies(project, sources)
    outcome.steps += [cmake] if cmake else []
    if files:
        outcome.steps.append(_baseline_step(project, sources))
    outcome.steps.append(Step("nfc check", "fails only on new ones" if files else "the main job"))
    _add_hooks(project, outcome)
    return outcome


def _settings_file(root: Path) -> Path | None:
    files = [root / name for name in SETTINGS_FILES if (root / name).is_file()]
    return next((file for file in files if parse_settings(file, file.read_bytes())), None)


def _baseline_step(project: Project, sources: list[SourceFile]) -> Step:
    purpose = "accepts today's findings"
    if len(sources) <= _FEW_SOURCES_A_CORE * project.jobs:
        return Step("nfc baseline", purpose)
    purpose += f"; repeat it later if {count(len(sources), 'source')} need more time"
    return Step(f"nfc baseline --time-budget {_BASELINE_SECONDS}", purpose)


def _cmake_step(project: Project) -> Step | None:
    command = configure_command(project, _USUAL_ARCH)
    purpose = "writes the flags that nfc reads, even if it then misses a library to link"
    return Step(command, purpose) if command else None


def _supplies(project: Project, sources: list[SourceFile]) -> list[Step]:
    steps = []
    if any(source.language == "cuda" for source in sources):
        try:
            find_nvcc(project)
        except MissingTool:
            command = shlex.join(["pip", "install", _compiler_wheels()])
            steps.append(Step(command, "a compiler, in nfc's own environment"))
    if missing := missing_distributions(project, sources):
        steps.append(Step(shlex.join(["pip", "install", *missing]), "headers that sources include"))
    return steps


def _compiler_wheels() -> str:
    """What the `nvcc` extra requires."""
    required = metadata.requires("nfc-tools") or ()
    return next(each.partition(";")[0] for each in required if each.startswith("cuda-toolkit"))


def _add_hooks(project: Project, outcome: Outcome) -> None:
    top = git.top_level(project.root)
    if top is None:
        outcome.done.append("Added no hook, since this is not a git repository.")
        return
    try:
        added = hook_config.add_hooks(top)
    except NfcError as error:
        outcome.problems.append(str(error))
        return
    verb = "Added the hooks nfc-format and nfc-lint to" if added else "Kept nfc's hooks in"
    outcome.done.append(f"{verb} {hook_config.FILE_NAME}.")
    outcome.steps.append(Step("pre-commit install", "runs format and lint on each commit"))
