"""All that the stages need to know of a repository."""

import os
from collections import defaultdict
from functools import cache as cache_results
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from nfc_tools.errors import NfcError
from nfc_tools.project.cache import Cache, default_folder
from nfc_tools.project.files import SourceFile, classify, existing, language_of, names_below
from nfc_tools.project.patterns import matches
from nfc_tools.project.sections.build import BuildOptions
from nfc_tools.project.settings import Settings, find_settings

if TYPE_CHECKING:
    from nfc_tools.project.compile_commands import CompileCommands
    from nfc_tools.project.includes import IncludeGraph

_NO_OPTIONS = BuildOptions()
# Where build tools leave their database, in order of preference.
_USUAL_DATABASES = ("compile_commands.json", "build/compile_commands.json")


class Project:
    def __init__(
        self,
        root: Path,
        settings: Settings,
        cache: Cache,
        *,
        given: BuildOptions = _NO_OPTIONS,
        jobs: int | None = None,
        configuration: str = "",
    ) -> None:
        """`given` holds options from the command line, which go on top of the settings."""
        if configuration and configuration not in settings.configurations:
            known = ", ".join(settings.configurations) or "none"
            raise NfcError(
                f"no configuration is named `{configuration}`; the settings have {known}"
            )
        self.configuration = configuration
        self.root = root
        self.settings = settings
        self.cache = cache
        self.given = _NO_OPTIONS.extended(given, Path.cwd())
        self.jobs = jobs or _usable_cores()
        self._options = _NO_OPTIONS.extended(settings, root)
        self.build_options = cache_results(self._build_options)

    @classmethod
    def around(
        cls,
        folder: Path,
        *,
        use_cache: bool = True,
        given: BuildOptions = _NO_OPTIONS,
        jobs: int | None = None,
        configuration: str = "",
    ) -> "Project":
        """The project that `folder` belongs to."""
        root, settings = find_settings(folder.resolve())
        cache = Cache(default_folder if use_cache else None)
        return cls(root, settings, cache, given=given, jobs=jobs, configuration=configuration)

    def variants(self) -> list["Project"]:
        """The project in each of its named configurations, unless it has none or is in one."""
        if self.configuration or not self.settings.configurations:
            return [self]
        return [
            Project(
                self.root,
                self.settings,
                self.cache,
                given=self.given,
                jobs=self.jobs,
                configuration=name,
            )
            for name in self.settings.configurations
        ]

    def _build_options(self, path: Path) -> BuildOptions:
        """How to build one file. Include folders are absolute."""
        options = self._options
        if self.compile_commands and (built := self.compile_commands.options(path)):
            options = built.extended(options, self.root)
        for override in self.settings.overrides:
            if self.matches(override.paths, path):
                options = options.extended(override, self.root)
        chosen = self.settings.configurations.get(self.configuration)
        if chosen and (not chosen.paths or self.matches(chosen.paths, path)):
            options = options.extended(chosen, self.root)
        return options.extended(self.given, self.root)

    @cached_property
    def compile_commands(self) -> "CompileCommands | None":
        setting = self.settings.compile_commands
        names = (setting,) if isinstance(setting, str) else _USUAL_DATABASES * setting
        for name in names:
            if (self.root / name).is_file():
                from nfc_tools.project.compile_commands import CompileCommands

                return CompileCommands(self.root / name)
        if isinstance(setting, str):
            advice = "configure the build"
            raise NfcError(f"`compile-commands` names {setting}, which is absent; {advice}")
        return None

    def matches(self, patterns: tuple[str, ...], path: Path) -> bool:
        return matches(patterns, path, self.root)

    def classify(self, path: Path) -> SourceFile | None:
        return classify(path, self.settings, self.root)

    def is_cpp(self, path: str) -> bool:
        """C and CUDA count too. Quicker than `classify`, for asking of every file."""
        return language_of(path, self.settings, self.root) not in (None, "python")

    @cached_property
    def all_files(self) -> list[Path]:
        """Every file of the project, excluded ones too: those can still be included."""
        return existing(self.all_names)

    @cached_property
    def all_names(self) -> list[str]:
        """Quicker than `all_files`, but some of these may not be there."""
        return names_below(self.root)

    def names_ending_in(self, last_part: str) -> list[str]:
        return self._by_name.get(last_part, [])

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        by_name = defaultdict(list)
        for path in self.all_names:
            by_name[path.rpartition("/")[2]].append(path)
        return by_name

    @cached_property
    def sources(self) -> list[SourceFile]:
        """The project's source files and headers that the settings do not exclude."""
        found = filter(None, map(self.classify, self.all_files))
        return [each for each in found if not self.matches(self.settings.exclude, each.path)]

    @cached_property
    def includes(self) -> "IncludeGraph":
        from nfc_tools.project.includes import IncludeGraph

        return IncludeGraph(self)

    def forget_contents(self) -> None:
        """Call after rewriting files, so that they are read again."""
        vars(self).pop("includes", None)


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
