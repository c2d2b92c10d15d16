"""Fills a shard, so that neither a cell that fails nor a killed job loses the other cells."""

import time
from collections.abc import Generator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from learnbounds.engine.axes.labels import row_label
from learnbounds.engine.cubes.metadata import package_versions
from learnbounds.engine.results.agreement import processor_key
from learnbounds.store.reads.inputs import declared_digests
from learnbounds.store.shards import ROW, Shard, is_intact, read_header, write_shard
from learnbounds.store.supervisor import CellFailure, Supervisor
from learnbounds.support.errors import InputError
from learnbounds.support.wording import counted

CHECKPOINT_SECONDS = 120
_SHOWN_TRACEBACKS, _SHOWN_CELLS = 5, 20


class ShardWriter:
    """Until every row is done, the finished ones are kept in a checkpoint beside `path`.

    A checkpoint is an ordinary shard, which the next run reuses. `header` is what is known of
    the shard beforehand.
    """

    def __init__(self, path: Path, header: Mapping[str, Any], supervisor: Supervisor) -> None:
        self.path, self.checkpoint = path, path.with_stem(f"{path.stem}-0")
        self.header, self.supervisor, self.results = header, supervisor, supervisor.results
        self._earlier: dict[str, Any] = {}
        if is_intact(self.checkpoint):  # A cluster's second attempt at this job.
            saved, self._earlier = Shard(self.checkpoint), read_header(self.checkpoint)
            values = {name: saved.values(name) for name in saved.names}
            self.results.record(values.pop(ROW).astype(np.int64), values)
            supervisor.tried |= self.results.done

    def skip(self, failures: Mapping[str, CellFailure]) -> None:
        """Take these rows, by label, to have failed already."""
        for model in self.supervisor.models() if failures else ():
            if failure := failures.get(row_label(self.supervisor.request.rows, model.start)):
                self.supervisor.fail(model, failure)

    def simulate(self, stepwise: bool = False) -> Generator[None]:
        """As `Supervisor.run`. However it ends, what is finished is saved."""
        saved, count = time.monotonic(), self.results.done.sum()
        try:
            with closing(self.supervisor.run(stepwise)) as steps:
                for _ in steps:
                    is_due = time.monotonic() - saved >= CHECKPOINT_SECONDS
                    if is_due and self.results.done.sum() > count:
                        self._save()
                        saved, count = time.monotonic(), self.results.done.sum()
                    yield
        finally:
            self._save()

    def _save(self) -> None:
        request, done = self.supervisor.request, np.flatnonzero(self.results.done)
        if not done.size:
            return
        declared = self.header["inputs"]
        for name, digest in declared_digests(declared, request.folders.plugin).items():
            if digest != declared[name]:
                raise InputError(f"{name} changed during the run; run it again")
        header = {
            **self.header,
            "versions": package_versions(),
            "processor": processor_key(),
        }
        if self.supervisor.watcher:
            header |= self.supervisor.watcher.record(self._earlier)
        if self.results.done.all():
            write_shard(self.path, header, request.rows, self.results.columns)
            self.checkpoint.unlink(missing_ok=True)
        else:
            rows = {axis: column[done] for axis, column in request.rows.items()}
            values = {name: column[done] for name, column in self.results.columns.items()}
            write_shard(self.checkpoint, header, rows, values | {ROW: done})


def failure_report(study: str, failures: Mapping[str, CellFailure]) -> str:
    """Each distinct traceback once, with the cells that raised it."""
    groups: dict[str, list[str]] = {}
    for cell, failure in sorted(failures.items()):
        groups.setdefault(failure.frames, []).append(f"{study} failed at {cell}: {failure.message}")
    lines = []
    for frames, cells in list(groups.items())[:_SHOWN_TRACEBACKS]:
        lines += [frames + cells[0], *cells[1:_SHOWN_CELLS]]
    if (hidden := len(failures) - len(lines)) > 0:
        lines.append(f"{study} failed in {counted(hidden, 'more cell')}")
    return "\n".join(lines)
