"""A `// nfc: ignore[rule]` comment suppresses nothing, or names no rule.

A stale suppression would hide the next real fault on its line. One in a header is only judged when
every file that includes the header is linted too. `--fix` removes a comment that says nothing else.

Wrong:

```cuda
__global__ void clear(float* data) {
  data[threadIdx.x] = 0.f;  // nfc: ignore[shared-race]  // <- here
}
```

Right:

```cuda
__global__ void clear(float* data) {
  data[threadIdx.x] = 0.f;
}
```
"""

from nfc_tools.lint.choice import unknown_rule
from nfc_tools.lint.rule import rule_names
from nfc_tools.lint.suppressions import Suppression
from nfc_tools.report.finding import Finding


def finding(path: str, suppression: Suppression, unused: list[str]) -> tuple[Finding, bool]:
    """The finding, and whether the whole comment can go."""
    misspelled = [name for name in unused if name not in rule_names()]
    if misspelled:
        message, advice = unknown_rule(misspelled[0]), ""
    elif unused:
        message, advice = f"there is no `{unused[0]}` finding here to suppress", "take it out"
    else:
        message, advice = "this suppression names no rule", "name one, as in `ignore[shared-race]`"
    place = (path, suppression.line, suppression.column)
    is_removable = not misspelled and len(unused) == len(suppression.rules)
    return Finding(*place, "unused-suppression", "warning", message, advice), is_removable
