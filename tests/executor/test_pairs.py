"""The linter's faulty and correct twins, run. All are built at once, each in a namespace."""

from pathlib import Path

import numpy as np
import pytest

from nfc_tools.testing import KernelFault, load

PAIRS = Path(__file__).parents[1] / "lint" / "cases" / "pairs"


def ones(count, dtype=np.float32):
    return np.ones(count, dtype)


def ints(*values):
    return np.array(values, np.int32)


CASES = {
    "blend_experts": ("uninitialized-read", ones(8), ints(0, -1, 1, 0), ones(4), ones(4), 1, 2, 4),
    "channel_totals": ("data-race", ones(640), 10, ones(512), ones(1, np.uint32), ones(64)),
    "chunk_mass": ("data-race", ones(300), ones(1), 1, 300),
    "compact_lanes": ("data-race", np.arange(96, dtype=np.float32) % 3, ones(96), 3, 0.5),
    "feature_energy": ("out-of-bounds", ones(99), ones(33), 3, 33),
    "forward_slope": ("out-of-bounds", ones(200), ones(200), 200),
    "hinge_loss": ("warp-mask", ones(80), ones(80), ones(2), 2, 40),
    "line_inner": ("out-of-bounds", ones(20), ones(10), ones(2), 2, 10),
    "pair_difference": ("invalid-launch", ones(1, np.float16), ones(1, np.float16), ones(1), 1),
    "poly_eval": ("barrier-divergence", ones(140), ones(8), ones(140), 140),
    "probe_dot": ("out-of-bounds", ones(160), ones(32), ones(5), 5),
    "ring_filter": ("invalid-launch", ones(12288), ones(64), 1, 12288),
    "route_rows": ("data-race", ones(80), ints(1, 0, 1), ones(120), 2, 3, 40),
    "sparse_project": (
        "misaligned-access",
        *(ints(0, 1, 2), ones(3, np.float64), 3, ones(6, np.float64), ones(2, np.float64), 2, 3),
    ),
    "standardize": ("data-race", np.arange(400, dtype=np.float32), 2, 200),
    "token_gain": ("invalid-launch", ones(65536), ones(65536), 65536, 1),
}
HEADERS = ("algorithm", "cstdint", "cub/block/block_reduce.cuh")
twins = load(
    code="".join(f"#include <{header}>\n" for header in HEADERS)
    + "".join(
        f'namespace {kind}_{name} {{\n#include "{PAIRS}/{name}.{kind}.cu"\n}}\n'
        for name in CASES
        for kind in ("bad", "good")
    )
)


@pytest.mark.parametrize("name", CASES)
def test_the_faulty_twin_is_caught(name):
    rule, *arguments = CASES[name]
    with pytest.raises(KernelFault) as caught:
        twins[f"bad_{name}::{name}"](*arguments, None)
    assert caught.value.rules == {rule}
    assert {Path(finding.path).name for finding in caught.value.findings} == {f"{name}.bad.cu"}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", CASES)
def test_the_correct_twin_is_clean(name):
    assert twins[f"good_{name}::{name}"](*CASES[name][1:], None) == 0


def test_a_race_within_a_library_is_one_finding_at_the_users_line():
    with pytest.raises(KernelFault) as caught:
        twins["bad_chunk_mass::chunk_mass"](*CASES["chunk_mass"][1:], None)
    (finding,) = caught.value.findings
    assert "Folder(workspace).Sum" in Path(finding.path).read_text().splitlines()[finding.line - 1]


def test_a_launch_that_ignores_its_stream_races():
    driver = """
        void drive() {
          Session session = {};
          float* data;
          cudaStreamCreateWithFlags(&session.work, cudaStreamNonBlocking);
          cudaMalloc(&data, 400);
          cudaMemsetAsync(data, 0, 400, session.work);
          ClipOp(1, 2).run(session, data, 100);
        }
    """
    both = "".join(
        f'namespace {kind} {{\n#include "{PAIRS}/clip_range.{kind}.cu"\n{driver}}}\n'
        for kind in ("bad", "good")
    )
    library = load(code=f"#include <cstdint>\n{both}")
    library["good::drive"]()
    with pytest.raises(KernelFault, match="by a memset on another stream"):
        library["bad::drive"]()
