"""`lb.run`: the cached pipeline, from Python."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from learnbounds.engine.axes.kinds import Number
from learnbounds.engine.discovery.plugins import IMPORTING, RUN_ORIGINS
from learnbounds.pipeline.display import Display, Relay, replay
from learnbounds.store import layout
from learnbounds.support import host, project
from learnbounds.support.errors import InputError
from learnbounds.support.paths import user_path

if TYPE_CHECKING:
    import xarray as xr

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
        A config file, or a dict like one. A dict's paths are relative to the working folder.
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
        cores = None if cores is None else int(Number(1, 10**6, whole=True).one(cores))
    except ValueError as error:
        raise InputError(f"cores: {error}") from None
    folder = user_path(results)
    given = dict(config) if isinstance(config, Mapping) else user_path(config)
    addresses = _in_new_process(
        _RunArguments(given, folder, cores, _names("recompute", recompute), _names("keep", keep))
    )
    RUN_ORIGINS.update((study, origin) for study, origin in addresses.values() if origin)
    return {name: _loaded(folder / layout.cube(name)) for name in addresses}


def _names(argument: str, given: Any) -> tuple[str, ...]:
    names = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"{argument}: give the names of sweeps, like ['probe']")
    return names


def _loaded(path: Path) -> "xr.Dataset":
    """By way of its bytes, since HDF5 refuses to open a file that it cannot `flock`."""
    import netCDF4
    import xarray as xr

    file = netCDF4.Dataset("cube", memory=path.read_bytes())
    return xr.load_dataset(xr.backends.NetCDF4DataStore(file), decode_times=False)


def _in_new_process(request: _RunArguments) -> dict[str, tuple[str, str | None]]:
    """Snakemake cannot share a notebook's event loop, and plugins must be imported afresh."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        tempfile.TemporaryFile("w+", errors="replace") as log,
    ):
        message = Path(scratch, "message")
        message.write_bytes(pickle.dumps(tuple(request)))
        command = [sys.executable, "-P", "-m", __name__, str(message)]
        environment = project.child_environment() | {"PYTHONIOENCODING": "utf-8"}
        pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": log, "encoding": "utf-8"}
        with subprocess.Popen(command, env=environment, **pipes) as process:
            try:
                display = Display(sys.stdout)
                for line in process.stdout or ():
                    replay(line, display)
            except KeyboardInterrupt:
                process.send_signal(signal.SIGINT)
                process.communicate()
                raise
        log.seek(0)
        if process.returncode:
            raise RuntimeError(f"the run failed:\n{log.read()[-_SHOWN_CHARACTERS:]}")
        print(log.read(), end="", file=sys.stderr)  # Any warnings.
        reply = pickle.loads(message.read_bytes())
    if isinstance(reply, str):
        raise InputError(reply)
    return dict(reply)


def _serve(request: _RunArguments) -> Any:
    """Each sweep's study, or the message of a refusal."""
    from learnbounds.config.model import load_config, parse_config
    from learnbounds.pipeline.launch import check_recompute, run_sweeps
    from learnbounds.pipeline.packing import Packing

    given, keep = request.config, {"keep": request.keep} if request.keep else {}
    try:
        if isinstance(given, Path):
            config = load_config(given, keep)
        else:
            config = parse_config(given | keep, Path.cwd())
        check_recompute(config, request.recompute, request.keep)
        threads = [s.simulation.threads for s in config.sweeps.values() if s.study.simulation]
        cores = request.cores or min(max(threads, default=1), host.available_cores())
        packing, display = Packing(config.options.shard_seconds, cores), Relay(sys.stdout)
        run_sweeps(config, request.results, packing, cores, (), False, request.recompute, display)
    except InputError as error:
        return str(error)
    return {name: sweep.study.address for name, sweep in config.sweeps.items()}


if __name__ == "__main__":
    host.prepare_process()
    _message = Path(sys.argv[1])
    _message.write_bytes(pickle.dumps(_serve(_RunArguments(*pickle.loads(_message.read_bytes())))))
