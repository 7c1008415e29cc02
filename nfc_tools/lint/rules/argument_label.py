"""A `/*name=*/` label on an argument is not the name of that parameter.

Either the label is stale, or the arguments are in the wrong order. A label that only shortens or
extends the name, or that explains a parameter such as `arg7`, is advice.

Wrong:

```cuda
void resize(int rows, int columns);
void grow() {
  resize(/*columns=*/8, /*rows=*/4);  // <- here
}
```

Right:

```cuda
void resize(int rows, int columns);
void grow() {
  resize(/*rows=*/4, /*columns=*/8);
}
```
"""

import re
from collections.abc import Iterator

from nfc_tools.lint.rule import ARGUMENT_LABEL, Fault, File, span_of
from nfc_tools.source.model import Call, FunctionName, Launch, Span, Variable

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_PLACEHOLDER = re.compile(r"(?:arg|param)_?\d+")


def check_file(file: File) -> Iterator[Fault]:
    labels = {found.end(): found for found in ARGUMENT_LABEL.finditer(file.content)}
    for function in file.functions if labels else ():
        for call in function.definition.effects:
            if isinstance(call, Call | Launch):
                yield from _mislabelled(file, call, labels)


def _mislabelled(
    file: File, call: Call | Launch, labels: dict[int, re.Match[bytes]]
) -> Iterator[Fault]:
    callee = call.callee if isinstance(call, Call) else call.kernel
    if not isinstance(callee, FunctionName) or callee.is_by_name or not callee.candidates:
        return
    # A macro may hand its arguments on in another order.
    if callee.name not in file.text(call).partition("(")[0]:
        return
    signatures = [each.definition.parameters for each in callee.candidates]
    for position, argument in enumerate(call.arguments):
        label = labels.get(span_of(argument).start)
        parameters = [each[position] for each in signatures if position < len(each)]
        if label is None or not parameters or any(_fits(label[1], each) for each in parameters):
            continue
        if not _is_declared_so(file, callee.name, position, label[1]):
            name = label[1].decode()
            is_misplaced = any(each.name == name for other in signatures for each in other)
            is_harmless = any(_means_the_same(name, each.name) for each in parameters)
            yield Fault(
                Span(file.path, *label.span(1)),
                f"the label is `{name}`, but the parameter is `{parameters[0].name}`",
                "correct the label, or the order of the arguments",
                ((parameters[0], "the parameter"),),
                "advice" if is_harmless and not is_misplaced else "warning",
                cause=(name, parameters[0].name),
            )


def _fits(label: bytes, parameter: Variable) -> bool:
    is_open = not parameter.name or parameter.type.name.endswith("...")
    return is_open or parameter.name.strip("_") == label.decode().strip("_")


def _means_the_same(label: str, parameter: str) -> bool:
    words = ({word.lower() for word in _WORD.findall(each)} for each in (label, parameter))
    fewer, more = sorted(words, key=len)
    short, long = sorted((label.lower(), parameter.lower()), key=len)
    is_shortened = len(short) > 1 and long.startswith(short)
    return is_shortened or fewer <= more or bool(_PLACEHOLDER.fullmatch(parameter))


def _is_declared_so(file: File, function: str, position: int, name: bytes) -> bool:
    """The declaration that callers see may name its parameters otherwise than the definition."""
    pattern = rb"\b%b\s*\((?:[^,;()]*,){%d}[^,;()/]*[\w>][\s*&]+%b\s*[,)=]"
    declaration = re.compile(pattern % (re.escape(function.encode()), position, name))
    return any(declaration.search(content) for content in file.contents.values())
