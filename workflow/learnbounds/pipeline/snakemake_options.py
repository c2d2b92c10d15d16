"""Snakemake's options, read by Snakemake itself, so that those of the profiles count too."""

import io
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import redirect_stderr
from typing import NamedTuple

from learnbounds.support import project
from learnbounds.support.errors import InputError


class ParsedOptions(NamedTuple):
    parser: ArgumentParser
    values: Namespace

    @property
    def submits_jobs(self) -> bool:
        return self.values.executor not in (None, "local", "dryrun", "touch")

    @property
    def deploys_software(self) -> bool:
        values = self.values
        return bool(values.software_deployment_method or values.use_conda or values.use_apptainer)

    @property
    def asks_for_messages(self) -> bool:
        """Whether the user wants Snakemake's own messages in place of the progress bar."""
        names = ("verbose", "printshellcmds", "debug_dag", "logger", "report_after_run")
        return any(getattr(self.values, name) for name in names)

    def execute(self) -> int:
        """Run Snakemake in this process, and return its exit status."""
        from snakemake.cli import args_to_api
        from snakemake.exceptions import print_exception

        try:
            return 0 if args_to_api(self.values, self.parser) else 1
        except Exception as error:
            print_exception(error)
            return 1


def parse_options(options: Sequence[str]) -> ParsedOptions:
    from snakemake.cli import parse_args

    messages = io.StringIO()  # It names the profiles there, or else prints its whole usage.
    try:
        with redirect_stderr(messages):
            return ParsedOptions(*parse_args(list(options)))
    except SystemExit as stop:
        if not stop.code:  # After --help or --version.
            raise
        _usage, _, fault = messages.getvalue().rpartition("error: ")
        raise InputError(fault.strip()) from None
    except Exception as error:  # Snakemake has several classes for a bad value or profile.
        raise InputError(f"Snakemake's options: {error}") from None


def for_our_snakefile(options: Sequence[str]) -> list[str]:
    return ["--snakefile", str(project.SNAKEFILE), *options]
