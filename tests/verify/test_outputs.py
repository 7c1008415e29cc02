KERNEL = "__global__ void clip(int *x) { x[threadIdx.x] = min(x[threadIdx.x], 100); }\n"
TEST = """
import pathlib

import numpy as np

from nfc_tools.testing import load

pathlib.Path({mark!r}).touch()


def test_clip():
    load("clip.cu").clip.launch(1, 4)(np.arange(4, dtype=np.int32))
"""


def test_tests_run_only_when_asked_and_are_evidence_only(workspace, verify):
    mark = workspace.root.parent / "ran"
    old = {"clip.cu": KERNEL, "test_clip.py": TEST.format(mark=str(mark))}
    offered = verify(old, {"clip.cu": KERNEL.replace("100", "99")})["clip.cu"]
    assert "--run-tests would run test_clip.py" in offered.notes[0]
    assert not mark.exists()
    equal = verify({}, {"clip.cu": KERNEL}, runs_tests=True)["clip.cu"]
    assert equal.verdict == "changed" and equal.notes[0].startswith("outputs equal in 1 call")
    unequal = verify({}, {"clip.cu": KERNEL.replace("100", "2")}, runs_tests=True)["clip.cu"]
    assert unequal.notes[0].startswith("outputs differ in 1 of 1 call")
