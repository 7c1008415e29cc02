"""Adding nfc's hooks to .pre-commit-config.yaml, and leaving every other byte as it is."""

import json
from importlib import metadata
from pathlib import Path

import yaml

from nfc_tools.errors import NfcError
from nfc_tools.project.writes import replace_source, write_atomically

FILE_NAME = ".pre-commit-config.yaml"

_DEFAULT_STAGES = ("format", "lint")


def add_hooks(root: Path) -> bool:
    """False if the file has them already."""
    file = root / FILE_NAME
    entry = _entry()
    if not file.exists():
        write_atomically(
            file, "".join(f"{line}\n" for line in ("repos:", *_indented(entry, 2))).encode()
        )
        return True
    old = file.read_bytes()
    try:
        text = old.decode()
        config = yaml.safe_load(text)
        ids = [str(hook["id"]) for repo in config["repos"] for hook in repo["hooks"]]
        if any(name.startswith("nfc") for name in ids):
            return False
        new = _with_entry(text, entry)
        wanted = {**config, "repos": [*config["repos"], *yaml.safe_load("\n".join(entry))]}
        if yaml.safe_load(new) != wanted:
            raise ValueError("its layout is not a plain list")
    except (yaml.YAMLError, ValueError, LookupError, TypeError) as error:
        lines = "\n".join(entry)
        raise NfcError(
            f"cannot extend {file} ({error}). Add this under `repos`:\n{lines}"
        ) from None
    replace_source(file, old, new.encode())
    return True


def _with_entry(text: str, entry: list[str]) -> str:
    document = yaml.compose(text, yaml.SafeLoader)
    assert document
    repos = next(value for key, value in document.value if key.value == "repos")
    newline = "\r\n" if "\r\n" in text else "\n"
    start, end = repos.start_mark.index, repos.end_mark.index
    if not repos.value:
        return (
            text[:start].rstrip(" ")
            + "".join(newline + line for line in _indented(entry, 2))
            + text[end:]
        )
    # The list's end mark lies after any comments that lead into the next key, which stay with it.
    lines = text[:end].splitlines(keepends=True)
    while not lines[-1].strip() or lines[-1].startswith("#"):
        end -= len(lines.pop())
    head = text[:end] if text[:end].endswith("\n") else text[:end] + newline
    added = "".join(line + newline for line in _indented(entry, repos.start_mark.column))
    return head + added + text[end:]


def _entry() -> list[str]:
    """Hooks from the git repository that nfc was installed from, or else from the nfc on PATH."""
    origin = json.loads(metadata.distribution("nfc-tools").read_text("direct_url.json") or "{}")
    if commit := origin.get("vcs_info", {}).get("commit_id"):
        head = [f"- repo: {json.dumps(origin['url'])}", f'  rev: "{commit}"', "  hooks:"]
        return head + [f"    - id: nfc-{stage}" for stage in _DEFAULT_STAGES]
    lines = ["- repo: local", "  hooks:"]
    for stage in _DEFAULT_STAGES:
        lines += [
            f"    - id: nfc-{stage}",
            f"      name: nfc {stage}",
            f"      entry: nfc {stage}",
            "      language: system",
            "      types_or: [cuda, c, c++, python, pyi]",
            "      require_serial: true",
        ]
    return lines


def _indented(lines: list[str], columns: int) -> list[str]:
    return [" " * columns + line for line in lines]
