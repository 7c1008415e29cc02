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
from collections.abc import Iterator, Sequence

from nfc_tools.lint.labels import ARGUMENT_LABEL, signatures_of
from nfc_tools.lint.rule import Fault, File, span_of
from nfc_tools.source.model import Call, Construct, Function, FunctionName, Launch, Span, Variable

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_PLACEHOLDER = re.compile(r"(?:arg|param)_?\d+")


def check_file(file: File) -> Iterator[Fault]:
    labels = {found.end(): found for found in ARGUMENT_LABEL.finditer(file.content)}
    for function in file.functions if labels else ():
        for effect in function.definition.effects:
            # A constructor's call is no effect of its own.
            given = effect.initializer if isinstance(effect, Variable) else None
            call = given if isinstance(given, Construct) else effect
            if isinstance(call, Call | Launch | Construct) and (targets := _targets(file, call)):
                yield from _mislabelled(file, call, targets, labels)


def _targets(file: File, call: Call | Launch | Construct) -> Sequence[Function]:
    if isinstance(call, Construct):
        record = call.type.record
        return [call.constructor] if call.constructor else record.constructors if record else ()
    callee = call.callee if isinstance(call, Call) else call.kernel
    if not isinstance(callee, FunctionName) or callee.is_by_name:
        return ()
    # A macro may hand its arguments on in another order.
    return callee.candidates if callee.name in file.text(call).partition("(")[0] else ()


def _mislabelled(
    file: File,
    call: Call | Launch | Construct,
    targets: Sequence[Function],
    labels: dict[int, re.Match[bytes]],
) -> Iterator[Fault]:
    overloads = [each.definition.parameters for each in targets]
    callee = targets[0].name.partition("<")[0].encode()
    for position, argument in enumerate(call.arguments):
        label = labels.get(span_of(argument).start)
        parameters = [each[position] for each in overloads if position < len(each)]
        if label is None or not parameters or any(_fits(label[1], each) for each in parameters):
            continue
        # The declaration that callers see may name its parameters otherwise than the definition.
        if not signatures_of(file).has_parameter(callee, position, label[1]):
            name = label[1].decode()
            is_misplaced = any(each.name == name for other in overloads for each in other)
            is_harmless = any(_means_the_same(name, each.name) for each in parameters)
            yield Fault(
                Span(span_of(argument).path, *label.span(1)),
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
