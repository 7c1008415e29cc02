"""A NumPy formula in a comment has shapes that do not work out.

Shapes are inferred from the comment's own arrays (`np.random.randn(5, 10)`, `np.zeros((n, k))`)
through products, transposes, sums and broadcasting. The gradient `dX` must have the shape of `X`.
A comment is parsed, and never run.

Wrong:

```cuda
// x = np.random.randn(5, 10)
// w = np.random.randn(10, 3)
// y = x.dot(w)
// dy = np.random.randn(*y.shape)
// dw = y.T.dot(dy)  // <- here
```

Right:

```cuda
// x = np.random.randn(5, 10)
// w = np.random.randn(10, 3)
// y = x.dot(w)
// dy = np.random.randn(*y.shape)
// dw = x.T.dot(dy)
```
"""

import re
from collections.abc import Iterator

from nfc_tools.lint.analysis.formulas import Formulas, Mismatch, show
from nfc_tools.lint.rule import Fault, File
from nfc_tools.source.model import Span

_ASSIGNMENT = re.compile(
    rb"(?:^|(?<=//)|(?<=/\*))[ \t/*>!]*(([A-Za-z_]\w*)[ \t]*=(?!=)([^\r\n]+))", re.MULTILINE
)
_REMARK = re.compile(rb"#.*|//.*|\*/.*|;\s*$")
_HELP = "correct the formula, so that readers can trust it"


def check_file(file: File) -> Iterator[Fault]:
    if not re.search(rb"\b(?:np|numpy|torch)\.", file.content):
        return
    formulas, previous_end = Formulas(), 0
    for comment in file.comments:
        # Code between two comments starts a new example.
        if file.code[previous_end : comment.start].strip():
            formulas = Formulas()
        previous_end = comment.end
        for found in _ASSIGNMENT.finditer(file.content, comment.start, comment.end):
            name, formula = found[2].decode(), _REMARK.sub(b"", found[3]).rstrip()
            place = Span(file.path, found.start(1), found.start(3) + len(formula))
            try:
                shape = formulas.assign(name, formula.decode(errors="replace"))
            except Mismatch as mismatch:
                yield Fault(place, str(mismatch), _HELP)
                continue
            primal = name[1:].removeprefix("_")
            wanted = formulas.shapes.get(primal) if name.startswith("d") else None
            if shape and wanted and formulas.differ(shape, wanted):
                message = f"`{name}` has shape {show(shape)}, but `{primal}` has {show(wanted)}"
                yield Fault(place, message, _HELP)
