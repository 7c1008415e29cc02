"""nfc's end of the process in which users' code runs, and may crash."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from nfc_tools.executor.messages import Notice, Options, Place, Request, Start
from nfc_tools.project.cache import Cache
from nfc_tools.report.finding import Finding


def python_module(name: str, *arguments: str) -> tuple[list[str], dict[str, str]]:
    """The command and the environment that run a module of this very copy of nfc."""
    home, environment = str(Path(__file__).parents[2]), dict(os.environ)
    if not home.startswith(sys.prefix):
        paths = (*environment.get("PYTHONPATH", "").split(os.pathsep), home)
        environment["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(filter(None, paths)))
    # -P keeps the working folder's files from standing in for Python's own modules.
    return [sys.executable, "-P", "-m", name, *arguments], environment


class Child:
    def __init__(
        self,
        options: Options,
        cache: Cache,
        *,
        output: IO[bytes] | int | None = None,
        errors: IO[bytes] | None = None,
    ) -> None:
        """`output` and `errors` take the place of its standard streams."""
        from tempfile import TemporaryDirectory

        self._folder = TemporaryDirectory(prefix="nfc-")
        (its_requests, requests), (notices, its_notices) = os.pipe(), os.pipe()
        ends = (its_requests, its_notices)
        command, environment = python_module("nfc_tools.executor.runtime", *map(str, ends))
        self._process = subprocess.Popen(
            command, pass_fds=ends, stdout=output, stderr=errors, env=environment
        )
        for end in ends:
            os.close(end)
        self._requests, self._notices = os.fdopen(requests, "wb"), os.fdopen(notices, "rb")
        self.send(Start(options, cache, self._folder.name))

    def send(self, request: Request) -> None:
        """That the child has died shows when its notices end."""
        with suppress(BrokenPipeError):
            pickle.dump(request, self._requests)
            self._requests.flush()

    def notices(self, seconds: float | None = None) -> Iterator[Notice]:
        """Until the child ends. After `seconds` it is killed, and TimeoutError is raised."""
        timer = threading.Timer(seconds or threading.TIMEOUT_MAX, self._process.kill)
        timer.daemon = True
        timer.start()
        started = time.monotonic()
        try:
            while True:
                yield pickle.load(self._notices)
        except (EOFError, pickle.UnpicklingError):
            if seconds and time.monotonic() - started >= seconds:
                raise TimeoutError from None
        finally:
            timer.cancel()

    def wait(self) -> int:
        """Its exit status, or minus the signal that ended it."""
        return self._process.wait()

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        with suppress(BrokenPipeError):
            self._requests.close()
        self._notices.close()
        self._folder.cleanup()


def death(status: int, place: Place) -> Finding:
    """For a child that ended with no word of why."""
    how = f"exited with status {status}"
    if status < 0:
        how = f"was ended by a signal: {signal.strsignal(-status)}"
    return Finding(*place, "crash", "error", f"the program {how}")
