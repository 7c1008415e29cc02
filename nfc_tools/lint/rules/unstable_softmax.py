"""Exponentials of raw inputs are summed and divided by, with no maximum subtracted.

`expf` overflows above 88, after which the result is NaN. Inputs that are bounded first, by a
subtraction, a clamp or `tanh`, are not reported, nor is a sigmoid.

Wrong:

```cuda
__global__ void softmax(float* row, int width) {
  float sum = 0.f;
  for (int c = 0; c < width; ++c) sum += expf(row[c]);  // <- here
  for (int c = 0; c < width; ++c) row[c] = expf(row[c]) / sum;
}
```

Right:

```cuda
__global__ void softmax(float* row, int width) {
  float top = -INFINITY, sum = 0.f;
  for (int c = 0; c < width; ++c) top = fmaxf(top, row[c]);
  for (int c = 0; c < width; ++c) sum += expf(row[c] - top);
  for (int c = 0; c < width; ++c) row[c] = expf(row[c] - top) / sum;
}
```
"""

from collections.abc import Iterator

from nfc_tools.lint.analysis.events import Division, Invocation
from nfc_tools.lint.analysis.shapes import sources_of
from nfc_tools.lint.analysis.terms import DATA, Term
from nfc_tools.lint.analysis.trace import Trace
from nfc_tools.lint.rule import Fault

_SUMMING = ("real+", "sum", "exchange", "after", "carried", "select", "element", "reduce", "max")
_SCALING = ("real*", "real/", "real+", "sum", "select", "element", "after")
_UNBOUNDED = ("load", "field", "carried", *_SCALING)


def check(trace: Trace) -> Iterator[Fault]:
    calls = trace.all(Invocation) if trace.on_device else []
    exponentials = {call.result: call for call in reversed(calls) if call.result.op == "exp"}
    raw = {term for term in exponentials if _is_raw(trace, term.args[0])}
    if not raw:
        return
    uses = [(each.node, each.divisor.term) for each in trace.all(Division)]
    uses += [(call.node, call.result.args[0]) for call in calls if call.result.op == "log"]
    for node, total in uses:
        sources = list(sources_of(trace, total, _SUMMING))
        ops = [term.op for term in sources]
        is_folded = not {"exchange", "after", "reduce"}.isdisjoint(ops)
        is_added = len(raw.intersection(sources)) > 1 or any(
            each in trace.stored for each in sources
        )
        if is_folded or ("real+" in ops and is_added):
            for term in (each for each in sources if each in raw):
                yield Fault(
                    exponentials[term].node,
                    "this exponential overflows for inputs above 88, as no maximum is subtracted",
                    "subtract the row's maximum first",
                    ((node, "the sum normalises here"),),
                )


def _is_raw(trace: Trace, exponent: Term) -> bool:
    sources = [each for each in sources_of(trace, exponent, _SCALING) if each.flags & DATA]
    # The `-INFINITY` of a masked element is chosen, and not added or multiplied by.
    operands = (each for term in sources if term.op.startswith("real") for each in term.args)
    is_negated = any(k < 0 for term in (*sources, *operands) for k in term.parts.values())
    return bool(sources) and not is_negated and all(term.op in _UNBOUNDED for term in sources)
