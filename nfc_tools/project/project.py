"""All that the stages need to know of a repository."""

import os
from functools import cached_property
from pathlib import Path

from nfc_tools.project.cache import Cache, default_folder
from nfc_tools.project.files import SourceFile, classify, files_below
from nfc_tools.project.includes import IncludeGraph
from nfc_tools.project.patterns import matches
from nfc_tools.project.sections.build import BuildOptions
from nfc_tools.project.settings import Settings, find_settings

_NO_OPTIONS = BuildOptions()


class Project:
    def __init__(
        self,
        root: Path,
        settings: Settings,
        cache: Cache,
        *,
        given: BuildOptions = _NO_OPTIONS,
        jobs: int | None = None,
    ) -> None:
        """`given` holds options from the command line, which go on top of the settings."""
        self.root = root
        self.settings = settings
        self.cache = cache
        self.given = _NO_OPTIONS.extended(given, Path.cwd())
        self.jobs = jobs or _usable_cores()
        self._options = _NO_OPTIONS.extended(settings, root)

    @classmethod
    def around(
        cls,
        folder: Path,
        *,
        use_cache: bool = True,
        given: BuildOptions = _NO_OPTIONS,
        jobs: int | None = None,
    ) -> "Project":
        """The project that `folder` belongs to."""
        root, settings = find_settings(folder.resolve())
        cache = Cache(default_folder() if use_cache else None)
        return cls(root, settings, cache, given=given, jobs=jobs)

    def build_options(self, path: Path) -> BuildOptions:
        """How to build one file. Include folders are absolute."""
        options = self._options
        for override in self.settings.overrides:
            if self.matches(override.paths, path):
                options = options.extended(override, self.root)
        return options.extended(self.given, self.root)

    def matches(self, patterns: tuple[str, ...], path: Path) -> bool:
        return matches(patterns, path, self.root)

    def classify(self, path: Path) -> SourceFile | None:
        return classify(path, self.settings, self.root)

    @cached_property
    def all_files(self) -> list[Path]:
        """Every file of the project, excluded ones too: those can still be included."""
        return files_below(self.root)

    @cached_property
    def sources(self) -> list[SourceFile]:
        """The project's source files and headers that the settings do not exclude."""
        found = filter(None, map(self.classify, self.all_files))
        return [each for each in found if not self.matches(self.settings.exclude, each.path)]

    @cached_property
    def includes(self) -> IncludeGraph:
        return IncludeGraph(self)

    def forget_contents(self) -> None:
        """Call after rewriting files, so that they are read again."""
        vars(self).pop("includes", None)


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
