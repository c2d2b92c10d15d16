"""The tasks that derive grids, cubes, plots, claims and the report.

Each is named by a hash of its code, its spec and its inputs' names. So it is made again when
one of those changes: an edited plot is redrawn, and an edited formula remakes its cubes.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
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
from learnbounds.store.reads.inputs import Folders, Shards
from learnbounds.store.rechecking import Recheck
from learnbounds.support import project
from learnbounds.support.errors import InputError
from learnbounds.support.fingerprint import PACKAGE_DIR, file_digest, key_of

Tasks = Mapping[str, Task]
# Imported by name, so that the other plots' hashes leave it out.
SELECTION_PLOT = "learnbounds.concepts.report.figure"

# Rough costs, from which a cluster job's requests are made. Those of a cube are for each row. They
# leave out the arrays that a study returns, so above about 3e7 numbers in a sweep, `aggregate`
# needs more memory from `--set-resources`.
_CUBE_START_SECONDS = 1
_CUBE_SECONDS = 1e-5
_SIMULATED_CUBE_MEGABYTES = 6e-4
_CLOSED_FORM_CUBE_MEGABYTES = 3e-5
# Those of a selection are for each byte of its table.
_SELECTION_START_SECONDS = 60
_SELECTION_SECONDS = 1e-6
_SELECTION_START_MEGABYTES = 500
_CLASSIFIER_MEGABYTES = 2e-5
_MAX_CLASSIFIER_MEGABYTES = 5000


def product_tasks(
    config: Config,
    results: Path,
    shards: Mapping[str, Shards],
    code_checks: Tasks,
    environment_checks: Sequence[Task],
    warnings: Sequence[str],
) -> list[Task]:
    """All products, each after those that it reads. `code_checks` are by study."""
    grids = {name: _grid(sweep) for name, sweep in config.sweeps.items()}
    cubes = {
        name: _cube(sweep, results, grids[name], shards[name], code_checks)
        for name, sweep in config.sweeps.items()
    }
    selections = {name: _selection(name, dataset) for name, dataset in config.datasets.items()}
    plots = [_plot(config, figure, cubes, selections) for figure in config.figures]
    claims = _summary(config, cubes, "claims", "claims", layout.CLAIMS, {}, cubes.values())
    page = {
        "config": config.resolved(),
        "selections": _files(selections),
        "plots": [
            _picture(figure, plot) for figure, plot in zip(config.figures, plots, strict=True)
        ],
        "claims": f"{claims.output}/{layout.CLAIMS}",
        "rechecks": [check.output for check in environment_checks],
        "warnings": list(warnings),
        "template": [file_digest(path) for path in sorted((PACKAGE_DIR / "report/web").iterdir())],
    }
    shown = [*environment_checks, *cubes.values(), *selections.values(), *plots, claims]
    report = _summary(config, cubes, "html_report", "report", layout.REPORT, page, shown)
    provenance = _provenance(config, results, shards)
    return [*code_checks.values(), *grids.values(), *shown, report, provenance]


def recheck_task(check: Recheck) -> Task:
    store = check.store
    label = f"check of a few stored cells of {store.study.name}"
    if check.is_strict:
        label += ", whose code has changed"
    spec: dict[str, Any] = {
        "study": store.study.name,
        "is_strict": check.is_strict,
        "rejection": check.rejection,
        "cells": [],
        "warnings": [],
        "at_stake": {},
    }
    if not products.is_intact(store.results / check.output):
        spec["cells"], spec["warnings"] = check.choose_cells()
        spec["at_stake"] = check.at_stake()
        if not spec["cells"]:
            label += ", though none is cheap enough to compute again"
    simulation = store.uses[0].sweep.simulation
    return Task(
        stage="recheck",
        label=label,
        output=check.output,
        code=Code("recheck.py"),
        spec=spec,
        # If any cell differs, all are computed twice.
        seconds=2 * sum(cell.seconds for cell in spec["cells"]),
        megabytes=max((cell.megabytes for cell in spec["cells"]), default=0),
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

    `places` is the rest of its spec, which says where things are. Neither it nor the
    `unnamed_inputs`, which the job also waits for, are part of the name.
    """
    inputs = [task.output for task in after]
    return Task(
        stage=stage,
        label=label,
        output=layout.product(stage, key_of(learnbounds.__version__, code.key, spec, inputs)),
        code=code,
        spec=spec | (places or {}),
        inputs=(*inputs, *unnamed_inputs),
        publishes=tuple(publishes),
        **cost,
    )


def _summary(
    config: Config,
    cubes: Tasks,
    stage: str,
    label: str,
    file: str,
    spec: dict[str, Any],
    after: Iterable[Task],
) -> Task:
    """A product that reads every cube, and runs every study's claims or findings."""
    studies = {name: sweep.study for name, sweep in config.sweeps.items()}
    reports = [module for study in studies.values() for module in study.reports]
    return _product(
        stage,
        label,
        _code(f"{stage}.py", studies.values(), reports),
        spec=spec | {"cubes": _files(cubes)},
        places={"studies": {name: study.address for name, study in studies.items()}},
        after=after,
        publishes=[file],
        megabytes=max((cube.megabytes for cube in cubes.values()), default=0),
    )


def _code(script: str, studies: Collection[Study], modules: Iterable[str]) -> Code:
    """The code of a script that loads these studies, and these other modules."""
    declarations = (module for study in studies for module in study.modules)
    files = {file for study in studies for file in study.files}
    return Code(script, (*declarations, *modules), tuple(sorted(files)))


