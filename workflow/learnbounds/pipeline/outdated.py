"""Finds the stored outputs of users' formulas, claims and figures whose reads have changed."""

from functools import cached_property
from pathlib import Path

from learnbounds.pipeline.task import Code
from learnbounds.store.reads.derived import DerivedReads
from learnbounds.store.reads.environment import Environment
from learnbounds.store.reads.inputs import Files, Folders


class OutdatedOutputs:
    """`reasons` has a line for each output that `check` has found outdated."""

    def __init__(self, results: Path) -> None:
        self.reasons: dict[str, str] = {}
        self._results = results.resolve()
        self._files_by_project: dict[Path, Files] = {}

    def reads_of(self, code: Code, output: str, project: Path) -> DerivedReads | None:
        """The record of what a job reads, or None if it runs none of the user's code."""
        if not code.files:
            return None
        if project not in self._files_by_project:
            folders = Folders(Path.cwd(), plugin=project, project=project, results=self._results)
            self._files_by_project[project] = Files(folders)
        folders = self._files_by_project[project].folders
        return DerivedReads(folders, code.files, self._environment, output)

    def check(self, reads: DerivedReads | None, label: str) -> bool:
        """Whether the output that has this record is outdated."""
        if reads is None:
            return False
        reason = reads.change(self._files_by_project[reads.folders.project])
        if reason:
            self.reasons[reads.output] = f"{label} is made again: {reason}"
        return bool(reason)

    @cached_property
    def _environment(self) -> Environment:
        return Environment.now()
