"""Finds the stored outputs of users' formulas, claims and figures whose reads have changed."""

from functools import cached_property
from pathlib import Path

from learnbounds.pipeline.task import Code
from learnbounds.store.reads.derived import DerivedReads
from learnbounds.store.reads.environment import Environment
from learnbounds.store.reads.inputs import Files, Folders


class Followed:
    """`outdated` has each such output, with a line that says why."""

    def __init__(self, results: Path) -> None:
        self._results = results.resolve()
        self._files: dict[Path, Files] = {}
        self.outdated: dict[str, str] = {}

    def reads_of(self, code: Code, output: str, project: Path) -> DerivedReads | None:
        """None for a job that runs none of the user's code."""
        if not code.files:
            return None
        if project not in self._files:
            self._files[project] = Files(Folders(Path.cwd(), project, project, self._results))
        return DerivedReads(self._files[project].folders, code.files, self._surroundings, output)

    def is_outdated(self, reads: DerivedReads | None, label: str) -> bool:
        if reads and (reason := reads.change(self._files[reads.folders.project])):
            self.outdated[reads.output] = f"{label} is made again: {reason}"
            return True
        return False

    @cached_property
    def _surroundings(self) -> Environment:
        return Environment.now()
