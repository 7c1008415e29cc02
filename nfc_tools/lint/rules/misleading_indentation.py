"""A statement is indented as if a brace-less `if` guarded it, but runs regardless.

Wrong:

```cuda
__global__ void copy_two(const float* a, const float* b, float* out, int n) {
  float x = 0.f, y = 0.f;
  if (threadIdx.x < n)
    x = a[threadIdx.x];
    y = b[threadIdx.x];  // <- here
  out[threadIdx.x] = x + y;
}
```

Right:

```cuda
__global__ void copy_two(const float* a, const float* b, float* out, int n) {
  float x = 0.f, y = 0.f;
  if (threadIdx.x < n) {
    x = a[threadIdx.x];
    y = b[threadIdx.x];
  }
  out[threadIdx.x] = x + y;
}
```
"""

import re
from collections.abc import Iterator

from nfc_tools.lint.rule import Fault, File
from nfc_tools.source.model import Span

_UNGUARDED = re.compile(
    rb"\n([ \t]*+)(if ?\([^;{}#]{1,400}\))\s*\n"
    rb"(\1[ \t]++)(?!return|continue|break|throw|goto|if\b|for\b|while\b)"
    rb"[^\s{}#][^{};#]{0,400};\s*\n"
    rb"\3(?!else\b)([^\s{}#][^;{}]{0,400};)"
)


def check_file(file: File) -> Iterator[Fault]:
    for found in _UNGUARDED.finditer(file.code) if file.has_cuda else ():
        yield Fault(
            Span(file.path, *found.span(4)),
            "this is indented under the `if`, which guards only the statement before it",
            "add braces, or take the indentation away",
            ((Span(file.path, *found.span(2)), "the `if`"),),
        )
