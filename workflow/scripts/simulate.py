"""Simulates one shard's rows."""

from job import running_job

with running_job() as job:
    from contextlib import closing

    from tqdm import tqdm

    from learnbounds.pipeline.early_stop import STOPPED, EarlyStop
    from learnbounds.pipeline.jobs import FAILURES, STOPS
    from learnbounds.store.simulating import ShardWriter, failure_report
    from learnbounds.store.worker import Supervisor

    sweep, request = job.spec["sweep"], job.spec["request"]
    supervisor = Supervisor(request, job.run, job.cell_timeout)
    writer = ShardWriter(job.output, job.spec["header"], supervisor)
    writer.skip(job.spec.get("failures", {}))
    done, early_stop = supervisor.results.done, EarlyStop(job.run, sweep, job.output.stem)

    def should_stop() -> bool:
        return not job.keep_going and early_stop.is_due(bool(done.any()), supervisor.failures)

    tqdm.monitor_interval = 0  # Its thread would be forked with the worker.
    if not should_stop():
        progress = tqdm(total=len(done), initial=int(done.sum()), unit="cell", mininterval=10)
        with progress, closing(writer.simulate()) as steps:
            for _ in steps:
                progress.update(int(supervisor.tried.sum()) - progress.n)
                if should_stop():
                    break
    if supervisor.failures:
        job.tell(FAILURES, job.output.stem, failure_report(request.address[0], supervisor.failures))
    if not supervisor.tried.all():
        job.tell(STOPS, sweep, STOPPED.format(sweep=sweep))
    if not done.all():
        raise SystemExit(1)
