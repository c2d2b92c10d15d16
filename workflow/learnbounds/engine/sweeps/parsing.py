"""Turns a section of a config into a sweep, or refuses it with a message that names the key."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from learnbounds.engine.axes.key_errors import errors_under
from learnbounds.engine.axes.keys import SWEEP_KEYS, Key
from learnbounds.engine.axes.kinds import SEED, Number
from learnbounds.engine.axes.spelling import unknown_key
from learnbounds.engine.declaration.study import Study
from learnbounds.engine.sweeps.grid_reader import GridReader
from learnbounds.engine.sweeps.limits import MAX_CELLS, check_sweep
from learnbounds.engine.sweeps.sweep import Sweep

_REPLICATES = Number(1, MAX_CELLS, whole=True)
_KEYS_OF_SIMULATIONS = ("replicates", "seed")


def parse_sweep(
    study: Study, data: Any, seed: int = 0, name: str = "", folder: Path | None = None
) -> Sweep:
    """Make the sweep that the section `data` describes.

    `seed` is used unless the section has its own. Messages name each key under `name`, if there is
    one. Paths are looked for in `folder`. With no folder they are taken as they are written, which
    is how a finished cube has them.
    """
    with errors_under(name):
        _check_keys(study, data)
    with errors_under(name, "replicates"):
        replicates = int(_REPLICATES.one(data.get("replicates", 1)))
    reader = GridReader(name, study.keys | {"seed": Key(SEED, seed)}, data, folder)
    grid = reader.grid(replicates)

    # The seed is part of the resolved section only if it is the sweep's own.
    resolved_keys = [key for key in grid.spans if key in study.keys or key in data]
    section = {key: reader.resolved(key, grid) for key in resolved_keys}
    if reader.zips:
        section["zip"] = reader.zips if len(reader.zips) > 1 else reader.zips[0]
    if replicates > 1:
        section["replicates"] = replicates

    sweep = Sweep(name or study.name, study, grid, replicates, section, folder or Path())
    with errors_under(name):
        check_sweep(sweep)
    return sweep


def parse_cell(study: Study, data: Mapping[str, Any]) -> dict[str, Any]:
    """Check one value for each of some keys, as the values of a sweep are checked."""
    cell = {}
    for key, value in data.items():
        with errors_under(key):
            cell[key] = study.keys[key].values.one(value)
    if study.limits:
        as_sweep = {key: [value] if key in study.axes else value for key, value in cell.items()}
        with errors_under():
            study.limits(as_sweep)
    return cell


def _check_keys(study: Study, data: Any) -> None:
    if not isinstance(data, Mapping):
        raise ValueError(f"give `key: value` lines, with keys from {', '.join(study.keys)}")
    known = [*study.keys, *SWEEP_KEYS]
    if not study.simulation:
        known = [key for key in known if key not in _KEYS_OF_SIMULATIONS]
    for key in data:
        if key in known:
            continue
        if key in _KEYS_OF_SIMULATIONS:
            raise ValueError(f"{study.name} simulates nothing, so it has no {key}; remove it")
        raise ValueError(unknown_key(key, known))
