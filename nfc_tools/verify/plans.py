"""Which sources must be compiled to judge some edited files, and with which options."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from nfc_tools.project.cache import Cache
from nfc_tools.project.compile_commands import parse_command
from nfc_tools.project.files import SourceFile
from nfc_tools.project.portable import moved
from nfc_tools.project.project import Project
from nfc_tools.project.revisions import Change, Revision
from nfc_tools.project.sections.build import BuildOptions
from nfc_tools.project.settings import Language, Settings
from nfc_tools.verify.comparisons import Comparison
from nfc_tools.verify.sources import Sources

# These would hide the probes or the code, or only decide how much is said.
_UNWANTED = ("-w", "-W", "-G", "-O", "-lineinfo", "-flto", "-fsyntax-only")


class Side(Struct, frozen=True):
    """One source of one revision. Paths start at the top of the repository."""

    revision: Revision
    path: str
    language: Language
    # As for the work tree, so folders are absolute and lie in it.
    options: BuildOptions
    # The project's headers that the source may include.
    headers: tuple[str, ...]
    # Folders that hold some of those headers, and that no setting names.
    guessed_dirs: tuple[str, ...]
    # Flags of the settings that are not on the allow-list.
    dropped_flags: tuple[str, ...]


class Plan(Struct, frozen=True, eq=False):
    configuration: str
    old: Side
    new: Side
    # How many further sources that include an edited file the settings exclude.
    left_out: int

    @property
    def name(self) -> str:
        return self.new.path + (f" ({self.configuration})" if self.configuration else "")


class _Survey:
    """A revision written to a folder, where the include graph can read it."""

    def __init__(
        self, sources: Sources, revision: Revision, settings: Settings, folder: Path
    ) -> None:
        real, top = sources.project, sources.store.top
        self._sources, self._revision, self._folder = sources, revision, folder
        paths = sources.cpp_paths(revision)
        revision.write(folder, paths, {})
        self._project = Project(real.root, settings, real.cache, given=real.given)
        self._variants = {each.configuration: each for each in self._project.variants()}
        self.configurations = [real.configuration] if real.configuration else list(self._variants)
        self._files = {path: sources.classify(path, settings) for path in paths}
        # The graph gets the folders that every source has, and guesses the others.
        common = self._project.build_options(real.root).include_dirs
        within = tuple(
            moved(each, top, folder) for each in common if Path(each).is_relative_to(top)
        )
        plain = Settings(include_dirs=within, languages=settings.languages, compile_commands=False)
        self._graph = Project(folder, plain, Cache(None)).includes

    def affected_sources(self, edited: Sequence[str]) -> dict[str, bool]:
        """The edited sources and those that may include an edited file; true if it is excluded."""
        settings = self._project.settings
        excludes = settings.exclude + settings.compile.exclude
        sources = {path: file for path, file in self._files.items() if file and _is_source(file)}
        others = [self._folder / path for path in sources if path not in edited]
        included = {
            self._folder / path
            for path in edited
            if path not in sources or self._sources.is_included(path)
        }
        includers = map(self._relative, self._graph.includers(included, others))
        found = {path: self._project.matches(excludes, sources[path].path) for path in includers}
        return found | dict.fromkeys(sources.keys() & edited, False)

    def side(self, path: str, configuration: str) -> Side | None:
        file = self._files.get(path)
        if file is None:
            return None
        project = self._variants.get(configuration, self._project)
        options, dropped = _allowed(project.build_options(file.path), project.root, file.language)
        reach = self._graph.reach(self._folder / path)
        top = self._sources.store.top
        named = (*options.include_dirs, *options.nvcc_flags, *options.host_flags)
        found = (moved(each, self._folder, top) for each in reach.guessed_dirs)
        guessed = tuple(sorted(each for each in found if each not in named))
        headers = (
            self._relative(each) for each in reach.headers if each.is_relative_to(self._folder)
        )
        known = tuple(each for each in headers if each in self._revision.files)
        return Side(self._revision, path, file.language, options, known, guessed, dropped)

    def _relative(self, path: Path) -> str:
        return path.relative_to(self._folder).as_posix()


def plans_for(
    sources: Sources, comparison: Comparison, edited: Sequence[Change], scratch: Path
) -> Iterator[Plan]:
    """A source that only one side has gets a verdict of its own, and no plan."""
    old, new = (
        _Survey(sources, side, sources.settings(comparison, side), scratch / name)
        for name, side in (("old", comparison.old), ("new", comparison.new))
    )
    old_names = {each.path: each.old_path for each in comparison.changes}
    new_names = {each.old_path: each.path for each in comparison.changes}
    affected = [*new.affected_sources([each.path for each in edited]).items()]
    for path, is_excluded in old.affected_sources([each.old_path for each in edited]).items():
        affected.append((new_names.get(path, path), is_excluded))
    paths = {path for path, is_excluded in affected if not is_excluded}
    left_out = len({path for path, _ in affected} - paths)
    for path in sorted(paths):
        seen = []
        for configuration in dict.fromkeys((*old.configurations, *new.configurations)):
            before = old.side(old_names.get(path, path), configuration)
            after = new.side(path, configuration)
            # A configuration that is for other files builds this one as another did.
            if before and after and (before.options, after.options) not in seen:
                seen.append((before.options, after.options))
                yield Plan(configuration, before, after, left_out)


def _is_source(file: SourceFile) -> bool:
    return file.language != "python" and not file.is_header


def _allowed(
    options: BuildOptions, root: Path, language: Language
) -> tuple[BuildOptions, tuple[str, ...]]:
    """Only flags that bear on the code: none that names a program, a plugin or a file to write."""
    is_cuda = language == "cuda"
    flags = options.nvcc_flags if is_cuda else options.host_flags
    # An options file would be read from the work tree.
    listed = [flag for flag in flags if not flag.startswith(("@", "-optf", "--options-file"))]
    parsed = parse_command(["compiler", *listed], root, cuda=is_cuda)
    said = repr(parsed)
    dropped = tuple(
        flag
        for flag in flags
        if flag.startswith(("-", "@"))
        and not flag.startswith(("-I", "-D", "-X", "-gencode", "-arch", "-std"))
        if flag.lstrip("-").partition("=")[0] not in said or flag not in listed
    )
    kept = tuple(
        flag
        for flag in parsed.nvcc_flags + parsed.host_flags
        if not flag.removeprefix("-Xcompiler=").replace("--", "-", 1).startswith(_UNWANTED)
    )
    bare = replace(options, nvcc_flags=(), host_flags=())
    parsed = replace(
        parsed,
        nvcc_flags=kept * is_cuda,
        host_flags=kept * (not is_cuda),
        arch=(*options.arch, *parsed.arch),
    )
    return bare.extended(parsed, root), dropped
