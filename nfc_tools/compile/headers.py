"""What to tell a user whose compiler found no such header."""

import re
from collections import defaultdict

from msgspec.structs import replace

from nfc_tools.project.files import SourceFile
from nfc_tools.project.project import Project
from nfc_tools.report.finding import Finding
from nfc_tools.report.wording import short_path
from nfc_tools.toolchain.builder import Build
from nfc_tools.toolchain.diagnostics import missing_header

_TOOLKIT = re.compile(r"cu(da|b|rand|sparse|solver|fft|Complex)|thrust/|nv|(driver|vector)_types")
# From the start of a header's name to the distribution that holds it.
_DISTRIBUTIONS = {
    ("torch/", "ATen/", "c10/"): "torch",
    ("paddle/",): "paddlepaddle",
    ("pybind11/",): "pybind11",
    ("cublas",): "nvidia-cublas",
    ("curand",): "nvidia-curand",
    ("cusparse",): "nvidia-cusparse",
    ("cusolver",): "nvidia-cusolver",
    ("cufft",): "nvidia-cufft",
    ("nvtx3/",): "nvidia-nvtx",
    ("cuda_profiler_api.h",): "nvidia-cuda-profiler-api",
    ("nvml.h",): "nvidia-nvml-dev",
    ("cudnn.h",): "nvidia-cudnn-cu13",
    ("nccl",): "nvidia-nccl-cu13",
}
# Headers that only another vendor's SDK, or another operating system, supplies.
_FOREIGN = {
    r"hip(blas|cub|rand|sparse|fft)?/|hipblas|roc(blas|wmma|prim|m_smi)|rccl|hsa/": "AMD ROCm",
    r"sycl/|CL/sycl|oneapi/|dnnl|dpct/|level_zero/|mkl\.h|ipex": "Intel oneAPI",
    r"openvino/": "OpenVINO",
    r"CL/": "OpenCL",
    r"vulkan/": "Vulkan",
    r"webgpu/|emscripten|wasm_simd128": "WebGPU or Emscripten",
    r"Metal/|Foundation/|Accelerate/|TargetConditionals|mach/": "macOS",
    r"(?i:windows|winsock2)\.h|intrin\.h": "Windows",
    r"arm_(neon|sve|sme|fp16)|kai[/_]": "an Arm compiler",
    r"riscv_vector|altivec|vecintrin|l(a)?sxintrin": "a compiler for another processor",
    r"acl/|aclnn|hccl/|kernel_operator\.h|torch_npu/": "Huawei CANN",
    r"musa|mublas|mudnn": "Moore Threads MUSA",
    r"xpu/|xft/": "Kunlunxin XPU",
    r"HAP_|AEEStd|hexagon_|hvx_hexagon|qurt|dspqueue": "Qualcomm Hexagon",
    r"cn(nl|rt)\.h": "Cambricon Neuware",
    r"zdnn\.h": "IBM zDNN",
}
_MOST_NAMED = 10


def needs_toolkit(finding: Finding) -> bool:
    return bool(_TOOLKIT.match(missing_header(finding) or ""))


def distribution_of(header: str) -> str | None:
    return next(
        (name for starts, name in _DISTRIBUTIONS.items() if header.startswith(starts)), None
    )


def foreign_sdk(project: Project, source: SourceFile, build: Build) -> str | None:
    """The SDK for want of which a build failed, if the source is written for another vendor."""
    missing = [header for header in map(missing_header, build.findings) if header]
    if not missing or any(
        finding.severity == "error" and not missing_header(finding) for finding in build.findings
    ):
        return None
    # A CUDA source that wants such a header has taken the wrong branch, unless it is a port.
    if source.language == "cuda" and any(
        map(_TOOLKIT.match, project.includes.reach(source.path).unresolved)
    ):
        return None
    for pattern, sdk in _FOREIGN.items():
        if re.match(pattern, missing[0]):
            return f"{sdk} ({missing[0]})"
    return None


def with_missing_headers_once(project: Project, findings: list[Finding]) -> list[Finding]:
    """The findings with one for each missing header, which gives the remedy."""
    kept = []
    by_header: dict[str, list[Finding]] = defaultdict(list)
    for finding in findings:
        if header := missing_header(finding):
            by_header[header].append(finding)
        else:
            kept.append(finding)
    for header, (first, *others) in by_header.items():
        places = list(dict.fromkeys(f"{short_path(each.path)}:{each.line}" for each in others))
        detail = [f"also at {place}" for place in places[:_MOST_NAMED]]
        if len(places) > _MOST_NAMED:
            detail.append(f"and at {len(places) - _MOST_NAMED:,} more places")
        remedy = _remedy(project, header)
        kept.append(replace(first, rule="missing-header", help=remedy, detail="\n".join(detail)))
    return kept


def cause_of_failure(project: Project, build: Build) -> str:
    error = next(finding for finding in build.findings if finding.severity == "error")
    if header := missing_header(error):
        return f"{header} was not found; {_remedy(project, header)}"
    return f"{short_path(error.path)}:{error.line}: {error.message}"


def _remedy(project: Project, header: str) -> str:
    how = "with -I, or in the setting `include-dirs`"
    for path in project.includes.namesakes(header):
        if path.endswith(f"/{header}"):
            return f"it is in `{short_path(path.removesuffix(header))}`; give that folder {how}"
    if distribution := distribution_of(header):
        return f"it comes with {distribution}; `nfc doctor` shows the command that installs that"
    return f"give the folder that holds it {how}"
