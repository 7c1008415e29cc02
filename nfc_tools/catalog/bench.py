"""Timing the reference kernels, beside a copy and beside PyTorch."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from msgspec import Struct

from nfc_tools.catalog.cases import CASES, COPY, TORCH_SETUP, Case
from nfc_tools.catalog.families import SOURCE_SUFFIXES, Family, shipped_folder, with_dependencies
from nfc_tools.errors import MissingTool, NfcError
from nfc_tools.report.result import Remark, StageResult, Table

Dtype = Literal["float32", "float16", "bfloat16"]
_CPP_TYPES = {
    "float32": ("NFC_FLOAT", "float", 4),
    "float16": ("NFC_HALF", "__half", 2),
    "bfloat16": ("NFC_BFLOAT16", "__nv_bfloat16", 2),
}


class Workload(Struct, frozen=True):
    """By default one matrix is larger than any GPU's cache. Both extents are multiples of 64."""

    dtype: Dtype = "bfloat16"
    rows: int = 16384
    cols: int = 4096
    repeats: int = 20


class Timing(Struct, frozen=True):
    family: str
    name: str
    microseconds: float
    gigabytes_per_second: float | None
    torch_microseconds: float | None


def run(chosen: list[Family], workload: Workload) -> StageResult:
    try:
        from nfc_tools.testing import backend
    except ImportError:
        raise MissingTool("timing kernels needs the `test` extra of nfc-tools") from None
    if backend() != "gpu":
        raise NfcError(
            "no GPU was found, so nothing was timed; `nfc test` runs the kernels without one"
        )
    return measure(chosen, workload, _torch_device())


def measure(chosen: list[Family], workload: Workload, torch_device: str | None) -> StageResult:
    """Times the kernels on whichever back end runs tests, and PyTorch on `torch_device` if any."""
    result = StageResult("bench")
    cases = [COPY]
    for family in chosen:
        own = [case for case in CASES if case.family == family.name]
        cases += own
        if not own:
            result.skipped.append(Remark("", f"{family.name} has no GPU kernel to time"))
    if torch_device is None:
        result.skipped.append(Remark("", "PyTorch was not timed: no build for CUDA is installed"))

    headers = [family.folder / f"{family.name}.h" for family in chosen if _has_cases(family)]
    stopwatch = _build(cases, headers, workload)
    timings = []
    for index, case in enumerate(cases):
        microseconds = stopwatch(index)
        element_bytes = case.matrices * _CPP_TYPES[workload.dtype][2] + case.other_bytes
        moved = element_bytes * workload.rows * workload.cols
        bandwidth = moved / microseconds / 1e3 if moved and microseconds else None
        eager = time_torch(case, workload, torch_device) if case.eager and torch_device else None
        timings.append(Timing(case.family, case.name, microseconds, bandwidth, eager))

    result.files = len(headers)
    result.data["timings"] = timings
    result.tables.append(table(timings, workload))
    return result


def time_torch(case: Case, workload: Workload, device: str) -> float:
    """The mean time of the eager operation, in microseconds."""
    timer = import_module("torch.utils.benchmark").Timer(
        stmt=case.eager,
        setup=f"{TORCH_SETUP}\n{case.eager_setup}",
        globals={
            "rows": workload.rows,
            "cols": workload.cols,
            "dtype": getattr(import_module("torch"), workload.dtype),
            "device": device,
        },
    )
    return float(timer.timeit(workload.repeats).mean) * 1e6


def _has_cases(family: Family) -> bool:
    return any(case.family == family.name for case in CASES)


def _torch_device() -> str | None:
    return "cuda" if find_spec("torch") and import_module("torch").cuda.is_available() else None


def _build(cases: list[Case], headers: list[Path], workload: Workload) -> Callable[[int], float]:
    """Returns a function that runs a case, given by its index, and gives microseconds."""
    from nfc_tools.testing import host, load, poisoned

    shared = shipped_folder() / "common" / "pack.cuh"
    implementations = [header.with_suffix(".cu") for header in headers]
    needed = with_dependencies(implementations)
    timing = Path(__file__).with_name("timing.cuh")
    code = "".join(f'#include "{header}"\n' for header in (*headers, timing))
    code += "".join(_function(index, case, workload) for index, case in enumerate(cases))
    library = load(shared, *(path for path in needed if path.suffix in SOURCE_SUFFIXES), code=code)

    def stopwatch(index: int) -> float:
        milliseconds = poisoned(1)
        library[f"time_case_{index}"](host(milliseconds), workload.rows, workload.cols)
        return float(milliseconds[0]) * 1e3

    return stopwatch


def _function(index: int, case: Case, workload: Workload) -> str:
    enumerator, element, _ = _CPP_TYPES[workload.dtype]
    return f"""
cudaError_t time_case_{index}(float *milliseconds, int64_t rows, int64_t cols) {{
  using namespace nfc;
  using namespace nfc::bench;
  using T = {element};
  [[maybe_unused]] const NfcDtype dtype = {enumerator};
  const int64_t n = rows * cols;
  Memory memory;
  T *x = memory.values<T>(n), *dy = memory.values<T>(n), *y = memory.zeros<T>(n);
  T *v = memory.values<T>(cols);
  float *sums = memory.zeros<float>(2 * NFC_COLUMN_SUM_SLABS * cols);
  NFC_TRY(memory.status);
  {case.setup}
  return measure(milliseconds, {workload.repeats}, memory, [&] {{ return {case.call}; }});
}}
"""


def table(timings: list[Timing], workload: Workload) -> Table:
    """The first timing is the copy's."""
    copy = timings[0].gigabytes_per_second
    rows: list[tuple[str | int, ...]] = []
    for timing in timings:
        ours, theirs = timing.microseconds, timing.torch_microseconds
        bandwidth = timing.gigabytes_per_second
        rows.append(
            (
                timing.family,
                timing.name,
                round(ours),
                round(bandwidth) if bandwidth else "",
                round(100 * bandwidth / copy) if bandwidth and copy else "",
                round(theirs) if theirs else "",
                f"{theirs / ours:.2f}x" if theirs and ours else "",
            )
        )
    columns = ("family", "operation", "µs", "GB/s", "% of copy", "PyTorch µs", "speed-up")
    return Table(f"{workload.dtype}, {workload.rows} rows of {workload.cols}", columns, rows)
