"""A CUDA call or a launch can fail unnoticed.

The rule warns where a function that returns a `cudaError_t` drops the status of an allocation, a
copy or a launch, and so reports success after a failure. It also warns of an unchecked
allocation in a function that checks other calls, and of an unchecked copy if that returns a
`bool`. Elsewhere the caller may check, so a dropped status is advice.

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

from nfc_tools.lint.analysis.events import Invocation, KernelLaunch
from nfc_tools.lint.analysis.trace import Trace
from nfc_tools.lint.rule import Fault
from nfc_tools.report.finding import Severity
from nfc_tools.source.model import Launch

_CAN_FAIL = re.compile(r"cuda(?:Malloc|HostAlloc|Memcpy|Memset|FuncSetAttribute|SetDevice)\w*")
_SEES_LAST_ERROR = re.compile(
    r"LastError|(?:LAUNCH|KERNEL).*CHECK|CHECK.*(?:LAUNCH|KERNEL|ERROR)|sync_check", re.IGNORECASE
)
# What follows cannot work if one of these has failed.
_IS_FATAL = re.compile(r"cudaMalloc|cudaHostAlloc")
_MOVES_DATA = re.compile(rf"{_IS_FATAL.pattern}|cudaMem")
_SYNCHRONISES = re.compile(r"cuda(?:Device|Stream)Synchronize")


def check(trace: Trace) -> Iterator[Fault]:
    if trace.on_device or trace.function.name.startswith("~"):
        return
    severity: Severity = "warning" if trace.function.result.name == "cudaError" else "advice"
    calls = [call for call in trace.all(Invocation) if call.is_discarded and not call.context.calls]
    is_careful = trace.function.name != "main" and _checks_others(trace)
    matters = _MOVES_DATA if trace.function.result.kind == "bool" else _IS_FATAL
    for call in (each for each in calls if _CAN_FAIL.fullmatch(each.name)):
        message = f"the status that `{call.name}` returns is dropped"
        yield Fault(
            call.node,
            message,
            "check it, or return it",
            severity=("warning" if is_careful and matters.match(call.name) else severity),
            cause=trace.function,
        )
    dropped = {call.node for call in calls}
    last_check = next(filter(_is_check, reversed(trace.all(Invocation))), None)
    for event in trace.between(last_check, None):
        if isinstance(event, KernelLaunch) and (
            isinstance(event.node, Launch) or event.node in dropped
        ):
            message = "nothing checks that this launch started"
            yield Fault(
                event.node, message, "check `cudaGetLastError()` after it", severity=severity
            )


def _checks_others(trace: Trace) -> bool:
    calls = (each for each in trace.all(Invocation) if not each.is_discarded)
    return any(_CAN_FAIL.fullmatch(each.name) or _is_check(each) for each in calls)


def _is_check(event: Invocation) -> bool:
    if event.name.startswith("cuda"):
        is_status = _SYNCHRONISES.fullmatch(event.name) or "LastError" in event.name
        return bool(is_status) and not event.is_discarded
    return bool(_SEES_LAST_ERROR.search(event.name))
