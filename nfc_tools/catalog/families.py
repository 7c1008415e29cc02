"""What is shipped. A family is a folder with a header of its name, which describes it."""

from difflib import get_close_matches
from pathlib import Path

from msgspec import Struct

from nfc_tools.errors import NfcError
from nfc_tools.project.cache import Cache
from nfc_tools.project.project import Project
from nfc_tools.project.settings import Settings

SOURCE_SUFFIXES = (".cu", ".cpp")
_SUFFIXES = (*SOURCE_SUFFIXES, ".h", ".cuh", ".py")


class Family(Struct, frozen=True):
    name: str
    summary: str
    folder: Path

    @property
    def files(self) -> list[Path]:
        """Its own sources, headers and tests."""
        return sorted(path for path in self.folder.iterdir() if path.suffix in _SUFFIXES)


def shipped_folder() -> Path:
    """A wheel holds the kernels inside the package, and a checkout beside it."""
    package = Path(__file__).resolve().parents[1]
    for folder in (package / "kernels", package.parent / "kernels"):
        if (folder / "common" / "api.h").is_file():
            return folder
    raise NfcError("this installation of nfc has no reference kernels; install it again")


def families() -> list[Family]:
    found = []
    for folder in sorted(shipped_folder().iterdir()):
        if (header := folder / f"{folder.name}.h").is_file():
            first_line = header.read_text(encoding="utf-8").partition("\n")[0]
            found.append(Family(folder.name, first_line.strip("/ ."), folder))
    return found


def named(names: list[str]) -> list[Family]:
    known = {family.name: family for family in families()}
    for name in names:
        if name not in known:
            close = get_close_matches(name.lower(), known, n=1)
            hint = f"did you mean `{close[0]}`?" if close else "`nfc kernels list` shows them all"
            raise NfcError(f"no family of kernels is named `{name}`; {hint}")
    return [known[name] for name in dict.fromkeys(names)]


def with_dependencies(files: list[Path]) -> list[Path]:
    """`files`, then the headers that they include and the sources that implement those."""
    graph = Project(shipped_folder(), Settings(), Cache(None)).includes
    needed = list(files)
    for path in needed:
        headers = () if path.suffix == ".py" else graph.reach(path).headers
        sources = [header.with_suffix(suffix) for header in headers for suffix in SOURCE_SUFFIXES]
        needed += [each for each in (*headers, *sources) if each.is_file() and each not in needed]
    return needed
