"""A header is included ahead of one that it depends on.

`cooperative_groups.h` can shuffle half types only if `cuda_fp16.h` came first, which a tool that
sorts includes undoes. The project's own headers are followed. The rule also knows `winsock2.h`
before `windows.h`, and GLEW before OpenGL.

Wrong:

```cuda
#include <cooperative_groups.h>  // <- here
#include <cuda_fp16.h>
namespace cg = cooperative_groups;
__global__ void fold(__half2* data) {
  auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  data[threadIdx.x] = warp.shfl_down(data[threadIdx.x], 1);
}
```

Right:

```cuda
#include <cuda_fp16.h>
#include <cooperative_groups.h>
namespace cg = cooperative_groups;
__global__ void fold(__half2* data) {
  auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  data[threadIdx.x] = warp.shfl_down(data[threadIdx.x], 1);
}
```
"""

import os
import re
from collections.abc import Iterator

from nfc_tools.lint.analysis.events import Invocation
from nfc_tools.lint.analysis.trace import Trace
from nfc_tools.lint.rule import Fault, File
from nfc_tools.source.lexical import without_comments
from nfc_tools.source.model import Node, Span

_INCLUDE = re.compile(rb'#[ \t]*include[ \t]*[<"]([^>"\r\n]+)[>"]')
_SUPPLIES_HALF = re.compile(
    r"cuda_(?:fp|bf)\d+\.h|cublas.*|cudnn.*|mma\.h|(?:ATen|c10|torch|cub|cutlass)/.*"
)
_GROUPS = re.compile(r"cooperative_groups(?:\.h|/.*)")
# Each first header must come before the second.
_PAIRS = (("winsock2.h", "windows.h"), ("GL/glew.h", "GL/gl.h"))
_HELP = "move it below the other, and keep a blank line between them so that sorting leaves it"


def check_file(file: File) -> Iterator[Fault]:
    for first, second in _PAIRS:
        if first.encode() in file.code and b"WIN32_LEAN_AND_MEAN" not in file.code:
            yield from _misplaced(
                file, re.compile(re.escape(first)), re.compile(re.escape(second)), ()
            )


def check(trace: Trace) -> Iterator[Fault]:
    for call in trace.all(Invocation) if trace.on_device else ():
        if (
            call.name.startswith("shfl")
            and call.arguments
            and "__half" in call.arguments[0].type.name
        ):
            notes = ((call.node, "this shuffles a half type"),)
            yield from _misplaced(trace.file, _SUPPLIES_HALF, _GROUPS, notes)
            return


def _misplaced(
    file: File, first: re.Pattern[str], second: re.Pattern[str], notes: tuple[tuple[Node, str], ...]
) -> Iterator[Fault]:
    early = None
    for name, place in _includes(file, file.path, {file.path}):
        if first.fullmatch(name):
            if early:
                message = f"`{early[0]}` must come after `{name}`"
                yield Fault(early[1], message, _HELP, ((place, f"`{name}` comes in here"), *notes))
            return
        if early is None and second.fullmatch(name):
            early = name, place


def _includes(file: File, path: str, seen: set[str]) -> Iterator[tuple[str, Span]]:
    """The headers in the order in which they are reached, each with the line that brings it in."""
    for found in _INCLUDE.finditer(without_comments(file.contents[path])):
        name, place = os.fsdecode(found[1]), Span(path, *found.span())
        yield name, place
        tail = "/" + os.path.normpath(name).lstrip("./")
        header = next((each for each in file.contents if each.endswith(tail)), None)
        if header and header not in seen:
            seen.add(header)
            yield from ((inner, place) for inner, _ in _includes(file, header, seen))
