"""Simulates one shard's rows."""

from job import running_job

with running_job() as job:
    import pickle
    from contextlib import closing

    from tqdm import tqdm

    from learnbounds.pipeline.cell_counts import CellCount, CellCounter
    from learnbounds.pipeline.early_stop import STOPPED, EarlyStop
    from learnbounds.pipeline.jobs import FAILURES, STOPS
    from learnbounds.store.shard_writer import ShardWriter, failure_report
    from learnbounds.store.supervisor import Supervisor

    sweep, request = job.spec["sweep"], job.spec["request"]
    supervisor = Supervisor(request, job.run, job.cell_timeout)
    writer = ShardWriter(job.output, job.spec["header"], supervisor)
    writer.skip(job.spec.get("failures", {}))
    done, early_stop = supervisor.results.done, EarlyStop(job.run, sweep, job.output.stem)

    def should_stop() -> bool:
        return not job.keep_going and early_stop.is_due(bool(done.any()), supervisor.failures)

    def count() -> CellCount:
        return CellCount(int(done.sum()), int((supervisor.tried & ~done).sum()))

    tally = CellCounter(job.run, job.output.stem, job.on_cluster)
    (job.run / FAILURES / job.output.stem).unlink(missing_ok=True)  # Of an earlier attempt.
    tqdm.monitor_interval = 0  # Its thread would be forked with the worker.
    if not should_stop():
        progress = tqdm(total=len(done), initial=int(done.sum()), unit="cell", mininterval=10)
        with progress, closing(writer.simulate()) as steps:
            for _ in steps:
                progress.update(int(supervisor.tried.sum()) - progress.n)
                if tally.is_due():
                    tally.write(count())
                if should_stop():
                    break
    tally.write(count())
    if supervisor.failures:
        print(failure_report(request.address[0], supervisor.failures))
        job.tell(FAILURES, job.output.stem, pickle.dumps((request.address[0], supervisor.failures)))
    if not supervisor.tried.all():
        print(STOPPED.format(sweep=sweep))
        job.tell(STOPS, sweep, STOPPED.format(sweep=sweep).encode())
    if not done.all():
        raise SystemExit(1)
