"""How a source is built. Every stage that compiles or parses C++ reads these."""

import os
from pathlib import Path

from nfc_tools.project.sections.section import Strict


class BuildOptions(Strict, frozen=True, kw_only=True):
    include_dirs: tuple[str, ...] = ()
    # Each is NAME or NAME=VALUE.
    defines: tuple[str, ...] = ()
    # Such as "c++17". Empty leaves it to the compiler.
    std: str = ""
    # Such as "sm_80". Empty leaves it to the stage.
    arch: tuple[str, ...] = ()
    nvcc_flags: tuple[str, ...] = ()
    # For C and C++ sources. The host side of a CUDA source takes -Xcompiler in `nvcc_flags`.
    host_flags: tuple[str, ...] = ()

    def extended(self, more: "BuildOptions", base: Path) -> "BuildOptions":
        """These options with `more` on top, whose folders are relative to `base`."""
        folders = (os.path.abspath(base / os.path.expanduser(each)) for each in more.include_dirs)
        # A name defined twice draws a warning from the compiler, so the later value replaces.
        defines = {each.partition("=")[0]: each for each in (*self.defines, *more.defines)}
        return BuildOptions(
            include_dirs=tuple(dict.fromkeys((*self.include_dirs, *folders))),
            defines=tuple(defines.values()),
            std=more.std or self.std,
            arch=more.arch or self.arch,
            nvcc_flags=self.nvcc_flags + more.nvcc_flags,
            host_flags=self.host_flags + more.host_flags,
        )


class Override(BuildOptions, frozen=True, kw_only=True):
    """Further options for the files that match `paths`."""

    paths: tuple[str, ...]


class Configuration(BuildOptions, frozen=True, kw_only=True):
    """One of several ways to build the files that match `paths`, or all files."""

    paths: tuple[str, ...] = ()
