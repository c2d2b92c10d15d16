"""Every task that a config needs, compared with what a results folder holds."""

import shlex
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path

from learnbounds.config.model import Config
from learnbounds.engine.discovery.built_in import STUDY_NAMES
from learnbounds.engine.discovery.registry import load_study
from learnbounds.pipeline.jobs import Jobs
from learnbounds.pipeline.packing import Packing
from learnbounds.pipeline.product_tasks import product_tasks, recheck_task
from learnbounds.pipeline.shard_tasks import ShardPlanner
from learnbounds.pipeline.task import Code, Task
from learnbounds.store import layout, products
from learnbounds.store.publishing import Publication, read_manifest
from learnbounds.store.rechecking import code_check, environment_check
from learnbounds.store.usage import record_use
from learnbounds.support.errors import InputError
from learnbounds.support.fingerprint import key_of

# A change of library or variable is often harmless, so a run asks before it spends more on one.
_UNASKED_SECONDS = 600
_SHOWN_NOTES = 8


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
        keep = [name for name in config.options.keep if name not in recompute]
        self.shards = ShardPlanner(results, packing, recompute, generations, keep)
        # These go first, so that the other sweeps take the rows that they share from them.
        order = sorted(config.sweeps, key=lambda name: (name not in recompute, name not in keep))
        planned = {name: self.shards.add(config.sweeps[name]) for name in order}
        self.sweeps = {name: planned[name] for name in config.sweeps}
        self.code_checks, other_checks = {}, []
        for name, store in self.shards.stores.items() if config.options.recheck else ():
            new = {n: task.seconds for n, task in self.shards.pending.items() if task.stage == name}
            if check := code_check(store):
                self.code_checks[name] = recheck_task(check)
            if check := environment_check(store, new):
                other_checks.append(recheck_task(check))
        shards = {name: sweep.shards for name, sweep in self.sweeps.items()}
        # What to be wary of in the results.
        self.warnings = [line for n, sweep in self.sweeps.items() for line in sweep.warnings(n)]
        checks = self.code_checks, other_checks
        self.products = product_tasks(config, results, shards, *checks, self.warnings)
        self.pending = self._pending()
        # Their outcome decides which cells are stored, so a run does them and then plans again.
        self.first_checks = [task for task in other_checks if task in self.pending]
        self.notes = [*islice(self.shards.followed.outdated.values(), _SHOWN_NOTES)]
        if self._question:
            self.notes.append("A run stops here, and asks for --keep or --recompute.")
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
        if self._question:
            raise InputError(self._question)
        record_use(self.config, self.results)
        for study in {self.config.sweeps[name].study.name for name in self.config.options.keep}:
            if study in self.shards.stores:
                self.shards.stores[study].decisions.save()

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

    @cached_property
    def _question(self) -> str:
        """Why the run may not go on unasked, if changes that may be harmless would cost much."""
        doubted = {name: sweep for name, sweep in self.sweeps.items() if sweep.doubted_seconds}
        seconds = sum(sweep.doubted_seconds for sweep in doubted.values())
        if seconds <= _UNASKED_SECONDS:
            return ""
        reasons = (f"{name}: {'; '.join(sweep.doubts)}" for name, sweep in doubted.items())
        keep, recompute = (
            shlex.join(word for name in doubted for word in (option, name))
            for option in ("--keep", "--recompute")
        )
        return (
            f"{'. '.join(reasons)}. Computing the stored cells again would take about "
            f"{seconds / 60:,.0f} CPU minutes. If their values still hold, use `learnbounds run "
            f"{keep}`, and otherwise `learnbounds run {recompute}`"
        )

    def _pending(self) -> list[Task]:
        """An output that is made again may differ under its old name, so all that follows from it
        is made again too. Only a built-in closed form is sure to be the same."""
        followed = self.shards.followed
        new = {
            name
            for name, task in self.shards.pending.items()
            if task.stage in self.shards.stores or task.code.files
        }
        pending = []
        for task in self.products:
            reads = followed.reads_of(task.code, task.output, self.config.folder)
            if reads:
                task.spec["reads"] = reads
            if not new.isdisjoint(task.inputs):
                new.add(task.output)
            elif not products.is_intact(self.results / task.output):
                if reads:
                    new.add(task.output)
            elif followed.is_outdated(reads, task.label):
                new.add(task.output)
            else:
                continue
            pending.append(task)
        return pending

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
