"""Formatting Python: black, repeated until it settles, and proven by the syntax tree."""

import ast
import io
import os
import tokenize
import warnings
from functools import cache

import black
import click

from nfc_tools.errors import NfcError
from nfc_tools.format.lines import first_change, followed
from nfc_tools.format.outcome import Formatted, LineRanges, Refused
from nfc_tools.format.python_style import PythonStyle

_MAX_PASSES = 4
_SWITCH_OFF = "put `# fmt: off` and `# fmt: on` around this code"


def format_python(
    text: bytes, style: PythonStyle, ranges: LineRanges | None, *, check_only: bool = False
) -> Formatted:
    mode, skips_first_line = _mode(style, _settings_state(style))
    encoding, source = _decoded(text)
    header = ""
    if skips_first_line:
        header, newline, source = source.partition("\n")
        header += newline
        ranges = ranges and tuple((max(a - 1, 1), b - 1) for a, b in ranges if b > 1)
    result = source
    for _ in range(_MAX_PASSES):
        previous, result = result, _run_pass(result, mode, ranges)
        if result == previous or check_only:
            break
        ranges = ranges and followed(ranges, previous.encode(), result.encode())
    else:
        position = first_change(previous.encode(), result.encode())
        raise Refused("black never settles on one layout", position, _SWITCH_OFF)
    if result == source:
        return Formatted(text)
    _prove(source, result)
    encoded = (header + result).encode(encoding)
    # Blank lines that vanish above a comment can turn it into a declaration of the encoding.
    if _decoded(encoded)[1] != header + result:
        raise Refused("formatting would change the encoding that Python reads this file in")
    return Formatted(encoded)


def _decoded(text: bytes) -> tuple[str, str]:
    advice = "save it as UTF-8, or name its encoding in a `# coding:` line"
    try:
        encoding, _ = tokenize.detect_encoding(io.BytesIO(text).readline)
        return encoding, text.decode(encoding)
    except (SyntaxError, LookupError) as error:
        raise Refused(f"Python cannot decode this file: {error}", help=advice) from None
    except UnicodeDecodeError as error:
        position = first_change(text, text[: error.start])
        raise Refused(f"this is not valid {error.encoding}", position, advice) from None


def _run_pass(source: str, mode: black.Mode, ranges: LineRanges | None) -> str:
    if ranges == ():
        return source
    try:
        return black.format_str(source, mode=mode, lines=ranges or ())
    except Exception as error:
        # Black fails in many types, and Python's own parser says best what is wrong.
        _check_syntax(source)
        complaint = str(error).partition("\n")[0] or type(error).__name__
        raise Refused(f"black failed: {complaint}", help="exclude this file") from None


def _check_syntax(source: str) -> None:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(source)
    except SyntaxError as error:
        position = error.lineno or 1, max(error.offset or 1, 1)
        advice = "fix it or, if it is newer Python, install nfc under that version"
        raise Refused(f"syntax error: {error.msg}", position, advice) from None
    except (RecursionError, MemoryError):
        raise Refused("the code is nested too deeply to parse", help="exclude this file") from None


def _prove(source: str, result: str) -> None:
    try:
        black.assert_equivalent(source, result)
    except Exception:
        _check_syntax(source)
        position = first_change(source.encode(), result.encode())
        raise Refused("formatting would change the syntax tree", position, _SWITCH_OFF) from None


def _settings_state(style: PythonStyle) -> bytes:
    with open(style.settings_file or os.devnull, "rb") as file:
        return file.read()


@cache
def _mode(style: PythonStyle, _state: bytes) -> tuple[black.Mode, bool]:
    """Black's own command line reads the settings, so they mean what they mean to black."""
    config = ["--config", style.settings_file or os.devnull]
    try:
        options = black.main.make_context("black", [*config, "--code", ""]).params
    except click.ClickException as error:
        raise NfcError(
            f"{style.settings_file}: bad [tool.black]: {error.format_message()}"
        ) from None
    mode = black.Mode(
        target_versions=set(options["target_version"]),
        line_length=options["line_length"],
        is_pyi=options["pyi"] or style.is_stub,
        string_normalization=not options["skip_string_normalization"],
        magic_trailing_comma=not options["skip_magic_trailing_comma"],
        preview=options["preview"],
        unstable=options["unstable"],
        enabled_features=set(options["enable_unstable_feature"]),
    )
    return mode, options["skip_source_first_line"]
