"""A PyTorch entry point launches on the current device, which need not be its tensors' device.

The rule warns where the file itself exports the function to Python, so that no caller can set the
device, or where other launchers in the file have a guard. Elsewhere the caller may hold the guard,
so it is advice.

Wrong:

```cuda
__global__ void clear(float* data) { data[threadIdx.x] = 0.f; }
void launch(torch::Tensor x) {
  clear<<<1, 128, 0, at::cuda::getCurrentCUDAStream()>>>(x.data_ptr<float>());  // <- here
}
PYBIND11_MODULE(ops, m) { m.def("launch", &launch); }
```

Right:

```cuda
__global__ void clear(float* data) { data[threadIdx.x] = 0.f; }
void launch(torch::Tensor x) {
  const at::cuda::CUDAGuard guard(x.device());
  clear<<<1, 128, 0, at::cuda::getCurrentCUDAStream()>>>(x.data_ptr<float>());
}
PYBIND11_MODULE(ops, m) { m.def("launch", &launch); }
```
"""

import re
from collections.abc import Iterator

from nfc_tools.lint.analysis.events import Declared, Invocation, KernelLaunch, Trace
from nfc_tools.lint.rule import Fault

_GUARD = re.compile(r"(?:CUDA|Device|Stream)Guard|DEVICE_GUARD|[sS]et_?[dD]evice")
_TENSOR = re.compile(r"\b(?:at|torch)::Tensor\b")


def check(trace: Trace) -> Iterator[Fault]:
    if trace.on_device or not _launches(trace) or _has_guard(trace):
        return
    function, file = trace.function, trace.file
    if not any(_TENSOR.search(file.text(each)) for each in function.definition.parameters):
        return
    callers = [
        run for run in trace.siblings if any(c.name == function.name for c in run.all(Invocation))
    ]
    if any(map(_has_guard, callers)):
        return
    name = re.escape(function.name).encode()
    is_exported = b"PYBIND11_MODULE" in file.code and re.search(
        rb'\.def\(\s*"\w+",\s*&?%b\b' % name, file.code
    )
    is_odd_one = not callers and any(_launches(run) and _has_guard(run) for run in trace.siblings)
    yield Fault(
        _launches(trace)[0].node,
        f"`{function.name}` takes tensors, and uses the current device without setting it",
        "start with `const at::cuda::OptionalCUDAGuard guard(device_of(tensor));`",
        severity="warning" if is_exported or is_odd_one else "advice",
    )


def _launches(trace: Trace) -> list[Invocation | KernelLaunch]:
    streams = [call for call in trace.all(Invocation) if call.name.endswith("getCurrentCUDAStream")]
    return [*streams, *trace.all(KernelLaunch)]


def _has_guard(trace: Trace) -> bool:
    names = [event.variable.type.name for event in trace.all(Declared)]
    return any(map(_GUARD.search, [*names, *(call.name for call in trace.all(Invocation))]))
