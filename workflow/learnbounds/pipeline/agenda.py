"""Every task that a config needs, compared with what a results folder holds."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from learnbounds.config.model import Config
from learnbounds.engine.registry import STUDY_NAMES, load_study
from learnbounds.pipeline.jobs import Jobs
from learnbounds.pipeline.packing import Packing
from learnbounds.pipeline.product_tasks import product_tasks, recheck_task
from learnbounds.pipeline.shard_tasks import ShardPlanner
from learnbounds.pipeline.task import Code, Task
from learnbounds.store import layout, products
from learnbounds.store.publishing import Publication, read_manifest
from learnbounds.store.rechecking import code_check, surroundings_check
from learnbounds.store.usage import record_use
from learnbounds.support.errors import InputError
from learnbounds.support.fingerprint import key_of


class Agenda:
    """Making an agenda only reads, and calls no simulation.

    `recompute` and `generations` are as for `ShardPlanner`.
    """

    def __init__(
        self,
        config: Config,
        results: Path,
        packing: Packing,
        recompute: Collection[str] = (),
        generations: Mapping[str, int] | None = None,
    ) -> None:
        read_manifest(results)  # Refuses a folder that a newer release wrote.
        self.config, self.results, self.packing = config, results, packing
        self.shards = ShardPlanner(results, packing, recompute, generations)
        # First, so that the other sweeps take the rows that they share from the new shards.
        order = sorted(config.sweeps, key=lambda name: name not in recompute)
        planned = {name: self.shards.add(config.sweeps[name]) for name in order}
        self.sweeps = {name: planned[name] for name in config.sweeps}
        self.code_checks, warning_checks = {}, []
        for name, store in self.shards.stores.items() if config.options.recheck else ():
            new = {n: task.seconds for n, task in self.shards.pending.items() if task.stage == name}
            if check := code_check(store):
                self.code_checks[name] = recheck_task(check)
            if check := surroundings_check(store, new):
                warning_checks.append(recheck_task(check))
        shards = {name: sweep.shards for name, sweep in self.sweeps.items()}
        self.products = product_tasks(config, shards, self.code_checks, warning_checks)
        self.pending = self._pending()
        # Their outcome decides which cells are stored, so a run does them and then plans again.
        self.first_checks = [task for task in warning_checks if task in self.pending]
        # Lines for the user: why cells are computed again, and what to be wary of at the end.
        self.notes: list[str] = []
        self.warnings: list[str] = []
        for task in self.pending:
            if task.stage == "select":
                _check_dataset(config, task.spec["name"])

        files = {name: task.output for task in self.products for name in task.publishes}
        names = sorted({name for sweep in shards.values() for name in sweep})
        unbuilt = {task.output for task in self.pending}
        self.publication = Publication(results, files, names).completed(unbuilt)
        self.stale = self.publication.stale(unbuilt)
        self.edited = [name for name in self.publication.edited(self.stale) if name in files]
        inputs = (*names, *(task.output for task in self.products))
        output, spec = layout.product("publish", key_of(inputs)), {"files": files, "shards": names}
        self.receipt = Task("publish", "publish", output, Code("publish.py"), spec, inputs)

    def adopt(self) -> None:
        """Call it under the lock, on each agenda that a run makes, before any of its work."""
        record_use(self.config, self.results)

    def is_done(self) -> bool:
        """Whether the folder now shows this agenda's results, with every shard behind them."""
        names = (self.receipt.output, *self.receipt.inputs)
        is_built = all((self.results / name).exists() for name in names)
        return is_built and self.publication.completed().is_current()

    @cached_property
    def has_work(self) -> bool:
        """As the run found the folder."""
        if self.shards.pending or self.pending or self.stale:
            return True
        published = read_manifest(self.results) == self.publication.manifest()
        return not (published and (self.results / self.receipt.output).exists())

    def _pending(self) -> list[Task]:
        """A new shard may have the name of a deleted one, so all that follows from it is remade."""
        new = {
            name for name, task in self.shards.pending.items() if task.stage in self.shards.stores
        }
        for task in self.products:
            if not new.isdisjoint(task.inputs):
                new.add(task.output)
        return [
            task
            for task in self.products
            if task.output in new or not products.is_intact(self.results / task.output)
        ]

    def jobs(self) -> Jobs:
        # New rows wait for the check, or changed numerics would be stored under the old revision.
        shards = [
            replace(task, inputs=(self.code_checks[task.stage].output,))
            if task.stage in self.code_checks
            else task
            for task in self.shards.pending.values()
        ]
        tasks = {task.key: task for task in (*shards, *self.products, self.receipt)}
        studies = [*map(load_study, STUDY_NAMES), *(s.study for s in self.config.sweeps.values())]
        shown = [
            n for n in {*self.publication.files, *self.stale} if not n.startswith(layout.PROVENANCE)
        ]
        return Jobs(
            self.results,
            tasks,
            {code: code.key for code in {task.code for task in tasks.values()}},
            self.receipt,
            list({f.name: None for s in studies if not s.simulation for f in s.closed_forms}),
            {s.name: s.simulation.rule for s in studies if s.simulation},
            sorted(name for name in shown if name not in self.stale),
            sorted(name for name in shown if name in self.stale),
            list(self.sweeps),
            self.packing,
            self.config.options.cell_timeout,
            self.config.options.keep_going,
        )


def _check_dataset(config: Config, name: str) -> None:
    from learnbounds.concepts.opening import check_dataset

    try:
        check_dataset(config.datasets[name].section, config.datasets[name].path)
    except InputError as error:
        raise InputError(f"datasets.{name}: {error}") from None
