"""`lb.run`: the cached pipeline, from Python."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from learnbounds.engine.axes import Number
from learnbounds.engine.plugins import IMPORTING, RUN_ORIGINS
from learnbounds.store import layout
from learnbounds.support import host, project
from learnbounds.support.errors import InputError
from learnbounds.support.paths import user_path

if TYPE_CHECKING:
    import xarray as xr

_SHOWN_CHARACTERS = 6000


def run(
    config: str | os.PathLike[str] | Mapping[str, Any],
    results: str | os.PathLike[str] = "results",
    cores: int = 1,
) -> dict[str, "xr.Dataset"]:
    """Run a config as `learnbounds run` does, computing only what `results` lacks.

    Parameters
    ----------
    config
        A config file, or a dict like one. A dict's paths are relative to the working folder.
    results
        The results folder.
    cores
        How many jobs run at once.

    Returns
    -------
    dict
        Each sweep's cube, in memory, by the sweep's name.

    Raises
    ------
    InputError
        For a fault in the config.
    RuntimeError
        If a job fails, with the traceback of any cell that raised. Finished cells are kept.
    """
    if IMPORTING:
        raise InputError('it calls lb.run on import; put that under `if __name__ == "__main__":`')
    try:
        cores = int(Number(1, 10**6, whole=True).one(cores))
    except ValueError as error:
        raise InputError(f"cores: {error}") from None
    folder = user_path(results)
    given = dict(config) if isinstance(config, Mapping) else user_path(config)
    addresses = _in_new_process(given, folder, cores)
    RUN_ORIGINS.update((study, origin) for study, origin in addresses.values() if origin)
    return {name: _loaded(folder / layout.cube(name)) for name in addresses}


def _loaded(path: Path) -> "xr.Dataset":
    """By way of its bytes, since HDF5 refuses to open a file that it cannot `flock`."""
    import netCDF4
    import xarray as xr

    file = netCDF4.Dataset("cube", memory=path.read_bytes())
    return xr.load_dataset(xr.backends.NetCDF4DataStore(file), decode_times=False)


def _in_new_process(*request: Any) -> dict[str, tuple[str, str | None]]:
    """Snakemake cannot share a notebook's event loop, and plugins must be imported afresh."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        tempfile.TemporaryFile("w+", errors="replace") as log,
    ):
        message = Path(scratch, "message")
        message.write_bytes(pickle.dumps(request))
        command = [sys.executable, "-P", "-m", __name__, str(message)]
        environment = project.child_environment() | {"PYTHONIOENCODING": "utf-8"}
        pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": log, "encoding": "utf-8"}
        with subprocess.Popen(command, env=environment, **pipes) as process:
            try:
                for line in process.stdout or ():
                    print(line, end="")
            except KeyboardInterrupt:
                process.send_signal(signal.SIGINT)
                process.communicate()
                raise
        if process.returncode:
            log.seek(0)
            raise RuntimeError(f"the run failed:\n{log.read()[-_SHOWN_CHARACTERS:]}")
        reply = pickle.loads(message.read_bytes())
    if isinstance(reply, str):
        raise InputError(reply)
    return dict(reply)


def _serve(given: Path | dict[str, Any], results: Path, cores: int) -> Any:
    """Each sweep's study, or the message of a refusal."""
    from learnbounds.config.model import load_config, parse_config
    from learnbounds.pipeline.launch import run_sweeps
    from learnbounds.pipeline.packing import Packing

    try:
        config = load_config(given) if isinstance(given, Path) else parse_config(given, Path.cwd())
        run_sweeps(config, results, Packing(config.options.shard_seconds, cores), cores, (), False)
    except InputError as error:
        return str(error)
    return {name: sweep.study.address for name, sweep in config.sweeps.items()}


if __name__ == "__main__":
    host.prepare_process()
    _message = Path(sys.argv[1])
    _message.write_bytes(pickle.dumps(_serve(*pickle.loads(_message.read_bytes()))))
