"""Work goes to the default stream in a function that has a stream of its own.

It then runs out of order with the caller's work. The rule covers launches, `cuda*Async` calls,
`cub::Device*`, Thrust, the project's own launchers, and a `cudaMemset` or `cudaMemcpy` of the
memory of a launch on another stream. A function has a stream if it takes, fetches or launches on
one, takes an object that holds one, belongs to a class that does, or takes PyTorch or Paddle
tensors. Files of test cases are left alone.

`--fix` passes the stream where the function has exactly one, as a parameter.

Wrong:

```cuda
__global__ void clear(float* data) { data[threadIdx.x] = 0.f; }
void launch(float* data, cudaStream_t stream) {
  clear<<<1, 128>>>(data);  // <- here
}
```

Right:

```cuda
__global__ void clear(float* data) { data[threadIdx.x] = 0.f; }
void launch(float* data, cudaStream_t stream) {
  clear<<<1, 128, 0, stream>>>(data);
}
```
"""

import re
from collections.abc import Hashable, Iterator
from itertools import chain, islice, takewhile

from nfc_tools.lint.analysis.algebra import base_of
from nfc_tools.lint.analysis.events import Declared, Event, Invocation, KernelLaunch, Value
from nfc_tools.lint.analysis.shapes import name_of
from nfc_tools.lint.analysis.terms import ZERO, Term, remembered, walk
from nfc_tools.lint.analysis.trace import Runs, Trace
from nfc_tools.lint.rule import Edit, Fault, File, called_from, span_of
from nfc_tools.source.model import INT, Function, Node, Number, Record, Type, Variable

# How many arguments come before the stream.
_ASYNCHRONOUS = {
    "cudaMemcpyAsync": 4,
    "cudaMemsetAsync": 3,
    "cudaMemcpy2DAsync": 7,
    "cudaMemset2DAsync": 5,
    "cudaMemcpyPeerAsync": 5,
    "cudaMemcpyToSymbolAsync": 5,
    "cudaMemcpyFromSymbolAsync": 5,
}
_THRUST_ALGORITHM = re.compile(
    r"thrust::(?:(?:stable_)?sort|\w*reduce|\w*scan|transform|fill|copy|sequence|for_each|gather"
    r"|(?:stable_)?partition|replace|reverse|merge|find|inner_product|adjacent_difference"
    r"|scatter|unique|remove|count|m(?:in|ax)_element|(?:low|upp)er_bound|tabulate)\w*"
)
_POLICIES = ("device", "par", "par_nosync")
_CUB_ALGORITHM = re.compile(
    r"cub::Device|\bDevice(?:\w*(?:Sort|Reduce)|Scan|Select|Partition|RunLengthEncode|Histogram)::"
)
_CUB_ALIAS = re.compile(rb"using (\w+) *= *(?:::)?cub::Device")
_ON_DEVICE = re.compile(r"thrust::device_(?:ptr|vector)$|^device_pointer_cast$")
_STREAM_MEMBER = re.compile(r"(?:m_|_|get_?|cuda_?)*stream_?", re.IGNORECASE)
_FRAMEWORK = re.compile(r"(?:at|torch|paddle)::Tensor|.*(?:GPU|CUDA|Cuda)(?:Device)?Context")
_FETCHES_STREAM = re.compile(r"(?:^|CUDA|_)[sS]tream$")
_TEST_CASE = re.compile(rb"\n(?:TEST|TEST_[FP]|TYPED_TEST|TEST_CASE|BENCHMARK)\(")
_BY_FRAMEWORK = "its framework runs on the current stream"
_MAX_CANDIDATES = 128
_JOINS = ("cudaDeviceSynchronize", "cudaStreamWaitEvent", "cudaEventRecord")


def check(trace: Trace) -> Iterator[Fault]:
    if trace.on_device or _is_test(trace.file):
        return
    for event in trace.events:
        what = _on_default_stream(trace, event)
        if what and (source := _stream_in_scope(trace, event)):
            is_implied = source[1] == _BY_FRAMEWORK
            other = (
                "the framework's current one may be another"
                if is_implied
                else "the function has another"
            )
            yield Fault(
                event.node,
                f"{what} runs on the default stream, though {other}",
                "pass the stream, so that the work stays in order with the caller's",
                (source, *called_from(event)),
                fix=_passing(trace, event, source[0]),
                cause=_cause(trace, event),
            )


@remembered
def _is_test(file: File) -> bool:
    """A test waits for the device before it looks at a result."""
    return bool(_TEST_CASE.search(file.code))


def _cause(trace: Trace, event: Event) -> Hashable:
    """A dispatch launches instances of one kernel, and a file's launchers follow one convention."""
    kinds = (each.type.name for each in trace.function.definition.parameters)
    if any(map(_FRAMEWORK.fullmatch, kinds)) and not _uses_streams(trace.runs):
        return trace.file
    if isinstance(event, KernelLaunch):
        return (trace.function, event.name) if event.template_values else None
    is_own = isinstance(event, Invocation) and event.function in trace.runs.of_function
    return trace.file if is_own else None


