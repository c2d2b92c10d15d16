"""Simulates one shard's rows."""

from job import running_job

# How often the job's log gets a line of progress.
LOG_SECONDS = 10

with running_job() as job:
    import pickle
    from contextlib import closing

    from tqdm import tqdm

    from learnbounds.pipeline.cell_counts import CellCount, CellCounter
    from learnbounds.pipeline.early_stop import STOPPED, EarlyStop
    from learnbounds.pipeline.failures import failure_report
    from learnbounds.pipeline.jobs import FAILURES, STOPS
    from learnbounds.store.shard_writer import ShardWriter
    from learnbounds.store.supervisor import Supervisor

    sweep = job.spec["sweep"]
    request = job.spec["request"]
    supervisor = Supervisor(request, job.run, job.cell_timeout)
    writer = ShardWriter(job.output, job.spec["header"], supervisor)
    writer.skip(job.spec.get("failures", {}))
    done = supervisor.results.done
    early_stop = EarlyStop(job.run, sweep, job.output.stem)

    def should_stop() -> bool:
        return not job.keep_going and early_stop.is_due(bool(done.any()), supervisor.failures)

    def count() -> CellCount:
        failed = supervisor.tried & ~done
        return CellCount(done=int(done.sum()), failed=int(failed.sum()))

    counter = CellCounter(job.run, job.output.stem, job.on_cluster)
    (job.run / FAILURES / job.output.stem).unlink(missing_ok=True)  # An earlier attempt left it.
    tqdm.monitor_interval = 0  # Its thread would be forked with the worker.
    if not should_stop():
        progress = tqdm(
            total=len(done), initial=int(done.sum()), unit="cell", mininterval=LOG_SECONDS
        )
        with progress, closing(writer.simulate()) as steps:
            for _ in steps:
                progress.update(int(supervisor.tried.sum()) - progress.n)
                if counter.is_due():
                    counter.write(count())
                if should_stop():
                    break
    counter.write(count())
    if supervisor.failures:
        print(failure_report(request.study, supervisor.failures))
        job.tell(FAILURES, job.output.stem, pickle.dumps((request.study, supervisor.failures)))
    if not supervisor.tried.all():
        print(STOPPED.format(sweep=sweep))
        job.tell(STOPS, sweep, STOPPED.format(sweep=sweep).encode())
    if not done.all():
        raise SystemExit(1)
