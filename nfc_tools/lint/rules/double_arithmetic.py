"""Advice: a literal without `f` makes a float kernel compute in double precision.

Most GPUs run doubles 32 to 64 times slower than floats.

Advised against:

```cuda
__global__ void halve(float* data) {
  data[threadIdx.x] = data[threadIdx.x] * 0.5 + 1.f;  // <- here
}
```

Right:

```cuda
__global__ void halve(float* data) {
  data[threadIdx.x] = data[threadIdx.x] * 0.5f + 1.f;
}
```
"""

from collections.abc import Iterator

from nfc_tools.lint.analysis.events import Promotion
from nfc_tools.lint.analysis.trace import Trace
from nfc_tools.lint.rule import Fault


def check(trace: Trace) -> Iterator[Fault]:
    for promotion in trace.all(Promotion) if trace.on_device else ():
        message = f"{trace.file.quote(promotion.node)} is computed in double precision"
        yield Fault(promotion.node, message, "give the literal an `f`", severity="advice")
