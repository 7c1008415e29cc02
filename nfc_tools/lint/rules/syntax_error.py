"""The file does not parse, so part of it could not be checked.

Unbalanced braces and unfinished comments, strings and conditionals are always reported. Other
syntax errors are reported where the file uses nothing from a missing header, since a macro from
such a header may explain them. Code that is lost for that reason is listed as not checked.

Wrong:

```cuda
__global__ void clear(float* data) {
  data[threadIdx.x] = ;  // <- here
}
```

Right:

```cuda
__global__ void clear(float* data) {
  data[threadIdx.x] = 0.f;
}
```
"""

from nfc_tools.lint.rule import Fault
from nfc_tools.source.model import Span


def fault(place: Span, message: str) -> Fault:
    return Fault(place, message, "the code around it was not checked", severity="error")
