"""The options that a source needs because of whose headers it includes.

These come from installed packages, and only compilers get them: lint reads no such headers.
"""

import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from nfc_tools.project import packages
from nfc_tools.project.sections.build import BuildOptions

TORCH_HEADERS = ("torch/", "ATen/", "c10/", "THC/")

# torch.utils.cpp_extension gives these to nvcc for every extension.
_TORCH_CUDA_MACROS = (
    "__CUDA_NO_HALF_OPERATORS__",
    "__CUDA_NO_HALF_CONVERSIONS__",
    "__CUDA_NO_BFLOAT16_CONVERSIONS__",
    "__CUDA_NO_HALF2_OPERATORS__",
)
# From release 3.3, Paddle's own headers include its imitations of torch's.
_PADDLE_FOLDERS = (
    *("", "third_party", "paddle/phi/api/include/compat"),
    "paddle/phi/api/include/compat/torch/csrc/api/include",
)


class Frameworks:
    def __init__(self, root: Path) -> None:
        self._root = root

    def completed(
        self, options: BuildOptions, headers: Sequence[str], cuda_major: str
    ) -> BuildOptions:
        """`options` with what the named `headers` call for. The user's own choices prevail."""
        implied = BuildOptions()
        folders: list[str] = []
        is_paddle = any(name.startswith("paddle/") for name in headers)
        if any(name.startswith(TORCH_HEADERS) for name in headers) and self.torch and not is_paddle:
            implied = self._torch_options
            folders += [str(self.torch), str(self.torch / "torch/csrc/api/include")]
        elif any(name.startswith("pybind11/") for name in headers):
            # torch carries a copy.
            copies = [*packages.installed(self._root, "pybind11/include"), self.torch]
            folders += [str(copies[0])] if copies[0] else []
        if is_paddle and self.paddle:
            implied = BuildOptions(
                defines=("PADDLE_WITH_CUDA", "EIGEN_USE_GPU", "PADDLE_EXTENSION_NAME=extension"),
                std="c++17",
                # Its own headers draw that warning.
                nvcc_flags=("--expt-relaxed-constexpr", "-diag-suppress=20012"),
            )
            below = (self.paddle / each for each in _PADDLE_FOLDERS)
            folders += [str(folder) for folder in below if folder.is_dir()]
        if folders or "Python.h" in headers:
            folders.append(packages.python_include_dir())

        flags = [flag for folder in folders for flag in ("-isystem", folder)]
        # After the toolkit's own headers, which a wheel of another release must not shadow.
        late = [flag for folder in self.nvidia(cuda_major) for flag in ("-idirafter", folder)]
        merged = implied.extended(options, self._root)
        return replace(
            merged,
            nvcc_flags=(*merged.nvcc_flags, *flags, *late),
            host_flags=(*merged.host_flags, *flags, *late),
        )

    @cached_property
    def torch(self) -> Path | None:
        return next(iter(packages.installed(self._root, "torch/include")), None)

    @cached_property
    def paddle(self) -> Path | None:
        return next(iter(packages.installed(self._root, "paddle/include")), None)

    def nvidia(self, cuda_major: str) -> list[str]:
        """The include folders of NVIDIA's wheels that suit a release of CUDA."""
        # From CUDA 13 most wheels share a folder named for the release; before, each had its own.
        own = f"cu{cuda_major}"
        found = [(folder.parent.name, str(folder)) for folder in self._nvidia]
        return [folder for name, folder in found if name == own or not re.fullmatch(r"cu\d+", name)]

    @cached_property
    def _nvidia(self) -> list[Path]:
        return packages.installed(self._root, "nvidia/*/include")

    @cached_property
    def _torch_options(self) -> BuildOptions:
        assert self.torch
        builder = self.torch.parent / "utils/cpp_extension.py"
        script = builder.read_bytes() if builder.is_file() else b""
        standards = re.findall(rb"-std=(c\+\+\d\d)", script)
        defines = ["TORCH_API_INCLUDE_EXTENSION_H", "TORCH_EXTENSION_NAME=extension"]
        # A CPU build of torch ships the CUDA headers, all but one that its own build generates.
        if not (self.torch / "c10/cuda/impl/cuda_cmake_macros.h").exists():
            defines.append("C10_CUDA_NO_CMAKE_CONFIGURE_FILE")
        return BuildOptions(
            defines=tuple(defines),
            std=max(standards, default=b"c++17").decode(),
            nvcc_flags=(*(f"-D{name}" for name in _TORCH_CUDA_MACROS), "--expt-relaxed-constexpr"),
        )
