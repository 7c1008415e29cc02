"""The types and arrays that NumPy itself lacks: ml_dtypes' and PyTorch's."""

import sys
from typing import Any

import numpy as np

_NARROW_FLOATS = ("bfloat", "float8")


def dtype_named(name: str) -> np.dtype[Any]:
    if not name.startswith(_NARROW_FLOATS):
        return np.dtype(name)
    # It takes longer to import than a small test takes to run.
    import ml_dtypes

    narrow: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return narrow


def untensored(value: Any) -> Any:
    """For a tensor, an array that shares its memory. Any other value stays as it is."""
    # Unless the test has imported torch, there can be no tensor.
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(value, torch.Tensor):
        return value
    if value.device.type != "cpu":
        raise TypeError(f"a tensor on {value.device} cannot be used; pass its .cpu()")
    tensor, name = value.detach(), str(value.dtype).removeprefix("torch.")
    if not name.startswith(_NARROW_FLOATS):
        return tensor.numpy()
    # NumPy itself has no such type for torch to convert to.
    bits = tensor.view(torch.int16 if tensor.element_size() == 2 else torch.int8)
    return bits.numpy().view(dtype_named(name))
