"""One pass of clang-format over a text."""

import math
import os
import re
from collections.abc import Sequence
from functools import cache

import msgspec

from nfc_tools.format.clang_style import ClangStyle
from nfc_tools.format.outcome import LineRanges, Refused
from nfc_tools.toolchain import process

_TIMEOUT_SECONDS = 300
_SHARED_SECONDS, _SHARED_BYTES_A_SECOND = 20, 30_000
# This much takes about three minutes.
_MOST_BYTES_READ = 10**9
_SMALL_FILE = 100_000
_CONDITIONAL = re.compile(rb"\n[ \t]*#[ \t]*(if|el|endif)")
# clang-format makes millions of small allocations, and exits. Other C libraries ignore this.
_MALLOC = "glibc.malloc.top_pad=67108864:glibc.malloc.tcache_count=60000"
_HUGE_PAGES = ":glibc.malloc.hugetlb=1"
_BYTES_WORTH_HUGE_PAGES = 8_000


class _Status(msgspec.Struct, rename="pascal"):
    # The first line that clang-format could not lay out.
    line: int = 0


@cache
def _environment() -> dict[str, str]:
    return dict(os.environ)


def command_for(style: ClangStyle, text: bytes) -> list[str]:
    # Namespace comments cost clang-format a parse of their own.
    unneeded = {} if b"namespace" in text else {"FixNamespaceComments": "false"}
    return style.arguments(moves_code=None, **unneeded)


def has_too_many_readings(text: bytes) -> bool:
    """clang-format parses a file once for each choice of a branch at every depth of `#if`."""
    most_branches: dict[int, int] = {}
    branches: list[int] = []
    for keyword in _CONDITIONAL.findall(b"\n" + text):
        if keyword == b"if":
            branches.append(1)
        elif branches and keyword == b"el":
            branches[-1] += 1
            most_branches[len(branches)] = max(branches[-1], most_branches.get(len(branches), 1))
        elif branches:
            branches.pop()
    return math.prod(most_branches.values()) * max(len(text), _SMALL_FILE) > _MOST_BYTES_READ


def run_pass(command: Sequence[str], text: bytes, ranges: LineRanges | None) -> tuple[bytes, int]:
    """The new text, and the first line that clang-format gave up on, or 0."""
    if not text or ranges == ():
        return text, 0
    if has_too_many_readings(text):
        reason = "its nested `#if`s combine in more ways than the limit for its size"
        raise Refused(reason, help="exclude this file, or use `#elif` for an `#if` in an `#else`")
    lines = [f"--lines={first}:{last}" for first, last in ranges or ()]
    # With a cursor, the output opens with a line of status.
    status, _, output = call([*command, "--cursor=0", *lines], text).partition(b"\n")
    return output, msgspec.json.decode(status, type=_Status).line


def call(command: Sequence[str], text: bytes, *, size: int = 0) -> bytes:
    """`size` is that of the files that the command names. Each gets its full time on its own."""
    timeout = _SHARED_SECONDS + size / _SHARED_BYTES_A_SECOND if size else _TIMEOUT_SECONDS
    tunables = _MALLOC + _HUGE_PAGES * (len(text) + size > _BYTES_WORTH_HUGE_PAGES)
    environment = {**_environment(), "GLIBC_TUNABLES": tunables}
    try:
        done = process.run(command, stdin=text, env=environment, timeout=timeout)
    except process.TimedOut as error:
        raise Refused(f"clang-format failed: {error}", help="exclude this file") from None
    if done.returncode != 0:
        complaint = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        if done.returncode < 0:
            complaint = "it crashed, as it can on very deep nesting"
        raise Refused(f"clang-format failed: {complaint}", help="exclude this file")
    return done.stdout
