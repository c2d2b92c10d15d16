"""`lb.run`, which runs the pipeline from Python.

The run takes place in a new process, which executes this module. Snakemake cannot share a
notebook's event loop, and plugins must be imported afresh. The two processes exchange the
arguments and the reply through one file, and the progress through the new one's standard output.
"""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from learnbounds.config.sweep_names import sweep_names
from learnbounds.engine.axes.key_errors import errors_under
from learnbounds.engine.axes.kinds import Number
from learnbounds.engine.declaration.study import StudyAddress
from learnbounds.engine.discovery.plugins import IMPORTING, RUN_ORIGINS
from learnbounds.pipeline.display import Display, Relay, replay
from learnbounds.store import layout
from learnbounds.support import host, project
from learnbounds.support.errors import InputError
from learnbounds.support.paths import user_path

if TYPE_CHECKING:
    import xarray as xr

_CORES = Number(1, 10**6, whole=True)
# The error of a failed run quotes this much of the end of its log.
_SHOWN_CHARACTERS = 6000


class _RunArguments(NamedTuple):
    config: Path | dict[str, Any]
    results: Path
    cores: int | None
    recompute: tuple[str, ...]
    keep: tuple[str, ...]


def run(
    config: str | os.PathLike[str] | Mapping[str, Any],
    results: str | os.PathLike[str] = "results",
    cores: int | None = None,
    *,
    recompute: str | Iterable[str] = (),
    keep: str | Iterable[str] = (),
) -> dict[str, "xr.Dataset"]:
    """Run a config as `learnbounds run` does, computing only what `results` lacks.

    Parameters
    ----------
    config
        A YAML or JSON file, or a dict like one, as described below. A file's paths are relative to
        the file, and a dict's to the working folder.
    results
        The results folder.
    cores
        How many cores the jobs may use. By default it is one, or the most `threads` of any study.
    recompute
        Sweeps to simulate afresh, by name. Their old shards stay until `learnbounds gc`.
    keep
        Sweeps whose stored cells are accepted under today's libraries and environment. It
        replaces the config's `keep`.

    Returns
    -------
    dict
        Each sweep's cube, in memory, by the sweep's name. It is also saved as `cubes/<name>.nc`.

    Raises
    ------
    InputError
        For an error in the config, before any job starts. The message names the key.
    RuntimeError
        If a job fails, with the traceback of any cell that raised. Finished cells are kept.

    Notes
    -----
    **Top-level keys.** A config has a section for each sweep, and is never merged with a default
    config. Its other keys are all optional:

    - `plugins` lists the files of your own studies.
    - `datasets` describes your own tables, and `plots` changes or adds figures.
    - `seed` is a whole number from 0 to 2**63 - 1, and is 0 by default. A simulated value depends
      on the seed, its own cell, its study's settings and the number of replicates. It does not
      depend on other cells, the sweep's name, the shards, the cores or the executor.
    - `shard_seconds` is the estimated length of one simulation job, and changes no value. By
      default it is 1/32 of the pending work, but between 5 seconds and an hour.
    - `max_runtime` is the most minutes that a Slurm job may ask for. By default it is the
      partition's limit.
    - `recheck: false` turns off the recomputing of a few stored cells, which a run does when code
      or libraries have changed or cells are added.
    - `cell_timeout` fails a cell that takes more than so many seconds.
    - `keep_going: true` tries every cell, even if a sweep's first cells all fail in the same way.
    - `keep` is like the argument of that name, but applies to every run.

    **Sweeps.** A section is named after its study, or has any name and a key `study`. Sweeps of one
    study share its stored cells. `help` on a study's function lists its keys. Write each as:

    - one value, or a list. Values are sorted and repeats are dropped.
    - a range with a step, like `{start: 1, stop: 7, step: 3}`. Both ends count, and for whole
      numbers the step is 1 by default.
    - a range with a count, like `{start: 1, stop: 100, num: 5, scale: log}`, where the scale is
      `linear` by default. Values are rounded to 12 digits, so a longer range with the same spacing
      reuses the stored cells. A list may hold ranges too.
    - arithmetic on other keys, like `input_dim // 2`, which makes a coordinate along their
      dimensions. It may use `+ - * / // % **` and `min`, `max`, `abs`, `round`, `floor`, `ceil`,
      `sqrt`, `exp`, `log`, `log2` and `log10`, and keeps 12 digits.

    A sweep may also have these keys:

    - `zip: [depth, sigma]` pairs those lists in the order written, and does not cross them. The
      first key is the dimension, so its values must differ. Give a list of lists for several
      groups. What a study finds along an axis, such as a slope in `n_samples`, needs that axis to
      be a dimension that no other key follows.
    - `replicates` repeats each simulated cell independently, and pools the repeats. Raising it
      computes only the new ones. In a built-in study, replicates share a model's simulated truth,
      and other seeds draw other truths.
    - `seed` replaces the top-level seed. It is a setting, so a list of seeds adds a dimension.

    **Limits.** A sweep may have 20,000,000 cells, counted as written and times its replicates, and
    1,000,000 values on an axis. A simulated one may have 1,000,000 cells, where those that come in
    one call count once, and 1,000 choices of settings and seed. No cell may be estimated to take
    over 30 days on one core, and at least one must be possible. Arithmetic may have 300 characters.
    A file may have 20 MB, 30 levels of nesting, and 1,000,000 characters that aliases repeat. YAML
    is read as version 1.2, so `1e6` is a number, `010` is ten and a date is text. Duplicate keys
    are refused.

    **Cubes.** Each variable is float64, has only the dimensions that it depends on, and is NaN in
    impossible cells. `<name>_se` is a standard error, and `<name>_ci_low` and `<name>_ci_high` are
    95% limits. Logarithms are natural unless the name starts with `log10`. Trust an estimate only
    where `converged` and `near_limit`, if the cube has them, are 1. The cube's attributes include
    `study`, `revision`, `seed` (unless it is a dimension), `config` (the resolved section, as
    JSON), `format_version`, `learnbounds_version`, `code_hash` and `package_versions` (JSON).

    Each variable's attribute `equation` says where it comes from. There, "YH" is Yang and Honorio's
    paper, "PCBM" is Hayashi and Sawada's, and "learnbounds" is a result that the manual's appendix
    derives. A variable that a later release has added to a simulation is NaN in older stored cells.

    A cube's file is compressed netCDF-4, and follows the CF-1.11 conventions unless it has an axis
    of texts or of None. The IOOS `compliance-checker` takes an axis named `depth` for metres below
    a surface, so give it `--skip-checks check_spatiotemporal_dims_have_coordinate_vars` there.

    **Claims.** `claims.csv` has a row for each statement that a sweep has a cell to test. A lower
    bound of 0, or an n that a theorem does not cover, tests nothing and is not counted. Cells are
    counted over the dimensions that the statement depends on. A simulated cell is violated only
    beyond its sampling error. In `risk`, that lets a true statement show a violation in fewer than
    one sweep in a thousand. The columns are these:

    - `claim`, `source` and `statement` say which statement it is, whose, and what is compared.
    - `sweep` and `study` name the cube that tests it, and that cube's study.
    - `evidence` is "simulation", or "formula against formula" if nothing was measured.
    - `cells_checked` and `cells_violated` are counts.
    - `min_slack`, `median_slack` and `max_slack` are the room that the inequality leaves, in
      `slack_unit`. At 0 it is tight, and below 0 it is exceeded.
    - `worst_cell` is the cell that has `min_slack`. `worst_violation` is the cell that is violated
      furthest beyond its sampling error, if any is violated.
    - `violated_where` is a condition that every violated cell meets, if the claim names one.
    """
    if IMPORTING:
        raise InputError('it calls lb.run on import; put that under `if __name__ == "__main__":`')
    if cores is not None:
        with errors_under("cores"):
            cores = int(_CORES.one(cores))
    arguments = _RunArguments(
        config=dict(config) if isinstance(config, Mapping) else user_path(config),
        results=user_path(results),
        cores=cores,
        recompute=_named_sweeps("recompute", recompute),
        keep=_named_sweeps("keep", keep),
    )
    addresses = _run_in_new_process(arguments)
    for address in addresses.values():
        if address.place:
            RUN_ORIGINS[address.name] = address.place
    return {name: _load_cube(arguments.results / layout.cube(name)) for name in addresses}


