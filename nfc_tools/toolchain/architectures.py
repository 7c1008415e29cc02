"""GPU architectures, by the names that nvcc takes."""

import re
from typing import NamedTuple

_NAME = re.compile(r"(?:(sm|compute)_)?(\d{2,3})([af]?)")


class Architecture(NamedTuple):
    number: int
    # "a" adds the features of this architecture alone, and "f" those of its family.
    features: str = ""
    # "compute" stands for PTX.
    kind: str = "sm"

    @property
    def macros(self) -> list[str]:
        """Those by which device code tells what it is built for."""
        names = ["__CUDA_ARCH__"]
        names += ["__CUDA_ARCH_FAMILY_SPECIFIC__"] * bool(self.features)
        is_specific = self.features == "a"
        names += ["__CUDA_ARCH_SPECIFIC__"] * is_specific
        numbered = [f"{name}={self.number * 10}" for name in names]
        return numbered + [f"__CUDA_ARCH_FEAT_SM{self.number}_ALL"] * is_specific


def architecture(name: str) -> Architecture | None:
    """None for a name that is not that of one architecture, such as `native`."""
    found = _NAME.fullmatch(name)
    return Architecture(int(found[2]), found[3], found[1] or "sm") if found else None
