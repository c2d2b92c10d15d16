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
_COMMANDS_WITH_THREADS = {"select", "predict", "plan"}
# Shells report this status for a program that Ctrl-C has ended.
_INTERRUPTED_STATUS = 130


class _BadInputError(click.ClickException):
    """Click prints this as one line, without the usage."""

    exit_code = 2


class _LazyGroup(click.Group):
    """Imports only the subcommand that runs, and turns bad input into one line and status 2."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Start the program. Unlike `main.main(arguments)`, this also sets up the process."""
        _leave_ascii_locale()
        uses_threads = len(sys.argv) > 1 and sys.argv[1] in _COMMANDS_WITH_THREADS
        host.prepare_process(host.threads_for_a_fit() if uses_threads else 1)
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
            raise _BadInputError(str(error)) from None
        except BrokenPipeError:
            raise  # Click ends quietly when the reader of a pipe has left.
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            raise _BadInputError(f"{place}{error.strerror or error}") from None
        except (KeyboardInterrupt, Exception) as error:
            if not _is_interrupt(error):
                raise
            click.echo("Interrupted.", err=True)
            raise SystemExit(_INTERRUPTED_STATUS) from None


def _is_interrupt(error: BaseException | None) -> bool:
    """Whether Ctrl-C caused the error. Compiled libraries report it as an error of their own."""
    if error is None:
        return False
    if isinstance(error, KeyboardInterrupt):
        return True
    return _is_interrupt(error.__cause__ or error.__context__)


def _leave_ascii_locale() -> None:
    """In an ASCII locale, where libraries fail on accented names, restart in UTF-8 mode."""
    if sys.getfilesystemencoding() == "ascii":
        os.environ["PYTHONUTF8"] = "1"
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="learnbounds")
def main() -> None:
    """How many samples does this network need, and how well can it generalize?

    Start a sweep with `init` and `run`, or fit a model to your own table with `select`. Each
    command explains itself, as in `learnbounds run --help`.

    The exit status is 0 on success, 1 if a job or a verification fails, 2 for bad input or a
    results folder that is in use, and 130 after Ctrl-C.
    """
