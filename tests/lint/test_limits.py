"""Deep code is checked up to the stated limits, and past them is never called clean."""

import pytest

RACE = "s[threadIdx.x] = x[threadIdx.x]; x[threadIdx.x] = s[127 - threadIdx.x];"


def kernel(body, before=""):
    return f"{before}\n__global__ void k(float* x, int n) {{ __shared__ float s[128];\n{body}\n}}\n"


def helpers(depth):
    head = "__device__ void f{}(float* s, float* x)".format
    chain = (f"{head(at)} {{ f{at + 1}(s, x); }}\n" for at in reversed(range(1, depth)))
    return kernel("f1(s, x);", f"{head(depth)} {{ {RACE} }}\n" + "".join(chain))


SHAPES = {
    "blocks": (lambda n: kernel("{" * n + RACE + "}" * n), 250, 300),
    "parentheses": (lambda n: kernel(f"n = {'(' * n}n{')' * n}; {RACE}"), 250, 300),
    "loops": (lambda n: kernel("for (int i = 0; i < n; ++i)" * n + f"{{ {RACE} }}"), 64, 65),
    "operators": (lambda n: kernel(f"n = n{' ^ n' * n}; {RACE}"), 2500, 3000),
    "else if": (lambda n: kernel("if (x[0] > 1) n++; else " * n + f"; {RACE}"), 500, 3000),
    "calls": (helpers, 32, 33),
}


@pytest.mark.parametrize(("source", "within", "past"), SHAPES.values(), ids=SHAPES)
def test_nesting(workspace, lint, source, within, past):
    workspace.write("within.cu", source(within))
    workspace.write("past.cu", source(past))
    result = lint()
    assert {each.path[-9:] for each in result.findings if "shared" in each.rule} == {"within.cu"}
    [remark] = result.problems + result.skipped
    assert remark.path.endswith("past.cu")
    assert "deep" in remark.message


def test_includes_past_the_limit_are_refused(workspace, lint):
    for depth in range(210):
        workspace.write(f"{depth}.h", f'#include "{depth + 1}.h"\n')
    workspace.write("a.cu", kernel("", '#include "0.h"'))
    assert "nests includes" in lint("a.cu").problems[0].message
