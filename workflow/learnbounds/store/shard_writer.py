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
from learnbounds.store import layout
from learnbounds.store.reads.inputs import declared_digests
from learnbounds.store.shards import ROW, Shard, is_intact, read_header, write_shard
from learnbounds.store.supervisor import Supervisor
from learnbounds.store.worker import CellFailure
from learnbounds.support.errors import InputError

# A job that is killed or runs out of time loses no more than this much finished work.
CHECKPOINT_SECONDS = 120


class ShardWriter:
    """Writes the shard at `path`. `header` is what is known of it beforehand.

    Until every row is done, the finished ones are kept in a checkpoint beside it. A checkpoint is
    an ordinary shard, which the next run reuses.
    """

    def __init__(self, path: Path, header: Mapping[str, Any], supervisor: Supervisor) -> None:
        self._path = path
        self._checkpoint = path.with_stem(layout.checkpoint_key(path.stem))
        self._header = header
        self._supervisor = supervisor
        self._results = supervisor.results
        self._earlier_header: dict[str, Any] = {}
        if is_intact(self._checkpoint):  # This is a cluster's second attempt at the job.
            self._resume()

    def skip(self, failures: Mapping[str, CellFailure]) -> None:
        """Take these rows, by label, to have failed already."""
        if not failures:
            return
        for model in self._supervisor.models():
            if failure := failures.get(row_label(self._supervisor.request.rows, model.start)):
                self._supervisor.fail(model, failure)

    def simulate(self, stepwise: bool = False) -> Generator[None]:
        """As `Supervisor.run`. However it ends, what is finished is saved."""
        done = self._results.done
        saved_at = time.monotonic()
        saved_rows = done.sum()
        try:
            with closing(self._supervisor.run(stepwise)) as steps:
                for _ in steps:
                    is_due = time.monotonic() - saved_at >= CHECKPOINT_SECONDS
                    if is_due and done.sum() > saved_rows:
                        self._save()
                        saved_at = time.monotonic()
                        saved_rows = done.sum()
                    yield
        finally:
            self._save()

    def _resume(self) -> None:
        saved = Shard(self._checkpoint)
        self._earlier_header = read_header(self._checkpoint)
        values = {name: saved.values(name) for name in saved.names}
        rows = values.pop(ROW).astype(np.int64)
        self._results.record(rows, values)
        self._supervisor.tried |= self._results.done

    def _save(self) -> None:
        done = np.flatnonzero(self._results.done)
        if done.size == 0:
            return
        self._check_declared_inputs()
        header = {**self._header, "versions": package_versions(), "processor": processor_key()}
        if watcher := self._supervisor.watcher:
            header |= watcher.record(self._earlier_header)
        rows = self._supervisor.request.rows
        if self._results.done.all():
            write_shard(self._path, header, rows, self._results.columns)
            self._checkpoint.unlink(missing_ok=True)
        else:
            done_rows = {axis: column[done] for axis, column in rows.items()}
            values = {name: column[done] for name, column in self._results.columns.items()}
            write_shard(self._checkpoint, header, done_rows, values | {ROW: done})

    def _check_declared_inputs(self) -> None:
        planned = self._header["inputs"]
        folder = self._supervisor.request.folders.plugin
        for name, digest in declared_digests(planned, folder).items():
            if digest != planned[name]:
                raise InputError(f"{name} changed during the run; run it again")