@remembered
def _uses_streams(runs: Runs) -> bool:
    return any(launch and not _has_no_stream(launch) for launch in runs.launchers)


def _has_no_stream(launch: KernelLaunch) -> bool:
    return len(launch.configuration) < 4 or launch.configuration[3].term is ZERO


def _on_default_stream(trace: Trace, event: Event) -> str:
    # What a lambda does, such as a dispatch macro's, the function around it does.
    is_own = event.context.function is trace.function
    if isinstance(event, KernelLaunch):
        is_near = is_own or not event.context.calls[1:]
        return "this launch" if is_near and _has_no_stream(event) else ""
    if not isinstance(event, Invocation) or not event.arguments:
        return ""
    name, arguments = event.name, event.arguments
    if name in _ASYNCHRONOUS:
        is_default = all(stream.term is ZERO for stream in arguments[_ASYNCHRONOUS[name] :])
        is_default = is_default and is_own
    elif event.function:
        is_default = is_own and _is_default_launcher(trace, event, event.function)
    elif name == "cudaMemset":
        is_default = base_of(arguments[0].term) in _given_to_streams(trace)
    elif name == "cudaMemcpy" and len(arguments) > 1:
        is_default = _is_unfinished(trace, event, base_of(arguments[1].term))
    elif _CUB_ALGORITHM.search(name) or name.partition("::")[0] in _cub_aliases(trace.file):
        # With no storage, CUB only works out how much it needs.
        written = getattr(event.node, "arguments", ())[-2:]
        is_named = any("stream" in trace.file.text(each).lower() for each in written)
        is_passed = is_named or any(map(_is_stream, arguments[2:]))
        is_default = arguments[0].term is not ZERO and not is_passed
    elif (
        name.startswith("thrust::") and len(arguments) > 1 and _is_default_policy(arguments[0].term)
    ):
        is_default = True
    elif _THRUST_ALGORITHM.fullmatch(name):
        # An iterator that counts or repeats goes wherever the others are.
        is_made_up = name_of(arguments[0].term).endswith("_iterator")
        is_default = any(
            _is_on_device(trace, each) for each in arguments[: None if is_made_up else 1]
        )
    else:
        return ""
    return f"`{name}`" if is_default else ""


@remembered
def _cub_aliases(file: File) -> set[str]:
    return {name.decode() for name in _CUB_ALIAS.findall(file.code)}


def _is_default_policy(first: Term) -> bool:
    """A device policy with no stream, though it may have an allocator."""
    return name_of(first).removeprefix("thrust::").removeprefix("cuda::") in _POLICIES


def _is_on_device(trace: Trace, first: Value) -> bool:
    owners = (each for each in trace.all(Declared) if first.term.args[:1] == (each.value.term,))
    names = [first.type.name, *(each.variable.type.name for each in owners)]
    return any(map(_ON_DEVICE.search, (*names, *map(name_of, walk(first.term)))))


def _is_default_launcher(trace: Trace, call: Invocation, function: Function) -> bool:
    """Whether its stream argument is left out or null, or it has none and launches without one."""
    parameters = function.definition.parameters
    # A method of a foreign class may share its name with one of the project's.
    is_guessed = getattr(getattr(call.node, "callee", None), "is_by_name", False)
    if is_guessed or any(
        _is_stream_type(each.type) and each.term is not ZERO for each in call.arguments
    ):
        return False
    # With no storage, a call only asks how much it needs.
    if call.arguments[0].term is ZERO and not (parameters and _is_stream_type(parameters[0].type)):
        return False
    for position, parameter in enumerate(parameters):
        if _is_stream_type(parameter.type):
            if position < len(call.arguments):
                # A null that is spelled out is meant, unless a stream was at hand.
                given = trace.function.definition.parameters
                is_at_hand = any(_is_stream_type(each.type) for each in given)
                return is_at_hand and call.arguments[position].term is ZERO
            return isinstance(parameter.initializer, Number)
    runs = trace.runs.of_function.get(function, [])[:1]
    launches = [(run, launch) for run in runs for launch in run.all(KernelLaunch)]
    # A launcher with a stream of its own is reported itself, and one that waits is in order.
    return bool(launches) and all(
        _has_no_stream(launch) and not _candidates(run)[1] and not _stream_in_scope(run, launch)
        for run, launch in launches
    )


@remembered
def _given_to_streams(trace: Trace) -> set[Term]:
    """The arrays that launches on a stream take, unless the function waits for the device."""
    launches = [each for each in trace.all(KernelLaunch) if not _has_no_stream(each)]
    given = (value.term for launch in launches for value in launch.arguments if value.type.element)
    return set() if _candidates(trace)[1] else {base_of(term) for term in given}


