"""A PyTorch entry point launches on the current device, which need not be its tensors' device.

The rule warns where the function is an entry point, which the file exports to Python, or which
checks `is_cuda()` or returns a status for bad sizes; and where other launchers in the file have a
guard. Elsewhere the caller may hold the guard, so it is advice.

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

from nfc_tools.lint.analysis.events import Declared, Event, Invocation, KernelLaunch
from nfc_tools.lint.analysis.promises import vouches
from nfc_tools.lint.analysis.terms import remembered
from nfc_tools.lint.analysis.trace import Runs, Trace
from nfc_tools.lint.rule import Fault, File

_GUARD = re.compile(r"(?:CUDA|Device|Stream)Guard|DEVICE_GUARD|[sS]et_?[dD]evice")
_EXPORT = re.compile(rb'\.def\(\s*"\w+",\s*(?:[\w:]+\(\s*)?&?(?:\w+::)*(\w+)')
_TENSOR = re.compile(r"\b(?:at|torch)::Tensor\b")


def check(trace: Trace) -> Iterator[Fault]:
    if trace.on_device or not _launches(trace) or _guards(trace):
        return
    function, file = trace.function, trace.file
    if not any(_TENSOR.search(file.text(each)) for each in function.definition.parameters):
        return
    callers = [run for run, _ in trace.runs.calls.get(function.name, ())]
    if any(map(_guards, callers)):
        return
    is_exported = function.name in _exported(file)
    # Checking where its tensors are is what an entry point does.
    is_checking = vouches(trace) or any(call.name == "is_cuda" for call in trace.all(Invocation))
    is_checking = is_checking and not callers
    is_exported |= is_checking and bool(trace.all(KernelLaunch))
    is_odd_one = not callers and _guards_some_launch(trace.runs)
    yield Fault(
        _launches(trace)[0].node,
        f"`{function.name}` takes tensors, and uses the current device without setting it",
        "start with `const at::cuda::OptionalCUDAGuard guard(device_of(tensor));`",
        severity="warning" if is_exported or is_odd_one else "advice",
        # A file whose entry points set no device follows one convention.
        cause=None if is_odd_one else file,
    )


@remembered
def _exported(file: File) -> set[str]:
    exports = _EXPORT.findall(file.code) if b"PYBIND11_MODULE" in file.code else []
    return {name.decode() for name in exports}


@remembered
def _guards_some_launch(runs: Runs) -> bool:
    """A loop over all devices sets each in turn, which says nothing of who guards the others."""
    guards = (each for run in runs.traces if _launches(run) for each in _guards(run))
    return any(not each.context.loops for each in guards)


def _launches(trace: Trace) -> list[Invocation | KernelLaunch]:
    streams = [call for call in trace.all(Invocation) if call.name.endswith("getCurrentCUDAStream")]
    return [*streams, *trace.all(KernelLaunch)]


def _guards(trace: Trace) -> list[Event]:
    objects = (each for each in trace.all(Declared) if _GUARD.search(each.variable.type.name))
    return [*objects, *(call for call in trace.all(Invocation) if _GUARD.search(call.name))]
