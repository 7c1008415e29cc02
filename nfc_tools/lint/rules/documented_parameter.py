"""A `@param` or `\\param` comment names a parameter that the function does not have.

Wrong:

```cuda
/// @param count How many elements there are.  // <- here
void clear(float* data, int length);
```

Right:

```cuda
/// @param length How many elements there are.
void clear(float* data, int length);
```
"""

import re
from collections.abc import Iterator
from difflib import get_close_matches

from nfc_tools.lint.rule import Fault, File
from nfc_tools.source.lexical import closing
from nfc_tools.source.model import Span

_DOCUMENTED = re.compile(rb"[@\\]param\b[ \t]*(?:\[[\w, ]*\])?[ \t]+([A-Za-z_]\w*)")
_HEAD = re.compile(rb"\s*((?:[^;{}()#]|__\w+__\s*\([^()]*\))*?\b\w+\s*)\(")
_NO_FUNCTION = re.compile(
    rb"\b(?:using|typedef|namespace|return|operator|decltype)\b|=[^>]*$|\b[A-Z_0-9]+\s*$|__\s*$"
)
_NAMED = re.compile(rb"(\w+)\s*(?:\[[^\]]*\]\s*)*(?:=[^,]*)?[,)]")


def check_file(file: File) -> Iterator[Fault]:
    if b"param" not in file.content:
        return
    for comment in file.comments:
        documented = list(_DOCUMENTED.finditer(file.content, comment.start, comment.end))
        head = _HEAD.match(file.code, comment.end) if documented else None
        if (
            not head
            or _NO_FUNCTION.search(head[1])
            or _is_detached(file, comment.end, head.start(1))
        ):
            continue
        # The parenthesis is inside `template <...>`.
        if head[1].count(b"<") > head[1].count(b">"):
            continue
        parameters = file.code[head.end() - 1 : closing(file.code, head.end() - 1)]
        written = file.content[head.start(1) : head.end() + len(parameters)]
        if b"..." in parameters:
            continue
        names = [name.decode() for name in _NAMED.findall(parameters)]
        for found in documented:
            if found[1] not in re.findall(rb"\w+", written):
                name = found[1].decode()
                close = get_close_matches(name, names, n=1)
                yield Fault(
                    Span(file.path, *found.span(1)),
                    f"`{name}` is documented, but is not a parameter",
                    f"did you mean `{close[0]}`?" if close else "rename it, or take it out",
                    cause=head.end(),
                )


def _is_detached(file: File, start: int, end: int) -> bool:
    """Whether code that is commented out, which the comment may be about, comes in between."""
    return bool(re.search(rb"\)\s*[{;]", file.content[start:end]))
