"""The tasks that derive grids, cubes, plots, claims and the report."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import learnbounds
from learnbounds.config.figures import FigureEntry
from learnbounds.config.model import Config, DatasetEntry
from learnbounds.engine.declaration.study import Study
from learnbounds.engine.discovery.registry import sweep_spec
from learnbounds.engine.sweeps.sweep import Sweep
from learnbounds.pipeline.task import Code, Task
from learnbounds.store import layout, products
from learnbounds.store.provenance import outside_digests, provenance_files
from learnbounds.store.reads.inputs import Folders
from learnbounds.store.rechecking import Recheck
from learnbounds.store.simulations import Shards
from learnbounds.support import project
from learnbounds.support.errors import InputError
from learnbounds.support.fingerprint import PACKAGE_DIR, file_digest, key_of

Tasks = Mapping[str, Task]
# Imported by name, so that the other plots' hashes leave it out.
SELECTION_PLOT = "learnbounds.concepts.report.figure"


def product_tasks(
    config: Config,
    results: Path,
    shards: Mapping[str, Shards],
    code_checks: Tasks,
    other_checks: Sequence[Task],
    warnings: Sequence[str],
) -> list[Task]:
    """Each comes after those that it reads. `code_checks` are by study."""
    grids = {name: _grid(sweep) for name, sweep in config.sweeps.items()}
    cubes = {
        n: _cube(s, results, grids[n], shards[n], code_checks) for n, s in config.sweeps.items()
    }
    selections = {name: _selection(name, dataset) for name, dataset in config.datasets.items()}
    plots = [_plot(config, figure, cubes, selections) for figure in config.figures]
    studies = [sweep.study for sweep in config.sweeps.values()]
    reports = [module for study in studies for module in study.reports]
    places = {"studies": {name: sweep.study.address for name, sweep in config.sweeps.items()}}
    megabytes = max((cube.megabytes for cube in cubes.values()), default=0)
    claims = _product(
        "claims",
        "claims",
        _code("claims.py", studies, reports),
        {"cubes": _files(cubes)},
        places,
        after=cubes.values(),
        publishes=[layout.CLAIMS],
        megabytes=megabytes,
    )
    page = {
        "config": config.resolved(),
        "cubes": _files(cubes),
        "selections": _files(selections),
        "plots": [
            (f.name, f.title, _sources(f), p.output, p.publishes)
            for f, p in zip(config.figures, plots, strict=True)
        ],
        "claims": f"{claims.output}/{layout.CLAIMS}",
        "rechecks": [check.output for check in other_checks],
        "warnings": list(warnings),
        "template": [file_digest(path) for path in sorted((PACKAGE_DIR / "report/web").iterdir())],
    }
    derived = [*other_checks, *cubes.values(), *selections.values(), *plots, claims]
    code = _code("html_report.py", studies, reports)
    report = _product(
        "html_report", "report", code, page, places, derived, [layout.REPORT], megabytes=megabytes
    )
    return [
        *code_checks.values(),
        *grids.values(),
        *derived,
        report,
        _provenance(config, results, shards),
    ]


def recheck_task(check: Recheck) -> Task:
    store = check.store
    is_done = products.is_intact(store.results / check.output)
    samples, warnings = ([], []) if is_done else check.samples()
    label = f"check of a few stored cells of {store.study.name}"
    label += ", whose code has changed" * check.is_strict
    if not (samples or is_done):
        label += ", though none is cheap enough to compute again"
    spec = {
        "study": store.study.name,
        "samples": samples,
        "warnings": warnings,
        "is_strict": check.is_strict,
        "rejection": check.rejection,
        "at_stake": {} if is_done else check.at_stake(),
    }
    simulation = check.groups[0][0].sweep.simulation
    return Task(
        "recheck",
        label,
        check.output,
        Code("recheck.py"),
        spec,
        seconds=2 * sum(sample.seconds for sample in samples),
        megabytes=max((sample.megabytes for sample in samples), default=0),
        threads=simulation.threads,
        gpus=simulation.gpus,
        study=store.study.name,
    )


def _product(
    stage: str,
    label: str,
    code: Code,
    spec: dict[str, Any],
    places: dict[str, Any] | None = None,
    after: Iterable[Task] = (),
    publishes: Sequence[str] = (),
    unnamed_inputs: Sequence[str] = (),
    **cost: Any,
) -> Task:
    """A product named by its code, its spec and the tasks that it comes `after`.

    `places` is the rest of its spec: where things are, which does not decide the result.
    """
    inputs = [task.output for task in after]
    output = layout.product(stage, key_of(learnbounds.__version__, code.key, spec, inputs))
    needs = (*inputs, *unnamed_inputs)
    return Task(stage, label, output, code, spec | (places or {}), needs, tuple(publishes), **cost)


def _code(script: str, studies: Iterable[Study], modules: Iterable[str]) -> Code:
    studies = list(studies)
    declarations = (module for study in studies for module in study.modules)
    files = {file for study in studies for file in study.files}
    return Code(script, (*declarations, *modules), tuple(sorted(files)))


def _files(tasks: Tasks) -> dict[str, str]:
    """Where each task's first published file is, inside its product."""
    return {name: f"{task.output}/{task.publishes[0]}" for name, task in tasks.items()}


