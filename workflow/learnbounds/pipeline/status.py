"""What a run says before it starts and when it ends."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from learnbounds.pipeline.agenda import Agenda
from learnbounds.pipeline.shard_tasks import SweepShards
from learnbounds.store import layout, products
from learnbounds.support.wording import counted

_UNITS = (("days", 86_400, 2), ("hours", 3600, 2), ("minutes", 60, 2), ("seconds", 1, 1.5))
_SHOWN_LINES = 8


def duration(seconds: float) -> str:
    for unit, size, least in _UNITS:
        if seconds >= least * size:
            return f"about {seconds / size:,.0f} {unit}"
    return "about a second"


def opening(agenda: Agenda, explain: bool = False) -> str:
    """What is stored and what is to do. To `explain`, it accounts for every unused shard."""
    lines = [f"{name}: {_sweep_line(sweep)}" for name, sweep in agenda.sweeps.items()]
    for name, store in agenda.shards.stores.items():
        if explain or any(task.stage == name for task in agenda.shards.pending.values()):
            lines += [f"{name}: {reason}" for reason in islice(store.unused(), _SHOWN_LINES)]
    lines += [f"{n} is truncated or altered, and will be recomputed" for n in agenda.shards.damaged]
    lines += agenda.notes
    lines += _short_of_cores(agenda)
    if explain:
        lines += _other_stages(agenda)
    lines += [
        f"{name} has been edited; it will be replaced, and a copy kept in {layout.EDITED}/"
        for name in agenda.edited
    ]
    pending = {task.output for task in agenda.pending}
    for task in agenda.products:
        if task.stage == "select":
            state = "to do" if task.output in pending else "stored"
            lines.append(f"datasets.{task.spec['name']}: {state}")
    lines += [f"to do first: a {task.label}" for task in agenda.pending if task.stage == "recheck"]
    derived = [task for task in agenda.products if task.stage not in ("grid", "select", "recheck")]
    labels = [task.label for task in derived if task.output in pending]
    if labels:
        whole = len(labels) == len(derived)
        lines.append(
            f"to build: {'the cubes, plots, claims and report' if whole else '; '.join(labels)}"
        )
    elif not agenda.has_work:
        lines.append("Nothing to be done.")
    return "\n".join(lines)


def news(earlier: Agenda, agenda: Agenda) -> str:
    """What has changed since the `earlier` agenda of this run, and why."""
    changed = [
        n for n, s in agenda.sweeps.items() if s.stored_rows != earlier.sweeps[n].stored_rows
    ]
    lines = [f"{name}: {_sweep_line(agenda.sweeps[name])}" for name in changed]
    for study in dict.fromkeys(agenda.config.sweeps[name].study.name for name in changed):
        reasons = agenda.shards.stores[study].unused()
        lines += [f"{study}: {reason}" for reason in islice(reasons, _SHOWN_LINES)]
    return "\n".join([*lines, *(note for note in agenda.notes if note not in earlier.notes)])


def timed_line(name: str, sweep: SweepShards) -> str:
    if not sweep.is_timed:
        return f"{name}: no cell could be timed; if they are slow, declare @lb.study(seconds=...)"
    rest = f"the rest go{_cost(sweep)}" if sweep.pending else "none is left"
    return f"{name}: timed a few cells; {rest}"


def _sweep_line(sweep: SweepShards) -> str:
    line = f"{sweep.stored_cells:,} of {sweep.cells:,} cells stored, "
    line += f"{sweep.cells - sweep.stored_cells:,} to do"
    if sweep.rows > sweep.cells > sweep.stored_cells:
        line += f" ({sweep.rows - sweep.stored_rows:,} of {sweep.rows:,} replicates)"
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
    return line + f" (the longest shard {duration(max(seconds))})" * (max(seconds) > 7200)


def _short_of_cores(agenda: Agenda) -> Iterator[str]:
    cores, tasks = agenda.packing.workers, (*agenda.shards.pending.values(), *agenda.pending)
    for study, threads in {task.study: task.threads for task in tasks}.items():
        if threads > cores and not agenda.packing.on_cluster:
            yield f"{study} asks for {threads} threads, and gets {cores}, which is all of --cores"


def _other_stages(agenda: Agenda) -> Iterator[str]:
    """Stored shards of closed forms, and of studies that the config lacks."""
    needed = {agenda.results / name for name in agenda.publication.shards}
    paths = [p for p in layout.hashed(agenda.results, layout.shard("*", "*")) if p not in needed]
    for stage, count in Counter(path.parent.name for path in paths).items():
        if stage not in agenda.shards.stores:
            ours = any(path.parent.name == stage for path in needed)
            reason = "closed forms of another grid or code" if ours else "no sweep has that study"
            yield f"{stage}: {counted(count, 'stored shard')} not used: {reason}"


def closing(agenda: Agenda) -> str:
    """The cells to be wary of, and where the results are."""
    paths = (agenda.results / task.output / products.WARNINGS for task in agenda.products)
    texts = (path.read_text(encoding="utf-8") for path in paths if path.is_file())
    lines = [f"Warning: {line}" for text in texts for line in text.splitlines()]
    lines += [f"Warning: {line}" for line in agenda.warnings]
    results = agenda.results.resolve()
    shown = {name.split("/")[0] + "/" * ("/" in name): None for name in agenda.publication.files}
    lines.append(f"Results are in {results}: {', '.join(shown)}")
    lines.append(f"Start with {results / layout.REPORT}")
    return "\n".join(lines)
