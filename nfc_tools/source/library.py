"""Where libclang is. Importing `clang.cindex` to ask would cost more than parsing a file."""

import sys
from importlib.util import find_spec
from pathlib import Path

from nfc_tools.errors import NfcError


def library_path() -> str:
    package = find_spec("clang")
    if package is None or not package.submodule_search_locations:
        raise NfcError("the libclang package is missing; reinstall nfc-tools")
    name = "libclang.dylib" if sys.platform == "darwin" else "libclang.so"
    return str(Path(package.submodule_search_locations[0], "native", name))
