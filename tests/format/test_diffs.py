import random
import subprocess

import pytest

from nfc_tools.format.diffs import LineMatcher, unified_diff


def edited(seed):
    rng = random.Random(seed)
    old = [b"line %d\n" % rng.randrange(rng.choice((3, 1000))) for _ in range(rng.randrange(900))]
    new = list(old)
    for _ in range(rng.randrange(1, 30)):
        at, sizes = rng.randrange(len(new) + 1), (0, 1, 1, 2, 5, 300)
        new[at : at + rng.choice(sizes)] = [b"new %d\r\n" % at] * rng.choice(sizes)
    return b"".join(old)[: -1 if seed % 3 else None], b"".join(new)[: -1 if seed % 2 else None]


@pytest.mark.parametrize("seed", range(25))
def test_git_applies_the_patch(workspace, seed):
    old, new = edited(seed)
    path = workspace.write("a b.cu", old)
    subprocess.run(["git", "apply", "--allow-empty"], input=unified_diff(b"a b.cu", old, new))
    assert path.read_bytes() == new


def test_only_the_edited_lines_of_a_long_repetitive_file_differ():
    old = [line for index in range(500) for line in (b"f%d {" % index, b"a+b", b"", b"}")]
    new = [part for line in old for part in ([b"a +", b"b"] if line == b"a+b" else [line])]
    changed = [old[each[1] : each[2]] for each in LineMatcher(old, new).get_opcodes()[1::2]]
    assert changed == [[b"a+b"]] * 500
