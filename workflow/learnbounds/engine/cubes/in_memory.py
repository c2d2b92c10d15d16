"""A study as a function of the library, which computes a whole sweep in memory."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from learnbounds.engine.axes.kinds import SEED, is_many
from learnbounds.engine.cubes.assembly import cube_arrays, to_dataset, warning_lines
from learnbounds.engine.cubes.stacking import SimulatedRows, StackedRows
from learnbounds.engine.declaration.study import Study
from learnbounds.engine.randomness.global_generators import GLOBAL_GENERATORS
from learnbounds.engine.results.labelled import as_labelled
from learnbounds.engine.sweeps.calls import Simulator
from learnbounds.engine.sweeps.parsing import parse_sweep
from learnbounds.engine.sweeps.sweep import Sweep
from learnbounds.support.arguments import plain_seed
from learnbounds.support.errors import InputError

if TYPE_CHECKING:
    import xarray as xr


def compute_dataset(study: Study, keywords: Mapping[str, Any]) -> "xr.Dataset":
    """The cube of `study` for a library function's arguments. None leaves an optional one out."""
    optional = {"zip", *(name for name, key in study.keys.items() if key.default is None)}
    data = {k: value for k, value in keywords.items() if value is not None or k not in optional}
    if isinstance(seeds := data.get("seed"), list | tuple):
        data["seed"] = [plain_seed(each) for each in seeds]
    try:
        lone = study.simulation and not is_many(data.get("seed"))
        seed = int(SEED.one(plain_seed(data.pop("seed", 0)))) if lone else 0
    except ValueError as error:
        raise InputError(f"seed: {error}") from None
    return sweep_dataset(parse_sweep(study, data, seed, folder=Path.cwd()))


def sweep_dataset(sweep: Sweep) -> "xr.Dataset":
    arrays = cube_arrays(sweep, _simulate(sweep) if sweep.study.simulation else [])
    for line in warning_lines(sweep, arrays):
        logging.getLogger("learnbounds").warning(line)
    return to_dataset(sweep, arrays.values())


def _simulate(sweep: Sweep) -> list[SimulatedRows]:
    from tqdm.auto import tqdm

    wanted, tables, stack = sweep.possible(sweep.rows), [], StackedRows(sweep)
    bar = tqdm(desc=sweep.name, total=int(wanted.sum()), unit="cell", delay=5, leave=False)
    with bar, GLOBAL_GENERATORS.borrowed():
        for arguments, positions in sweep.variants(wanted):
            outcomes = Simulator(sweep.simulation, sweep.table(positions), arguments, sweep.folders)
            for model in outcomes.models():
                try:
                    outcomes.simulate(model)
                except InputError as error:
                    cell = outcomes.label(model.start)
                    raise InputError(f"{sweep.name} failed at {cell}: {error}") from None
                # Nothing is stored here, so arrays that cannot share a cube are refused at once.
                for name in outcomes.with_arrays:
                    result = as_labelled(outcomes.columns[name][model.start])
                    stack.add(name, result, positions[model.start])
                bar.update(model.stop - model.start)
            columns = outcomes.columns
            tables.append(SimulatedRows(positions, list(columns), columns.__getitem__))
    return tables
