"""The `learnbounds` command."""

import os
import sys
from importlib import import_module
from typing import Any

import click

from learnbounds import __version__
from learnbounds.support import host
from learnbounds.support.errors import InputError

# Each subcommand is the function of its name in this module of `learnbounds.cli`.
_COMMANDS = {
    "init": "run",
    "run": "run",
    "gc": "gc",
    "export": "export",
    "fano": "fano",
    "rlct": "rlct",
    "select": "select",
    "predict": "predict",
    "plan": "plan",
    "archive": "archive",
    "verify": "archive",
    "restore": "archive",
}
# The other commands gain nothing from threads, or leave the work to jobs.
_FITTING = {"select", "predict", "plan"}
_INTERRUPTED = 130


class _Refusal(click.ClickException):
    exit_code = 2


class _LazyGroup(click.Group):
    """Imports only the subcommand that runs, and turns bad input into one line and status 2."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """The program's entry. `main.main(arguments)` leaves a caller's process as it is."""
        _leave_ascii_locale()
        host.prepare_process(host.threads_for_a_fit() if _FITTING & set(sys.argv[1:2]) else 1)
        return super().__call__(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = import_module(f"learnbounds.cli.{_COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise _Refusal(str(error)) from None
        except BrokenPipeError:
            raise  # Click ends quietly when the reader of a pipe has left.
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            raise _Refusal(f"{place}{error.strerror or error}") from None
        except (KeyboardInterrupt, Exception) as error:
            if not _is_interrupt(error):
                raise
            click.echo("Interrupted.", err=True)
            raise SystemExit(_INTERRUPTED) from None


def _is_interrupt(error: BaseException | None) -> bool:
    """Compiled libraries report a Ctrl-C during their import or a call as an error of their own."""
    return error is not None and (
        isinstance(error, KeyboardInterrupt) or _is_interrupt(error.__cause__ or error.__context__)
    )


def _leave_ascii_locale() -> None:
    """Start again in Python's UTF-8 mode: in ASCII, libraries fail on names with an accent."""
    if sys.getfilesystemencoding() == "ascii":
        os.environ["PYTHONUTF8"] = "1"
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="learnbounds")
def main() -> None:
    """How many samples does this network need, and how well can it generalize?"""
