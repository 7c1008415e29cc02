"""One pass of clang-format over a text."""

import os
from collections.abc import Sequence
from functools import cache

import msgspec

from nfc_tools.format.outcome import LineRanges, Refused
from nfc_tools.toolchain import process

_TIMEOUT_SECONDS = 300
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


def run_pass(command: Sequence[str], text: bytes, ranges: LineRanges | None) -> tuple[bytes, int]:
    """The new text, and the first line that clang-format gave up on, or 0."""
    if not text or ranges == ():
        return text, 0
    lines = [f"--lines={first}:{last}" for first, last in ranges or ()]
    tunables = _MALLOC + _HUGE_PAGES * (len(text) > _BYTES_WORTH_HUGE_PAGES)
    environment = {**_environment(), "GLIBC_TUNABLES": tunables}
    try:
        # With a cursor, the output opens with a line of status.
        done = process.run(
            [*command, "--cursor=0", *lines], stdin=text, env=environment, timeout=_TIMEOUT_SECONDS
        )
    except process.TimedOut as error:
        raise Refused(str(error), help="exclude this file") from None
    if done.returncode != 0:
        complaint = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        if done.returncode < 0:
            complaint = "it crashed, as it can on very deep nesting"
        raise Refused(f"clang-format failed: {complaint}", help="exclude this file")
    status, _, output = done.stdout.partition(b"\n")
    return output, msgspec.json.decode(status, type=_Status).line
