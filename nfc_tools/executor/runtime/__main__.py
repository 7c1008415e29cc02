"""The child process. Its arguments are the descriptors of its two pipes."""

import ctypes
import gc
import os
import signal
import sys

from nfc_tools.executor.messages import Call, Load, Prepare, RunMain, Start
from nfc_tools.executor.runtime import backends, system
from nfc_tools.executor.runtime.calls import carry_out
from nfc_tools.executor.runtime.channel import Channel
from nfc_tools.executor.runtime.crashes import Crashes
from nfc_tools.executor.runtime.loader import Loader
from nfc_tools.executor.runtime.system import libc
from nfc_tools.executor.runtime.traces import Loaded, Traces

_PR_SET_PDEATHSIG = 1


def main() -> None:
    libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    # Translation makes millions of objects and few cycles.
    gc.set_threshold(100_000)
    # Python changes these, and the user's program expects C's own.
    for number in (signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    descriptors = [int(argument) for argument in sys.argv[1:]]
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    channel = Channel(os.fdopen(descriptors[0], "rb"), os.fdopen(descriptors[1], "wb"))
    try:
        _serve(channel)
    except Exception:
        channel.fail()
    # Libraries' destructors would call into a Python that has shut down.
    os._exit(0)


def _serve(channel: Channel) -> None:
    start = channel.receive()
    assert isinstance(start, Start)
    traces = Traces()
    loader = Loader(start, channel, traces)
    crashes = Crashes(channel, traces, lambda: loader.device)
    crashes.catch()
    while request := channel.receive():
        if isinstance(request, Prepare):
            loader.prepare()
        elif isinstance(request, Load):
            traces.fallback = (request.image.path, 1, 1)
            loader.load(request.image)
        elif isinstance(request, RunMain):
            _run_main(traces.loaded[request.key], request.arguments)
        elif isinstance(request, Call):
            library = traces.loaded[request.key]
            traces.fallback = request.place
            backend = backends.Runtime(library)
            if loader.device and not start.options.on_gpu:
                backend = backends.Executor(library, loader.device)
            channel.send(carry_out(request, library.base, backend, channel))


def _run_main(library: Loaded, arguments: list[str]) -> None:
    kept = [ctypes.create_string_buffer(os.fsencode(argument)) for argument in arguments]
    pointers = system.words([*map(ctypes.addressof, kept), 0])
    prototype = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    entry = prototype(library.base + library.image.functions["main"])
    # C's exit runs the program's own exit handlers while Python can still answer them.
    libc.exit(entry(len(arguments), pointers, ctypes.c_void_p.in_dll(libc, "environ")))


main()
