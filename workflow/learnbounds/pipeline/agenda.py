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
from learnbounds.pipeline.shard_tasks import ShardPlanner, SweepShards
from learnbounds.pipeline.task import Code, Task
from learnbounds.store import layout, products
from learnbounds.store.publishing import Publication, read_manifest
from learnbounds.store.rechecking import code_check, environment_check
from learnbounds.store.usage import record_use
from learnbounds.support.errors import InputError
from learnbounds.support.fingerprint import key_of

# A change of library or variable is often harmless. So a run stops and asks for `--keep` or
# `--recompute` before it spends more CPU time than this on possibly stale cells.
_UNASKED_SECONDS = 600
_SHOWN_NOTES = 8


class Agenda:
    """The plan of a run. Making one only reads, and calls no simulation.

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
        read_manifest(results)  # This refuses a folder that a newer release wrote.
        self.config = config
        self.results = results
        self.packing = packing
        keep = [name for name in config.options.keep if name not in recompute]
        self.shards = ShardPlanner(results, packing, recompute, generations, keep)
        self.sweeps = self._plan_sweeps(recompute, keep)
        # What to be wary of in the results.
        self.warnings = [line for name, plan in self.sweeps.items() for line in plan.warnings(name)]

        # The tasks of the rechecks, of all products, and of the products that are still to make.
        self.code_checks, environment_checks = self._recheck_tasks()
        shards = {name: plan.shards for name, plan in self.sweeps.items()}
        self.products = product_tasks(
            config, results, shards, self.code_checks, environment_checks, self.warnings
        )
        self.pending = self._pending_products()
        # Their outcome decides which cells are stored, so a run does them and then plans again.
        self.first_checks = [task for task in environment_checks if task in self.pending]
        self.notes = list(islice(self.shards.outdated.reasons.values(), _SHOWN_NOTES))
        if self._question:
            self.notes.append("A run stops here, and asks for --keep or --recompute.")
        for task in self.pending:
            if task.stage == "select":
                _check_dataset(config, task.spec["name"])

        # What the folder should show, the stable names that differ, and those that a user edited.
        files = {name: task.output for task in self.products for name in task.publishes}
        shard_names = sorted({name for names in shards.values() for name in names})
        unbuilt = {task.output for task in self.pending}
        self.publication = Publication(results, files, shard_names).completed(unbuilt)
        self.stale = self.publication.stale(unbuilt)
        self.edited = [name for name in self.publication.edited(self.stale) if name in files]
        # The last task publishes. Its output is only a sign that it has done so.
        inputs = (*shard_names, *(task.output for task in self.products))
        self.receipt = Task(
            stage="publish",
            label="publish",
            output=layout.product("publish", key_of(inputs)),
            code=Code("publish.py"),
            spec={"files": files, "shards": shard_names},
            inputs=inputs,
        )

    def adopt(self) -> None:
        """Record the config and what `--keep` has accepted, or refuse to go on unasked.

        Call this under the lock, on each agenda that a run makes, before any of its work.
        """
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
        """Whether there was anything to do when this was first asked."""
        if self.shards.pending or self.pending or self.stale:
            return True
        is_published = read_manifest(self.results) == self.publication.manifest()
        return not (is_published and (self.results / self.receipt.output).exists())

    def jobs(self) -> Jobs:
        shard_tasks = map(self._after_code_check, self.shards.pending.values())
        tasks = {task.key: task for task in (*shard_tasks, *self.products, self.receipt)}
        # Every built-in study has its rules, whether or not the config uses it.
        studies = [load_study(name) for name in STUDY_NAMES]
        studies += [sweep.study for sweep in self.config.sweeps.values()]
        forms = (form for study in studies if not study.simulation for form in study.closed_forms)
        names = sorted({*self.publication.files, *self.stale})
        targets = [name for name in names if not name.startswith(layout.PROVENANCE)]
        return Jobs(
            results=self.results,
            tasks=tasks,
            code_keys={code: code.key for code in {task.code for task in tasks.values()}},
            receipt=self.receipt,
            closed_forms=list(dict.fromkeys(form.name for form in forms)),
            simulations={
                study.name: study.simulation.rule for study in studies if study.simulation
            },
            current=[name for name in targets if name not in self.stale],
            stale=[name for name in targets if name in self.stale],
            sweeps=list(self.sweeps),
            packing=self.packing,
            cell_timeout=self.config.options.cell_timeout,
            keep_going=self.config.options.keep_going,
        )

    def _plan_sweeps(
        self, recompute: Collection[str], keep: Collection[str]
    ) -> dict[str, SweepShards]:
        sweeps = self.config.sweeps
        # Recomputed and then kept sweeps go first, so that the others take shared rows from them.
        order = sorted(sweeps, key=lambda name: (name not in recompute, name not in keep))
        planned = {name: self.shards.add(sweeps[name]) for name in order}
        return {name: planned[name] for name in sweeps}

    def _recheck_tasks(self) -> tuple[dict[str, Task], list[Task]]:
        """The code checks by study, and the environment checks."""
        if not self.config.options.recheck:
            return {}, []
        code_checks = {}
        environment_checks = []
        for study, store in self.shards.stores.items():
            pending = self.shards.pending.values()
            new = {task.output: task.seconds for task in pending if task.stage == study}
            if check := code_check(store):
                code_checks[study] = recheck_task(check)
            if check := environment_check(store, new):
                environment_checks.append(recheck_task(check))
        return code_checks, environment_checks

    def _after_code_check(self, task: Task) -> Task:
        """New rows wait for the check, so that changed code stores none under the old revision."""
        if task.stage in self.code_checks:
            return replace(task, inputs=(self.code_checks[task.stage].output,))
        return task

    @cached_property
    def _question(self) -> str:
        """Why the run may not go on unasked, or "" if it may."""
        stale = {name: plan for name, plan in self.sweeps.items() if plan.stale_seconds}
        seconds = sum(plan.stale_seconds for plan in stale.values())
        if seconds <= _UNASKED_SECONDS:
            return ""
        reasons = (f"{name}: {'; '.join(plan.stale_reasons)}" for name, plan in stale.items())
        keep = " ".join(f"--keep {shlex.quote(name)}" for name in stale)
        recompute = " ".join(f"--recompute {shlex.quote(name)}" for name in stale)
        return (
            f"{'. '.join(reasons)}. Computing the stored cells again would take about "
            f"{seconds / 60:,.0f} CPU minutes. If their values still hold, use `learnbounds run "
            f"{keep}`, and otherwise `learnbounds run {recompute}`"
        )

    def _pending_products(self) -> list[Task]:
        """The products that are missing, damaged or outdated, and all that follow from them."""
        outdated = self.shards.outdated
        # An output that is made again may differ under its old name, if a simulation or a user's
        # code makes it. Then all that follows from it is made again too.
        changing = {
            name
            for name, task in self.shards.pending.items()
            if task.stage in self.shards.stores or task.code.files
        }
        pending = []
        for task in self.products:
            reads = outdated.reads_of(task.code, task.output, self.config.folder)
            if reads:
                task.spec["reads"] = reads
            if not changing.isdisjoint(task.inputs):
                changing.add(task.output)
            elif not products.is_intact(self.results / task.output):
                if reads:
                    changing.add(task.output)
            elif outdated.check(reads, task.label):
                changing.add(task.output)
            else:
                continue
            pending.append(task)
        return pending


def _check_dataset(config: Config, name: str) -> None:
    """Refuse a data set that cannot be read, before any job starts."""
    from learnbounds.concepts.opening import check_dataset

    try:
        check_dataset(config.datasets[name].section, config.datasets[name].path)
    except InputError as error:
        raise InputError(f"datasets.{name}: {error}") from None