def _files(tasks: Tasks) -> dict[str, str]:
    """Where each task's first published file is, inside its product."""
    return {name: f"{task.output}/{task.publishes[0]}" for name, task in tasks.items()}


def _picture(figure: FigureEntry, plot: Task) -> dict[str, Any]:
    """What the report needs to know of a figure."""
    if figure.dataset:
        sources = [layout.selection(figure.dataset)]
    else:
        sources = [layout.cube(name) for name in figure.sweeps]
    return {
        "name": figure.name,
        "title": figure.title,
        "sources": sources,
        "product": plot.output,
        "files": plot.publishes,
    }


def _grid(sweep: Sweep) -> Task:
    spec = sweep_spec(sweep) | {"study": sweep.study.name}
    return _product("grid", f"grid of {sweep.name}", Code("grid.py"), spec)


def _cube(sweep: Sweep, results: Path, grid: Task, shards: Shards, code_checks: Tasks) -> Task:
    study = sweep.study
    revision = study.simulation.revision if study.simulation else None
    waits_for = list(shards)
    if study.name in code_checks:
        waits_for.append(code_checks[study.name].output)
    rows = sweep.grid.size * sweep.replicates
    row_megabytes = _SIMULATED_CUBE_MEGABYTES if study.simulation else _CLOSED_FORM_CUBE_MEGABYTES
    return _product(
        "aggregate",
        f"cube of {sweep.name}",
        Code("aggregate.py", study.modules, study.cube_files),
        spec={"made_by": [study.title, study.code_hash, revision], "rows": _described(shards)},
        places={
            "study": study.address,
            "shards": shards,
            "folder": sweep.folder,
            "folders": Folders.of(sweep, results),
        },
        after=[grid],
        publishes=[layout.cube(sweep.name)],
        unnamed_inputs=waits_for,
        seconds=_CUBE_START_SECONDS + _CUBE_SECONDS * rows,
        megabytes=row_megabytes * rows,
    )


def _selection(name: str, dataset: DatasetEntry) -> Task:
    try:
        digest = file_digest(dataset.path)
        size = dataset.path.stat().st_size
    except OSError as error:
        raise InputError(
            f"datasets.{name}.path: {dataset.path}: {error.strerror}; give a table's path, "
            "relative to the config file"
        ) from None
    megabytes: float = _SELECTION_START_MEGABYTES
    if dataset.section.label:  # A classifier holds its table in memory, and a regression does not.
        megabytes += min(_CLASSIFIER_MEGABYTES * size, _MAX_CLASSIFIER_MEGABYTES)
    return _product(
        "select",
        f"selection of {name}",
        Code("select_model.py"),
        spec={"name": name, "section": dataset.section.model_dump(mode="json"), "digest": digest},
        places={"path": str(dataset.path)},
        publishes=[layout.selection(name)],
        seconds=_SELECTION_START_SECONDS + _SELECTION_SECONDS * size,
        megabytes=megabytes,
    )


def _plot(config: Config, figure: FigureEntry, cubes: Tasks, selections: Tasks) -> Task:
    studies = {name: config.sweeps[name].study for name in figure.sweeps}
    if figure.dataset:
        code = Code("plot.py", (SELECTION_PLOT,))
        sources = {figure.dataset: selections[figure.dataset]}
    else:
        plots = (plot for study in studies.values() for plot in study.plots)
        modules = [module for plot in plots if plot.name == figure.plot for module in plot.modules]
        code = _code("plot.py", studies.values(), modules)
        sources = {name: cubes[name] for name in figure.sweeps}
    formats = dict.fromkeys(figure.options.formats)
    return _product(
        "plot",
        f"plot {figure.name}",
        code,
        spec={
            "name": figure.name,
            "plot": figure.plot,
            "dataset": figure.dataset,
            "cubes": _files(sources),
            "options": figure.options.model_dump(),
        },
        places={
            "studies": {name: study.address for name, study in studies.items()},
            "module": SELECTION_PLOT,
        },
        after=sources.values(),
        publishes=[layout.plot(figure.name, file_format) for file_format in formats],
        megabytes=max(task.megabytes for task in sources.values()),
    )


def _described(shards: Shards) -> dict[str, Any]:
    """The shards and their changes as JSON values, for a hash."""
    return {name: vars(changes) for name, changes in shards.items()}


def _provenance(config: Config, results: Path, shards: Mapping[str, Shards]) -> Task:
    users_sweeps = {name: sweep for name, sweep in config.sweeps.items() if sweep.study.files}
    plugins = config.plugin_files()
    files = project.source_files() | {f"own {place}": Path(path) for place, path in plugins.items()}
    return _product(
        "provenance",
        "config, source and versions",
        Code("provenance.py"),
        spec={
            "config": config.resolved(),
            "source": key_of({name: file_digest(path) for name, path in files.items()}),
            "outside": outside_digests(config),
            "rows": [_described(shards[name]) for name in users_sweeps],
        },
        places={
            "plugins": plugins,
            "sweeps": {
                name: (Folders.of(sweep, results), shards[name])
                for name, sweep in users_sweeps.items()
            },
            "project": config.project_folders(),
        },
        unnamed_inputs=list(
            dict.fromkeys(shard for name in users_sweeps for shard in shards[name])
        ),
        publishes=provenance_files(plugins),
    )
