"""Writing what `init` has learnt into the settings."""

import os
from collections import defaultdict
from pathlib import Path
from typing import Any

import msgspec
import tomlkit

from nfc_tools.adopt.vendored import covering_patterns
from nfc_tools.project.sections.build import BuildOptions
from nfc_tools.project.settings import parse_settings
from nfc_tools.project.writes import replace_source, write_atomically

_WIDEST_LIST = 80


def overrides_for(
    root: Path, options: dict[Path, BuildOptions], sources: list[Path]
) -> list[dict[str, Any]]:
    """One table for each set of options, with paths relative to the root."""
    groups: dict[BuildOptions, list[str]] = defaultdict(list)
    for source in sources:
        if options.get(source, BuildOptions()) != BuildOptions():
            groups[options[source]].append(os.path.relpath(source, root))
    everything = [os.path.relpath(source, root) for source in sources]

    def relative(text: str) -> str:
        return os.path.relpath(text, root) if f"{text}/".startswith(f"{root}/") else text

    return [
        {
            "paths": covering_patterns(names, everything),
            **{
                key: value if isinstance(value, str) else list(map(relative, value))
                for key, value in msgspec.to_builtins(shared).items()
                if value
            },
        }
        for shared, names in groups.items()
    ]


def create(file: Path, settings: dict[str, Any], comments: list[str]) -> None:
    header = "".join(f"# {comment}\n" for comment in comments)
    body = tomlkit.dumps(_laid_out(settings))
    write_atomically(file, "\n".join(filter(None, (header, body))).encode())


def add_overrides(file: Path, overrides: list[dict[str, Any]]) -> None:
    """An override for the same paths is replaced. The rest of the file stays as it is."""
    old = file.read_bytes()
    document: Any = tomlkit.parse(old.decode("utf-8-sig"))
    table = document["tool"]["nfc"] if file.name == "pyproject.toml" else document
    tables = table.setdefault("overrides", tomlkit.aot())
    for override in overrides:
        for index in reversed(range(len(tables))):
            if tables[index]["paths"] == override["paths"]:
                del tables[index]
        tables.append(_laid_out(override))
    new = tomlkit.dumps(document).encode()
    parse_settings(file, new)
    replace_source(file, old, new)


def _laid_out(value: Any) -> Any:
    """With no empty setting, and long lists one item a line."""
    if isinstance(value, dict):
        items = ((key, _laid_out(item)) for key, item in value.items())
        return {key: item for key, item in items if item}
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return [_laid_out(item) for item in value]
    if isinstance(value, list) and len(str(value)) > _WIDEST_LIST:
        lines = tomlkit.array()
        lines.extend(value)
        return lines.multiline(True)
    return value
