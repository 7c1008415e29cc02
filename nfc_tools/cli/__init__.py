"""The `nfc` command. Each subcommand reads options, calls a stage, and shows the result."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import Annotated

import typer

from nfc_tools import __version__
from nfc_tools.errors import NfcError

# Each is a module here, whose `command` is a function or, for a group, a Typer.
COMMANDS = (
    "check",
    "format",
    "lint",
    "rule",
    "verify",
    "compile",
    "test",
    "run",
    "kernels",
    "init",
    "baseline",
    "doctor",
)
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def main() -> None:
    # Most of what a run allocates lives to its end. Looking for cycles in it, and then freeing it
    # piece by piece, would be a fifth of a short run's time.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        _run()
    except SystemExit as ending:
        if isinstance(ending.code, int):
            _exit_at_once(ending.code)
        raise


def _exit_at_once(status: int) -> None:
    """Returns if the output cannot be written, which Python's own ending then reports."""
    atexit._run_exitfuncs()
    with suppress(OSError, AttributeError):
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)


def _run() -> None:
    # Importing only the command that is asked for keeps start-up short.
    asked = sys.argv[1] if len(sys.argv) > 1 else ""
    names = [asked] if asked in COMMANDS else [] if asked == "--version" else COMMANDS
    # Being told to stop unwinds as Ctrl-C does, so no compiler or draft file is left behind.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    try:
        _application(names)([*map(_as_path, sys.argv[1:])], prog_name="nfc")
    except SystemExit as ending:
        # Typer turns Ctrl-C into this status, in silence.
        if ending.code == 128 + signal.SIGINT:
            typer.echo("nfc: interrupted", err=True)
        raise
    except NfcError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{os.fsdecode(error.filename)}: {error.strerror}" if error.filename else str(error))
    except Exception:
        import traceback

        # Python's own status for a crash is 1, which here would mean findings.
        traceback.print_exc()
        _fail("nfc itself failed, as shown above; please report it")


def _as_path(argument: str) -> str:
    """Hooks pass file names bare, and one that starts with a dash must not pass for an option."""
    is_file = argument.startswith("-") and "." in argument and os.path.isfile(argument)
    return f"./{argument}" if is_file else argument


def _application(names: Sequence[str]) -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        add_completion=names == COMMANDS,
    )
    app.callback(context_settings={"help_option_names": ["-h", "--help"]})(_options)
    for name in names:
        command = import_module(f"{__name__}.{name}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"nfc {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Format, lint, compile and test CUDA kernels, with no GPU.

    Exit status: 0 clean, 1 findings, 2 the job could not be done.
    """


def _fail(message: str) -> None:
    from nfc_tools.report.text import labelled

    typer.echo(labelled("error", message), err=True)
    sys.exit(2)
