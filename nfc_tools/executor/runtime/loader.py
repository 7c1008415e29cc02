"""Loading a user's library, with its calls of the CUDA runtime bound to the stand-in."""

import ctypes
import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from nfc_tools.executor.forwarding import BINDER_VARIABLE
from nfc_tools.executor.messages import Ending, Image, Start
from nfc_tools.executor.runtime import system
from nfc_tools.executor.runtime.channel import Channel
from nfc_tools.executor.runtime.system import libc
from nfc_tools.executor.runtime.traces import Loaded, Traces

if TYPE_CHECKING:
    from nfc_tools.executor.runtime.device import Device

_API_MODULES = ("allocation", "copies", "launching", "management", "streams")


class Loader:
    def __init__(self, start: Start, channel: Channel, traces: Traces) -> None:
        self._start, self._channel, self._traces = start, channel, traces
        self.device: Device | None = None
        self._callbacks: dict[str, Any] = {}
        self._binder = ctypes.CFUNCTYPE(None, *[ctypes.c_uint64] * 3)(self._bind)
        os.environ[BINDER_VARIABLE] = str(ctypes.cast(self._binder, ctypes.c_void_p).value)

    def prepare(self) -> None:
        _ = self._get_device().translator.linker

    def load(self, image: Image) -> None:
        self._image = image
        self._path = os.path.join(self._start.folder, f"{image.key}.so")
        with open(self._path, "wb") as file:
            file.write(image.content)
        if not libc.dlopen(os.fsencode(self._path), os.RTLD_LAZY):
            reason = os.fsdecode(libc.dlerror())
            self._channel.end(Ending("refused", f"cannot be loaded: {reason}", image.path))

    def _bind(self, base: int, names: int, slots: int) -> None:
        """The library's first constructor calls this, before any code of the user's has run."""
        self._traces.loaded[self._image.key] = Loaded(self._image, self._path, base)
        for index, symbol in enumerate(ctypes.string_at(names).decode().split()):
            if symbol not in self._callbacks:
                self._callbacks[symbol] = self._callback(symbol)
            address = ctypes.cast(self._callbacks[symbol], ctypes.c_void_p).value
            system.put(slots + 8 * index, "Q", address or 0)
        if self.device:
            self.device.image = self._image

    def _callback(self, symbol: str) -> Any:
        from nfc_tools.executor.runtime.api.table import callback

        return callback(self._get_device(), symbol)

    def _get_device(self) -> "Device":
        # A library of host code alone needs none of this.
        from nfc_tools.executor.runtime.device import Device

        if self.device is None:
            for name in _API_MODULES:
                import_module(f"nfc_tools.executor.runtime.api.{name}")
            self.device = Device(self._start, self._channel, self._traces)
        return self.device
