"""A bidirectional control character makes the source read differently from how it compiles.

The characters U+202A to U+202E and U+2066 to U+2069 reorder the text around them in editors and in
reviews. Write one that a string needs as an escape.

Right:

```cuda
const char* right_to_left = "\\u202e";
```
"""

import re
import unicodedata
from collections.abc import Iterator

from nfc_tools.lint.rule import Fault, File
from nfc_tools.source.model import Span

_CONTROL = re.compile(rb"\xe2\x80[\xaa-\xae]|\xe2\x81[\xa6-\xa9]")


def check_file(file: File) -> Iterator[Fault]:
    for found in _CONTROL.finditer(file.content):
        character = found[0].decode()
        yield Fault(
            Span(file.path, *found.span()),
            f"hidden character U+{ord(character):04X}, {unicodedata.name(character).lower()}",
            "take it out, or write it as an escape",
            severity="error",
        )
