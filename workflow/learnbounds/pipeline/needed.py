"""Which stored shards a config needs, for `gc`. A shard is needed while any of its cells is.

Each config is planned as it is today, which imports its plugins, in a process of its own.

- An edited config needs what it needs now. One that is deleted or renamed needs nothing.
- One that ran with Snakemake's `--config` is planned with those keys, while its file exists.
- A dict that was given to `lb.run` or to a `module` needs what that dict does.
- One that does not load, whose folder is missing, or that imports other outside modules than when
  it ran, may need every shard of its studies.
- If its cells read from an outside folder that is now missing or empty, as on an unmounted disk,
  their shards are kept until those cells are stored again.
"""

import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field
from pathlib import Path

from learnbounds.config.model import Config, load_config
from learnbounds.pipeline.packing import Packing
from learnbounds.pipeline.shard_tasks import ShardPlanner
from learnbounds.store import layout
from learnbounds.store.reads.inputs import reads_of
from learnbounds.store.simulations import Store
from learnbounds.store.usage import UsedConfig
from learnbounds.support.errors import InputError


@dataclass
class Needs:
    """The shards that a config needs.

    `unused` says why others are not needed, and `cautions` why some are kept to be safe.
    """

    shards: set[str]
    unused: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)


def needs_of_file(file: Path, results: Path) -> Needs:
    """Raises `InputError` if the config has a fault."""
    try:
        return _in_new_process(load_config, file, results=results)
    except BrokenProcessPool:
        raise InputError(f"{file}: importing its plugins crashed Python; mend them") from None


def needs_of_recorded(used: UsedConfig, results: Path) -> Needs:
    """If the config cannot be planned here, it may need any shard of its studies."""
    try:
        return _in_new_process(used.load, results=results)
    except Exception as error:  # Planning runs the user's code, which can raise anything.
        paths = (path for stage in used.stages for path in results.glob(layout.shard(stage, "*")))
        caution = f"it cannot be checked, so every shard of its studies is kept ({error})"
        return Needs({path.relative_to(results).as_posix() for path in paths}, cautions=[caution])


def _in_new_process(load: Callable[..., Config], *arguments: Path, results: Path) -> Needs:
    """Two configs' plugins may have modules of one name, and a process can hold only one."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(_planned, results.absolute(), load, *arguments).result()


def _planned(results: Path, load: Callable[..., Config], *arguments: Path) -> Needs:
    sweeps = load(*arguments).sweeps.values()
    # This shell's variables and libraries need not be those that the config runs with.
    planner = ShardPlanner(results, Packing(), keep=[sweep.name for sweep in sweeps])
    needs = Needs({name for sweep in sweeps for name in planner.add(sweep).shards})
    incomplete = {task.stage for task in planner.pending.values()}
    for study, store in planner.stores.items():
        needs.unused += [f"{study}: {reason}" for reason in store.unused()]
        if study in incomplete and (unreachable := _unreachable(store)):
            needs.shards |= unreachable.keys()
            folder = min(unreachable.values())
            needs.cautions.append(f"{folder} is out of reach, so the shards that read it are kept")
    return needs


def _unreachable(store: Store) -> dict[str, Path]:
    """The shards that read from a missing folder outside the project, each with that folder."""
    folders = store.inputs.folders
    found = {}
    for name, header in store.headers.items():
        if header.get("revision") != store.revision:
            continue
        files = (read for read in reads_of(header) if read.kind == "file" and read.digest)
        for folder in {folders.place_of(read).resolve().parent for read in files}:
            is_ours = any(map(folder.is_relative_to, (folders.project, folders.working)))
            if not is_ours and not _has_entries(folder):
                found[name] = folder
    return found


def _has_entries(folder: Path) -> bool:
    """An unmounted disk leaves an empty folder behind."""
    return os.access(folder, os.R_OK | os.X_OK) and folder.is_dir() and any(folder.iterdir())
