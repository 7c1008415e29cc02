"""Values without the project's own location, so that a cache still hits in another checkout."""

import json
import os
from pathlib import Path
from typing import TypeVar

import msgspec

T = TypeVar("T")

# JSON never holds a bare NUL.
_MARK = "\0"


def portable(value: object, root: Path) -> bytes:
    """For a cache key, or to be stored and `restored`."""
    text = json.dumps(msgspec.to_builtins(value, enc_hook=str))
    place = _spelled(root)
    # Only whole strings and their starts: in the middle of one, it may be part of another path.
    return text.replace(f'"{place}/', f'"{_MARK}/').replace(f'"{place}"', f'"{_MARK}"').encode()


def restored(content: bytes | None, kind: type[T], root: Path) -> T | None:
    if content is None:
        return None
    return msgspec.convert(json.loads(content.decode().replace(_MARK, _spelled(root))), kind)


def moved(path: str, origin: Path, target: Path) -> str:
    """Where a path is in a copy of the folder `origin`. One outside it stays as it is."""
    is_inside = Path(path).is_relative_to(origin)
    return str(target / os.path.relpath(path, origin)) if is_inside else path


def _spelled(root: Path) -> str:
    return json.dumps(str(root))[1:-1]