def _named_sweeps(argument: str, given: Any) -> tuple[str, ...]:
    if isinstance(given, Mapping):  # Such as the cubes that an earlier run returned.
        given = list(given)
    with errors_under(argument):
        return sweep_names(given)


def _load_cube(path: Path) -> "xr.Dataset":
    """Load a cube from its bytes, since HDF5 refuses to open a file that it cannot `flock`."""
    import netCDF4
    import xarray as xr

    file = netCDF4.Dataset("cube", memory=path.read_bytes())
    return xr.load_dataset(xr.backends.NetCDF4DataStore(file), decode_times=False)


def _run_in_new_process(arguments: _RunArguments) -> dict[str, StudyAddress]:
    """Return the address of each sweep's study, by the name of the sweep."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        tempfile.TemporaryFile("w+", errors="replace") as log,
    ):
        message = Path(scratch, "message")
        # A plain tuple, since the class has another module's name in the new process.
        message.write_bytes(pickle.dumps(tuple(arguments)))
        status = _start_and_show_progress(message, log)
        log.seek(0)
        if status != 0:
            raise RuntimeError(f"the run failed:\n{log.read()[-_SHOWN_CHARACTERS:]}")
        print(log.read(), end="", file=sys.stderr)  # The run's warnings.
        reply: dict[str, StudyAddress] | str = pickle.loads(message.read_bytes())
    if isinstance(reply, str):
        raise InputError(reply)
    return reply


def _start_and_show_progress(message: Path, log: IO[str]) -> int:
    """Return the exit status of the new process. Ctrl-C is passed on, so that it ends cleanly."""
    command = [sys.executable, "-P", "-m", __name__, str(message)]
    environment = project.child_environment() | {"PYTHONIOENCODING": "utf-8"}
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=log, encoding="utf-8"
    ) as process:
        try:
            display = Display(sys.stdout)
            for line in process.stdout or ():
                replay(line, display)
        except KeyboardInterrupt:
            process.send_signal(signal.SIGINT)
            process.communicate()
            raise
    return process.returncode


def _run_here(arguments: _RunArguments) -> dict[str, StudyAddress]:
    from learnbounds.config.model import load_config, parse_config
    from learnbounds.pipeline.launch import check_recompute, run_sweeps
    from learnbounds.pipeline.packing import Packing

    overrides = {"keep": arguments.keep} if arguments.keep else {}
    if isinstance(arguments.config, Path):
        config = load_config(arguments.config, overrides)
    else:
        config = parse_config(arguments.config | overrides, Path.cwd())
    check_recompute(config, arguments.recompute, arguments.keep)
    threads = [s.simulation.threads for s in config.sweeps.values() if s.study.simulation]
    cores = arguments.cores or min(max(threads, default=1), host.available_cores())
    packing = Packing(config.options.shard_seconds, cores)
    display = Relay(sys.stdout)
    run_sweeps(
        config,
        arguments.results,
        packing,
        cores,
        options=(),
        slurm=False,
        recompute=arguments.recompute,
        display=display,
    )
    return {name: sweep.study.address for name, sweep in config.sweeps.items()}


def _answer(message: Path) -> None:
    """Replace the arguments in the file by the studies' addresses, or by the text of a refusal."""
    host.prepare_process()
    arguments = _RunArguments(*pickle.loads(message.read_bytes()))
    reply: dict[str, StudyAddress] | str
    try:
        reply = _run_here(arguments)
    except InputError as error:
        reply = str(error)
    message.write_bytes(pickle.dumps(reply))


if __name__ == "__main__":
    _answer(Path(sys.argv[1]))
