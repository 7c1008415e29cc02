"""A CUDA call or a launch can fail unnoticed.

The rule warns where a function that returns a `cudaError_t` drops the status of an allocation, a
copy or a launch, and so reports success after a failure. Elsewhere the caller may check, so a
dropped status is advice.

Wrong:

```cuda
__global__ void clear(float* data) { data[threadIdx.x] = 0.f; }
cudaError_t launch(float* data) {
  clear<<<1, 128>>>(data);  // <- here
  return cudaSuccess;
}
```

Right:

```cuda
__global__ void clear(float* data) { data[threadIdx.x] = 0.f; }
cudaError_t launch(float* data) {
  clear<<<1, 128>>>(data);
  return cudaGetLastError();
}
```
"""

import re
from collections.abc import Iterator

from nfc_tools.lint.analysis.events import Event, Invocation, KernelLaunch, Trace
from nfc_tools.lint.rule import Fault
from nfc_tools.report.finding import Severity

_CAN_FAIL = re.compile(
    r"cuda(?:Malloc|HostAlloc|Memcpy|Memset|FuncSetAttribute|SetDevice|Launch)\w*"
)
_SEES_LAST_ERROR = re.compile(
    r"LastError|(?:LAUNCH|KERNEL).*CHECK|CHECK.*(?:LAUNCH|KERNEL|ERROR)|sync_check", re.IGNORECASE
)
_SYNCHRONISES = re.compile(r"cuda(?:Device|Stream)Synchronize")


def check(trace: Trace) -> Iterator[Fault]:
    if trace.on_device or trace.function.name.startswith("~"):
        return
    severity: Severity = "warning" if trace.function.result.name == "cudaError" else "advice"
    own = [event for event in trace.events if not event.context.calls or _is_check(event)]
    checks = [index for index, event in enumerate(own) if _is_check(event)]
    unchecked = own[checks[-1] + 1 :] if checks else own
    for event in unchecked:
        if isinstance(event, Invocation) and event.is_discarded and _CAN_FAIL.fullmatch(event.name):
            message = f"the status that `{event.name}` returns is dropped"
            yield Fault(event.node, message, "check it, or return it", severity=severity)
        elif isinstance(event, KernelLaunch):
            advice = "check `cudaGetLastError()` after it"
            yield Fault(
                event.node, "nothing checks that this launch started", advice, severity=severity
            )


def _is_check(event: Event) -> bool:
    if not isinstance(event, Invocation):
        return False
    if _SYNCHRONISES.fullmatch(event.name) or event.name.startswith("cuda"):
        is_status = _SYNCHRONISES.fullmatch(event.name) or "LastError" in event.name
        return bool(is_status) and not event.is_discarded
    return bool(_SEES_LAST_ERROR.search(event.name))
