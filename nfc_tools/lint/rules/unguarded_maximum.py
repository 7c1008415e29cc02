"""A value is divided by the largest magnitude of a group, which is zero if all its elements are.

Quantisation kernels then produce NaN or infinity on padding and on zero-initialised weights. A
floor, an added epsilon, or a test of the maximum or of the scale is a guard.

Wrong:

```cuda
__global__ void normalise(float* data) {
  float peak = fabsf(data[threadIdx.x]);
  for (int d = 16; d > 0; d /= 2) peak = fmaxf(peak, __shfl_xor_sync(0xffffffff, peak, d));
  data[threadIdx.x] /= peak;  // <- here
}
```

Right:

```cuda
__global__ void normalise(float* data) {
  float peak = fabsf(data[threadIdx.x]);
  for (int d = 16; d > 0; d /= 2) peak = fmaxf(peak, __shfl_xor_sync(0xffffffff, peak, d));
  data[threadIdx.x] /= fmaxf(peak, 1e-12f);
}
```
"""

from collections.abc import Iterator

from nfc_tools.lint.analysis.algebra import compared
from nfc_tools.lint.analysis.events import Branch, Division, Invocation
from nfc_tools.lint.analysis.shapes import sources_of
from nfc_tools.lint.analysis.terms import DATA, Term, make
from nfc_tools.lint.analysis.trace import Trace
from nfc_tools.lint.rule import Fault, called_from

_KEEP_ZERO = (
    "real*",
    "real/",
    "max",
    "exchange",
    "after",
    "carried",
    "select",
    "element",
    "reduce",
)
_REDUCTIONS = ("exchange", "after", "reduce")


def check(trace: Trace) -> Iterator[Fault]:
    for division in trace.all(Division) if trace.on_device else ():
        divisor = division.divisor.term
        if not divisor.flags & DATA or division.divisor.type.kind == "int":
            continue
        sources = list(sources_of(trace, divisor, _KEEP_ZERO))
        ops = [term.op for term in sources]
        is_of_group = ops.count("abs") > 1 or any(op in (*_REDUCTIONS, "load") for op in ops)
        is_maximum = "abs" in ops and ("max" in ops or "reduce" in ops) and is_of_group
        is_maximum = is_maximum or ("after" in ops and any(map(_keeps_larger, sources)))
        is_maximum = is_maximum and not _is_capped(trace, division)
        if is_maximum and not any(map(_is_floor, sources)) and not _is_tested(trace, sources):
            yield Fault(
                division.node,
                "this divides by a largest magnitude, which is zero if every element is",
                "give the maximum a floor, as in `fmaxf(peak, 1e-12f)`, or test it",
                called_from(division),
                cause=trace.function,
            )


def _is_capped(trace: Trace, division: Division) -> bool:
    """`fminf(448.f / peak, FLT_MAX)`, which has no zero over zero."""
    quotient = make("real/", division.dividend.term, division.divisor.term)
    caps = (call.result for call in trace.all(Invocation) if call.result.op == "min")
    return not division.dividend.term.flags & DATA and any(quotient in cap.args for cap in caps)


def _keeps_larger(term: Term) -> bool:
    """`if (peak < fabsf(x)) extreme = x`, which keeps the sign."""
    test = term.args[0] if term.op == "select" else term
    return test.op == "<" and [each.op for each in test.args] == ["carried", "abs"]


def _is_floor(term: Term) -> bool:
    if term.op not in ("max", "carried", "select"):
        return False
    candidates = term.args[:1] if term.op == "carried" else term.args[-2:]
    return any(
        (isinstance(each.label, float) and each.label > 0)
        or (each.value or 0) > 0
        or each.op in ("symbol", "field", "template")
        for each in candidates
    )


def _is_tested(trace: Trace, sources: list[Term]) -> bool:
    """Whether the maximum, or a scale made from it, is compared with a fixed value anywhere."""
    maxima = {term for term in sources if term.op in (*_REDUCTIONS, "max", "load")}
    return any(
        not other.flags & DATA
        and other.op != "carried"
        and not maxima.isdisjoint(sources_of(trace, side, (*_KEEP_ZERO, "abs")))
        for side, other in compared(branch.condition for branch in trace.all(Branch))
    )