def _sources(figure: FigureEntry) -> list[str]:
    if figure.dataset:
        return [layout.selection(figure.dataset)]
    return [layout.cube(name) for name in figure.sweeps]


def _grid(sweep: Sweep) -> Task:
    spec = sweep_spec(sweep) | {"study": sweep.study.name}
    return _product("grid", f"grid of {sweep.name}", Code("grid.py"), spec)


def _cube(sweep: Sweep, results: Path, grid: Task, shards: Shards, code_checks: Tasks) -> Task:
    study, recheck = sweep.study, code_checks.get(sweep.study.name)
    cells = sweep.grid.size * sweep.replicates
    return _product(
        "aggregate",
        f"cube of {sweep.name}",
        Code("aggregate.py", study.modules, study.cube_files),
        {
            "made_by": [
                study.title,
                study.code_hash,
                study.simulation and study.simulation.revision,
            ],
            "rows": _described(shards),
        },
        {
            "study": study.address,
            "shards": shards,
            "folder": sweep.folder,
            "folders": Folders.of(sweep, results),
        },
        after=[grid],
        publishes=[layout.cube(sweep.name)],
        unnamed_inputs=[*shards, *([recheck.output] if recheck else [])],
        seconds=1 + 1e-5 * cells,
        megabytes=(6e-4 if study.simulation else 3e-5) * cells,
    )


def _selection(name: str, dataset: DatasetEntry) -> Task:
    try:
        digest, size = file_digest(dataset.path), dataset.path.stat().st_size
    except OSError as error:
        raise InputError(
            f"datasets.{name}.path: {dataset.path}: {error.strerror}; give a table's path, "
            "relative to the config file"
        ) from None
    return _product(
        "select",
        f"selection of {name}",
        Code("select_model.py"),
        {"name": name, "section": dataset.section.model_dump(mode="json"), "digest": digest},
        {"path": str(dataset.path)},
        publishes=[layout.selection(name)],
        seconds=60 + 1e-6 * size,
        # A classifier holds its table in memory, and a regression does not.
        megabytes=500 + (min(2e-5 * size, 5000) if dataset.section.label else 0),
    )


def _plot(config: Config, figure: FigureEntry, cubes: Tasks, selections: Tasks) -> Task:
    studies = {name: config.sweeps[name].study for name in figure.sweeps}
    plots = (p for study in studies.values() for p in study.plots if p.name == figure.plot)
    code = _code("plot.py", studies.values(), (module for plot in plots for module in plot.modules))
    sources = {name: cubes[name] for name in figure.sweeps}
    if figure.dataset:
        code, sources = (
            Code("plot.py", (SELECTION_PLOT,)),
            {figure.dataset: selections[figure.dataset]},
        )
    spec = {"name": figure.name, "plot": figure.plot, "dataset": figure.dataset}
    return _product(
        "plot",
        f"plot {figure.name}",
        code,
        spec | {"cubes": _files(sources), "options": figure.options.model_dump()},
        {
            "studies": {name: study.address for name, study in studies.items()},
            "module": SELECTION_PLOT,
        },
        after=sources.values(),
        publishes=[
            layout.plot(figure.name, kind) for kind in dict.fromkeys(figure.options.formats)
        ],
        megabytes=max(task.megabytes for task in sources.values()),
    )


def _described(shards: Shards) -> dict[str, Any]:
    return {name: vars(changes) for name, changes in shards.items()}


def _provenance(config: Config, results: Path, shards: Mapping[str, Shards]) -> Task:
    own = {name: sweep for name, sweep in config.sweeps.items() if sweep.study.files}
    plugins = config.plugin_files()
    files = project.source_files() | {f"own {place}": Path(path) for place, path in plugins.items()}
    source = key_of({name: file_digest(path) for name, path in files.items()})
    return _product(
        "provenance",
        "config, source and versions",
        Code("provenance.py"),
        {
            "config": config.resolved(),
            "source": source,
            "outside": outside_digests(config),
            "rows": [_described(shards[n]) for n in own],
        },
        {
            "plugins": plugins,
            "sweeps": {n: (Folders.of(s, results), shards[n]) for n, s in own.items()},
            "project": config.project_folders(),
        },
        unnamed_inputs=list({shard: None for name in own for shard in shards[name]}),
        publishes=provenance_files(plugins),
    )
