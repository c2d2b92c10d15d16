"""What a run says before it starts and when it ends."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from learnbounds.pipeline.agenda import Agenda
from learnbounds.pipeline.shard_tasks import SweepShards
from learnbounds.store import layout, products
from learnbounds.store.simulations import Store
from learnbounds.support.wording import counted

_MINUTE = 60
_HOUR = 60 * _MINUTE
_DAY = 24 * _HOUR
# The longest shard is mentioned if it takes over this long, since a cluster's limits may matter.
_LONG_SHARD_SECONDS = 2 * _HOUR
# How many reasons are given for a study's unused shards.
_SHOWN_REASONS = 8


def duration(seconds: float) -> str:
    """A time in the largest unit of which it has at least two."""
    for unit, size in (("days", _DAY), ("hours", _HOUR), ("minutes", _MINUTE)):
        if seconds >= 2 * size:
            return f"about {seconds / size:,.0f} {unit}"
    return f"about {seconds:.0f} seconds" if round(seconds) >= 2 else "about a second"


def opening(agenda: Agenda, explain: bool = False) -> str:
    """What is stored and what is to do. With `explain`, it accounts for every unused shard."""
    lines = [f"{name}: {_sweep_line(sweep)}" for name, sweep in agenda.sweeps.items()]
    for study, store in agenda.shards.stores.items():
        if explain or any(task.stage == study for task in agenda.shards.pending.values()):
            lines += _unused_shards(store)
    for name in agenda.shards.damaged:
        lines.append(f"{name} is truncated or altered, and will be recomputed")
    lines += agenda.notes
    lines += _short_of_cores(agenda)
    if explain:
        lines += _other_stages(agenda)
    for name in agenda.edited:
        lines.append(
            f"{name} has been edited; it will be replaced, and a copy kept in {layout.EDITED}/"
        )
    lines += _products_to_make(agenda)
    return "\n".join(lines)


def news(earlier: Agenda, agenda: Agenda) -> str:
    """What has changed since the `earlier` agenda of this run, and why."""
    changed = [
        name
        for name, sweep in agenda.sweeps.items()
        if sweep.stored_rows != earlier.sweeps[name].stored_rows
    ]
    lines = [f"{name}: {_sweep_line(agenda.sweeps[name])}" for name in changed]
    for study in dict.fromkeys(agenda.config.sweeps[name].study.name for name in changed):
        lines += _unused_shards(agenda.shards.stores[study])
    lines += [note for note in agenda.notes if note not in earlier.notes]
    return "\n".join(lines)


def timed_line(name: str, sweep: SweepShards) -> str:
    if not sweep.is_timed:
        return f"{name}: no cell could be timed; if they are slow, declare @lb.study(seconds=...)"
    rest = f"the rest go{_cost(sweep)}" if sweep.pending else "none is left"
    return f"{name}: timed a few cells; {rest}"


def _unused_shards(store: Store) -> list[str]:
    return [f"{store.study.name}: {reason}" for reason in islice(store.unused(), _SHOWN_REASONS)]


def _products_to_make(agenda: Agenda) -> Iterator[str]:
    pending = {task.output for task in agenda.pending}
    for task in agenda.products:
        if task.stage == "select":
            state = "to do" if task.output in pending else "stored"
            yield f"datasets.{task.spec['name']}: {state}"
    # A study's code and its environment may both be checked. One line stands for the two.
    checks: dict[str, str] = {}
    for task in agenda.pending:
        if task.stage == "recheck":
            checks.setdefault(task.study, task.label)
    for label in checks.values():
        yield f"to do first: a {label}"
    derived = [task for task in agenda.products if task.stage not in ("grid", "select", "recheck")]
    labels = [task.label for task in derived if task.output in pending]
    if len(labels) == len(derived):
        yield "to build: the cubes, plots, claims and report"
    elif labels:
        yield f"to build: {'; '.join(labels)}"
    elif not agenda.has_work:
        yield "Nothing to be done."


def _sweep_line(sweep: SweepShards) -> str:
    line = f"{sweep.stored_cells:,} of {sweep.cells:,} cells stored, "
    line += f"{sweep.cells - sweep.stored_cells:,} to do"
    if sweep.rows > sweep.cells > sweep.stored_cells:
        line += f" ({sweep.rows - sweep.stored_rows:,} of {sweep.rows:,} replicates left)"
    if not sweep.is_timed:
        return f"{line}, at a cost that a run will measure"
    if sweep.stored_cells < sweep.cells and not sweep.pending:
        return f"{line}, all shared with another sweep"
    return line + _cost(sweep) if sweep.pending else line


def _cost(sweep: SweepShards) -> str:
    seconds = [task.seconds for task in sweep.pending]
    task = sweep.pending[0]
    machine = "one core" if task.threads == 1 else counted(task.threads, "core")
    if task.gpus:
        machine += f" and {counted(task.gpus, 'GPU')}"
    line = f" in {counted(len(seconds), 'shard')}, {duration(sum(seconds))} on {machine}"
    if max(seconds) > _LONG_SHARD_SECONDS:
        line += f" (the longest shard {duration(max(seconds))})"
    return line


def _short_of_cores(agenda: Agenda) -> Iterator[str]:
    cores = agenda.packing.workers
    tasks = (*agenda.shards.pending.values(), *agenda.pending)
    for study, threads in {task.study: task.threads for task in tasks}.items():
        if threads > cores and not agenda.packing.on_cluster:
            yield f"{study} asks for {threads} threads, and gets {cores}, which is all of --cores"


def _other_stages(agenda: Agenda) -> Iterator[str]:
    """Why stored shards of closed forms, and of studies that the config lacks, are not used."""
    needed = {agenda.results / name for name in agenda.publication.shards}
    needed_stages = {path.parent.name for path in needed}
    stored = layout.hashed(agenda.results, layout.shard("*", "*"))
    counts = Counter(path.parent.name for path in stored if path not in needed)
    for stage, count in counts.items():
        if stage in agenda.shards.stores:
            continue
        if stage in needed_stages:
            reason = "closed forms of another grid or code"
        else:
            reason = "no sweep has that study"
        yield f"{stage}: {counted(count, 'stored shard')} not used: {reason}"


def closing(agenda: Agenda) -> str:
    """The cells to be wary of, and where the results are."""
    paths = (agenda.results / task.output / products.WARNINGS for task in agenda.products)
    texts = (path.read_text(encoding="utf-8") for path in paths if path.is_file())
    lines = [f"Warning: {line}" for text in texts for line in text.splitlines()]
    lines += [f"Warning: {line}" for line in agenda.warnings]
    results = agenda.results.resolve()
    entries = dict.fromkeys(map(_top_entry, agenda.publication.files))
    lines.append(f"Results are in {results}: {', '.join(entries)}")
    lines.append(f"Start with {results / layout.REPORT}")
    return "\n".join(lines)


def _top_entry(name: str) -> str:
    """The first part of a path, with its slash if it is a folder."""
    first, slash, _rest = name.partition("/")
    return first + slash