def _is_unfinished(trace: Trace, copy: Invocation, array: Term) -> bool:
    """Whether a launch on the caller's stream may still be writing the array."""
    if array not in _given_to_streams(trace) or trace.function.name == "main":
        return False
    for event in reversed(trace.between(None, copy)):
        if isinstance(event, Invocation) and "sync" in event.name.lower().replace("async", ""):
            return False
        if isinstance(event, KernelLaunch) and not _has_no_stream(event):
            written = (
                each.term for each in event.arguments if not (each.type.element or INT).is_const
            )
            if array in {base_of(term) for term in written}:
                return event.configuration[3].term.op != "result"
    return False


def _stream_in_scope(trace: Trace, event: Event) -> tuple[Node, str] | None:
    candidates, is_joined = _candidates(trace)
    # A helper's variables, and those of a branch that was not taken, are out of scope.
    visible = [
        each
        for each in takewhile(lambda each: trace.is_before(each, event), candidates)
        if each.context.calls == event.context.calls[: len(each.context.calls)]
        and set(each.context.guards) <= set(event.context.guards)
    ]
    declared = [each for each in visible if isinstance(each, Declared)]
    for each in declared:
        # A stream that the function creates and joins is a side stream.
        is_side_stream = each.variable.storage == "local" and is_joined
        if (
            _is_stream_type(each.variable.type)
            and not is_side_stream
            and each.value.term is not ZERO
        ):
            return each.variable, "the stream"
    for call in visible:
        if isinstance(call, Invocation):
            return call.node, "the stream"
    for variable in (each.variable for each in declared if each.variable.storage == "parameter"):
        holder = variable.type.element or variable.type
        if _FRAMEWORK.fullmatch(holder.name):
            return variable, _BY_FRAMEWORK
        if holder.name == "void" and re.search(r"stream(?:_?(?:handle|ptr))?$", variable.name):
            return variable, "the stream"
        if _holds_stream(holder.record):
            return variable, "this holds a stream"
    if _holds_stream(trace.function.owner):
        return Node(trace.function.origin), "its class holds a stream"
    others = (each for each in trace.all(KernelLaunch) if not _has_no_stream(each))
    for launch in () if is_joined else others:
        if launch.configuration[3].term.op in ("symbol", "field", "load", "call"):
            return launch.node, "this launch has one"
    return None


@remembered
def _candidates(trace: Trace) -> tuple[list[Event], bool]:
    """The first few events that may supply a stream, and whether the function joins streams."""
    found = (
        each
        for each in trace.events
        if (isinstance(each, Invocation) and _fetches_stream(each))
        or (
            isinstance(each, Declared)
            and (each.variable.storage == "parameter" or _is_stream_type(each.variable.type))
        )
    )
    return list(islice(found, _MAX_CANDIDATES)), any(
        call.name in _JOINS for call in trace.all(Invocation)
    )


def _fetches_stream(call: Invocation) -> bool:
    is_typed = call.function is not None and _is_stream_type(call.function.result)
    return is_typed or bool(_FETCHES_STREAM.search(call.name))


def _holds_stream(record: Record | None) -> bool:
    """As a field, also of a struct inside it, or as what an accessor returns."""
    if record is None:
        return False
    inner = (each.record for each in record.fields.values() if each.kind == "record")
    if any(map(_holds_stream, chain(record.bases, inner))):
        return True
    results = (each.result for name in record.members for each in record.methods(name))
    kinds = chain(record.fields.values(), results)
    return any(map(_STREAM_MEMBER.fullmatch, record.members)) or any(map(_is_stream_type, kinds))


def _is_stream_type(kind: Type) -> bool:
    return (kind.element or kind).name in ("CUstream_st", "CUstream") or kind.name.endswith(
        "CUDAStream"
    )


def _is_stream(value: Value) -> bool:
    return (
        _is_stream_type(value.type) or "stream" in (name_of(value.term) + value.type.name).lower()
    )


def _passing(trace: Trace, event: Event, source: Node) -> Edit | None:
    declared = (each for each in _candidates(trace)[0] if isinstance(each, Declared))
    streams = [each for each in declared if _is_stream_type(each.variable.type)]
    is_only = isinstance(source, Variable) and [each.variable for each in streams] == [source]
    if not is_only or not isinstance(event, KernelLaunch) or event.context.calls:
        return None
    assert isinstance(source, Variable)
    span, given = span_of(event.node), len(event.configuration)
    ends = list(re.finditer(rb"\s*>>>\s*\(", trace.file.code[span.start : span.end]))
    if source.storage != "parameter" or not source.name or given > 3 or len(ends) != 1:
        return None
    at = span.start + ends[0].start()
    return Edit(at, at, f"{', 0' * (3 - given)}, {source.name}")
