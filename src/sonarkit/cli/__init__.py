"""The `sonarkit` command.

Each public module here is one command, and holds a function or a Typer group of the same name.
Commands import the library inside their bodies, so that `--help` stays quick.
"""

import io
import os
import pkgutil
import sys
import warnings
from importlib import import_module
from typing import Annotated

import typer

import sonarkit
from sonarkit.cli._terminal import ProgressDisplay, describe_fault, show_warning, tell
from sonarkit.errors import OptionError, SonarkitError, SonarkitWarning
from sonarkit.progress import reporting


def main(arguments: list[str] | None = None) -> None:
    """Run a command, and turn every fault that the user can mend into one line and an exit code."""
    # Work is spread by our own threads. OpenBLAS would start one more on each core, to spin idly.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Windows redirects output in a code page, which may lack the letters of a file's name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings(), ProgressDisplay() as display, reporting(display.update):
            warnings.simplefilter("always", SonarkitWarning)
            warnings.showwarning = show_warning
            _build_app()(arguments, prog_name="sonarkit")
    except SonarkitError as error:
        tell(f"error: {error}")
        sys.exit(2 if isinstance(error, OptionError) else 1)
    except OSError as error:
        tell(f"error: {describe_fault(error)}")
        sys.exit(1)
    except MemoryError:
        tell("error: out of memory; close other programs, or work on a smaller part of the input")
        sys.exit(1)


def _build_app() -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_common_options)
    for module in pkgutil.iter_modules(__path__):
        if not module.name.startswith("_"):
            command = getattr(import_module(f"{__name__}.{module.name}"), module.name)
            if isinstance(command, typer.Typer):
                app.add_typer(command, name=module.name)
            else:
                app.command(module.name)(command)
    return app


def _print_version(asked: bool) -> None:
    if asked:
        print(f"sonarkit {sonarkit.__version__}")
        raise typer.Exit


def _common_options(
    threads: Annotated[
        int | None,
        typer.Option(min=1, envvar="SONARKIT_THREADS", help="Threads to use. Default: every core."),
    ] = None,
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Clean, aligned, measured seabed maps from raw side-scan sonar."""
    if threads is not None:
        sonarkit.set_threads(threads)
