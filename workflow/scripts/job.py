"""What every script does around its work. Import this before the library."""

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


@dataclass(frozen=True)
class Job:
    results: Path
    run: Path
    inputs: list[Path]
    output: Path
    spec: dict[str, Any]
    cell_timeout: float | None
    keep_going: bool
    on_cluster: bool

    def located(self, names: Mapping[str, str]) -> dict[str, Path]:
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
    gc.set_threshold(100_000)  # The default spends a sixth of a short job scanning its imports.
    # The library beside these scripts is the one that was hashed, whatever else is installed.
    scripts = Path(__file__).resolve().parent
    sys.path[:] = [str(scripts.parent), *(p for p in sys.path if Path(p).resolve() != scripts)]
    # Snakemake's copy of them ends with the run, so an import that looked there would seem stale.
    sys.path[:] = [p for p in sys.path if "snakemake-runtime-cache" not in Path(p).parts]
    del sys.modules[__name__]  # A user's plugin may have modules of these scripts' names.

    from learnbounds.support import host

    host.prepare_process(snakemake.threads)

    from learnbounds.pipeline.jobs import EXPLAINED, REFUSAL, running_jobs
    from learnbounds.support.errors import EDITED, InputError
    from learnbounds.support.gpus import claimed_gpus, require_gpus

    # Absolute, since importing a plugin may change the working folder.
    results, output = (
        Path(snakemake.params.results).absolute(),
        Path(snakemake.output[0]).absolute(),
    )
    run = None
    with (
        Path(snakemake.log[0]).open("w", buffering=1, encoding="utf-8") as log,
        redirect_stdout(log),
        redirect_stderr(log),
        ExitStack() as claims,
    ):
        for stream in (1, 2):  # For compiled code, and the programs that a cell starts.
            os.dup2(log.fileno(), stream)
        try:
            _accept_one_interrupt()
            jobs, specs, run = running_jobs(results)
            (run / EXPLAINED / output.stem).unlink(missing_ok=True)  # By an earlier attempt.
            task = jobs.tasks.get(snakemake.wildcards.get("key", jobs.receipt.key))
            if task is None:
                raise SystemExit("a later run has taken over the results folder")
            if task.code.key != jobs.code_keys[task.code]:
                raise InputError(EDITED)
            print(task.label)
            if task.gpus and not jobs.packing.on_cluster:  # There, Slurm gives out the devices.
                require_gpus(task.study, task.gpus)
                print("waiting for free GPUs")
                print("GPUs:", *claims.enter_context(claimed_gpus(task.gpus)))
            inputs = [results / name for name in task.inputs]
            spec = pickle.loads(specs[task.key])
            options = jobs.cell_timeout, jobs.keep_going, jobs.packing.on_cluster
            yield Job(results, run, inputs, output, spec, *options)
            print(f"done; thread pools: {host.thread_pools()}")
            gc.freeze()  # Nor is there any need to scan them on the way out.
        except InputError as error:
            print(f"Error: {error}")
            if run and run.is_dir():
                _tell(run, output.stem, REFUSAL, str(error).encode(errors="backslashreplace"))
            raise SystemExit(2) from None
        except KeyboardInterrupt:
            raise SystemExit(130) from None
        except Exception:
            print_exc()
            raise SystemExit(1) from None


def _tell(run: Path, job: str, name: str, content: bytes) -> None:
    from learnbounds.pipeline.jobs import EXPLAINED

    for folder in ((run / name).parent, run / EXPLAINED):
        folder.mkdir(exist_ok=True)
    (run / name).write_bytes(content)
    (run / EXPLAINED / job).touch()


def _accept_one_interrupt() -> None:
    """A run holds Ctrl-C back while a job starts. A second one would cut short its checkpoint."""

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, interrupt)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
