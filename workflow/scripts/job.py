"""What every script does around its work. Import this before the library.

A script imports the rest inside `with running_job()`. By then the job's threads are limited, which
must happen before NumPy loads, and an import that fails is in the job's log.
"""

import gc
import os
import pickle
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from traceback import print_exc
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from learnbounds.engine.declaration.study import Study
    from learnbounds.pipeline.jobs import SavedRun

# With the default threshold, the garbage collector spends a sixth of a short job on its imports.
_COLLECTION_THRESHOLD = 100_000


@dataclass(frozen=True)
class Job:
    """A task as its script sees it. `run` is the run's own folder, and every path is absolute."""

    results: Path
    run: Path
    inputs: list[Path]
    output: Path
    spec: dict[str, Any]
    cell_timeout: float | None
    keep_going: bool
    on_cluster: bool

    def located(self, names: Mapping[str, str]) -> dict[str, Path]:
        """The whole paths of names that are relative to the results folder."""
        return {key: self.results / name for key, name in names.items()}

    def tell(self, folder: str, name: str, content: bytes) -> None:
        """Leave the reason why this job fails, for the command to show when the run has ended."""
        _tell(self.run, self.output.stem, f"{folder}/{name}", content)

    def follow_reads(self) -> None:
        """Record all that the job reads from here on, if it runs the user's code."""
        if reads := self.spec.get("reads"):
            reads.watch(self.run)

    def studies(self) -> dict[str, "Study"]:
        from learnbounds.engine.discovery.registry import load_study

        return {name: load_study(*address) for name, address in self.spec["studies"].items()}


@contextmanager
def running_job() -> Iterator[Job]:
    """Keep to the job's threads, send all output to its log, and check its code is as planned."""
    snakemake = sys.modules["__main__"].snakemake
    gc.set_threshold(_COLLECTION_THRESHOLD)
    _prepare_imports()

    from learnbounds.support import host

    host.prepare_process(snakemake.threads)

    from learnbounds.pipeline.jobs import REFUSAL, saved_run
    from learnbounds.support.errors import InputError
    from learnbounds.support.processes import INTERRUPTED_STATUS

    # These are absolute, since importing a plugin may change the working folder.
    results = Path(snakemake.params.results).absolute()
    output = Path(snakemake.output[0]).absolute()
    run = None
    with _logging_to(Path(snakemake.log[0])), ExitStack() as claims:
        try:
            _accept_one_interrupt()
            run = saved_run(results)
            key = snakemake.wildcards.get("key", run.jobs.receipt.key)
            yield _start(run, key, results, output, claims)
            print(f"done; thread pools: {host.thread_pools()}")
            gc.freeze()  # This spares a last collection on the way out.
        except InputError as error:
            print(f"Error: {error}")
            if run and run.folder.is_dir():
                message = str(error).encode(errors="backslashreplace")
                _tell(run.folder, output.stem, REFUSAL, message)
            raise SystemExit(2) from None
        except KeyboardInterrupt:
            raise SystemExit(INTERRUPTED_STATUS) from None
        except Exception:
            print_exc()
            raise SystemExit(1) from None


def _prepare_imports() -> None:
    """Put the library beside these scripts first on the path, and take the scripts off it.

    That library is the one that was hashed, whatever else is installed. A user's plugin may have
    modules with the names of these scripts.
    """
    scripts = Path(__file__).resolve().parent
    paths = [str(scripts.parent), *(path for path in sys.path if Path(path).resolve() != scripts)]
    # Snakemake's copy of them ends with the run, so an import that looked there would seem stale.
    sys.path[:] = [path for path in paths if "snakemake-runtime-cache" not in Path(path).parts]
    del sys.modules[__name__]


@contextmanager
def _logging_to(path: Path) -> Iterator[None]:
    with (
        path.open("w", buffering=1, encoding="utf-8") as log,
        redirect_stdout(log),
        redirect_stderr(log),
    ):
        for descriptor in (1, 2):  # Compiled code and the programs that a cell starts write there.
            os.dup2(log.fileno(), descriptor)
        yield


def _start(run: "SavedRun", key: str, results: Path, output: Path, claims: ExitStack) -> Job:
    """Find the task, check its code, and hold its GPUs until `claims` is closed."""
    from learnbounds.pipeline.jobs import EXPLAINED
    from learnbounds.support.errors import EDITED, InputError
    from learnbounds.support.gpus import claimed_gpus, require_gpus

    jobs = run.jobs
    (run.folder / EXPLAINED / output.stem).unlink(missing_ok=True)  # An earlier attempt left it.
    task = jobs.tasks.get(key)
    if task is None:
        raise SystemExit("a later run has taken over the results folder")
    if task.code.key != jobs.code_keys[task.code]:
        raise InputError(EDITED)
    print(task.label)
    if task.gpus and not jobs.packing.on_cluster:  # There, Slurm gives out the devices.
        require_gpus(task.study, task.gpus)
        print("waiting for free GPUs")
        print("GPUs:", *claims.enter_context(claimed_gpus(task.gpus)))
    return Job(
        results=results,
        run=run.folder,
        inputs=[results / name for name in task.inputs],
        output=output,
        spec=pickle.loads(run.pickled_specs[task.key]),
        cell_timeout=jobs.cell_timeout,
        keep_going=jobs.keep_going,
        on_cluster=jobs.packing.on_cluster,
    )


def _tell(run: Path, job: str, name: str, content: bytes) -> None:
    from learnbounds.pipeline.jobs import EXPLAINED

    for folder in ((run / name).parent, run / EXPLAINED):
        folder.mkdir(exist_ok=True)
    (run / name).write_bytes(content)
    (run / EXPLAINED / job).touch()


def _accept_one_interrupt() -> None:
    """Let in the Ctrl-C that a run holds back while a job starts, but only once.

    A second one would cut short the saving of the job's checkpoint.
    """

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, interrupt)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
