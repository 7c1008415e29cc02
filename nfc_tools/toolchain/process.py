"""Running another program so that neither it nor its children outlive a time-out or Ctrl-C."""

import os
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from nfc_tools.errors import NfcError

_running: set[int] = set()
_cancelled = threading.Event()


class TimedOut(NfcError):
    pass


def run(
    command: Sequence[str | Path],
    *,
    stdin: bytes = b"",
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
) -> subprocess.CompletedProcess[bytes]:
    """Run `command`, with no shell, and capture its output. Any exit status is a result."""
    name = Path(command[0]).name
    pipe = subprocess.PIPE
    try:
        child = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, cwd=cwd, env=env, process_group=0
        )
    except OSError as error:
        raise NfcError(f"cannot run {command[0]}: {error.strerror}") from None
    with child:
        _running.add(child.pid)
        try:
            stop_if_cancelled()
            output, errors = child.communicate(stdin, timeout)
        except subprocess.TimeoutExpired:
            raise TimedOut(f"{name} was stopped after the time-out of {timeout:g} s") from None
        finally:
            if child.returncode is None:
                _kill_group(child.pid)
            _running.discard(child.pid)
    stop_if_cancelled()
    return subprocess.CompletedProcess(command, child.returncode, output, errors)


def cancel_all() -> None:
    """Kill the programs that any thread is waiting for, and let no more start until `resume`."""
    _cancelled.set()
    for pid in list(_running):
        _kill_group(pid)


def resume() -> None:
    _cancelled.clear()


def stop_if_cancelled() -> None:
    # What a killed program printed is no result, and must not reach a cache.
    if _cancelled.is_set():
        raise KeyboardInterrupt


def _kill_group(pid: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)
