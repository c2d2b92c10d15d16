"""Computes a whole sweep in this process, and stores nothing."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from learnbounds.engine.axes.kinds import SEED, is_many
from learnbounds.engine.axes.labels import row_label
from learnbounds.engine.cubes.assembly import cube_arrays, to_dataset, warning_lines
from learnbounds.engine.cubes.stacking import SimulatedRows, StackedRows
from learnbounds.engine.declaration.study import Study
from learnbounds.engine.randomness.global_generators import GLOBAL_GENERATORS
from learnbounds.engine.results.columns import ResultColumns
from learnbounds.engine.results.labelled import as_labelled
from learnbounds.engine.sweeps.calls import Simulator, pending_calls
from learnbounds.engine.sweeps.parsing import parse_sweep
from learnbounds.engine.sweeps.sweep import Sweep
from learnbounds.support.arguments import plain_seed
from learnbounds.support.arrays import Ints
from learnbounds.support.errors import InputError

if TYPE_CHECKING:
    import xarray as xr
    from tqdm import tqdm

# A sweep that ends sooner than this shows no progress bar.
_PROGRESS_DELAY_SECONDS = 5


def compute_dataset(study: Study, keywords: Mapping[str, Any]) -> "xr.Dataset":
    """Compute the cube for a function's keyword arguments. None leaves an optional key out."""
    optional = {"zip", *(name for name, key in study.keys.items() if key.default is None)}
    section = {
        key: value for key, value in keywords.items() if value is not None or key not in optional
    }
    if isinstance(section.get("seed"), list | tuple):
        section["seed"] = [plain_seed(each) for each in section["seed"]]
    # A single seed is passed as a config's top-level seed is, so the cube's section leaves it out.
    seed = 0
    if study.simulation and not is_many(section.get("seed")):
        seed = _single_seed(section.pop("seed", 0))
    return sweep_dataset(parse_sweep(study, section, seed, folder=Path.cwd()))


def sweep_dataset(sweep: Sweep) -> "xr.Dataset":
    """Compute the cube of a sweep, and log a warning for each check that fails."""
    tables = _simulate(sweep) if sweep.study.simulation else []
    arrays = cube_arrays(sweep, tables)
    for line in warning_lines(sweep, arrays):
        logging.getLogger("learnbounds").warning(line)
    return to_dataset(sweep, arrays.values())


def _single_seed(given: Any) -> int:
    try:
        return int(SEED.one(plain_seed(given)))
    except ValueError as error:
        raise InputError(f"seed: {error}") from None


def _simulate(sweep: Sweep) -> list[SimulatedRows]:
    from tqdm.auto import tqdm

    wanted = sweep.possible(sweep.rows)
    earlier_rows = StackedRows(sweep)
    progress = tqdm(
        desc=sweep.name,
        total=int(wanted.sum()),
        unit="cell",
        delay=_PROGRESS_DELAY_SECONDS,
        leave=False,
    )
    with progress, GLOBAL_GENERATORS.borrowed():
        return [
            _simulate_rows(sweep, arguments, positions, earlier_rows, progress)
            for arguments, positions in sweep.variants(wanted)
        ]


def _simulate_rows(
    sweep: Sweep,
    arguments: Mapping[str, Any],
    positions: Ints,
    earlier_rows: StackedRows,
    progress: "tqdm",
) -> SimulatedRows:
    """Compute the rows at `positions`, which share the settings in `arguments`."""
    rows = sweep.table(positions)
    simulator = Simulator(sweep.simulation, rows, arguments, sweep.folders)
    results = ResultColumns(rows)
    for call in pending_calls(rows, sweep.simulation.along, results.done):
        try:
            results.record(call, simulator.call(call))
        except InputError as error:
            cell = row_label(rows, call.start)
            raise InputError(f"{sweep.name} failed at {cell}: {error}") from None
        # Nothing is stored here, so arrays that cannot share a cube are refused at once.
        for name in results.with_arrays:
            result = as_labelled(results.columns[name][call.start])
            earlier_rows.add(name, result, positions[call.start])
        progress.update(call.stop - call.start)
    return SimulatedRows(positions, list(results.columns), results.columns.__getitem__)
